"""The factors by which signs of error become an estimate of it.

`python -m benchmarks errors` fits them on simulated campaigns, and shows the room that each has left.
"""

from typing import NamedTuple


class Factors(NamedTuple):
    """Each multiplies one sign of error. Those named `chance` are for the chances of being best."""

    # Two arms: the mass outside the windows, what heavy tails add to it, and the last term's size.
    pair_window: float = 2e-8
    pair_tail: float = 2e-5
    pair_tail_chance: float = 1e-4
    pair_cut: float = 1
    # Any bells: the same three, the mass at a window's edge, and the tests of the two rules.
    window: float = 1e-9
    tail: float = 1e-8
    cut: float = 0.45
    edge: float = 4
    grid: float = 2
    grid_chance: float = 12
    levels: float = 10
    # Panels: the mass outside the windows, the tests of the rule and of a cost's inner one, and the
    # levels that are left out.
    panel_window: float = 10
    panel_rule: float = 4
    panel_inner: float = 2
    panel_missing: float = 100
    # The stand-in for a cost per order: the skewness that it misses, and what few buyers add to that.
    stand_in: float = 0.12
    stand_in_tails: float = 1
    # The lattice: the standard error of its shifted copies' mean, and the rates under a lift.
    lattice: float = 5
    coupled_rate: float = 0.006


FACTORS = Factors()
LARGEST_ESTIMATE = 1e-4  # The factors are fitted up to this error.

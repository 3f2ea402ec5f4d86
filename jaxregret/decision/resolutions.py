"""How finely the exact methods integrate, and the error that each setting must keep to."""

from typing import Literal, NamedTuple

from jaxregret.decision.exact import coupled
from jaxregret.decision.exact.panels import Grid
from jaxregret.decision.lift import Kernel
from jaxregret.decision.verdict import Law, Tolerance

Resolution = Literal["fast", "standard", "fine", "finest"]


class _Setting(NamedTuple):
    """A resolution's tolerance and its grids. An uncertain cost nests one rule in another."""

    tolerance: Tolerance
    known_cost: Grid
    uncertain_cost: Grid
    lift: coupled.Resolution


SETTINGS = {
    "standard": _Setting(
        Tolerance(1e-4, 1e-3),
        Grid(64, 7, 20.0),
        Grid(64, 7, 20.0),
        coupled.Resolution(Grid(64, 2, 20.0), Grid(24, 5, 20.0), 32),
    ),
    "fine": _Setting(
        Tolerance(1e-6, 1e-3),
        Grid(256, 16, 26.0),
        Grid(256, 16, 26.0),
        coupled.Resolution(Grid(192, 2, 24.0), Grid(64, 8, 24.0), 96),
    ),
    "finest": _Setting(
        Tolerance(1e-6, 1e-3),
        Grid(16384, 96, 28.0),
        Grid(2048, 32, 26.0),
        coupled.Resolution(Grid(1024, 2, 26.0), Grid(160, 12, 26.0), 320),
    ),
}
FAST_TOLERANCE = Tolerance(1e-7, 1e-6)
FLOAT32_TOLERANCE = Tolerance(1e-3, 1e-3)


def couple(resolution: Resolution, law: Law, kernel: Kernel) -> coupled.Mixture:
    """The posterior under a lift prior."""
    return coupled.couple(SETTINGS[resolution].lift, law, kernel)

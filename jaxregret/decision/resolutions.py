"""Which exact method serves at each resolution, how finely it integrates, and to what tolerance."""

from functools import partial
from typing import Literal, NamedTuple, get_args

import numpy as np
from jax import Array

from jaxregret.decision import lattice
from jaxregret.decision.exact import coupled, panels, uncertain_cost
from jaxregret.decision.exact.panels import Grid
from jaxregret.decision.exact.rule import POINTS
from jaxregret.decision.fast import bells, levels, pair, race
from jaxregret.decision.stand_in import with_same_means
from jaxregret.decision.verdict import Integrals, Integrator, Law, Tolerance
from jaxregret.errors import InputError
from jaxregret.model.offers import Terms
from jaxregret.model.records import Campaign, Cost

Resolution = Literal["fast", "medium", "standard", "fine", "finest", "lattice", "fine_lattice"]


class Work(NamedTuple):
    """The points at which series are summed at once on a CPU, and how many times over."""

    points: int
    turns: int


class _Panels(NamedTuple):
    """The general method's grids. An uncertain cost nests one rule in another."""

    known_cost: Grid
    uncertain_cost: Grid
    lift: coupled.Resolution


_BELLS = {
    "fast": race.Sizes(terms=16, nodes=32, levels=20, skewed=False),
    "medium": race.Sizes(terms=32, nodes=72, levels=48, skewed=True),
}
_PANELS = {
    "standard": _Panels(
        Grid(64, 7, 20.0),
        Grid(64, 7, 20.0),
        coupled.Resolution(Grid(64, 2, 20.0), Grid(24, 5, 20.0), 32),
    ),
    "fine": _Panels(
        Grid(256, 16, 26.0),
        Grid(256, 16, 26.0),
        coupled.Resolution(Grid(192, 2, 24.0), Grid(64, 8, 24.0), 96),
    ),
    "finest": _Panels(
        Grid(16384, 96, 28.0),
        Grid(2048, 32, 26.0),
        coupled.Resolution(Grid(1024, 2, 26.0), Grid(160, 12, 26.0), 320),
    ),
}
LATTICE_SHIFTS: dict[Resolution, int] = {"lattice": 12, "fine_lattice": 256}
_TOLERANCES = {
    "fast": Tolerance(1e-6, 1e-5),
    "medium": Tolerance(1e-6, 1e-5),
    "standard": Tolerance(1e-4, 1e-3),
    "fine": Tolerance(1e-6, 1e-3),
    "finest": Tolerance(1e-6, 1e-3),
}
_PAIR_TOLERANCE = Tolerance(1e-7, 1e-6)
_LATTICE_TOLERANCE = Tolerance(0.03, 0.03)
FLOAT32_TOLERANCE = Tolerance(1e-3, 1e-3)


def _by_bells(sizes: race.Sizes, belief: Law | levels.Levels, cost: Cost, best: Array) -> Integrals:
    if not isinstance(belief, Law):
        return levels.average(sizes, belief, cost, best)
    if len(belief.mean) == 2 and cost.sd is None and not sizes.skewed:
        return pair.integrate(belief, cost.mean, best)
    bell = bells.of_law(belief, sizes.terms, skewed=sizes.skewed)
    return race.integrate(sizes, bell, belief.mean, cost, best)


def _by_panels(grids: _Panels, belief: Law | coupled.Mixture, cost: Cost, best: Array) -> Integrals:
    if not isinstance(belief, Law):
        return coupled.average(grids.lift.conditional, belief, cost, best)
    if cost.sd is None:
        return panels.integrate(grids.known_cost, belief, cost.mean, best)
    grid = grids.uncertain_cost
    return uncertain_cost.compare(grid, panels.tabulate(grid, belief), cost, best)


def method_at(resolution: Resolution, terms: Terms | None = None) -> Integrator:
    """The method that serves at a resolution. The lattice takes the `terms` of any offers."""
    if shifts := LATTICE_SHIFTS.get(resolution):
        integrate = partial(lattice.integrate, shifts, terms)
        return Integrator(method_at("standard").couple, integrate, with_same_means)
    if sizes := _BELLS.get(resolution):
        couple, both = partial(levels.couple, sizes), partial(levels.average_beside, sizes)
        return Integrator(couple, partial(_by_bells, sizes), integrate_both=both)
    if grids := _PANELS.get(resolution):
        return Integrator(partial(coupled.couple, grids.lift), partial(_by_panels, grids))
    known = list(get_args(Resolution))
    raise InputError(f"resolution is {resolution!r}, but must be one of {known}.")


def _is_pair(resolution: Resolution, campaign: Campaign) -> bool:
    is_plain = campaign.lift is None and not campaign.has_uncertain_cost
    return resolution == "fast" and campaign.cost.shape[-1] == 2 and is_plain


def work_at(resolution: Resolution, campaigns: Campaign) -> Work:
    """Roughly what each of these campaigns takes."""
    arms, has_lift = campaigns.cost.shape[-1], campaigns.lift is not None
    is_uncertain = campaigns.has_uncertain_cost
    if _is_pair(resolution, campaigns):
        return Work(pair.POINTS, 1)
    if shifts := LATTICE_SHIFTS.get(resolution):
        return Work(arms * lattice.POINTS, shifts)
    if sizes := _BELLS.get(resolution):
        points = arms * (sizes.nodes_for(arms) + is_uncertain * race.ATOMS * sizes.terms)
        return Work(points * (sizes.levels if has_lift else 1), 1)
    grids = _PANELS[resolution]
    grid = grids.uncertain_cost if is_uncertain else grids.known_cost
    grid, turns = (grids.lift.conditional, grids.lift.levels_for(arms)) if has_lift else (grid, 1)
    if is_uncertain:
        return Work(arms * POINTS * (grid.panels + 5) ** 2, turns * arms * POINTS)
    return Work(arms * (arms * POINTS * grid.panels + grid.terms // 8), turns)


def tolerance_at(resolution: Resolution, campaign: Campaign) -> Tolerance:
    """The errors above which a result is imprecise."""
    if resolution in LATTICE_SHIFTS:
        return _LATTICE_TOLERANCE
    if campaign.cost.dtype == np.float32:
        return FLOAT32_TOLERANCE
    return _PAIR_TOLERANCE if _is_pair(resolution, campaign) else _TOLERANCES[resolution]

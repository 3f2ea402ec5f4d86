"""The worst that a box of settings can do to each campaign's decision."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jaxregret.analysis.box import MOST_SIDES, OPTIMISER, Box
from jaxregret.analysis.methods import EXACT
from jaxregret.analysis.turning import nearest_turn
from jaxregret.batch.campaigns import as_campaigns, take
from jaxregret.batch.devices import Chunk, campaign_mesh, map_campaigns
from jaxregret.model.records import Arms, Campaign, Lift, Numbers, Prior, Status
from jaxregret.model.settings import check_names

_STARTS, _STEPS = 6, 80
_SETTLED = 1e-7  # A step this short changes a regret near its peak by about its square.
_POINTS_AT_ONCE = 100_000


class WorstCase(NamedTuple):
    """What the box can do to each campaign. Every array starts with `[campaigns]`.

    Attributes:
        best: The best action at the campaign's own settings.
        turns_to: The best action at `nearest`, or -1 where no setting turns the decision.
        nearest: The nearest setting that turns it, each side of the box counting as 1; else NaN.
        max_regret: Each action's largest regret in the box, `[campaigns, arms]`.
        worst: The settings at which it has that regret, each `[campaigns, arms]`.
        minimax: The action whose largest regret is least.
        status: Not 0 where the campaign, or some setting in the box, cannot be decided.
    """

    best: Numbers
    turns_to: Numbers
    nearest: dict[str, Numbers]
    max_regret: Numbers
    worst: dict[str, Numbers]
    minimax: Numbers
    status: Numbers


@partial(jax.jit, static_argnames="box")
def _pull_back(
    box: Box, campaigns: Campaign, shape_follows: Numbers, points: Numbers, slopes: Campaign
) -> Numbers:
    """The chain rule, from derivatives in the inputs to derivatives in the points."""

    def inputs(points: Numbers) -> Campaign:
        return box.apply(campaigns, shape_follows, points)._replace(arms=slopes.arms)

    return jax.vjp(inputs, points)[1](slopes)[0]


def _ascend(
    box: Box, campaigns: Campaign, shape_follows: Numbers, points: Numbers, actions: Numbers
) -> tuple[Numbers, Numbers]:
    """The highest regret that Optax finds for each row's action from its start, and where."""
    peaks, peak_points = np.full(len(points), -np.inf), points.copy()
    varied = box.apply(campaigns, shape_follows, points)
    slopes = jax.tree.map(np.zeros_like, varied)
    state, resting = OPTIMISER.init(points), np.zeros(len(points))
    for _ in range(_STEPS):
        if len(active := np.flatnonzero(resting < 3)) == 0:
            break
        found = EXACT.sensitivity(take(box.apply(campaigns, shape_follows, points), active))
        own = (np.arange(len(active)), actions[active])
        higher = found.decision.regret[own] > peaks[active]
        peaks[active[higher]] = found.decision.regret[own][higher]
        peak_points[active[higher]] = points[active[higher]]
        wholes = jax.tree.leaves((slopes.prior, slopes.cost, slopes.margin))
        for whole, part in zip(
            wholes, jax.tree.leaves((found.prior, found.cost, found.margin)), strict=True
        ):
            whole[active] = np.nan_to_num(part[own])
        uphill = _pull_back(box, campaigns, shape_follows, points, slopes)
        change, state = OPTIMISER.update(-uphill, state)
        moved = np.clip(points + np.asarray(change), 0, 1)
        resting = np.where(
            (np.abs(moved - points).max(axis=1) < _SETTLED) | (resting >= 3), resting + 1, 0
        )
        points = moved
    return peaks, peak_points


def _search(box: Box, campaigns: Campaign, shape_follows: Numbers) -> WorstCase:
    count, arms = campaigns.cost.shape
    candidates, own = box.candidates(), EXACT.decide(campaigns)
    rows, points = np.repeat(np.arange(count), len(candidates)), np.tile(candidates, (count, 1))
    scouted = EXACT.decide(box.apply(take(campaigns, rows), shape_follows[rows], points))
    status = np.where(
        own.status == Status.OK, scouted.status.reshape(count, -1).max(axis=1), own.status
    )
    fine = status == Status.OK

    # Starts are [campaigns, starts, actions].
    starts = np.argsort(-scouted.regret.reshape(count, -1, arms), axis=1)[:, :_STARTS]
    rows, _, actions = (index.ravel() for index in np.indices(starts.shape))
    peaks, points = _ascend(
        box, take(campaigns, rows), shape_follows[rows], candidates[starts.ravel()], actions
    )
    peaks, points = peaks.reshape(starts.shape), points.reshape(*starts.shape, -1)
    worst = np.take_along_axis(points, peaks.argmax(axis=1)[:, None, :, None], axis=1)[:, 0]

    mesh = campaign_mesh(None)
    questions = (campaigns, shape_follows, box.locate(campaigns), own.best)
    nearest, turns_to = map_campaigns(nearest_turn, box, questions, Chunk(16).on(mesh, None), mesh)
    return WorstCase(
        best=np.where(fine, own.best, -1),
        turns_to=np.where(fine, turns_to, -1),
        nearest=box.settings(np.where(fine[:, None], nearest, np.nan)),
        max_regret=np.where(fine[:, None], peaks.max(axis=1), np.nan),
        worst=box.settings(np.where(fine[:, None, None], worst, np.nan)),
        minimax=np.where(fine, peaks.max(axis=1).argmin(axis=1), -1),
        status=status,
    )


def search_box(box: Box, campaigns: Campaign, shape_follows: Numbers) -> WorstCase:
    """`worst_case` for inputs that are already checked."""
    step = max(1, _POINTS_AT_ONCE // len(box.candidates()))
    with jax.enable_x64(True), np.errstate(all="ignore"):
        parts = [
            _search(box, *take((campaigns, shape_follows), slice(start, start + step)))
            for start in range(0, len(campaigns.cost), step)
        ]
    found: WorstCase = jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)
    return found


def as_box(ranges: Mapping[str, Numbers], log: Collection[str]) -> Box:
    """The box that these values span."""
    if len(ranges) > MOST_SIDES:
        raise ValueError(f"The box has {len(ranges)} sides, but the limit is {MOST_SIDES}.")
    lows, highs = (
        tuple(float(end(values)) for values in ranges.values()) for end in (np.min, np.max)
    )
    for name in log:
        if name not in ranges or np.min(ranges[name]) <= 0:
            raise ValueError(f"{name!r} is in log, so it needs a range above 0.")
    return Box(tuple(ranges), lows, highs, tuple(name in log for name in ranges))


def worst_case(
    arms: Arms,
    prior: Prior,
    cost: Numbers,
    ranges: Mapping[str, Numbers],
    *,
    margin: Numbers = 1.0,
    lift: Lift | None = None,
    log: Collection[str] = (),
) -> WorstCase:
    """Search a box of settings by gradient, for the largest regrets and the nearest turn.

    The inputs are those of `decide_batch`.

    Args:
        ranges: `(low, high)` by name. The names are those of `sweep`.
        log: The names whose distances count in logarithms.

    >>> arms = Arms([[900, 900]], [[30, 45]], [[3000, 4500]])
    >>> found = worst_case(arms, Prior(1, 1, 2, 100), [0, 1], {"unit_cost": (0.5, 2)})
    >>> found.turns_to.tolist(), found.nearest["unit_cost"].round(3).tolist()
    ([0], [1.663])
    """
    campaigns = as_campaigns(arms, prior, cost, margin, lift)
    check_names(ranges, campaigns.cost.shape[1])
    if len(campaigns.cost) == 0:
        raise ValueError("There are no campaigns.")
    return search_box(as_box(ranges, log), campaigns, np.zeros(len(campaigns.cost), bool))

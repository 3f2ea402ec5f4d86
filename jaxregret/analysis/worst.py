"""The worst that a box of settings can do to each campaign's decision."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import DTypeLike

from jaxregret.analysis.box import MOST_SIDES, OPTIMISER, Box, Sides
from jaxregret.analysis.grid import to_vary
from jaxregret.analysis.methods import EXACT, FEW, Method, exact_in
from jaxregret.analysis.turning import Question, nearest_turn
from jaxregret.batch.campaigns import take
from jaxregret.batch.chunks import Chunk
from jaxregret.batch.devices import campaign_mesh, map_campaigns
from jaxregret.caller import meanwhile
from jaxregret.decision.boundary import on_the_host
from jaxregret.decision.posterior import Posterior
from jaxregret.errors import InputError
from jaxregret.model.arrays import AnyArray, ArrayLike, HostArray
from jaxregret.model.outcome import WorstCase
from jaxregret.model.records import Arms, Campaign, Cost, Decision, Lift, Prior, Status
from jaxregret.model.settings import Axis, widened

_STARTS, _STEPS = 6, 80
_SETTLED = 1e-7  # A step this short changes a regret near its peak by about its square.
_POINTS_AT_ONCE, _TURNS_AT_ONCE = 100_000, 16
_STEPPING = Chunk(256, effort="least")


class _Climber(NamedTuple):
    """A campaign at a point of the box, a regret's derivatives in its inputs, and Optax's state."""

    campaign: Campaign
    shape_follows: AnyArray
    point: AnyArray
    slopes: Campaign
    state: list[AnyArray]


def _step(row: tuple[_Climber, Array], sides: Sides) -> tuple[Array, list[Array]]:
    """The next point uphill, and the optimiser's state."""
    (campaign, shape_follows, point, slopes, state), ends = row

    def inputs(point: Array) -> Campaign:
        return Box(sides, ends).apply(campaign, shape_follows, point)

    [uphill] = jax.vjp(inputs, point)[1](slopes)
    state = jax.tree.unflatten(jax.tree.structure(OPTIMISER.init(point)), state)
    change, state = OPTIMISER.update(-uphill, state)
    return jnp.clip(point + change, 0, 1), jax.tree.leaves(state)


def _for_each_row(function: Callable[[Any, Sides], Any], box: Box, chunk: Chunk, rows: Any) -> Any:
    """`function` of each row, and the box's ends. No range and no number of rows compiles anew."""
    count = len(rows.campaign.cost)
    ends = np.broadcast_to(box.ends, (count, *box.ends.shape))
    mesh = campaign_mesh(None, is_small=True)  # These are scalar loops, without an integral.
    return map_campaigns(function, box.sides, (rows, ends), chunk, mesh)


def _ascend(
    method: Method,
    box: Box,
    campaigns: Campaign,
    shape_follows: HostArray,
    points: HostArray,
    actions: HostArray,
) -> tuple[HostArray, HostArray]:
    """The highest regret that Optax finds for each row's action from its start, and where."""
    peaks, peak_points = np.full(len(points), -np.inf), points.copy()
    varied = box.apply(campaigns, shape_follows, points)
    slopes = jax.tree.map(np.zeros_like, varied)
    state = [
        np.broadcast_to(leaf, points.shape) for leaf in jax.tree.leaves(OPTIMISER.init(points[0]))
    ]
    resting = np.zeros(len(points))
    for _ in range(_STEPS):
        if len(active := np.flatnonzero(resting < 3)) == 0:
            break
        found = method.sensitivity(take(box.apply(campaigns, shape_follows, points), active))
        own = (np.arange(len(active)), actions[active])
        higher = found.decision.regret[own] > peaks[active]
        peaks[active[higher]] = found.decision.regret[own][higher]
        peak_points[active[higher]] = points[active[higher]]
        prices = slopes.outlays and slopes.outlays.price
        wholes = slopes.prior, slopes.cost, slopes.margin, slopes.order_cost, prices
        parts = found.prior, found.cost, found.margin, found.order_cost, found.cost_column
        for whole, part in zip(jax.tree.leaves(wholes), jax.tree.leaves(parts), strict=True):
            whole[active] = np.nan_to_num(part[own])
        climbers = _Climber(campaigns, shape_follows, points, slopes, state)
        moved, state = _for_each_row(_step, box, _STEPPING, climbers)
        resting = np.where(
            (np.abs(moved - points).max(axis=1) < _SETTLED) | (resting >= 3), resting + 1, 0
        )
        points = moved
    return peaks, peak_points


def _search(method: Method, box: Box, campaigns: Campaign, shape_follows: HostArray) -> WorstCase:
    (count, arms), candidates = campaigns.cost.shape, box.candidates()
    rows, points = np.repeat(np.arange(count), len(candidates)), np.tile(candidates, (count, 1))
    chunk = Chunk(1, effort="least") if count <= _TURNS_AT_ONCE else Chunk(_TURNS_AT_ONCE)
    turn = partial(_for_each_row, nearest_turn, box, chunk)
    question = Question(campaigns, shape_follows, box.locate(campaigns), np.zeros(count, np.int32))

    def decide(some: Campaign) -> Decision:
        # A short search makes do with the program that its slopes need anyway.
        return method.decide(some) if len(rows) > FEW else method.sensitivity(some).decision

    with meanwhile(lambda: turn(take(question, slice(1)))):  # Only to compile it.
        own = decide(campaigns)
        scouted = decide(box.apply(take(campaigns, rows), shape_follows[rows], points))
    status = np.where(
        own.status == Status.OK, scouted.status.reshape(count, -1).max(axis=1), own.status
    )
    fine = status == Status.OK

    # Starts are [campaigns, starts, actions].
    starts = np.argsort(-scouted.regret.reshape(count, -1, arms), axis=1)[:, :_STARTS]
    rows, _, actions = (index.ravel() for index in np.indices(starts.shape))
    peaks, points = _ascend(
        method, box, take(campaigns, rows), shape_follows[rows], candidates[starts.ravel()], actions
    )
    peaks, points = peaks.reshape(starts.shape), points.reshape(*starts.shape, -1)
    worst = np.take_along_axis(points, peaks.argmax(axis=1)[:, None, :, None], axis=1)[:, 0]

    nearest, turns_to = turn(question._replace(best=own.best))
    return WorstCase(
        best=np.where(fine, own.best, -1),
        turns_to=np.where(fine, turns_to, -1),
        nearest=box.settings(np.where(fine[:, None], nearest, np.nan)),
        max_regret=np.where(fine[:, None], peaks.max(axis=1), np.nan),
        worst=box.settings(np.where(fine[:, None, None], worst, np.nan)),
        minimax=np.where(fine, peaks.max(axis=1).argmin(axis=1), -1),
        status=status,
    )


def search_box(
    box: Box, campaigns: Campaign, shape_follows: HostArray, method: Method = EXACT
) -> WorstCase:
    """`worst_case` for inputs that are already checked."""
    campaigns = widened(campaigns, box.sides.names)
    step = max(1, _POINTS_AT_ONCE // len(box.candidates()))
    with on_the_host(), np.errstate(all="ignore"):
        parts = [
            _search(method, box, *take((campaigns, shape_follows), slice(start, start + step)))
            for start in range(0, len(campaigns.cost), step)
        ]
    found: WorstCase = jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)
    return found


def as_box(axes: Mapping[str, Axis]) -> Box:
    """The box that these axes span."""
    if len(axes) > MOST_SIDES:
        raise InputError(
            f"The worst case is searched over {MOST_SIDES} inputs at most, not {len(axes)}."
        )
    sides = axes.values()
    ends = np.array([[end(side.values) for side in sides] for end in (np.min, np.max)], float)
    return Box(Sides(tuple(axes), tuple(side.log for side in sides)), ends)


def worst_case(
    arms: Arms,
    prior: Prior | Posterior,
    cost: ArrayLike | Cost,
    ranges: Mapping[str, ArrayLike],
    *,
    margin: ArrayLike = 1.0,
    order_cost: ArrayLike | None = None,
    lift: Lift | None = None,
    log: Collection[str] = (),
    dtype: DTypeLike = "float64",
) -> WorstCase:
    """Search a box of settings by gradient, for the largest regrets and the nearest turn.

    The inputs are those of `sweep`.

    Args:
        ranges: `(low, high)` by name. The names are those of `sweep`.
        log: The names whose distances count in logarithms.
        dtype: That of the regrets, as in `decide_batch`. The nearest turn is found in float64.

    >>> arms = Arms([[900, 900]], [[30, 45]], [[3000, 4500]])
    >>> found = worst_case(arms, Prior(1, 1, 2, 100), [0, 1], {"unit_cost": (0.5, 2)})
    >>> found.turns_to.tolist(), found.nearest["unit_cost"].round(3).tolist()
    ([0], [1.663])
    """
    campaigns, shape_follows, axes = to_vary(
        arms, prior, cost, margin, order_cost, lift, ranges, "ranges"
    )
    if len(campaigns.cost) == 0:
        raise InputError("There are no campaigns.")
    for name in log:
        if name not in axes or axes[name].values.min() <= 0:
            raise InputError(f"{name!r} is in log, so it needs a range above 0.")
        axes[name] = axes[name]._replace(log=True)
    return search_box(as_box(axes), campaigns, shape_follows, exact_in(dtype))

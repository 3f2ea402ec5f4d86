"""Decisions for many campaigns, each at the lowest resolution whose estimated error is small enough."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from numbers import Integral
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh
from numpy.typing import DTypeLike

from jaxregret.batch.campaigns import as_campaigns, take
from jaxregret.batch.chunks import Chunk, chunk_for
from jaxregret.batch.devices import campaign_mesh, map_campaigns
from jaxregret.batch.suitability import has_buyers, needs_stand_in, suits_lattice
from jaxregret.decision.decide import decide_campaign
from jaxregret.decision.posterior import Posterior
from jaxregret.decision.resolutions import FLOAT32_TOLERANCE, Resolution, work_at
from jaxregret.decision.sensitivity import campaign_sensitivity
from jaxregret.errors import InputError
from jaxregret.model.arrays import ArrayLike, HostArray
from jaxregret.model.records import Arms, Campaign, Cost, Decision, Lift, Prior, Sensitivity, Status

Result = TypeVar("Result", Decision, Sensitivity)

_FEW, _MANY = 16, 5000  # Campaigns that get the least effort, and that are worth the most.
_SHORT_JOB = 5e6  # Points that the least effort sums in about the time that more effort would take.
_WORTH_A_CARD = 1e6  # A CPU sums fewer points in hundredths of a second.
_MEDIUM_STEPS = 4
# These stay in the cache. Judging all at once takes as long as a GPU's sums.
_JUDGED_AT_ONCE = 2**14
# As a share of the sum of the regrets.
_WANTED_ERRORS = {"float64": 1e-6, "float32": FLOAT32_TOLERANCE.regret}
# The errors above which each lattice is tried, for a true one of 0.3%. A lattice's is five standard errors.
_LATTICES: dict[Resolution, float] = {"lattice": 3e-3, "fine_lattice": 6e-3}
_RUNGS: list[Resolution] = ["fast", "medium", "standard", "fine", "finest"]


def climb(
    function: Callable[[Campaign, Resolution], Result],
    campaigns: Campaign,
    chunk_size: int | None = None,
    mesh: Mesh | None = None,
    dtype: DTypeLike = "float64",
    few: int = _FEW,
    *,
    smooth: bool = False,
    decided: bool = False,
) -> Result:
    """Apply `function` at rising resolutions to the campaigns that still need it.

    Up to `few` campaigns take longer to compile than to run, so they get the least effort.
    With `smooth`, as searches and charts need, no campaign changes its method for a smaller error.
    A handful that were `decided` before are decided again, to see which rungs need no compiling.
    """
    dtype, count = checked_dtype(dtype), len(campaigns.cost)
    if chunk_size is not None and not (isinstance(chunk_size, Integral) and chunk_size >= 1):
        raise InputError(f"chunk_size is {chunk_size!r}, but must be a whole number from 1.")
    if campaigns.order_cost is None:
        campaigns = campaigns._replace(orders=None)  # It would only make another program.
    if campaigns.cost_sd is not None and (known := ~campaigns.cost_sd.any(axis=1)).any():
        solve = partial(climb, function, chunk_size=chunk_size, mesh=mesh, dtype=dtype, few=few)
        return _by_key(
            partial(_apart, partial(solve, smooth=smooth, decided=decided)), campaigns, known
        )

    def at(function: Callable[..., Result], resolution: Resolution, part: Campaign) -> Result:
        devices = campaign_mesh(mesh, is_small=_points(resolution, part) < _WORTH_A_CARD)
        chunk = _chunk_at(resolution, part, count, devices, chunk_size, is_short=count <= few)
        # What float32 has not served by now, it cannot.
        precision = np.dtype("float64") if resolution in ("fine", "finest") else dtype
        found = map_campaigns(function, resolution, part, chunk, devices, precision)
        if precision != dtype:
            regret, error = _decision_of(found).regret, _decision_of(found).error
            error += np.finfo(dtype).eps * regret.max(axis=1, where=np.isfinite(regret), initial=0)
        return found

    if count == 0:
        one = jax.tree.map(lambda leaf: np.ones((1, *leaf.shape[1:])), campaigns)
        return take(at(function, "medium", one), slice(0))

    def from_start(some: Campaign, on_lattice: bool) -> Result:
        ladder: list[Resolution] = _short_ladder(some, dtype) if count <= few else _RUNGS
        if on_lattice:
            ladder = ["lattice", "standard", "fine", "finest"]
        if some.has_offers and not smooth:
            ladder = [*ladder, *(rung for rung in _LATTICES if rung not in ladder)]
        if not decided or count > _FEW:  # Among more, few rungs would be spared.
            return _ascend(partial(at, function), some, ladder, dtype)[0]
        _, reached = _ascend(partial(at, decide_campaign), some, ladder, dtype)
        return _by_key(
            lambda part, rung: _ascend(partial(at, function), part, ladder[rung:], dtype)[0],
            some,
            reached,
        )

    return _by_key(from_start, campaigns, suits_lattice(campaigns))


def _ascend(
    at: Callable[[Resolution, Campaign], Result],
    campaigns: Campaign,
    ladder: list[Resolution],
    dtype: np.dtype,
) -> tuple[Result, HostArray]:
    """The result, and the place on the ladder from which each campaign's comes."""
    result, count = at(ladder[0], campaigns), len(campaigns.cost)
    reached = np.zeros(count, np.int8)
    blocks = (slice(start, start + _JUDGED_AT_ONCE) for start in range(0, count, _JUDGED_AT_ONCE))
    pending = np.flatnonzero(
        np.concatenate([_unfinished(*take((result, campaigns), rows), dtype) for rows in blocks])
    )

    def replace(rows: HostArray, better: Result, resolution: Resolution) -> None:
        for whole, part in zip(jax.tree.leaves(result), jax.tree.leaves(better), strict=True):
            whole[rows] = part
        reached[rows] = ladder.index(resolution)

    for resolution in (rung for rung in ladder[1:] if rung in _RUNGS):
        rows = pending[has_buyers(take(campaigns, pending))] if resolution == "medium" else pending
        if len(rows):
            some = take(campaigns, rows)
            better = at(resolution, some)
            replace(rows, better, resolution)
            finished = rows[~_unfinished(better, some, dtype)]
            pending = np.setdiff1d(pending, finished, assume_unique=True)
    for resolution in (rung for rung in ladder[1:] if rung in _LATTICES):
        rough = _share_of_error(result) > _LATTICES[resolution]
        if len(rows := np.flatnonzero(rough & needs_stand_in(campaigns).any(axis=1))):
            better = at(resolution, take(campaigns, rows))
            old, new = _decision_of(take(result, rows)), _decision_of(better)
            is_closer = (new.status == Status.OK) & (new.error < old.error)
            replace(rows[is_closer], take(better, is_closer), resolution)
    return result, reached


def _short_ladder(campaigns: Campaign, dtype: np.dtype) -> list[Resolution]:
    """For a few campaigns, only the rungs that can save more time than they take to compile."""
    is_cheap = not campaigns.has_uncertain_cost and campaigns.lift is None and dtype == np.float64
    ladder: list[Resolution] = ["fine", "finest"] if is_cheap else ["standard", "fine", "finest"]
    return ["medium", *ladder] if has_buyers(campaigns).any() else ladder


def _points(resolution: Resolution, part: Campaign) -> int:
    work = work_at(resolution, part)
    return len(part.cost) * work.points * work.turns


def _chunk_at(
    resolution: Resolution,
    part: Campaign,
    count: int,
    mesh: Mesh,
    size: int | None,
    *,
    is_short: bool,
) -> Chunk:
    """The chunk for the `part` of `count` campaigns that has reached a rung."""
    rows = len(part.cost)
    if resolution in _LATTICES and is_short:
        return Chunk(1)
    if rows <= _FEW or (is_short and _points(resolution, part) <= _SHORT_JOB):
        return Chunk(1, _MEDIUM_STEPS if resolution == "medium" else 1, "least")
    # A size that suits the first rung could be hours of work on a later one.
    chunk = chunk_for(work_at(resolution, part), rows, mesh, size, may_grow=resolution == "fast")
    return chunk._replace(effort="most") if resolution == "fast" or count > _MANY else chunk


def prepare(campaigns: Campaign) -> None:
    """Compile what decides a few campaigns like these."""
    climb(decide_campaign, take(campaigns, slice(0)))


def prepare_coupled(campaigns: Campaign) -> None:
    """The same under a lift with exceptions, before that is known."""
    prepare(campaigns._replace(lift=Lift(campaigns.cost, *[campaigns.cost[:, 0]] * 2)))


def checked_dtype(dtype: DTypeLike) -> np.dtype:
    """Float32 or float64, however it is spelled."""
    with suppress(TypeError):
        if np.dtype(dtype).name in _WANTED_ERRORS:
            return np.dtype(dtype)
    raise InputError(f"dtype is {dtype!r}, but must be float32 or float64.")


def _apart(solve: Callable[[Campaign], Result], campaigns: Campaign, is_known: bool) -> Result:
    """Campaigns with known costs are several times quicker, so they are solved without their sd."""
    found = solve(campaigns._replace(cost_sd=None) if is_known else campaigns)
    if is_known and isinstance(found, Sensitivity):
        return found._replace(cost_sd=found.cost * 0)
    return found


def _by_key(
    solve: Callable[[Campaign, Any], Result], campaigns: Campaign, keys: HostArray
) -> Result:
    """`solve(some, key)` for the campaigns that share each key, put back in their own order."""
    if (keys == keys[0]).all():
        return solve(campaigns, keys[0])
    parts = [solve(take(campaigns, keys == key), key) for key in np.unique(keys)]
    places = np.argsort(np.argsort(keys, kind="stable"))
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[places], *parts)


def _decision_of(result: Decision | Sensitivity) -> Decision:
    return result if isinstance(result, Decision) else result.decision


def _share_of_error(result: Decision | Sensitivity) -> HostArray:
    decision = _decision_of(result)
    total = sum(decision.regret.T)
    if np.isinf(total).any():
        total = decision.regret.sum(axis=1, where=np.isfinite(decision.regret))
    with np.errstate(all="ignore"):
        return np.asarray(decision.error / total)


def _unfinished(result: Decision | Sensitivity, campaigns: Campaign, dtype: np.dtype) -> HostArray:
    decision = _decision_of(result)
    loose = _share_of_error(result) > _WANTED_ERRORS[dtype.name]
    if campaigns.has_offers:  # A finer grid does not lessen the error of a stand-in.
        loose &= ~needs_stand_in(campaigns).any(axis=1)
    if dtype == np.float32 and isinstance(result, Sensitivity) and result.lift is not None:
        # Under a lift, float32 gives NaN for a derivative that rounding would swamp.
        loose |= np.isnan(result.lift.sd[:, 0]) & (decision.status == Status.OK)
    return np.asarray(loose | (decision.status == Status.IMPRECISE))


def decide_batch(
    arms: Arms,
    prior: Prior | Posterior,
    cost: ArrayLike | Cost,
    *,
    margin: ArrayLike = 1.0,
    order_cost: ArrayLike | None = None,
    lift: Lift | None = None,
    active: ArrayLike | None = None,
    dtype: DTypeLike = "float64",
    chunk_size: int | None = None,
    mesh: Mesh | None = None,
) -> Decision[HostArray]:
    """`decide` for many campaigns, from NumPy to NumPy, on every local device.

    Args:
        arms: Each field `[campaigns, arms]`.
        prior: Each field a scalar, `[campaigns]`, `[arms]` or `[campaigns, arms]`. With as many
            campaigns as arms, write `[campaigns, 1]` or `[1, arms]`. A `Posterior` is per arm.
        cost: `[arms]` or `[campaigns, arms]`, or a `Cost` of two such.
        margin: Shaped like a field of `prior`.
        order_cost: What each order costs, shaped like `cost`.
        lift: Its `mean` a scalar or shaped like `cost`, and its other fields scalars or `[campaigns]`.
        active: Whether each arm is real, shaped like `cost`. The others may hold anything.
        dtype: With `"float32"`, `error` is kept below 1e-3 of the summed regrets, not 1e-6.
        chunk_size: The campaigns in one compiled call. The default suits the device.
        mesh: The devices to use. Across hosts, every process makes the same call.

    >>> arms = Arms([[900, 900], [50, 50]], [[30, 45], [60, 2]], [[3000, 4500], [600, 20]])
    >>> decision = decide_batch(arms, Prior(1, 1, 2, 100), cost=[0, 0.1])
    >>> decision.best.tolist(), [Status(code).name for code in decision.status]
    ([1, -1], ['OK', 'INVALID_DATA'])
    """
    campaigns = as_campaigns(arms, prior, cost, margin, lift, active, order_cost)
    return climb(decide_campaign, campaigns, chunk_size, mesh, dtype)


def sensitivity_batch(
    arms: Arms,
    prior: Prior | Posterior,
    cost: ArrayLike | Cost,
    *,
    margin: ArrayLike = 1.0,
    order_cost: ArrayLike | None = None,
    lift: Lift | None = None,
    active: ArrayLike | None = None,
    dtype: DTypeLike = "float64",
    chunk_size: int | None = None,
    mesh: Mesh | None = None,
) -> Sensitivity[HostArray]:
    """`sensitivity` as `decide_batch` runs it. Derivatives in priors are `[campaigns, actions, arms]`."""
    campaigns = as_campaigns(arms, prior, cost, margin, lift, active, order_cost)
    return climb(campaign_sensitivity, campaigns, chunk_size, mesh, dtype)

"""Decisions for many campaigns, each at the lowest resolution whose estimated error is small enough."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
import numpy as np
from jax.sharding import Mesh

from jaxregret.batch.campaigns import as_campaigns, take
from jaxregret.batch.devices import Chunk, campaign_mesh, map_campaigns
from jaxregret.decision.decide import decide_campaign, has_fast_method
from jaxregret.decision.posterior import Posterior
from jaxregret.decision.resolutions import Resolution
from jaxregret.decision.sensitivity import campaign_sensitivity
from jaxregret.model.arrays import ArrayLike, HostArray
from jaxregret.model.records import Arms, Campaign, Cost, Decision, Lift, Prior, Sensitivity, Status

Result = TypeVar("Result", Decision, Sensitivity)

# For two arms on a CPU. A block stays in a core's cache, and is no power of two, whose rows would
# compete for the same cache lines.
_CHUNKS: dict[Resolution, Chunk] = {
    "fast": Chunk(264, 16),
    "standard": Chunk(40, 4),
    "fine": Chunk(8),
    "finest": Chunk(1),
}
FAST_CHUNK = _CHUNKS["fast"].block * _CHUNKS["fast"].steps
_FEW = 16
_NESTED_WORK = 20  # How many times larger the arrays of an uncertain cost are.
_WANTED_ERROR = 1e-6  # As a share of the sum of the regrets.


def climb(
    function: Callable[[Campaign, Resolution], Result],
    campaigns: Campaign,
    chunk_size: int | None = None,
    mesh: Mesh | None = None,
) -> Result:
    """Apply `function` at rising resolutions to the campaigns that still need it."""
    mesh = campaign_mesh(mesh)
    count, arms = campaigns.cost.shape
    if campaigns.cost_sd is not None and (known := ~campaigns.cost_sd.any(axis=1)).any():
        return _apart(partial(climb, function, chunk_size=chunk_size, mesh=mesh), campaigns, known)
    ladder = list(_CHUNKS)
    few = count <= _FEW
    if few and campaigns.cost_sd is None and campaigns.lift is None:
        ladder = ladder[2:]  # The lower rungs would take longer to compile than they can save.
    elif not has_fast_method(campaigns):
        ladder = ladder[1:]

    work = arms**2 // 4 * (1 if campaigns.cost_sd is None else _NESTED_WORK)

    def at(resolution: Resolution, campaigns: Campaign) -> Result:
        block, steps, _ = _CHUNKS[resolution]
        chunk = Chunk(1, hasty=True) if few else Chunk(max(1, block // work), steps)
        return map_campaigns(function, resolution, campaigns, chunk.on(mesh, chunk_size), mesh)

    if count == 0:
        one = jax.tree.map(lambda leaf: np.ones((1, *leaf.shape[1:])), campaigns)
        return take(at("fine", one), slice(0))
    result = at(ladder[0], campaigns)
    pending = np.flatnonzero(_unfinished(result))
    for resolution in ladder[1:]:
        if len(pending) == 0:
            break
        better = at(resolution, take(campaigns, pending))
        for whole, part in zip(jax.tree.leaves(result), jax.tree.leaves(better), strict=True):
            whole[pending] = part
        pending = pending[_unfinished(better)]
    return result


def _apart(solve: Callable[[Campaign], Result], campaigns: Campaign, known: HostArray) -> Result:
    """Campaigns with known costs are a thousand times quicker, so they are solved on their own."""
    plain = solve(take(campaigns, known)._replace(cost_sd=None))
    if isinstance(plain, Sensitivity):
        plain = plain._replace(cost_sd=plain.cost * 0)
    if known.all():
        return plain
    places = np.argsort(np.argsort(~known, kind="stable"))
    return jax.tree.map(
        lambda *parts: np.concatenate(parts)[places], plain, solve(take(campaigns, ~known))
    )


def _unfinished(result: Decision | Sensitivity) -> np.ndarray:
    decision = result if isinstance(result, Decision) else result.decision
    loose = decision.error > _WANTED_ERROR * sum(decision.regret.T)
    return np.asarray(loose | (decision.status == Status.IMPRECISE))


def decide_batch(
    arms: Arms,
    prior: Prior | Posterior,
    cost: ArrayLike | Cost,
    *,
    margin: ArrayLike = 1.0,
    lift: Lift | None = None,
    chunk_size: int | None = None,
    mesh: Mesh | None = None,
) -> Decision[HostArray]:
    """`decide` for many campaigns, from NumPy to NumPy, in float64, on every local device.

    Args:
        arms: Each field `[campaigns, arms]`.
        prior: Each field a scalar, `[campaigns]`, `[arms]` or `[campaigns, arms]`. With as many
            campaigns as arms, write `[campaigns, 1]` or `[1, arms]`. A `Posterior` is per arm.
        cost: `[arms]` or `[campaigns, arms]`, or a `Cost` of two such.
        margin: A scalar or `[campaigns]`.
        lift: Its `mean` a scalar or shaped like `cost`, and its other fields like `margin`.
        chunk_size: The most campaigns in one compiled call. The default suits the device.
        mesh: The devices to use. Across hosts, every process makes the same call.

    >>> arms = Arms([[900, 900], [50, 50]], [[30, 45], [60, 2]], [[3000, 4500], [600, 20]])
    >>> decision = decide_batch(arms, Prior(1, 1, 2, 100), cost=[0, 0.1])
    >>> decision.best.tolist(), [Status(code).name for code in decision.status]
    ([1, -1], ['OK', 'INVALID_DATA'])
    """
    return climb(decide_campaign, as_campaigns(arms, prior, cost, margin, lift), chunk_size, mesh)


def sensitivity_batch(
    arms: Arms,
    prior: Prior | Posterior,
    cost: ArrayLike | Cost,
    *,
    margin: ArrayLike = 1.0,
    lift: Lift | None = None,
    chunk_size: int | None = None,
    mesh: Mesh | None = None,
) -> Sensitivity[HostArray]:
    """`sensitivity` as `decide_batch` runs it. Derivatives in priors are `[campaigns, actions, arms]`."""
    return climb(
        campaign_sensitivity, as_campaigns(arms, prior, cost, margin, lift), chunk_size, mesh
    )

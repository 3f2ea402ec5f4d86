"""Every campaign at every point of a grid of settings, a piece at a time."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh

from jaxregret.batch.campaigns import as_campaigns, take
from jaxregret.batch.ladder import climb
from jaxregret.decision.decide import decide_campaign
from jaxregret.model.records import Arms, Campaign, Decision, Lift, Numbers, Prior
from jaxregret.model.settings import check_names, with_settings

_CELLS_AT_ONCE = 4224 * 64  # Rows times arms. For two arms, a whole number of the fast chunks.


class SweepPiece(NamedTuple):
    """Consecutive rows of a sweep: each row's campaign, its settings and its decision."""

    campaign: Numbers
    settings: dict[str, Numbers]
    decision: Decision


def sweep_campaigns(
    campaigns: Campaign,
    shape_follows: Numbers,
    axes: Mapping[str, Numbers],
    chunk_size: int | None = None,
    mesh: Mesh | None = None,
) -> Iterator[SweepPiece]:
    """`sweep` for inputs that are already checked."""
    count, arms = campaigns.cost.shape
    shape = (count, *map(len, axes.values()))
    total, step = math.prod(shape), _CELLS_AT_ONCE // arms
    for start in range(0, total, step):
        rows, *positions = np.unravel_index(np.arange(start, min(start + step, total)), shape)
        settings = {name: axes[name][at] for name, at in zip(axes, positions, strict=True)}
        varied = with_settings(take(campaigns, rows), shape_follows[rows], settings)
        yield SweepPiece(rows, settings, climb(decide_campaign, varied, chunk_size, mesh))


def sweep(
    arms: Arms,
    prior: Prior,
    cost: Numbers,
    vary: Mapping[str, Numbers],
    *,
    margin: Numbers = 1.0,
    lift: Lift | None = None,
    chunk_size: int | None = None,
    mesh: Mesh | None = None,
) -> Iterator[SweepPiece]:
    """Decide every campaign at every combination of the values in `vary`.

    The inputs are those of `decide_batch`. Rows come in pieces, so the grid is never whole in
    memory. The campaign changes slowest, and the last name fastest.

    Args:
        vary: Values by name: a field of `Prior`, `prior_mean`, `prior_strength`, `margin`,
            `unit_cost` for every arm but the control, or `cost:1` for the cost of arm 1.

    >>> arms = Arms([[900, 900]], [[30, 45]], [[3000, 4500]])
    >>> [piece] = sweep(arms, Prior(1, 1, 2, 100), [0, 0], {"unit_cost": [1.0, 2.0]})
    >>> piece.decision.best.tolist()
    [1, 0]
    """
    campaigns = as_campaigns(arms, prior, cost, margin, lift)
    check_names(vary, campaigns.cost.shape[1])
    axes = {name: np.asarray(values, np.float64) for name, values in vary.items()}
    for name, values in axes.items():
        if values.ndim != 1 or values.size == 0:
            raise ValueError(f"The values of {name} have shape {values.shape}, but must be a list.")
    return sweep_campaigns(campaigns, np.zeros(len(campaigns.cost), bool), axes, chunk_size, mesh)

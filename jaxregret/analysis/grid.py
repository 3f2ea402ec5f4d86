"""Every campaign at every point of a grid of settings, a piece at a time."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh
from numpy.typing import DTypeLike

from jaxregret.batch.campaigns import as_campaigns, take
from jaxregret.batch.ladder import checked_dtype, climb
from jaxregret.decision.decide import decide_campaign
from jaxregret.decision.posterior import Posterior
from jaxregret.model.arrays import ArrayLike, HostArray
from jaxregret.model.default_priors import following_if_completed
from jaxregret.model.records import Arms, Campaign, Cost, Decision, Lift, Prior
from jaxregret.model.settings import Axis, Range, axes_of, by_position, with_settings

_CELLS_AT_ONCE = 64 * 4224  # Rows times arms. For two plain arms, a whole number of chunks.
_CHUNKS_AT_ONCE = 4  # Where their size is given.


class SweepPiece(NamedTuple):
    """Consecutive rows of a sweep: each row's campaign, its settings and its decision."""

    campaign: HostArray
    settings: dict[str, HostArray]
    decision: Decision[HostArray]


def sweep_campaigns(
    campaigns: Campaign,
    shape_follows: HostArray,
    axes: Mapping[str, Axis],
    chunk_size: int | None = None,
    mesh: Mesh | None = None,
    dtype: DTypeLike = "float64",
) -> Iterator[SweepPiece]:
    """`sweep` for inputs that are already checked."""
    count, arms = campaigns.cost.shape
    shape = (count, *(len(axis.values) for axis in axes.values()))
    total, step = math.prod(shape), max(_CELLS_AT_ONCE // arms, _CHUNKS_AT_ONCE * (chunk_size or 0))
    for start in range(0, total, step):
        rows, *positions = np.unravel_index(np.arange(start, min(start + step, total)), shape)
        settings = {name: axes[name].values[at] for name, at in zip(axes, positions, strict=True)}
        varied = with_settings(take(campaigns, rows), shape_follows[rows], settings)
        yield SweepPiece(rows, settings, climb(decide_campaign, varied, chunk_size, mesh, dtype))


def sweep(
    arms: Arms,
    prior: Prior | Posterior,
    cost: ArrayLike | Cost,
    vary: Mapping[str, ArrayLike | Range],
    *,
    margin: ArrayLike = 1.0,
    order_cost: ArrayLike | None = None,
    lift: Lift | None = None,
    dtype: DTypeLike = "float64",
    chunk_size: int | None = None,
    mesh: Mesh | None = None,
) -> Iterator[SweepPiece]:
    """Decide every campaign at every combination of the values in `vary`.

    The inputs are those of `decide_batch`, or of `decide` for one campaign. Rows come in pieces, so
    the grid is never whole in memory. The campaign changes slowest, and the last name fastest. A
    `rate_shape` that was left out, or that `summarize` made, moves with `alpha_price`.

    Args:
        vary: Values by name: a field of `Prior`, `prior_mean`, `prior_strength` or `margin`;
            `unit_cost` or `order_cost` for every arm but the control; or `cost:1`, `order_cost:1`
            or `margin:1` for arm 1.

    >>> arms = Arms([[900, 900]], [[30, 45]], [[3000, 4500]])
    >>> [piece] = sweep(arms, Prior(1, 1, 2, 100), [0, 0], {"unit_cost": [1.0, 2.0]})
    >>> piece.decision.best.tolist()
    [1, 0]
    """
    campaigns, shape_follows, axes = to_vary(
        arms, prior, cost, margin, order_cost, lift, vary, "vary"
    )
    return sweep_campaigns(campaigns, shape_follows, axes, chunk_size, mesh, checked_dtype(dtype))


def to_vary(
    arms: Arms,
    prior: Prior | Posterior,
    cost: ArrayLike | Cost,
    margin: ArrayLike,
    order_cost: ArrayLike | None,
    lift: Lift | None,
    vary: Mapping[str, ArrayLike | Range],
    keyword: str,
) -> tuple[Campaign, HostArray, dict[str, Axis]]:
    """Checked campaigns, where their `rate_shape` follows `alpha_price`, and the axes."""
    if np.ndim(arms.customers) == 1:
        arms = Arms(*(np.asarray(field)[None] for field in arms))
    campaigns = as_campaigns(arms, prior, cost, margin, lift, order_cost=order_cost)
    indices = [str(arm) for arm in range(campaigns.cost.shape[1])]
    axes = by_position(axes_of(vary, keyword), indices, keyword)
    return campaigns, following_if_completed(campaigns.arms, campaigns.prior), axes


class MeanRegret:
    """The mean over campaigns of each action's regret, at each point of a grid."""

    def __init__(self, shape: tuple[int, ...], actions: int) -> None:
        self.shape, self.rows = shape, 0
        self._sums, self._counts = np.zeros((math.prod(shape), actions)), np.zeros(math.prod(shape))

    def add(self, regret: HostArray, answered: HostArray) -> None:
        """Count in the sweep's next rows."""
        points = (self.rows + np.flatnonzero(answered)) % len(self._counts)
        np.add.at(self._sums, points, regret[answered])
        np.add.at(self._counts, points, 1)
        self.rows += len(regret)

    def values(self) -> HostArray:
        """`[*shape, actions]`, NaN where no campaign has an answer."""
        with np.errstate(invalid="ignore"):
            return (self._sums / self._counts[:, None]).reshape(*self.shape, -1)

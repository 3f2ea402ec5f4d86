"""Regret from the true profit at the points of a lattice, where a straight line stands in too poorly.

The points are the same in every call. Their shifted copies disagree by about the error.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxregret.decision import safety
from jaxregret.decision.arithmetic import stack
from jaxregret.decision.exact.coupled import Mixture
from jaxregret.decision.losses import Noise, losses
from jaxregret.decision.verdict import Integrals, Law
from jaxregret.model.offers import Terms
from jaxregret.model.records import Cost

# A Korobov lattice: a prime number of points, whose coordinates step by the multiplier's powers.
POINTS, _MULTIPLIER = 4093, 1516
_EDGE = 2e-7  # Keeps the normal scores finite.
_INPUTS = 7  # Uniform numbers in one arm's `Noise`.
# A narrow lift on many arms can put all weight on a few points, whose scatter then shows no error.
_FEWEST_EFFECTIVE = 200


def _points(arms: int) -> Array:
    """The lattice in the unit cube, `[arms, inputs, POINTS]`. Float32 is ample, and vectorises."""
    powers = np.array([pow(_MULTIPLIER, at, POINTS) for at in range(_INPUTS * arms)], np.int32)
    places = jnp.outer(powers, jnp.arange(POINTS, dtype=np.int32)) % POINTS
    return places.reshape(_INPUTS, arms, POINTS).swapaxes(0, 1).astype(np.float32) / POINTS


def _noise(shifted: Array, dtype: np.dtype) -> Noise:
    """Each coordinate is folded, so that the loss is the same at both of its ends."""
    folded = 4 * jnp.abs(shifted - jnp.round(shifted)) - 1
    folded = folded.clip(_EDGE - 1, 1 - _EDGE)
    normal = (2**0.5 * lax.erf_inv(folded[:, :4])).astype(dtype)
    return Noise(normal[:, :3], -jnp.log((1 + folded[:, 4:]) / 2), normal[:, 3])


def integrate(
    shifts: int, terms: Terms | None, belief: Law | Mixture, cost: Cost, best: Array
) -> Integrals:
    """The mean loss and each arm's share of wins, over all shifts."""
    arms, dtype = len(cost.mean), cost.mean.dtype
    points = _points(arms)

    @jax.checkpoint
    def sums(shift: Array) -> Array:
        loss, winner, weight = losses(_noise(points + shift, dtype), belief, cost, terms, best)
        weight = jnp.ones_like(loss) if weight is None else weight
        wins = ((winner == arm).astype(dtype) for arm in range(arms))
        figures = jnp.ones_like(loss), weight, loss, *wins
        return stack([jnp.mean(weight * figure) for figure in figures])

    found = lax.map(sums, np.random.default_rng(0).random((shifts, arms, _INPUTS, 1), np.float32))
    total = jnp.mean(found[:, 0])
    weights, figures = found[:, :1] / total, found[:, 2:] / total
    means = jnp.mean(figures, axis=0)
    misses = lax.stop_gradient(figures - weights * means[None])
    errors = safety.FACTORS.lattice * jnp.std(misses, axis=0, ddof=1) / shifts**0.5
    effective = lax.stop_gradient(shifts * POINTS * total**2 / jnp.mean(found[:, 1]))
    errors = jnp.where(effective >= _FEWEST_EFFECTIVE, errors, jnp.inf)
    error = errors[0]
    if terms is not None and not isinstance(belief, Law):
        # The mean conversion rates are the saddlepoint's, and off by about a share of one buyer.
        a, b, _, _ = belief.tilted.law
        error += safety.FACTORS.coupled_rate * jnp.sum(jnp.abs(terms.per_buyer) / (a + b))
    return Integrals(means[0], means[1:], error, jnp.max(errors[1:]))

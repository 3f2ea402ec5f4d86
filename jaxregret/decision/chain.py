"""Draws of arms that a lift prior couples, each from its own short Hamiltonian Monte Carlo chain.

Weighting independent draws by the kernel fails where it matters most: with many arms, few buyers
and a narrow lift. In log conversion rates and log prices, though, the kernel is exactly normal
and the arms' own laws are nearly so. That normal part is followed exactly, as a rotation, and only
the arms' skew needs leapfrog kicks (Beskos, Pinski, Sanz-Serna and Stuart, 2011).
"""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxregret.decision import gamma
from jaxregret.decision.arithmetic import stack
from jaxregret.decision.lift import Kernel, saddlepoint
from jaxregret.model.records import Prior

_TRANSITIONS, _LEAPS = 10, 3
# A quarter turn in all, after which a normal law has forgotten its start.
_ANGLE = math.pi / 2 / _LEAPS
_HARDEST_KICK = 2.0  # In sds. The steep side of a Gamma law would throw a chain far out.


def coupled_draws(key: Array, belief: Prior, kernel: Kernel, count: int) -> tuple[Array, Array]:
    """Conversion rates and mean prices, each `[arms, count]`.

    A state is `[2, arms, count]`: the logs of both, from where the saddlepoint centres them.
    """
    tilt = saddlepoint(belief, kernel)
    a, b, k = (x[:, None] for x in (belief.alpha + tilt, belief.beta, belief.rate_shape - tilt))
    centre = stack([a / (a + b), (belief.alpha_price * belief.beta_price)[:, None] / k])
    gap = jnp.sum(jnp.log(centre), axis=0) - (kernel.offset - tilt * kernel.variance)[:, None]

    # The normal laws that stand in for the arms' own.
    own_mean = stack([-b / (a * (a + b)), 1 / k]) / 2
    own_variance = 2 * jnp.abs(own_mean) * (1 + 0.5 / stack([a, k]))
    own_sd, weight = jnp.sqrt(own_variance), 1 / (jnp.sum(own_variance, axis=0) + kernel.variance)

    def held(state: Array, shift: Array | float) -> Array:
        """Where the kernel takes a state, whose log revenues are `shift` further from it."""
        distance = jnp.sum(state, axis=0) + shift
        level = jnp.sum(weight * distance, axis=0, keepdims=True) / jnp.sum(weight)
        return state - own_variance * (weight * (distance - level))[None]

    def velocity(key: Array) -> Array:
        noise = gamma.normals(key, (3, len(a), count), a.dtype)
        return held(own_sd * noise[:2], jnp.sqrt(kernel.variance) * noise[2])

    def skew(state: Array) -> tuple[Array, Array]:
        """The log of the true density over the normal one, and its gradient."""
        rate_growth, cheapening = jnp.expm1(state[0]), jnp.expm1(-state[1])
        buying = a * state[0] + (b - 1) * jnp.log1p(-a / b * rate_growth)
        score = (state - own_mean) / own_sd
        value = buying - k * (state[1] + cheapening) + jnp.sum(score**2, axis=0) / 2
        by_rate = a * (1 - (a + b - 1) * rate_growth) / (b - a * rate_growth)
        force = stack([by_rate, k * cheapening]) * own_sd + score
        return jnp.sum(value, axis=0), jnp.clip(force, -_HARDEST_KICK, _HARDEST_KICK) / own_sd

    def kick(speed: Array, force: Array, time: float) -> tuple[Array, Array]:
        """The new speed, and the kinetic energy that it gained."""
        faster = speed + time * held(own_variance * force, 0)
        return faster, time * jnp.sum(force * (speed + faster), axis=(0, 1)) / 2

    def transition(start: Array, key: Array) -> tuple[Array, None]:
        speed_key, accept_key = jax.random.split(key)
        state, (before, force) = start, skew(start)
        speed, energy = kick(velocity(speed_key), force, _ANGLE / 2)
        for leap in range(1, _LEAPS + 1):
            away, cos, sin = state - middle, math.cos(_ANGLE), math.sin(_ANGLE)
            state, speed = middle + cos * away + sin * speed, cos * speed - sin * away
            after, force = skew(state)
            speed, gained = kick(speed, force, _ANGLE / 2 if leap == _LEAPS else _ANGLE)
            energy += gained
        # A rate above 1 makes NaN, which is refused too.
        accepted = energy - (after - before) < gamma.exponentials(accept_key, (count,))
        return jnp.where(accepted[None, None], state, start), None

    middle, (start_key, chain_key) = held(own_mean, gap), jax.random.split(key)
    start = middle + velocity(start_key)
    start = jnp.where(jnp.all(centre[0] * jnp.exp(start[0]) < 1, axis=0)[None, None], start, middle)
    state, _ = lax.scan(transition, start, jax.random.split(chain_key, _TRANSITIONS))
    draws = centre * jnp.exp(state)
    return draws[0], draws[1]

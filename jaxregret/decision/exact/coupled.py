"""Arms that a lift prior couples, as a mixture of independent ones over the campaign's level.

Given the level, an arm's density is its own times a normal one. Its Fourier series follows from a
uniform grid, and the panel method then applies as it is.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import logsumexp, ndtr

from jaxregret.decision import safety
from jaxregret.decision.arithmetic import each_in_turn
from jaxregret.decision.boundary import guarded
from jaxregret.decision.exact import panels, uncertain_cost
from jaxregret.decision.exact import series as fourier
from jaxregret.decision.lift import Kernel, is_coupled, log_moments, log_tilt_factor, saddlepoint
from jaxregret.decision.verdict import Integrals, Law
from jaxregret.model.records import Cost, Prior

_SAFETY = 100  # On the level rule's error, which is extrapolated from rules with fewer nodes.
_BULK = 2.0  # Levels are evenly spaced within about this many sd.
_MOST_NOISE = 0.1  # A derivative with a larger share of rounding in it is given as NaN.


class Resolution(NamedTuple):
    """The grid of an arm's own law, that of its law at one level, and the levels for two arms."""

    own: panels.Grid
    conditional: panels.Grid
    levels: int

    def levels_for(self, arms: int) -> int:
        """More arms tell more of the level, whose tails stay as wide."""
        return 2 * math.ceil(self.levels * math.sqrt(arms / 8))


class Tilted(NamedTuple):
    """The coupled posterior as independent laws times a kernel that is centred on them.

    With `d_j = log(revenue_j) - centre_j`, that factor is the integral over `t` of
    `exp(log_scale - drift t) prod_j Normal(d_j - t, variance)`. `rough_log_mass` is the log of its
    mean if the laws' logs were normal.
    """

    law: Law
    centre: Array
    variance: Array
    drift: Array
    level_sd: Array
    log_scale: Array
    rough_log_mass: Array

    def log_weight(self, log_revenue: Array) -> Array:
        """The log of the factor, up to a constant, for `[arms, draws]`."""
        distance = log_revenue - self.centre[:, None]
        precision = jnp.broadcast_to(1 / self.variance, self.centre.shape)[:, None]
        level = jnp.sum(precision * distance, axis=0) / jnp.sum(precision)
        return -jnp.sum(precision * (distance - level[None]) ** 2, axis=0) / 2 - self.drift * level

    def spread_of(self, values: Array) -> Array:
        """The range of these values over the arms that are not masked."""
        real = jnp.broadcast_to(is_coupled(self.variance), values.shape)
        return jnp.max(jnp.where(real, values, -jnp.inf)) - jnp.min(
            jnp.where(real, values, jnp.inf)
        )


class Mixture(NamedTuple):
    """Each level's weight and table, the arms' overall means, and the share that was cut off.

    `log_mass` is the log of the kernel's mean under independent arms, and `mass_error` its error.
    """

    tilted: Tilted
    weights: Array
    tables: panels.Tabulation
    mean: Array
    missing: Array
    log_mass: Array
    mass_error: Array


def tilt(law: Law, kernel: Kernel) -> Tilted:
    """Move the kernel's pull into the laws, which stay Beta-Gamma under a power of revenue.

    Any tilt gives the same posterior. At the saddlepoint its mass lies in the laws' bulk, where
    their series are accurate, however far the data is from the usual lift.
    """
    a, b, k, mean = law
    scale = mean * (a + b) / a * (k - 1)
    belief = Prior(a, b, jnp.ones_like(a), scale, k)
    power = saddlepoint(*lax.stop_gradient((belief, kernel)))
    power = jnp.minimum(power, 0.9 * (lax.stop_gradient(k) - 1))
    moved = Law(a + power, b, k - power, scale * (a + power) / (a + b + power) / (k - power - 1))
    centre = kernel.offset - power * kernel.variance
    log_mean, variance = log_moments(belief, power)
    weight = 1 / (variance + kernel.variance)
    level = jnp.sum(weight * (log_mean - centre)) / jnp.sum(weight)
    spread = kernel.variance
    if spread.dtype == jnp.float32:
        # Rounding's share of the derivative in the kernel's variance, as measured against float64.
        noise = float(jnp.finfo(spread.dtype).eps) * jnp.sqrt(jnp.min(spread)) / jnp.max(variance)
        spread = guarded(lambda *both: both, spread, noise < _MOST_NOISE)
    drift, level_sd = jnp.sum(power), lax.rsqrt(jnp.sum(weight))
    log_factor = log_tilt_factor(belief, kernel, power)
    rough = lax.stop_gradient(log_factor + jnp.sum(jnp.log(weight)) / 2 + jnp.log(level_sd))
    return Tilted(moved, centre + level, spread, drift, level_sd, log_factor - drift * level, rough)


def _interpolate(points: Array, knots: Array, values: Array) -> Array:
    """`jnp.interp` without its search, which is a loop and fails on an explicit mesh axis."""
    gaps = jnp.maximum(jnp.diff(knots), jnp.finfo(knots.dtype).tiny)
    passed = jnp.clip((points[:, None] - knots[None, :-1]) / gaps[None], 0, 1)
    return values[0] + jnp.sum(passed * jnp.diff(values)[None], axis=1)


def _conditional(
    grid: panels.Grid, own: fourier.Series, middle: Array, sd: Array
) -> tuple[Array, panels.Tabulation]:
    """One arm's law times Normal(middle, sd) in its `x`: sqrt(2 pi) times its mass, and its table."""
    dtype, points = sd.dtype, 5 * grid.terms // 2
    depth = grid.depth_in(dtype)
    own_low = own.ceiling - own.period
    within = jnp.clip(middle, own_low, own.ceiling)
    reach = sd * math.sqrt(2 * depth)
    low, high = lax.stop_gradient(
        (jnp.maximum(own_low, within - reach), jnp.minimum(own.ceiling, within + reach + sd**2))
    )
    positions = (np.arange(points) + 0.5) / points
    x = low + (high - low) * positions.astype(dtype)
    density = jnp.maximum(fourier.survival_and_density(own, x)[1], 0)
    mass = density * jnp.exp(-(((x - middle) / sd) ** 2) / 2) + math.sqrt(jnp.finfo(dtype).tiny)
    total = jnp.sum(mass)
    shift = jnp.log1p(jnp.sum(mass * jnp.expm1(x - low)) / total) + low

    # From here on `x` is measured from the conditional mean.
    tilted = mass / total * jnp.exp((x - shift) / 2)
    angles = 2 * np.pi * np.outer(positions, np.arange(grid.terms) + 0.5)
    waves = (
        jnp.matmul(tilted, wave(angles).astype(dtype), precision="highest")
        for wave in (np.cos, np.sin)
    )
    law = own.law._replace(mean=own.law.mean * jnp.exp(shift))
    series = fourier.from_grid(law, lax.complex(*waves), low - shift, high - low, depth)
    below = (jnp.cumsum(tilted) - tilted / 2) / jnp.sum(tilted)
    inner = _interpolate(ndtr(grid.scores(dtype)[1:-1]), *lax.stop_gradient((below, x)))
    marks = lax.stop_gradient(jnp.concatenate([low[None], inner, high[None]]) - shift)
    return total * ((high - low) / sd / points), panels.Tabulation(series, marks)


def _thinning_error(rule: Callable[[int], Array], size: Array | float) -> Array:
    """The error of `rule(1)`, from the rules on every second and every third level."""
    # The rule converges geometrically: every n-th node alone has the n-th root of its error.
    half, third = (jnp.max(jnp.abs(rule(every) - rule(1))) / size for every in (2, 3))
    return size * jnp.minimum(jnp.maximum(half, third), _SAFETY * jnp.maximum(half**2, third**3))


def couple(resolution: Resolution, law: Law, kernel: Kernel) -> Mixture:
    """The coupled posterior, by the trapezoid rule over the level."""
    tilted = tilt(law, kernel)
    own = panels.tabulate(resolution.own, tilted.law).series
    middle, sd = (
        tilted.centre - jnp.log(tilted.law.mean),
        jnp.broadcast_to(jnp.sqrt(tilted.variance), law.a.shape),
    )
    depth = resolution.own.depth_in(sd.dtype)
    reach = sd * math.sqrt(2 * depth)
    low = jnp.max(-jnp.hypot(own.ceiling - own.period - middle, reach))
    high = jnp.min(jnp.hypot(own.ceiling - middle, reach))
    high += jnp.minimum(jnp.min(sd) ** 2, jnp.max(own.period))  # Weighting by revenue shifts it.
    count = resolution.levels_for(len(law.a))
    # Even steps through a sinh crowd the bulk and still reach the exponential tails.
    bulk = _BULK * tilted.level_sd
    first, last = jnp.arcsinh(low / bulk), jnp.arcsinh(high / bulk)
    steps = lax.stop_gradient(first + (last - first) * np.linspace(0, 1, count, dtype=sd.dtype))
    # Under a derivative the levels move and spread with their law, so their weights hardly change.
    # Changing weights would pick up each level's rounding, which swamps a weak kernel's pull.
    levels, widths = bulk * jnp.sinh(steps), jnp.cosh(steps)

    def at(level: Array) -> tuple[Array, panels.Tabulation]:
        masses, table = jax.vmap(partial(_conditional, resolution.conditional))(
            own, middle + level, sd
        )
        return jnp.sum(jnp.log(masses)) - tilted.drift * level, table

    log_weights, tables = each_in_turn(at, levels)
    weights = jax.nn.softmax(log_weights + jnp.log(widths))
    mean = jnp.sum(weights[:, None] * tables.series.law.mean, axis=0)
    # Beyond the lowest level the weights fall no slower than this power of revenue.
    power = jnp.sum(jnp.where(is_coupled(kernel.variance), law.a, 0))
    beyond = weights[0] / jnp.minimum(1, (levels[1] - levels[0]) * power) + weights[-1]
    missing = lax.stop_gradient(beyond + jnp.sum(own.last) + math.exp(-depth))
    step = bulk * lax.stop_gradient(last - first) / (count - 1) / math.sqrt(2 * math.pi)
    log_mass = tilted.log_scale + logsumexp(log_weights + jnp.log(widths * step))
    thinned = _thinning_error(lambda every: every * jnp.sum(weights[::every]), 1.0)
    return Mixture(
        tilted, weights, tables, mean, missing, log_mass, lax.stop_gradient(thinned + missing)
    )


def average(grid: panels.Grid, mixture: Mixture, cost: Cost, best: Array) -> Integrals:
    """The mixture's integrals, from those of each level."""
    compare = partial(uncertain_cost.compare, grid, cost=cost, best=best)
    each = each_in_turn(jax.checkpoint(compare), mixture.tables)
    weights, means = mixture.weights, mixture.tables.series.law.mean

    def mean_of(values: Array, weights: Array) -> Array:
        return jnp.tensordot(weights, values, 1, precision="highest") / jnp.sum(weights)

    def thinning_error(values: Array, size: Array | float) -> Array:
        return _thinning_error(lambda every: mean_of(values[::every], weights[::every]), size)

    regret, prob_best, regret_error, prob_error = (mean_of(values, weights) for values in each)
    size = 2 * jnp.abs(regret) + mixture.tilted.spread_of(mixture.mean - cost.mean)
    regret_error += (
        thinning_error(each.regret, size)
        + thinning_error(means, size)
        + safety.FACTORS.panel_missing * mixture.missing * size
    )
    prob_error += thinning_error(each.prob_best, 0.1) + mixture.missing
    return Integrals(regret, prob_best, *lax.stop_gradient((regret_error, prob_error)))

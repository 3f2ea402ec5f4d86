"""The moment function of log revenue, the one closed form that the exact methods rest on.

An arm's revenue per customer is `R = mean * exp(z)`, the ratio of a Beta(a, b) and a Gamma(k)
variable. With `G(x, s) = Gamma(x + s) / Gamma(x)`, on the strip `-a < Re s < k`:

    M(s) = E[exp(s z)] = G(a, s) / G(a + b, s) * G(k, -s) * ((a + b) * (k - 1) / a) ** s

The points `s` are constants: no derivative flows through them.
"""

from collections.abc import Callable
from functools import reduce
from operator import add, mul

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxregret.decision.arithmetic import (
    STIRLING,
    STIRLING_SLOPE,
    phasor,
    polynomial,
    reciprocal,
    scale,
)
from jaxregret.decision.verdict import Law

# Small shapes are raised by this much, which puts the first omitted Stirling term below 1e-11.
_SHIFT = 6
_LARGE_SHAPE_TERMS = 3  # Of Stirling's series: they leave 2e-11 at shape 12.
# (atanh(u) - u) / u**3 in powers of u**2. It reaches float64's rounding at |u| = 0.2.
_ATANH_REST = [1 / (2 * n + 3) for n in range(10)]
_SERIES_RADIUS = 0.2
_HALVINGS = 3  # They bring a right angle's tangent within that radius.


@jax.custom_jvp
@jax.jit
def moments(law: Law, s: Array) -> Array:
    """One arm's `M(s)`, for any shapes."""

    def multiply(total: tuple[Array, Array], factor: Array) -> tuple[tuple[Array, Array], None]:
        (exponent, product), (x, sign, power) = total, factor
        argument = scale(s, sign)
        exponent += scale(_log_ratio(x + _SHIFT, argument, _atanh_rest, len(STIRLING)), power)
        shift = reduce(mul, (1 + scale(argument, inverse) for inverse in _inverses(x)))
        return (exponent, product * jnp.where(power > 0, reciprocal(shift), shift)), None

    # The powers of the shifted shapes and the mean's factor, folded so that they cannot cancel.
    drift = jnp.log1p(_SHIFT * law.b / (law.a + law.b + _SHIFT) / law.a)
    drift -= jnp.log1p((_SHIFT + 1) / (law.k - 1))
    (exponent, product), _ = lax.scan(multiply, (scale(s, drift), jnp.ones_like(s)), _factors(law))
    return scale(phasor(exponent.imag), jnp.exp(exponent.real)) * product


@moments.defjvp
def _moments_jvp(primals: tuple[Law, Array], tangents: tuple[Law, Array]) -> tuple[Array, Array]:
    # Digamma functions cost a tenth of what reverse mode through the arithmetic above does.
    (law, s), (d_law, _) = primals, tangents

    def slope(factor: Array) -> Array:
        x, argument = factor[0], scale(s, factor[1])
        steps = sum(
            scale(reciprocal(1 + scale(argument, inverse)), inverse**2) for inverse in _inverses(x)
        )
        shifted = _log_ratio_slope(x + _SHIFT, argument, _atanh_rest, len(STIRLING))
        return shifted + argument * (steps - (_SHIFT / x / (x + _SHIFT)).astype(s.dtype))

    value = moments(law, s)
    return value, _change(value, _by_shape(law, s, *lax.map(slope, _factors(law))), d_law)


@jax.custom_jvp
@jax.jit
def large_shape_moments(law: Law, s: Array, centre: Array) -> Array:
    """`M(s) * exp(-i Im(s) centre)` for shapes above ten, with no logarithm for each `s`.

    The series for the logarithm loses digits only at frequencies where `M` is negligible.
    """
    buying, total, price = _of_large_shapes(_log_ratio, law, s)
    exponent = buying - total + price + scale(s, jnp.log1p(-1 / law.k))
    return scale(phasor(exponent.imag - s.imag * centre), jnp.exp(exponent.real))


@large_shape_moments.defjvp
def _large_shape_moments_jvp(
    primals: tuple[Law, Array, Array], tangents: tuple[Law, Array, Array]
) -> tuple[Array, Array]:
    value = large_shape_moments(*primals)
    return value, _change(value, large_shape_slopes(*primals[:2]), tangents[0])


def _change(value: Array, log_slopes: tuple[Array, Array, Array], d_law: Law) -> Array:
    return reduce(add, (scale(value * by, d) for by, d in zip(log_slopes, d_law[:3], strict=True)))


@jax.jit
def large_shape_slopes(law: Law, s: Array) -> tuple[Array, Array, Array]:
    """The derivatives of `log M(s)` in `a`, `b` and `k`, for shapes above ten."""
    return _by_shape(law, s, *_of_large_shapes(_log_ratio_slope, law, s))


def _of_large_shapes(function: Callable[..., Array], law: Law, s: Array) -> list[Array]:
    factors = (law.a, s), (law.a + law.b, s), (law.k, -s)
    return [function(x, argument, _atanh_series, _LARGE_SHAPE_TERMS) for x, argument in factors]


def _inverses(x: Array) -> Array:
    """Those of the shapes that the shift passes."""
    return 1 / (x + np.arange(_SHIFT, dtype=x.dtype))


def _factors(law: Law) -> Array:
    """For each `G` in `M`: its shape, the sign of its argument, and its power."""
    return jnp.array([[law.a, 1, 1], [law.a + law.b, 1, -1], [law.k, -1, 1]], law.a.dtype)


def _by_shape(
    law: Law, s: Array, buying: Array, total: Array, price: Array
) -> tuple[Array, Array, Array]:
    return buying - total, -total, price + scale(s, 1 / law.k / (law.k - 1))


def _log_ratio(x: Array, s: Array, atanh_rest: Callable[[Array], Array], terms: int) -> Array:
    """`log(G(x, s) / x**s)`, which keeps its digits at any `x`, unlike two log-gammas.

    Stirling's formula gives `(x + s - 1/2) log(1 + s/x) - s`. With `u = s / (2x + s)` that
    logarithm is `2 atanh(u)`, and its first term cancels `s` on paper instead of in floats.
    """
    ratio = scale(s, 1 / x)
    u, inverse = ratio * reciprocal(2 + ratio), scale(reciprocal(1 + ratio), 1 / x)
    rest = u * atanh_rest(u)
    moved = inverse * polynomial(STIRLING[:terms], inverse * inverse)
    unmoved = polynomial(STIRLING[:terms], 1 / (x * x)) / x
    return u * (s * (1 + (1 + u) * rest) - (1 + u * rest)) + (moved - unmoved.astype(s.dtype))


def _log_ratio_slope(x: Array, s: Array, atanh_rest: Callable[[Array], Array], terms: int) -> Array:
    """The derivative of `_log_ratio` in `x`: `digamma(x + s) - digamma(x) - s / x`."""
    ratio = scale(s, 1 / x)
    u, inverse = ratio * reciprocal(2 + ratio), scale(reciprocal(1 + ratio), 1 / x)
    moved = inverse * inverse * polynomial(STIRLING_SLOPE[:terms], inverse * inverse)
    unmoved = polynomial(STIRLING_SLOPE[:terms], 1 / (x * x)) / (x * x)
    logarithm = u * (2 * u * u * atanh_rest(u) - ratio)
    return logarithm + 0.5 * ratio * inverse + (moved - unmoved.astype(s.dtype))


def _atanh_series(u: Array) -> Array:
    return polynomial(_ATANH_REST, u * u)


def _arctan(t: Array) -> Array:
    """By halving the angle until the series serves. XLA's own is wrong on 512-bit vectors in 0.10."""
    for _ in range(_HALVINGS):
        t = t / (1 + jnp.sqrt(1 + t * t))
    return 2**_HALVINGS * t * (1 - t * t * polynomial(_ATANH_REST, -t * t))


def _atanh_rest(u: Array) -> Array:
    near = u.real**2 + u.imag**2 < _SERIES_RADIUS**2
    far = jnp.where(near, 0.5, u)  # The unused branch must stay finite for its gradient's sake.
    ratio = (1 + far) * reciprocal(1 - far)
    atanh = lax.complex(
        jnp.log(ratio.real**2 + ratio.imag**2) / 4, _arctan(ratio.imag / ratio.real) / 2
    )
    return jnp.where(near, _atanh_series(u), (atanh - far) * reciprocal(far * far * far))

"""Elementary functions as plain sums and products.

XLA's CPU backend calls the scalar C library for float64 sines, and guards every complex division
with branches. Either stops a whole fused loop from vectorising.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import mul
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Result = TypeVar("Result")

# Stirling's correction to log Gamma(x), in odd powers of 1/x.
STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)
# Its derivative, in even powers of 1/x from the second.
STIRLING_SLOPE = tuple(-(2 * n + 1) * term for n, term in enumerate(STIRLING))
STIRLING_SHIFT = 4  # Raising x by this much leaves the series good to 1e-9.
# Taylor series that reach float64's rounding on [-pi/4, pi/4].
_COSINE = [(-1) ** n / math.factorial(2 * n) for n in range(9)]
_SINE = [(-1) ** n / math.factorial(2 * n + 1) for n in range(8)]
# Steps fused into one loop body: more run no faster, and compile more slowly.
_UNROLL = 16
_AT_ONCE = 64  # Turns of a loop that an accelerator takes together. More could fill its memory.


def polynomial(coefficients: Sequence[float] | Sequence[Array], x: Array) -> Array:
    """The polynomial with these coefficients, the lowest power first, by Horner's rule."""
    total = coefficients[-1] * x + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        total = total * x + coefficient
    return total


def lowering(x: Array, raised_inverse: Array, steps: int) -> Array:
    """`Gamma(x + steps) / Gamma(x)` over `(x + steps)**steps`, given the inverse of `x + steps`."""
    return reduce(mul, ((x + step) * raised_inverse for step in range(steps)))


def digamma_gap(x: Array, steps: int) -> Array:
    """`log(x + steps) - digamma(x)` for positive `x`, by Stirling's series at `x + steps`."""
    small = 1 / (x + steps)
    series = small / 2 - polynomial(STIRLING_SLOPE, small**2) * small**2
    return series + sum(1 / (x + step) for step in range(steps))


def stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    """`jnp.stack`, which itself fails under `vmap` over an explicit mesh axis in JAX 0.10 to 0.12."""
    return jnp.concatenate([jnp.expand_dims(array, axis) for array in arrays], axis)


def stack_records(*records: Result) -> Result:
    """Records of one kind as one, whose fields have a new first axis."""
    return jax.tree.map(lambda *fields: stack(fields), *records)


def pick(values: Array, index: Array) -> Array:
    """`values[index]` for a short axis. A gather's derivative fails on such an axis too."""
    chosen = lax.broadcasted_iota(index.dtype, values.shape, 0) == index
    return jnp.sum(jnp.where(chosen, values, 0), axis=0)


def targets_cpu() -> bool:
    """Whether what is traced now will run on a CPU, as far as JAX's default device tells."""
    device = jax.default_device.value or jax.default_backend()
    return bool(getattr(device, "platform", device) == "cpu")


def each_in_turn(function: Callable[[Any], Result], items: Any) -> Result:
    """A loop on a CPU, where it keeps the work in the cache and XLA from repeating it; else a `vmap`."""
    return lax.map(function, items, batch_size=None if targets_cpu() else _AT_ONCE)


@jax.custom_jvp
def inverse(x: Array) -> Array:
    """`1 / x`, whose derivative takes no further division. XLA compiles a kernel for each that is shared."""
    return 1 / x


inverse.defjvps(lambda d_x, value, _: -value * value * d_x)


def scale(z: Array, factor: Array | np.ndarray) -> Array:
    """A complex array times a real one, at half the cost of a complex product."""
    return lax.complex(z.real * factor, z.imag * factor)


def reciprocal(z: Array) -> Array:
    """`1 / z` for a complex `z` whose squared size does not overflow."""
    return scale(z.conj(), 1 / (z.real**2 + z.imag**2))


@jax.custom_jvp
@jax.jit
def phasor(angle: Array) -> Array:
    """`exp(i angle)`."""
    turns = angle / (2 * math.pi)
    quarter = (turns - jnp.floor(turns + 0.5)) * (math.pi / 2)
    square = quarter * quarter
    root = lax.complex(polynomial(_COSINE, square), quarter * polynomial(_SINE, square))
    half = root * root
    return half * half


@phasor.defjvp
def _phasor_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    value = phasor(*primals)
    return value, scale(1j * value, *tangents)


@partial(jax.jit, static_argnames="unroll")
def horner(coefficients: Array, unit: Array, *, unroll: bool = True) -> Array:
    """`circle_polynomial` without its rule. Unrolled it runs faster, but its transpose far slower."""

    def step(total: Array, coefficient: Array) -> tuple[Array, None]:
        return total * unit + coefficient[..., None], None

    by_power = jnp.moveaxis(coefficients, -1, 0)
    return lax.scan(
        step, jnp.zeros_like(unit), by_power, reverse=True, unroll=_UNROLL if unroll else 1
    )[0]


@jax.custom_jvp
def circle_polynomial(coefficients: Array, unit: Array) -> Array:
    """`sum(coefficients[..., n] * unit**n)` at points `[..., points]` of the unit circle."""
    return horner(coefficients, unit)


@circle_polynomial.defjvp
def _circle_polynomial_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    # Linear in the coefficients, so reverse mode need not store each of Horner's steps.
    (coefficients, unit), (d_coefficients, d_unit) = primals, tangents
    powers = lax.broadcasted_iota(unit.real.dtype, coefficients.shape, coefficients.ndim - 1)
    slope = circle_polynomial(scale(coefficients, powers), unit) * unit.conj()
    change = horner(d_coefficients, unit, unroll=False) + slope * d_unit
    return circle_polynomial(coefficients, unit), change


def circle_moments(masses: Array, angles: Array, terms: int) -> Array:
    """`sum(masses * exp(i (2 n + 1) angles))` over the last axis, for each `n` along a new last axis."""
    half_step = phasor(angles)
    step = half_step * half_step
    _, sums = lax.scan(
        lambda term, _: (term * step, jnp.sum(term, axis=-1)),
        scale(half_step, masses),
        length=terms,
        unroll=1 if targets_cpu() else _UNROLL,  # On a GPU each turn is a pass through its memory.
    )
    return jnp.moveaxis(sums, 0, -1)


def root(variance: Array) -> Array:
    """A square root whose derivative at 0 is 0, and not infinite."""
    return jnp.where(variance > 0, jnp.sqrt(jnp.where(variance > 0, variance, 1)), 0)

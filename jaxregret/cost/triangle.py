"""The triangle of a QR decomposition, for NumPy and JAX arrays alike.

JAX's mode "r" fails under `vmap` over an explicit mesh axis in 0.10, and its mode "raw" has no
derivative. So that is stated here, with products at full precision.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxregret.decision.either import product
from jaxregret.model.arrays import AnyArray


def triangle_of(tall: AnyArray) -> AnyArray:
    """The upper triangle `R` for which `R.T @ R` is `tall.T @ tall`."""
    return _triangle(tall) if isinstance(tall, Array) else np.linalg.qr(tall, mode="r")


@jax.custom_jvp
def _triangle(tall: Array) -> Array:
    packed, _ = jnp.linalg.qr(tall, mode="raw")
    return jnp.triu(packed.T[: tall.shape[1]])


@_triangle.defjvp
def _triangle_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    triangle = _triangle(*primals)
    basis, moved = (solve_triangular(triangle, x.T, trans="T") for x in (*primals, *tangents))
    turn = product(basis, moved.T)
    return triangle, product(jnp.triu(turn) + jnp.triu(turn.T, 1), triangle)

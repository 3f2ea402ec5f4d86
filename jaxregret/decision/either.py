"""The few operations that NumPy and JAX spell differently.

With them and an array's own namespace, one function serves users' programs in JAX, and serves the
command in NumPy where a small job would take longer to compile than to do.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxregret.model.arrays import AnyArray


def _in_jax(*arguments: Any) -> bool:
    return any(isinstance(leaf, Array) for leaf in jax.tree.leaves(arguments))


def namespace(*arguments: Any) -> Any:
    """`jax.numpy` if any leaf is a JAX array, and otherwise `numpy`."""
    return jnp if _in_jax(arguments) else np


def constant(values: AnyArray) -> AnyArray:
    """The values, without a derivative."""
    return lax.stop_gradient(values) if _in_jax(values) else values


def product(first: AnyArray, second: AnyArray) -> AnyArray:
    """A matrix product that a GPU does not round to fewer digits."""
    if _in_jax(first, second):
        return jnp.matmul(first, second, precision="highest")
    return first @ second


def for_each(function: Callable[..., Any], *arguments: Any) -> Any:
    """`vmap(function)(*arguments)`."""
    if _in_jax(arguments):
        return jax.vmap(function)(*arguments)
    leaves, structure = jax.tree.flatten(arguments)
    results = [function(*jax.tree.unflatten(structure, row)) for row in zip(*leaves, strict=True)]
    return jax.tree.map(lambda *rows: np.stack(rows), *results)

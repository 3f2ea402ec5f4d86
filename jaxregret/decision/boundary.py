"""Where a user's JAX program enters the core: its settings, its mesh, and its gradients at a bad campaign."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from inspect import getfullargspec
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.sharding import PartitionSpec

Result = TypeVar("Result")
Parameters = ParamSpec("Parameters")


@contextmanager
def on_the_host() -> Iterator[None]:
    """For functions from NumPy to NumPy: float64, and none of the caller's mesh, within the block."""
    with jax.enable_x64(True), jax.set_mesh(None):
        yield


def entry(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """`jit` for a function that users' programs reach. Its keyword-only arguments are static.

    JAX's rules for `vmap` over an explicit mesh axis fail on values that belong to no mesh. So
    where any argument has such a mesh, all are put on it, each whole on every device.
    """

    @wraps(function)
    def on_one_mesh(*arguments: Any, **static: Any) -> Result:
        meshes = [jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(arguments)]
        for mesh in (jax.sharding.get_abstract_mesh(), *meshes):
            if mesh.explicit_axes:
                with jax.sharding.use_abstract_mesh(mesh):
                    return function(*jax.sharding.reshard(arguments, PartitionSpec()), **static)
        return function(*arguments, **static)

    return jax.jit(on_one_mesh, static_argnames=getfullargspec(function).kwonlyargs)


def guarded(function: Callable[..., tuple[Result, Array]], *arguments: Any) -> Result:
    """The result of a function that also says whether that result can be trusted.

    If it cannot, every derivative through it is NaN, unless the user's program masks it out.
    """
    leaves, structure = jax.tree.flatten(arguments)
    return _call(lambda leaves: function(*jax.tree.unflatten(structure, leaves)), leaves)[0]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _call(function: Callable[[list[Array]], Any], leaves: list[Array]) -> Any:
    return function(leaves)


@partial(_call.defjvp, symbolic_zeros=True)
def _call_jvp(
    function: Callable[[list[Array]], Any], primals: tuple[list[Array]], tangents: tuple[list[Any]]
) -> Any:
    (leaves,), (all_steps,) = primals, tangents
    steps = {at: step for at, step in enumerate(all_steps) if not isinstance(step, SymbolicZero)}
    (result, trusted), linear = jax.linearize(
        lambda moved: function([moved.get(at, leaf) for at, leaf in enumerate(leaves)]),
        {at: leaves[at] for at in steps},
    )
    # In reverse mode this selection comes last, and drops any NaN that arose inside.
    changes = linear({at: jnp.where(trusted, step, 0) for at, step in steps.items()})
    any_step = sum(jnp.sum(step) for step in steps.values())

    def spoil(change: Array) -> Array:
        if change.dtype == jax.dtypes.float0:
            return change
        return jnp.where(trusted, change, _nan_if_used(jnp.broadcast_to(any_step, change.shape)))

    return (result, trusted), jax.tree.map(spoil, changes)


def _nan_if_used(step: Array) -> Array:
    """NaN, whose transpose is 0 where the cotangent is 0. A product with NaN would stay NaN.

    A linear solve is JAX's one way to state both directions, under `vmap` too.
    """
    return lax.custom_linear_solve(
        lambda x: x,
        step,
        solve=lambda _, x: x * jnp.nan,
        transpose_solve=lambda _, x: jnp.where(x == 0, x, jnp.nan),
    )

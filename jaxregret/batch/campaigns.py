"""Many campaigns as one `Campaign` of float64 NumPy arrays, each with a leading axis."""

from typing import TypeVar

import jax
import numpy as np

from jaxregret.decision.posterior import Posterior
from jaxregret.errors import InputError
from jaxregret.model.arrays import ArrayLike, HostArray
from jaxregret.model.records import Arms, Campaign, Cost, Lift, Prior

Tree = TypeVar("Tree")


def as_campaigns(
    arms: Arms,
    prior: Prior | Posterior,
    cost: ArrayLike | Cost,
    margin: ArrayLike,
    lift: Lift | None = None,
) -> Campaign:
    """Check the shapes and broadcast, without copying. Priors and costs become `[campaigns, arms]`."""
    shape = np.shape(arms.customers)
    if len(shape) != 2 or shape[1] < 2:
        raise InputError(
            f"customers has shape {shape}, but must be [campaigns, arms] with two arms or more."
        )

    flat = [shape[1:]] if isinstance(prior, Posterior) else [shape[:1], shape[1:]]

    def spread(name: str, field: ArrayLike, *allowed: tuple[int, ...]) -> HostArray:
        values = np.asarray(field, np.float64)
        if values.shape not in allowed:
            wanted = " or ".join(map(str, dict.fromkeys(allowed)))
            raise InputError(f"{name} has shape {values.shape}, but must have shape {wanted}.")
        return values

    def prior_field(name: str, field: ArrayLike | None) -> HostArray | None:
        if field is None:
            return None
        values = spread(name, field, (), *flat, (1, shape[1]), (shape[0], 1), shape)
        if values.ndim != 1 or isinstance(prior, Posterior):
            return np.broadcast_to(values, shape)
        if shape[0] == shape[1] and (values != values[0]).any():
            raise InputError(
                f"{name} has {len(values)} different values, and there are as many campaigns as "
                f"arms. Write it in 2-D: {name}[None, :] for one an arm, or {name}[:, None] for "
                "one a campaign."
            )
        return np.broadcast_to(values[:, None] if len(values) == shape[0] else values, shape)

    def by_arm(name: str, field: ArrayLike | None) -> HostArray | None:
        return (
            None if field is None else np.broadcast_to(spread(name, field, shape[1:], shape), shape)
        )

    def scalar(name: str, field: ArrayLike) -> HostArray:
        return np.broadcast_to(spread(name, field, (), shape[:1]), shape[:1])

    cost, cost_sd = cost if isinstance(cost, Cost) else (cost, None)
    if lift is not None:
        mean = lift.mean * (np.arange(shape[1]) > 0) if np.ndim(lift.mean) == 0 else lift.mean
        lift = Lift(by_arm("the lift's mean", mean), scalar("the lift's sd", lift.sd))
    return Campaign(
        Arms(*(spread(name, field, shape) for name, field in zip(Arms._fields, arms, strict=True))),
        Prior(*(prior_field(*named) for named in zip(Prior._fields, prior, strict=True))),
        by_arm("cost", cost),
        scalar("margin", margin),
        by_arm("the cost's sd", cost_sd),
        lift,
    )


def take(tree: Tree, rows: HostArray | slice | int | None) -> Tree:
    """The given rows of every leaf."""
    taken: Tree = jax.tree.map(lambda leaf: leaf[rows], tree)
    return taken

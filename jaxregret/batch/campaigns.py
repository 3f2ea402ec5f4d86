"""Many campaigns as one `Campaign` of float64 NumPy arrays, each with a leading axis."""

from typing import TypeVar

import jax
import numpy as np

from jaxregret.model.records import Arms, Campaign, Cost, Lift, Numbers, Prior

Tree = TypeVar("Tree")


def as_campaigns(
    arms: Arms, prior: Prior, cost: Numbers, margin: Numbers, lift: Lift | None = None
) -> Campaign:
    """Check the shapes and broadcast, without copying. Priors and costs become `[campaigns, arms]`."""
    shape = np.shape(arms.customers)
    if len(shape) != 2 or shape[1] < 2:
        raise ValueError(
            f"customers has shape {shape}, but must be [campaigns, arms] with two arms or more."
        )

    def spread(name: str, field: Numbers, *allowed: tuple[int, ...]) -> Numbers:
        values = np.asarray(field, np.float64)
        if values.shape not in allowed:
            wanted = " or ".join(map(str, allowed))
            raise ValueError(f"{name} has shape {values.shape}, but must have shape {wanted}.")
        return values

    def by_campaign(name: str, field: Numbers) -> Numbers:
        if field is None:
            return None
        values = spread(name, field, (), shape[:1], shape)
        return np.broadcast_to(values[:, None] if values.ndim == 1 else values, shape)

    def by_arm(name: str, field: Numbers) -> Numbers:
        return (
            None if field is None else np.broadcast_to(spread(name, field, shape[1:], shape), shape)
        )

    def scalar(name: str, field: Numbers) -> Numbers:
        return np.broadcast_to(spread(name, field, (), shape[:1]), shape[:1])

    cost, cost_sd = cost if isinstance(cost, Cost) else (cost, None)
    if lift is not None:
        mean = lift.mean * (np.arange(shape[1]) > 0) if np.ndim(lift.mean) == 0 else lift.mean
        lift = Lift(by_arm("the lift's mean", mean), scalar("the lift's sd", lift.sd))
    return Campaign(
        Arms(*(spread(name, field, shape) for name, field in zip(Arms._fields, arms, strict=True))),
        Prior(*(by_campaign(*named) for named in zip(Prior._fields, prior, strict=True))),
        by_arm("cost", cost),
        scalar("margin", margin),
        by_arm("the cost's sd", cost_sd),
        lift,
    )


def take(tree: Tree, rows: Numbers) -> Tree:
    """The given rows of every leaf."""
    taken: Tree = jax.tree.map(lambda leaf: leaf[rows], tree)
    return taken

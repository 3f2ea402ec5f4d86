"""Many campaigns as one `Campaign` of float64 NumPy arrays, each with a leading axis."""

from typing import TypeVar

import jax
import numpy as np

from jaxregret.decision.posterior import Posterior, check_shape, resumed
from jaxregret.errors import InputError
from jaxregret.model.arrays import AnyArray, ArrayLike, HostArray
from jaxregret.model.records import Arms, Campaign, Cost, Lift, Prior

Tree = TypeVar("Tree")


def _numbers(name: str, field: ArrayLike) -> HostArray:
    try:
        return np.asarray(field, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def as_campaigns(
    arms: Arms,
    prior: Prior | Posterior,
    cost: ArrayLike | Cost,
    margin: ArrayLike,
    lift: Lift | None = None,
    active: ArrayLike | None = None,
    order_cost: ArrayLike | None = None,
) -> Campaign:
    """Check the shapes and broadcast, without copying. Priors and costs become `[campaigns, arms]`."""
    if isinstance(prior, Posterior):

        def convert(fields: Prior, lift: Lift | None) -> Campaign:
            return as_campaigns(
                arms, Prior(*map(np.atleast_2d, fields)), cost, margin, lift, active, order_cost
            )

        return resumed(prior, lift, convert)
    shape = np.shape(arms.customers)
    if len(shape) != 2 or shape[1] < 2:
        raise InputError(
            f"customers has shape {shape}, but must be [campaigns, arms] with two arms or more."
        )

    def spread(name: str, field: ArrayLike | None, *allowed: tuple[int, ...]) -> HostArray | None:
        """The field, broadcast to the last of its allowed shapes."""
        if field is None:
            return None
        values = _numbers(name, field)
        check_shape(name, values, *allowed)
        return np.broadcast_to(values, allowed[-1])

    def by_either(name: str, field: AnyArray) -> HostArray | None:
        if np.shape(field) == shape[:1]:
            field = _numbers(name, field)[:, None]
            if shape[0] == shape[1] and (field != field[0]).any():
                raise InputError(
                    f"{name} has {len(field)} different values, and there are as many campaigns as "
                    f"arms. Write it in 2-D: {name}[None, :] for one an arm, or {name}[:, None] for "
                    "one a campaign."
                )
        return spread(name, field, (), shape[:1], shape[1:], (1, shape[1]), (shape[0], 1), shape)

    cost, cost_sd = cost if isinstance(cost, Cost) else (cost, None)
    if lift is not None:
        lift = Lift(*lift)
        mean = lift.mean * (np.arange(shape[1]) > 0) if np.ndim(lift.mean) == 0 else lift.mean
        mean = spread("the lift's mean", mean, shape[1:], shape)
        sd = spread("the lift's sd", lift.sd, (), shape[:1])
        lift = Lift(mean, sd, spread("the lift's exceptions", lift.exceptions, (), shape[:1]))
    margins: AnyArray = by_either("margin", margin)
    has_own_margins = _numbers("margin", margin).shape not in ((), shape[:1], (shape[0], 1))
    return Campaign(
        Arms(*(spread(name, field, shape) for name, field in zip(Arms._fields, arms, strict=True))),
        Prior(*(by_either(*named) for named in zip(Prior._fields, prior, strict=True))),
        spread("cost", cost, shape[1:], shape),
        margins if has_own_margins else margins[:, 0],
        spread("the cost's sd", cost_sd, shape[1:], shape),
        lift,
        spread("active", active, shape[1:], shape),
        spread("order_cost", order_cost, shape[1:], shape),
    )


def take(tree: Tree, rows: HostArray | slice | int | None) -> Tree:
    """The given rows of every leaf."""
    taken: Tree = jax.tree.map(lambda leaf: leaf[rows], tree)
    return taken

"""The inputs that a sweep can vary, by name. Plain arithmetic, for NumPy and JAX arrays alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import InputError, listed, nearest, quoted, shown
from jaxregret.model.arrays import AnyArray, ArrayLike, HostArray
from jaxregret.model.names import position
from jaxregret.model.records import Campaign, Prior
from jaxregret.model.rules import COST, POSITIVE, SETTINGS, Rule

NAMES = ("unit_cost", "margin", *Prior._fields, "prior_mean", "prior_strength")
_COUNT = Rule("a whole number from 2 to 1e7", 2, 1e7, whole=True)
_BELOW_1 = 1 - 1e-15
_RULES = SETTINGS | {
    "prior_mean": Rule("a number between 0 and 1", 0, _BELOW_1, True, percent_up_to=_BELOW_1),
    "prior_strength": POSITIVE,
}


@dataclass(frozen=True)
class Range:
    """`count` values from `low` to `high`, evenly spaced or, with `log`, in equal ratios."""

    low: float
    high: float
    count: int
    log: bool = False


class Axis(NamedTuple):
    """An input that a sweep varies, and whether its distances count in logarithms."""

    name: str
    values: HostArray
    log: bool = False


def _axis(name: str, values: ArrayLike | Range, keyword: str) -> Axis:
    if name not in NAMES and not name.startswith("cost:"):
        raise InputError(
            f"{option(keyword)} has {quoted(name)}, which cannot be varied.{nearest(name, NAMES)} "
            f"It takes {listed(NAMES)} and cost:ARM."
        )
    rule, what = _RULES.get(name, COST), f"A value of {name}"
    if not isinstance(values, Range):
        given = np.asarray(values, object)
        if given.ndim != 1 or given.size == 0:
            raise InputError(f"The values of {name} are {shown(values)}, but must be a list.")
        return Axis(name, np.array([rule.check(value, what) for value in given]))
    count = int(_COUNT.check(values.count, f"The number of values of {name}"))
    ends = rule.check(values.low, what), rule.check(values.high, what)
    if values.log and min(ends) <= 0:
        raise InputError(f"{name} reaches {min(ends):g}, but a log range must be above 0.")
    spaced = (np.geomspace if values.log else np.linspace)(*ends, count)
    # A range should hold 0.3, not 0.30000000000000004.
    tidy = np.char.mod("%.14g", spaced).astype(float) if count < 1e5 else spaced
    return Axis(name, tidy, values.log)


def axes_of(vary: Mapping[str, ArrayLike | Range], keyword: str = "vary") -> list[Axis]:
    """The option `keyword` as axes, once every name and value is sound."""
    if not isinstance(vary, Mapping) or not vary:
        raise InputError(f"{option(keyword)} is {shown(vary)}, but must give values by name.")
    return [_axis(str(name), values, keyword) for name, values in vary.items()]


def by_position(
    axes: Sequence[Axis], arms: Sequence[str], keyword: str = "vary"
) -> dict[str, Axis]:
    """The axes under the names that `with_settings` takes, in which an arm is its index."""
    keyed = {}
    for axis in axes:
        arm = axis.name.removeprefix("cost:")
        keyed[axis.name if arm == axis.name else f"cost:{position(arm, arms, keyword)}"] = axis
    if len(keyed) < len(axes):
        raise InputError(f"{option(keyword)} names an arm's cost twice.")
    costs = {f"cost:{arm}" for arm in range(1, len(arms))}
    for one, other in (
        ({"alpha", "beta"}, {"prior_mean", "prior_strength"}),
        ({"unit_cost"}, costs),
    ):
        if one & keyed.keys() and other & keyed.keys():
            first, second = (keyed[min(names & keyed.keys())].name for names in (one, other))
            raise InputError(
                f"{option(keyword)} has {first} and {second}, which set the same input."
            )
    return keyed


def _cost_mask(name: str, arms: int) -> AnyArray:
    return (
        np.arange(arms) > 0
        if name == "unit_cost"
        else np.arange(arms) == int(name.removeprefix("cost:"))
    )


def current(campaigns: Campaign, name: str) -> AnyArray:
    """Each campaign's own value of an input: the mean over the arms that it sets."""
    prior = campaigns.prior
    if name == "margin":
        return campaigns.margin
    if name.startswith(("cost:", "unit_cost")):
        return campaigns.cost[..., _cost_mask(name, campaigns.cost.shape[-1])].mean(axis=-1)
    strength = prior.alpha + prior.beta
    values = prior._asdict() | {"prior_mean": prior.alpha / strength, "prior_strength": strength}
    return (prior.alpha_price if values[name] is None else values[name]).mean(axis=-1)


def with_settings(
    campaigns: Campaign, shape_follows: AnyArray, settings: Mapping[str, AnyArray]
) -> Campaign:
    """Replace inputs, in every arm. `rate_shape` moves by `shape_follows` times what `alpha_price` does."""
    arms, prior, cost = campaigns.cost.shape[-1], campaigns.prior, campaigns.cost
    by_arm = {name: values[..., None] * np.ones(arms) for name, values in settings.items()}
    for name, values in by_arm.items():
        if name.startswith(("cost:", "unit_cost")):
            mask = _cost_mask(name, arms)
            cost = cost * ~mask + values * mask
    if "alpha_price" in by_arm and prior.rate_shape is not None:
        follows = shape_follows[..., None]
        prior = prior._replace(
            rate_shape=prior.rate_shape
            - follows * prior.alpha_price
            + follows * by_arm["alpha_price"]
        )
    if by_arm.keys() & {"prior_mean", "prior_strength"}:
        mean = by_arm.get("prior_mean", prior.alpha / (prior.alpha + prior.beta))
        strength = by_arm.get("prior_strength", prior.alpha + prior.beta)
        prior = prior._replace(alpha=mean * strength, beta=(1 - mean) * strength)
    prior = prior._replace(**{name: by_arm[name] for name in Prior._fields if name in by_arm})
    return campaigns._replace(
        prior=prior, cost=cost, margin=settings.get("margin", campaigns.margin)
    )

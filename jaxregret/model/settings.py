"""The inputs that a sweep can vary, by name. Plain arithmetic, for NumPy and JAX arrays alike."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import InputError, listed, nearest, quoted, shown
from jaxregret.model.arrays import AnyArray, ArrayLike, HostArray
from jaxregret.model.names import position
from jaxregret.model.offers import margins
from jaxregret.model.records import Campaign, Prior
from jaxregret.model.rules import COST, POSITIVE, SETTINGS, Rule

NAMES = ("unit_cost", "order_cost", "margin", *Prior._fields, "prior_mean", "prior_strength")
# Before a colon and the name of an arm or a column.
_PREFIXES = {"cost": "ARM", "order_cost": "ARM", "margin": "ARM", "cost_column": "COLUMN"}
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
    stem, colon, _ = name.partition(":")
    if stem not in (_PREFIXES if colon else NAMES):
        raise InputError(
            f"{option(keyword)} has {quoted(name)}, which cannot be varied.{nearest(name, NAMES)} "
            f"It takes {listed(NAMES)}, and {', '.join(map(':'.join, _PREFIXES.items()))}."
        )
    rule, what = _RULES.get(stem, COST), f"A value of {name}"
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
    axes: Sequence[Axis], arms: Sequence[str], keyword: str = "vary", columns: Sequence[str] = ()
) -> dict[str, Axis]:
    """The axes under the names that `with_settings` takes, in which an arm or a column is its index."""
    keyed = {}
    for axis in axes:
        stem, colon, name = axis.name.partition(":")
        if stem == "cost_column" and not columns:
            raise InputError(f"{option(keyword)} has {axis.name}, but no {option('cost_column')}.")
        known = columns if stem == "cost_column" else arms
        key = f"{stem}:{position(name, known, keyword)}" if colon else stem
        if key in keyed:
            raise InputError(f"{option(keyword)} names {quoted(axis.name)} twice.")
        keyed[key] = axis
    treatments = range(1, len(arms))
    for one, other in (
        ({"alpha", "beta"}, {"prior_mean", "prior_strength"}),
        ({"unit_cost"}, {f"cost:{arm}" for arm in treatments}),
        ({"order_cost"}, {f"order_cost:{arm}" for arm in treatments}),
    ):
        if one & keyed.keys() and other & keyed.keys():
            first, second = (keyed[min(names & keyed.keys())].name for names in (one, other))
            raise InputError(
                f"{option(keyword)} has {first} and {second}, which set the same input."
            )
    return keyed


def is_cost(name: str) -> bool:
    """Whether an input is an amount of money."""
    return "cost" in name.partition(":")[0]


def _money(campaigns: Campaign, name: str) -> tuple[str, AnyArray, HostArray]:
    """The field that holds a cost or a margin, its values, and which of them the name sets."""
    stem, _, index = name.partition(":")
    field = "cost" if stem == "unit_cost" else stem
    values = campaigns.outlays.price if stem == "cost_column" else getattr(campaigns, field)
    places = np.arange(values.shape[-1])
    return field, values, places == int(index) if index else places > 0


def widened(campaigns: Campaign, names: Collection[str]) -> Campaign:
    """The same campaigns, with a place for each of these inputs."""
    nothing = campaigns.cost.__array_namespace__().zeros_like(campaigns.cost)
    if any(name.startswith("margin:") for name in names):
        campaigns = campaigns._replace(margin=margins(campaigns) + nothing)
    if campaigns.order_cost is None and any(name.startswith("order_cost") for name in names):
        campaigns = campaigns._replace(order_cost=nothing)
    return campaigns


def current(campaigns: Campaign, name: str) -> AnyArray:
    """Each campaign's own value of an input: the control's margin, or the mean over the arms that it sets."""
    prior = campaigns.prior
    if name == "margin":
        return margins(campaigns)[..., 0]
    if is_cost(name) or name.startswith("margin"):
        _, values, mask = _money(widened(campaigns, [name]), name)
        return values[..., mask].mean(axis=-1)
    strength = prior.alpha + prior.beta
    values = prior._asdict() | {"prior_mean": prior.alpha / strength, "prior_strength": strength}
    return (prior.alpha_price if values[name] is None else values[name]).mean(axis=-1)


def _with_money(campaigns: Campaign, settings: Mapping[str, AnyArray]) -> Campaign:
    if (margin := settings.get("margin")) is not None:
        if campaigns.has_own_margins:  # A discount stays as deep as it was.
            margin = margin[..., None] + (campaigns.margin - campaigns.margin[..., :1])
        campaigns = campaigns._replace(margin=margin)
    campaigns = widened(campaigns, settings)
    for name, new in settings.items():
        if is_cost(name) or name.startswith("margin:"):
            field, values, mask = _money(campaigns, name)
            values = values * ~mask + new[..., None] * mask
            if field == "cost_column":
                field, values = "outlays", campaigns.outlays._replace(price=values)
            campaigns = campaigns._replace(**{field: values})
    return campaigns


def with_settings(
    campaigns: Campaign, shape_follows: AnyArray, settings: Mapping[str, AnyArray]
) -> Campaign:
    """Replace inputs. `rate_shape` moves by `shape_follows` times what `alpha_price` does."""
    arms, prior = campaigns.cost.shape[-1], campaigns.prior
    by_arm = {name: values[..., None] * np.ones(arms) for name, values in settings.items()}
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
    return _with_money(campaigns, settings)._replace(prior=prior)

"""The inputs that a sweep can vary, by name. Plain arithmetic, for NumPy and JAX arrays alike."""

from collections.abc import Collection, Mapping

import numpy as np

from jaxregret.model.records import Campaign, Numbers, Prior

NAMES = ("unit_cost", "margin", *Prior._fields, "prior_mean", "prior_strength")


def check_names(names: Collection[str], arms: int) -> None:
    """Refuse unknown names, and two names for the same input."""
    costs = [f"cost:{arm}" for arm in range(arms)]
    if not names:
        raise ValueError("Nothing is varied.")
    for name in names:
        if name not in NAMES and name not in costs:
            raise ValueError(
                f"{name!r} cannot be varied. The names are {', '.join([*NAMES, *costs])}."
            )
    for one, other in (
        ({"alpha", "beta"}, {"prior_mean", "prior_strength"}),
        ({"unit_cost"}, set(costs[1:])),
    ):
        if one.intersection(names) and other.intersection(names):
            raise ValueError(
                f"{min(one.intersection(names))} and {min(other.intersection(names))} set the same "
                "input."
            )


def _cost_mask(name: str, arms: int) -> Numbers:
    return (
        np.arange(arms) > 0
        if name == "unit_cost"
        else np.arange(arms) == int(name.removeprefix("cost:"))
    )


def current(campaigns: Campaign, name: str) -> Numbers:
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
    campaigns: Campaign, shape_follows: Numbers, settings: Mapping[str, Numbers]
) -> Campaign:
    """Replace inputs, in every arm. Where `shape_follows`, `rate_shape` moves with `alpha_price`."""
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

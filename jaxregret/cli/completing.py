"""Giving campaigns the costs and priors that their file left out, and saying so."""

from collections.abc import Collection, Mapping

import numpy as np

from jaxregret.cli.runtime import start_jax
from jaxregret.errors import InputError, figure, listed
from jaxregret.files.inputs import Inputs
from jaxregret.model.default_priors import complete
from jaxregret.model.names import position
from jaxregret.model.records import Arms, Cost, Lift, Numbers, Prior

_ASKS = {
    "alpha_price": "alpha_price is missing, and a summary shows the prices' spread only with "
    "revenue_squares. Give one of the two, or list the prices.",
    "beta_price": "Nobody bought in any arm, so the data holds no price. Give a typical one with "
    "--price.",
}


def _gaps_only(key: str) -> str:
    return f"--set {key} only fills gaps: where the file has {key}, that is used."


def set_money(
    inputs: Inputs,
    costs: Mapping[str, Cost],
    margin: float | None,
    supplied: Mapping[str, float],
    varied: Collection[str],
) -> None:
    """`costs` and `margin` overrule the file. The empty name is every arm but the control."""
    campaigns = inputs.campaigns
    cost = np.array(campaigns.cost)
    sd = np.zeros_like(cost) if campaigns.cost_sd is None else np.array(campaigns.cost_sd)
    for key, own in (("unit_cost", cost[:, 1:]), ("margin", campaigns.margin)):
        if key in supplied and (np.isfinite(own) & (own != supplied[key])).any():
            inputs.notes.append(_gaps_only(key))
    if (campaigns.margin > 1).any() if margin is None else margin > 1:
        inputs.notes.append("The margin is above 1, but it is a share of revenue: 40% is 0.4.")
    if not inputs.is_pair and "unit_cost" in supplied:
        sd[:, 1:][np.isnan(cost[:, 1:])] = supplied.get("unit_cost_sd", 0)
        cost[:, 1:][np.isnan(cost[:, 1:])] = supplied["unit_cost"]
    for arm, given in sorted(costs.items()):
        arms = position(arm, inputs.actions, "--cost") if arm else slice(1, None)
        cost[:, arms], sd[:, arms] = given

    swept = [
        position(name[5:], inputs.actions, "--vary") for name in varied if name.startswith("cost:")
    ]
    if not inputs.is_pair and "unit_cost" not in varied:
        unknown = np.isnan(cost).any(axis=0)
        if free := [
            name for at, name in enumerate(inputs.actions) if at and unknown[at] and at not in swept
        ]:
            inputs.notes.append(f"No cost was given for {listed(free)}, so it is 0.")
    inputs.campaigns = campaigns._replace(
        cost=np.where(np.isnan(cost), 0, cost),
        cost_sd=sd if (sd > 0).any() else None,
        margin=campaigns.margin if margin is None else np.full_like(campaigns.margin, margin),
    )


def _adopt(inputs: Inputs, prior: Prior, lift: Lift | None) -> None:
    """Give every campaign the same priors, each a scalar or `[arms]`."""
    shape = inputs.campaigns.cost.shape
    if lift is not None:
        lift = Lift(
            np.broadcast_to(lift.mean * (np.arange(shape[1]) > 0), shape),
            np.full(shape[0], lift.sd),
        )
    prior = Prior(*(np.broadcast_to(field, shape) for field in prior))
    inputs.campaigns = inputs.campaigns._replace(prior=prior, lift=lift)
    inputs.given, inputs.shape_follows = prior, np.zeros(shape[0], bool)


def _has_priors(inputs: Inputs) -> bool:
    return not all(np.isnan(field).all() for field in inputs.campaigns.prior)


def use_priors(inputs: Inputs, prior: Prior, lift: Lift | None) -> None:
    """Learned priors belong together, so they replace all of a campaign's own."""
    if _has_priors(inputs):
        inputs.notes.append("Using --priors in place of the campaign's own priors.")
    _adopt(inputs, prior, lift)


def borrow_priors(inputs: Inputs, price: float | None) -> None:
    """Let the segments of one table learn their priors from one another."""
    arms, given = inputs.campaigns.arms, Prior(*(field[0] for field in inputs.campaigns.prior))
    sound = _sound(inputs)
    arms, squares = Arms(*(field[sound] for field in arms)), inputs.revenue_squares[sound]
    whole = Arms(*(field.sum(axis=0) for field in arms))
    pooled = complete(given, whole, squares.sum(axis=0), price or np.nan)
    if np.isnan(pooled.beta_price).any():
        raise InputError(_ASKS["beta_price"])
    if _has_priors(inputs) or sound.sum() < 2 or whole.revenue.sum() == 0:
        inputs.notes.append(
            "Each segment is decided alone, as priors were given or there is nothing to borrow."
        )
        _adopt(inputs, pooled, None)
        refuse_infinite_means(inputs)
        return
    start_jax(accelerate=False)
    from jaxregret.analysis.learning import fit_segments

    _adopt(inputs, *fit_segments(arms, squares)[:2])


def _sound(inputs: Inputs) -> Numbers:
    return np.isin(np.arange(len(inputs.rows)), list(inputs.faults), invert=True)


def fill_priors(
    inputs: Inputs, price: float | None, supplied: Mapping[str, float], varied: Mapping[str, float]
) -> None:
    """Take each prior that was left out from its campaign's pooled arms."""
    (arms, given, *_), squares = inputs.campaigns, inputs.revenue_squares
    for key, value in supplied.items():
        if key in given._fields and (getattr(given, key) != value).any():
            inputs.notes.append(_gaps_only(key))
    inputs.given, inputs.shape_follows = given, np.isnan(given.rate_shape[:, 0])
    if "alpha_price" in varied:
        unknown = np.isnan(given.alpha_price) & np.isnan(squares).any(axis=1, keepdims=True)
        given = given._replace(
            alpha_price=np.where(unknown, varied["alpha_price"], given.alpha_price)
        )
    prior = complete(given, arms, squares, price or np.nan)
    inputs.campaigns = inputs.campaigns._replace(prior=prior)
    if prior.alpha is given.alpha:
        return

    readable = np.isfinite(arms.buyers + arms.revenue).all(axis=1) & (arms.revenue >= 0).all(axis=1)
    for key, ask in _ASKS.items():
        for at in np.flatnonzero(readable & np.isnan(getattr(prior, key)).any(axis=1)).tolist():
            inputs.faults[at].append(ask)
    sound = _sound(inputs)
    left_out = [
        key
        for key in given._fields[:4]
        if np.isnan(getattr(given, key)[sound]).any() and key not in varied
    ]
    if left_out:
        inputs.notes.append(f"Taking {', '.join(left_out)} from the pooled arms.")


def refuse_infinite_means(inputs: Inputs) -> None:
    """Record a fault for each arm whose posterior mean does not exist."""
    arms, prior, *_ = inputs.campaigns
    with np.errstate(invalid="ignore"):
        shape = prior.rate_shape + arms.buyers * prior.alpha_price
    inputs.refuse(
        shape <= 1,
        lambda *at: (
            f"has an infinite mean revenue: with {figure(arms.buyers[at])} buyers, rate_shape + "
            f"buyers * alpha_price is {figure(shape[at])}, but must be above 1. Raise alpha_price "
            "or rate_shape (which is alpha_price unless given), or leave beta_price out."
        ),
    )

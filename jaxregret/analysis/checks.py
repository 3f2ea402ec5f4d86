"""Signs that one campaign's decision rests on less than it seems to."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jaxregret.analysis.methods import EXACT
from jaxregret.batch.campaigns import take
from jaxregret.errors import quoted
from jaxregret.model.arrays import HostArray
from jaxregret.model.default_priors import relative_variance
from jaxregret.model.experiment import Experiment
from jaxregret.model.outcome import Check
from jaxregret.model.records import Arms, Campaign

_ENOUGH_BUYERS = 20  # Fewer say too little about the spread of prices.
_SHAPE_FACTOR = 2.5  # How far a given price shape may be from the prices' own.
_FEWEST_BUYERS = 5
_SURPRISE, _PULL = 4.0, 0.1  # A conflict is this many sd, and moves an estimate by this share.
_SPLIT_ALARM = 1e-3  # The usual p-value for a sample-ratio alarm.


def checks_of(experiment: Experiment, best: int) -> list[Check]:
    """The checks on one campaign's data and priors that fire."""
    observed, campaigns = experiment.observed, experiment.campaigns
    campaign, squares = take(campaigns, 0), observed.revenue_squares[0]

    def choose(arms: Arms) -> str | None:
        other = EXACT.decide(campaigns._replace(arms=take(arms, None))).best[0]
        return observed.actions.names[other] if other not in (best, -1) else None

    largest = np.zeros_like(squares) if observed.largest is None else observed.largest
    return [
        *one_order(campaign.arms, largest, squares, observed.actions.arm_names, choose),
        *price_spread(campaign.arms, squares, experiment.given.alpha_price[0, 0]),
        *prior_conflict(campaign),
        *prior_decides(campaign, observed.actions.names, best),
    ]


def one_order(
    arms: Arms,
    largest: HostArray,
    squares: HostArray,
    names: Sequence[str],
    choose: Callable[[Arms], str | None],
) -> Iterator[Check]:
    """The best action changes without an arm's largest order, or that order is most of its variance.

    `choose` gives the best action for other data, or None if it is the same as now.
    """
    customers, buyers, revenue = arms
    for arm in np.flatnonzero(largest > 0).tolist():
        order = np.where(np.arange(len(names)) == arm, largest, 0)
        left = buyers - (order > 0)
        other = choose(Arms(customers, left, np.maximum(revenue - order, 0) * (left > 0)))
        found = f"One order of {largest[arm]:,.10g} in {quoted(names[arm])}"
        advice = "Confirm that it is real, and test more before relying on it."
        if other is not None:
            yield Check(
                "one_order",
                f"{found} decides the result: without it {quoted(other)} is best. {advice}",
            )
        elif buyers[arm] >= _ENOUGH_BUYERS and largest[arm] ** 2 > squares[arm] / 2:
            share = largest[arm] / max(revenue[arm], largest[arm])
            yield Check(
                "one_order",
                f"{found} decides how large and how sure the gain is: it is {share:.0%} of that "
                f"arm's revenue and most of its variance. {advice}",
            )


def price_spread(arms: Arms, squares: HostArray, alpha_price: float) -> Iterator[Check]:
    """A given `alpha_price` is far from what the prices show."""
    buyers = arms.buyers.sum()
    spread = float(np.sum(arms.buyers * relative_variance(arms.buyers, arms.revenue, squares)))
    if not buyers >= _ENOUGH_BUYERS or math.isnan(spread + alpha_price):
        return
    shape = buyers / (1 + spread)
    # Beyond shape 20 the spread of prices adds almost nothing to the uncertainty.
    if not 1 / _SHAPE_FACTOR < min(alpha_price, 20) / min(shape, 20) < _SHAPE_FACTOR:
        shown = f"{shape:.3g}" if shape < 20 else "20 or more"
        effect = "narrow" if alpha_price > shape else "wide"
        yield Check(
            "price_spread",
            f"alpha_price is {alpha_price:g}, but the prices' spread gives {shown}, so the "
            f"intervals are too {effect}. Give no alpha_price, and it comes from the data.",
        )


def prior_decides(campaign: Campaign, actions: Sequence[str], best: int) -> Iterator[Check]:
    """The observed averages alone would choose another action."""
    customers, _, revenue = campaign.arms
    advice = "Test more, or sweep the priors to see how much they matter."
    if (customers == 0).any():
        untested = actions[customers.argmin()]
        yield Check(
            "prior_decides",
            f"The prior, not the data, decides: {quoted(untested)} has no customers. {advice}",
        )
        return
    observed = campaign.margin * revenue / customers - campaign.cost
    if observed.max() - observed[best] > 1e-9 * np.abs(observed).max():
        yield Check(
            "prior_decides",
            "The prior, not the data, decides: the observed averages favour "
            f"{quoted(actions[observed.argmax()])}, and the priors turn that to "
            f"{quoted(actions[best])}. {advice}",
        )


def prior_conflict(campaign: Campaign) -> Iterator[Check]:
    """A prior that the data plainly contradicts still pulls the result toward itself."""
    (customers, buyers, revenue), prior, lift = campaign.arms, campaign.prior, campaign.lift
    if not (buyers >= _FEWEST_BUYERS).all() or not (revenue > 0).all():
        return
    price, noise = revenue / buyers, 1 / (buyers * prior.alpha_price)
    expected = prior.alpha_price * prior.beta_price / prior.rate_shape
    conflicts = [("mean price", price, expected, noise, 1 / prior.rate_shape)]
    if lift is not None:
        level, noise = revenue / customers, noise + 1 / buyers
        conflicts.append(
            ("lift", level / level[0], np.exp(lift.mean), noise + noise[0], lift.sd**2)
        )
    for name, seen, usual, noise, spread in conflicts:
        gap = np.abs(np.log(seen / usual))
        pull = np.maximum(
            gap * noise / (noise + spread),
            np.log1p(usual / seen * noise / spread) * (usual > 3 * seen),
        )
        for arm in np.flatnonzero((gap > _SURPRISE * np.sqrt(noise + spread)) & (pull > _PULL))[:1]:
            yield Check(
                "prior_conflict",
                f"The priors expect a {name} near {usual[arm]:.3g}, but the data shows "
                f"{seen[arm]:.3g}, and the result lies between. Check that they are in this "
                "currency, and from campaigns like this one.",
            )


def split(customers: HostArray, planned: HostArray) -> Iterator[Check]:
    """The arms' sizes contradict the planned shares, by Pearson's chi-squared test."""
    if customers.sum() == 0:
        return
    expected = customers.sum() * planned / planned.sum()
    p_value = _chi_squared_tail(
        float(np.sum((customers - expected) ** 2 / expected)), len(planned) - 1
    )
    if p_value < _SPLIT_ALARM:
        seen, meant = (
            "/".join(f"{100 * x / values.sum():.3g}" for x in values)
            for values in (customers, planned)
        )
        chance = f"p = {p_value:.1g}" if p_value > 1e-300 else "p < 1e-300"
        yield Check(
            "split",
            f"The arms are split {seen}, not {meant} as planned ({chance}). Find out how customers "
            "were lost or assigned before trusting the result.",
        )


def _chi_squared_tail(statistic: float, freedom: int) -> float:
    half = statistic / 2
    if half == 0:
        return 1.0
    powers = np.arange(freedom % 2 / 2, freedom / 2)
    terms = sum(math.exp(n * math.log(half) - half - math.lgamma(n + 1)) for n in powers)
    return terms + (math.erfc(math.sqrt(half)) if freedom % 2 else 0.0)

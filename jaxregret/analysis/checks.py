"""Signs that a decision rests on less than it seems to. Each check judges all campaigns at once."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxregret.analysis.methods import EXACT
from jaxregret.analysis.timing import timing_checks
from jaxregret.caller import option
from jaxregret.errors import chance, listed, money, quoted
from jaxregret.model import strata
from jaxregret.model.arrays import HostArray
from jaxregret.model.columns import Coded
from jaxregret.model.experiment import Experiment
from jaxregret.model.observed import Observed
from jaxregret.model.offers import Terms, terms_of
from jaxregret.model.outcome import Check, without_buyers
from jaxregret.model.records import Arms, Decision
from jaxregret.model.settings import with_settings
from jaxregret.model.spread import OTHER_SHAPES, relative_variance

_ENOUGH_BUYERS = 20  # Fewer say too little about the spread of prices.
_SHAPE_FACTOR = 2.5  # How far a given price shape may be from the prices' own.
_FEWEST_BUYERS = 5
_SURPRISE, _PULL = 4.0, 0.1  # A conflict is this many sd, and moves an estimate by this share.
_SPLIT_ALARM = 1e-3  # The usual p-value for a sample-ratio alarm.


class Finding(NamedTuple):
    """The campaigns for which a check fires, and its words where there is only one campaign."""

    check: str
    fires: HostArray
    message: Callable[[], str]


def _by_arm(values: HostArray) -> HostArray:
    """`[arms, campaigns]`, in which NumPy adds up the arms ten times as fast."""
    return np.ascontiguousarray(values.T)


def findings(experiment: Experiment, decision: Decision[HostArray]) -> list[Finding]:
    """The checks on the campaigns' data and priors that fire anywhere."""
    arms, best = Arms(*map(_by_arm, experiment.campaigns.arms)), decision.best
    with np.errstate(all="ignore"):
        found = [
            *_one_order(experiment, best),
            *_price_spread(experiment, arms),
            *_prior_conflict(experiment, arms),
            *_prior_decides(experiment, arms, best),
            *_in_time(experiment.observed),
            Finding("margin_left_out", experiment.lacks_margin, partial(_margins, experiment)),
            Finding(
                "assumed_spread", experiment.shape_is_guess, partial(_shapes, experiment, best)
            ),
        ]
    return [finding for finding in found if finding.fires.any()]


def as_checks(found: Sequence[Finding]) -> list[Check]:
    """Findings in words."""
    return [Check(finding.check, finding.message()) for finding in found]


def as_column(found: Sequence[Finding], count: int) -> Coded:
    """The names of the checks that fire for each of `count` campaigns."""
    names, codes = (
        list(dict.fromkeys(finding.check for finding in found)),
        np.zeros(count, np.int32),
    )
    for check, fires, _ in found:
        codes[fires] |= 1 << names.index(check)
    texts = [
        ", ".join(name for at, name in enumerate(names) if code >> at & 1)
        for code in range(2 ** len(names))
    ]
    return Coded(codes, texts)


def _margins(experiment: Experiment) -> str:
    margins = zip(experiment.observed.actions.names, experiment.campaigns.margin[0], strict=True)
    return (
        f"Only some arms have a margin, so all revenue of {listed(n for n, m in margins if m == 1)} "
        f"counts as profit. Give the usual margin too, as in {option('margin', 0.4)}."
    )


def _in_time(observed: Observed) -> Iterator[Finding]:
    """The checks on dated orders."""
    campaigns = np.arange(len(observed.rows))
    for at, course in enumerate(observed.courses):
        for check, message in timing_checks(course, observed.actions.names):
            yield Finding(check, campaigns == at, partial(str, message))
    yield Finding(
        "earlier_spend",
        np.full(len(campaigns), observed.differed_before),
        lambda: (
            "The arms' spend before the test differs far beyond chance, so it is not used. Check "
            "that the arms were drawn at random, and that the test began no earlier than its dates say."
        ),
    )


def _one_order(experiment: Experiment, best: HostArray) -> Iterator[Finding]:
    """The best action changes without an arm's largest order, or that order is most of its variance."""
    observed, campaigns = experiment.observed, experiment.campaigns
    if observed.largest is None:
        return
    (customers, buyers, revenue), largest = campaigns.arms, np.nan_to_num(observed.largest)
    real = observed.real
    # What one real buyer and one unit of real revenue count for, where the arms are effective ones.
    per_buyer = np.nan_to_num(buyers / real.buyers, nan=1)
    per_unit = np.nan_to_num(revenue / real.revenue, nan=1)
    squares = observed.revenue_squares * per_buyer / per_unit**2

    def message(arm: int, other: int) -> str:
        order = largest[0, arm]
        effect = (
            f"the result: without it {quoted(observed.actions.names[other])} is best"
            if other not in (best[0], -1)
            else "how large and how sure the gain is: it is "
            f"{order / max(real.revenue[0, arm], order):.0%} of that arm's revenue and most of its variance"
        )
        cap = ", or set a cap," if observed.takes_cap else ","
        return (
            f"One order of {order:,.10g} in {quoted(observed.actions.arm_names[arm])} decides "
            f"{effect}. Confirm that it is real{cap} and test more before relying on it."
        )

    for arm in np.flatnonzero((largest > 0).any(axis=0)).tolist():
        order = np.where(np.arange(largest.shape[1]) == arm, largest, 0)
        left = np.maximum(buyers - per_buyer * (order > 0), 0)
        without = Arms(customers, left, np.maximum(revenue - per_unit * order, 0) * (left > 1e-9))
        other = EXACT.roughly(campaigns._replace(arms=without)).best
        dominates = largest[:, arm] ** 2 > squares[:, arm] / 2
        fires = ((other != best) & (other >= 0)) | (
            dominates & (real.buyers[:, arm] >= _ENOUGH_BUYERS)
        )
        yield Finding("one_order", fires, partial(message, arm, other[0]))


def _price_spread(experiment: Experiment, arms: Arms) -> Iterator[Finding]:
    """A given `alpha_price` is far from what the prices show."""
    given, buyers = experiment.given.alpha_price[:, 0], arms.buyers.sum(axis=0)
    if np.isnan(given).all():
        return
    squares = _by_arm(experiment.observed.revenue_squares)
    shape = buyers / (1 + np.sum(arms.buyers * relative_variance(*arms[1:], squares), axis=0))
    # Beyond shape 20 the spread of prices adds almost nothing to the uncertainty.
    ratio = np.minimum(given, 20) / np.minimum(shape, 20)
    yield Finding(
        "price_spread",
        (buyers >= _ENOUGH_BUYERS) & (np.maximum(ratio, 1 / ratio) >= _SHAPE_FACTOR),
        lambda: (
            f"The prior takes order values to vary by {given[0] ** -0.5:.0%} of their mean, but they vary "
            f"by {shape[0] ** -0.5:.0%}. So the intervals are too "
            f"{'narrow' if given[0] > shape[0] else 'wide'}."
        ),
    )


def _prior_decides(experiment: Experiment, arms: Arms, best: HostArray) -> Iterator[Finding]:
    """The data alone would choose another action."""
    campaigns, names = experiment.campaigns, experiment.observed.actions.names
    terms = Terms(*(values.T for values in terms_of(campaigns)))
    profit = terms.profit(arms.revenue / arms.customers, arms.buyers / arms.customers)
    lead = profit.max(axis=0) - profit[best, np.arange(len(best))]
    untested = (arms.customers == 0).any(axis=0)

    def message() -> str:
        cause = (
            f"{quoted(names[arms.customers.argmin()])} has no customers"
            if untested[0]
            else f"the data alone favours {quoted(names[profit.argmax()])}, and the priors "
            f"turn that to {quoted(names[best[0]])}"
        )
        return (
            f"The prior, not the data, decides: {cause}. Test more, or sweep the priors to see how "
            "much they matter."
        )

    yield Finding("prior_decides", untested | (lead > 1e-9 * np.abs(profit).max(axis=0)), message)


def _prior_conflict(experiment: Experiment, arms: Arms) -> Iterator[Finding]:
    """A prior that the data plainly contradicts still pulls the result toward itself."""
    (customers, buyers, revenue), lift = arms, experiment.campaigns.lift
    _, _, shape, scale, rate_shape = (values.T for values in experiment.campaigns.prior)
    judged = ((buyers >= _FEWEST_BUYERS) & (revenue > 0)).all(axis=0)
    noise = 1 / (buyers * shape)
    conflicts = [
        ("mean price", revenue / buyers, shape * scale / rate_shape, noise, 1 / rate_shape)
    ]
    if lift is not None and lift.exceptions is None:  # Else such data is taken as an exception.
        level, noise = revenue / customers, noise + 1 / buyers
        conflicts.append(
            ("lift", level / level[0], np.exp(lift.mean.T), noise + noise[0], lift.sd**2)
        )

    def message(name: str, seen: HostArray, usual: HostArray, fires: HostArray) -> str:
        return (
            f"The priors expect a {name} near {money(usual[fires][0])}, but the data shows "
            f"{money(seen[fires][0])}, and the result lies between. Check that they are in this "
            "currency, and from campaigns like this one."
        )

    for name, seen, usual, noise, spread in conflicts:
        gap = np.abs(np.log(seen / usual))
        if (fires := judged & (gap**2 > _SURPRISE**2 * (noise + spread))).any():
            from_above = np.log1p(usual / seen * noise / spread) * (usual > 3 * seen)
            fires &= np.maximum(gap * noise / (noise + spread), from_above) > _PULL
        yield Finding(
            "prior_conflict", fires.any(axis=0), partial(message, name, seen, usual, fires)
        )


def at_other_shapes(experiment: Experiment) -> dict[float, HostArray]:
    """Each action's chance of being best under a wild and a calm shape, where the shape is a guess."""
    campaigns, follows = experiment.campaigns, experiment.shape_follows
    found = {shape: np.full(campaigns.cost.shape, np.nan) for shape in OTHER_SHAPES}
    for shape in found if experiment.shape_is_guess.any() else ():
        moved = with_settings(campaigns, follows, {"alpha_price": np.full(len(follows), shape)})
        # The prior's mean price stays where it is.
        scale = np.where(follows[:, None], 1, campaigns.prior.alpha_price / shape)
        prior = moved.prior._replace(beta_price=campaigns.prior.beta_price * scale)
        chances = EXACT.roughly(moved._replace(prior=prior)).prob_best
        found[shape] = np.where(experiment.shape_is_guess[:, None], chances, np.nan)
    return found


def _shapes(experiment: Experiment, best: HostArray) -> str:
    chances = [
        f"{chance(found[0, best[0]])} if they vary by {shape**-0.5:.0%} of their mean"
        for shape, found in at_other_shapes(experiment).items()
        if np.isfinite(found[0, 0])
    ]
    how = "estimated" if experiment.observed.spread_is_estimated else "assumed"
    return (
        f"The totals do not show how far order values vary, so that is {how}. The chance that "
        f"{quoted(experiment.observed.actions.names[best[0]])} is best would be "
        f"{' and '.join(chances) or 'different otherwise'}. The sum of their squares settles it."
    )


def split(customers: HostArray, planned: HostArray) -> Iterator[Check]:
    """The arms' sizes contradict the planned shares, by Pearson's chi-squared test."""
    if customers.sum() == 0:
        return
    expected = customers.sum() * planned / planned.sum()
    statistic = float(np.sum((customers - expected) ** 2 / expected))
    if (p_value := strata.chi_squared_tail(statistic, len(planned) - 1)) < _SPLIT_ALARM:
        seen, meant = (
            "/".join(f"{100 * x / values.sum():.3g}" for x in values)
            for values in (customers, planned)
        )
        tests = f"{float(f'{1 / p_value:.1g}'):,.0f}" if p_value > 1e-12 else "over a trillion"
        yield Check(
            "split",
            f"The arms are split {seen}, not {meant} as planned. "
            f"Chance would do that once in {tests} tests. Find out how customers were lost or "
            "assigned before trusting the result.",
        )


def whole_test(observed: Observed) -> Iterator[Finding]:
    """The checks on all segments' dated orders, which see what each alone is too small to show."""
    for check, fires, message in () if observed.whole is None else _in_time(observed.whole):
        if fires.any() and (check == "earlier_spend" or not observed.are_tests):
            yield Finding(check, np.ones(len(observed.rows), bool), message)


def uneven_segments(observed: Observed) -> Iterator[Finding]:
    """Signs that a column is an outcome: the arms' shares differ by it, or it shows who bought."""
    for name, labels in () if observed.are_tests else observed.labels.items():
        values, codes = np.unique(labels, return_inverse=True)
        sizes, buyers = np.zeros((2, len(values), len(observed.actions.names)))
        np.add.at(sizes, codes, observed.real.customers)
        np.add.at(buyers, codes, observed.real.buyers)
        expected = sizes.sum(axis=1) * buyers.sum() / sizes.sum()
        if np.any((buyers.sum(axis=1) == 0) & (expected >= _ENOUGH_BUYERS)):
            check, message = without_buyers(name)
            yield Finding(check, np.ones(len(codes), bool), partial(str, message))
        if strata.same_split(sizes) < _SPLIT_ALARM:
            yield Finding(
                "uneven_segments",
                np.ones(len(codes), bool),
                partial(
                    "The arms are split unevenly over {}. If it is an outcome of the test, and was "
                    "not fixed before it, its segments do not compare like with like.".format,
                    quoted(name),
                ),
            )

"""The one place where the data's own settings, the options and the defaults are merged."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import InputError, figure, listed
from jaxregret.model.arrays import HostArray
from jaxregret.model.default_priors import complete, following, otherwise
from jaxregret.model.names import at_positions, idle_default, position
from jaxregret.model.observed import Fault, Observed
from jaxregret.model.records import Arms, Campaign, Cost, Lift, Prior
from jaxregret.model.settings import is_cost
from jaxregret.model.spread import ASSUMED_SHAPE

Priors = tuple[Prior, Lift | None]
# From the segments' arms, their squared prices, and their campaigns as yet without priors.
FitSegments = Callable[[Arms, HostArray, Campaign], Priors]


@dataclass(frozen=True)
class Assumptions:
    """What the options say.

    Attributes:
        costs: By arm, with the empty name for every arm but the control. They overrule the data,
            as `order_costs` do. An sd that was not given is NaN.
        margins: By arm, with the empty name for every arm that has none of its own.
        learned: Priors that replace all of a campaign's own, since they belong together.
        supplied: Settings for where nothing else gives them.
        price: What a conversion is worth, or a typical price for campaigns without revenue.
        varied: A value of each input that a sweep will replace.
    """

    costs: Mapping[str, Cost[float]] = field(default_factory=dict)
    margins: Mapping[str, float] = field(default_factory=dict)
    order_costs: Mapping[str, float] = field(default_factory=dict)
    learned: Priors | None = None
    supplied: Mapping[str, float] = field(default_factory=dict)
    price: float | None = None
    varied: Mapping[str, float] = field(default_factory=dict)

    @property
    def provided(self) -> set[str]:
        """The settings that the data need not hold."""
        has_cost = self.costs or "unit_cost" in self.varied
        has_margin = "" in self.margins or "margin" in self.varied
        return {*self.supplied, *["unit_cost"] * bool(has_cost), *["margin"] * has_margin}

    @property
    def has_cost(self) -> bool:
        """Whether any action is said to cost something."""
        supplied = (value for name, value in self.supplied.items() if name.endswith("cost"))
        stated = [
            *(cost.mean for cost in self.costs.values()),
            *self.order_costs.values(),
            *supplied,
        ]
        return any(stated) or any(map(is_cost, self.varied))


class Experiment(NamedTuple):
    """Campaigns that are ready to decide.

    Attributes:
        shape_follows: How far `rate_shape` moves with `alpha_price`: 0 unless it was left out.
        shape_is_guess: Where `alpha_price` is assumed, or estimated from totals.
        is_unpriced: Whether figures are in conversions, against which no cost can be set.
        given: The priors that did not come from the data, and NaN for the others.
        lacks_margin: The campaigns in which some arms have a margin, and others were left at 1.
        faults: The reasons why a campaign cannot be decided, by its index.
    """

    observed: Observed
    campaigns: Campaign
    shape_follows: HostArray
    shape_is_guess: HostArray
    is_unpriced: bool
    given: Prior
    lacks_margin: HostArray
    faults: Mapping[int, Sequence[str]]
    notes: tuple[str, ...]


def _no_price() -> str:
    return (
        "Nobody bought in any arm, so the data holds no price. Give a typical one with "
        f"{option('price')}."
    )


class _Merger:
    """The steps of `resolve`, and the notes that they leave."""

    def __init__(self, observed: Observed, assumptions: Assumptions) -> None:
        self.observed, self.assumptions, self.notes = observed, assumptions, [*observed.notes]
        self.shape = observed.arms.customers.shape
        self.sound = np.ones(self.shape[0], bool)
        self.sound[[campaign for campaign, _ in observed.faults]] = False

    def stated(self, key: str, shape: tuple[int, ...]) -> HostArray:
        return np.broadcast_to(self.observed.stated.get(key, np.nan), shape)

    def supply(self, key: str, values: HostArray) -> HostArray:
        if (supplied := self.assumptions.supplied.get(key)) is None:
            return values
        gaps = np.isnan(values)
        if (values[~gaps] != supplied).any():
            self.notes.append(
                f"{option('set', {key: supplied})} only fills gaps: where the data or another "
                f"option gives {key}, that is used."
            )
        return np.where(gaps, supplied, values)

    def costs(self) -> tuple[HostArray, HostArray | None]:
        names, varied = self.observed.actions.names, self.assumptions.varied
        cost, sd = (self.stated(key, self.shape).copy() for key in ("cost", "cost_sd"))
        if for_all := self.assumptions.costs.get(""):
            cost[:, 1:], sd[:, 1:] = for_all
        for arm, given in at_positions(self.assumptions.costs, names, "cost").items():
            cost[:, arm], sd[:, arm] = given
        self.notes += idle_default(self.assumptions.costs, names[1:], "cost")
        cost[:, 1:] = self.supply("unit_cost", cost[:, 1:])
        sd[:, 1:] = self.supply("unit_cost_sd", sd[:, 1:])

        swept = [position(key[5:], names, "vary") for key in varied if key.startswith("cost:")]
        unknown = [
            names[arm]
            for arm in range(1, len(names))
            if arm not in swept and (np.isnan(cost[:, arm]) & self.sound).any()
        ]
        if unknown and "unit_cost" not in varied:
            has_others = self.assumptions.order_costs or self.observed.cost_columns
            what = "cost per customer" if has_others else "cost"
            self.notes.append(f"No {what} was given for {listed(unknown)}, so it is 0.")
        return otherwise(cost, 0), otherwise(sd, 0) if (sd > 0).any() else None

    def by_arm(self, key: str, given: Mapping[str, float], keyword: str) -> HostArray:
        """What the data says of each arm, unless an option names that arm."""
        values = self.stated(key, self.shape).copy()
        for arm, value in at_positions(given, self.observed.actions.names, keyword).items():
            values[:, arm] = value
        return values

    def margin(self) -> tuple[HostArray, HostArray]:
        """Each campaign's margin, or its arms' if they have their own, and where only some were given."""
        given, shared = self.assumptions.margins, self.stated("margin", self.shape[:1])
        if "" in given:
            shared = np.full(len(shared), given[""])
        shared, is_whole = self.supply("margin", shared), np.zeros(len(shared), bool)
        if not (any(given) or "margins" in self.observed.stated):
            return otherwise(shared, 1), is_whole
        if np.isnan(own := self.by_arm("margins", given, "margin")).all():
            return otherwise(shared, 1), is_whole
        if "" in given and (~np.isnan(self.stated("margins", self.shape))).any():
            self.notes.append(
                f"Arms that have their own margin keep it, whatever {option('margin')} says of all."
            )
        self.notes += idle_default(given, self.observed.actions.names, "margin")
        is_left = np.isnan(own := otherwise(own, shared[:, None]))
        is_swept = "margin" in self.assumptions.varied
        is_partial = np.any(is_left != is_left[:, :1], axis=1)
        return otherwise(own, 1), np.asarray(is_partial & (not is_swept))

    def order_cost(self) -> HostArray | None:
        given, observed = self.assumptions.order_costs, self.observed
        if not (given or "order_cost" in {*observed.stated, *self.assumptions.supplied}):
            return None
        named = self.by_arm("order_cost", given, "order_cost")
        if "" in given:
            own = list(at_positions(given, observed.actions.names, "order_cost"))
            named[:, np.setdiff1d(np.arange(1, self.shape[1]), own)] = given[""]
        self.notes += idle_default(given, observed.actions.names[1:], "order_cost")
        named[:, 1:] = self.supply("order_cost", named[:, 1:])
        if not (cost := otherwise(named, 0)).any():
            return None
        if observed.orders is not None:
            orders = np.average(observed.orders, weights=observed.real.buyers)
            self.notes.append(
                f"A buyer has {orders:.3g} orders on average, and each bears its cost."
            )
        elif observed.reading is not None:
            self.notes.append(
                "The table shows one order for each buyer, so each bears its cost once."
            )
        return cost

    @property
    def price(self) -> float:
        """The price for where nobody bought."""
        return self.assumptions.price or (1 if np.all(self.observed.is_conversions) else np.nan)

    def given_priors(self) -> Prior:
        fields = (self.supply(key, self.stated(key, self.shape[:1])) for key in Prior._fields)
        return Prior(*(np.broadcast_to(values[:, None], self.shape) for values in fields))

    def borrowed_priors(self, given: Prior, fit: FitSegments, money: Campaign) -> Priors:
        arms = Arms(*(values[self.sound] for values in self.observed.arms))
        squares = self.observed.revenue_squares[self.sound]
        is_alone = len(squares) < 2 or arms.revenue.sum() == 0
        course = self.observed.whole and self.observed.whole.course
        if course and course.leans_on_forecast:
            why = "their forecasts share an error that borrowing would hide"
        elif is_alone or _any_given(given):
            why = "priors were given or there is nothing to borrow"
        else:
            return fit(arms, squares, money)
        self.notes.append(f"Each segment is decided alone, as {why}.")
        pooled = complete(
            Prior(*np.array(given)[:, 0]),
            Arms(*np.sum(arms, axis=1)),
            squares.sum(axis=0),
            self.price,
        )
        if np.isnan(pooled.beta_price).any():
            raise InputError(_no_price())
        return pooled, None

    def spread(self, prior: Prior, lift: Lift | None) -> Priors:
        """The same priors, each a scalar or `[arms]`, for every campaign."""
        if lift is not None:
            mean = np.broadcast_to(lift.mean * (np.arange(self.shape[1]) > 0), self.shape)
            scalars = (None if x is None else np.full(self.shape[0], x) for x in lift[1:])
            lift = Lift(mean, *scalars)
        return Prior(*(np.broadcast_to(values, self.shape) for values in prior)), lift

    def learned_priors(self, prior: Prior, lift: Lift | None) -> Priors:
        """Learned priors, without those on prices where every conversion has the one price."""
        prior, lift = self.spread(prior, lift)
        if np.any(fixed := self.observed.is_conversions):
            prices = (np.where(np.reshape(fixed, (-1, 1)), np.nan, field) for field in prior[2:])
            prior = Prior(*prior[:2], *prices)
        return prior, lift

    def guessed_shapes(self, given: Prior) -> HostArray:
        """Where nothing gives `alpha_price`, and the data lacks the squared prices."""
        observed, open_ = self.observed, np.isnan(given.alpha_price[:, 0]) & self.sound
        if "alpha_price" in self.assumptions.varied or not open_.any():
            return np.zeros_like(open_)
        assumed = open_ & (np.isnan(observed.revenue_squares) & (observed.arms.revenue > 0)).any(
            axis=1
        )
        if assumed.any():
            self.notes.append(
                "Where totals lack the squared prices, their shape (alpha_price) is assumed to be "
                f"{ASSUMED_SHAPE:g}."
            )
        return open_ if observed.spread_is_estimated else assumed

    def default_priors(self, given: Prior) -> Prior:
        """Take each prior that was left out from its campaign's pooled arms."""
        squares, varied = self.observed.revenue_squares, self.assumptions.varied
        left_out = [
            key
            for key, values in zip(Prior._fields[:4], given, strict=False)
            if key not in varied and (np.isnan(values[:, 0]) & self.sound).any()
        ]
        if left_out:
            self.notes.append(f"From the pooled arms: the priors {', '.join(left_out)}.")
        return complete(given, self.observed.arms, squares, self.price)

    def prior_faults(self, prior: Prior) -> Iterator[Fault]:
        """Priors that the data cannot give, and arms whose posterior mean does not exist."""
        _, buyers, revenue = self.observed.arms
        missing = np.flatnonzero(np.isnan(prior.beta_price[:, 0]))
        readable = (np.isfinite(buyers[missing]) & (revenue[missing] >= 0)).all(axis=1)
        yield from ((campaign, _no_price()) for campaign in missing[readable].tolist())
        if self.assumptions.varied.keys() & {"alpha_price", "rate_shape"}:
            return
        shape = prior.rate_shape + buyers * prior.alpha_price
        yield from self.observed.faults_where(
            shape <= 1,
            lambda *at: (
                f"has an infinite mean revenue: with {figure(buyers[at])} buyers, rate_shape + "
                f"buyers * alpha_price is {figure(shape[at])}, but must be above 1. Raise alpha_price "
                "or rate_shape (which is alpha_price unless given), or leave beta_price out."
            ),
        )


def _any_given(given: Prior) -> bool:
    return not all(np.isnan(values).all() for values in given)


def resolve(
    observed: Observed, assumptions: Assumptions, fit_segments: FitSegments | None = None
) -> Experiment:
    """Complete the campaigns. With `fit_segments` they are one test's segments, and share priors."""
    merger = _Merger(observed, assumptions)
    (cost, cost_sd), (margin, lacks_margin) = merger.costs(), merger.margin()
    order_cost, given = merger.order_cost(), merger.given_priors()
    money = Campaign(
        observed.arms,
        given,
        cost,
        margin,
        cost_sd,
        None,
        None,
        order_cost,
        observed.orders,
        observed.outlays,
    )
    if assumptions.price is not None and not np.any(observed.is_conversions):
        priced = (observed.arms.revenue.sum(axis=1) > 0) | ~np.isnan(given.beta_price[:, 0])
        if assumptions.learned or priced.any():
            merger.notes.append(
                f"{option('price')} counts only for conversions without amounts, or where nobody "
                "bought and no prior gives a price."
            )
    lift = None
    if assumptions.learned:
        if _any_given(given):
            merger.notes.append(f"Using {option('priors')} in place of any other priors.")
        given, lift = merger.learned_priors(*assumptions.learned)
    shape_is_guess = merger.guessed_shapes(given)
    if fit_segments and not (assumptions.learned or observed.are_tests):
        given, lift = merger.spread(*merger.borrowed_priors(given, fit_segments, money))
    prior = merger.default_priors(given)

    faults: defaultdict[int, list[str]] = defaultdict(list)
    guessed = set(observed.unreadable_priors)
    ensuing = (fault for fault in merger.prior_faults(prior) if fault[0] not in guessed)
    for campaign, reason in (*observed.faults, *ensuing):
        faults[campaign].append(reason)
    campaigns = money._replace(prior=prior, lift=lift)
    shape_follows = following(given, prior)
    is_unpriced = assumptions.price is None and bool(np.any(observed.is_conversions))
    return Experiment(
        observed,
        campaigns,
        shape_follows,
        shape_is_guess,
        is_unpriced,
        given,
        lacks_margin,
        dict(faults),
        tuple(merger.notes),
    )

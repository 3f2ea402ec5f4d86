"""A decision in plain sentences."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from jaxregret.errors import chance, counted, money, quoted
from jaxregret.model.course import Course
from jaxregret.model.metrics import Metric
from jaxregret.model.outcome import WEEK, Outcome, Waiting, may_be_sooner
from jaxregret.model.policy import Policy
from jaxregret.report import policy_words
from jaxregret.report.figures import Money, change, lift_of, percent

_PAIR_WORDS = ("not sending", "sending")
# What a factor of revenue is called: in itself, where it rose, and where it fell.
_BUYERS = "the number of buyers", "more buyers", "fewer buyers"
_ORDERS = "the size of orders", "larger orders", "smaller orders"
_SPEND = "the spend per buyer", "a higher spend per buyer", "a lower spend per buyer"
_LARGE_PART = 0.25  # Of the lift in revenue.


class Explanation:
    """The sentences on one outcome, in groups. With a `policy`, that leads and the whole test follows."""

    def __init__(
        self,
        outcome: Outcome,
        audience: float | None = None,
        currency: str = "",
        policy: Policy | None = None,
    ) -> None:
        self.outcome, self.audience, self.money, self.policy = (
            outcome,
            audience,
            Money(currency),
            policy,
        )
        self.best, actions = int(outcome.decision.best), outcome.actions
        self.words = list(_PAIR_WORDS if actions.is_pair else map(quoted, actions.names))
        self._scale = audience or 1
        self._unit = "per customer" if audience is None else f"over {audience:,.0f} customers"

    def lines(self) -> list[str]:
        """The output of `--explain`."""
        who = policy_words.parts(self.policy, self.words, self.money) if self.policy else ()
        return [
            self.headline,
            *self.lead(),
            *who,
            *self.arms(),
            *self.causes(),
            *self.checks(),
            *self.left_out(),
            *self.profit(),
        ]

    @cached_property
    def policy_leads(self) -> bool:
        """Whether the policy is anything but the whole test's best action for everyone."""
        policy = self.policy
        if policy is None or policy.mailing:
            return policy is not None
        return not (policy.is_uniform and policy.parts[0].action == self.best)

    @property
    def headline(self) -> str:
        """The best that can be done, and what it is worth."""
        if self.policy and self.policy_leads:
            return policy_words.headline(self.policy, self.words, self.audience, self.money)
        return self._for_everyone()

    def lead(self) -> list[str]:
        """What belongs beside a policy's headline."""
        return list(policy_words.worth(self.policy, self.words, self.money)) if self.policy else []

    def _for_everyone(self) -> str:
        outcome, best, words = self.outcome, self.best, self.words
        order = ("Don't send", "Send")[best] if outcome.actions.is_pair else f"Choose {words[best]}"
        rival = 0 if best else outcome.runner_up
        worth = outcome.gain[best] - outcome.gain[rival]
        if worth <= 1e-12 * outcome.decision.regret.sum():
            return f"{order}: it ties with {words[rival]}, and a tie goes to the control."
        total = policy_words.in_all(worth, self.audience, self.money)
        lead = f"{self.money(worth)} more per customer than {words[rival]}"
        return f"{order}: it is expected to earn {lead}{total}."

    def arms(self) -> Iterator[str]:
        """What each arm's customers did."""

        def lift(metric: Metric) -> str:
            return f" ({text})" if (text := lift_of(metric)) else ""

        outcome, money = self.outcome, self.money
        for name, (rate, order, revenue, orders) in zip(
            outcome.actions.arm_names, outcome.metrics, strict=True
        ):
            group = f"the {name} group" if outcome.actions.is_pair else quoted(name)
            if not rate.value:
                yield f"In {group}, nobody bought."
                continue
            times = f" {orders.value:.3g} times on average," if orders else ""
            price = (
                ""
                if outcome.has_one_price
                else f" for {money(order.value or 0)} an order{lift(order)},"
            )
            yield (
                f"In {group}, {percent(rate.value)} bought{lift(rate)},{times}{price} which makes "
                f"{money(revenue.value or 0)} per customer{lift(revenue)}."
            )
        if any(own.conversion_rate.interval for own in outcome.metrics):
            yield "In brackets are the lifts over the control, with their 95% intervals."

    def causes(self) -> Iterator[str]:
        """Whether the contender's difference in revenue comes from its buyers or from their orders."""
        arm = self.outcome.contender
        own = self.outcome.metrics[arm]
        revenue = own.revenue_per_customer
        if revenue.lift is None:
            return
        factors = {
            _BUYERS: own.conversion_rate,
            _SPEND if own.orders_per_buyer else _ORDERS: own.revenue_per_buyer,
        }
        clear, rest = [], ""
        for names, factor in factors.items():
            if factor.direction:
                clear.append(names[factor.direction])
            elif factor.lift and revenue.lift and factor.lift / revenue.lift > _LARGE_PART:
                rest = f", and perhaps from {names[1 if factor.lift > 0 else -1]}"
            elif not self.outcome.has_one_price:
                rest = f", as {names[0]} shows no clear change"
        side = "higher" if revenue.lift >= 0 else "lower"
        subject = (
            f"Revenue per customer is {change(abs(revenue.lift))[1:]} {side} with {self.words[arm]}"
        )
        if not clear and not revenue.direction:
            yield f"{subject}, which could be chance."
        elif not clear:
            either = " or in ".join(names[0] for names in factors)
            yield f"{subject}. The test cannot say whether that lies in {either}."
        elif all(factor.direction * revenue.lift >= 0 for factor in factors.values()):
            yield f"{subject}. That comes from {' and '.join(clear)}{rest}."
        else:
            yield f"{subject}. It has {' but '.join(clear)}."

    def checks(self) -> list[str]:
        """A line for each check that fired."""
        return [f"Check: {check.message}" for check in self.outcome.checks]

    def left_out(self) -> list[str]:
        """The rows, sales and customers that do not count."""
        found = self.outcome.reading.left_out if self.outcome.reading else ()
        return [f"Left out {what}, with revenue {self.money(revenue)}." for what, revenue in found]

    def profit(self) -> Iterator[str]:
        """The whole test after costs: each action's gain, how sure that is, and what would turn it."""
        outcome, words, money = self.outcome, self.words, self.money
        decision, details = outcome.decision, outcome.details
        if self.policy_leads:
            yield f"If everyone must get the same action, the best is {words[self.best]}."
            if self.policy and not self.policy.intervals:
                yield "Figures for one action pool the segments, so they can differ from their average."
        for at in range(1, len(words)):
            yield (
                f"The gain from {words[at]}, after its cost, is {money(outcome.gain[at])} per customer "
                f"(95% interval {money.between(details.gain_interval[at])}); it breaks even at a cost of "
                f"{money(details.break_even_cost[at])}."
            )
            yield from self._offer(at)
        single, sure = "single " * self.policy_leads, chance(decision.prob_best[self.best])
        yield f"The chance that {words[self.best]} is the best {single}action is {sure}."
        if outcome.course:
            yield from self._in_time(outcome.course)
        if outcome.waiting and not (self.policy_leads and outcome.waiting.verdict == "act"):
            yield self._act_or_wait(outcome.waiting.over(self._scale))
        if outcome.narrowing:
            yield outcome.narrowing.sentence
        yield self._regrets()
        if outcome.simulated:
            yield f"The simulation's standard error is {money(decision.error * self._scale, 1)}."
        yield from self._turning()

    def _offer(self, arm: int) -> Iterator[str]:
        """How deep an arm's discount or voucher could be."""
        campaign, details, action = self.outcome.campaign, self.outcome.details, self.words[arm]
        if campaign.has_own_margins and campaign.margin[arm] != campaign.margin[0]:
            least = details.break_even_margin[arm]
            room = campaign.margin[0] - least
            depth = (
                f"it can give away up to {percent(room)} of its revenue"
                if room > 0
                else "no discount pays"
            )
            yield (
                f"At these sales, {action} breaks even at a margin of {percent(least)}, and has "
                f"{percent(campaign.margin[arm])}. So {depth}."
            )
        if details.break_even_order_cost is not None and campaign.order_cost[arm]:
            most, now = self.money.told_apart(
                details.break_even_order_cost[arm], campaign.order_cost[arm]
            )
            yield (
                f"At these sales, {action} breaks even at a cost per order of {most}, and has {now}."
                if details.break_even_order_cost[arm] >= 0
                else f"At these sales, {action} would lose even with no cost per order."
            )
        columns = zip(self.outcome.cost_columns, details.break_even_prices, strict=True)
        for at, (name, prices) in enumerate(columns):
            now = campaign.outlays.price[at]
            if prices[arm] > 0 and now == 1:
                yield f"It would break even with {money(prices[arm])} times the cost in {quoted(name)}."
            elif prices[arm] > 0:
                most, now = self.money.told_apart(prices[arm], now)
                yield f"It would break even if each {quoted(name)} cost {most}, and not {now}."

    def _regrets(self) -> str:
        regret, scale = self.outcome.decision.regret, self._scale
        losses = [
            f"{self.money.loss(regret[at] * scale, regret.max() * scale)} for {self.words[at]}"
            for at in np.argsort(regret, kind="stable")
        ]
        return (
            f"Against knowing the truth, the expected loss {self._unit} (the regret) is "
            f"{policy_words.joined(losses)}."
        )

    def _turning(self) -> Iterator[str]:
        outcome, words, arm = self.outcome, self.words, self.outcome.contender
        turning, cost = outcome.details.turning_cost[arm], outcome.campaign.cost[arm]
        if self.best or turning > 0 or cost < 0:
            turn, now = self.money.told_apart(turning, cost)
            yield (
                f"The decision turns to {words[outcome.runner_up]} if the cost of {words[arm]} "
                f"{'rises above' if self.best else 'falls below'} {turn}; it is {now} now."
            )
        else:
            yield f"Even at no cost per customer, {words[arm]} would not do better."
        if outcome.strongest_input is not None:
            name, elasticity = outcome.strongest_input
            yield (
                f"The input that matters most is the {name}: raising it by 1% "
                f"{'raises' if elasticity > 0 else 'lowers'} the regret of {words[outcome.action_to_watch]} "
                f"by {percent(float(f'{abs(elasticity):.2g}') / 100)}."
            )

    def _lasting(self, course: Course) -> str:
        """How much of the early lead is expected to last."""
        arm, words, money = self.outcome.contender, self.words, self.money
        reached, window = course.seen.reached, course.window.days
        lead = course.path.mean[arm, reached - 1] - course.path.mean[0, reached - 1]
        if lead == 0:
            return f"After {counted(reached, 'day')}, {words[arm]} and {words[0]} are level in revenue."
        revenue = self.outcome.details.revenue
        kept = (revenue[arm] - revenue[0]) / lead
        if kept < 0.005:
            fate = f"None of that is expected to last to day {window}"
        elif kept > 1.005:
            grown = money(kept * abs(lead))
            fate = f"All of that is expected to last, and to grow to {grown} by day {window}"
        else:
            fate = f"About {kept:.0%} of that is expected to last to day {window}"
        ahead, behind = (words[arm], words[0]) if lead > 0 else (words[0], words[arm])
        return (
            f"After {counted(reached, 'day')}, {ahead} leads {behind} by {money(abs(lead))} in revenue per "
            f"customer. {fate}."
        )

    def _in_time(self, course: Course) -> Iterator[str]:
        days = f"The figures are for {counted(course.days_covered, 'day')} from each customer's assignment"
        if course.is_forecast:
            yield f"{days}, and those after day {course.seen.reached} are forecast."
            yield self._lasting(course)
        elif may_be_sooner(self.outcome.checks):
            yield f"{days}. The arms' sales differ in timing, so this may not last: judge by a longer window."
        else:
            yield f"{days}. They do not say how much of a lead lasts beyond that."

    def _act_or_wait(self, waiting: Waiting) -> str:
        at_stake = self.outcome.decision.regret.max() * self._scale
        now, after_week, at_end = (self.money.loss(regret, at_stake) for regret in waiting[2:])
        advice = (
            "Wait if you can" if waiting.verdict == "wait" else "Act now, as waiting gains little"
        )
        week = f"{after_week} after a further week, and " if waiting.days_left > WEEK else ""
        return (
            f"{advice}: the regret {self._unit} is {now} now, and is expected to be {week}{at_end} when the "
            f"last window ends, in {counted(waiting.days_left, 'day')}."
        )

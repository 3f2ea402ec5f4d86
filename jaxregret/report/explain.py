"""A decision in plain sentences."""

import math
from collections.abc import Iterator

import numpy as np

from jaxregret.errors import chance, counted, quoted
from jaxregret.model.course import Course
from jaxregret.model.outcome import Outcome, Waiting, may_be_sooner

_PAIR_WORDS = ("not sending", "sending")


def money(amount: float, digits: int = 3) -> str:
    """A few significant digits, or the whole units, without an exponent in any usual range."""
    if amount == 0 or not 1e-6 <= abs(amount) < 1e15:
        return f"{amount + 0:.{min(digits, 2)}g}"
    return f"{amount:,.{max(0, digits - 1 - math.floor(math.log10(abs(amount))))}f}"


def _told_apart(first: float, second: float) -> tuple[str, str]:
    """Two amounts, with as many more digits as it takes to show that they differ."""
    tries = ((money(first, digits), money(second, digits)) for digits in range(3, 10))
    shown = (pair for pair in tries if len({float(text.replace(",", "")) for text in pair}) > 1)
    return next(shown, (money(first), money(second)))


def action_words(outcome: Outcome) -> list[str]:
    """Each action as it stands in a sentence."""
    return (
        list(_PAIR_WORDS)
        if outcome.actions.is_pair
        else [quoted(name) for name in outcome.actions.names]
    )


def headline(outcome: Outcome, audience: float | None) -> str:
    """The decision and what it is worth, in one sentence."""
    best, words = int(outcome.decision.best), action_words(outcome)
    order = ("Don't send", "Send")[best] if outcome.actions.is_pair else f"Choose {words[best]}"
    rival = 0 if best else outcome.runner_up
    worth = outcome.gain[best] - outcome.gain[rival]
    if worth <= 1e-12 * outcome.decision.regret.sum():
        return f"{order}: it ties with {words[rival]}, and a tie goes to the control."
    total = (
        "" if audience is None else f", or {money(worth * audience)} over {audience:,.0f} customers"
    )
    return f"{order}: it is expected to earn {money(worth)} more per customer than {words[rival]}{total}."


def _lasting(outcome: Outcome, course: Course) -> str:
    """How much of the early lead is expected to last."""
    arm, campaign, words = outcome.contender, outcome.campaign, action_words(outcome)
    reached, window, cost = course.seen.reached, course.window.days, campaign.cost
    lead = course.path.mean[arm, reached - 1] - course.path.mean[0, reached - 1]
    if lead == 0:
        return f"After {counted(reached, 'day')}, {words[arm]} and {words[0]} are level in revenue."
    kept = (outcome.gain[arm] + cost[arm] - cost[0]) / campaign.margin / lead
    if kept < 0.005:
        fate = f"None of that is expected to last to day {window}"
    elif kept > 1.005:
        fate = f"All of that is expected to last, and to grow to {money(kept * abs(lead))} by day {window}"
    else:
        fate = f"About {kept:.0%} of that is expected to last to day {window}"
    ahead, behind = (words[arm], words[0]) if lead > 0 else (words[0], words[arm])
    return (
        f"After {counted(reached, 'day')}, {ahead} leads {behind} by {money(abs(lead))} in revenue per "
        f"customer. {fate}."
    )


def _in_time(outcome: Outcome, course: Course) -> Iterator[str]:
    days = (
        f"The figures are for {counted(course.days_covered, 'day')} from each customer's assignment"
    )
    if course.is_forecast:
        yield f"{days}, and those after day {course.seen.reached} are forecast."
        yield _lasting(outcome, course)
    elif may_be_sooner(outcome.checks):
        yield f"{days}. The arms' sales differ in timing, so this may not last: judge by a longer window."
    else:
        yield f"{days}. They do not say how much of a lead lasts beyond that."


def _act_or_wait(waiting: Waiting, unit: str) -> str:
    advice = "Wait if you can" if waiting.verdict == "wait" else "Act now, as waiting gains little"
    week = f"{money(waiting.regret_after_week)} after a further week, and "
    return (
        f"{advice}: the regret {unit} is {money(waiting.regret_now)} now, and is expected to be "
        f"{week if waiting.days_left > 7 else ''}{money(waiting.regret_at_end)} when the last window "
        f"ends, in {counted(waiting.days_left, 'day')}."
    )


def sentences(outcome: Outcome, audience: float | None) -> list[str]:
    """The output of `--explain`, which begins with the headline."""
    decision, details, words = outcome.decision, outcome.details, action_words(outcome)
    best = int(decision.best)
    lines = [headline(outcome, audience)]
    lines += [
        f"The gain from {words[at]}, after its cost, is {money(outcome.gain[at])} per customer "
        f"(95% interval {money(low)} to {money(high)}); it breaks even at a cost of "
        f"{money(details.break_even_cost[at])}."
        for at, (low, high) in enumerate(details.gain_interval)
        if at
    ]
    lines.append(
        f"The chance that {words[best]} is the best action is {chance(decision.prob_best[best])}."
    )

    scale, unit = (
        (1, "per customer") if audience is None else (audience, f"over {audience:,.0f} customers")
    )
    if outcome.course:
        lines += _in_time(outcome, outcome.course)
    if outcome.waiting:
        lines.append(_act_or_wait(outcome.waiting.over(scale), unit))
    if outcome.narrowing:
        lines.append(outcome.narrowing.sentence)
    losses = [
        f"{money(decision.regret[at] * scale)} for {words[at]}"
        for at in np.argsort(decision.regret, kind="stable")
    ]
    accuracy = (
        "The simulation's standard error is"
        if outcome.simulated
        else "Their numerical error is estimated at"
    )
    lines.append(
        f"Against knowing the truth, the expected loss {unit} (the regret) is "
        f"{', '.join(losses[:-1])} and {losses[-1]}. {accuracy} {money(decision.error * scale, 1)}."
    )

    arm = outcome.contender
    turn, now = _told_apart(details.turning_cost[arm], outcome.campaign.cost[arm])
    lines.append(
        f"The decision turns to {words[outcome.runner_up]} if the cost of {words[arm]} "
        f"{'rises above' if best else 'falls below'} {turn}; it is {now} now."
        if best or details.turning_cost[arm] > 0 or outcome.campaign.cost[arm] < 0
        else f"Even at no cost, {words[arm]} would not do better."
    )
    if outcome.strongest_input is not None:
        name, elasticity = outcome.strongest_input
        lines.append(
            f"The input that matters most is {'the ' if ' ' in name else ''}{name}: raising it by "
            f"1% {'raises' if elasticity > 0 else 'lowers'} the regret of "
            f"{words[outcome.action_to_watch]} by "
            f"{float(f'{abs(elasticity):.2g}'):,.15g}%."
        )
    return lines

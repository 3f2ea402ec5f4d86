"""A policy in plain sentences: who gets what, and what that is worth."""

from collections.abc import Iterator, Sequence

import numpy as np

from jaxregret.errors import chance, counted, quoted
from jaxregret.model.budget import BudgetUse
from jaxregret.model.policy import Mailing, Part, Policy
from jaxregret.report.figures import Money, percent

_MOST_LISTED, _MOST_NAMED = 12, 4


def in_all(amount: float, audience: float | None, money: Money) -> str:
    """What follows an amount per customer, where there is an audience."""
    return (
        ""
        if audience is None
        else f", or {money(amount * audience)} over {audience:,.0f} customers"
    )


def _reach(policy: Policy) -> list[float]:
    """The share of all customers who get each action."""
    sizes = [part.customers for part in policy.parts]
    return np.average([part.shares for part in policy.parts], axis=0, weights=sizes).tolist()


def _of_list(mailing: Mailing, words: Sequence[str], money: Money) -> str:
    counts = list(mailing.by_action.values())
    given = [f"{words[at]} for {counts[at]:,}" for at in (*range(1, len(counts)), 0) if counts[at]]
    return (
        f"Of the {counted(sum(counts), 'customer')} on the list, choose {joined(given)}: that is expected to "
        f"earn {money(mailing.expected_gain)} more than {words[0]} for all."
    )


def joined(texts: Sequence[str]) -> str:
    """A list in a sentence, with "and" before the last."""
    return " and ".join(filter(None, [", ".join(texts[:-1]), texts[-1]]))


def headline(policy: Policy, words: Sequence[str], audience: float | None, money: Money) -> str:
    """The policy and its worth, in one sentence."""
    if policy.mailing:
        return _of_list(policy.mailing, words, money)
    reach = _reach(policy)
    if reach[0] == 1:
        within = " within the budget" if policy.budget else ""
        return f"Choose {words[0]} for everyone: no other action is expected to pay{within}."
    given = [
        f"{words[at]} for {'everyone' if share == 1 else percent(share) + ' of customers'}"
        for at, share in enumerate(reach)
        if at and share
    ]
    order = joined([*given, *[f"{words[0]} for the rest"] * (reach[0] > 0)])
    return (
        f"Choose {order}: that is expected to earn {money(policy.value)} more per customer than "
        f"{words[0]} for all{in_all(policy.value, audience, money)}."
    )


def budget_sentence(use: BudgetUse, money: Money) -> str:
    """How much of a budget is used, and what more of it would earn."""
    more = "More budget would earn nothing"
    if use.marginal_value:
        more = f"One more unit of budget would earn {money(use.marginal_value)} beyond its own cost"
    return (
        f"Of a budget of {money(use.limit)} for {counted(use.audience, 'customer')}, this is expected to "
        f"spend {money(use.spent)}. {more}."
    )


def worth(policy: Policy, words: Sequence[str], money: Money) -> Iterator[str]:
    """How the policy compares with one action for all, and what it spends."""
    rival = f"{words[policy.best]} for {'as many as the budget allows' if policy.budget else 'all'}"
    of_value, of_lead = (
        (f" (95% interval {money.between(own)})" for own in policy.intervals)
        if policy.intervals
        else ("", "")
    )
    if len(policy.parts) == 1 or policy.is_uniform:
        yield "Treating customers differently is not shown to beat one action for all."
    elif policy.intervals:
        yield (
            f"On customers of the test that they were not fitted on, the rules earn "
            f"{money(policy.value)} more per customer than {words[0]}{of_value}."
        )
    if policy.best and len(policy.parts) > 1 and not policy.is_uniform:
        yield f"That is {money(policy.over_best)} more per customer than {rival}{of_lead}."
    if policy.budget:
        yield budget_sentence(policy.budget, money)


def action_of(part: Part, words: Sequence[str]) -> str:
    """A part's action or, where a budget runs out in it, both."""
    given = sorted(np.flatnonzero(part.shares).tolist(), key=lambda at: at != part.action)
    if len(given) == 1:
        return words[given[0]]
    return " and ".join(f"{words[at]} for {percent(part.shares[at])}" for at in given)


def by_worth(policy: Policy) -> list[Part]:
    """The parts, first those that add most."""
    return sorted(
        policy.parts,
        key=lambda part: (
            -part.customers * np.dot(part.shares, part.gains),
            -part.gains[part.shown],
        ),
    )


def recipients(policy: Policy, words: Sequence[str]) -> Iterator[str]:
    """In short, who gets more than the control."""
    treated = [part for part in by_worth(policy) if part.action]
    for part in () if policy.is_uniform or len(policy.parts) == 1 else treated[:_MOST_NAMED]:
        yield f"{action_of(part, words)} where {part.label}"
    if len(treated) > _MOST_NAMED and not policy.is_uniform:
        yield f"and {len(treated) - _MOST_NAMED:,} more, in the table below"


def parts(policy: Policy, words: Sequence[str], money: Money) -> Iterator[str]:
    """A sentence for each of the parts that add most."""
    total, whom = (
        policy.audience or sum(part.customers for part in policy.parts),
        "the list" if policy.mailing else "customers",
    )
    for part in by_worth(policy)[:_MOST_LISTED] if len(policy.parts) > 1 else ():
        who = f"Where {quoted(part.label, 300)[1:-1]} ({percent(part.customers / total)} of {whom})"
        if part.fault:
            yield f"{who}, there is no answer. {part.fault}"
            continue
        sure = (
            f"95% interval {money.between(part.interval)}"
            if part.interval
            else f"the chance that it is best is {chance(part.chance or 0)}"
        )
        gain = f"{money(part.gains[part.shown])} per customer"
        if part.action:
            yield f"{who}, choose {action_of(part, words)}: it gains {gain} ({sure})."
        else:
            yield f"{who}, choose {words[0]}: the gain from {words[part.shown]} would be {gain}."
    if (more := len(policy.parts) - _MOST_LISTED) > 0:
        yield f"The table has {more:,} more."

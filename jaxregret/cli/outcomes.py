"""Deciding one campaign, with its checks and details. JAX is imported only when it is needed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from jaxregret.analysis import checks
from jaxregret.analysis.checks import Check
from jaxregret.cli.options import assignments, number
from jaxregret.cli.runtime import say
from jaxregret.errors import InputError, listed
from jaxregret.files.inputs import POSITIVE, Inputs
from jaxregret.model.names import position
from jaxregret.model.records import Arms, Campaign, Decision, Numbers, Sizing, Status
from jaxregret.report.outcome import Outcome

if TYPE_CHECKING:
    from jaxregret.analysis.methods import Method


def planned_split(texts: Sequence[str], inputs: Inputs) -> Numbers:
    """Each arm's planned share, or None. Shares without names go to the arms by size."""
    if not texts:
        return None
    names, given = inputs.arm_names, assignments(texts, "--split", bare=True)
    if list(given) == [""]:
        parts = given[""].replace(":", "/").replace(",", "/").split("/")
        by_size = np.argsort(inputs.campaigns.arms.customers.sum(axis=0))
        values = sorted(number(part.strip(" %"), POSITIVE, "--split") for part in parts)
        shares = dict(zip(by_size, values, strict=True)) if len(values) == len(names) else {}
    else:
        shares = {
            position(arm, names, "--split"): number(text.strip(" %"), POSITIVE, "--split")
            for arm, text in given.items()
        }
    if len(shares) != len(names):
        raise InputError(
            f"--split needs one share for each of the {len(names)} arms: {listed(names)}."
        )
    return np.array([shares[at] for at in range(len(names))])


def decide_one(inputs: Inputs, method: "Method", planned: Numbers) -> tuple[Decision, list[Check]]:
    """The decision, which keeps its leading axis, and the checks that fired."""
    from jaxregret.analysis.methods import EXACT
    from jaxregret.batch.campaigns import take

    decision = method.decide(inputs.campaigns)
    if decision.status[0] != Status.OK:
        raise InputError(f"There is no answer: {Status(decision.status[0]).message}.")
    campaign = take(inputs.campaigns, 0)
    squares = inputs.revenue_squares[0]
    best = int(decision.best[0])

    def choose(arms: Arms) -> str | None:
        other = EXACT.decide(inputs.campaigns._replace(arms=take(arms, None))).best[0]
        return inputs.actions[other] if other not in (best, -1) else None

    found = [
        *checks.one_order(campaign.arms, inputs.largest, squares, inputs.arm_names, choose),
        *checks.price_spread(campaign.arms, squares, inputs.given.alpha_price[0, 0]),
        *checks.prior_conflict(campaign),
        *checks.prior_decides(campaign, inputs.actions, best),
        *(checks.split(campaign.arms.customers, planned) if planned is not None else ()),
    ]
    say(f"check: {check.message}" for check in found)
    return decision, found


def outcome_of(inputs: Inputs, method: "Method", planned: Numbers) -> Outcome:
    """`decide_one` with the details."""
    from jaxregret.analysis.details import details_of
    from jaxregret.analysis.methods import EXACT
    from jaxregret.batch.campaigns import take

    decision, found = decide_one(inputs, method, planned)
    details = details_of(inputs.campaigns, inputs.shape_follows, decision, method)
    figures = take((inputs.campaigns, inputs.shape_follows, decision, details), 0)
    return Outcome(inputs.actions, inputs.arm_names, *figures, found, simulated=method is not EXACT)


def sizing_of(campaign: Campaign, decision: Decision, audience: float) -> Sizing:
    """The best further test for one campaign."""
    from jaxregret.analysis.sizing import MOST_ARMS, size_test

    if len(campaign.cost) > MOST_ARMS:
        raise InputError(
            f"A test can be sized for up to {MOST_ARMS} arms, and this has {len(campaign.cost)}."
        )
    return size_test(campaign, decision, audience)

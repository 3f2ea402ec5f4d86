"""One budget over many campaigns, or over a test's segments."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from jaxregret.caller import caller, option
from jaxregret.errors import InputError, money
from jaxregret.model.arrays import HostArray
from jaxregret.model.budget import Funded, allocate
from jaxregret.model.experiment import Experiment
from jaxregret.model.observed import Observed
from jaxregret.model.records import Decision
from jaxregret.report import rows
from jaxregret.report.figures import Money
from jaxregret.report.policy_words import budget_sentence


def with_audience(segments: Observed, audience: float | None) -> Observed:
    """Segments with their shares of an audience, which by default is as large as the test."""
    sizes = segments.real.customers.sum(axis=1)
    return replace(segments, audience=sizes if audience is None else sizes * audience / sizes.sum())


def needing_audience(experiment: Experiment) -> Experiment:
    """The campaigns, with a fault for each that does not say how many customers it is for."""
    if (audience := experiment.observed.audience) is None:
        raise InputError(
            f"{option('budget')} needs campaigns that each have an audience, or {option('by')}."
        )
    why = [f"audience is missing, and {option('budget')} needs it."]
    lacking = dict.fromkeys(np.flatnonzero(np.isnan(audience)).tolist(), why)
    return experiment._replace(faults=lacking | dict(experiment.faults))


def fund(
    experiments: Sequence[Experiment], decisions: Sequence[Decision[HostArray]], budget: float
) -> list[Funded]:
    """Share the budget among all their campaigns. One without an answer gets none."""
    from jaxregret.analysis.break_even import spend_of

    runs = [
        slice(*ends) for ends in pairwise(np.cumsum([0, *(len(own.best) for own in decisions)]))
    ]
    # A campaign with fewer arms is padded with copies of its control.
    gain, spend = np.zeros((2, runs[-1].stop, max(own.regret.shape[1] for own in decisions)))
    sizes = np.zeros(len(gain))
    for run, experiment, decision in zip(runs, experiments, decisions, strict=True):
        profit, campaigns = decision.expected_profit, np.arange(len(decision.best))
        is_sound = ~rows.unanswered(experiment, decision.status, campaigns)
        arms, own = slice(profit.shape[1]), campaigns[is_sound] + run.start
        with np.errstate(all="ignore"):
            gain[own, arms] = (profit - profit[:, :1])[is_sound]
            spend[own, arms] = spend_of(experiment.campaigns, profit)[is_sound]
        sizes[own] = np.compress(is_sound, np.asarray(experiment.observed.audience))
    shares, use = allocate(gain, spend, sizes, budget)
    if not caller().will_explain:
        caller().tell([f"{budget_sentence(use, Money())} The total gain is {money(use.gain)}."])
    places = [(run, slice(own.regret.shape[1])) for run, own in zip(runs, decisions, strict=True)]
    return [Funded(shares[at], gain[at], spend[at], sizes[at[0]], use) for at in places]

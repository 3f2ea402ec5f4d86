"""A test's segments and their decisions, as one policy."""

import numpy as np

from jaxregret.model.budget import Funded, allocate, dearest
from jaxregret.model.experiment import Experiment
from jaxregret.model.policy import Part, Policy
from jaxregret.model.records import Decision
from jaxregret.report.rows import reason, unanswered


def policy_of(experiment: Experiment, decision: Decision, funded: Funded | None) -> Policy:
    """Each segment gets its best action, or what a budget pays for."""
    observed, profit = experiment.observed, decision.expected_profit
    sizes, each = np.asarray(observed.audience), np.eye(profit.shape[1])
    is_bad = unanswered(experiment, decision.status, np.arange(len(profit)))
    gains = np.where(is_bad[:, None], 0, profit - profit[:, :1])
    actions = np.where(is_bad, 0, decision.best if funded is None else funded.actions)
    shares = each[actions] if funded is None else funded.shares
    parts = [
        Part(
            " and ".join(
                f"{name} is {values[at] or 'empty'}" for name, values in observed.labels.items()
            ),
            sizes[at],
            action,
            gains[at].tolist(),
            shares[at].tolist(),
            decision.regret[at, decision.best[at]],
            chance=decision.prob_best[at, action],
            fault=reason(experiment, at, decision.status[at]) if is_bad[at] else None,
        )
        for at, action in enumerate(actions.tolist())
    ]
    weights = sizes / sizes.sum()
    value, for_all = float(weights @ np.sum(shares * gains, axis=1)), weights @ gains
    if funded is None:
        return Policy(parts, int(for_all.argmax()), value, value - for_all.max())
    spend = weights @ funded.spend
    [alike], use = allocate(for_all[None], spend[None], sizes.sum(keepdims=True), funded.use.limit)
    return Policy(
        parts, int(dearest(alike, spend)), value, value - use.gain / use.audience, budget=funded.use
    )

"""What a small change of each input does to one regret, as the sentences and the tornado chart tell it.

They show two digits. So the changes are simply tried, with the program that made the decision, and a
first run need not wait for derivatives to compile.
"""

from functools import partial
from itertools import compress

import jax
import numpy as np

from jaxregret.analysis.methods import Method
from jaxregret.model.arrays import HostArray
from jaxregret.model.outcome import Outcome
from jaxregret.model.records import Campaign

# As shares of the input. The second serves where the first is too long to be straight.
_STEPS = 1e-4, 1e-8
_MOST_BEND = 0.02


def _directions(outcome: Outcome) -> dict[str, Campaign]:
    """For each input, how the campaign changes with that input's logarithm."""
    campaign, actions = outcome.campaign, outcome.actions
    still: Campaign = jax.tree.map(np.zeros_like, campaign)
    names = (
        ["cost of not sending", "unit_cost"]
        if actions.is_pair
        else [f"cost of {name}" for name in actions.names]
    )

    def by_arm(field: str, prefix: str) -> dict[str, Campaign]:
        values = getattr(campaign, field)
        rows = () if values is None else zip(names, np.diag(values), strict=True)
        return {prefix + name: still._replace(**{field: row}) for name, row in rows if row.any()}

    def shared(name: str) -> Campaign:
        if name == "margin":
            return still._replace(margin=campaign.margin)
        if (field := name.removeprefix("lift_")) != name:
            return still._replace(
                lift=still.lift._replace(**{field: getattr(campaign.lift, field)})
            )
        prior = still.prior._replace(**{name: getattr(campaign.prior, name)})
        following = prior.rate_shape + outcome.shape_follows * prior.alpha_price
        return still._replace(prior=prior._replace(rate_shape=following))

    return (
        by_arm("cost", "")
        | by_arm("cost_sd", "sd of ")
        | {name: shared(name) for name in outcome.free_inputs}
    )


def _on_both_sides(step: float, value: HostArray, *changes: HostArray) -> HostArray:
    steps = step * np.stack(changes)
    return value + np.concatenate([steps, -steps])


def swings_of(outcome: Outcome, method: Method) -> dict[str, float]:
    """The slope of the regret to watch in the logarithm of each input."""
    pending, action = _directions(outcome), outcome.action_to_watch
    swings: dict[str, float] = {}
    for step in _STEPS:
        tried = jax.tree.map(partial(_on_both_sides, step), outcome.campaign, *pending.values())
        regrets = method.decide(tried).regret[:, action] - outcome.decision.regret[action]
        higher, lower = regrets.reshape(2, -1)
        swings |= zip(pending, np.nan_to_num((higher - lower) / (2 * step)).tolist(), strict=True)
        is_straight = np.abs(higher + lower) <= _MOST_BEND * np.abs(higher - lower)
        if not (pending := dict(compress(pending.items(), ~is_straight))):
            break
    return swings

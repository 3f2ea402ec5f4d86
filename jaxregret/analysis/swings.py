"""What a small change of each input does to one regret, as the sentences and the tornado chart tell it.

They show two digits. So the changes are simply tried, with the program that made the decision, and a
first run need not wait for derivatives to compile.
"""

from functools import partial
from itertools import compress

import jax
import numpy as np

from jaxregret.analysis.methods import Method
from jaxregret.errors import quoted
from jaxregret.model.arrays import HostArray
from jaxregret.model.outcome import Outcome, Swing
from jaxregret.model.records import Campaign

# As shares of the input. The second serves where the first is too long to be straight.
_STEPS = 1e-4, 1e-8
_MOST_BEND = 0.02
_PRIORS = {
    "alpha": "prior's number of buyers",
    "beta": "prior's number of non-buyers",
    "alpha_price": "evenness of order values",
    "beta_price": "prior's order value",
    "rate_shape": "prior's weight on order values",
    "lift_mean": "usual lift",
    "lift_sd": "spread of usual lifts",
}


def _directions(outcome: Outcome) -> dict[str, Campaign]:
    """For each input, how the campaign changes with that input's logarithm."""
    campaign, actions = outcome.campaign, outcome.actions
    still: Campaign = jax.tree.map(np.zeros_like, campaign)
    names = ["not sending", "sending"] if actions.is_pair else list(map(quoted, actions.names))

    def by_arm(field: str, words: str) -> dict[str, Campaign]:
        values = getattr(campaign, field)
        rows = () if values is None or not values.ndim else zip(names, np.diag(values), strict=True)
        return {
            f"{words} {name}": still._replace(**{field: row}) for name, row in rows if row.any()
        }

    def by_column(at: int) -> Campaign:
        price = np.diag(campaign.outlays.price)[at]
        return still._replace(outlays=still.outlays._replace(price=price))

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
        by_arm("cost", "cost of")
        | by_arm("cost_sd", "doubt about the cost of")
        | by_arm("order_cost", "cost per order of")
        | by_arm("margin", "margin of")
        | {f"cost in {quoted(name)}": by_column(at) for at, name in enumerate(outcome.cost_columns)}
        | {_PRIORS.get(name, name): shared(name) for name in outcome.free_inputs}
    )


def _on_both_sides(step: float, value: HostArray, *changes: HostArray) -> HostArray:
    steps = step * np.stack(changes)
    return value + np.concatenate([steps, -steps])


def swings_of(outcome: Outcome, method: Method) -> list[Swing]:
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
    return [Swing(name, slope, name in _PRIORS.values()) for name, slope in swings.items()]

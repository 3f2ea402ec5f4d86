"""What a log says customer by customer: how their logs end, and how those who got a plan fared."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from jaxregret.model.rules import SDS_OF_95
from jaxregret.planning.mining import Steps
from jaxregret.planning.results import Followers

Ending = Literal["failed", "unknown"]

_NEGLIGIBLE = 0.02  # The share of an action's steps whose outcome is not worth a question.
_TOO_MANY_MISSING = 5  # Closing rows, for none at all to be chance.


class Journeys(NamedTuple):
    """Each customer's steps in their order. `next` is -1 where no row follows a last action."""

    steps: Steps
    customer: Any

    @property
    def continues(self) -> Any:
        """Whether each step but the last is followed by one of the same customer."""
        return self.customer[:-1] == self.customer[1:]

    @property
    def is_last(self) -> Any:
        """Whether each step is its customer's last."""
        return np.append(~self.continues, True)

    def recorded(self) -> "Journeys":
        """The steps whose outcome is known."""
        known = self.steps.next >= 0
        return self if known.all() else Journeys(self.steps.only(known), self.customer[known])

    def unanswered(self, is_goal: Any) -> Any:
        """The steps after which the log of a customer who has not converted just ends."""
        return (self.steps.next < 0) & ~is_goal[self.steps.state]

    def ended(self, ending: Ending, is_goal: Any) -> "Journeys":
        """Every step with an outcome.

        A failed action leaves its customer where they were. But where only converts get a closing
        row, moves go unseen, so it leads where the other failures of that state and action do.
        """
        if ending == "unknown":
            return self.recorded()
        state, action, following = self.steps
        outcome = np.where(following < 0, state, following)
        is_failure = (following >= 0) & ~is_goal[outcome]
        if is_goal.any() and not np.any(is_failure & (outcome != state) & self.is_last):
            pair, open_ = state * (action.max() + 1) + action, np.flatnonzero(following < 0)
            known = np.flatnonzero(is_failure)
            known = known[np.argsort(pair[known], kind="stable")]
            first, end = (
                np.searchsorted(pair[known], pair[open_], side) for side in ("left", "right")
            )
            drawn = first + np.random.default_rng(0).integers(np.maximum(end - first, 1))
            outcome[open_[end > first]] = following[known[drawn[end > first]]]
        return self._replace(steps=self.steps._replace(next=outcome))


def infer_ending(journeys: Journeys, is_goal: Any) -> Ending | None:
    """What became of the unanswered actions, or None where the log cannot tell.

    They failed if only a change of state earns a closing row. Their outcome is unknown if the log
    stopped at the same step for all, whatever they did.
    """
    (state, action, following), customer = journeys
    unanswered, answered = journeys.unanswered(is_goal), (following >= 0) & ~is_goal[state]
    position = np.arange(len(customer)) - np.searchsorted(customer, customer)
    lengths = position[unanswered]
    is_even = np.ptp(lengths) == 0
    closing = answered & (position >= lengths[0] if is_even else journeys.is_last)
    if closing.any() and np.all(following[closing] != state[closing]):
        # If many got as far as the longest logs and none of them closed, the export may be cut off.
        longest = position >= lengths.max()
        expected = closing.sum() / np.sum(~is_goal[state]) * np.sum(unanswered & longest)
        return "failed" if (closing & longest).any() or expected < _TOO_MANY_MISSING else None
    if not closing.any() and (is_even or not is_goal.any()):
        return "unknown"
    is_negligible = np.bincount(action, unanswered) <= _NEGLIGIBLE * np.bincount(action)
    return "unknown" if is_negligible.all() else None


def _wilson(share: float, size: float) -> tuple[float, float]:
    centre = share * size + SDS_OF_95**2 / 2
    margin = SDS_OF_95 * math.sqrt(share * (1 - share) * size + SDS_OF_95**2 / 4)
    return max(centre - margin, 0) / (size + SDS_OF_95**2), min(
        (centre + margin) / (size + SDS_OF_95**2), 1
    )


class Observer:
    """Follows the customers who really got a plan's actions, from their first time in its state."""

    def __init__(self, journeys: Journeys, value: Any, is_goal: Any) -> None:
        self._steps, self._value = journeys.steps, value
        self._continues = ~journeys.is_last
        state = journeys.steps.state
        self._is_final = is_goal | (np.bincount(state, minlength=len(value)) == 0)
        # A stable sort keeps each state's steps in the order of customers and time.
        order = np.argsort(state.astype(np.min_scalar_type(len(value))), kind="stable")
        is_first = np.diff(state[order], prepend=-1) | np.diff(journeys.customer[order], prepend=-1)
        firsts = order[is_first != 0]
        self._firsts = np.split(firsts, np.searchsorted(state[firsts], np.arange(1, len(value))))

    def __call__(self, start: int, plan: Sequence[int]) -> Followers:
        """Kaplan and Meier's estimate, in which each customer counts until they leave the sequence.

        Those who got all its actions would be a poor sample, since converts get no more. The
        interval is Wilson's, at Peto's effective size.
        """
        (state, action, following), rows = self._steps, self._firsts[start]
        success, remaining, size = float(self._value[start]), 1.0, 0.0
        customers, so_far = [0] * len(plan), []
        for at, wanted in enumerate(plan):
            rows = rows[action[rows] == wanted]
            if len(rows) == 0:
                break
            customers[at], size = len(rows), len(rows) / remaining
            success += remaining * np.mean(self._value[following[rows]] - self._value[state[rows]])
            so_far.append(float(np.clip(success, 0, 1)))
            goes_on = ~self._is_final[following[rows]]
            remaining *= goes_on.mean()
            rows = rows[goes_on & self._continues[rows]] + 1
        if customers[-1] == 0 and remaining > 0:
            return Followers(tuple(customers), tuple(so_far), None, None)
        interval = _wilson(so_far[-1], float(size))
        return Followers(tuple(customers), tuple(so_far), so_far[-1], interval)

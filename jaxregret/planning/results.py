"""What is reported of plans. A figure that does not apply is None."""

from typing import NamedTuple


class Candidate(NamedTuple):
    """A sequence of actions with its cost, and its `success` or else its `utility` less that cost.

    `f` is its rank in MPlan's queue.
    """

    actions: tuple[str, ...]
    cost: float
    success: float | None = None
    utility: float | None = None
    f: float | None = None


class Adaptive(NamedTuple):
    """What reacting to each customer could do. `cost` is infinite where the threshold is out of reach."""

    cost: float | None = None
    success: float | None = None
    utility: float | None = None


class Followers(NamedTuple):
    """How the customers who really got a sequence fared. `success` is None if none got that far.

    `customers` counts, for each step, those who had got every action up to it and not converted.
    `success_by_step` is their success after each step that some of them got.
    """

    customers: tuple[int, ...]
    success_by_step: tuple[float, ...]
    success: float | None
    success_interval: tuple[float, float] | None


class Plan(NamedTuple):
    """One state's plan. Where none passes, `actions` and `cost` are None, and `closest` is the best try.

    The fields are the keys that `docs/planning.md` explains.
    """

    actions: tuple[str, ...] | None
    cost: float | None
    success: float | None = None
    utility: float | None = None
    closest: Candidate | None = None
    unseen_share: float = 0.0
    adaptive: Adaptive = Adaptive()
    success_interval: tuple[float, float] | None = None
    prob_pass: float | None = None
    regret: float | None = None
    runners_up: tuple[Candidate, ...] | None = None
    frontier: tuple[Candidate, ...] | None = None
    trace: tuple[tuple[Candidate, ...], ...] | None = None
    rule: str | None = None
    size: int | None = None
    total_cost: float | None = None
    expected_conversions: float | None = None
    do_nothing: Candidate | None = None
    observed: Followers | None = None
    unproven: Candidate | None = None


class FrequentPath(NamedTuple):
    """A string of state, action, state and so on, and how often a log holds it."""

    path: tuple[str, ...]
    support: int

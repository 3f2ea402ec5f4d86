"""The model that a log supports, and draws of it."""

from typing import Any

import numpy as np

from jaxregret.planning.graph import PlanModel
from jaxregret.planning.mining import Edges, Steps, count_steps
from jaxregret.planning.pooling import Sampler
from jaxregret.planning.risk import ModelDraws

_MOST_DRAWS, _FEWEST_DRAWS = 2000, 200
_DRAWN_CELLS = 5_000_000  # Edges times draws. Large graphs get fewer draws.
_LOOK_AHEAD = 3  # The steps within which a state's promise counts conversions.


def _promise(edges: Edges, value: Any) -> Any:
    """Each state's log chance of converting soon under the log's mix of actions, scaled to 0 to 1."""
    state, _, following = edges.steps
    steps = np.bincount(state, edges.count, len(value))
    ahead = [value]
    for _ in range(_LOOK_AHEAD):
        moved = np.bincount(state, edges.count * ahead[-1][following], len(value))
        ahead.append(np.where(steps > 0, moved / np.maximum(steps, 1), value))
    chance = np.mean(ahead, axis=0)
    floor = np.average(chance[following], weights=edges.count) / 10  # For hopeless states.
    promise = np.log(chance + (floor or 1))
    return (promise - promise.min()) / (np.ptp(promise) or 1)


def _affordable_draws(sampler: Sampler) -> int:
    return int(np.clip(_DRAWN_CELLS // len(sampler.pair), _FEWEST_DRAWS, _MOST_DRAWS))


def _staying(edges: Edges, stays: Any) -> Edges:
    """The edges, with these turned into staying put."""
    following = np.where(stays, edges.steps.state, edges.steps.next)
    (steps, _), place = count_steps(edges.steps._replace(next=following))
    return Edges(steps, np.bincount(place, edges.count))


def goal_posterior(edges: Edges, is_goal: Any, cost: Any, idle: int | None = None) -> ModelDraws:
    """Whether a step converts is pooled apart from where it leads otherwise.

    Actions that move customers in very different ways may still convert alike, and the reverse.
    """
    rng, value = np.random.default_rng(0), is_goal.astype(float)
    converts = is_goal[edges.steps.next]
    others = _staying(edges._replace(count=edges.count * ~converts), converts)
    converting = Sampler(rng, _staying(edges, ~converts), value, idle)
    moving = Sampler(rng, others, _promise(edges, value), idle)
    draws, to_goal = _affordable_draws(moving), is_goal[converting.steps.next]
    mean, drawn = (
        np.concatenate([converted[to_goal], converted[~to_goal][moving.pair] * moved])
        for converted, moved in zip(converting(draws), moving(draws), strict=True)
    )
    steps = map(np.concatenate, zip(converting.steps.only(to_goal), moving.steps, strict=True))
    values = np.broadcast_to(value[:, None], (len(value), draws))
    return ModelDraws(PlanModel(*Steps(*steps), mean, value, cost), drawn, values)


def segment_posterior(
    edges: Edges, converted: Any, sizes: Any, cost: Any, idle: int | None = None
) -> ModelDraws:
    """Segments' conversion rates are uncertain too, and are pooled like the actions of one state."""
    rng = np.random.default_rng(0)
    moving = Sampler(rng, edges, _promise(edges, converted / sizes), idle)
    counts = np.column_stack([sizes - converted, converted])
    segment, answer = np.indices(counts.shape).reshape(2, -1)
    answers = Edges(Steps(np.zeros_like(segment), segment, answer), counts.ravel())
    draws = _affordable_draws(moving)
    value, values = (rates[answer == 1] for rates in Sampler(rng, answers, np.arange(2.0))(draws))
    mean, drawn = moving(draws)
    return ModelDraws(PlanModel(*moving.steps, mean, value, cost), drawn, values)

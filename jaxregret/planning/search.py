"""The provably best plan for every start state at once, by trying all plans in blocks.

`value[a + plan] = P_a @ value[plan]` serves all start states. One block holds the values of every
short plan. A depth-first walk then puts each possible beginning in front of that block, so memory
is one block a level, and beginnings that already cost too much are skipped with all that follows.
"""

import math
from functools import partial, reduce
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxregret.caller import caller
from jaxregret.decision.boundary import on_the_host
from jaxregret.errors import InputError
from jaxregret.model.arrays import AnyArray, HostArray
from jaxregret.planning.graph import ROUNDING, PlanModel, checked, rounded_up

MOST_WORK = 2e11  # Multiplications: a few minutes on two cores.
_CALL_WORK = 5e8  # Of one compiled call, which Ctrl-C cannot stop: about half a second.
_BLOCK_CELLS = 2**18  # States times draws times plans. Such a block stays in the cache.
_NODE_OVERHEAD = 100_000  # What one step of the walk costs besides, in multiplications.
_WIDEST_ROW = 6  # Edges in one fused sum. A state with more takes several rows.
# A plan's merit is one integer: its rank in cost, then its shortfall in value, then its column.
_COLUMNS, _VALUE_STEPS = 2**10, 2**32
_FOLDS = 8
_FAILS, _BARRED = _COLUMNS - 2, _COLUMNS - 1


class SearchTooLargeError(InputError):
    """The search would not finish in reasonable time."""


class Plans(NamedTuple):
    """One plan for each start. `actions` is `[starts, max_steps]`, filled up with -1.

    Where no plan `passes`, it is the one with the highest `value`.
    """

    actions: HostArray
    cost: HostArray
    value: HostArray
    passes: HostArray


class Goal(NamedTuple):
    """What to look for. Each of the first four is a scalar or `[starts]`.

    With an infinite threshold nothing passes, and the best `value - cost_weight * cost` wins.
    """

    threshold: Any = math.inf
    budget: Any = math.inf
    ceiling: Any = math.inf  # Only plans with a lower value count.
    floor: Any = -math.inf  # Only plans with a higher mean value pass.
    cost_weight: float = 0.0
    confidence: float = 1.0  # The share of the draws in which a plan must pass.


class _Rows(NamedTuple):
    """Transitions in rows of one width: `[actions, rows, width]`, and each row's state."""

    next: Array
    probability: Array
    owner: Array


def _rows(model: PlanModel, probabilities: Any) -> _Rows:
    states, actions = len(model.value), len(model.cost)
    pair = model.action * states + model.state
    unseen = np.flatnonzero(np.bincount(pair, minlength=actions * states) == 0)
    pair, target = np.concatenate([pair, unseen]), np.concatenate([model.next, unseen % states])
    probabilities = np.concatenate([probabilities, np.ones((len(unseen), probabilities.shape[1]))])
    order, degree = np.argsort(pair, kind="stable"), np.bincount(pair)
    width = min(degree.max(), _WIDEST_ROW)
    needed = -(-degree // width).reshape(actions, states)
    pair = pair[order]
    place = np.arange(len(pair)) - (np.cumsum(degree) - degree)[pair]
    row = (np.cumsum(needed, axis=1) - needed).ravel()[pair] + place // width
    at = pair // states, row, place % width
    most = int(needed.sum(axis=1).max())
    shape = (actions, most if most == states else rounded_up(most), width)
    following, owner = np.zeros(shape, np.int32), np.zeros(shape[:2], np.int32)
    shares = np.zeros((*shape, probabilities.shape[1]))
    following[at], shares[at], owner[at[:2]] = target[order], probabilities[order], pair % states
    return _Rows(*jax.device_put((following, shares, owner)))


def _apply(rows: _Rows, block: Array) -> Array:
    """One action's transitions times a `[states, draws, plans]` block."""
    moved: Any = sum(
        rows.probability[:, slot, :, None]
        * block.at[rows.next[:, slot]].get(mode="promise_in_bounds")
        for slot in range(rows.next.shape[1])
    )
    if len(rows.owner) == len(block):
        return moved
    return jax.ops.segment_sum(moved, rows.owner, len(block))


@partial(jax.jit, static_argnames="length")
def _short_plans(rows: _Rows, values: Array, order: Array, length: int) -> Array:
    levels = [values[..., None]]
    for _ in range(length):
        longer = lax.map(lambda action: _apply(action, levels[-1]), rows)
        levels.append(jnp.moveaxis(longer, 0, 2).reshape(*values.shape, -1))
    return jnp.concatenate(levels, axis=2)[..., order]


class _Best(NamedTuple):
    """Each start's best plan so far. The first four fields are compared in turn."""

    cost_if_passing: AnyArray
    shortfall: AnyArray
    cost: AnyArray
    depth: AnyArray
    beginning: AnyArray
    column: AnyArray
    value: AnyArray


class _Node(NamedTuple):
    """A beginning: the block with it put in front, its cost, its length and its actions' code."""

    block: Any
    spent: Any
    depth: Any
    beginning: Any


@jax.jit
def _extend(rows: _Rows, node: _Node, action_cost: Array, action: Array) -> _Node:
    block = _apply(jax.tree.map(lambda field: field[action], rows), node.block)
    code = node.beginning * len(action_cost) + action
    return _Node(block, node.spent + action_cost[action], node.depth + 1, code)


@partial(jax.jit, static_argnames="levels")
def _walk(
    rows: _Rows,
    costs: tuple[Array, Array, Array],
    starts: Array,
    goal: Goal,
    scale: tuple[Array, Array],
    best: _Best,
    node: _Node,
    levels: int,
) -> _Best:
    """Improve on `best` with this beginning, and with those up to `levels` actions longer."""
    (action_cost, column_cost, column_rank), (top, steps) = costs, scale
    columns = jnp.arange(len(column_cost), dtype=node.block.dtype)

    def best_in(block: Array, spent: Array, depth: Array, beginning: Array) -> _Best:
        draws = block[starts]
        value, cost = jnp.mean(draws, axis=1), spent + column_cost
        passing = (
            jnp.mean(draws >= goal.threshold[:, None, None], axis=1, dtype=block.dtype)
            >= goal.confidence
        ) & (value >= goal.floor[:, None])
        allowed = (cost <= goal.budget[:, None]) & (value < goal.ceiling[:, None])
        rank = jnp.where(allowed, jnp.where(passing, column_rank, _FAILS), _BARRED)
        shortfall = jnp.floor((top - value + goal.cost_weight * cost) * steps + 0.5)
        merit = (rank * _VALUE_STEPS + shortfall) * _COLUMNS + columns
        # XLA's reduction is slow, so most of it is done element by element.
        merit = jnp.min(reduce(jnp.minimum, jnp.split(merit, _FOLDS, axis=1)).astype(int), axis=1)
        (rank, shortfall) = jnp.divmod(merit // _COLUMNS, _VALUE_STEPS)
        column = merit % _COLUMNS
        return _Best(
            jnp.where(rank < _FAILS, cost[column], jnp.inf),
            jnp.where(rank < _BARRED, shortfall, jnp.inf),
            cost[column],
            jnp.full_like(column, depth),
            jnp.full_like(column, beginning),
            column,
            jnp.mean(block[starts, :, column], axis=1),
        )

    def keep_better(old: _Best, new: _Best) -> _Best:
        better = jnp.zeros(len(starts), bool)
        for was, now in reversed(list(zip(old[:4], new[:4], strict=True))):
            better = (now < was) | ((now == was) & better)
        return jax.tree.map(partial(jnp.where, better), new, old)

    cheapest_first = jnp.argsort(action_cost)

    def visit(best: _Best, node: _Node, levels: int) -> _Best:
        best = keep_better(best, best_in(*node))
        if levels == 0:
            return best

        def worthwhile(state: tuple[Array, _Best]) -> Array:
            tried, best = state
            limit = jnp.max(jnp.minimum(best.cost_if_passing, goal.budget))
            return (tried < len(action_cost)) & (
                node.spent + action_cost[cheapest_first[tried]] <= limit
            )

        def extend(state: tuple[Array, _Best]) -> tuple[Array, _Best]:
            tried, best = state
            longer = _extend(rows, node, action_cost, cheapest_first[tried])
            return tried + 1, visit(best, longer, levels - 1)

        return lax.while_loop(worthwhile, extend, (jnp.zeros((), int), best))[1]

    return visit(best, node, levels)


def count_plans(actions: int, max_steps: int) -> int:
    """The plans of up to this length, the empty one included."""
    return sum(actions**length for length in range(max_steps + 1))


def _longest(actions: int, max_steps: int, room: float) -> int:
    """The most steps, up to `max_steps`, whose plans number no more than `room`."""
    return max((n for n in range(max_steps + 1) if count_plans(actions, n) <= room), default=0)


class Search:
    """A model made ready for searches.

    `draws` holds versions of it, as `[edges, draws]` probabilities and `[states, draws]` values.
    """

    def __init__(
        self,
        model: PlanModel,
        max_steps: int,
        draws: tuple[Any, Any] | None = None,
        repeats: int = 1,
    ) -> None:
        probabilities, values = draws or (model.probability[:, None], model.value[:, None])
        actions, self._max_steps = len(model.cost), max_steps
        length = _longest(actions, max_steps, min(_FAILS, _BLOCK_CELLS // values.size))
        self._deepest = max_steps - length
        per_plan = (len(model.next) / actions + len(values)) * values.shape[1]
        per_node = per_plan * count_plans(actions, length) + _NODE_OVERHEAD
        if (work := repeats * count_plans(actions, self._deepest) * per_node) > MOST_WORK:
            raise SearchTooLargeError(
                f"The search has {count_plans(actions, max_steps):.3g} plans over {len(values):,} "
                f"states, which is {work:.1g} operations, and the limit is {MOST_WORK:.1g}."
            )
        # The levels that one compiled call covers. Those above are walked in Python.
        self._levels = _longest(actions, self._deepest, _CALL_WORK / per_node)
        # Costs become whole numbers, so that 0.1 + 0.2 ties with 0.3.
        self._unit = 10.0 ** (math.ceil(math.log10(model.cost.max() or 1)) - 12)
        self._cost = np.round(model.cost / self._unit)
        self._range = values.min(), values.max()

        plans = [
            plan for size in range(length + 1) for plan in product(range(actions), repeat=size)
        ]
        table = np.array([plan + (-1,) * (length - len(plan)) for plan in plans], int)
        costs = np.append(self._cost, 0)[table].sum(axis=1)
        order = np.resize(np.argsort(costs, kind="stable"), -(-len(plans) // _FOLDS) * _FOLDS)
        self._endings = table[order]
        ranks = np.unique(costs[order], return_inverse=True)[1]
        self._costs = self._cost, costs[order], ranks.astype(float)

        with on_the_host():
            self._rows = _rows(model, probabilities)
            self._block = _short_plans(self._rows, values, order, length)

    def __call__(self, starts: Any, goal: Goal) -> Plans:
        """The cheapest passing plan for each start. Ties go to the higher value. NaN if none is allowed."""
        low, top = self._range
        slack, weight = ROUNDING * (top - low or 1), goal.cost_weight * self._unit
        span = top - low + weight * self._cost.max() * self._max_steps
        budget = np.round(goal.budget / self._unit)
        limits = goal.threshold - slack, budget, goal.ceiling - slack, goal.floor + slack
        threshold, budget, ceiling, floor = (
            np.broadcast_to(x, len(starts)).astype(float) for x in limits
        )
        scaled = Goal(threshold, budget, ceiling, floor, weight, goal.confidence - 1e-12)
        # The top is raised a little, since probabilities may add up to a rounding more than 1.
        scale = top + 1e-3 * span, 0.99 * _VALUE_STEPS / (span or math.inf)
        walk = partial(_walk, self._rows, self._costs, starts, scaled, scale)
        choices = np.argsort(self._cost, kind="stable")
        above = self._deepest - self._levels

        def visit(best: _Best, node: _Node, left: int) -> _Best:
            best = jax.device_get(walk(best, node, 0 if left else self._levels))
            if left == 0:
                advance(1)
            for action in choices if left else ():
                if (
                    node.spent + self._cost[action]
                    <= np.minimum(best.cost_if_passing, budget).max()
                ):
                    best = visit(best, _extend(self._rows, node, self._cost, action), left - 1)
                else:
                    advance(len(choices) ** (left - 1))
            return best

        never, zeros = np.full(len(starts), np.inf), np.zeros(len(starts), int)
        nothing = _Best(never, never, never, zeros, zeros, zeros, never)
        with on_the_host(), caller().progress("Searching", len(choices) ** above) as advance:
            best = visit(
                nothing, _Node(self._block, np.float64(0), np.int64(0), np.int64(0)), above
            )

        # The beginning's first action was put in front last, so it is the code's lowest digit.
        places = np.arange(self._deepest)
        digits = best.beginning[:, None] // len(self._cost) ** places % len(self._cost)
        actions = np.hstack(
            [np.where(places < best.depth[:, None], digits, -1), self._endings[best.column]]
        )
        actions = np.take_along_axis(
            actions, np.argsort(actions < 0, axis=1, kind="stable"), axis=1
        )
        value = np.where(np.isfinite(best.shortfall), best.value, np.nan)
        return Plans(actions, best.cost * self._unit, value, np.isfinite(best.cost_if_passing))


def search_plans(model: PlanModel, max_steps: int, threshold: float | None = None) -> Plans:
    """The best plan from every state, from NumPy to NumPy.

    With a threshold it is the cheapest plan whose success reaches it. Without one it is the plan
    with the highest expected value less cost.

    >>> model = PlanModel([0, 0], [0, 0], [0, 1], [0.5, 0.5], value=[0.0, 1.0], cost=[2.0])
    >>> search_plans(model, max_steps=3, threshold=0.7).actions.tolist()
    [[0, 0, -1], [-1, -1, -1]]
    """
    model = checked(model)
    goal = Goal(cost_weight=1.0) if threshold is None else Goal(threshold)
    return Search(model, max_steps)(np.arange(len(model.value)), goal)

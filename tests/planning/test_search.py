from itertools import product

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import jaxregret as jr
from jaxregret.model.columns import Column
from jaxregret.planning import mining, search
from jaxregret.planning.adaptive import adaptive_cost
from jaxregret.planning.graph import Walker
from jaxregret.planning.mplan import MPlan
from jaxregret.planning.segments import Segments

STATES, ACTIONS, STEPS = 9, 3, 4


def random_model(seed):
    """Few different costs, so that ties are common; a pair that was never seen; and one wide row."""
    rng = np.random.default_rng(seed)
    degrees = np.column_stack(
        [rng.permutation([0, 0, 1, 2, 2, 3, 3, 3, 8]) for _ in range(ACTIONS)]
    )
    state, action = (
        index.repeat(degrees.ravel()) for index in np.indices(degrees.shape).reshape(2, -1)
    )
    following = np.concatenate([rng.choice(STATES, n, replace=False) for n in degrees.ravel()])
    probability = np.concatenate([rng.dirichlet(np.ones(n)) for n in degrees.ravel() if n])
    return jr.PlanModel(
        state,
        action,
        following,
        probability,
        rng.random(STATES) ** 2,
        rng.choice([0, 0.1, 0.2, 0.3], ACTIONS),
    )


def matrices(model):
    dense = np.zeros((ACTIONS, STATES, STATES))
    dense[model.action, model.state, model.next] = model.probability
    return dense + np.eye(STATES) * (dense.sum(axis=2, keepdims=True) == 0)


def brute_force(model):
    """Every plan's cost, and its value from each state."""
    dense = matrices(model)
    plans = [plan for n in range(STEPS + 1) for plan in product(range(ACTIONS), repeat=n)]
    values = [
        np.linalg.multi_dot([np.eye(STATES), *dense[list(plan)], model.value]) for plan in plans
    ]
    return (
        plans,
        np.array([model.cost[list(plan)].sum() for plan in plans]).round(9),
        np.array(values),
    )


@pytest.mark.parametrize(
    ("block_cells", "call_work"),
    [(2**18, 5e8), (40, 5e8), (40, 0)],
    ids=["one block", "deep walk", "many calls"],
)
def test_the_search_is_brute_force(monkeypatch, block_cells, call_work):
    monkeypatch.setattr(search, "_CALL_WORK", call_work)
    monkeypatch.setattr(search, "_BLOCK_CELLS", block_cells)
    for seed in range(40):
        model, threshold = random_model(seed), 0.25 + seed / 100
        plans, costs, values = brute_force(model)
        found, by_utility = jr.search_plans(model, STEPS, threshold), jr.search_plans(model, STEPS)
        assert_allclose(
            by_utility.value - by_utility.cost, (values - costs[:, None]).max(axis=0), atol=1e-8
        )
        for state in range(STATES):
            passing = values[:, state] >= threshold
            cheapest = (
                passing & (costs == costs[passing].min(initial=np.inf))
                if passing.any()
                else ~passing
            )
            chosen = plans.index(tuple(action for action in found.actions[state] if action >= 0))
            assert found.passes[state] == passing.any()
            assert cheapest[chosen]
            assert (found.value[state], values[chosen, state]) == pytest.approx(
                [values[cheapest, state].max()] * 2, abs=1e-8
            )


def test_mplan_passes_when_any_plan_does_and_is_never_cheaper():
    for seed in range(20):
        model = random_model(seed)
        _, costs, values = brute_force(model)
        for state in range(STATES):
            result, passing = MPlan(model)(state, 0.5, STEPS), values[:, state] >= 0.5
            assert result.passes == passing.any()
            assert not result.passes or result.plan.cost >= costs[passing].min() - 1e-9


def test_evaluation_under_jit_vmap_and_grad(x64):
    model = random_model(0)
    plans, costs, values = brute_force(model)
    padded = np.array([[*plan, *[-1] * (STEPS - len(plan))] for plan in plans])
    found = jax.jit(jax.vmap(jr.evaluate_plan, (None, 0)))(model, padded)
    assert_allclose(found.value, values)
    assert_allclose(found.cost, costs)
    slopes = jax.grad(lambda value: jr.evaluate_plan(model._replace(value=value), [2, 0]).value[3])(
        model.value
    )
    assert_allclose(slopes, (matrices(model)[2] @ matrices(model)[0])[3])


def test_the_adaptive_cost_is_a_linear_programs():
    model, threshold = random_model(3), 0.45
    found, _ = adaptive_cost(model, np.arange(STATES), threshold, STEPS)
    # The unknowns are the shares that take each action, or stop, in each state at each step.
    moves = np.concatenate([matrices(model), np.zeros((1, STATES, STATES))]).reshape(-1, STATES).T
    flow = np.kron(np.eye(STEPS + 1), np.tile(np.eye(STATES), ACTIONS + 1)) - np.kron(
        np.eye(STEPS + 1, k=-1), moves
    )
    cost = np.tile(np.repeat([*model.cost, 0], STATES), STEPS + 1)
    success = np.tile(np.r_[np.zeros(ACTIONS * STATES), model.value], STEPS + 1)
    for state in range(STATES):
        best = optimize.linprog(cost, [-success], [-threshold], flow, np.eye(len(flow))[state])
        assert found[state] == pytest.approx(
            best.fun if best.success else np.nan, abs=1e-8, nan_ok=True
        )


def test_customers_stay_put_where_an_action_was_never_seen():
    model = jr.PlanModel(
        *np.array([[0, 0, 1], [0, 0, 1], [1, 2, 3]]),
        np.array([0.3, 0.7, 1]),
        np.zeros(4),
        np.ones(2),
    )
    walker = Walker(model)
    assert walker.unseen_share(0, [0, 1]) == pytest.approx(0.7)
    assert walker.tried(0, [1, 0, 0, 1]) == [0, 1]
    with pytest.raises(ValueError, match="add up to 1"):
        jr.search_plans(model._replace(probability=[0.3, 0.3, 1]), 2)


def test_frequent_strings_are_a_plain_count():
    rng = np.random.default_rng(0)
    states = rng.integers(3, size=3001)
    action = rng.integers(2, size=3000)
    continues = rng.random(2999) < 0.7
    following = np.where(rng.random(3000) < 0.9, states[1:], 0)
    counts = {}
    for start in range(3000):
        string = [states[start]]
        for at in range(start, min(start + 3, 3000)):
            if at > start and not (continues[at - 1] and following[at - 1] == states[at]):
                break
            string += [action[at], following[at]]
            counts[tuple(string)] = counts.get(tuple(string), 0) + 1
    found = mining.frequent_strings(mining.Steps(states[:-1], action, following), continues, 5, 3)
    assert {tuple(string): n for string, n in found} == {
        string: n for string, n in counts.items() if n >= 5
    }


def test_the_tree_finds_readable_rules():
    rng = np.random.default_rng(0)
    income, region = rng.integers(100, size=4000) + 1e9, rng.integers(3, size=4000)
    converted = (income > 1e9 + 59) & (region == 1)
    tree = Segments(
        [Column("income", income), Column("region", region, ["east", "north", "west"])],
        converted,
        8,
    )
    assert tree.rules[np.argmax(tree.converted)] == "region is north and income > 1000000059"
    assert sorted(tree.converted / tree.sizes) == [0, 0, 1]

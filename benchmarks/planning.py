"""The plan search beside plain Python and SciPy, its memory, mining, and the paper's experiment."""

import heapq
import time
from collections import defaultdict
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse

import jaxregret as jr
from benchmarks.timing import Process, duration, jaxregret, race, seconds, times
from jaxregret.model.columns import Column
from jaxregret.planning import mining
from jaxregret.planning.mplan import MPlan
from jaxregret.planning.search import Goal, Search
from jaxregret.planning.segments import Segments

THRESHOLD = 0.6


def sparse_model(states, actions=8, outcomes=3, seed=0):
    """Each action is seen in four states of five, and leads to a few random ones."""
    rng = np.random.default_rng(seed)
    state, action = np.nonzero(rng.random((states, actions)) < 0.8)
    following = rng.integers(states, size=(len(state), outcomes))
    probability = rng.dirichlet(np.ones(outcomes), len(state))
    value, cost = rng.beta(1, 4, states), rng.integers(5, 40, actions) / 10
    return jr.PlanModel(
        state.repeat(outcomes),
        action.repeat(outcomes),
        following.ravel(),
        probability.ravel(),
        value,
        cost,
    )


def python_mplan(model, max_steps, threshold):
    """The paper's search as one would first write it, for every tenth start."""
    value, costs, edges = model.value.tolist(), model.cost.tolist(), defaultdict(list)
    for state, action, following, probability in zip(
        *(field.tolist() for field in model[:4]), strict=True
    ):
        edges[state, action].append((following, probability))

    def search(start):
        queue = [(1 - value[start], (), 0, value[start], {start: 1})]
        while queue:
            _, plan, cost, success, crowd = heapq.heappop(queue)
            if success >= threshold:
                return plan
            for action, price in enumerate(costs if len(plan) < max_steps else ()):
                if any((state, action) in edges for state in crowd):
                    moved = defaultdict(float)
                    for state, share in crowd.items():
                        for following, probability in edges.get((state, action), [(state, 1)]):
                            moved[following] += share * probability
                    reached = sum(share * value[state] for state, share in moved.items())
                    heapq.heappush(
                        queue,
                        (cost + price + 1 - reached, (*plan, action), cost + price, reached, moved),
                    )
        return None

    return [search(start) for start in range(0, len(value), 10)]


def scipy_search(model, max_steps, threshold):
    """The cheapest costs by the product's search, with its blocks and pruning, on SciPy."""
    count, matrices = len(model.value), []
    for action in range(len(model.cost)):
        own = model.action == action
        matrix = sparse.csr_array(
            (model.probability[own], (model.state[own], model.next[own])), (count, count)
        )
        matrices.append(matrix + sparse.diags_array(1.0 * (matrix.sum(axis=1) == 0), format="csr"))
    levels = [(model.value[:, None], np.zeros(1))]
    for _ in range(3):
        values, costs = levels[-1]
        levels.append(
            (
                np.hstack([matrix @ values for matrix in matrices]),
                np.add.outer(model.cost, costs).ravel(),
            )
        )
    block, costs = (np.hstack(parts) for parts in zip(*levels, strict=True))
    cheapest, highest = np.full(count, np.inf), np.zeros(count)

    def visit(block, spent, depth):
        # Among plans of one cost the higher success wins, as in the product.
        merit = np.where(block >= threshold, spent + costs - 1e-6 * block, np.inf)
        np.minimum(cheapest, merit[np.arange(count), merit.argmin(axis=1)], out=cheapest)
        np.maximum(highest, block.max(axis=1), out=highest)
        for action in np.argsort(model.cost) if depth < max_steps else ():
            if spent + model.cost[action] <= cheapest.max() + 1e-5:
                visit(matrices[action] @ block, spent + model.cost[action], depth + 1)

    visit(block, 0, 3)
    return cheapest


def papers_setting():
    """100,000 simulated customers with nine attributes, 30% converted, and a log of random actions."""
    rng = np.random.default_rng(0)

    def score(attributes):
        return (attributes - 4.5) @ np.linspace(1, 0.1, 9)

    attributes = rng.integers(0, 10, (100_000, 9)).astype(float)
    noisy = score(attributes) + rng.normal(0, 2.5, len(attributes))
    converted = noisy > np.quantile(noisy, 0.7)
    tree = Segments([Column(f"x{at}", attributes[:, at]) for at in range(9)], converted, 32)
    action = rng.integers(6, size=len(attributes))
    moved = attributes.copy()
    moved[np.arange(len(moved)), action % 3] += rng.binomial(np.where(action < 3, 2, 5), 0.6)
    leaves = tree.assign(attributes.T)
    edges = mining.frequent_edges(
        mining.Steps(leaves, action, tree.assign(moved.T)), 5, prune_edges=False
    )
    return mining.model_of(
        edges, tree.converted / tree.sizes, np.array([1, 1, 1, 3, 3, 3.0])
    ), tree.sizes - tree.converted


def mining_times():
    """The whole command on simulated logs: reading, ordering, and mining the strings."""
    import duckdb

    log = """
        SELECT range // 5 AS customer, range % 5 AS step, 's' || hash(range) % 20 AS state,
            'a' || hash(range, 1) % 4 AS action, 's' || hash(range + 1) % 20 AS next_state
        FROM range(?)"""
    with TemporaryDirectory() as folder:
        for count in (1_000_000, 10_000_000):
            duckdb.sql(log, params=[count]).write_csv(f"{folder}/log.csv")
            start = time.perf_counter()
            jaxregret("plan", f"{folder}/log.csv", "--paths", "--min-support", count // 20_000)()
            yield (
                f"`plan --paths` on a log of {count:,} rows",
                duration(time.perf_counter() - start),
            )


def tables(data):
    model = sparse_model(200)
    found, costs = jr.search_plans(model, 5, THRESHOLD), scipy_search(model, 5, THRESHOLD)
    assert np.allclose(np.where(found.passes, found.cost, np.inf), costs, atol=1e-5)
    own, with_scipy = race(
        lambda: jr.search_plans(model, 5, THRESHOLD),
        lambda: scipy_search(model, 5, THRESHOLD),
        rounds=15,
    )
    start = time.perf_counter()
    python_mplan(model, 5, THRESHOLD)
    plain = 10 * (time.perf_counter() - start)
    rivals = {
        "Plain Python MPlan (every tenth start, times ten)": plain,
        "The same search on SciPy sparse": with_scipy,
        "`search_plans`": own,
    }
    yield (
        (f"200 states, 8 actions, 5 steps; {found.passes.mean():.0%} have a plan", "Time", "Speed"),
        [(name, duration(taken), times(plain / taken)) for name, taken in rivals.items()],
    )

    large = Process(
        "-c",
        f"from benchmarks.planning import *; jr.search_plans(sparse_model(2000), 6, {THRESHOLD})",
    )
    rows = [
        (
            "2,000 states, 8 actions, 6 steps, whole process",
            f"{duration(seconds(large, 1))}, {large.gigabytes():.2f} GB",
        )
    ]
    rows += mining_times()
    yield ("Size", "Result"), rows

    model, unconverted = papers_setting()
    starts, best_first, rows = np.arange(len(model.value)), MPlan(model), []
    for threshold in (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9):

        def exact(threshold=threshold):
            found = Search(model, 4)(starts, Goal(threshold))
            return np.where(found.passes & (found.cost > 0), found.value, 0)

        def mplan(threshold=threshold):
            results = [best_first(start, threshold, 4) for start in starts]
            return np.array(
                [
                    result.plan.success * (result.passes and result.plan.cost > 0)
                    for result in results
                ]
            )

        shares = (f"{search() @ unconverted / unconverted.sum():.1%}" for search in (exact, mplan))
        rows.append((f"{threshold}", *shares, *map(duration, race(exact, mplan, rounds=3))))
    yield ("Threshold", "Converted, exact", "Converted, MPlan", "Time, exact", "Time, MPlan"), rows

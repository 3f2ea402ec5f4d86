"""Whether the cost model's budgets and intervals hold, on simulated customers."""

from functools import partial
from typing import NamedTuple

import numpy as np

from examples import simulate
from jaxregret.cost.study import Study
from jaxregret.model.columns import Column

LEVEL = 0.94
CATEGORIES = {"plan": (0.7, 0.3), "region": (0.35, 0.25, 0.2, 0.1, 0.1)}


class Customers(NamedTuple):
    """Features by name, costs, the true expected costs, and who belongs to the group in question."""

    features: dict
    cost: np.ndarray
    expected: np.ndarray
    group: np.ndarray


def engagement(rng, rows):
    """Features that go together, and the keenness behind them. Plan 1 is premium."""
    keen = rng.gamma(2, 0.5, rows)
    features = {name: rng.choice(len(p), rows, p=p) for name, p in CATEGORIES.items()}
    features |= {"calls": rng.poisson(3 * keen), "views": rng.poisson(20 * keen)}
    return features | {"age": rng.uniform(18, 80, rows)}, keen


def tickets(rng, rows, *, rate=0.15, recorded=True):
    """A ticket costs 5 with an sd of 2.5, and nothing else costs anything."""
    features, keen = engagement(rng, rows)
    count = rng.poisson(rate * keen)
    cost = rng.gamma(4 * count, 1.25)
    if recorded:
        return Customers(features | {"tickets": count}, cost, 5 * count, count > 0)
    return Customers(features, cost, 5 * rate * keen, features["views"] > 30)


def meeting(mean, group, *, log_sd=0.25):
    """A world in which `mean` and `group` are functions of the features, with log-normal noise."""

    def world(rng, rows):
        features, _ = engagement(rng, rows)
        expected, noise = mean(**features), rng.lognormal(-(log_sd**2) / 2, log_sd, rows)
        return Customers(features, expected * noise, expected, group(**features))

    return world


def premium_callers(plan, calls, **_):
    return (plan == 1) & (calls >= 3)


def additive(plan, calls, **_):
    return 1 + calls + 3 * plan


ZERO_HEAVY = {
    "0.15 tickets a customer": tickets,
    "0.02 tickets a customer": partial(tickets, rate=0.02),
    "0.15 tickets, not recorded": partial(tickets, recorded=False),
}
PAIRS = {
    "calls by premium customers": meeting(
        lambda plan, calls, views, **_: 1 + 0.02 * views + 2 * calls * plan, premium_callers
    ),
    "premium customers in one region": meeting(
        lambda plan, region, **_: 2 + 8 * plan * (region == 3),
        lambda plan, region, **_: (plan == 1) & (region == 3),
    ),
    "calls at each region's own rate": meeting(
        lambda region, calls, **_: 1 + calls * np.array([1, 1.5, 0.5, 2, 1.2])[region],
        lambda region, calls, **_: (region == 4) & (calls >= 3),
    ),
    "calls times views": meeting(
        lambda calls, views, **_: 2 + 0.05 * calls * views,
        lambda calls, views, **_: (calls > 3) & (views > 25),
    ),
    "premium customers over 60": meeting(
        lambda plan, age, **_: 2 + 10 * plan * (age > 60),
        lambda plan, age, **_: (plan == 1) & (age > 60),
    ),
    "no pair": meeting(additive, premium_callers),
    "no pair, log-normal noise of sd 1.5": meeting(additive, premium_callers, log_sd=1.5),
    "three features meet": meeting(
        lambda plan, region, calls, **_: 2 + 2 * calls * plan * (region == 1),
        lambda region, **others: premium_callers(**others) & (region == 1),
    ),
}


def fitted(features, cost, *, auto=True):
    """What the command fits by default."""
    columns = [
        Column(name, values, [str(level) for level in range(len(CATEGORIES[name]))])
        if name in CATEGORIES
        else Column(name, values.astype(float))
        for name, values in features.items()
    ]
    return Study(columns, cost, {}, LEVEL, 0.2, 0, auto=auto, coefficient_sd=None)


def trials(world, count, *, auto=True):
    """Each trial's model of 2,000 customers, and 4,000 new ones."""
    for seed in range(count):
        rng = np.random.default_rng(seed)
        history = world(rng, 2000)
        yield fitted(history.features, history.cost, auto=auto), world(rng, 4000)


def budget_outcome(study, new, audience):
    """Whether the budget's interval holds the audience's cost, and the error of its mean."""
    budget = study.budget(study.total(list(new.features.values()), audience), None)
    lower, upper = budget.interval
    truth = new.expected[audience].sum()
    return lower <= new.cost[audience].sum() <= upper, budget.mean / truth - 1 if truth else 0


def rows_covered(study, features, cost):
    """Each row's forecast, and whether its interval holds its cost."""
    mean, _, lower, upper = study.forecasts(list(features.values()), np.ones(len(cost), bool))
    return mean, (lower <= cost) & (cost <= upper)


def zero_heavy(world, count, *, auto=True):
    """Coverage of the budgets for 2,000 customers, for 30 and for the group, and of its rows."""
    outcomes = []
    for study, new in trials(world, count, auto=auto):
        audiences = (np.arange(4000) < 2000, np.arange(4000) < 30, new.group)
        budgets = [budget_outcome(study, new, audience)[0] for audience in audiences]
        outcomes.append([*budgets, rows_covered(study, *new[:2])[1][new.group].mean()])
    return np.mean(outcomes, axis=0)


def paired(world, count):
    """The share of trials with a pair, then coverage and mean absolute error in the group and outside."""
    outcomes = [
        [
            bool(study.form().pairs),
            *budget_outcome(study, new, new.group),
            *budget_outcome(study, new, ~new.group),
        ]
        for study, new in trials(world, count)
    ]
    return np.mean(np.abs(outcomes), axis=0)


def curved(seed, rows, *, auto):
    """On 20,000 new customers: coverage, coverage of the tenth forecast highest, and the total's error."""

    def customers(seed, rows):
        features = simulate.costs(np.random.default_rng(seed), rows)
        del features["customer_id"]
        return features, features.pop("cost")

    features, cost = customers(seed + 1000, 20_000)
    mean, covered = rows_covered(fitted(*customers(seed, rows), auto=auto), features, cost)
    return (
        covered.mean(),
        covered[mean > np.quantile(mean, 0.9)].mean(),
        mean.sum() / cost.sum() - 1,
    )


def shares(figures):
    return [f"{figure:.1%}" for figure in figures]


def tables(data):
    rows = []
    for model, size in (("auto", 800), ("auto", 5000), ("linear", 5000)):
        figures = np.transpose([curved(seed, size, auto=model == "auto") for seed in range(10)])
        ranges = (f"{x.mean():.1%} ({x.min():.1%} to {x.max():.1%})" for x in figures)
        rows.append((f"`{model}`, {size:,} rows", *ranges))
    header = "Coverage of 94%", "In the heaviest tenth", "Error of the total"
    yield ("Simulated costs, ten histories", *header), rows

    rows = [(name, *shares(zero_heavy(world, 200))) for name, world in ZERO_HEAVY.items()]
    rows.append(("0.15 tickets, `linear`", *shares(zero_heavy(tickets, 200, auto=False))))
    header = "Budget for 2,000", "For 30", "For the group", "The group's rows"
    yield ("Most costs are 0, 200 histories", *header), rows

    header = "Takes a pair", "Group: covered", "Error", "The others: covered", "Error"
    yield (
        ("Where features meet, 100 histories", *header),
        [(name, *shares(paired(world, 100))) for name, world in PAIRS.items()],
    )

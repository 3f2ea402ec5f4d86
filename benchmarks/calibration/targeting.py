"""Rules from simulated tests whose true gains are known, and from Starbucks' promotion test."""

from typing import NamedTuple

import numpy as np

from jaxregret.model.customers import Customers, Feature
from jaxregret.model.records import Campaign
from jaxregret.targeting.choosing import as_tested
from jaxregret.targeting.study import study

TRIALS, POPULATION, PRICE = 200, 100_000, 50
FEATURES = [
    *(Feature(f"x{at}") for at in range(4)),
    Feature("channel", ["phone", "shop", "web"]),
    Feature("region", [f"region {at}" for at in range(30)]),
]


class World(NamedTuple):
    """`rates` gives each arm's chance of a sale from the features. A cost of 0.5 takes one point of it."""

    rates: object
    customers: int = 40_000
    split: tuple = (0.5, 0.5)
    price_sd: float = 0.6  # Of its log.
    budget: float | None = None  # Per customer.


def base(x):
    return 0.01 + 0.04 * x[2]


def planted(size):
    return lambda x: [base(x), base(x) + size * (x[0] > 0.4) * (x[4] != 1)]


DIFFERENT = {
    "A rule on two features": World(planted(0.04)),
    "The same, half as strong": World(planted(0.02)),
    "The same, with 6,000 customers": World(planted(0.04), customers=6000),
    "The same, with a 10% holdout": World(planted(0.04), split=(0.1, 0.9)),
    "The same, with very uneven prices": World(planted(0.04), price_sd=1.5),
    "The same, with a budget for 20%": World(planted(0.04), budget=0.1),
    "A gain that grows smoothly": World(lambda x: [base(x), base(x) + 0.05 * x[0] * x[1]]),
    "10 of 30 regions": World(lambda x: [base(x), base(x) + 0.04 * (x[5] % 3 == 0)]),
    "Two offers, each for other customers": World(
        lambda x: [base(x), base(x) + 0.04 * (x[0] > 0.6), base(x) + 0.04 * (x[0] < 0.3)],
        split=(1 / 3,) * 3,
    ),
}
ALIKE = {
    "Nobody gains": World(lambda x: [base(x), base(x)]),
    "Everyone breaks even": World(lambda x: [base(x), base(x) + 0.01]),
    "Everyone gains": World(lambda x: [base(x), base(x) + 0.02]),
    "Breaking even, with very uneven prices": World(
        lambda x: [base(x), base(x) + 0.01], price_sd=1.5
    ),
    "Breaking even, 3 arms, 6,000 customers": World(
        lambda x: [base(x), *[base(x) + 0.01] * 2], customers=6000, split=(1 / 3,) * 3
    ),
}


def features(rng, count):
    return [*rng.random((4, count)), *(1.0 * rng.integers(n, size=count) for n in (3, 30))]


def trial(world, seed):
    """A study of one simulated test, and its rules' true gains."""
    rng, count, arms = np.random.default_rng(seed), world.customers, len(world.split)
    x, arm = features(rng, count), rng.choice(arms, count, p=world.split)
    bought = rng.random(count) < np.choose(arm, world.rates(x))
    amount = bought * PRICE * rng.lognormal(-(world.price_sd**2) / 2, world.price_sd, count)
    zeros, cost = np.zeros(count, int), 0.5 * (np.arange(arms) > 0)
    customers = Customers(
        arm, zeros, zeros, amount, 1.0 * bought, np.empty((count, 0)), FEATURES, x
    )
    found = study(
        customers,
        Campaign(None, None, cost, np.float64(1)),
        list("ABC"[:arms]),
        world.budget and world.budget * count,
        lambda bins, tree: as_tested(tree, count),
    )
    x = features(rng, POPULATION)
    gains = PRICE * np.transpose(world.rates(x)) - cost
    gains -= gains[:, :1]
    codes = [own.codes(values) for own, values in zip(found.bins, x, strict=True)]
    leaves = list(found.choice.tree.route(codes, np.arange(POPULATION)))
    value = sum(gains[rows].sum(axis=0) @ found.choice.shares[leaf] for leaf, rows in leaves)
    best = np.sort(gains.max(axis=1))[::-1][: int(POPULATION * (world.budget or 0.5) / 0.5)].sum()
    # Under a budget, the best single action goes to as many as it pays for.
    for_all = gains[:, found.best].mean() * (world.budget or 0.5) / 0.5

    def holds(interval, truth):
        return interval[0] - 1e-9 <= truth <= interval[1] + 1e-9

    options = [
        holds(option.interval, truth)
        for rule, (_, rows) in zip(found.rules, leaves, strict=True)
        for option, truth in zip(rule.options.values(), gains[rows, 1:].mean(axis=0), strict=True)
    ]
    is_one = len(found.rules) == 1
    return {
        "one_rule": is_one,
        "of_best": value / best if best > 1e-6 else np.nan,
        "value": holds(found.value.interval, value / POPULATION),
        "over_best": is_one
        or holds(found.value_over_best_action.interval, value / POPULATION - for_all),
        "rules": np.mean(options),
    }


def shares(world, trials=TRIALS):
    found = [trial(world, seed) for seed in range(trials)]
    return {key: np.mean([one[key] for one in found]) for key in found[0]}


def starbucks(data):
    """The value that `target` prints, and that of its rules on fifths of the table that it never saw."""
    import pandas as pd

    import jaxregret as jr

    frame = pd.read_csv(data / "starbucks.csv")
    given = {"features": list(frame.columns[3:]), "price": 10, "cost": 0.15}
    is_sent = (frame["Promotion"] == "Yes").to_numpy()
    gain = (
        np.where(is_sent, 1 / is_sent.mean(), -1 / (~is_sent).mean()) * 10 * frame["purchase"]
        - 0.15
    )
    values = []
    for seed in range(4):
        fold, sends = np.random.default_rng(seed).permutation(len(frame)) % 5, np.zeros(len(frame))
        for at in range(5):
            listed = jr.target(frame[fold != at], apply=frame[fold == at], **given).listed
            sends[fold == at] = listed.to_pandas()["action"] == "Yes"
        values.append(np.mean(sends * gain))
    value = jr.target(frame, **given).value
    return [
        f"{gain.mean():.3f}",
        f"{value.mean:.4f} ({value.interval[0]:.4f} to {value.interval[1]:.4f})",
        ", ".join(f"{one:.4f}" for one in values),
    ]


def tables(data):
    header = [
        "One rule",
        "Of the best gain",
        "`value` covered",
        "`value_over_best_action`",
        "Rules' gains",
    ]
    for title, worlds in (("Customers differ", DIFFERENT), ("Customers are alike", ALIKE)):
        yield (
            [title, *header],
            [
                [name, *("" if np.isnan(x) else f"{x:.0%}" for x in shares(world).values())]
                for name, world in worlds.items()
            ],
        )
    if data is not None:
        yield (
            ["Starbucks: mailing everyone", "`value`", "Four outer cross-validations"],
            [starbucks(data)],
        )

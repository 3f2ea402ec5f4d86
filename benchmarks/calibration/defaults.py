"""How often the default priors' 90% interval holds the true gain."""

import csv
from collections import defaultdict

import numpy as np

import jaxregret as jr
from jaxregret.model.default_priors import complete
from jaxregret.model.strata import effective

# Customers, conversion rates, price shapes and the share of sales that is refunded, by arm.
SIMULATED = {
    "price shapes 0.5 and 8, split 10/90": ((2000, 18000), (0.02, 0.024), (0.5, 8), 0),
    "price shapes 8 and 0.5, split 10/90": ((2000, 18000), (0.02, 0.024), (8, 0.5), 0),
    "30% of sales refunded": ((10000, 10000), (0.02, 0.024), (2, 2), 0.3),
}
# Each period's customers and conversion rates by arm, and its mean price.
STRATA = {
    "90/10, then 50/50 in a sale": (
        [(9000, 1000), (5000, 5000)],
        [(0.02, 0.024), (0.06, 0.05)],
        [50, 80],
    ),
    "a ramp from 5% to 50% over 28 days": (
        [(700 - n, n) for n in range(35, 351, 12)] + [(350, 350)],
        [(0.01 + day / 1000, 0.012 + day / 1000) for day in range(28)],
        [40 + day for day in range(28)],
    ),
}
# Each public file's amount column, and its id column where customers have several rows.
PUBLIC = {
    "hillstrom.csv": ("spend", None),
    "repeat_users.csv": ("REVENUE", "USER_ID"),
    "whale.csv": ("revenue", None),
}
PRICE = 50


def totals_of(samples):
    """`samples` holds each trial's two arms, as the number of customers and the non-zero amounts."""
    totals = [[(n, (x > 0).sum(), x.sum(), x @ x) for n, x in trial] for trial in samples]
    return np.array(totals, float)


def chance_above(totals, gain):
    """`totals` is `[trials, arms, 4]`: customers, buyers, revenue and its squares."""
    *arms, squares = np.moveaxis(totals, -1, 0)
    arms = jr.Arms(*arms)
    prior = complete(jr.Prior(*np.full((5, *squares.shape), np.nan)), arms, squares)
    return jr.decide_batch(arms, prior, [0, gain]).prob_best[:, 1]


def coverage(totals, true_gain):
    # The interval holds a value exactly when the gain exceeds it with a chance of 5% to 95%.
    return np.mean(np.abs(chance_above(totals, true_gain) - 0.5) < 0.45)


def falsely_sure(trials):
    """How often either action is over 95% sure, without any effect and with few, wild prices."""
    rng = np.random.default_rng(0)
    samples = [
        [(size, rng.lognormal(3, 1.5, rng.binomial(size, 0.01))) for size in (500, 9500)]
        for _ in range(trials)
    ]
    return 1 - coverage(totals_of(samples), 0)


def simulated_coverage(scenario, trials):
    customers, rates, shapes, refunded = SIMULATED[scenario]
    rng = np.random.default_rng(0)

    def arm(size, rate, shape):
        sales, refunds, _ = rng.multinomial(
            size, [rate, refunded * rate, 1 - (1 + refunded) * rate]
        )
        return size, rng.gamma(shape, PRICE / shape, sales + refunds) * np.repeat(
            [1, -1], [sales, refunds]
        )

    samples = [list(map(arm, customers, rates, shapes)) for _ in range(trials)]
    return coverage(totals_of(samples), (rates[1] - rates[0]) * PRICE * (1 - refunded))


def coverage_with_strata(scenario, trials):
    customers, rates, prices = map(np.array, STRATA[scenario])
    rng, totals = np.random.default_rng(0), []
    for _ in range(trials):
        buyers = rng.binomial(customers, rates)
        paid = [rng.gamma(1.5, 1 / 1.5, n) for n in buyers.ravel()]
        sums = np.reshape([(x.sum(), x @ x) for x in paid], (*buyers.shape, 2))
        revenue, squares = prices[:, None] * sums[..., 0], prices[:, None] ** 2 * sums[..., 1]
        totals.append(effective(np.array([customers, buyers, revenue, squares])).T)
    gains = prices * (rates[:, 1] - rates[:, 0])
    return coverage(np.array(totals), np.average(gains, weights=customers.sum(axis=1)))


def amounts(folder, name):
    """Every customer's amount in a public file, whatever the arm."""
    amount, identity = PUBLIC[name]
    totals = defaultdict(float)
    with (folder / name).open(newline="") as file:
        for at, row in enumerate(csv.DictReader(file)):
            totals[row[identity] if identity else at] += float(row[amount])
    return np.array(list(totals.values()))


def split_coverage(spent, share, trials):
    rng = np.random.default_rng(0)
    bought, samples = spent[spent != 0], []
    for _ in range(trials):
        first = rng.random(len(bought)) < share
        size = first.sum() + rng.binomial(len(spent) - len(bought), share)
        samples.append([(size, bought[first]), (len(spent) - size, bought[~first])])
    return coverage(totals_of(samples), 0)


def tables(data):
    rows = [(f"Simulated: {name}", f"{simulated_coverage(name, 4000):.1%}") for name in SIMULATED]
    rows += [
        (f"Simulated, in strata: {name}", f"{coverage_with_strata(name, 4000):.1%}")
        for name in STRATA
    ]
    for name in PUBLIC if data else ():
        for share, label in ((0.5, "50/50"), (0.1, "10/90")):
            found = split_coverage(amounts(data, name), share, 4000)
            rows.append((f"A/A splits of `{name}`, {label}", f"{found:.1%}"))
    yield ("4,000 trials each", "The 90% interval holds the truth"), rows
    holdout = "Simulated: a 5% holdout with 5 buyers, log-normal prices of sd 1.5"
    yield (
        ("4,000 trials without any effect", "Either action is over 95% sure"),
        [(holdout, f"{falsely_sure(4000):.1%}")],
    )

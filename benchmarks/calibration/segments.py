"""Whether segments that borrow from one another keep what sets them apart."""

import numpy as np

import jaxregret as jr
from benchmarks.calibration.learned import covers, profits, realised_regret
from jaxregret.analysis.learning import fit_segments
from jaxregret.analysis.methods import EXACT
from jaxregret.batch.campaigns import as_campaigns
from jaxregret.model.default_priors import complete

PRICE, COUNT = 50, 20
# The test arm's rate over the control's: in the one special segment, and in the rest.
SPECIAL = {"halved while the rest gain 30%": (0.5, 1.3), "doubled while the rest are flat": (2, 1)}


def simulated(rng, customers, rates, price=PRICE, shape=2):
    """The totals of `[segments, arms]`, and their squared prices."""
    customers = np.broadcast_to(customers, np.shape(rates)).astype(int)
    buyers = rng.binomial(customers, rates)
    paid = [rng.gamma(shape, 1 / shape, count) for count in buyers.ravel()]
    revenue, squares = (
        price**power * np.reshape([np.sum(x**power) for x in paid], buyers.shape)
        for power in (1, 2)
    )
    return jr.Arms(1.0 * customers, 1.0 * buyers, revenue), squares


def borrowing(tables):
    """All tables' segments in one batch, each with the priors that its own table gives it."""
    rows = []
    for arms, squares in tables:
        prior, lift, *_ = fit_segments(arms, squares)
        rows.append([*arms, *(np.broadcast_to(x, squares.shape) for x in (*prior, *lift))])
    *fields, mean, sd, exceptions = np.concatenate(rows, axis=1)
    return jr.Arms(*fields[:3]), jr.Prior(*fields[3:]), jr.Lift(mean, sd[:, 0], exceptions[:, 0])


def rows_of(records, rows):
    return [type(record)(*(field[rows] for field in record)) for record in records]


def special_coverage(name, tables, level_sd=0.0, shape=2):
    """How often the special segment's 95% interval holds its gain."""
    rng, (special, rest) = np.random.default_rng(0), SPECIAL[name]
    lifts = np.array([[1, special]] + [[1, rest]] * (COUNT - 1))
    levels = np.ones((tables, COUNT, 1))
    levels[:, 1:] = rng.lognormal(0, level_sd, (tables, COUNT - 1, 1))
    drawn = [simulated(rng, 2000, 0.02 * level * lifts, shape=shape) for level in levels]
    arms, prior, lift = rows_of(borrowing(drawn), slice(0, None, COUNT))
    return covers(arms, prior, lift, 0.02 * PRICE * (special - 1)).mean()


def usual_coverage(count, lift_sd, tables):
    """How often a segment's 95% interval holds its gain, where lifts are normal around 20%."""
    rng = np.random.default_rng(0)
    lifts = rng.normal(0.2, lift_sd, (tables, count, 1)) * [0, 1]
    rates = 0.02 * np.exp(rng.normal(0, 0.4, (tables, count, 1)) + lifts)
    found = borrowing([simulated(rng, 2000, table) for table in rates])
    first = rows_of(found, slice(0, None, count))
    return covers(*first, PRICE * np.diff(rates[:, 0])[:, 0]).mean()


def regret_ratio(sizes, rate, level_sd, lift_sd, tables):
    """Realised regret when borrowing, over that of deciding each segment alone."""
    rng, cost = np.random.default_rng(0), [0, 12 * rate]
    lifts = rng.normal(rng.normal(0.2, 0.15, (tables, 1, 1)), lift_sd, (tables, COUNT, 1)) * [0, 1]
    rates = rate * np.exp(rng.normal(0, level_sd, (tables, COUNT, 1)) + lifts)
    drawn = [simulated(rng, np.reshape(sizes, (-1, 1)), table) for table in rates]
    arms, prior, lift = borrowing(drawn)
    squares = np.concatenate([squares for _, squares in drawn])
    alone = complete(jr.Prior(*np.full((5, *squares.shape), np.nan)), arms, squares, price=PRICE)
    truth = PRICE * rates.reshape(-1, 2) - cost
    together = realised_regret(truth, profits(arms, prior, cost, lift))
    return together / realised_regret(truth, profits(arms, alone, cost))


def gain_without_effect(count, size, tables):
    """The mean gain where half of the segments have a 5% holdout and buy five times as often."""
    rng = np.random.default_rng(0)
    customers = size * np.resize([[0.05, 0.95], [0.5, 0.5]], (count, 2))
    rates = np.resize([[0.05, 0.05], [0.01, 0.01]], (count, 2))
    arms, prior, lift = borrowing([simulated(rng, customers, rates) for _ in range(tables)])
    return np.diff(profits(arms, prior, [0, 0], lift)).mean()


def answered(kind, tables):
    """The share of campaigns with an answer, where prices are near 10 or 800 and a third sell nothing."""
    rng, statuses = np.random.default_rng(0), []
    for _ in range(tables):
        rates = rng.choice([0, 0.02, 0.02], (COUNT, 1)) * [1, 1.1]
        table = simulated(rng, 1000, rates, rng.choice([10, 800], (COUNT, 1)))
        prior, lift, *_ = (jr.fit_priors if kind == "history" else fit_segments)(*table)
        statuses.append(EXACT.decide(as_campaigns(table[0], prior, [0, 0.01], 1, lift)).status)
    return np.mean(np.array(statuses) == jr.Status.OK)


EVEN, UNEVEN = (2000, 0.02, 0), (np.geomspace(200, 5000, COUNT).round(), 0.01, 0.4)


def tables(data):
    rows = [
        (
            f"One segment's rate is {name}{world}: its 95% interval holds",
            f"{special_coverage(name, 400, *how):.1%}",
        )
        for world, how in {
            "": (),
            ", and levels differ": (0.4,),
            ", at one price": (0, 1e6),
        }.items()
        for name in SPECIAL
    ]
    rows += [
        (
            f"{count} segments, lifts with sd {sd}: a 95% interval holds",
            f"{usual_coverage(count, sd, 400):.1%}",
        )
        for count, sd in ((3, 0), (3, 0.3), (20, 0.3))
    ]
    rows += [
        (
            f"Realised regret over that of deciding alone: {label}",
            f"{regret_ratio(*world, 400):.2f}",
        )
        for label, world in {
            "the same lift": (*EVEN, 0),
            "the same lift, with uneven sizes and levels": (*UNEVEN, 0),
            "lifts with sd 0.5, with uneven sizes and levels": (*UNEVEN, 0.5),
        }.items()
    ]
    rows += [
        (
            f"Mean gain without any effect, in {count} segments of {size:,} with holdouts of 5% and 50%",
            f"{gain_without_effect(count, size, 400):.3f}",
        )
        for count, size in ((2, 20_000), (20, 2000))
    ]
    rows += [
        (
            f"Answered, in 40 {name} with prices near 10 and 800, and a third without buyers",
            f"{answered(kind, 40):.1%}",
        )
        for kind, name in (("segments", "tables"), ("history", "histories"))
    ]
    yield ("Segments, 400 simulated tables each", "Result"), rows

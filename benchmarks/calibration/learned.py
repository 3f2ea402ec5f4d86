"""What learned priors are worth: realised regret, the winner's curse, and segments."""

import csv

import jax
import numpy as np

import jaxregret as jr
from benchmarks.timing import seconds
from jaxregret.analysis.learning import fit_segments
from jaxregret.batch.campaigns import as_campaigns
from jaxregret.decision.lift import quick_profit
from jaxregret.model.default_priors import complete

COST = np.array([0, 0.05])


def simulated(rng, count):
    """Campaigns whose arms are drawn independently, and each arm's true profit."""
    customers = np.tile([500, 4500], (count, 1))
    rate, price_rate = rng.beta(4, 600, (count, 2)), rng.gamma(30, 1 / 1450, (count, 2))
    buyers = rng.binomial(customers, rate)
    return jr.Arms(
        customers, buyers, rng.gamma(2 * buyers) / price_rate
    ), rate * 2 / price_rate - COST


_profits = jax.jit(jax.vmap(quick_profit))


def profits(arms, prior, cost, lift=None):
    """Expected profits alone, by the saddlepoint formula: quick enough for a million trials."""
    with jax.enable_x64(True):
        return np.asarray(_profits(as_campaigns(arms, prior, cost, 1, lift)))


def realised_regret(truth, profit):
    return np.mean(truth.max(axis=1) - truth[np.arange(len(truth)), profit.argmax(axis=1)])


def regret_cut(seed, trials):
    """The share of realised regret that priors learned from 500 campaigns save."""
    rng = np.random.default_rng(seed)
    learned = jr.fit_priors(simulated(rng, 500)[0])
    arms, truth = simulated(rng, trials)
    usual = realised_regret(truth, profits(arms, jr.Prior(1, 1, 2, 100), COST))
    return 1 - realised_regret(truth, profits(arms, learned.prior, COST, learned.lift)) / usual


def upworthy_ratios(folder, splits):
    """The chosen arm's gain as expected from one half, over its gain in the other half."""
    with (folder / "upworthy_pairs.csv").open(newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: (int(row["id"]), row["question"]))
    seen, clicks = (
        np.array([int(row[key]) for row in rows]).reshape(-1, 2)
        for key in ("impressions", "clicks")
    )
    rng, totals = np.random.default_rng(0), np.zeros((2, 2))
    for _ in range(splits):
        first = rng.binomial(seen, 0.5)
        bought = rng.hypergeometric(clicks, seen - clicks, first)
        arms, later = jr.Arms(first, bought, bought), np.diff((clicks - bought) / (seen - first))
        learned = jr.fit_priors(arms)
        for total, (prior, lift) in zip(
            totals, [(jr.Prior(1, 1, 1e4, 1), None), learned[:2]], strict=True
        ):
            gain = np.diff(jr.decide_batch(arms, prior, [0, 0], lift=lift).expected_profit)
            total += gain[gain > 0].sum(), later[gain > 0].sum()
    return totals[:, 0] / totals[:, 1]


def segment_regrets(lift_sd, tables):
    """Realised regret over tables of 20 segments: each decided alone, and all borrowing."""
    rng, cost, found = np.random.default_rng(0), [0, 0.12], []
    for _ in range(tables):
        customers = np.repeat(np.geomspace(200, 5000, 20).round()[:, None], 2, axis=1)
        lifts = np.outer(rng.normal(rng.normal(0.2, 0.15), lift_sd, 20), [0, 1])
        rate = 0.01 * np.exp(rng.normal(0, 0.4, (20, 1)) + lifts)
        buyers = rng.binomial(customers.astype(int), rate)
        prices = [rng.gamma(2, 25, count) for count in buyers.ravel()]
        revenue, squares = (
            np.reshape([np.sum(p**power) for p in prices], (20, 2)) for power in (1, 2)
        )
        arms, truth = jr.Arms(customers, buyers, revenue), 50 * rate - cost
        alone = complete(jr.Prior(*np.full((5, 20, 2), np.nan)), arms, squares, price=50)
        prior, lift, *_ = fit_segments(arms, squares)
        shared = jr.Prior(*(np.broadcast_to(field, (20, 2)) for field in prior))
        found.append(
            [
                realised_regret(truth, p)
                for p in (profits(arms, alone, cost), profits(arms, shared, cost, lift))
            ]
        )
    return np.mean(found, axis=0)


def tables(data):
    cuts = [regret_cut(seed, 200_000) for seed in range(5)]
    history = simulated(np.random.default_rng(0), 100_000)[0]
    rows = [
        (
            "Realised regret saved by learning from 500 simulated campaigns, five histories",
            f"{min(cuts):.1%} to {max(cuts):.1%}",
        ),
        (
            "Fitting 100,000 campaigns, once compiled",
            f"{seconds(lambda: jr.fit_priors(history), 1):.1f} s",
        ),
    ]
    for label, lift_sd in (("the same lift", 0), ("lifts with sd 0.5", 0.5)):
        alone, borrowing = segment_regrets(lift_sd, 200)
        rows.append(
            (
                f"Realised regret in simulated segments with {label}: borrowing / alone",
                f"{borrowing / alone:.2f}",
            )
        )
    if data:
        flat, learned = upworthy_ratios(data, 20)
        rows.append(("Upworthy, promised / delivered gain, flat priors", f"{flat:.2f}"))
        rows.append(("Upworthy, promised / delivered gain, learned priors", f"{learned:.2f}"))
    yield ("Learned priors", "Result"), rows

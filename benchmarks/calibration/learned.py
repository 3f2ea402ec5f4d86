"""What learned priors are worth: realised regret, the winner's curse, and breakthroughs."""

import csv
from pathlib import Path

import jax
import numpy as np

import jaxregret as jr
from benchmarks.timing import seconds
from jaxregret.batch.campaigns import as_campaigns
from jaxregret.decision.quick import quick_profit
from jaxregret.model.spread import squares_at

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


def upworthy_ratio(folder, splits, learn=True):
    """The chosen arm's gain as expected from one half, over its gain in the other half."""
    with (folder / "upworthy_pairs.csv").open(newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: (int(row["id"]), row["question"]))
    seen, clicks = (
        np.array([int(row[key]) for row in rows]).reshape(-1, 2)
        for key in ("impressions", "clicks")
    )
    rng, totals = np.random.default_rng(0), np.zeros(2)
    for _ in range(splits):
        first = rng.binomial(seen, 0.5)
        bought = rng.hypergeometric(clicks, seen - clicks, first)
        arms, later = jr.Arms(first, bought, bought), np.diff((clicks - bought) / (seen - first))
        prior, lift = jr.fit_priors(arms)[:2] if learn else (jr.Prior(1, 1, 1e4, 1), None)
        gain = np.diff(profits(arms, prior, [0, 0], lift))
        totals += gain[gain > 0].sum(), later[gain > 0].sum()
    return totals[0] / totals[1]


def covers(arms, prior, lift, true_gain):
    """For each campaign, whether the 95% interval holds the gain: it is exceeded with a middling chance."""
    cost = np.zeros(np.shape(arms.buyers))
    cost[:, 1] = true_gain
    decision = jr.decide_batch(arms, prior, cost, lift=lift)
    return (decision.status == 0) & (np.abs(decision.prob_best[:, 1] - 0.5) < 0.475)


def with_breakthroughs(rng, count, share, level_sd=0.5):
    """Campaigns that lift sales by about 8%, but for a share that double them; and the true gains."""
    customers = np.repeat(rng.integers(4, 40, (count, 1)) * 1000, 2, axis=1)
    lift = np.where(rng.random(count) < share, np.log(2), rng.normal(0.08, 0.1, count))
    rates = rng.lognormal(np.log(0.015), level_sd, (count, 1)) * np.exp(np.outer(lift, [0, 1]))
    price = rng.lognormal(4, 0.6 * level_sd, (count, 1))
    buyers = rng.binomial(customers, rates)
    revenue = rng.gamma(2 * buyers) * price / 2
    squares = squares_at(buyers, revenue, 0.5)
    return jr.Arms(customers, buyers, revenue), squares, np.diff(rates * price)[:, 0]


def coverage_after(share_before, share_now, histories, level_sd=0.5):
    """Coverage in 100 new campaigns after each history of 200, by their shares of breakthroughs."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(histories):
        learned = jr.fit_priors(*with_breakthroughs(rng, 200, share_before, level_sd)[:2])
        arms, _, gain = with_breakthroughs(rng, 100, share_now, level_sd)
        covered.append(covers(arms, learned.prior, learned.lift, gain))
    return np.mean(covered)


def chance_to_send(arms, prior, cost, lift):
    many = jr.Arms(*np.array(arms, float)[:, None])
    return jr.decide_batch(many, prior, [0, cost], lift=lift).prob_best[0, 1]


def single_cases():
    """Each case's chance that sending is best, beside the chance that it is to be compared with."""
    learned = jr.learn_priors(Path(__file__).parents[2] / "examples" / "campaigns.csv")
    prior, lift = learned.prior, learned.lift
    doubled = [[5000, 5000], [100, 200], [6000, 12_000]]
    yield (
        "Sales double; against the same learned lift without exceptions",
        [chance_to_send(doubled, prior, 0.6, given) for given in (lift, jr.Lift(*lift[:2]))],
    )
    first = np.array([[5000, 5000], [100, 140], [6000, 8400]])
    second = np.array([[5000, 5000], [105, 100], [6300, 6000]])
    with jax.enable_x64(True):
        known = jr.posterior(jr.Arms(*first), prior)
    yield (
        "A second week after the first one's posterior; against the pooled data",
        [
            chance_to_send(*start, 0.15, lift)
            for start in ((second, known), (first + second, prior))
        ],
    )
    strong = jr.Prior(200, 9800, 2, 6000, 201)
    yield (
        "`Lift(-0.5, sd=100)` beside strong priors; against no lift",
        [chance_to_send(first, strong, 0.1, given) for given in (jr.Lift(-0.5, 100), None)],
    )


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
    rows += [
        (f"The 95% interval holds {label}", f"{coverage_after(*shares, 10, level_sd):.1%}")
        for label, (*shares, level_sd) in {
            "a breakthrough, where 5% of the history were": (0.05, 1, 0.5),
            "the same, where all campaigns sell alike": (0.05, 1, 0),
            "a breakthrough, after a history with none": (0, 1, 0.5),
            "an ordinary campaign, where 5% of the history were breakthroughs": (0.05, 0, 0.5),
        }.items()
    ]
    if data:
        flat, learned = (upworthy_ratio(data, 20, learn) for learn in (False, True))
        rows.append(("Upworthy, promised / delivered gain, flat priors", f"{flat:.2f}"))
        rows.append(("Upworthy, promised / delivered gain, learned priors", f"{learned:.2f}"))
    yield ("Learned priors", "Result"), rows
    cases = [(name, *(f"{x:.4f}" for x in chances)) for name, chances in single_cases()]
    yield ("The chance that sending is best", "Found", "Compared"), cases

"""Costs per order against plain simulation, and cost columns where the true gain is known."""

from itertools import product

import numpy as np

import jaxregret as jr
from jaxregret.analysis.intervals import gain_intervals
from jaxregret.analysis.methods import EXACT
from jaxregret.batch.campaigns import as_campaigns
from jaxregret.batch.chunks import Chunk
from jaxregret.batch.devices import campaign_mesh, map_campaigns
from jaxregret.decision.decide import decide_campaign
from tests.reference import extended, offers

MARGIN, PRICE, LIFT = 0.4, 60.0, {"mean": 0.2, "sd": 0.25}
SHAPES = 0.5, 2, 20  # Of the prices.
# What an order costs in the control and in the test, as shares of the margin on it.
VOUCHERS = {
    "An order costs up to 60% of what it earns": [(0, 0.1), (0, 0.3), (0, 0.6), (0.3, 0.3)],
    "All of it": [(0, 1.0)],
    "More than it": [(0, 1.6), (0.9, 1.2)],
}


def cases(buyers, shape, vouchers, has_lift, power=18):
    """Campaigns whose cost per customer makes a close race, with their true regrets and 95% interval."""
    sales = np.array([buyers, round(1.5 * buyers)])
    arms = jr.Arms([5000, 5000], sales, PRICE * sales)
    prior = jr.Prior(1, 5000 / (buyers + 1), shape, PRICE * max(1, 1 / shape), 1 + max(shape, 1))
    rate, price = offers.parameters(arms, prior, power)
    weights, (mean_rate, mean_revenue) = None, offers.means(arms, prior)
    if has_lift:
        kernel = extended.model_of(arms._asdict() | {"prior": prior._asdict(), "lift": LIFT})[2]
        weights = offers.kernel_weights(rate * price, kernel.offset, kernel.variance)
        mean_rate, mean_revenue = weights @ rate, weights @ (rate * price)
    for voucher, lead in product(vouchers, (-2, -1, 0, 1, 2)):
        order_cost = MARGIN * PRICE * np.array(voucher)
        profit, mean = (
            rate * (MARGIN * price - order_cost),
            MARGIN * mean_revenue - order_cost * mean_rate,
        )
        sd = np.subtract(*np.quantile(profit[:, 1] - profit[:, 0], [0.84, 0.16])) / 2
        cost = np.array([0, mean[1] - mean[0] - lead * sd])
        gain = profit[:, 1] - profit[:, 0] - cost[1]
        ends = np.quantile(gain, [0.025, 0.975], weights=weights, method="inverted_cdf")
        yield (
            arms,
            prior,
            cost,
            order_cost,
            offers.regrets(profit - cost, weights, mean - cost),
            ends,
        )


def _stacked(found, has_lift):
    arms, prior, cost, order_cost, regrets, ends = map(np.array, zip(*found, strict=True))
    lift = jr.Lift(**LIFT) if has_lift else None
    arms, prior = jr.Arms(*arms.swapaxes(0, 1)), jr.Prior(*prior.T)
    return as_campaigns(arms, prior, cost, MARGIN, lift, None, order_cost), regrets, ends


def by_stand_in(campaigns):
    return map_campaigns(decide_campaign, "standard", campaigns, Chunk(1), campaign_mesh(None))


def interval_error(found, has_lift):
    """The largest error of an end, as a share of its interval's width."""
    campaigns, _, ends = _stacked(found, has_lift)
    intervals = gain_intervals(campaigns, EXACT.decide(campaigns).expected_profit, EXACT)
    return np.max(np.abs(intervals[:, 1] - ends) / np.diff(ends))


def errors(found, has_lift, decide=EXACT.decide):
    """The largest error over the summed regrets, and the largest over the estimate of it."""
    campaigns, truth, _ = _stacked(found, has_lift)
    decision = decide(campaigns)
    error = np.abs(decision.regret - truth).max(axis=1)
    return np.max(error / truth.sum(axis=1)), np.max(error / decision.error)


def with_cost_columns(rng, count, unsubscribing):
    """A test with a discount of 10 to 30% that half of the buyers use, and its true gain."""
    import pandas as pd

    is_sent = np.arange(count) % 2 == 1
    spend = (rng.random(count) < 0.03 + 0.015 * is_sent) * rng.gamma(2, 30, count)
    discount = is_sent * (rng.random(count) < 0.5) * rng.uniform(0.1, 0.3, count) * spend
    left = (spend == 0) & (rng.random(count) < unsubscribing * (1 + 2 * is_sent))
    table = {
        "arm": np.where(is_sent, "mail", "control"),
        "spend": spend,
        "discount": discount,
        "left": left,
    }
    gain = (
        0.045 * 60 * (MARGIN - 0.1) - 0.03 * 60 * MARGIN - 50 * unsubscribing * (3 * 0.955 - 0.97)
    )
    return pd.DataFrame(table), gain


def coverage(count, unsubscribing, trials=300):
    """How often the 95% interval holds the gain: with the columns, and with their means as known costs."""
    rng, held = np.random.default_rng(0), []
    for _ in range(trials):
        table, gain = with_cost_columns(rng, count, unsubscribing)
        means = (table["discount"] + 50 * table["left"]).groupby(table["arm"]).mean()
        for money in ({"cost_column": {"discount": 1, "left": 50}}, {"cost": means}):
            low, high = jr.analyze(table, margin=MARGIN, **money).gain_interval["mail"]
            held.append(low <= gain <= high)
    return np.reshape(held, (-1, 2)).mean(axis=0)


def tables(data):
    rows, worst = [], 0
    for has_lift, buyers in product((False, True), (2, 5, 10, 30, 200)):
        cells, of_ends = [], 0
        for vouchers in VOUCHERS.values():
            found = [case for shape in SHAPES for case in cases(buyers, shape, vouchers, has_lift)]
            both = [errors(found, has_lift, decide) for decide in (EXACT.decide, by_stand_in)]
            worst = max(worst, *(ratio for _, ratio in both))
            cells.append("{:.2%} ({:.2%})".format(*(share for share, _ in both)))
            of_ends = max(of_ends, interval_error(found[2::5], has_lift))  # Costs only shift it.
        rows.append([f"{buyers}{', under a lift' * has_lift}", *cells, f"{of_ends:.1%}"])
    yield (
        ["Buyers in the control", *VOUCHERS, "An interval's end"],
        [*rows, ["The most over `error`", f"{worst:.2f}", "", "", ""]],
    )
    yield (
        ["Customers; who unsubscribe", "Covered with cost columns", "With their means as costs"],
        [
            [f"{count:,}; {share:.1%}", *(f"{own:.1%}" for own in coverage(count, share))]
            for count, share in ((4000, 0.002), (4000, 0.02), (40_000, 0.02))
        ],
    )

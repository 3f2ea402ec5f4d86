"""Write the simulated tables of this folder: `python examples/simulate.py FOLDER`."""

import csv
import sys
from pathlib import Path

import numpy as np


def customers(rng, count=6000):
    """A test of two e-mails against none. The offer works best in the north."""
    arm = rng.choice(["control", "newsletter", "offer"], count)
    region = rng.choice(["north", "south", "west"], count)
    lift = np.select(
        [arm == "newsletter", (arm == "offer") & (region == "north"), arm == "offer"],
        [1.3, 2.2, 1.4],
        1,
    )
    spend = (rng.random(count) < 0.03 * lift) * rng.gamma(2, 30, count)
    return {
        "customer_id": np.arange(1, count + 1),
        "group": arm,
        "region": region,
        "spend": spend.round(2),
    }


def campaigns(rng, count=60):
    """Past campaigns that differ widely, with a small lift within each."""
    size = rng.integers(4, 40, count) * 1000
    rate = rng.beta(4, 250, count)
    table = {"name": [f"campaign {at + 1}" for at in range(count)]}
    price = rng.gamma(10, 6, count)
    for side, lift in (("control", 1), ("test", np.exp(rng.normal(0.08, 0.1, count)))):
        buyers = rng.binomial(size, rate * lift)
        prices = [rng.gamma(2, mean / 2, n).round(2) for mean, n in zip(price, buyers, strict=True)]
        table |= {f"n_{side}": size, f"buyers_{side}": buyers}
        table[f"revenue_{side}"] = np.round([p.sum() for p in prices], 2)
        table[f"revenue_squares_{side}"] = np.round([p @ p for p in prices], 2)
    return table | {"unit_cost": np.full(count, 0.05)}


def log(rng, count=500):
    """Customers who get random actions for up to four steps."""
    states, actions = ["cold", "aware", "interested", "buyer"], ["mail", "call", "offer"]
    advance = {"mail": [0.5, 0.2, 0.05], "call": [0.3, 0.6, 0.3], "offer": [0.1, 0.3, 0.7]}
    rows = []
    for customer in range(1, count + 1):
        state = rng.integers(3)
        for step in range(1, 5):
            action = rng.choice(actions)
            following = state + (rng.random() < advance[action][state])
            rows.append((customer, step, states[state], action, states[following]))
            if (state := following) == 3:
                break
    return dict(
        zip(
            ("customer", "step", "state", "action", "next_state"),
            zip(*rows, strict=True),
            strict=True,
        )
    )


def costs(rng, count=800, activity=1.0):
    """Engagement with a convex cost of tickets, a discount on page views, and 25% noise."""
    keen = activity * rng.gamma(2, 0.5, count)
    views, clicks, carts, purchases, tickets = (
        rng.poisson(mean * keen) for mean in (30, 6, 1.5, 0.5, 0.6)
    )
    minutes = (keen * rng.gamma(4, 5, count)).round(1)
    mean = (
        0.02 * views**0.85
        + 0.1 * clicks
        + 0.5 * carts
        + 2 * purchases
        + 0.01 * minutes
        + 5 * tickets**1.5
    )
    return {
        "customer_id": np.arange(1, count + 1),
        "page_views": views,
        "clicks": clicks,
        "add_to_carts": carts,
        "purchases": purchases,
        "minutes": minutes,
        "tickets": tickets,
        "cost": (mean * rng.gamma(16, 1 / 16, count)).round(2),
    }


def running_test(rng, count=4000):
    """Customers who enter over five days, and their orders from 60 days before to day 10 of the test.

    The e-mail brings next to no revenue over 30 days. It only makes people buy sooner.
    """
    first, mailed = np.datetime64("2026-03-02"), rng.random(count) < 0.5
    entry, keen = rng.integers(0, 5, count), rng.gamma(0.3, 1 / 0.3, count)
    before, after = (np.repeat(np.arange(count), rng.poisson(n * keen)) for n in (0.6, 0.4))
    delay = rng.exponential(np.where(mailed[after], 2.5, 7))
    who = np.r_[before, after]
    day = entry[who] + np.r_[-rng.integers(1, 61, len(before)), delay.astype(int)]
    seen = np.flatnonzero(day < 10)
    seen = seen[np.argsort(day[seen], kind="stable")]
    assigned = {
        "customer_id": np.arange(1, count + 1),
        "group": np.where(mailed, "mail", "control"),
        "assigned_at": first + entry,
    }
    amounts = rng.gamma(4, 10, len(seen)).round(2)
    return assigned, {
        "customer_id": who[seen] + 1,
        "ordered_at": first + day[seen],
        "total": amounts,
    }


def people(rng, ids):
    """What a shop knows of its customers: months since the last order, spend so far, and channel."""
    return {
        "customer_id": ids,
        "recency": rng.integers(1, 13, len(ids)),
        "history": rng.lognormal(5, 0.8, len(ids)).round().astype(int),
        "channel": rng.choice(["phone", "shop", "web"], len(ids), p=[0.2, 0.3, 0.5]),
    }


def mailing(rng, count=12_000):
    """A letter with a voucher of 5. It moves recent customers, unless they buy in the shop."""
    table, is_sent = people(rng, np.arange(1, count + 1)), rng.random(count) < 0.5
    is_moved = is_sent & (table["recency"] <= 6) & (table["channel"] != "shop")
    bought = rng.random(count) < 0.02 + 0.02 * (table["history"] > 150) + 0.1 * is_moved
    return table | {
        "group": np.where(is_sent, "letter", "control"),
        "spend": (bought * (15 + rng.gamma(3, 20, count))).round(2),
        "voucher": 5 * (bought & is_sent & (rng.random(count) < 0.8)),
        "unsubscribed": 1 * (rng.random(count) < 0.002 + 0.004 * is_sent),
    }


def write(path, table):
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(table)
        for row in zip(*table.values(), strict=True):
            writer.writerow(f"{cell:.12g}" if isinstance(cell, float) else cell for cell in row)


if __name__ == "__main__":
    folder, rng = Path(sys.argv[1]), np.random.default_rng(1)
    for make in (customers, campaigns, log, costs):
        write(folder / f"{make.__name__}.csv", make(rng))
    for name, activity in (("mailed", 0.15), ("not_mailed", 0.1)):
        table = costs(rng, 2000, activity)
        write(
            folder / f"{name}.csv", {key: values for key, values in table.items() if key != "cost"}
        )
    for name, table in zip(("assigned", "orders"), running_test(rng), strict=True):
        write(folder / f"{name}.csv", table)
    write(folder / "mailing.csv", mailing(rng))
    write(folder / "audience.csv", people(rng, np.arange(20_001, 22_001)))

"""A simulated test that is still running, and its estimates worked out customer by customer."""

import numpy as np
import pandas as pd

from tests.files.reading import read

START = pd.Timestamp("2026-03-02")


def shop(seed=0, count=1200, entry_days=10, days=16, earlier=0):
    """Keen customers order again and again. `earlier` is the days of orders before the test."""
    rng = np.random.default_rng(seed)
    keen = rng.gamma(0.5, 2, count)
    people = pd.DataFrame(
        {
            "user_id": np.arange(1, count + 1),
            "arm": rng.choice(["control", "mail"], count),
            "region": rng.choice(["north", "south"], count),
            "assigned_at": START + pd.to_timedelta(rng.integers(0, entry_days, count), "D"),
            "score": keen.round(2),
        }
    )
    who = np.repeat(np.arange(count), rng.poisson(0.05 * keen * (days + earlier)))
    orders = pd.DataFrame(
        {
            "user_id": who + 1,
            "ordered_at": START + pd.to_timedelta(rng.integers(-earlier, days, len(who)), "D"),
            "total": rng.integers(10, 60, len(who)),
        }
    )
    is_late_enough = orders.ordered_at >= people.assigned_at[who].to_numpy()
    return people, orders if earlier else orders[is_late_enough]


def by_day(people, orders, window, days=16):
    """`[customers, window]`: what each paid on each day, and NaN for the days still to come."""
    paid = np.zeros((len(people), window))
    entered = dict(zip(people.user_id, enumerate(people.assigned_at), strict=True))
    for user, when, total in orders[["user_id", "ordered_at", "total"]].itertuples(index=False):
        if user in entered and 0 <= (day := (when - entered[user][1]).days) < window:
            paid[entered[user][0], day] += total
    lived = days - (people.assigned_at - START).dt.days.to_numpy()
    return np.where(np.arange(window) < lived[:, None], paid, np.nan)


def summed_over_days(paid):
    """The sum of the days' means, and the sum of the customers' squared influences on it."""
    influences = (paid - np.nanmean(paid, axis=0)) / np.sum(~np.isnan(paid), axis=0)
    return np.nanmean(paid, axis=0).sum(), np.sum(np.nansum(influences, axis=1) ** 2)


def moments(observed):
    """The mean and its variance that arms would give as plain totals, `[campaigns, arms]` each."""
    (customers, _, revenue), squares = observed.arms, observed.revenue_squares
    mean = revenue / customers
    return np.array([mean, (squares / customers - mean**2) / customers])


def estimates(data, **options):
    """The same for one test, `[arms]` each."""
    return moments(read(data, **options))[:, 0]

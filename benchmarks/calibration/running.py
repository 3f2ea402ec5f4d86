"""Whether a test that is still running, or has earlier orders, is judged as surely as it should be."""

import csv
from math import erf
from typing import NamedTuple

import numpy as np

import jaxregret as jr
from benchmarks.calibration.defaults import chance_above, coverage
from jaxregret.analysis.timing import timing_checks
from jaxregret.analysis.waiting import waiting
from jaxregret.batch.campaigns import as_campaigns, take
from jaxregret.model import covariates, strata
from jaxregret.model.course import Window, course_of
from jaxregret.model.default_priors import complete
from jaxregret.model.ledger import Ledger, Sales

WINDOW, RATE, PRICE = 30, 0.03, 50
TIME = np.arange(WINDOW + 1.0)


def by_day(distribution):
    return np.diff(distribution) / distribution[-1]


def weibull(scale, shape=1.0):
    return 1 - np.exp(-((TIME / scale) ** shape))


def log_normal(median):
    return np.array([t and 0.5 + erf(np.log(t / median) / 1.2 / 2**0.5) / 2 for t in TIME])


STEADY = by_day(TIME)
# Each day's share of the sales, in the control and with the e-mail.
DELAYS = {
    "exponential, mean 8 against 3": (by_day(weibull(8)), by_day(weibull(3))),
    "Weibull shape 0.6, scale 10 against 3": (by_day(weibull(10, 0.6)), by_day(weibull(3, 0.6))),
    "log-normal, median 6 against 2.5": (by_day(log_normal(6)), by_day(log_normal(2.5))),
    "steady, against 35% in a burst": (STEADY, 0.65 * STEADY + 0.35 * by_day(weibull(1.5))),
    "means 0.5 and 12, mixed 30/70 against 50/50": tuple(
        by_day(quick * weibull(0.5) + (1 - quick) * weibull(12)) for quick in (0.3, 0.5)
    ),
}
EXPONENTIAL, _, _, BURST, _ = DELAYS.values()


class World(NamedTuple):
    """Two arms, with the same revenue over the window unless there is a `lift`."""

    delays: tuple = BURST
    lift: float = 1
    size: int = 20_000
    entry_days: int = 1
    repeats: bool = False
    weekly: float = 0
    dearer: float = 0
    shape: float = 1e6
    cut: float = 0  # The share of the last day's orders that the export lacks.

    def draw(self, rng):
        """Each customer's arm and day of entry, and all their sales in the window."""
        arm = np.repeat([0, 1], self.size)
        entry = rng.integers(0, self.entry_days, len(arm))
        rhythm = 1 + self.weekly * np.sin(2 * np.pi * (TIME[:-1] / 7 + rng.random()))
        shares = np.array(self.delays) * rhythm
        shares /= shares.sum(axis=1, keepdims=True)
        prices = 1 + self.dearer * TIME[:-1] / WINDOW
        rate = (RATE * np.array([1, self.lift]) * prices.mean() / (shares @ prices))[arm]
        if self.repeats:
            orders = rng.poisson(rate * rng.gamma(0.03, 1 / 0.03, len(arm)))
        else:
            orders = (rng.random(len(arm)) < rate).astype(int)
        who = np.repeat(np.arange(len(arm)), orders)
        day = np.sum(rng.random((len(who), 1)) > np.cumsum(shares, axis=1)[arm[who], :-1], axis=1)
        amount = (
            PRICE * prices[day] / prices.mean() * rng.gamma(self.shape, 1 / self.shape, len(who))
        )
        return arm, entry, Sales(who, day, amount)

    @property
    def gain(self):
        return RATE * PRICE * (self.lift - 1)


BROKEN = {
    "repeat orders": World(repeats=True, shape=2),
    "a weekly rhythm of 40%": World(weekly=0.4, shape=2),
    "prices that double over the window": World(EXPONENTIAL, dearer=1, shape=2),
    "all three, with entry over 5 days": World(
        entry_days=5, repeats=True, weekly=0.4, dearer=1, shape=2
    ),
    "an export with half of its last day": World(cut=0.5, shape=2),
    "2,000 customers an arm": World(size=2000, shape=2),
    "200,000 customers an arm": World(EXPONENTIAL, size=200_000),
    "a response that peaks on day 5": World((STEADY, 0.6 * STEADY + 0.4 * by_day(weibull(6, 3)))),
}


def ledger_at(today, arm, entry, sales, window=WINDOW, stratum=0, segment=0):
    """What an export would hold after so many days of the test."""
    lived = np.clip(today - entry, 0, window)
    seen = sales.where((sales.day >= 0) & (sales.day < lived[sales.customer])).by_day(window)
    shape, cell = (np.max(stratum) + 1, 2), 2 * stratum + arm
    return Ledger(shape, segment + 0 * arm, cell, lived, np.ones(len(arm)), seen)


def plain_totals(ledger):
    paid = np.bincount(ledger.sales.customer, ledger.sales.amount, len(ledger.cell))
    figures = [
        np.bincount(ledger.cell, own, ledger.cells) for own in (None, paid > 0, paid, paid**2)
    ]
    return strata.effective(np.reshape(figures, (4, *ledger.shape)).astype(float))


def course_at(ledger, window=WINDOW, whole=None, is_given=True):
    return course_of(ledger, Window(window, 0, is_given, False), whole)


def totals_at(ledger, window=WINDOW, whole=None):
    """`[arms, 4]`, as `chance_above` takes each trial."""
    return course_at(ledger, window, whole).totals(plain_totals(ledger)).T


def ledgers(world, today, trials, window=WINDOW):
    rng = np.random.default_rng(0)
    for _ in range(trials):
        arm, entry, sales = world.draw(rng)
        if world.cut:
            is_last = sales.day + entry[sales.customer] == today - 1
            sales = sales.where(~is_last | (rng.random(len(is_last)) > world.cut))
        yield ledger_at(today, arm, entry, sales, window)


def judged(world, today, trials):
    return np.array([totals_at(ledger) for ledger in ledgers(world, today, trials)])


def falsely_sure(totals):
    return np.mean(chance_above(totals, 0) > 0.95)


def campaigns_of(totals):
    *arms, squares = np.moveaxis(totals, -1, 0)
    arms = jr.Arms(*arms)
    return arms, complete(jr.Prior(*np.full((5, *squares.shape), np.nan)), arms, squares)


def gain_sd(totals):
    """The mean over the trials of the gain's posterior sd, from the closed forms."""
    arms, prior = campaigns_of(totals)
    a, b = prior.alpha + arms.buyers, prior.beta + arms.customers - arms.buyers
    k = prior.rate_shape + arms.buyers * prior.alpha_price
    mean = a / (a + b) * prior.alpha_price * (prior.beta_price + arms.revenue) / (k - 1)
    relative = (1 + b / a / (a + b + 1)) * (k - 1) / (k - 2) - 1
    return np.sqrt(np.sum(relative * mean**2, axis=1)).mean()


def regret_left(world, today, trials):
    """The mean regret after a week and at the end: as foretold `today`, and as it then is. Lifts vary."""
    rng, foretold, later = np.random.default_rng(0), [], []
    for _ in range(trials):
        drawn = world._replace(lift=rng.lognormal(0, 0.4)).draw(rng)
        ledger = ledger_at(today, *drawn)
        arms, prior = campaigns_of(totals_at(ledger)[None])
        now = as_campaigns(arms, prior, np.zeros(2), 1), jr.decide_batch(arms, prior, [0, 0])
        foretold.append(waiting(*take(now, 0), course_at(ledger))[3:])
        later += [totals_at(ledger_at(day, *drawn)) for day in (today + 7, 99)]
    regret = jr.decide_batch(*campaigns_of(np.array(later)), [0, 0]).regret.min(axis=1)
    return np.mean(foretold, axis=0), regret.reshape(-1, 2).mean(axis=0)


def alarms(ledgers, days):
    """How often a check on timing fires, where the window is the days so far."""
    courses = (course_at(ledger, days, is_given=False) for ledger in ledgers)
    return np.mean([any(timing_checks(course, "ab")) for course in courses])


def changed_split(trials):
    """Coverage where the e-mail goes to 10% in a quiet first week, and to 50% in a busy second."""
    rng, totals = np.random.default_rng(0), []
    for _ in range(trials):
        entry = rng.integers(0, 14, 40_000)
        week = entry // 7
        arm = (rng.random(len(entry)) < 0.1 + 0.4 * week).astype(int)
        who = np.flatnonzero(rng.random(len(entry)) < RATE * (1 + week))
        sales = Sales(
            who, rng.choice(WINDOW, len(who), p=EXPONENTIAL[0]), rng.gamma(2, 25, len(who))
        )
        totals.append(totals_at(ledger_at(18, arm, entry, sales, stratum=week)))
    return coverage(np.array(totals), 0)


def segment_coverage(own_delays, trials):
    """For a tenth of the customers at day 10, where the rest have exponential delays."""
    rng, totals = np.random.default_rng(0), []
    worlds = World(own_delays, size=2000, shape=2), World(EXPONENTIAL, size=18_000, shape=2)
    for _ in range(trials):
        (arm, entry, sales), rest = (world.draw(rng) for world in worlds)
        others = rest[2]._replace(customer=rest[2].customer + len(arm))
        both = (np.r_[arm, rest[0]], np.r_[entry, rest[1]], Sales(*map(np.append, sales, others)))
        whole = course_at(ledger_at(10, *both))
        totals.append(totals_at(ledger_at(10, arm, entry, sales), whole=whole))
    return coverage(np.array(totals), 0)


def cdnow(path):
    """Its orders, by the day from 1997-10-01."""
    with path.open() as file:
        rows = [(row["customer_id"], row["date"], row["amount"]) for row in csv.DictReader(file)]
    ids, dates, amounts = zip(*rows, strict=True)
    days = (np.array(dates, "datetime64[D]") - np.datetime64("1997-10-01")).astype(int)
    return Sales(np.unique(ids, return_inverse=True)[1], days, np.array(amounts, float))


def a_a_splits(orders, trials, *, window, entry_days, today, share, with_history):
    """Coverage, and the gain's variance over that of plain totals of the finished customers."""
    rng, count = np.random.default_rng(0), orders.customer.max() + 1
    totals, plain, seen = [], [], []
    for _ in range(trials):
        arm, entry = (rng.random(count) >= share).astype(int), rng.integers(0, entry_days, count)
        sales = orders._replace(day=orders.day - entry[orders.customer])
        ledger = ledger_at(today, arm, entry, sales, window)
        if with_history:
            earlier = covariates.from_earlier_sales(sales.where(sales.day < 0), count)
            ledger = ledger._replace(covariates=list(earlier))
        totals.append(totals_at(ledger, window))
        paid = np.bincount(ledger.sales.customer, ledger.sales.amount, count)
        plain.append([paid[(arm == own) & (ledger.lived == window)].mean() for own in (0, 1)])
        seen.append(ledger)
    totals = np.array(totals)
    variance = np.diff(totals[..., 2] / totals[..., 0]).var() / np.diff(plain).var()
    return coverage(totals, 0), variance, alarms(seen, window)


def _sure_and_covered(totals):
    return f"{falsely_sure(totals):.1%}; {coverage(totals, 0):.1%}"


def tables(data, trials=400):
    worlds = {name: World(delays) for name, delays in DELAYS.items()}
    yield (
        (
            "Only sooner: over 95% sure; 90% intervals cover",
            "Plain totals, day 7",
            "Day 7",
            "Day 14",
            "A check fires without `--window`, day 7; 14",
        ),
        [
            (
                name,
                _sure_and_covered(np.array([plain_totals(x).T for x in ledgers(world, 7, trials)])),
                *(_sure_and_covered(judged(world, day, trials)) for day in (7, 14)),
                "; ".join(
                    f"{alarms(ledgers(world, day, trials, day), day):.0%}" for day in (7, 14)
                ),
            )
            for name, world in (worlds | BROKEN).items()
        ],
    )
    rows = []
    for name, world in worlds.items():
        lifted = world._replace(lift=1.3)
        totals, finished = (judged(lifted, day, trials) for day in (14, WINDOW))
        sent = np.mean(jr.decide_batch(*campaigns_of(totals), [0, 0]).best)
        figures = f"{sent:.1%}", f"{coverage(totals, lifted.gain):.1%}"
        rows.append((name, *figures, f"{gain_sd(totals) / gain_sd(finished):.2f}"))
    yield (
        ("30% more buyers, at day 14", "Sent", "Covered", "The gain's sd over a finished test's"),
        rows,
    )

    same = World((BURST[1], BURST[1]), lift=1.3, repeats=True, shape=2)
    rows = [
        (
            "A check on timing fires where the timing is the same",
            f"{alarms(ledgers(same, 14, trials, 14), 14):.1%}",
        ),
        (
            "Covered, with a changed split, entry over 14 days and a forecast",
            f"{changed_split(trials):.1%}",
        ),
        *(
            (
                f"Covered, in a segment whose timing is {name}",
                f"{segment_coverage(delays, trials):.1%}",
            )
            for name, delays in {"like the others'": EXPONENTIAL, "its own": BURST}.items()
        ),
    ]
    for name, world in {"exponential": World(EXPONENTIAL), "steady": World()}.items():
        foretold, real = regret_left(world, 10, 4 * trials)
        ratios = "; ".join(f"{ratio:.2f}" for ratio in foretold / real)
        rows.append(
            (
                f"Regret foretold on day 10 over the real one, a week later; at the end: {name}",
                ratios,
            )
        )
    yield ("Running tests", "Result"), rows

    if data is not None:
        orders = cdnow(data / "cdnow_orders.csv")
        staggered = {"window": 28, "entry_days": 35, "today": 35, "share": 0.5}
        finished = {"window": 60, "entry_days": 1, "today": 60, "with_history": True}
        cases = {
            "Entry over 35 days, a 28-day window": staggered | {"with_history": False},
            "The same with earlier spend": staggered | {"with_history": True},
            "60 days with earlier spend, 50/50": finished | {"share": 0.5},
            "60 days with earlier spend, 10/90": finished | {"share": 0.1},
        }
        found = {name: a_a_splits(orders, 1000, **case) for name, case in cases.items()}
        yield (
            (
                "`cdnow_orders.csv`, 1,000 A/A splits",
                "Covered",
                "Variance left",
                "A check on timing fires",
            ),
            [(name, f"{a:.1%}", f"{b:.2f}", f"{c:.1%}") for name, (a, b, c) in found.items()],
        )

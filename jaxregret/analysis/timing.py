"""Checks that a lead within the window may not last beyond it."""

import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import counted, quoted
from jaxregret.model.course import Course
from jaxregret.model.delay import Days
from jaxregret.model.outcome import Check

_ALARM = 0.01  # The p-value of each check, over all arms.
_FEWEST_ORDERS = 20  # In each arm of a pair, as many of equal size as would be as noisy.


def _earliness(pair: Days) -> float:
    """By how many sd the second arm's revenue comes sooner than the first's, in a rank test."""
    levels = pair.revenue.sum(axis=1, keepdims=True)
    usual = np.sum(pair.revenue * pair.customers, axis=0) / np.sum(levels * pair.customers, axis=0)
    usual /= usual.sum()
    ranks = np.cumsum(usual) - usual / 2 - 0.5
    variance = np.sum(pair.noise * usual * ranks**2 / (levels * pair.customers))
    late = pair.revenue / levels @ ranks
    return (late[0] - late[1]) / math.sqrt(variance) if variance > 0 else 0.0


def _reversal(pair: Days) -> float:
    """By how many sd the second half of the days goes against the lead of the first."""
    half = pair.revenue.shape[1] // 2
    early, late = (np.diff(part.sum(axis=1)).item() for part in np.split(pair.revenue, [half], 1))
    single = np.sum(pair.noise * (pair.revenue / pair.customers)[:, half:])
    pairs = np.maximum(pair.loyalty[:, 0], 0) * pair.revenue[:, half:].sum(axis=1) ** 2
    variance = single + np.sum(pairs / pair.customers[:, half])
    return -np.sign(early) * late / math.sqrt(variance) if variance > 0 else 0.0


def timing_checks(course: Course | None, names: Sequence[str]) -> Iterator[Check]:
    """For a window that nobody chose: the arms' sales differ in timing, or a gain is shrinking."""
    if course is None or course.window.is_given or (reached := course.seen.reached) < 2:
        return
    customers, revenue, *spread = course.seen.days
    days = Days(customers[:, :reached], np.maximum(revenue[:, :reached], 0), *spread)
    orders = np.sum(days.customers * days.revenue / days.noise, axis=1)
    pairs = {
        arm: Days(*(field[[0, arm]] for field in days))
        for arm in range(1, len(names))
        if min(orders[0], orders[arm]) >= _FEWEST_ORDERS
    }
    if not pairs:
        return
    limit = -NormalDist().inv_cdf(_ALARM / 2 / len(pairs))
    advice = (
        f"The figures are for {counted(reached, 'day')} only. If sales go on after that, give a longer "
        f"{option('window')}, and the rest is forecast."
    )
    score, arm = max(
        ((_earliness(pair), arm) for arm, pair in pairs.items()), key=lambda own: abs(own[0])
    )
    if abs(score) > limit:
        sooner, later = (quoted(names[at]) for at in ((arm, 0) if score > 0 else (0, arm)))
        yield Check(
            "timing",
            f"Sales come sooner in {sooner} than in {later}, and buying sooner earns nothing. {advice}",
        )
    score, arm = max((_reversal(pair), arm) for arm, pair in pairs.items())
    if score > limit:
        yield Check(
            "shrinking_gain",
            f"The early gap between {quoted(names[arm])} and {quoted(names[0])} has been closing since "
            f"day {reached // 2}. {advice}",
        )

"""Better estimates than an export's plain totals: by strata, days lived, a forecast and covariates."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxregret.errors import counted, quoted
from jaxregret.files.exports.adjusting import with_covariates
from jaxregret.files.exports.export import Export
from jaxregret.files.exports.ledgers import NO_WINDOW, Codes, ledger_of, uses_history
from jaxregret.model import strata
from jaxregret.model.arrays import HostArray
from jaxregret.model.course import Course, Window, course_of
from jaxregret.model.ledger import Ledger
from jaxregret.model.observed import Fault
from jaxregret.model.readback import Narrowing, covariates_named

_TOO_EARLY = "It is too early: in some arm, nobody has had a whole day of the window."


class Refined(NamedTuple):
    """The `[4, campaigns, arms]` totals of effective arms, and what stands behind them."""

    totals: HostArray
    courses: Sequence[Course | None] = ()
    narrowing: Narrowing | None = None
    faults: Sequence[Fault] = ()


def _plain(export: Export, totals: HostArray) -> HostArray:
    if export.period is None:
        return totals.sum(axis=2)
    return np.stack([strata.effective(own) for own in np.moveaxis(totals, 1, 0)], axis=1)


def _refined(export: Export, plain: HostArray, courses: Sequence[Course | None]) -> Refined:
    totals = plain.copy()
    for at, course in enumerate(courses):
        if course is not None and (course.days_left or (course.seen.worth != 1).any()):
            # Ten digits hide the order in which the customers happened to come.
            totals[:, at] = np.char.mod("%.10g", course.totals(plain[:, at])).astype(float)
    return Refined(totals, courses if export.window else ())


def _narrowing(course: Course | None, used: Sequence[str], sizes: HostArray) -> Narrowing | None:
    if course is None or (course.seen.worth == 1).all():
        return None
    worth, variance = course.seen.worth, course.path.variance[:, course.seen.reached - 1]
    more = sizes.sum() * (np.sum(worth * variance) / variance.sum() - 1)
    return Narrowing(used, int(float(f"{more:.3g}")), worth.tolist())


def _sentences(export: Export, ledger: Ledger, course: Course | None) -> Iterator[str]:
    if export.window is None:
        return
    days, names = export.window.days, [export.arms[at] for at in export.order]
    if unfinished := ledger.copies[ledger.lived < days].sum():
        yield (
            f"The window is still open for {counted(unfinished, 'customer')}, who count for the whole "
            "days that they have had."
        )
    if course is not None and course.is_forecast:
        shares = (
            f"{share:.0%} in {quoted(name)}"
            for name, share in zip(names, course.share_observed, strict=True)
        )
        yield (
            f"The days after day {course.seen.reached} are forecast from each arm's timing. Of the window's "
            f"revenue, what has come so far is about {', '.join(shares)}."
        )


def _segments(
    export: Export, plain: HostArray, ledger: Ledger, window: Window, whole: Course | None
) -> Refined:
    courses, faults = [], []
    for at, own in enumerate(ledger.segments(plain.shape[1])):
        courses.append(course_of(own, window, None if export.are_tests else whole))
        if courses[-1] is None and own.lived.min() < window.days:
            faults.append((at, _TOO_EARLY))
    if short := sum(own.days_covered < window.days for own in filter(None, courses)):
        export.steps.append(
            f"The figures of {counted(short, 'segment')} are for fewer days, as too few of their "
            "customers have finished."
        )
    return _refined(export, plain, courses)._replace(faults=faults)


def refine(
    export: Export,
    totals: HostArray,
    codes: Codes,
    cap: float | None,
    price: float,
) -> tuple[Refined, Refined]:
    """The whole test and its segments, from `[4, segments, strata, arms]` totals with these `codes`."""
    plain = _plain(export, totals.sum(axis=1, keepdims=True))
    parts = _plain(export, totals) if export.layout.by else plain
    timeline = export.timeline
    if timeline is None or not (
        export.window or export.covariates or uses_history(export, timeline)
    ):
        return Refined(plain), Refined(parts)
    cap, window = 1 if export.is_flags else cap, export.window or NO_WINDOW
    window = window if cap is None else window._replace(most=cap * price)
    ledger, used = with_covariates(export, *ledger_of(export, timeline, codes, window, cap, price))
    course = course_of(ledger, window)
    narrowing = _narrowing(course, used, totals[0])
    export.steps += _sentences(export, ledger, course)
    if narrowing:
        export.steps.append(narrowing.sentence)
    elif export.covariates and used:
        export.steps.append(
            f"Nothing is gained from {covariates_named(used)}, so the totals stand."
        )
    whole = _refined(export, plain, [course])._replace(narrowing=narrowing)
    if not export.layout.by:
        return whole, whole
    return whole, _segments(export, parts, ledger, window, course)

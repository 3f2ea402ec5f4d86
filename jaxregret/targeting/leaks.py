"""Features that the test itself has moved. Rules on those would promise gains that no mailing can have."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import quoted
from jaxregret.model.arrays import HostArray
from jaxregret.model.customers import Customers
from jaxregret.model.outcome import Check, without_buyers
from jaxregret.model.strata import chi_squared_tail
from jaxregret.targeting.bins import Bins

_ALARM = 1e-5  # The p-value.
_FEWEST_EXPECTED = 10
_FEWEST_BUYERS, _ALL_BUT = 30, 0.02
_MOST_WITHOUT_BUYERS = 0.4  # A share of the customers.
# The buyers that they lack. Lapsed customers may lack a few dozen, so that is only a doubt.
_DOUBTFUL_LACK, _SURE_LACK = 20, 150


def _is_uneven(seen: HostArray, expected: HostArray) -> bool:
    """Whether `[codes, arms]` counts are far from what a random split gives, in all or at some cut."""
    is_large = expected.min(axis=1) >= _FEWEST_EXPECTED
    tables = [[np.vstack([own[is_large], own[~is_large].sum(axis=0)]) for own in (seen, expected)]]
    for cut in range(1, len(seen)):
        tables.append([np.add.reduceat(own, [0, cut]) for own in (seen, expected)])
    for at, (found, usual) in enumerate(tables):
        found, usual = (own[usual.min(axis=1) >= _FEWEST_EXPECTED] for own in (found, usual))
        freedom = (len(found) - 1) * (seen.shape[1] - 1)
        chance = chi_squared_tail(float(np.sum((found - usual) ** 2 / usual)), freedom)
        if chance * (len(tables) if at else 1) < _ALARM:
            return True
    return False


def _tally(codes: HostArray, length: int, other: HostArray, width: int) -> HostArray:
    return np.bincount(codes * np.int32(width) + other, minlength=length * width).reshape(-1, width)


def _buyers_lacking(
    codes: HostArray, bins: Bins, bought: HostArray, least_share: float = 0
) -> float:
    """The buyers to expect among the codes that have none, if those hold this share of the test."""
    tally = _tally(codes, bins.size + 1, bought, 2)
    totals = tally.sum(axis=0)
    is_empty = tally[:, 1] == 0
    if not bins.as_labels:  # Those from either end, and those without a value.
        ends = (
            np.logical_and.accumulate(is_empty[:-1])
            | np.logical_and.accumulate(is_empty[-2::-1])[::-1]
        )
        is_empty = np.r_[ends, is_empty[-1]]
    else:
        is_empty &= tally[:, 0] * totals[1] >= _FEWEST_EXPECTED * totals.sum()
    share = tally[is_empty].sum() / totals.sum()
    return float(share * totals[1]) if share >= least_share else 0.0


def _are_apart(tally: HostArray) -> bool:
    """Whether `[codes, 2]` non-buyers and buyers have hardly a code in common."""
    fewer = tally.sum(axis=0).min()
    return bool(fewer >= _FEWEST_BUYERS and tally.min(axis=1).sum() <= _ALL_BUT * fewer)


def _includes_sales(values: HostArray, amount: HostArray) -> bool:
    """Whether every buyer's figure is at least their amount, though by chance many would fall short."""
    is_judged = (amount > 0) & np.isfinite(values)
    if not is_judged.any() or np.any(values[is_judged] < amount[is_judged] - 0.5):
        return False
    falling_short = np.searchsorted(np.sort(values[np.isfinite(values)]), amount[is_judged] - 0.5)
    return bool(
        falling_short.sum() / np.isfinite(values).sum() >= _FEWEST_BUYERS
        and np.ptp(amount[is_judged]) > 0
    )


def leaks(
    customers: Customers, arms: int, bins: Sequence[Bins], codes: Sequence[HostArray]
) -> Iterator[str]:
    """A sentence for each feature that tells who bought, or differs between the arms."""
    bought, chances = customers.amount > 0, customers.chances(arms)
    for own, code, values in zip(bins, codes, customers.values, strict=True):
        name, tally = quoted(own.feature.name), partial(_tally, code, own.size + 1)
        remedy = f"Export it as it was before the test, or leave it out of {option('features')}."
        if (
            _are_apart(tally(bought, 2))
            or _buyers_lacking(code, own, bought, _MOST_WITHOUT_BUYERS) >= _SURE_LACK
        ):
            yield f"{name} tells who bought, so it is likely an outcome of the test. {remedy}"
        elif not own.as_labels and _includes_sales(values, customers.amount):
            yield f"{name} is never below the spend in the test, so it likely includes that. {remedy}"
        elif _is_uneven(
            tally(customers.arm, arms), tally(customers.stratum, len(chances)) @ chances
        ):
            yield (
                f"{name} differs between the arms far beyond chance. If the split was planned to differ "
                f"by it, pass {option('strata', own.feature.name)}: the arms cannot be pooled then, even "
                f"without this feature. Else it is likely an outcome of the test, so leave it out of "
                f"{option('features')}."
            )


def doubts(
    customers: Customers, bins: Sequence[Bins], codes: Sequence[HostArray]
) -> Iterator[Check]:
    """A check for each feature that may show who bought."""
    for own, code in zip(bins, codes, strict=True):
        if _buyers_lacking(code, own, customers.amount > 0) >= _DOUBTFUL_LACK:
            yield without_buyers(own.feature.name)

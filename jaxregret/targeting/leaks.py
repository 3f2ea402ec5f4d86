"""Features that the test itself has moved. Rules on those would promise gains that no mailing can have."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import quoted
from jaxregret.model.arrays import HostArray
from jaxregret.model.customers import Customers
from jaxregret.model.strata import chi_squared_tail
from jaxregret.targeting.bins import Bins

_ALARM = 1e-5  # The p-value.
_FEWEST_EXPECTED = 10
_FEWEST_BUYERS, _ALL_BUT = 30, 0.02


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


def leaks(
    customers: Customers, arms: int, bins: Sequence[Bins], codes: Sequence[HostArray]
) -> Iterator[str]:
    """A sentence for each feature that tells who bought, or differs between the arms."""
    bought, chances = customers.amount > 0, customers.chances(arms)
    fewer = min(bought.sum(), (~bought).sum())
    for own, code in zip(bins, codes, strict=True):
        name, tally = quoted(own.feature.name), partial(_tally, code, own.size + 1)
        if fewer >= _FEWEST_BUYERS and tally(bought, 2).min(axis=1).sum() <= _ALL_BUT * fewer:
            yield f"{name} tells who bought, so it is an outcome. Leave it out of {option('features')}."
        elif _is_uneven(
            tally(customers.arm, arms), tally(customers.stratum, len(chances)) @ chances
        ):
            yield (
                f"{name} differs between the arms far beyond chance, so it is likely an outcome of the "
                f"test. Leave it out of {option('features')} or, if the split was planned to differ by it, "
                f"pass {option('strata', own.feature.name)}."
            )

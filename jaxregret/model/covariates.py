"""Figures from before a test, which explain some of its noise. `docs/model.md` has the method."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxregret.model.arrays import HostArray
from jaxregret.model.ledger import Ledger, Sales

_RECENT_DAYS = (30, 90)
_FEWEST_DIFFERING = 30  # Customers. A figure that sets fewer apart would only fit their luck.
_MOST_CATEGORIES = 12
_KEPT = 0.995  # Beyond this quantile, a figure counts for no more.
_BEYOND_CHANCE = 4.5  # Standard deviations.
_BLOCK = 2**18  # Rows at a time.


class Adjustment(NamedTuple):
    """What comes off each arm's estimate, and the variance that is left."""

    shift: HostArray
    variance: HostArray


def _tamed(deviations: HostArray) -> Iterator[HostArray]:
    """Deviations from a usual value with their extremes cut, and at most 1, if there are enough."""
    sizes = np.abs(deviations.compress(deviations != 0))
    if len(sizes) >= _FEWEST_DIFFERING:
        limit = np.quantile(sizes, _KEPT, method="lower", overwrite_input=True)
        yield np.divide(
            deviations.clip(-limit, limit), limit, out=np.empty(len(deviations), np.float32)
        )


def _filled(figures: HostArray, is_known: HostArray) -> HostArray:
    """Gaps get the mean, and no figure of their own: often only buyers have a value."""
    return np.where(is_known, figures, figures[is_known].mean(dtype=float)).astype(np.float32)


def from_numbers(values: HostArray) -> Iterator[HostArray]:
    """A column as the figures to fit. What is not finite is missing."""
    if (is_known := np.isfinite(values)).any():
        for figures in _tamed(np.where(is_known, values - np.median(values[is_known]), 0)):
            yield _filled(figures, is_known)


def from_categories(codes: HostArray) -> Iterator[HostArray]:
    """The same for a column of labels' codes: a figure for each of the commonest."""
    is_known = np.isfinite(codes)
    labels, counts = np.unique(codes[is_known], return_counts=True)
    if len(labels) == 1:  # A flag that is blank for no.
        yield from from_numbers(1.0 * is_known)
    for at in np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]:
        if _FEWEST_DIFFERING <= counts[at] <= counts.sum() - _FEWEST_DIFFERING:
            yield _filled(codes == labels[at], is_known)


def from_earlier_sales(sales: Sales, rows: int) -> Iterator[HostArray]:
    """Each row's earlier orders: their number, and their amount lately and in all."""
    yield from _tamed(np.bincount(sales.customer[sales.amount > 0], minlength=rows))
    reach = -sales.day.min(initial=0)
    for days in (*(days for days in _RECENT_DAYS if days < reach), reach):
        yield from _tamed(np.bincount(sales.customer, sales.amount * (sales.day >= -days), rows))


def differs_by_arm(ledger: Ledger, figures: HostArray) -> bool:
    """Whether some arm's figures are far from the others' in the same segments and strata."""
    places, arms = ledger.segment * np.int64(ledger.cells) + ledger.cell, ledger.shape[1]
    length = (ledger.segment.max() + 1) * ledger.cells
    weighted = ledger.copies * figures
    sizes, sums, squares = (
        np.bincount(places, values, length).reshape(-1, arms)
        for values in (ledger.copies, weighted, weighted * figures)
    )
    mean = sums.sum(axis=1, keepdims=True) / np.maximum(sizes.sum(axis=1, keepdims=True), 1)
    excess = np.sum(sums - sizes * mean, axis=0)
    scatter = np.sum(squares - 2 * sums * mean + sizes * mean**2, axis=0)
    share = sizes.sum(axis=0) / sizes.sum()
    # One rare value in a small arm shows in its own scatter, and the lack of any in the pool's.
    own = scatter * (1 - share) ** 2 + (scatter.sum() - scatter) * share**2
    variance = np.maximum(own, scatter.sum() * share * (1 - share))
    return bool(np.any(excess**2 > _BEYOND_CHANCE**2 * variance + 1e-6))


def adjustment(ledger: Ledger, influence: HostArray, weight: HostArray) -> Adjustment:
    """Regress each row's `influence` on its covariates times its `weight` in the estimate.

    The arms share the slopes. Each residual is that of a fit without its customer, so that fitted
    luck does not pass for precision.
    """
    strata, arms = ledger.shape
    sizes, *sums = (
        np.bincount(ledger.cell, ledger.copies * figures, ledger.cells).reshape(strata, arms)
        for figures in (1, *ledger.covariates)
    )
    means = np.sum(sums, axis=2) / np.maximum(sizes.sum(axis=1), 1)
    # An influence is over its arm's size. Without that, every customer counts alike in the fit.
    emphasis = sizes.sum(axis=0) ** 2

    def blocks() -> Iterator[tuple[slice, HostArray, HostArray]]:
        for start in range(0, len(weight), _BLOCK):
            rows = slice(start, start + _BLOCK)
            stratum, arm = np.divmod(ledger.cell[rows], arms)
            design = np.array([figures[rows] for figures in ledger.covariates], float)
            design -= means if strata == 1 else means[:, stratum]
            yield rows, arm, design * weight[rows]

    gram, cross = np.zeros((len(means), len(means))), np.zeros(len(means))
    for rows, arm, design in blocks():
        weighted = design * (ledger.copies[rows] * emphasis[arm])
        gram, cross = gram + weighted @ design.T, cross + weighted @ influence[rows]
    inverse = np.linalg.pinv(gram, 1e-9, hermitian=True) * (np.trace(gram) > 1e-9)
    shift, variance = np.zeros((2, arms))
    for rows, arm, design in blocks():
        fitted = inverse @ cross @ design
        leverage = emphasis[arm] * np.einsum("kn,kn->n", inverse @ design, design)
        residual = (influence[rows] - fitted) / np.maximum(1 - leverage, 0.01)
        shift += np.bincount(arm, ledger.copies[rows] * fitted, arms)
        variance += np.bincount(arm, ledger.copies[rows] * residual**2, arms)
    return Adjustment(shift, variance)

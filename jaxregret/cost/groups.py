"""Dividing rows into groups where a score clearly differs: a small regression tree. NumPy only."""

from typing import NamedTuple

import numpy as np

from jaxregret.model.arrays import HostArray

FEWEST_IN_GROUP = 20
_MOST_GROUPS = 24
_ROUNDING = 1e-9  # Values that differ by less than this share are never cut apart.
_NEGLIGIBLE = 0.01  # Scores that vary by less than this share of the overall mean are alike.
_CHANCE = 12.0  # The best cut of one column beats this deviance by chance about once in 100.
_TIE = 3.0  # Cuts whose deviances differ by less are equally good.


class Cut(NamedTuple):
    """The rows of `group` whose `column` exceeds `threshold` form the next group."""

    group: int
    column: int
    threshold: float


class Groups(NamedTuple):
    """A division of rows by their terms and by their expected cost, which is the last column."""

    cuts: tuple[Cut, ...] = ()

    @property
    def size(self) -> int:
        """The number of groups."""
        return len(self.cuts) + 1

    def of(self, design: HostArray, expected: HostArray) -> HostArray:
        """Each row's group."""
        columns, member = [*design.T, expected], np.zeros(len(design), int)
        for new, (group, column, threshold) in enumerate(self.cuts, 1):
            member[(member == group) & (columns[column] > threshold)] = new
        return member


def _best_cut(values: HostArray, score: HostArray) -> tuple[float, float]:
    """The quasi-Poisson deviance that the best threshold removes, and that threshold.

    Unlike a t statistic, it is not misled by scores that are mostly 0.
    """
    order = np.argsort(values)
    values, share = values[order], np.cumsum(score[order]) / score.sum()
    sizes = np.arange(FEWEST_IN_GROUP, len(values) - FEWEST_IN_GROUP + 1)
    sizes = sizes[values[sizes] - values[sizes - 1] > _ROUNDING * np.abs(values).max()]
    if len(sizes) == 0:
        return 0.0, 0.0
    found, even = np.clip(share[sizes - 1], 1e-12, 1 - 1e-12), sizes / len(values)
    divergence = found * np.log(found / even) + (1 - found) * np.log((1 - found) / (1 - even))
    deviance = 2 * score.sum() * divergence * score.mean() / score.var()
    # Rows in doubt join the side that scores higher, where a mistake does less harm.
    falls = found > even
    tied = (deviance > deviance.max() - _TIE) & (falls == falls[deviance.argmax()])
    size = sizes[tied][-1 if falls[deviance.argmax()] else 0]
    return float(deviance.max()), float(values[size - 1] + values[size]) / 2


def divide(design: HostArray, expected: HostArray, score: HostArray) -> Groups:
    """The groups whose mean `score`, which is never negative, differs by more than chance."""
    columns, chance = [*design.T, expected], _CHANCE + 2 * np.log(design.shape[1] + 1)
    groups, undivided = Groups(), [0]
    while undivided and groups.size < _MOST_GROUPS:
        group = undivided.pop(0)
        rows = np.flatnonzero(groups.of(design, expected) == group)
        if score[rows].std() <= _NEGLIGIBLE * score.mean():
            continue
        deviances, thresholds = np.transpose([_best_cut(x[rows], score[rows]) for x in columns])
        deviances[-1] -= _TIE  # A term says more than the forecast does.
        if deviances[best := int(deviances.argmax())] > chance:
            groups = Groups((*groups.cuts, Cut(group, best, thresholds[best])))
            undivided += [group, len(groups.cuts)]
    return groups

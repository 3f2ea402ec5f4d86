"""How many customers to test in each arm. NumPy only."""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist

import numpy as np

from jaxregret.model.arrays import HostArray

Sizes = tuple[int, ...]
Values = Callable[[HostArray], HostArray]  # From `[designs, arms]` whole sizes to `[designs]`.

_MOST_STEPS = 8  # Long ones for one group in `polish`. Each shorter length is tried once.
_BOLD = 1.5  # Steps above this factor also try to drop arms, and to take them back.


def at_all_scales(shapes: HostArray, audience: float) -> HostArray:
    """Designs in these `[shapes, arms]` proportions, from one customer an arm to the whole audience.

    A small test can be worth less than none while a larger one pays, so a search starts from these.
    """
    arms = shapes.shape[1]
    scales = np.geomspace(1, max(audience / arms, 1), 2 + int(math.log(audience, 3)))
    return (scales[:, None, None] * shapes).reshape(-1, arms)


def _valued(values: Values, designs: HostArray, audience: float) -> tuple[HostArray, HostArray]:
    whole = np.round(np.maximum(designs, 0))
    return whole, np.where(whole.sum(axis=1) <= audience, values(whole), -np.inf)


def best_of(values: Values, designs: HostArray | Sequence[HostArray], audience: float) -> HostArray:
    """The best of these designs that fits in the audience, in whole sizes. The first wins a tie."""
    whole, found = _valued(values, np.asarray(designs), audience)
    return whole[found.argmax()]


def _moves(sizes: HostArray, groups: HostArray, factor: float) -> HostArray:
    """`[groups, moves, arms]`: each group of arms made larger, smaller and perhaps switched."""
    moved = [np.maximum(sizes * factor, sizes + 1), np.minimum(sizes / factor, sizes - 1)]
    if factor > _BOLD:
        moved.append(np.where(sizes > 0, 0, sizes.mean()))
    return np.where(groups[:, None], moved, sizes)


def search(values: Values, sizes: HostArray, audience: float, finest: float) -> HostArray:
    """A pattern search from `sizes` down to steps of the share `finest`, where values are cheap."""
    arms, factor, record = len(sizes), 2.0, -math.inf
    groups = np.vstack([np.ones(arms, bool), np.eye(arms, dtype=bool)])
    while factor - 1 > finest:
        moves = _moves(sizes, groups, factor)
        whole, found = _valued(values, np.vstack([sizes, *moves]), audience)
        # A design's value may round differently each time, so only a new record counts.
        if found.max() <= max(found[0], record):
            factor = math.sqrt(factor)
            continue
        record = found.max()
        # Every arm's own best move at once, so that many arms need hardly more steps than few.
        gains = found[1:].reshape(moves.shape[:2])[1:] - found[0]
        own = moves[1:][np.arange(arms), gains.argmax(axis=1), np.arange(arms)]
        together = np.where(gains.max(axis=1) > 0, own, sizes)
        sizes = best_of(values, [whole[found.argmax()], together], audience)
    return sizes


def polish(
    values: Values, sizes: HostArray, groups: HostArray, audience: float, finest: float
) -> HostArray:
    """Move each of the `[groups, arms]` masks in turn, at each length of step, where values are dear."""
    factor = 2.0
    while factor - 1 > finest:
        for group in groups:
            for _ in range(_MOST_STEPS if factor > _BOLD else 1):
                last = sizes
                sizes = best_of(values, [last, *_moves(last, group[None], factor)[0]], audience)
                if np.array_equal(sizes, last):
                    break
        factor = math.sqrt(factor)
    return sizes


def plan_test_and_roll(
    audience: float, mean: HostArray, prior_sd: HostArray, sd: HostArray
) -> tuple[Sizes, float]:
    """The test sizes and expected profit of Feit and Berman's Test & Roll (2019), for two arms.

    Each arm's mean response is Normal(`mean`, `prior_sd`), and one customer's has `sd` around it.
    With `e` the difference of the means and `v` the sd of what the test will move it by, the
    profit is `mean . n + (N - sum n) (mean_1 + e Phi(e/v) + v phi(e/v))`.
    """
    lead, normal = float(mean[1] - mean[0]), NormalDist()

    def gain(n: HostArray) -> float:
        v = math.sqrt(np.sum(prior_sd**4 * n / (prior_sd**2 * n + sd**2)))
        rollout = lead * normal.cdf(lead / v) + v * normal.pdf(lead / v) if v else max(lead, 0)
        return float(lead * n[1] + (audience - n.sum()) * rollout)

    def gains(designs: HostArray) -> HostArray:
        return np.array([gain(sizes) for sizes in designs])

    starts = at_all_scales(np.array([[1, 1], [1, 0], [0, 1]]), audience)
    found = search(gains, best_of(gains, starts, audience), audience, finest=0.1 / audience)
    sizes = best_of(gains, [np.zeros(2), found], audience)
    return tuple(map(int, sizes)), audience * float(mean[0]) + gain(sizes)

"""How many customers to test in each arm. NumPy only."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from statistics import NormalDist

import numpy as np

from jaxregret.model.arrays import HostArray

Sizes = tuple[int, ...]


def _moves(sizes: HostArray, factor: float) -> Iterator[HostArray]:
    for changed in (np.ones(len(sizes), bool), *np.eye(len(sizes), dtype=bool)):
        yield np.where(changed, np.maximum(sizes * factor, sizes + 1), sizes)
        yield np.where(changed, np.minimum(sizes / factor, sizes - 1), sizes)
        if factor > 1.5:
            yield np.where(changed, np.where(sizes > 0, 0, sizes.mean()), sizes)


def best_sizes(
    value: Callable[[Sizes], float], shapes: HostArray, audience: float, finest: float
) -> tuple[Sizes, float]:
    """The whole sizes that maximise `value`, by a pattern search down to steps of the share `finest`.

    A small test can be worth less than none while a larger one pays, so the designs in `shapes`,
    `[designs, arms]`, are first tried at all scales.
    """
    known, arms = cache(value), shapes.shape[1]

    def best_of(candidates: list[HostArray]) -> Sizes:
        whole = (tuple(round(max(n, 0)) for n in sizes.tolist()) for sizes in candidates)
        return max((sizes for sizes in whole if sum(sizes) <= audience), key=known)

    scales = np.geomspace(1, max(audience / arms, 1), 2 + int(math.log(audience, 3)))
    sizes = best_of([scale * shape for scale in scales for shape in shapes])
    factor = 2.0
    while factor - 1 > finest:
        better = best_of([np.array(sizes), *_moves(np.array(sizes), factor)])
        sizes, factor = (sizes, math.sqrt(factor)) if better == sizes else (better, factor)
    sizes = best_of([np.zeros(arms), np.array(sizes)])
    return sizes, known(sizes)


def plan_test_and_roll(
    audience: float, mean: HostArray, prior_sd: HostArray, sd: HostArray
) -> tuple[Sizes, float]:
    """The test sizes and expected profit of Feit and Berman's Test & Roll (2019), for two arms.

    Each arm's mean response is Normal(`mean`, `prior_sd`), and one customer's has `sd` around it.
    With `e` the difference of the means and `v` the sd of what the test will move it by, the
    profit is `mean . n + (N - sum n) (mean_1 + e Phi(e/v) + v phi(e/v))`.
    """
    lead, normal = float(mean[1] - mean[0]), NormalDist()

    def gain(sizes: Sizes) -> float:
        n = np.array(sizes, float)
        v = math.sqrt(np.sum(prior_sd**4 * n / (prior_sd**2 * n + sd**2)))
        rollout = lead * normal.cdf(lead / v) + v * normal.pdf(lead / v) if v else max(lead, 0)
        return lead * sizes[1] + (audience - sum(sizes)) * rollout

    sizes, best = best_sizes(
        gain, np.array([[1, 1], [1, 0], [0, 1]]), audience, finest=0.1 / audience
    )
    return sizes, audience * float(mean[0]) + best

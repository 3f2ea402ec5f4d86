"""Growing a tree with scikit-learn, and keeping the splits that chance cannot explain."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri
from sklearn.tree import DecisionTreeRegressor

from jaxregret.model.arrays import HostArray
from jaxregret.targeting.bins import Bins
from jaxregret.targeting.scores import Scores
from jaxregret.targeting.tree import Node, Split

_MOST_RULES, _DEEPEST = 8, 4
_MOST_GROWN = 120_000  # Customers who choose the splits. All of them then test those.
# How many splits a search of pure noise would count as evidence: as the first, and as a later one.
_FIRST_ALARM, _LATER_ALARM = 0.1, 0.3
# Once customers are known to differ, a further split is worth keeping on far less.
_KEPT_ALARM = 1.5
_JAGGED_ALARM = 0.02
_CUTS_OF_A_NUMBER = 12  # Neighbouring cuts agree, so all of them count as so many separate tries.
_COMMONEST = 8  # The labels of a feature that are tried alone.
_LUCK_OF_A_LABEL = 0.4  # What putting one in its best place adds to a statistic.
_FEWEST_IN_ARM = 20


class _Input(NamedTuple):
    """A figure for each code of a feature. `ordered` counts the labels that the data put in order."""

    feature: int
    figures: HostArray
    tries: int = 1
    ordered: int = 0


def smallest_rule(bought: HostArray, arms: int) -> int:
    """The fewest customers in a rule: 2% of all, and enough to expect 12 buyers an arm."""
    return int(max(0.02 * len(bought), 50 * arms, 12 * arms * len(bought) / max(bought.sum(), 1)))


def _contrasts(scores: Scores, rows: HostArray) -> HostArray:
    """For each arm, what turns its customers' scores into gains that are uncorrelated and alike in size."""
    arms = len(scores.gain)
    squares = np.bincount(scores.arm[rows], (scores.weight[rows] * scores.tamed[rows]) ** 2, arms)
    squares += 1e-6 * squares.max() or 1
    contrasts = np.vstack([-np.ones(arms - 1), np.eye(arms - 1)])
    root = np.linalg.cholesky(contrasts.T * squares / len(rows) @ contrasts)
    return contrasts @ np.linalg.inv(root).T


def _of_labels(
    at: int, sizes: HostArray, sums: HostArray, smallest: int, alarm: float
) -> Iterator[_Input]:
    """The commonest labels each alone and, if the labels differ beyond chance, all in order of gain."""
    for code in np.argsort(-sizes, kind="stable")[
        : 1 if np.count_nonzero(sizes) == 2 else _COMMONEST
    ]:
        if sizes[code] >= smallest:
            yield _Input(at, np.arange(len(sizes)) == code)
    is_common = sizes >= smallest / 8
    scores = sums[is_common] / np.sqrt(sizes[is_common, None])
    if len(scores) > 2 and np.sum(scores**2) > chdtri(scores.size - scores.shape[1], alarm):
        direction = np.linalg.svd(scores, full_matrices=False)[2][0]
        gains = np.where(is_common, sums @ direction / np.maximum(sizes, 1), 0)
        yield _Input(at, np.unique(gains, return_inverse=True)[1], ordered=len(scores))


def _is_jagged(sizes: HostArray, sums: HostArray, smallest: int) -> bool:
    """Whether neighbouring numbers differ in gain as labels would, and not only at one step."""
    is_common = sizes >= smallest / 8
    sizes, gains = sizes[is_common], sums[is_common] / sizes[is_common, None]
    steps = np.sort(np.sum(np.diff(gains, axis=0) ** 2, axis=1) / (1 / sizes[1:] + 1 / sizes[:-1]))[
        :-1
    ]
    return len(steps) > 0 and bool(steps.sum() > chdtri(len(steps) * gains.shape[1], _JAGGED_ALARM))


def _inputs(
    bins: Sequence[Bins],
    codes: Sequence[HostArray],
    scores: Scores,
    rows: HostArray,
    contrasts: HostArray,
    smallest: int,
) -> Iterator[_Input]:
    arms = len(contrasts)
    for at, own in enumerate(bins):
        every = np.arange(own.size + 2)
        if own.feature.levels is None:
            # Those without a value may go with the high values, or with the low ones.
            tries = min(own.size - 1, _CUTS_OF_A_NUMBER) + bool(own.missing)
            yield _Input(at, every, tries)
            if own.missing:
                yield _Input(at, np.where(every == own.size, -1, every), tries // 2)
        if own.feature.levels is None and not len(own.whole_numbers):
            continue
        cells = codes[at][rows].astype(int) * arms + scores.arm[rows]
        sizes, sums = (
            np.bincount(cells, values, len(every) * arms).reshape(-1, arms)
            for values in (None, scores.weight[rows] * scores.tamed[rows])
        )
        sizes, sums = sizes.sum(axis=1), sums @ contrasts
        sums -= sizes[:, None] * sums.sum(axis=0) / len(rows)
        if own.feature.levels is not None or _is_jagged(
            sizes[: own.size], sums[: own.size], smallest
        ):
            yield from _of_labels(at, sizes, sums, smallest, _FIRST_ALARM / 2 / len(bins))


def _sample(signal: HostArray) -> tuple[HostArray, HostArray]:
    """Of many customers, those with the largest scores and some of the rest, and their weights."""
    if len(signal) <= _MOST_GROWN:
        return np.arange(len(signal)), np.ones(len(signal))
    size = np.abs(signal) + 0.2 * np.abs(signal).mean() + 1e-300
    chance = np.minimum(size * _MOST_GROWN / size.sum(), 1)
    for _ in range(4):
        chance = np.minimum(chance * _MOST_GROWN / chance.sum(), 1)
    drawn = np.flatnonzero(np.random.default_rng(0).random(len(size)) < chance)
    return drawn, 1 / chance[drawn]


def _difference(scores: Scores, rows: HostArray, parts: Sequence[HostArray]) -> float:
    """The chi-squared statistic for the actions gaining the same in both parts."""
    if (
        min(np.bincount(scores.arm[own], minlength=len(scores.gain)).min() for own in parts)
        < _FEWEST_IN_ARM
    ):
        return 0.0
    whole = scores.mean(scores.tamed, rows)[1]
    means, variances = zip(*(scores.mean(scores.tamed, own) for own in parts), strict=True)
    # A part with few buyers looks calmer than it is.
    variance = sum(
        np.maximum(x, whole * len(rows) / len(own)) for x, own in zip(variances, parts, strict=True)
    )
    weights = 1 / np.maximum(variance, 1e-9 * np.max(variance) + 1e-300)
    gaps = means[1] - means[0]
    return float(weights @ (gaps - np.average(gaps, weights=weights / weights.max())) ** 2)


def whole(scores: Scores, rows: HostArray) -> Node:
    """These customers as one."""
    (mean, variance), spend = scores.mean(scores.surprise, rows), scores.mean(scores.spend, rows)[0]
    return Node(len(rows), scores.gain + mean - mean[0], variance, spend - spend[0])


def _moved(node: Node, shift: HostArray) -> Node:
    split = node.split
    if split is not None:
        split = split._replace(
            children=(_moved(split.children[0], shift), _moved(split.children[1], shift))
        )
    return replace(node, gain=node.gain + shift, split=split)


def _joined(node: Node, split: Split, kept: float) -> Node:
    """A node whose figures are its children's mean, with the share `kept` of their difference."""
    sizes = [child.customers for child in split.children]
    gain = np.average([child.gain for child in split.children], axis=0, weights=sizes)
    spend = np.average([child.spend for child in split.children], axis=0, weights=sizes)
    first, second = (_moved(child, (1 - kept) * (gain - child.gain)) for child in split.children)
    return replace(node, gain=gain, spend=spend, split=split._replace(children=(first, second)))


class Grown(NamedTuple):
    """A tree, and how far its splits' statistics exceed what chance gives, and what is worth keeping."""

    tree: Node
    evidence: float = 0.0
    surplus: float = 0.0


def _pruned(
    fitted: Any,
    inputs: Sequence[_Input],
    codes: Sequence[HostArray],
    scores: Scores,
    rows: HostArray,
    *,
    is_strict: bool,
) -> Grown:
    freedom, tries = len(scores.gain) - 1, max(sum(own.tries for own in inputs), 1)

    def at(place: int, rows: HostArray) -> Grown:
        node = whole(scores, rows)
        if fitted.children_left[place] < 0:
            return Grown(node)
        feature, figures, _, ordered = inputs[fitted.feature[place]]
        is_second = figures > fitted.threshold[place]
        goes_second = is_second[codes[feature][rows]]
        parts = rows[~goes_second], rows[goes_second]
        if not (difference := _difference(scores, rows, parts)):
            return Grown(node)
        first, second = (
            at(fitted.children_left[place], parts[0]),
            at(fitted.children_right[place], parts[1]),
        )
        high, low = (
            chdtri(freedom, min(alarm / tries, 0.1)) + _LUCK_OF_A_LABEL * ordered
            for alarm in (
                _LATER_ALARM if place else _FIRST_ALARM,
                _FIRST_ALARM if is_strict else _KEPT_ALARM,
            )
        )
        if (surplus := difference - low + first.surplus + second.surplus) <= 0:
            return Grown(node)
        # The best of many splits owes something to luck, the more the weaker it is.
        kept = 1 - min(high / difference, 1) ** 2 / 2
        tree = _joined(node, Split(feature, is_second, (first.tree, second.tree)), kept)
        return Grown(tree, max(difference - high + first.evidence + second.evidence, 0), surplus)

    return at(0, rows)


def grow(
    bins: Sequence[Bins],
    codes: Sequence[HostArray],
    scores: Scores,
    rows: HostArray,
    *,
    is_strict: bool,
) -> Grown:
    """The tree of these customers. A budget picks out the luckiest leaves, and so needs a strict one."""
    smallest, contrasts = (
        smallest_rule(scores.bought[rows], len(scores.gain)),
        _contrasts(scores, rows),
    )
    inputs = list(_inputs(bins, codes, scores, rows, contrasts, smallest))
    if len(rows) < 2 * smallest or not inputs:
        return Grown(whole(scores, rows))
    signal = scores.weight[rows] * scores.tamed[rows]
    drawn, weights = _sample(signal)
    matrix = np.empty((len(drawn), len(inputs)), np.float32, order="F")
    for at, own in enumerate(inputs):
        matrix[:, at] = own.figures[codes[own.feature][rows[drawn]]]
    # Equal splits tie, and the last digits, which differ between machines, must not decide that.
    gains = (signal[drawn, None] * contrasts[scores.arm[rows[drawn]]]).astype(np.float32)
    grown = DecisionTreeRegressor(
        max_leaf_nodes=_MOST_RULES,
        max_depth=_DEEPEST,
        min_weight_fraction_leaf=smallest / len(rows),
        random_state=0,
    ).fit(matrix, gains, weights.astype(np.float32))
    return _pruned(grown.tree_, inputs, codes, scores, rows, is_strict=is_strict)

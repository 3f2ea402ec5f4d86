"""Rules from a test's customers, and what they are worth on customers that they were not fitted on."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from jaxregret.caller import caller
from jaxregret.errors import InputError
from jaxregret.model.arrays import HostArray
from jaxregret.model.budget import dearest
from jaxregret.model.customers import Customers
from jaxregret.model.outcome import Check
from jaxregret.model.policy import RuleAction, TargetRule, Worth
from jaxregret.model.records import Campaign
from jaxregret.model.rules import SDS_OF_95
from jaxregret.targeting.bins import Bins, bins_of
from jaxregret.targeting.choosing import Choice, as_tested, choose, simplest
from jaxregret.targeting.growing import grow, smallest_rule, whole
from jaxregret.targeting.leaks import doubts, leaks
from jaxregret.targeting.scores import Scores, scores_of
from jaxregret.targeting.tree import Node

_FOLDS, _FOLDS_OF_MANY, _MANY = 10, 5, 200_000
_FEWEST_CUSTOMERS, _FEWEST_BUYERS = 20, 5  # In each arm, for a mean to be near normal.
_THREADS = 4  # scikit-learn's trees release the GIL.

Sizes = Callable[[Sequence[Bins], Node], Mapping[Node, float]]


class Study(NamedTuple):
    """The rules, and the `best` single action. The values are per customer."""

    bins: Sequence[Bins]
    choice: Choice
    rules: Sequence[TargetRule]
    best: int
    value: Worth
    value_over_best_action: Worth
    checks: Sequence[Check]


def _interval(mean: float, variance: float) -> tuple[float, float]:
    reach = SDS_OF_95 * math.sqrt(variance)
    return float(mean - reach), float(mean + reach)


def _regret(mean: HostArray, variance: HostArray, shares: HostArray) -> float:
    """`E[max] - E[chosen]` for independent normal profits."""
    sd = np.sqrt(variance) + 1e-6 * np.sqrt(variance.max()) + 1e-300
    best = mean.argmax()
    edges = np.unique(mean[:, None] + sd[:, None] * np.linspace(-8, 8, 801))
    below = ndtr(((edges[1:] + edges[:-1]) / 2 - mean[:, None]) / sd[:, None])
    upset = below[best] * (1 - np.delete(below, best, axis=0).prod(axis=0))
    return float(upset @ np.diff(edges) + max(mean[best] - shares @ mean, 0))


def _rules(
    choice: Choice, bins: Sequence[Bins], scores: Scores, names: Sequence[str]
) -> Iterator[TargetRule]:
    tree, budget = choice.tree, choice.budget
    for text, leaf in zip(tree.rules(bins), tree.leaves(), strict=True):
        shares, variance = choice.shares[leaf], leaf.variance + scores.cost_sd**2
        options = {
            name: RuleAction(float(gain), _interval(gain, own + variance[0]), float(spend))
            for name, gain, own, spend in list(
                zip(names, leaf.gain, variance, leaf.spend, strict=True)
            )[1:]
        }
        action = names[int(dearest(shares, leaf.spend))]
        gain, interval, _ = options.get(action, (0.0, (0.0, 0.0), 0.0))
        # Under a budget, what is spent here is not earning elsewhere.
        regret = _regret(
            leaf.gain - (budget.marginal_value if budget else 0) * leaf.spend, variance, shares
        )
        rule = TargetRule(
            text, action, leaf.customers / tree.customers, gain, interval, regret, options
        )
        allocation = {
            name: share for name, share in zip(names, shares.tolist(), strict=True) if share
        }
        yield rule._replace(audience=choice.sizes[leaf], allocation=allocation) if budget else rule


class _Trial(NamedTuple):
    """A policy on held-out customers: what each says of its gain, and the actions that they get."""

    gains: HostArray
    shares: HostArray


def _tried(
    choice: Choice, codes: Sequence[HostArray], scores: Scores, rows: HostArray, into: _Trial
) -> None:
    for leaf, own in choice.tree.route(codes, rows):
        into.gains[own] = scores.of_policy(choice.shares[leaf], own)
        into.shares[:] += choice.shares[leaf] * len(own) / len(into.gains)


def _worth(trial: _Trial, other: _Trial, cost_sd: HostArray, unsteady: float = 0) -> Worth:
    """One policy's gain over another's."""
    gains = trial.gains - other.gains
    variance = (gains.var() + unsteady) / len(gains) + np.sum(
        ((trial.shares - other.shares) * cost_sd) ** 2
    )
    return Worth(float(gains.mean()), _interval(gains.mean(), variance))


def _require_enough(customers: Customers, arms: int) -> None:
    if np.bincount(customers.arm, minlength=arms).min() < _FEWEST_CUSTOMERS or (
        np.sum(customers.amount > 0) < _FEWEST_BUYERS * arms
    ):
        raise InputError(
            f"The test is too small to find rules from. That takes {_FEWEST_CUSTOMERS} customers in every "
            f"arm, and {_FEWEST_BUYERS * arms} buyers in all."
        )


def _in_order(customers: Customers) -> Customers:
    """In an order that depends only on what is known of them, so that the rows' order changes no rule."""
    key = np.zeros(len(customers.arm), np.uint64)
    for values in (*customers[:5], *customers.outlays.T, *customers.values, *customers.covariates):
        key = key * np.uint64(0x9E3779B97F4A7C15) + (values.astype(np.float32) + 0).view(np.uint32)
    return customers.where(np.argsort(key))


def _chosen(
    tree: Node, bins: Sequence[Bins], budget: float | None, sizes_of: Sizes
) -> tuple[Choice, list[Bins]]:
    """The simplest rules for a tree's actions, and the bins by which a list is to be read."""
    sizes = as_tested(tree, tree.customers) if budget is None else sizes_of(bins, tree)
    choice = simplest(choose(tree, sizes, budget))
    final = choice.tree.with_labels(bins)
    # A number that has turned out to be a label may have values in the list that are new.
    if budget is not None and any(new is not old for new, old in zip(final, bins, strict=True)):
        choice = choose(choice.tree, sizes_of(final, choice.tree), budget)
    return choice, final


def study(
    customers: Customers,
    campaign: Campaign,
    names: Sequence[str],
    budget: float | None,
    sizes_of: Sizes,
) -> Study:
    """`sizes_of` gives the audience's customers at each node of a tree, for a budget."""
    count, arms = len(customers.arm), len(names)
    _require_enough(customers, arms)
    bins = list(map(bins_of, customers.features, customers.values))
    codes = list(map(Bins.codes, bins, customers.values))
    if faults := list(leaks(customers, arms, bins, codes)):
        raise InputError(*faults)
    customers = _in_order(customers._replace(values=codes))
    codes = list(customers.values)
    folds, everyone = _FOLDS if count < _MANY else _FOLDS_OF_MANY, np.arange(count)

    def trial(*parts: tuple[Choice, HostArray]) -> _Trial:
        found = _Trial(np.zeros(count), np.zeros(arms))
        for choice, rows in parts:
            _tried(choice, codes, scores, rows, found)
        return found

    with (
        caller().progress("Finding rules", folds + 2) as advance,
        ThreadPoolExecutor(_THREADS) as pool,
    ):
        scores = scores_of(
            customers, campaign, bins, codes, smallest_rule(customers.amount > 0, arms)
        )
        advance(1)
        grow_on = partial(grow, bins, codes, scores, is_strict=budget is not None)
        root, grown = whole(scores, everyone), grow_on(everyone)
        tree = grown.tree if grown.evidence else root
        advance(1)
        choice, final_bins = _chosen(tree, bins, budget, sizes_of)
        audience = sum(choice.sizes.values())
        uniform = choose(root, {root: audience}, budget)
        fold = np.random.default_rng(1).permutation(count) % folds

        def without(held_out: int) -> tuple[Choice, HostArray]:
            own = grow_on(np.flatnonzero(fold != held_out)).tree
            advance(1)
            return choose(own, as_tested(own, audience), budget), np.flatnonzero(fold == held_out)

        for_all = trial((uniform, everyone))
        held_out = trial(*pool.map(without, range(folds))) if choice.tree.split else for_all

    unsteady = 0.0
    if held_out.gains.sum() <= for_all.gains.sum():
        choice, held_out = uniform, for_all
    else:
        # Where the folds' rules differ from the final ones, so does their worth.
        unsteady = np.var(held_out.gains - trial((choice, everyone)).gains)
    return Study(
        final_bins,
        choice,
        list(_rules(choice, final_bins, scores, names)),
        int(dearest(uniform.shares[root], root.spend)),
        _worth(held_out, _Trial(np.zeros(count), np.eye(arms)[0]), scores.cost_sd, unsteady),
        _worth(held_out, for_all, scores.cost_sd, unsteady),
        list(doubts(customers, bins, codes)),
    )

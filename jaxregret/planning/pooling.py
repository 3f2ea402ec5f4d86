"""Transition probabilities that differ between actions only as far as the log shows.

For a state `s`, an action `a` and a next state `k`:

    P[s, a] ~ Dirichlet(weight[s, a] * centre[s, a])
    centre[s, a, k] ∝ usual[s, k] * exp(strength[a] * promise[k])

`usual` is where a state leads under any action. `strength` lets an action be good in all states, so
that they pool their evidence. `weight` is how many steps that centre is worth against the pair's own.
Strengths and weights each have a spread and a share of exceptions. A Gibbs sampler draws all of
these, so the draws carry the doubt about them too. Waiting is no action like the others: as likely
as not it has a strength of its own, which is mostly lower.

The step for `usual` is that of Teh, Jordan, Beal and Blei, "Hierarchical Dirichlet Processes"
(2006), with the expected number of tables in place of a drawn one.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import digamma, gammaln, ndtr, softmax

from jaxregret.planning.mining import Edges, Steps, count_steps, pair_index

_WARM_UP, _FEWEST_SWEEPS, _DRAWS_A_SWEEP = 15, 25, 16
_TRACE = 1e-6  # Of a step, so that an outcome with a count of 0 stays possible.
# From a pair that stands alone to one that a million steps cannot tell from its centre.
_WEIGHTS = np.array([*2.0 ** np.arange(11), 4e3, 3e4, 1e6])
# Log odds of the most promising state against the least, up to 6 and finest near 0.
_STRENGTHS = np.sinh(np.linspace(-3.5, 3.5, 161)) * 6 / np.sinh(3.5)
_SPREADS = np.geomspace(0.01, 4, 12)  # The sd of ordinary actions' strengths.
# The priors of exceptions are set by judgement. `benchmarks/calibration/plans.py` checks them.
_EXCEPTIONAL_SPREAD = 1.2
_EXCEPTIONS = np.array([0.01, 0.05, 0.15])  # The possible shares of exceptional actions.
_EXCEPTIONAL_PAIRS = 0.04
_WAITING_DIFFERS, _WAITING_IS_WORSE = 0.5, 0.9


def _with_exceptions(ordinary: Any, exceptional: Any) -> Any:
    """`[priors, grid]`: each ordinary prior with each share of exceptions."""
    share = _EXCEPTIONS[:, None, None]
    return np.concatenate((1 - share) * ordinary + share * exceptional)


def _normal_strengths(sd: Any) -> Any:
    bounds = np.r_[-np.inf, (_STRENGTHS[1:] + _STRENGTHS[:-1]) / 2, np.inf]
    return np.diff(ndtr(bounds / sd))


_STRENGTH_PRIORS = _with_exceptions(
    _normal_strengths(_SPREADS[:, None]), _normal_strengths(_EXCEPTIONAL_SPREAD)
)
_OWN_STRENGTH = _normal_strengths(_EXCEPTIONAL_SPREAD) * (
    1 - (2 * _WAITING_IS_WORSE - 1) * np.sign(_STRENGTHS)
)
_WAITING_PRIORS = (1 - _WAITING_DIFFERS) * _STRENGTH_PRIORS + _WAITING_DIFFERS * _OWN_STRENGTH
# An exception has any weight up to the ordinary one. An action can be one, and so can a pair in it.
_SAME = np.eye(len(_WEIGHTS))
_LIGHTER = np.tri(len(_WEIGHTS)) / np.arange(1, len(_WEIGHTS) + 1)[:, None]
_WEIGHT_PRIORS = _with_exceptions(_SAME, _LIGHTER)
_PAIR_PRIORS = (1 - _EXCEPTIONAL_PAIRS) * _SAME + _EXCEPTIONAL_PAIRS * _LIGHTER


def _choose(rng: np.random.Generator, odds: Any) -> Any:
    """An index along the last axis, in proportion to `odds`."""
    total = np.cumsum(odds, axis=-1)
    return np.sum(total < rng.random((*odds.shape[:-1], 1)) * total[..., -1:], axis=-1)


def _floored_log(evidence: Any) -> Any:
    return np.log(np.maximum(evidence, np.finfo(float).tiny))


def _draw_on_grid(rng: np.random.Generator, log_likelihood: Any, priors: Any) -> Any:
    """Draw one of the `[priors, units or 1, grid]`, and then the place of each of the `[units, grid]`."""
    likelihood = softmax(log_likelihood, axis=1)
    evidence = _floored_log(np.einsum("ug,pug->pu", likelihood, priors)).sum(axis=1)
    return _choose(rng, likelihood * priors[_choose(rng, softmax(evidence))])


def _summing(group: Any) -> Any:
    """The matrix that adds up the rows of each group."""
    return sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group)))))


def _outcomes(edges: Edges) -> Edges:
    """Where each state can lead, with the prior of `usual`: one step, of which half stays put."""
    state, _, following = edges.steps
    twice = np.tile(state, 2)
    (outcomes, _), place = count_steps(
        Steps(twice, np.zeros_like(twice), np.concatenate([following, state]))
    )
    counts = edges.count + _TRACE
    shares = counts / np.bincount(state, counts)[state]
    return Edges(outcomes, np.bincount(place, np.tile(shares / 2, 2)))


def _possible(edges: Edges, outcomes: Steps) -> tuple[Edges, Any]:
    """Each pair with every outcome of its state, seen or not, and that outcome's index."""
    (pairs, _), _ = count_steps(edges.steps._replace(next=np.zeros_like(edges.steps.next)))
    first = np.searchsorted(outcomes.state, pairs.state)
    sizes = np.searchsorted(outcomes.state, pairs.state, side="right") - first
    pair = np.repeat(np.arange(len(sizes)), sizes)
    outcome = (first - np.cumsum(sizes) + sizes)[pair] + np.arange(len(pair))
    steps = Steps(pairs.state[pair], pairs.action[pair], outcomes.next[outcome])
    _, place = count_steps(Steps(*map(np.concatenate, zip(edges.steps, steps, strict=True))))
    return Edges(steps, np.bincount(place[: len(edges.count)], edges.count, len(pair))), outcome


class Sampler:
    """The Gibbs sampler. Its edges are `steps`, in the order of their `pair`.

    `promise` runs from 0 for the worst next state to 1 for the best. `idle` is the waiting action.
    """

    def __init__(
        self, rng: np.random.Generator, edges: Edges, promise: Any, idle: int | None = None
    ) -> None:
        self._rng, (outcomes, self._usual_prior) = rng, _outcomes(edges)
        (self.steps, self._count), self._outcome = _possible(edges, outcomes)
        self.pair = pair_index(self.steps)
        self._pairs = self.steps.only(np.flatnonzero(np.diff(self.pair, prepend=-1)))
        self._seen = np.flatnonzero(self._count)
        self._pair_count = np.bincount(self.pair, self._count)
        self._seen_by_pair = _summing(self.pair)[:, self._seen]
        self._by_action = _summing(self._pairs.action)
        is_idle = np.arange(self._by_action.shape[0])[:, None] == idle
        self._strength_priors = np.where(
            is_idle, _WAITING_PRIORS[:, None], _STRENGTH_PRIORS[:, None]
        )
        states, state_of_outcome = np.unique(outcomes.state, return_inverse=True)
        self._by_state = _summing(state_of_outcome)
        self._grid_place = self._pairs.action, np.searchsorted(states, self._pairs.state)
        self._promise = promise[self.steps.next]
        self._tilts = np.exp(promise[outcomes.next, None] * _STRENGTHS)

    def _strengths(self, tables: Any, usual: Any) -> Any:
        """Each action's place in `_STRENGTHS`."""
        log_divisors = np.log(self._by_state @ (usual[:, None] * self._tilts))
        in_state = np.zeros((self._by_action.shape[0], len(log_divisors)))
        in_state[self._grid_place] = np.bincount(self.pair, tables)
        gained = np.bincount(self.steps.action, tables * self._promise)[:, None] * _STRENGTHS
        return _draw_on_grid(self._rng, gained - in_state @ log_divisors, self._strength_priors)

    def _usual(self, tables: Any, usual: Any, tilt: Any) -> Any:
        """A gamma variable for each pair takes the place of the centre's divisor."""
        total = np.bincount(self.pair, usual[self._outcome] * tilt)
        exposure = self._rng.gamma(np.bincount(self.pair, tables)) / total
        counted = self._rng.gamma(self._usual_prior + np.bincount(self._outcome, tables))
        return counted / (1 + np.bincount(self._outcome, exposure[self.pair] * tilt))

    def _weights(self, centre: Any) -> Any:
        """Each pair's weight, by the Dirichlet-multinomial likelihood of its steps."""
        prior = centre[self._seen, None] * _WEIGHTS
        fit = self._seen_by_pair @ (gammaln(prior + self._count[self._seen, None]) - gammaln(prior))
        fit += gammaln(_WEIGHTS) - gammaln(_WEIGHTS + self._pair_count[:, None])
        likelihood = softmax(fit, axis=1)
        of_actions = self._by_action @ _floored_log(likelihood @ _PAIR_PRIORS.T)
        ordinary = _draw_on_grid(self._rng, of_actions, _WEIGHT_PRIORS[:, None])[self._pairs.action]
        return _WEIGHTS[_choose(self._rng, likelihood * _PAIR_PRIORS[ordinary])]

    def _sweeps(self) -> Iterator[Any]:
        """For ever, the parameters of each pair's Dirichlet posterior, given a draw of all else."""
        tables, count = self._count.copy(), self._count[self._seen]
        usual = self._usual_prior + np.bincount(self._outcome, tables)
        usual /= self._by_state.T @ (self._by_state @ usual)
        # The chain is slow to shift all strengths at once, so it starts with the median at 0.
        first = _STRENGTHS[self._strengths(tables, usual)]
        first -= np.quantile(first[np.unique(self._pairs.action)], 0.5, method="higher")
        tilt = np.exp(first[self.steps.action] * self._promise)
        while True:
            usual = self._usual(tables, usual, tilt)
            tilt = self._tilts[self._outcome, self._strengths(tables, usual)[self.steps.action]]
            odds = usual[self._outcome] * tilt
            centre = odds / np.bincount(self.pair, odds)[self.pair]
            prior = self._weights(centre)[self.pair] * centre
            # The steps of a pair that count as evidence about its centre.
            seen = prior[self._seen]
            tables[self._seen] = seen * (digamma(seen + count) - digamma(seen))
            yield prior + self._count

    def __call__(self, draws: int) -> tuple[Any, Any]:
        """The posterior's `[edges]` mean and `[edges, draws]` probabilities."""
        sweeps = max(draws // _DRAWS_A_SWEEP, _FEWEST_SWEEPS)
        parameters = np.column_stack(list(islice(self._sweeps(), _WARM_UP, _WARM_UP + sweeps)))
        by_pair = _summing(self.pair)
        gammas = self._rng.gamma(parameters[:, np.arange(draws) % sweeps])
        gammas /= (by_pair @ gammas)[self.pair]
        return np.mean(parameters / (by_pair @ parameters)[self.pair], axis=1), gammas

"""Whether more testing pays, and how much of it.

A rough gain shares the test among the arms. The model's own gain then corrects that, in a number
of steps that grows with the arms only where buyers are very few. Only a lift compiles anything.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache, partial
from statistics import fmean, stdev
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxregret.analysis.allocation import Sizes, at_all_scales, best_of, polish, search
from jaxregret.analysis.rough_gain import Gain, rough_gain
from jaxregret.batch.programs import compiled, register
from jaxregret.decision.boundary import on_the_host
from jaxregret.decision.drift import comparable_sizes
from jaxregret.decision.preposterior import future_means, net_value, value_of_sample
from jaxregret.decision.rehearsal import Account, accounts_of, simulated_gains
from jaxregret.decision.sampling import Draws, coupled_sample
from jaxregret.decision.stand_in import for_further_tests
from jaxregret.errors import InputError
from jaxregret.model.arrays import ArrayLike, HostArray
from jaxregret.model.conjugate import mean_conversion_rate, mean_revenue, update
from jaxregret.model.outcome import Sizing
from jaxregret.model.records import Campaign, Decision, Prior

_MOST_ARMS = 10
_FINEST_STEP = 0.02  # The value is so flat near its peak that this leaves 0.01% of it.
_FINEST_SIMULATED_STEP = 0.2  # Shorter ones would only follow the noise.
_HOPES, _FINEST_GUESS = (1.0, 3.0), 0.3  # Factors on the rough gain for the first guesses.
_FEW_BUYERS = 5  # With fewer in an arm, one sale decides too much for the rough gain to share out.
_SUM_ERROR = 5e-3  # The sum's error as a share of the test's gross value; see the tests.
_BINS, _BINS_REACH = 1024, 8.0  # They span 1,500 mean deviations on each side.
_TRIVIAL = 1e-4  # The share of the summed regrets that a test must earn.
_TRUTHS, _REPEATS = 4096, 32
_NOISY, _MORE_SEEDS = 0.03, 8  # A larger relative error asks for a search on more simulations.


def _program(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` as one compiled call from NumPy to NumPy, whose trace is kept for later runs."""
    name = f"sizing {function.__name__}"
    program = cache(lambda: compiled(lambda arguments: function(*arguments), name, "some"))

    def call(*arguments: Any) -> Any:
        with on_the_host():
            return jax.device_get(program()(arguments))

    return call


register(Account, Draws)


_accounts = _program(accounts_of)


@_program
def _truths(campaign: Campaign, seed: Array) -> tuple[Draws, list[Account]]:
    draws = coupled_sample(jax.random.key(2 * seed), campaign, num_samples=_TRUTHS)
    return draws, accounts_of(campaign)


@_program
def _simulated_gain(
    campaign: Campaign, best: Array, seed: Array, truths: Draws, customers: Array
) -> Array:
    return simulated_gains(jax.random.key(2 * seed + 1), campaign, best, truths, customers).mean()


class _Tests:
    """The further tests that one campaign could run. A design is their `[arms]` sizes."""

    def __init__(
        self, campaign: Campaign, decision: Decision, audience: float, worth: ArrayLike
    ) -> None:
        self._campaign, self.audience, self._worth = campaign, audience, np.asarray(worth)
        self._profit, self._best = decision.expected_profit, decision.best

    def _gains(self, gain: Gain, designs: HostArray) -> HostArray:
        return gain(comparable_sizes(self._campaign, self._profit, designs * self._worth).round())

    def values(self, gain: Gain, designs: HostArray, factor: float = 1.0) -> HostArray:
        """Each design's net value at `factor` times its gain. One arm alone is no test."""
        net = net_value(factor * self._gains(gain, designs), self._profit, designs, self.audience)
        return np.where(np.count_nonzero(designs, axis=1) > 1, net, 0)

    def best(self, rough: Gain, gain: Gain, finest: float) -> HostArray:
        """The design of the highest value under `gain`."""
        alone, audience = np.eye(len(self._profit)), self.audience
        every, best = alone.sum(axis=0), alone[self._best]
        pairs = best + np.delete(alone, self._best, 0)
        pair = pairs[rough(pairs * audience).argmax()]
        exactly = partial(self.values, gain)

        def guess(starts: HostArray, factor: float, finest: float) -> HostArray:
            roughly = partial(self.values, rough, factor=factor)
            return search(roughly, best_of(roughly, starts, audience), audience, finest)

        # Few buyers and exceptions make the rough gain too low, so it can miss a test that pays.
        starts = at_all_scales(np.vstack([every, pairs]), audience)
        guesses = [guess(starts, factor, _FINEST_GUESS) for factor in _HOPES]
        plain = at_all_scales(np.array([every, pair]), audience)
        start = best_of(exactly, [*guesses, *plain], audience)[None]
        ratio = self._gains(gain, start).item() / (self._gains(rough, start).item() or math.inf)
        sizes = best_of(exactly, [guess(start, ratio, _FINEST_STEP), *start], audience)
        groups = np.array([every, best, pair - best, every - pair], bool)
        return polish(exactly, sizes, groups, audience, finest)


def _each(gain: Callable[[HostArray], float]) -> Gain:
    """The gain of one design, for many, and worked out once for each."""

    @cache
    def known(sizes: Sizes) -> float:
        return gain(np.array(sizes))

    return lambda designs: np.array([known(tuple(sizes)) for sizes in designs])


def _binned_future(belief: Prior, customers: float) -> tuple[HostArray, HostArray]:
    """`future_means` in a tenth of the points, each the mean of its bin. Bins widen in the tails."""
    means, chances = future_means(belief, np.float64(customers))
    middle = np.sum(chances * means)
    spread = np.sum(chances * np.abs(means - middle)) + 1e-12 * middle
    place = np.clip(np.arcsinh((means - middle) / spread) / _BINS_REACH, -1, 1)
    bins = np.rint((place + 1) * (_BINS - 1) / 2).astype(int)
    held, sums = (np.bincount(bins, weights, _BINS) for weights in (chances, chances * means))
    return np.divide(sums, held, np.full(_BINS, middle), where=held > 1e-200), held


def _independent(
    tests: _Tests, campaign: Campaign, decision: Decision
) -> tuple[HostArray, float, float]:
    """The best design, its value, and that value's error."""
    post = update(campaign.arms, campaign.prior)
    rough = rough_gain([Account(1.0, post, mean_revenue(post), 0.0)], campaign)
    # A step of the search moves few arms, so the others' futures are known.
    gain = _each(partial(value_of_sample, campaign, future=cache(_binned_future)))
    sizes = tests.best(rough, gain, _FINEST_STEP)
    if sizes.any() and np.min(post.alpha + sizes * mean_conversion_rate(post)) < _FEW_BUYERS:
        # Whole buyers also make local peaks, so an even design is a second start.
        values, audience = partial(tests.values, gain), tests.audience
        even = best_of(values, at_all_scales(np.ones((1, len(sizes))), audience), audience)
        peaks = [search(values, start, audience, _FINEST_STEP) for start in (sizes, even)]
        sizes = best_of(values, peaks, audience)
    value = max(tests.values(_each(partial(value_of_sample, campaign)), sizes[None]).item(), 0)
    forgone = decision.expected_profit[decision.best] - decision.expected_profit
    return sizes, value, _SUM_ERROR * (value + forgone @ sizes) if value else 0.0


def _coupled(
    tests: _Tests, campaign: Campaign, decision: Decision
) -> tuple[HostArray, float, float]:
    """The same under a lift, by simulation."""
    truths = lru_cache(maxsize=1)(partial(_truths, campaign))

    def gain(seed: int) -> Gain:
        return _each(partial(_simulated_gain, campaign, decision.best, seed, truths(seed)[0]))

    def searched(seeds: range) -> tuple[HostArray, float, float]:
        rough, gains = rough_gain(truths(seeds[0])[1], campaign), list(map(gain, seeds))
        sizes = tests.best(
            rough, lambda sizes: np.mean([one(sizes) for one in gains], 0), _FINEST_SIMULATED_STEP
        )
        # The search favours lucky noise, so its winner is valued afresh.
        fresh = range(seeds.stop, seeds.stop + _REPEATS)
        values = [tests.values(gain(seed), sizes[None]).item() for seed in fresh]
        return sizes, fmean(values), stdev(values) / math.sqrt(_REPEATS)

    _, value, error = found = searched(range(1))
    return searched(range(_MORE_SEEDS)) if _NOISY * value < error < value / 2 else found


def _as_tested(campaign: Campaign, decision: Decision) -> Campaign:
    """Only margins and known costs per customer. A cost's sd changes no figure here."""
    if not campaign.has_offers:
        return campaign._replace(cost_sd=None, orders=None)
    if campaign.lift is None:
        revenue = mean_revenue(update(campaign.arms, campaign.prior))
    else:
        plain = Campaign(*campaign[:4], lift=campaign.lift)
        revenue = sum(account.chance * account.revenue for account in _accounts(plain))
    return for_further_tests(campaign, revenue, decision.expected_profit)


def gain_from(campaign: Campaign, decision: Decision, customers: HostArray) -> float:
    """What so many more customers at today's level would add to the best expected profit."""
    campaign = _as_tested(campaign, decision)
    if campaign.lift is None:
        return float(value_of_sample(campaign, customers))
    return fmean(
        _simulated_gain(campaign, decision.best, seed, _truths(campaign, seed)[0], customers)
        for seed in range(_MORE_SEEDS)
    )


def size_test(
    campaign: Campaign, decision: Decision, audience: float, worth: ArrayLike = 1
) -> Sizing:
    """The best further test for one NumPy campaign. Its customers come out of the audience.

    With covariates, each is `worth` more than one of the campaign's own.
    """
    if (arms := len(campaign.cost)) > _MOST_ARMS:
        raise InputError(f"A test can be sized for up to {_MOST_ARMS} arms, and this has {arms}.")
    campaign = _as_tested(campaign, decision)
    method = _independent if campaign.lift is None else _coupled
    sizes, value, error = method(_Tests(campaign, decision, audience, worth), campaign, decision)
    perfect = float(decision.regret[decision.best] * audience)
    if value <= max(2 * error, _TRIVIAL * decision.regret.sum() * audience):
        return Sizing(np.zeros(arms, np.int64), 0.0, float(error), perfect)
    return Sizing(sizes.astype(np.int64), min(value, perfect), float(error), perfect)

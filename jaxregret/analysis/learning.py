"""Priors learned by marginal likelihood: from past campaigns, or from a table's segments."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxregret.batch.campaigns import as_campaigns, take
from jaxregret.batch.devices import campaign_mesh, default_device_for, on_device
from jaxregret.batch.programs import compiled
from jaxregret.caller import meanwhile
from jaxregret.decision.evidence import log_evidence
from jaxregret.decision.lift import LOOSEST, log_moments, widest_sd
from jaxregret.errors import InputError
from jaxregret.model.arrays import AnyArray, ArrayLike, HostArray
from jaxregret.model.conjugate import is_possible, mean_price
from jaxregret.model.default_priors import price_shape
from jaxregret.model.records import USUAL_EXCEPTIONS, Arms, Lift, Prior
from jaxregret.model.spread import history_shape

FEWEST_CAMPAIGNS = 5
_BLOCK = 2048  # Campaigns in one compiled call, and in the sample that finds the neighbourhood.
_SMALL_BLOCK = 64  # For a table's segments, or a short history.
_MOST_STEPS, _MOST_HALVINGS = 200, 30
_SETTLED = 1e-3  # The log likelihood that a full step would still gain.
# Where every price is the same the likelihood grows without end, so two shapes have ceilings.
_LARGEST_PRICE_SHAPE, _LARGEST_RATE_SHAPE = 1e4, 1e6
# Where campaigns differ a hundredfold, the best fit would take an arm without buyers to be dead,
# and leave its price without a mean. These weights keep both open to the data.
_FEWEST_BUYERS, _LEAST_PRICE_WEIGHT = 0.5, 1.0
# Segments are picked for being different, so more of them are exceptions than campaigns are.
_SEGMENT_EXCEPTIONS = 0.2
# A weak normal prior around the first guess, in logs, keeps short histories finite.
_GUESS_SD = 3.0

_LBFGS = optax.scale_by_lbfgs(memory_size=15)


class _Usual(NamedTuple):
    """Each arm's odds of buying, mean price and price shape, around which a fit starts."""

    odds: AnyArray
    price: AnyArray
    shape: AnyArray


# From free parameters and usual figures to priors. They start with the five of `_priors`.
Model = Callable[[Array, _Usual], tuple[Prior, Lift]]


class _Block(NamedTuple):
    """Some campaigns with their weights. Only a fit's first block is `penalised`."""

    free: AnyArray
    guess: AnyArray
    usual: _Usual
    arms: Arms
    active: AnyArray | None
    weights: AnyArray
    penalised: AnyArray


class Learned(NamedTuple):
    """Priors for `decide`, and how the fit went."""

    prior: Prior
    lift: Lift
    converged: bool
    iterations: int


def _prior(buyers: Array, odds: Array, price_weight: Array, price: Array, shape: AnyArray) -> Prior:
    """Priors from their means, and the weight of each."""
    return Prior(buyers, buyers / odds, shape, price * price_weight / shape, 1 + price_weight)


def _priors(free: Array, usual: _Usual) -> tuple[Prior, Array]:
    """Priors and the lift's sd. `free` sets that sd, two weights, and factors on the usual figures."""
    buyers, weight, odds, price = jnp.exp(free[1:5])
    weight = _LEAST_PRICE_WEIGHT + 1 / (1 / weight + 1 / _LARGEST_RATE_SHAPE)
    fields = _prior(
        _FEWEST_BUYERS + buyers, odds * usual.odds, weight, price * usual.price, usual.shape
    )
    prior = Prior(*jnp.broadcast_arrays(*fields))
    return prior, LOOSEST * widest_sd(prior) * jax.nn.sigmoid(free[0])


def _history(free: Array, usual: _Usual) -> tuple[Prior, Lift]:
    """All arms share their priors, and the usual lift is free."""
    prior, sd = _priors(free, usual)
    return prior, Lift(free[5] * (jnp.arange(len(prior.alpha)) > 0), sd, USUAL_EXCEPTIONS)


def _segments(free: Array, usual: _Usual) -> tuple[Prior, Lift]:
    """The arms differ as they do in the whole table."""
    prior, sd = _priors(free, usual)
    level = log_moments(prior)[0]
    return prior, Lift(level - level[0], sd, _SEGMENT_EXCEPTIONS)


def _penalty(free: Array, guess: Array) -> Array:
    # Flat on the lift's sd itself, which keeps it off the boundary where a few campaigns put it.
    boundary = 2 * jnp.log(jnp.cosh(free[0] / 2))
    return jnp.sum(((free - guess)[1:] / _GUESS_SD) ** 2) / 2 + boundary


@cache
def _block_loss(model: Model, block: int) -> Callable[[_Block], Any]:
    """The program that gives each campaign's loss and slope, and the priors that `free` stands for."""

    def with_slope(given: _Block) -> Any:
        def share(
            free: Array, arms: Arms, active: Array | None, weight: Array
        ) -> tuple[Array, tuple[Prior, Lift]]:
            penalty = given.penalised / block * _penalty(free, given.guess)
            priors = model(free, given.usual)
            return penalty - weight * log_evidence(arms, *priors, active), priors

        # A sum over the campaigns within the derivative would double the program.
        each = jax.vmap(jax.value_and_grad(share, has_aux=True), (None, 0, 0, 0), ((0, None), 0))
        (values, priors), slopes = each(given.free, given.arms, given.active, given.weights)
        return values, slopes, priors

    return compiled(
        with_slope, f"loss {model.__name__}", "least" if block == _SMALL_BLOCK else "some"
    )


def _device(*, is_small: bool) -> Any:
    return default_device_for(campaign_mesh(None, is_small=is_small))


@cache
def _compiled_update() -> Callable[..., Any]:
    def update(arguments: Any) -> Any:
        direction, state = _LBFGS.update(*arguments)
        return direction, tuple(state)  # Registering Optax's type for export is up to its users.

    return compiled(update, "step", "least")


def _direction(slope: HostArray, state: Any, free: HostArray) -> tuple[HostArray, Any]:
    """Optax's step and its next state. So few numbers stay on the CPU."""
    with on_device(_device(is_small=True)):
        direction, fields = jax.device_get(_compiled_update()((slope, state, free)))
    return direction, state._make(fields)


def _fit(
    model: Model, guess: HostArray, usual: _Usual, arms: Arms, active: HostArray | None = None
) -> Learned:
    with on_device(_device(is_small=len(arms.customers) <= _BLOCK)):
        return _maximise(model, guess, usual, arms, active)


def _maximise(
    model: Model, guess: HostArray, usual: _Usual, arms: Arms, active: HostArray | None
) -> Learned:
    """L-BFGS on a random block of the campaigns, and then on all with the curvature it has learned."""
    total = len(arms.customers)
    block = _SMALL_BLOCK if total <= _SMALL_BLOCK else _BLOCK
    order = np.random.default_rng(0).permutation(total)

    def of_block(free: HostArray, start: int, count: int) -> Any:
        rows = np.arange(start, start + block)
        some, weights = take((arms, active), order[rows % total]), 1.0 * (rows < count)
        return _block_loss(model, block)(
            _Block(free, guess, usual, *some, weights, 1.0 * (start == 0))
        )

    def loss(free: HostArray, count: int) -> tuple[float, HostArray]:
        parts = jax.device_get([of_block(free, start, count) for start in range(0, count, block)])
        values, slopes, _ = zip(*parts, strict=True)
        return np.sum(values) / count, np.sum(slopes, axis=(0, 1)) / count

    free, steps, settled = guess, 0, False
    state = jax.tree.map(
        lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(_LBFGS.init, guess)
    )
    for count in sorted({min(total, _BLOCK), total}):
        if steps:
            state = state._replace(updates=loss(state.params, count)[1])
        # On a first run, the step compiles on the core that tracing the loss leaves idle.
        with meanwhile(partial(_direction, guess, state, free)):
            value, slope = loss(free, count)
        while steps < _MOST_STEPS:
            direction, advanced = _direction(slope, state, free)
            promised = slope @ direction
            # The first few steps have not yet learned the curvature that this test trusts.
            if settled := bool(0 <= promised * count < _SETTLED and steps >= len(guess)):
                break
            for length in 0.5 ** np.arange(_MOST_HALVINGS) * min(1, 2 / np.abs(direction).max()):
                trial = free - np.sign(promised) * length * direction
                new_value, new_slope = loss(trial, count)
                if new_value <= value - 1e-4 * length * abs(promised):
                    break
            else:
                settled = bool(abs(promised) * count < 100 * _SETTLED)
                break
            free, value, slope, state, steps = trial, new_value, new_slope, advanced, steps + 1
    *_, (prior, lift) = jax.device_get(of_block(free, 0, 0))
    return Learned(prior, lift, settled, steps)


def _with_uncertain_mean(
    lift: Lift, arms: Arms, shape: HostArray, is_real: HostArray | bool = True
) -> Lift:
    """Widen the lift by the error of its learned mean, which is large when campaigns are few."""
    rate = (arms.buyers.sum(axis=1, keepdims=True) + 0.5) / (
        arms.customers.sum(axis=1, keepdims=True) + 1
    )
    with np.errstate(divide="ignore"):
        noise = 2 * np.mean((1 - rate + 1 / shape) / (rate * arms.customers), axis=1, where=is_real)
    return lift._replace(
        sd=float(np.sqrt(lift.sd**2 + 1 / max(np.sum(1 / (lift.sd**2 + noise)), 0.1)))
    )


def fit_priors(arms: Arms, revenue_squares: ArrayLike | None = None) -> Learned:
    """Learn how campaigns differ from one another, and the usual size and spread of the lift.

    Args:
        arms: Past campaigns, each field `[campaigns, arms]`. An arm without customers is masked.
        revenue_squares: Each arm's sum of squared prices. With it `alpha_price` comes from the
            prices' spread, and without it from how the arms' mean prices differ. With too few
            campaigns for that, it is 1.

    Give the result to any deciding function as `prior=learned.prior, lift=learned.lift`.
    """
    arms = as_campaigns(arms, Prior(1, 1, 1, 1), np.zeros(np.shape(arms.buyers)[-1:]), 1).arms
    customers, buyers, revenue = arms
    if not is_possible(arms).all():
        raise InputError(
            "Every arm needs 0 <= buyers <= customers, and a finite revenue that is not negative "
            "and is 0 without buyers."
        )
    if (selling := int(np.sum(revenue.sum(axis=1) > 0))) < FEWEST_CAMPAIGNS:
        raise InputError(
            f"The history is too short to learn from: it has revenue in {selling} campaigns, "
            f"and it takes at least {FEWEST_CAMPAIGNS}."
        )
    squares = None if revenue_squares is None else np.asarray(revenue_squares, float)
    shape = min(history_shape(arms, squares)[0], _LARGEST_PRICE_SHAPE)
    odds = buyers.sum() / max(customers.sum() - buyers.sum(), 0.5)
    usual = _Usual(odds, revenue.sum() / buyers.sum(), np.full(buyers.shape[1], shape))
    guess = np.array([-1, *np.log([3, 10]), 0, 0, 0])
    # A campaign with fewer than two arms tells nothing of the lift, with a mask or without.
    is_real = (customers > 0) | (np.count_nonzero(customers, axis=1) < 2)[:, None]
    active = None if is_real.all() else 1.0 * is_real
    prior, lift, converged, steps = _fit(_history, guess, usual, arms, active)
    lift = Lift(float(lift.mean[1]), lift.sd, USUAL_EXCEPTIONS)
    lift = _with_uncertain_mean(lift, arms, prior.alpha_price, is_real)
    return Learned(Prior(*(float(field[0]) for field in prior)), lift, converged, steps)


def _like_with_like(arms: Arms) -> Arms:
    """The whole table, with the same mix of segments in every arm. Pooled arms differ by their mix.

    The weights are Mantel and Haenszel's: a segment counts by the harmonic mean of its arms' sizes.
    """
    customers = np.maximum(arms.customers, 1e-6)
    weights = 1 / np.mean(1 / customers, axis=1, keepdims=True) / customers
    return Arms(*(np.sum(weights * field, axis=0) for field in (customers, *arms[1:])))


def fit_segments(arms: Arms, revenue_squares: HostArray) -> Learned:
    """Priors by arm that let the segments of one test borrow from the whole, as far as they agree."""
    pooled, whole = Arms(*(field.sum(axis=0) for field in arms)), _like_with_like(arms)
    shape = price_shape(pooled, revenue_squares.sum(axis=0))
    typical = pooled.revenue.sum() / pooled.buyers.sum()
    odds = (whole.buyers + 0.5) / (whole.customers - whole.buyers + 0.5)
    usual = _Usual(odds, (np.maximum(whole.revenue, 0) + typical) / (whole.buyers + 1), shape)
    guess = np.array([-1, *np.log([10, 30]), 0, 0])
    prior, lift, converged, steps = _fit(_segments, guess, usual, arms)
    # No segment can be surer of an arm's level than the whole table is.
    buyers = 1 / (1 / prior.alpha + 1 / (pooled.buyers + 1))
    weight = 1 / (1 / (prior.rate_shape - 1) + 1 / (shape * (pooled.buyers + 1)))
    prior = _prior(buyers, prior.alpha / prior.beta, weight, mean_price(prior), shape)
    return Learned(prior, _with_uncertain_mean(lift, arms, shape), converged, steps)

"""From one integral to a whole `Decision`, in the same way for every method.

Regrets differ by expected profits, which have closed forms. A method has to find only the regret of
the best action.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxregret.decision import safety
from jaxregret.decision.arithmetic import pick
from jaxregret.decision.exceptions import exception
from jaxregret.decision.lift import Kernel, campaign_kernel
from jaxregret.decision.masks import filled, unless_masked
from jaxregret.decision.stand_in import Misfit, stand_in
from jaxregret.decision.validity import validity
from jaxregret.errors import InputError
from jaxregret.model.conjugate import mean_revenue, update
from jaxregret.model.records import Campaign, Cost, Decision, Prior, Status

_TIE = 2  # Profits this many roundings apart are equal.
_MIXTURE_ROUNDINGS = 8
_ROUNDINGS = 3  # What rounding the inputs and computing a mean can cost, in units of epsilon.
_LIFT_ROUNDINGS = 6  # The same where a mean is a sum over levels.
_ODDS_ROUNDINGS = 4000  # The log odds of an exception are a small difference of large terms.
_PEAK_ROUNDINGS = 3  # More for each unit of the root of a rate shape, whose density is that narrow.
_LOST = 0.01  # An error of the coupled mass beyond which it could be off by any factor.
_SURE = 400  # A chance of this many epsilons is lost in the quadrature's own rounding.
_ROUNDING_LIMIT = 0.05  # Past this share of the regrets, the dtype cannot tell the arms apart.
_SHARE_OF_MISFIT = 0.1


class Law(NamedTuple):
    """Revenue per customer: a Beta(a, b) variable over a Gamma(k) one, scaled to have this mean."""

    a: Array
    b: Array
    k: Array
    mean: Array


class Integrals(NamedTuple):
    """The best action's regret, each action's chance of being best, and their errors."""

    regret: Array
    prob_best: Array
    regret_error: Array
    prob_error: Array


class Tolerance(NamedTuple):
    """The errors above which a result is imprecise. The regret's is a share of all regrets."""

    regret: float | Array
    probability: float | Array


class Beliefs(NamedTuple):
    """The posterior, with money in `unit`s.

    `usual` is the arms' `Law` or, under a lift prior, what coupling makes of it. Where the lift has
    exceptions, the law `exceptional` holds instead with some `chance`. `mean` is in money itself.
    """

    unit: Array
    mean: Array
    usual: Any
    exceptional: Law | None = None
    chance: Any = None


def unit_of(campaign: Campaign) -> Array:
    """The money that the methods count as 1.

    Scaling all money scales the regret. With derivatives flowing through the unit that holds
    exactly, and a shared prior's derivative, a small difference between arms, survives float32.
    """
    return jnp.max(campaign.margin * mean_revenue(update(campaign.arms, campaign.prior)))


def beliefs_of(campaign: Campaign, couple: Callable[[Law, Kernel], Any]) -> Beliefs:
    """The posterior of the margin on each arm's revenue."""
    post = update(campaign.arms, campaign.prior)
    mean, unit = campaign.margin * mean_revenue(post), unit_of(campaign)

    def law(post: Prior, mean: Array) -> Law:
        return Law(post.alpha, post.beta, post.rate_shape, mean / unit)

    if campaign.lift is None:
        return Beliefs(unit, mean, law(post, mean))
    kernel = campaign_kernel(campaign)
    in_money = kernel
    if campaign.has_own_margins:  # The lift is one of revenue, which each margin shifts in logs.
        in_money = kernel._replace(offset=kernel.offset + jnp.log(campaign.margin))
    usual = couple(law(post, mean), in_money)
    if campaign.lift.exceptions is None:
        return Beliefs(unit, usual.mean * unit, usual)
    # A rule that has lost the mass would make an exception sure, and so hide its own error.
    is_lost = (usual.mass_error > _LOST) & (usual.log_mass < usual.tilted.rough_log_mass)
    log_mass = jnp.where(is_lost, usual.tilted.rough_log_mass, usual.log_mass)
    chance, loose = exception(campaign, kernel, log_mass)
    exceptional = law(loose, campaign.margin * mean_revenue(loose))
    mean = ((1 - chance) * usual.mean + chance * exceptional.mean) * unit
    return Beliefs(unit, mean, usual, exceptional, chance)


class Integrator(NamedTuple):
    """`couple` applies a lift prior. `integrate(belief, cost, best)` takes each of the `Beliefs`.

    A method that can take the usual and the exceptional belief in one pass has `integrate_both`.
    Methods see money in units of the highest mean, and costs less the lowest one.
    """

    couple: Callable[[Law, Kernel], Any]
    integrate: Callable[[Any, Cost, Array], Integrals]
    stand_in: Callable[[Campaign], tuple[Campaign, Misfit | None]] = stand_in
    integrate_both: Callable[[Any, Law, Cost, Array], tuple[Integrals, Integrals]] | None = None


def _integrate(method: Integrator, beliefs: Beliefs, cost: Cost, best: Array) -> Integrals:
    _, _, usual, exceptional, chance = beliefs
    if exceptional is None:
        return method.integrate(usual, cost, best)
    if method.integrate_both is None:
        one, other = (method.integrate(belief, cost, best) for belief in (usual, exceptional))
    else:
        one, other = method.integrate_both(usual, exceptional, cost, best)
    found = jax.tree.map(lambda one, other: (1 - chance) * one + chance * other, one, other)
    roundings = _ODDS_ROUNDINGS + _PEAK_ROUNDINGS * jnp.sqrt(lax.stop_gradient(exceptional.k).max())
    rounding = roundings * float(jnp.finfo(chance.dtype).eps)
    doubt = chance * (1 - chance) * (usual.mass_error + rounding)
    apart = jnp.abs(one.regret - other.regret) + jnp.ptp(usual.mean - exceptional.mean)
    return found._replace(
        regret_error=found.regret_error + doubt * apart, prob_error=found.prob_error + doubt
    )


def work_out(campaign: Campaign, method: Integrator) -> tuple[Decision, Integrals]:
    """A `filled` campaign's figures before they are judged, and the method's part, in money."""
    beliefs, cost = beliefs_of(campaign, method.couple), campaign.cost
    unit, mean = beliefs.unit, beliefs.mean
    profit = mean - cost
    rounding = float(jnp.finfo(cost.dtype).eps) * (mean + jnp.abs(cost))
    # A sum over levels carries more rounding than a closed form does.
    slack = _TIE * rounding * (1 if campaign.lift is None else _MIXTURE_ROUNDINGS)
    best = jnp.argmax(profit + slack >= jnp.max(profit)).astype(jnp.int32)
    cost_sd = None if campaign.cost_sd is None else campaign.cost_sd / unit
    costs: Cost = Cost(_surcharge(cost) / unit, cost_sd)
    found = _integrate(method, beliefs, costs, best)
    found = found._replace(regret=found.regret * unit, regret_error=found.regret_error * unit)
    if campaign.cost_sd is not None:
        rounding += float(jnp.finfo(cost.dtype).eps) * campaign.cost_sd
    roundings = _ROUNDINGS if campaign.lift is None else _LIFT_ROUNDINGS
    rounding_error = roundings * jnp.sum(unless_masked(campaign.active, rounding, 0))
    error = lax.stop_gradient(found.regret_error + rounding_error)
    prob_best = _clip(found.prob_best, 0, 1)
    least = _without_noise(found.regret, prob_best, cost, best, found.regret < error)
    regret = _clip(least + (pick(profit, best) - profit), 0, jnp.inf)
    return Decision(best, regret, prob_best, profit, error, validity(campaign)), found


def conclude(campaign: Campaign, method: Integrator, tolerance: Tolerance | None) -> Decision:
    """Decide by a method, and judge whether the result can be trusted."""
    if len(campaign.cost) < 2:
        raise InputError("A decision needs at least two arms.")
    real = filled(campaign)
    plain, misfit = method.stand_in(real) if real.has_offers else (real, None)
    decision, found = work_out(filled(plain) if real.has_offers else real, method)
    best, regret, prob_best, profit, error, status = decision
    masking = partial(unless_masked, campaign.active)
    total = jnp.sum(masking(regret, 0))
    precise = jnp.isfinite(total + jnp.sum(prob_best) + found.regret_error)
    # No finer grid would lessen this error, so it sets no status.
    unavoidable = None if misfit is None else misfit.error(masking(prob_best, 0))
    if tolerance is not None:
        if unavoidable is not None:
            tolerance = _beside(tolerance, unavoidable / total)
        precise &= found.regret_error <= tolerance.regret * total
        precise &= found.prob_error <= tolerance.probability
        precise &= error - found.regret_error <= _ROUNDING_LIMIT * total
    if unavoidable is not None:
        error += unavoidable
    if real.has_offers:
        status = jnp.where((own := validity(real)) == Status.OK.value, status, own)
    valid = status == Status.OK.value
    status = jnp.where(valid & ~precise, Status.IMPRECISE.value, status)
    figures = masking(regret, jnp.inf), masking(prob_best, 0), masking(profit, -jnp.inf), error
    regret, prob_best, profit, error = (jnp.where(valid, figure, jnp.nan) for figure in figures)
    return Decision(jnp.where(valid, best, -1), regret, prob_best, profit, error, status)


def _beside(tolerance: Tolerance, unavoidable: Array) -> Tolerance:
    """A grid need not be much finer than a stand-in, whose error is this share of the regrets."""
    enough = jnp.fmin(unavoidable * _SHARE_OF_MISFIT, safety.LARGEST_ESTIMATE)
    return Tolerance(*(jnp.maximum(limit, enough) for limit in tolerance))


def _without_noise(
    least: Array, prob_best: Array, cost: Array, best: Array, is_nil: Array
) -> Array:
    """Where one action is all but sure, only the costs' derivatives stand out from the rounding."""
    sure = is_nil & (jnp.max(prob_best) > 1 - _SURE * float(jnp.finfo(cost.dtype).eps))
    step = cost - lax.stop_gradient(cost)
    by_cost = jnp.sum(lax.stop_gradient(prob_best) * (pick(step, best) - step))
    return jnp.where(sure, lax.stop_gradient(least) + by_cost, least)


def with_trust(decision: Decision[Array]) -> tuple[Decision[Array], Array]:
    """A decision as `boundary.guarded` takes it."""
    return decision, decision.status == Status.OK.value


def _surcharge(cost: Array) -> Array:
    """Each cost less the lowest. Equal costs give exactly 0, even after a fused multiply-add."""
    extra = cost - pick(cost, jnp.argmin(cost))
    return jnp.where(cost == jnp.min(cost), extra - lax.stop_gradient(extra), extra)


def _clip(x: Array, low: float, high: float) -> Array:
    """Clip away rounding noise, and leave the derivative as it is."""
    return x + lax.stop_gradient(jnp.clip(x, low, high) - x)

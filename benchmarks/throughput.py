"""`decide_batch` and `sensitivity_batch` on every kind of campaign, beside a NumPy script."""

from functools import partial

import jax
import numpy as np

import jaxregret as jr
from benchmarks.campaigns import Kind, inputs, simulate
from benchmarks.timing import duration, race, seconds
from jaxregret.batch.campaigns import take
from jaxregret.decision.exceptions import exception
from jaxregret.decision.lift import campaign_kernel
from jaxregret.model.conjugate import update

DRAWS = 1_000_000
ROWS = {
    "2 arms": (Kind(2), 200_000),
    "3 arms": (Kind(3), 100_000),
    "5 arms": (Kind(5), 60_000),
    "20 arms": (Kind(20), 15_000),
    "A lift": (Kind(lift=True), 10_000),
    "A lift as `priors` learns it": (Kind(lift=True, exceptions=0.1), 10_000),
    "An uncertain cost": (Kind(uncertain=True), 25_000),
    "3 arms and a lift": (Kind(3, lift=True), 6_000),
    "A lift and an uncertain cost": (Kind(lift=True, uncertain=True), 1_500),
}


def numpy_script(campaign, accounts, rng):
    """Draws from each account's independent arms, weighted by its kernel if it has one."""
    regret = 0
    for chance, (a, b, shape, scale, k), kernel in accounts:
        size = DRAWS, len(a)
        revenue = rng.beta(a, b, size) * shape * scale / rng.standard_gamma(k, size)
        profit, weights = revenue - campaign.cost, None
        if campaign.cost_sd is not None:
            profit -= campaign.cost_sd * rng.standard_normal(size)
        if kernel is not None:
            spread = len(a) * np.var(np.log(revenue) - kernel.offset, axis=1) / kernel.variance
            weights = np.exp((spread.min() - spread) / 2)
        losses = profit.max(axis=1, keepdims=True) - profit
        regret += chance * np.average(losses, axis=0, weights=weights)
    return regret


def accounts_of(campaign):
    """Each account's chance, beliefs and kernel. The script is given these, and is not timed for them."""
    post = update(campaign.arms, campaign.prior)
    if campaign.lift is None:
        return [(1, post, None)]
    with jax.enable_x64(True):
        kernel = jax.device_get(jax.jit(campaign_kernel)(campaign))
        if campaign.lift.exceptions is None:
            return [(1, post, kernel)]
        chance, loose = jax.device_get(jax.jit(exception)(campaign, kernel))
    return [(1 - chance, post, kernel), (chance, loose, None)]


def tables(data):
    rng, rows = np.random.default_rng(0), []
    plain = simulate(*ROWS["2 arms"])
    for name, (kind, count) in ROWS.items():
        campaigns = simulate(kind, count)
        unit, deciding, differentiating = race(
            partial(jr.decide_batch, **inputs(plain)),
            partial(jr.decide_batch, **inputs(campaigns)),
            partial(jr.sensitivity_batch, **inputs(campaigns)),
        ) / [len(plain.cost), count, count]
        one = take(campaigns, 0)
        script = seconds(partial(numpy_script, one, accounts_of(one), rng), rounds=1)
        ratios = f"{deciding / unit:.3g}", f"{differentiating / deciding:.1f}"
        rows.append((name, duration(deciding), *ratios, duration(script)))
    header = "Campaigns", "`decide_batch`", "Over 2 arms", "`sensitivity_batch` over that"
    yield (*header, "NumPy script, 1e6 draws"), rows

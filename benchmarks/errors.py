"""Fit the factors in `decision/safety.py`, on simulated campaigns.

An error estimate is linear in those factors, so a linear program finds the least ones with which
every estimate is `ROOM` times the true error. The truth is the general method at a finer resolution,
which the tests hold against the independent solver.
"""

from unittest.mock import patch

import jax
import numpy as np
from scipy.optimize import linprog

import jaxregret as jr
from benchmarks.campaigns import Kind, inputs, simulate
from jaxregret.batch.chunks import Chunk
from jaxregret.batch.devices import campaign_mesh, map_campaigns
from jaxregret.decision import safety
from jaxregret.decision.resolutions import method_at
from jaxregret.decision.verdict import work_out

ROOM = 2
# An estimate above this sends a campaign to the next resolution, so it need not be right.
USEFUL = safety.LARGEST_ESTIMATE
ROUNDING = 1e-13  # Of a chance.
# The factors in use, none, and each alone.
TRIED = np.vstack([safety.FACTORS, np.zeros(len(safety.FACTORS)), np.eye(len(safety.FACTORS))])
COUNTS = {
    Kind(2): 30_000,
    Kind(3): 10_000,
    Kind(5): 3_000,
    Kind(20): 300,
    Kind(2, uncertain=True): 1_500,
    Kind(3, uncertain=True): 400,
    Kind(2, lift=True): 2_500,
    Kind(2, lift=True, exceptions=0.1): 600,
    Kind(4, lift=True): 400,
    Kind(2, lift=True, uncertain=True): 60,
}
SINGLE = {
    "2 arms": (Kind(2), 40_000),
    "5 arms": (Kind(5), 15_000),
    "An uncertain cost": (Kind(2, uncertain=True), 5_000),
    "A lift with exceptions": (Kind(2, lift=True, exceptions=0.1), 20_000),
}


def _figures(campaign, resolution):
    """The regrets and chances, and their errors' estimates with each row of `TRIED` as the factors."""

    def with_factors(factors):
        with patch.object(safety, "FACTORS", safety.Factors(*factors)):
            decision, found = work_out(campaign, method_at(resolution))
        return decision.regret, decision.prob_best, decision.error, found.prob_error

    regret, chances, *estimates = jax.vmap(with_factors)(TRIED)
    return regret[0], chances[0], *estimates


def figures(campaigns, resolution):
    return map_campaigns(_figures, resolution, campaigns, Chunk(4, 5), campaign_mesh(None))


def measure(campaigns, resolution, truth):
    """The errors beyond the truth's own, and each one's estimate as `fixed + signs @ factors`."""
    (regret, chances, *doubts), found = truth, figures(campaigns, resolution)
    total = regret.sum(axis=1)
    errors = np.r_[
        (np.abs(found[0] - regret).max(axis=1) - doubts[0][:, 0]) / total,
        np.abs(found[1] - chances).max(axis=1) - doubts[1][:, 0] - ROUNDING,
    ]
    estimates = np.r_[found[2] / total[:, None], found[3]]
    # A campaign counts if it could be accepted, which takes both of its estimates.
    useful = np.tile((estimates[:, 0] < USEFUL).reshape(2, -1).all(axis=0), 2)
    # The panels' chances have a loose tolerance, and an estimate without a factor to fit.
    useful[len(total) :] &= resolution != "standard"
    estimates = estimates[useful]
    return errors[useful], estimates[:, 1], estimates[:, 2:] - estimates[:, 1:2]


def fit(errors, fixed, signs):
    """The least factors that leave the room, each measured against the one in use."""
    short = ROOM * errors > fixed
    shares = signs[short] * safety.FACTORS / (ROOM * errors - fixed)[short, None]
    found = linprog(np.ones(len(safety.FACTORS)), A_ub=-shares, b_ub=-np.ones(len(shares)))
    return found.x * safety.FACTORS


def in_float32():
    """How `decide_batch` with `dtype="float32"` keeps to its `error`, against float64."""
    for seed, (name, (kind, count)) in enumerate(SINGLE.items(), 100):
        given = inputs(simulate(kind, count, awkward=True, seed=seed))
        truth, found = (jr.decide_batch(**given, dtype=dtype) for dtype in ("float64", "float32"))
        answered = (truth.status == jr.Status.OK) & (found.status == jr.Status.OK)
        error = np.abs(found.regret - truth.regret).max(axis=1) - truth.error
        ratio, share = (error / found.error)[answered], (error / truth.regret.sum(axis=1))[answered]
        over = f"{np.sum(ratio > 1)} of {answered.sum():,}"
        yield name, over, f"{ratio.max():.2f}", f"{share.max():.1e}"


def tables(data):
    measured = {resolution: [] for resolution in ("fast", "medium", "standard")}
    for seed, (kind, count) in enumerate(COUNTS.items()):
        campaigns = simulate(kind, count, awkward=True, seed=seed)
        truth = figures(campaigns, "fine")
        for resolution, parts in measured.items():
            parts.append(measure(campaigns, resolution, truth))
        jax.clear_caches()
    rows, everything = [], []
    for resolution, parts in measured.items():
        errors, fixed, signs = map(np.concatenate, zip(*parts, strict=True))
        worst = np.max(errors / (fixed + signs @ safety.FACTORS))
        rows.append((f"`{resolution}`", f"{len(errors):,}", f"{worst:.2f}"))
        everything += parts
    yield ("Resolution", "Estimates", "Largest error over its estimate"), rows
    fitted = fit(*map(np.concatenate, zip(*everything, strict=True)))
    yield (
        ("Factor", "In use", "Fitted"),
        [
            (f"`{name}`", f"{used:g}", f"{least:.2g}")
            for name, used, least in zip(
                safety.Factors._fields, safety.FACTORS, fitted, strict=True
            )
        ],
    )
    header = "In float32", "Errors above their estimate", "The largest over it"
    yield (*header, "The largest share of the regrets"), list(in_float32())

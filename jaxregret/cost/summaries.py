"""What is reported of a fitted cost model, as plain values."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import jax
import numpy as np

from jaxregret.cost.forecaster import Forecaster, Total
from jaxregret.cost.prediction import Forecast, NormalMixture

_BANDS = (0, 0.25, 0.5, 0.75, 0.9, 1)  # Quantiles of the predicted cost.
_MOST_CUSTOMERS = 10**15
_NOISE_WORDS = {
    0.0: "constant",
    0.5: "grows with the square root of the mean",
    1.0: "grows with the mean",
}

_summary, _below = jax.jit(NormalMixture.summary), jax.jit(NormalMixture.below)


def _estimate(found: Forecast) -> dict[str, Any]:
    mean, sd, lower, upper = map(float, found)
    return {"mean": mean, "sd": sd, "interval": [lower, upper]}


def parameters(model: Forecaster, names: Sequence[str], level: float) -> dict[str, Any]:
    """The model's form, its coefficients and its noise. `names` are the features'."""
    bent = list(dict.fromkeys(names[term.feature] for term in model.terms if term.knot is not None))
    labels = [
        "intercept",
        *(
            f"{term.name} (column)" if term.name == "intercept" else term.name
            for term in model.terms
        ),
    ]
    estimates = (_estimate(Forecast(*row)) for row in zip(*model.coefficients(level), strict=True))
    return {
        "model": {
            "mean": "piecewise linear" if bent else "linear",
            "bends": bent,
            "noise": _NOISE_WORDS[model.noise_power],
        },
        "coefficients": dict(zip(labels, estimates, strict=True)),
        "sigma": _estimate(model.sigma(level)),
    }


def holdout(found: Forecast, actual: Any, training_mean: float) -> dict[str, Any]:
    """How forecasts did on rows that the fit never saw."""
    slack = 1e-9 * np.abs(actual).max()
    covered = (actual >= found.lower - slack) & (actual <= found.upper + slack)
    order = np.argsort(found.mean, kind="stable")
    bands = (
        order[round(low * len(order)) : round(high * len(order))] for low, high in pairwise(_BANDS)
    )
    return {
        "rows": len(actual),
        "mae": float(np.mean(np.abs(actual - found.mean))),
        "mae_of_mean": float(np.mean(np.abs(actual - training_mean))),
        "coverage": float(covered.mean()),
        "coverage_by_band": [
            {
                "forecast": [float(found.mean[band[0]]), float(found.mean[band[-1]])],
                "rows": len(band),
                "coverage": float(covered[band].mean()),
            }
            for band in bands
            if len(band)
        ],
    }


def budget(model: Forecaster, total: Total, level: float, limit: float | None) -> dict[str, Any]:
    """The total's estimate and, with a limit, the chance of exceeding it and the customers it pays for."""
    found = _estimate(_summary(model.law(total), level))
    found = (
        {"rows": int(total.rows)}
        | found
        | {"interval": model.floored(np.array(found["interval"])).tolist()}
    )
    if limit is None:
        return found

    def affordable(customers: int) -> bool:
        return bool(_below(model.law(total.scaled(customers / total.rows)), limit) >= level)

    low, high = 0, _MOST_CUSTOMERS
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if affordable(middle) else (low, middle)
    exceeding = float(np.clip(1 - _below(model.law(total), limit), 0, 1))
    return found | {
        "limit": limit,
        "prob_exceeding": exceeding,
        "customers_paid_for": low if high < _MOST_CUSTOMERS else None,
    }


def average_cost(
    model: Forecaster, total: Total, baseline: Total | None = None
) -> dict[str, float]:
    """The cost per customer over an audience, less that of a baseline.

    The uncertainty is the average's, not one customer's. The baseline is only a sample of what
    customers do without the campaign, so its sampling error counts too.
    """

    def per_row(total: Total, sign: int) -> Total:
        share = sign / total.rows
        return Total(
            sign,
            share * total.terms,
            share**2 * total.noise,
            share**2 * total.extra,
            share * total.mean,
        )

    average = per_row(total, 1)
    if baseline is not None:
        average = Total(
            *(own + other for own, other in zip(average, per_row(baseline, -1), strict=True))
        )
        spread = max(baseline.squares / baseline.rows - (baseline.mean / baseline.rows) ** 2, 0)
        average = average._replace(extra=average.extra + spread / baseline.rows)
    law = model.law(average)
    return {
        "mean": float(average.mean),
        "sd": math.sqrt(np.sum(law.weight * (law.sd**2 + (law.mean - average.mean) ** 2))),
    }

"""What is inferred from totals, where the truth is known: strata, and the prices' spread."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.calibration import defaults as calibration
from jaxregret.model import spread, strata
from jaxregret.model.records import Arms


@pytest.mark.parametrize("freedom", [1, 2, 7, 300])
def test_the_chi_squared_tail(freedom):
    for statistic in (0.3, freedom, 3 * freedom):
        expected = stats.chi2.sf(statistic, freedom)
        assert strata.chi_squared_tail(statistic, freedom) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("daily", [3, 300])
def test_a_steady_split_seldom_looks_changed(daily):
    rng = np.random.default_rng(0)
    chances = [
        strata.same_split(rng.poisson([daily * 0.1, daily * 0.9], (60, 2))) for _ in range(1000)
    ]
    assert np.mean(np.less(chances, 0.05)) < 0.06


@pytest.mark.parametrize("scenario", calibration.STRATA)
def test_intervals_hold_where_the_split_changed(scenario):
    assert 0.86 <= calibration.coverage_with_strata(scenario, trials=1500) <= 0.97


@pytest.mark.parametrize("shape", [0.65, 4])
@pytest.mark.parametrize("price_lift_sd", [0, 0.1])
def test_a_history_without_squares_shows_the_prices_shape(shape, price_lift_sd):
    rng = np.random.default_rng(0)
    buyers = rng.poisson(rng.lognormal(3.5, 1, (1500, 1)), (1500, 2))
    prices = rng.lognormal(4, 0.5, (1500, 1)) * rng.lognormal(0, price_lift_sd, (1500, 2))
    arms = Arms(50 * buyers, buyers, rng.gamma(shape * buyers) * prices / shape)
    found, note = spread.history_shape(arms, None)
    assert (found, "estimated" in note) == (pytest.approx(shape, rel=0.2), True)
    found, note = spread.history_shape(Arms(*(field[:8] for field in arms)), None)
    assert (found, "assumed" in note) == (1, True)

"""The delay's posterior inside users' programs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxregret as jr

WINDOW, SIZE = 30, 20_000


def expected_daily(days, size=SIZE, means=(8, 3)):
    """Exponential delays without noise. In both arms 3% buy at 50 within the window."""
    shares = np.diff(-np.exp(-np.arange(WINDOW + 1) / np.array(means)[:, None]))
    buyers = size * 0.03 * shares / shares.sum(axis=1, keepdims=True)
    is_reached = np.arange(WINDOW) < days
    return jr.Arms(
        np.full((2, WINDOW), size) * is_reached, buyers * is_reached, 50 * buyers * is_reached
    )


def forecast(daily):
    return jr.delay_posterior(daily, WINDOW, alpha_price=2)


def test_the_forecast_closes_in_on_the_truth_and_ends_in_the_plain_totals():
    days = (7, 14, 21, 30)
    found = jax.vmap(forecast)(jr.Arms(*np.stack([expected_daily(day) for day in days], axis=1)))
    found = jax.device_get(found)
    mean, sd = found.revenue[..., -1], found.revenue_sd[..., -1]
    assert np.all(np.abs(mean - 1.5) < 1.5 * sd)
    assert np.all(np.diff(sd, axis=0) < 0)
    assert_allclose(
        [field[-1] for field in found.arms], [[SIZE] * 2, [600] * 2, [30_000] * 2], rtol=1e-4
    )
    so_far = [expected_daily(day).revenue.sum(axis=1) / SIZE for day in days]
    assert_allclose(found.share_observed * mean, so_far, rtol=1e-4)
    # The arms that go to `decide` have that mean and that sd, by the model's own formula.
    customers, buyers, revenue = found.arms
    assert_allclose(revenue / customers, mean, rtol=1e-4)
    assert_allclose(mean * np.sqrt(1.5 / buyers - 1 / customers), sd, rtol=1e-3)


def test_strict_promotion_changes_nothing():
    daily = jr.Arms(jnp.full((2, 3), 1000), jnp.full((2, 3), 9), jnp.full((2, 3), 90.0))
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        strict = forecast(daily)
    assert_allclose(strict.arms, forecast(daily).arms, rtol=1e-5)


def test_float32_keeps_its_digits_for_millions_of_customers():
    daily = expected_daily(10, size=5e6)
    with jax.enable_x64(True):
        exact = jax.device_get(forecast(daily))
    found = forecast(daily)
    assert found.revenue.dtype == np.float32
    assert_allclose(found.arms, exact.arms, rtol=0.02)
    assert_allclose(found.revenue, exact.revenue, rtol=2e-3)


@pytest.mark.usefixtures("x64")
def test_the_gradient_is_that_of_finite_differences_also_with_empty_days():
    daily = expected_daily(7)
    daily.buyers[0, 3] = 0

    @jax.jit
    @jax.value_and_grad
    def size_and_revenue(buyers):
        return jnp.log(
            jnp.array(forecast(jr.Arms(daily.customers, buyers, 50 * buyers)).arms)
        ).sum()

    step = 1e-4 * np.random.default_rng(0).random((2, WINDOW)) * (daily.buyers > 0)
    (_, slope), (high, _), (low, _) = (
        jax.device_get(size_and_revenue(daily.buyers + by)) for by in (0, step, -step)
    )
    assert np.isfinite(slope).all()
    assert_allclose(np.sum(slope * step), (high - low) / 2, rtol=1e-5)


def test_an_arm_without_a_sale_has_had_part_of_its_chance_and_bad_data_is_nan():
    customers, buyers, revenue = expected_daily(7)
    found = forecast(jr.Arms(customers, buyers * [[0], [1]], revenue * [[0], [1]]))
    assert_allclose(found.arms.customers[0], SIZE * found.share_observed[1], rtol=1e-5)
    quiet = forecast(jr.Arms(customers, 0 * buyers, 0 * revenue))
    assert_allclose(quiet.arms.customers, SIZE * 7 / WINDOW, rtol=1e-5)
    for bad in (jr.Arms(customers, -buyers, revenue), jr.Arms(customers[:, ::-1], buyers, revenue)):
        assert np.isnan(forecast(bad).arms).all()
    with pytest.raises(jr.InputError, match=r"\[arms, days\]"):
        forecast(jr.Arms(customers[0], buyers[0], revenue[0]))
    with pytest.raises(jr.InputError, match="static int"):
        jr.delay_posterior(expected_daily(7), 7.5)

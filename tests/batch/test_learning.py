import numpy as np
import optax
import pytest
from jax import export

import jaxregret as jr
from benchmarks.calibration import learned, segments
from jaxregret.analysis.learning import _compiled_update


@pytest.fixture
def unpadded(monkeypatch):
    """For hundreds of fits, two thirds of whose work would go into rows without weight."""
    monkeypatch.setattr("jaxregret.analysis.learning._SMALL_BLOCK", segments.COUNT)


def test_learned_priors_cut_the_realised_regret_by_a_quarter():
    assert learned.regret_cut(seed=0, trials=100_000) >= 0.25


def test_both_levels_are_recovered_beyond_one_block():
    rng, count = np.random.default_rng(0), 3000
    customers = np.full((count, 2), 20_000)
    rate = rng.beta(5, 300, (count, 1)) * np.exp(np.outer(rng.normal(0.08, 0.12, count), [0, 1]))
    buyers = rng.binomial(customers, rate)
    revenue = rng.gamma(3 * buyers) * 20
    found = jr.fit_priors(
        jr.Arms(customers, buyers, revenue),
        revenue**2 / buyers * (1 + (buyers - 1) / (3 * buyers + 1)),
    )
    assert found.converged
    assert found.lift[:2] == pytest.approx((0.08, 0.12), abs=0.012)
    assert found.prior.alpha_price == pytest.approx(3, rel=0.02)
    assert found.prior.alpha / (found.prior.alpha + found.prior.beta) == pytest.approx(
        5 / 305, rel=0.1
    )


@pytest.mark.parametrize(("lift_sd", "most"), [(0, 0.5), (0.5, 1)])
def test_borrowing_earns_more_than_deciding_each_segment_alone(unpadded, lift_sd, most):
    assert segments.regret_ratio(*segments.UNEVEN, lift_sd, tables=60) < most


@pytest.mark.parametrize("name", segments.SPECIAL)
def test_a_special_segment_keeps_its_own_gain(unpadded, name):
    # Twice the standard error below the benchmark's target of 85%.
    assert segments.special_coverage(name, tables=50) >= 0.75


def test_holdouts_of_different_sizes_make_no_gain(unpadded):
    assert abs(segments.gain_without_effect(20, 2000, tables=60)) < 0.1


def test_breakthroughs_are_covered():
    assert learned.coverage_after(0.05, 1, histories=1) >= 0.85


@pytest.mark.parametrize("kind", ["history", "segments"])
def test_prices_far_apart_and_campaigns_without_buyers_get_an_answer(kind):
    assert segments.answered(kind, tables=2) == 1


def test_upworthys_winners_deliver_what_they_promise(public_data):
    assert learned.upworthy_ratio(public_data, splits=1) == pytest.approx(1, abs=0.15)


def test_a_fit_works_where_the_user_has_registered_optaxs_state_for_export():
    export.register_namedtuple_serialization(optax.ScaleByLBFGSState, serialized_name="own")
    _compiled_update.cache_clear()
    buyers = np.random.default_rng(0).binomial(5000, 0.02, (20, 2))
    assert jr.fit_priors(jr.Arms(np.full((20, 2), 5000), buyers, 60 * buyers)).converged


def test_an_arm_without_customers_changes_no_learned_prior():
    rng = np.random.default_rng(0)
    rates = rng.beta(8, 400, (40, 1)) * np.exp(rng.normal([0, 0.1], 0.07, (40, 2)))
    buyers = rng.binomial(9000, rates)
    arms = jr.Arms(np.full((40, 2), 9000), buyers, rng.gamma(2 * buyers) * 30)
    plain = jr.fit_priors(arms)
    padded = jr.fit_priors(jr.Arms(*(np.pad(field, ((0, 0), (0, 1))) for field in arms)))
    assert [*padded.prior, *padded.lift] == pytest.approx([*plain.prior, *plain.lift], rel=1e-4)


def test_a_short_or_invalid_history_is_refused():
    with pytest.raises(ValueError, match="too short"):
        jr.fit_priors(jr.Arms(*np.ones((3, 4, 2))))
    with pytest.raises(ValueError, match="buyers <= customers"):
        jr.fit_priors(jr.Arms(np.ones((9, 2)), np.full((9, 2), 2), np.ones((9, 2))))

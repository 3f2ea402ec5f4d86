import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxregret as jr
from benchmarks.calibration import defaults as calibration
from jaxregret.analysis import checks


def test_the_pooled_recipe():
    rng = np.random.default_rng(0)
    arm = rng.choice(["b", "Control", "a"], 300_000)
    revenue = (rng.random(300_000) < 0.05) * rng.gamma(3, 20, 300_000)
    names, arms, prior = jr.summarize(arm, revenue)
    prices = revenue[revenue > 0]
    rate = len(prices) / len(revenue)
    assert names == ("Control", "a", "b")
    assert_allclose(arms.revenue, [revenue[arm == name].sum() for name in names])
    assert_allclose(
        [prior.alpha, prior.beta, prior.beta_price],
        np.outer([1, (1 - rate) / rate, prices.mean()], np.ones(3)),
    )
    assert_allclose(prior.alpha_price, prices.mean() ** 2 / prices.var(), rtol=0.06)
    assert_allclose(prior.rate_shape, 1 + prior.alpha_price)

    in_cents = jr.summarize(arm, 100 * revenue).prior
    assert_allclose(in_cents._replace(beta_price=in_cents.beta_price / 100), prior)


@pytest.mark.parametrize(
    "revenue",
    [[0, 0, 0, 0, 9, 0], [9, 0, 9, 9, 9, 0], [9, 9, 9, 9, 9, 9], [9, -4, np.nan, 5, 0, 7]],
    ids=["one buyer", "one price", "all buy", "refund and blank"],
)
def test_odd_tables_get_a_finite_decision(revenue):
    _, arms, prior = jr.summarize([0, 0, 0, 1, 1, 1], revenue)
    decision = jr.decide_batch(
        jr.Arms(*(f[None] for f in arms)), jr.Prior(*(f[None] for f in prior)), [0, 0]
    )
    assert decision.status == 0
    assert 0 < decision.regret.min() < 9


@pytest.mark.parametrize(
    ("arm", "revenue", "message"),
    [
        (["a", "b"], [0, 0], "Nobody bought"),
        (["a", None], [1, 0], "missing"),
        (["a", "b"], [5, -1], "Refunds exceed sales in the arm 'b'"),
        (["a", "b"], [1], "shapes"),
        (["red", "blue"], [1, 0], 'control=. The candidates are "blue", "red"'),
        (["a", "b", "NULL"], [1, 0, 0], "missing values, as in row 3"),
        (["a", "b"] * 50, [9] * 100, "orders only"),
    ],
)
def test_tables_that_cannot_be_summarized(arm, revenue, message):
    with pytest.raises(ValueError, match=message):
        jr.summarize(arm, revenue)


def test_labels_follow_the_commands_rules():
    arm = ["Mens E-Mail", "No E-Mail", "mens e-mail ", "Mens E-Mail", "No E-Mail"]
    names, arms, _ = jr.summarize(arm, [5, 0, 7, 0, 3])
    assert (names, arms.revenue.tolist()) == (("No E-Mail", "Mens E-Mail"), [3, 12])
    sizes = {"no e-mail": 40, "Mens E-Mail": 50}
    assert jr.summarize(arm, [5] * 5, customers=sizes).arms.customers.tolist() == [40, 50]


@pytest.mark.parametrize("scenario", calibration.SIMULATED)
def test_the_90_percent_interval_covers_the_true_gain(scenario):
    assert 0.86 <= calibration.simulated_coverage(scenario, trials=1500) <= 0.97


def test_a_few_wild_prices_seldom_make_the_answer_falsely_sure():
    assert calibration.falsely_sure(trials=1500) <= 0.09


@pytest.mark.parametrize("name", calibration.PUBLIC)
@pytest.mark.parametrize("share", [0.5, 0.1])
def test_a_a_splits_of_real_tests(public_data, name, share):
    assert (
        0.86
        <= calibration.split_coverage(calibration.amounts(public_data, name), share, trials=1000)
        <= 0.97
    )


@pytest.mark.parametrize("arms", [2, 3, 4, 7])
def test_the_split_alarm_uses_the_chi_squared_law(arms):
    from scipy import stats

    customers = np.full(arms, 1000.0) + np.eye(arms)[0] * 250
    [check] = checks.split(customers, np.ones(arms))
    tests = float(f"{1 / stats.chisquare(customers).pvalue:.1g}")
    assert f"once in {tests:,.0f} tests" in check.message

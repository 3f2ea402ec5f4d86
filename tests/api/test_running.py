"""A running test in every command."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxregret as jr
from tests.conftest import ROOT

pd = pytest.importorskip("pandas")
pytest.importorskip("duckdb")

from tests.files.running import by_day, shop, summed_over_days  # noqa: E402

pytestmark = pytest.mark.usefixtures("small_tables")

ASSIGNED, ORDERS = (ROOT / "examples" / f"{name}.csv" for name in ("assigned", "orders"))


def test_the_command_and_python_agree_and_only_a_default_window_is_checked(run):
    result = jr.analyze(pd.read_csv(ASSIGNED), orders=pd.read_csv(ORDERS), window=30)
    found = run(ASSIGNED, "--orders", ORDERS, "--window", 30, "--details").json
    assert found["regret"] == pytest.approx(dict(result.regret))
    assert found["waiting"] == pytest.approx(result.wait()._asdict())
    assert (found["window"], found["checks"], len(found["by_day"])) == (30, [], 10)
    default = jr.analyze(ASSIGNED, orders=ORDERS)
    assert [check for check, _ in default.checks] == ["timing", "shrinking_gain"]
    assert default.wait() is None
    assert default.size(1000).verdict == "wait"


def test_the_gain_by_day_is_that_of_each_shorter_window():
    people, orders = shop(count=4000)
    days = jr.analyze(people, orders=orders, window=14, margin=0.5, cost=0.2).to_dict()["by_day"]
    for day in (2, 7, 14):
        paid = by_day(people, orders, day)
        means, variances = zip(
            *(summed_over_days(paid[people.arm == arm]) for arm in ("control", "mail")), strict=True
        )
        low, high = days[day - 1]["gain_interval"]["mail"]
        assert days[day - 1]["gain"]["mail"] == pytest.approx(0.5 * (means[1] - means[0]) - 0.2)
        assert high - low == pytest.approx(1.96 * np.sqrt(sum(variances)), rel=0.08)


def test_the_jax_function_gives_the_commands_forecast():
    people, orders = shop(1, count=4000)
    orders = orders.drop_duplicates("user_id").assign(total=40)
    paid = [by_day(people, orders, 16)[people.arm == arm] for arm in ("control", "mail")]
    daily = np.array(
        [[np.sum(~np.isnan(own), 0), np.nansum(own, 0) / 40, np.nansum(own, 0)] for own in paid]
    )
    delay = jr.delay_posterior(jr.Arms(*np.moveaxis(daily, 1, 0)), 30, alpha_price=1e6)
    found = jr.analyze(people, orders=orders, window=30).to_dict()["share_observed"]
    assert_allclose(list(found.values()), delay.share_observed, rtol=0.01)


def test_the_regret_at_the_end_is_what_simulating_the_wait_gives():
    """Normal beliefs: the mean moves by the variance that waiting removes."""
    people, orders = shop(2, count=6000, days=11)
    result = jr.analyze(people, orders=orders, window=10)
    paid = [by_day(people, orders, 10, days=11)[people.arm == arm] for arm in ("control", "mail")]
    now = sum(summed_over_days(own)[1] for own in paid)
    at_end = sum(own[~np.isnan(own[:, -1])].sum(axis=1).var() / len(own) for own in paid)
    rng = np.random.default_rng(0)
    seen = result.expected_gain["mail"] + rng.normal(0, np.sqrt(now - at_end), 200_000)
    truth = seen + rng.normal(0, np.sqrt(at_end), len(seen))
    waiting = result.wait(1000)
    assert waiting.regret_at_end / 1000 == pytest.approx(
        np.mean(np.abs(truth) * (truth * seen < 0)), rel=0.2
    )
    assert waiting.regret_now > waiting.regret_after_week >= waiting.regret_at_end
    assert (waiting.verdict, waiting.days_left) == ("wait", 8)
    assert jr.analyze(people, orders=orders, window=10, cost=50).wait().verdict == "act"
    assert jr.analyze(people, orders=orders, cost=50).wait() is None  # Nobody chose that window.
    assert jr.analyze(people, orders=orders, window=2).wait() is None


def test_waiting_under_a_vague_lift_is_worth_what_it_is_without_one():
    people, orders = shop(2, count=6000, days=11)
    prior = jr.Prior(1, 4, 1.5, 100, 3)
    plain, coupled = (
        jr.analyze(people, orders=orders, window=10, priors=priors).wait()
        for priors in (prior, jr.Learned(prior, jr.Lift(0, 5, 0), True, 0))
    )
    assert_allclose(coupled[2:], plain[2:], rtol=0.05)


def test_sweeps_sizes_segments_and_the_report_take_it_all(tmp_path):
    people, orders = shop(3, count=4000, earlier=60)
    people["week"] = people.assigned_at.dt.day // 7
    options = {"orders": orders, "window": 30, "covariate": "score", "strata": "week"}
    result = jr.analyze(people, **options)
    [row] = jr.analyze_sweep(people, {"cost:mail": [0]}, **options).to_dicts()
    assert row["regret_mail"] == pytest.approx(result.regret["mail"], rel=1e-5)
    sized = result.size(10_000)
    assert sized.waiting == result.wait(10_000)
    assert sized.verdict != "act"
    assert sized.value_of_perfect_information == pytest.approx(sized.waiting.regret_now)

    segments = jr.analyze(people, by="region", **options)
    assert "Each segment is decided alone, as their forecasts" in " ".join(segments.notes)
    assert segments.whole.regret == pytest.approx(dict(result.regret))
    page = segments.report(tmp_path / "page.html").read_text()
    assert all(
        words in page
        for words in ("Revenue over time", ">forecast<", "Wait if you can", "Allowing for")
    )


def test_a_further_customer_is_worth_more_with_covariates():
    rng = np.random.default_rng(0)
    score = rng.integers(0, 2, 4000)
    table = pd.DataFrame({"arm": ["control", "mail"] * 2000, "score": score})
    table["revenue"] = 10.0 * (rng.random(4000) < 0.02 + 0.7 * score)
    sizes = []
    for options in ({}, {"covariate": "score"}):
        tie = jr.analyze(table, **options).expected_gain["mail"]
        costs = {"mail": max(tie, 0), "control": max(-tie, 0)}
        sizes.append(jr.analyze(table, cost=costs, **options).size(1e6))
    # At a tie the problem is the same, in units of the noise that is left.
    assert sizes[1].more_customers["mail"] == pytest.approx(
        sizes[0].more_customers["mail"], rel=0.15
    )
    assert sizes[1].value_of_test < 0.8 * sizes[0].value_of_test

"""Earlier spend, and columns that were fixed before the test."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

pd = pytest.importorskip("pandas")
pytest.importorskip("duckdb")

from tests.files.reading import questions, read  # noqa: E402
from tests.files.running import START, estimates, shop  # noqa: E402

pytestmark = pytest.mark.usefixtures("small_tables")


def customers(seed=0, count=3000):
    """Revenue rises with a score and in the north."""
    rng = np.random.default_rng(seed)
    score, is_north = rng.integers(0, 10, count), rng.random(count) < 0.4
    return pd.DataFrame(
        {
            "arm": rng.choice(["control", "mail"], count, p=[0.3, 0.7]),
            "score": score,
            "region": np.where(is_north, "north", "south"),
            "revenue": 10.0 * rng.poisson(0.02 * score**2 + 0.6 * is_north),
        }
    )


def by_least_squares(table, *columns):
    """Each arm's adjusted mean and its variance, from a regression with an intercept for each."""
    arms = pd.get_dummies(table.arm).to_numpy(float)
    design = np.column_stack([arms, *(column - column.mean() for column in columns)])
    fit = np.linalg.lstsq(design, table.revenue)[0]
    return fit[:2], (table.revenue - design @ fit) ** 2 @ arms / arms.sum(axis=0) ** 2


def test_numbers_and_categories_give_the_regressions_answer():
    table = customers()
    mean, variance = by_least_squares(table, table.score, 1.0 * (table.region == "north"))
    found = estimates(table, covariate=["score", "region"])
    assert_allclose(found[0], mean, rtol=2e-4)
    assert_allclose(found[1], variance, rtol=0.01)
    worth = len(table) * (estimates(table)[1].sum() / variance.sum() - 1)
    narrowing = read(table, covariate=["score", "region"]).narrowing
    assert narrowing.used == ["score", "region"]
    assert narrowing.more_customers == pytest.approx(worth, rel=0.03)


@pytest.mark.parametrize(
    "form",
    [
        lambda score: (1000.5 * score).map("{:.2f} €".format).str.replace(".", ","),
        lambda score: (START - pd.to_timedelta(40 * score, "D")).dt.strftime("%d.%m.%Y"),
        lambda score: (1.5 * score).map("{:.1f}%".format),
        lambda score: (1.5 * score).map("{:.2E}".format),
    ],
    ids=["money", "dates", "percentages", "exponents"],
)
def test_a_column_is_read_as_people_write_it(form, write):
    table = customers(1)
    path = write(
        table.assign(score=form(table.score)).to_csv(index=False, sep=";", float_format="%g"),
        "t.csv",
    )
    assert_allclose(
        estimates(path, covariate="score"), estimates(table, covariate="score"), rtol=1e-5
    )


def test_durations_and_flags_that_are_blank_for_no():
    table = customers(1)
    durations = table.assign(score=pd.to_timedelta(table.score, "D"))
    assert_allclose(
        estimates(durations, covariate="score"), estimates(table, covariate="score"), rtol=1e-5
    )
    flags = table.assign(region=table.region.where(table.region == "north"))
    assert_allclose(
        estimates(flags, covariate="region"), estimates(table, covariate="region"), rtol=1e-5
    )


def test_gaps_and_one_huge_value_do_no_harm():
    table = customers(2)
    clean, plain = estimates(table, covariate="score"), estimates(table)
    huge = table.assign(score=table.score.mask(table.index == 0, 1e12))
    assert_allclose(estimates(huge, covariate="score"), clean, rtol=0.01)
    gaps = table.assign(score=table.score.astype(str).mask(table.index % 3 == 0, "unknown"))
    variance = estimates(gaps, covariate="score")[1]
    assert_allclose(variance, (2 * clean[1] + plain[1]) / 3, rtol=0.04)


def test_a_value_that_only_buyers_have_does_not_hide_the_effect():
    table = customers(3)
    table.loc[(table.arm == "control") & (table.index % 6 == 0), "revenue"] = 0
    noise = np.random.default_rng(0).choice(["a", "b", "c"], len(table))
    table["size"] = pd.Series(noise).mask(table.revenue == 0)
    assert_allclose(estimates(table, covariate="size")[0], estimates(table)[0], rtol=0.01)


def test_a_useless_column_leaves_the_totals():
    table = customers(4).assign(same=7, noise=np.random.default_rng(0).random(3000))
    observed = read(table, covariate=["same", "noise"])
    assert np.array_equal(observed.arms, read(table).arms)
    assert '"same" sets too few' in " ".join(observed.notes)
    assert 'Nothing is gained from "noise"' in " ".join(observed.notes)


def test_an_outcome_is_refused_and_a_rare_value_in_a_small_arm_is_not():
    table = customers(5)
    table["opened"] = (table.arm == "mail") & (table.index % 10 == 0)
    assert "likely an outcome" in questions(table, covariate="opened")[0]
    table["known"] = table.score.where(table.arm == "mail")
    assert "missing far more often" in questions(table, covariate="known")[0]
    assert "is read as the revenue" in questions(table, covariate="revenue")[0]
    table["arm"] = np.where(table.index < 30, "control", "mail")
    table["score"] = np.where(table.index == 0, 9000, table.index % 40 == 39)
    assert read(table, covariate="score", control="control").real.customers.tolist() == [[30, 2970]]


def test_other_faults_beside_covariates():
    people, orders = shop()
    assert (
        "only buyers have it" in questions(people, orders=orders.assign(age=3), covariate="age")[0]
    )
    undated = people.assign(
        assigned_at=people.assigned_at.astype(str).mask(people.index == 5, "soon 2026")
    )
    assert "cannot be read as a date" in questions(undated, orders=orders, covariate="score")[0]
    sizes = {"control": 900, "mail": 900}
    assert (
        "a row for every customer"
        in questions(people.merge(orders), customers=sizes, covariate="score")[0]
    )


def test_earlier_spend_narrows_by_default_whatever_one_order_was():
    people, orders = shop(1, count=3000, entry_days=1, earlier=120)
    plain = estimates(people, orders=orders[orders.ordered_at >= START])
    assert np.array_equal(estimates(people, orders=orders, covariate=""), plain)
    found = estimates(people, orders=orders)
    assert np.all(found[1] < 0.6 * plain[1])
    whale = orders[orders.ordered_at < START].head(1).assign(total=10**9)
    assert_allclose(estimates(people, orders=pd.concat([orders, whale])), found, rtol=0.02)


def test_earlier_spend_that_tells_of_the_outcome_is_not_used():
    people, orders = shop(2, count=3000, entry_days=1, earlier=120)
    is_early = orders.ordered_at < START
    plain = estimates(people, orders=orders[~is_early])
    of_buyers = orders[orders.user_id.isin(orders.user_id[~is_early])]
    assert np.array_equal(estimates(people, orders=of_buyers), plain)
    one_sided = orders[~is_early | orders.user_id.isin(people.user_id[people.arm == "mail"])]
    assert np.array_equal(estimates(people, orders=one_sided), plain)
    assert read(people, orders=one_sided).differed_before


def test_a_changed_split_is_no_imbalance():
    people, orders = shop(3, count=4000, earlier=60)
    people["week"] = (people.assigned_at - START).dt.days // 5
    people = people[(people.week == 1) | (people.arm == "control") | (people.user_id % 4 == 0)]
    people = people.assign(score=people.score + 3 * people.week)
    options = {"orders": orders, "window": 30, "strata": "week"}
    assert read(people, covariate="score", **options).narrowing.used == ["earlier spend", "score"]

"""Discounts, vouchers and cost columns, from every kind of input to every output."""

import json

import numpy as np
import pytest

import jaxregret as jr
from tests.conftest import ROOT

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.usefixtures("small_tables")

MAILING = ROOT / "examples" / "mailing.csv"
TOTALS = [{"buyers": 156, "revenue": 11229.69}, {"buyers": 387, "revenue": 30245.22}]
PRIOR = {"alpha": 1, "beta": 20, "alpha_price": 4, "beta_price": 75}
PAIR = PRIOR | {"n_control": 5992, "n_test": 6008, "unit_cost": 0.2, "margin": 0.4}
PAIR |= {"conversions_control": TOTALS[0], "conversions_test": TOTALS[1]}
COLUMNS = {"margin": 0.4, "cost": 0.7, "cost_column": {"voucher": 1, "unsubscribed": 20}}


def test_an_offer_is_the_same_in_options_json_and_a_batch(run, write):
    expected = run(write(PAIR), "--margin", "send=25%", "--order-cost", 5).json["regret"]
    named = [
        {"name": "dont_send", "n": 5992, "conversions": TOTALS[0]},
        {
            "name": "send",
            "n": 6008,
            "conversions": TOTALS[1],
            "cost": 0.2,
            "margin": "25%",
            "order_cost": 5,
        },
    ]
    for given in (
        PAIR | {"margin_test": 0.25, "order_cost": 5},
        PAIR | {"margin_test": 0.25, "order_cost_test": 5},
        PRIOR | {"arms": named, "margin": 0.4},
    ):
        assert run(write(given)).json["regret"] == pytest.approx(expected)
    row = {key: value for key, value in PAIR.items() if "conversions" not in key}
    row |= {
        f"{key}_{side}": own[key]
        for side, own in zip(("control", "test"), TOTALS, strict=True)
        for key in own
    }
    table = pd.DataFrame([row | {"margin_test": "25%", "order_cost": 5}, row])
    offer, plain = run("batch", write(table.to_csv(index=False), "batch.csv")).rows
    assert offer["regret_send"] == pytest.approx(expected["send"])
    assert plain["regret_dont_send"] == pytest.approx(run(write(PAIR)).json["regret"]["dont_send"])
    assert run(write(PAIR | {"order_cost": 1, "order_cost_test": 2})).refused("same input")


def test_a_margin_for_one_arm_alone_is_flagged(run, write):
    lacking = {key: value for key, value in PAIR.items() if key != "margin"}
    assert (
        'all revenue of "dont_send" counts as profit'
        in run(write(lacking), "--margin", "send=0.25").err
    )
    assert "counts as profit" not in run(write(PAIR), "--margin", "send=0.25").err


def test_every_break_even_figure_is_where_its_sweep_ties():
    money = COLUMNS | {"margin": {"": 0.4, "letter": 0.42}, "order_cost": 1}
    result = jr.analyze(MAILING, **money)
    found = result.to_dict()
    ties = {
        "margin:letter": found["break_even_margin"]["letter"],
        "order_cost:letter": found["break_even_order_cost"]["letter"],
        "cost_column:unsubscribed": found["break_even_cost_column"]["unsubscribed"]["letter"],
    }
    slopes = found["sensitivity"]["letter"]
    for (name, tie), now, slope in zip(
        ties.items(),
        (0.42, 1, 20),
        (
            slopes["own_margin"]["letter"],
            slopes["order_cost"]["letter"],
            slopes["cost_column"]["unsubscribed"],
        ),
        strict=True,
    ):
        tied, lower, higher = result.sweep({name: [tie, now * 0.9999, now * 1.0001]}).to_dicts()
        assert tied["gain_letter"] == pytest.approx(0, abs=1e-9)
        assert (higher["regret_letter"] - lower["regret_letter"]) / (2e-4 * now) == pytest.approx(
            slope, rel=1e-3
        )
    [kept] = result.sweep({"margin": [0.3]}).to_dicts()
    moved = jr.analyze(MAILING, **money | {"margin": {"": 0.3, "letter": 0.32}})
    assert kept["gain_letter"] == pytest.approx(moved.expected_gain["letter"])


def test_a_sweep_of_the_margin_names_the_arm_whose_discount_is_too_deep():
    result = jr.analyze(MAILING, **COLUMNS | {"margin": {"": 0.4, "letter": 0.25}, "order_cost": 1})
    low, high = result.sweep({"margin": [0.1, 0.2]}).to_dicts()
    assert '"letter" has a discount of 15%' in low["status"]
    assert high["status"] == "ok"


def test_cost_columns_give_the_interval_of_each_customers_own_profit():
    table = pd.read_csv(MAILING)
    profit = (0.4 * table.spend - table.voucher - 200 * table.unsubscribed).groupby(table.group)
    result = jr.analyze(table, margin=0.4, cost_column={"voucher": 1, "unsubscribed": 200})
    gain, sd = profit.mean().diff().iloc[1], np.hypot(*profit.sem())
    assert result.gain_interval["letter"] == pytest.approx(
        (gain - 1.96 * sd, gain + 1.96 * sd), abs=0.05 * sd
    )


def test_a_column_that_is_a_share_of_revenue_is_a_margin_even_beyond_the_whole_margin():
    table = pd.read_csv(MAILING).assign(
        off=lambda table: 0.2 * table.spend * (table.group == "letter")
    )
    by_column = jr.analyze(table, margin=0.4, cost=0.2, cost_column="off")
    by_margin = jr.analyze(table, margin={"": 0.4, "letter": 0.2}, cost=0.2)
    assert by_column.regret == pytest.approx(by_margin.regret, rel=1e-5)
    losing = jr.analyze(table, margin=0.1, cost_column="off")
    assert losing.expected_gain["letter"] == pytest.approx(
        -0.1 * (30245 / 6008 + 11230 / 5992), rel=0.01
    )


def test_each_of_a_buyers_orders_bears_the_cost():
    table = pd.read_csv(MAILING)
    halves = (
        table.assign(spend=table.spend * 0.3),
        table[table.spend > 0].assign(spend=table.spend * 0.7),
    )
    twice = jr.analyze(pd.concat(halves), margin=0.4, order_cost=5, cost=0.3)
    assert twice.regret == pytest.approx(
        jr.analyze(table, margin=0.4, order_cost=10, cost=0.3).regret
    )
    assert twice.metrics["letter"].order_value.value == pytest.approx(30245.22 / 387 / 2)


def test_with_one_price_a_voucher_is_a_margin_for_a_further_test_too(run, write):
    path = write(json.dumps(PAIR | {"alpha_price": 1e6, "beta_price": 75, "unit_cost": 0.55}))
    price = 30245.22 / 387
    voucher, margin = (
        run("size", path, "--audience", 1e6, *flags).json
        for flags in (("--order-cost", 0.15 * price), ("--margin", "send=0.25"))
    )
    assert voucher["verdict"] == "test_more"
    assert voucher["value_of_test"] == pytest.approx(margin["value_of_test"], rel=0.005)

"""Batches, logs and cost tables with the habits of a spreadsheet or a join."""

import numpy as np
import pytest

import jaxregret as jr
from jaxregret.files.tables.subtotals import first_subtotal
from tests.conftest import ROOT

pd = pytest.importorskip("pandas")
pytest.importorskip("duckdb")
pytestmark = pytest.mark.usefixtures("small_tables")

PLAN = {"goal": "buyer", "cost": 1, "threshold": 0.3, "max_steps": 2}


def example(name):
    return pd.read_csv(ROOT / "examples" / f"{name}.csv")


def with_sum(table, rows):
    """The table with a row after its first `rows` that adds those up."""
    total = table.head(rows).sum(numeric_only=True).to_frame().T
    return pd.concat([table.head(rows), total, table.iloc[rows:]])


def test_a_margin_is_not_taken_for_100_percent():
    table = example("campaigns").head(3)
    gross = table.assign(**{"Gross Margin": 0.3})
    with pytest.raises(jr.InputError, match='Rename it to "margin"'):
        jr.analyze_batch(gross)
    assert jr.analyze_batch(gross, margin=0.3).unanswered == 0
    gaps = table.assign(margin=[0.3, None, 0.3])
    statuses = [row["status"] for row in jr.analyze_batch(gaps).to_dicts()]
    assert statuses[::2] == ["ok", "ok"]
    assert "margin is empty" in statuses[1]
    filled, whole = jr.analyze_batch(gaps, set={"margin": 0.3}), jr.analyze_batch(table, margin=0.3)
    assert filled.to_dicts() == whole.to_dicts()


def test_a_cost_in_cents_is_not_taken_for_whole_money():
    table = example("campaigns").head(2)
    assert jr.analyze_batch(table.assign(unit_cost="2¢")).unanswered == 2
    with pytest.raises(jr.InputError, match="in cents"):
        jr.analyze_batch(table.rename(columns={"unit_cost": "Unit cost (¢)"}))


def test_a_subtotal_gets_no_budget():
    table = with_sum(example("campaigns").head(4).assign(audience=1000), 2)
    with pytest.raises(jr.InputError, match="Row 3 adds up"):
        jr.analyze_batch(table, budget=100)
    with pytest.raises(jr.InputError, match="Row 3 adds up"):
        jr.analyze_batch(table.drop(columns=table.filter(like="revenue")), budget=100, price=50)


def test_small_figures_of_both_signs_hold_no_subtotal():
    assert first_subtotal([np.random.default_rng(0).integers(-2, 3, 5000) * 1.0], fewest=20) is None


@pytest.mark.parametrize(
    ("history", "new", "message"),
    [
        (lambda table: with_sum(table, 300), lambda table: table, "Row 301 .* adds up"),
        (lambda table: table, lambda table: with_sum(table, 800), "Row 801 .* adds up"),
        (lambda table: table.assign(cost=-table.cost), lambda table: table, "minus sign"),
        (lambda table: table, lambda table: table.replace({"tickets": 0}, np.nan), 'in "tickets"'),
    ],
)
def test_cost_tables_that_would_misstate_a_budget(history, new, message):
    costs = example("costs")
    with pytest.raises(jr.InputError, match=message):
        jr.forecast_cost(history(costs), predict=new(costs), budget=1000)


def test_a_history_may_have_different_numbers_of_arms():
    def arm(row, side):
        sold = {key: row[f"{key}_{side}"] for key in ("buyers", "revenue", "revenue_squares")}
        return {"name": side, "n": row[f"n_{side}"], "conversions": sold}

    table, unused = example("campaigns"), {"name": "unused", "n": 0, "conversions": []}
    history = [
        {"arms": [arm(row, "control"), arm(row, "test"), *[unused] * (at % 2)]}
        for at, row in enumerate(table.to_dict("records"))
    ]
    assert jr.learn_priors(history).lift == pytest.approx(jr.learn_priors(table).lift, rel=1e-4)


def test_a_summed_up_log_gives_the_plans_of_its_steps():
    steps = example("log")[["state", "action", "next_state"]]
    summed, truth = jr.plan(steps.value_counts().reset_index(), **PLAN), jr.plan(steps, **PLAN)
    for state, plan in truth.plans.items():
        assert summed.plans[state].actions == plan.actions
        assert summed.plans[state].success == pytest.approx(plan.success, abs=0.005)


def test_a_summed_up_log_without_steps(write):
    for rows in ("", "lead,mail,buyer,0\n"):
        with pytest.raises(jr.InputError, match="no step"):
            jr.plan(write(f"state,action,next_state,count\n{rows}", "log.csv"), **PLAN)


def test_a_state_that_may_be_the_one_after_the_action():
    log = example("log").rename(columns={"state": "previous_state", "next_state": "state"})
    with pytest.raises(jr.InputError, match="state='previous_state' and next_state='state'"):
        jr.plan(log, **PLAN)
    converted = log.state.eq("buyer").groupby(log.customer).cumsum()
    until_then = log[converted - log.state.eq("buyer") == 0]
    with pytest.raises(jr.InputError, match="may be the one after the action"):
        jr.plan(until_then.drop(columns="previous_state"), **PLAN)


def test_a_customer_who_is_listed_for_each_order_counts_once():
    log = pd.DataFrame([("lead", "mail", "lead")] * 9, columns=["state", "action", "next_state"])
    customers = pd.DataFrame(
        {"customer": range(100), "state": "lead", "converted": [1] * 20 + [0] * 80}
    )
    joined = pd.concat([customers, *[customers.head(20)] * 2])
    in_accounts = customers.rename(columns={"customer": "account_id"}).assign(account_id=1)
    for table in (joined, in_accounts):
        found = jr.plan(log, customer_table=table, cost=1, threshold=0.9)
        assert found.plans["lead"].success == pytest.approx(0.2, abs=0.01)

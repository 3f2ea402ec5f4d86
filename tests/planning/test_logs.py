"""A small, seeded case of each row of `benchmarks.calibration.plans`, against the simulated truth."""

import numpy as np
import pytest

import jaxregret as jr
from jaxregret.planning.journeys import Journeys, Observer
from jaxregret.planning.mining import Edges, Steps
from jaxregret.planning.posterior import goal_posterior, segment_posterior

pytest.importorskip("duckdb")
simulated = pytest.importorskip("benchmarks.calibration.plans")
pytestmark = pytest.mark.usefixtures("small_tables")


def test_the_best_of_thousands_of_plans_is_not_overrated():
    figures = simulated.calibration(5, 0.3, spread=0.3)
    _, success, true, promised, passed, covered = figures.mean(axis=0)
    assert success == pytest.approx(true, abs=0.03)
    assert promised == pytest.approx(passed, abs=0.15)
    assert covered >= 0.9


def test_actions_that_only_move_customers_differently_get_no_credit_for_lucky_conversions():
    _, success, true, *_ = simulated.calibration(3, 0.3, shuffling=1.5).mean(axis=0)
    assert success == pytest.approx(true, abs=0.03)


def test_confident_plans_really_pass():
    figures = simulated.calibration(3, 0.15, spread=0.3, max_steps=3, confidence=0.9)
    really_passes = figures[figures[:, 0] == 1, 4]
    assert len(really_passes) >= 7
    assert really_passes.mean() >= 0.85


def test_only_an_action_that_works_is_paid_for():
    assert simulated.paying(4, 0.6)[0] < 0.1
    _, good, dud = simulated.paying(2, 0.9, boost=3.0)
    assert good >= 0.9
    assert dud < 0.1


def test_waiting_gets_no_credit_for_what_all_paid_actions_do():
    figures = simulated.calibration(5, 0.2, waiting=0.5, cost=simulated.WAITING_IS_FREE)
    _, success, true, *_, covered = figures.mean(axis=0)
    assert success == pytest.approx(true, abs=0.03)
    assert covered >= 0.9


def one_step_log(**outcomes):
    """Each action's numbers of converts and of others."""
    rows = [
        ("lead", action, following)
        for action, counts in outcomes.items()
        for following in np.repeat(["buyer", "lead"], counts).tolist()
    ]
    return simulated.pa.table(list(zip(*rows, strict=True)), ["state", "action", "next_state"])


def test_a_stray_wait_changes_no_plan_and_a_tiny_holdout_names_the_plan_that_it_cannot_prove():
    options = {"goal": "buyer", "cost": {"mail": 1, "wait": 0}, "threshold": 0.27, "max_steps": 2}
    stray, tiny = (jr.plan(one_step_log(mail=[300, 1700], wait=[0, n]), **options) for n in (1, 6))
    assert stray.plans["lead"].actions == ("mail", "mail")
    assert "too few steps" in stray.notes[-1]
    assert (tiny.plans["lead"].actions, tiny.plans["lead"].unproven.actions) == (
        None,
        ("mail", "mail"),
    )
    assert "unproven" in tiny.notes[-1]


def test_moves_after_a_last_action_go_unseen_where_only_buyers_get_a_closing_row():
    # A mail warms half of the cold, and converts 40% of the warm. Logs have one step or two.
    journeys = {"cold": 1000, "cold cold": 500, "cold warm": 300, "cold warm buyer": 200}
    customers = [states.split() for states, count in journeys.items() for _ in range(count)]
    rows = [
        (who, step, state, None if state == "buyer" else "mail")
        for who, states in enumerate(customers)
        for step, state in enumerate(states)
    ]
    log = simulated.pa.table(list(zip(*rows, strict=True)), ["customer", "step", "state", "action"])
    plan = jr.plan(log, goal="buyer", cost=1, threshold=0.15, max_steps=2).plans["cold"]
    assert plan.success == pytest.approx(0.5 * 0.4, abs=0.015)


def test_doing_nothing_is_waiting_for_as_long():
    rng = np.random.default_rng(0)
    truth = simulated.world(rng, boost=3.0)
    log = simulated.log_of(rng, truth, 20_000)
    found = jr.plan(log, goal="buyer", cost=simulated.WAITING_IS_FREE, threshold=0.35, max_steps=4)
    for row, (state, plan) in zip(found.to_dicts(), found.plans.items(), strict=True):
        true = simulated.true_success(truth, state, ["wait"] * 4)
        assert plan.do_nothing[:3] == (("wait",) * 4, 0, pytest.approx(true, abs=0.02))
        assert row["do_nothing"] == plan.do_nothing.success


def test_non_buyers_logs_just_end():
    log = simulated.log_that_ends(np.random.default_rng(0), 1800)
    costs = {"mail": 0.5, "call": 4}
    plan = jr.plan(log, goal="buyer", cost=costs, threshold=0.3, max_steps=1).plans["lead"]
    assert (plan.actions, plan.success) == (("call",), pytest.approx(0.4, abs=0.04))
    assert plan.runners_up[0].success == pytest.approx(0.1, abs=0.03)


def test_a_goal_once_reached_counts():
    log = simulated.mailed_again(np.random.default_rng(0), [0.15] * 3, 2000)
    plan = jr.plan(log, goal="buyer", cost=1, threshold=0.35).plans["lead"]
    assert (plan.actions, plan.unseen_share) == (("mail",) * 3, 0)
    assert [plan.success, plan.observed.success] == pytest.approx([1 - 0.85**3] * 2, abs=0.03)


def test_repeats_that_wear_off_show_in_those_who_got_them():
    log = simulated.mailed_again(np.random.default_rng(0), [0.3, 0, 0], 2000, repeated=0.1)
    found = jr.plan(log, goal="buyer", cost=1, threshold=0.5)
    observed, bought = found.plans["lead"].observed, log["next_state"].to_pylist().count("buyer")
    assert observed.success_by_step == pytest.approx([bought / 2000] * 3)
    assert "wear off" in found.notes[-1]

    unordered = jr.plan(log.drop_columns("step"), goal="buyer", cost=1, threshold=0.5)
    assert unordered.plans["lead"].success == found.plans["lead"].success
    assert unordered.plans["lead"].observed.success is None


def test_the_lost_stay_failures_and_those_who_got_another_action_leave():
    lead, won, lost = range(3)
    rows = [(0, 0, won), (1, 0, lost), (2, 0, lead), (2, 0, won), (3, 0, lead), (3, 1, lead)]
    customer, action, following = np.array(rows).T
    journeys = Journeys(Steps(np.zeros_like(action), action, following), customer)
    observe = Observer(journeys, np.array([0.0, 1, 0]), np.array([False, True, False]))
    assert observe(lead, [0, 0])[:2] == ((4, 1), (1 / 4, 1 / 4 + 2 / 4 * 1))


def test_the_tree_finds_nothing_in_noise_and_still_finds_an_effect():
    rng = np.random.default_rng(0)
    for _ in range(3):
        [plan] = simulated.plans_on_attributes(rng, 0)
        assert (plan.rule, plan.actions) == ("everyone", None)
    [plan] = simulated.plans_on_attributes(rng, 0.15)
    assert (plan.rule, set(plan.actions)) == ("x0 <= 5", {"raise_x0"})


def test_all_or_none_converting_is_no_trouble():
    edges = Edges(Steps(*np.array([[0], [0], [1]])), np.array([50]))
    model = goal_posterior(edges, np.array([False, True]), np.ones(1)).model
    assert jr.evaluate_plan(model, [0]).value[0] == pytest.approx(50.5 / 51, abs=0.03)
    for share in (0, 1):
        sizes = np.array([200, 200])
        values = segment_posterior(edges, share * sizes, sizes, np.ones(1)).model.value
        assert values == pytest.approx([share] * 2, abs=0.01)

"""Margins by arm and costs per order, against SciPy's draws and the independent solver."""

from itertools import chain

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxregret as jr
from benchmarks.calibration.offers import LIFT, VOUCHERS, cases, errors, interval_error
from jaxregret.analysis.break_even import tying_prices
from jaxregret.analysis.methods import EXACT
from jaxregret.batch.campaigns import as_campaigns
from jaxregret.batch.chunks import Chunk
from jaxregret.batch.devices import campaign_mesh, map_campaigns
from jaxregret.decision.decide import decide_campaign
from jaxregret.model.records import Outlays
from tests.reference import extended, offers

ARMS = jr.Arms([[5000, 5000]], [[60, 90]], [[3600, 5300]])
PRIOR, MARGINS, COST = jr.Prior(1, 70, 2, 60, 3), np.array([0.4, 0.28]), np.array([0, 0.01])
ONE = jr.Arms(*(field[0] for field in ARMS))


def padded(values):
    return np.insert(np.asarray(values, float), 1, np.nan, axis=-1)


@pytest.mark.parametrize("lift", [None, LIFT | {"exceptions": 0.1}])
def test_a_margin_for_each_arm_is_exact(lift):
    """A margin scales an arm's prices and its usual lift, which the solver can be told directly."""
    found = jr.decide_batch(ARMS, PRIOR, COST, margin=MARGINS, lift=lift and jr.Lift(**lift))
    inputs = ONE._replace(revenue=MARGINS * ONE.revenue)._asdict() | {"cost": COST, "margin": 1}
    inputs["prior"] = PRIOR._replace(beta_price=MARGINS * PRIOR.beta_price)._asdict()
    if lift:
        inputs["lift"] = lift | {"mean": lift["mean"] + np.log(MARGINS[1] / MARGINS[0])}
    regret = extended.solve(inputs).regret
    assert np.abs(found.regret[0] - regret).max() <= found.error[0] < 1e-6 * regret.sum()


def test_a_lift_shrinks_revenue_and_not_the_margin_on_it():
    lift = jr.Lift(**LIFT, exceptions=0.1)
    shared = jr.decide_batch(ARMS, PRIOR, [0, 0], lift=lift).expected_profit
    own = jr.decide_batch(ARMS, PRIOR, COST, margin=MARGINS, lift=lift)
    assert_allclose(own.expected_profit, MARGINS * shared - COST, rtol=1e-9)


@pytest.mark.parametrize(("buyers", "has_lift"), [(2, False), (30, False), (30, True)])
def test_costs_per_order_are_within_their_error_of_plain_simulation(buyers, has_lift):
    found = [*cases(buyers, 2, [*chain(*VOUCHERS.values())], has_lift, power=16)][::3]
    share, over_estimate = errors(found, has_lift)
    assert share < 0.003
    assert max(over_estimate, errors(found, has_lift, EXACT.roughly)[1]) < 1


def test_a_deep_voucher_with_few_buyers_under_a_lift_has_the_interval_of_plain_simulation():
    found = [*cases(2, 2, [(0, 0.6), (0, 1.0)], has_lift=True, power=17)][2::5]
    assert interval_error(found, has_lift=True) < 0.015
    assert errors(found, has_lift=True)[0] < 0.003


def test_a_lattice_whose_weight_lies_on_a_few_points_is_imprecise():
    campaigns = as_campaigns(ARMS, PRIOR, [0, 0.3], 0.4, jr.Lift(0.2, 1e-6), order_cost=[0, 2])
    found = map_campaigns(decide_campaign, "lattice", campaigns, Chunk(1), campaign_mesh(None))
    assert found.status.tolist() == [jr.Status.IMPRECISE]


def test_a_grid_need_only_be_well_within_the_stand_ins_own_error():
    arms, prior = jr.Arms([200, 200], [7, 8], [222, 465]), jr.Prior(3, 300, 2, 150, 6)
    cost, order_cost = np.array([0, 0.1]), np.array([[0, 2], [0, 1e-4]])
    twice = jr.Arms(*(np.tile(field, (2, 1)) for field in arms))
    campaigns = as_campaigns(twice, prior, cost, 0.4, order_cost=order_cost)
    chunk, mesh = Chunk(1, 4, "least"), campaign_mesh(None)
    found = map_campaigns(decide_campaign, "medium", campaigns, chunk, mesh)
    assert found.status.tolist() == [jr.Status.OK, jr.Status.IMPRECISE]
    rate, price = offers.parameters(arms, prior, 16)
    profit = rate * (0.4 * price - order_cost[0]) - cost
    truth = np.mean(profit.max(axis=1, keepdims=True) - profit, axis=0)
    assert np.abs(found.regret[0] - truth).max() < found.error[0] < 0.01 * truth.sum()


def test_the_lattice_gives_the_chances_and_slopes_of_plain_simulation_beside_a_masked_arm():
    arms, prior, cost, order_cost, truth, _ = [*cases(3, 2, [(0.9, 1.2)], False, power=16)][2]
    rate, price = offers.parameters(arms, prior, 16)
    wins = np.eye(2)[(rate * (0.4 * price - order_cost) - cost).argmax(axis=1)]
    arms, cost, paid = jax.tree.map(padded, (jr.Arms(*map(np.array, arms)), cost, order_cost))
    found = jr.sensitivity(
        arms, prior, cost, margin=0.4, order_cost=paid, active=[1, 0, 1], resolution="lattice"
    )
    assert_allclose(found.decision.regret[::2], truth, rtol=0.003)
    assert_allclose(found.decision.prob_best[::2], wins.mean(axis=0), atol=0.003)
    expected = np.diag(rate.mean(axis=0)) - np.mean(wins * rate, axis=0)
    assert_allclose(found.order_cost[::2, ::2], expected, rtol=0.01)
    with pytest.raises(jr.InputError, match="smooth chances"):
        jr.gain_interval(arms, prior, cost, resolution="lattice")


def test_monte_carlo_draws_the_true_profit_where_an_order_loses_money():
    arms, prior, cost, order_cost, truth, _ = next(cases(5, 2, [(0.9, 1.2)], False, power=16))
    found = jr.decide_mc(
        jax.random.key(0), arms, prior, cost, 10**6, margin=0.4, order_cost=order_cost
    )
    assert np.abs(found.regret - truth).max() < 3 * found.error < 0.003 * truth.sum()


def test_the_derivatives_in_margins_and_order_costs_are_those_of_plain_simulation():
    order_cost, (rate, price) = np.array([1.0, 3.0]), offers.parameters(ONE, PRIOR)
    found = jr.sensitivity_batch(ARMS, PRIOR, COST, margin=[0.4, 0.32], order_cost=order_cost)
    wins = np.eye(2)[(rate * ([0.4, 0.32] * price - order_cost) - COST).argmax(axis=1)]
    for slopes, moved in ((found.margin[0], rate * price), (found.order_cost[0], -rate)):
        expected = np.mean(wins * moved, axis=0) - np.diag(moved.mean(axis=0))
        assert_allclose(slopes, expected, rtol=0.005)


def test_a_masked_arm_changes_nothing():
    money = {"margin": MARGINS, "order_cost": np.array([0, 2.0])}
    plain = jr.decide_batch(ARMS, PRIOR, COST, **money)
    masked = jr.decide_batch(
        jr.Arms(*map(padded, ARMS)),
        PRIOR,
        padded(COST),
        active=[1, 0, 1],
        **jax.tree.map(padded, money),
    )
    assert_allclose(masked.regret[:, ::2], plain.regret, rtol=1e-6)


def test_bad_money_gets_a_status_and_an_ambiguous_margin_is_refused():
    arms = jr.Arms(*(np.repeat(field, 3, axis=0) for field in ARMS))
    margin, order_cost = [[0.4, 0.3], [0.4, 0], [0.4, 0.3]], [[0, 1], [0, 1], [0, np.inf]]
    found = jr.decide_batch(arms, PRIOR, COST, margin=margin, order_cost=order_cost)
    assert found.status.tolist() == [0, jr.Status.INVALID_COST, jr.Status.INVALID_COST]
    with pytest.raises(jr.InputError, match=r"margin\[None, :\]"):
        jr.decide_batch(jr.Arms(*(field[:2] for field in arms)), PRIOR, COST, margin=MARGINS)


@pytest.mark.parametrize("resolution", ["fast", "standard", "lattice"])
def test_offers_and_lifts_trace_under_strict_promotion(resolution):
    arms, prior = jr.Arms([5000.0, 5000.0], [60.0, 90.0], [3600.0, 5300.0]), jr.Prior(1, 70, 2, 60)

    def decide(margin, order_cost):
        given = {"margin": margin, "order_cost": order_cost, "lift": jr.Lift(0.2, 0.25, 0.1)}
        return jr.decide(arms, prior, [0, 0.01], resolution=resolution, **given)

    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        found = jax.eval_shape(decide, *np.float32([[0.4, 0.3], [0, 4]]))
    assert (found.regret.shape, found.regret.dtype) == ((2,), np.float32)


def test_break_even_prices_do_not_depend_on_the_method_that_found_the_profits():
    # The first column costs nothing in either arm, and the second 0.05 a customer in the test.
    base = np.array([[[0, 0], [0, 0.05]]])
    outlays = Outlays(np.array([[2.0, 2.0]]), base, 0 * base, np.zeros((1, 2, 2, 2)))
    campaigns = as_campaigns(ARMS, PRIOR, COST, 0.4)._replace(outlays=outlays)
    revenue = offers.means(ONE, PRIOR)[1]
    profit = 0.4 * revenue - COST - [0, 0.1]
    nil, priced = tying_prices(campaigns, profit[None] * (1 + 1e-6), revenue[None])
    assert np.isnan(nil).all()
    assert priced[0, 1] == pytest.approx(2 + (profit[1] - profit[0]) / 0.05, rel=1e-4)

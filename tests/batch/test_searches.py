import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxregret as jr
from jaxregret.analysis import grid
from jaxregret.analysis.intervals import gain_intervals
from jaxregret.analysis.methods import EXACT
from jaxregret.batch.campaigns import as_campaigns
from jaxregret.model import quantiles
from tests.compiling import no_compiling
from tests.decision.plain import COST, PRIOR, THREE
from tests.reference import cases, oracle


def whole(pieces):
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *pieces)


def test_a_sweep_gives_each_row_its_own_campaign_in_bounded_pieces(monkeypatch):
    monkeypatch.setattr(grid, "_CELLS_AT_ONCE", 40)
    batch = cases.two_arms(cases.TWO_ARMS[:5])
    vary = {
        "prior_mean": [0.01, 0.2],
        "prior_strength": [10, 300],
        "alpha_price": [1, 4],
        "cost:1": [0, 0.1],
    }
    pieces = list(jr.sweep(*batch, vary))
    assert [len(piece.campaign) for piece in pieces] == [20] * 4
    found = whole(pieces)
    row = 2 * 16 + 0b1011
    assert found.campaign[row] == 2
    assert {name: values[row] for name, values in found.settings.items()} == {
        "prior_mean": 0.2,
        "prior_strength": 10,
        "alpha_price": 4,
        "cost:1": 0.1,
    }
    arms, prior, _ = cases.one(batch, 2)
    regret, _ = cases.solve(arms, jr.Prior(2, 8, 4, prior.beta_price), [0, 0.1])
    assert_allclose(found.decision.regret[row], regret, atol=found.decision.error[row])


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({"gamma": [1]}, "cannot be varied"),
        ({"alpha": [1], "prior_mean": [0.1]}, "same input"),
        ({"alpha": []}, "list"),
        ({"alpha": [0, 1]}, "above 0"),
    ],
)
def test_a_bad_sweep_is_refused_at_once(vary, message):
    with pytest.raises(ValueError, match=message):
        jr.sweep(*cases.two_arms(), vary)


def test_a_rate_shape_from_summarize_moves_with_alpha_price_and_a_given_one_stays():
    rng = np.random.default_rng(0)
    spend = (rng.random(400) < 0.05) * rng.gamma(2, 20, 400)
    _, arms, prior = jr.summarize(["control", "mail"] * 200, spend)
    given = prior._replace(rate_shape=2 + prior.alpha_price)
    for start, rate_shape in ((prior, [5, 5]), (given, given.rate_shape)):
        [piece] = jr.sweep(arms, start, [0, 0.1], {"alpha_price": [4]})
        mean = (prior.alpha + arms.buyers) / (prior.alpha + prior.beta + arms.customers)
        mean *= 4 * (prior.beta_price + arms.revenue) / (rate_shape + 4 * arms.buyers - 1)
        assert_allclose(piece.decision.expected_profit[0], mean - [0, 0.1])


def test_another_range_or_number_of_campaigns_compiles_nothing():
    def search(count, high, **options):
        arms = jr.Arms(*(np.tile(field, (count, 1)) for field in cases.HILLSTROM.arms))
        _, prior, cost = cases.HILLSTROM.spelled_out()
        return jr.worst_case(arms, prior, cost, {"unit_cost": (0.2, high)}, **options)

    search(1, 0.5)
    with no_compiling():
        found = search(3, 0.6)
    # Each regret is largest at one end of the range.
    ends = [cases.solve(*cases.HILLSTROM[:2], [0, cost])[0] for cost in (0.2, 0.6)]
    assert_allclose(found.max_regret, [np.diag(ends)] * 3, rtol=1e-7)
    assert_allclose(search(1, 0.6, dtype=np.float32).max_regret, [np.diag(ends)], rtol=1e-3)


def test_the_worst_case_is_never_beaten_by_a_dense_grid():
    rng = np.random.default_rng(0)
    customers = rng.integers(3000, 9000, (20, 2))
    buyers = rng.binomial(customers, [0.03, 0.036])
    arms = jr.Arms(customers, buyers, rng.gamma(2 * buyers, 25))
    prior, cost = jr.Prior(1, 100, 2, 50), [0, 0.15]
    ranges = {
        "unit_cost": (0.1, 0.25),
        "alpha": (0.5, 60),
        "beta": (1, 3000),
        "alpha_price": (0.6, 9),
        "beta_price": (5, 2000),
    }
    found = jr.worst_case(arms, prior, cost, ranges)
    dense = whole(
        jr.sweep(arms, prior, cost, {name: np.linspace(*ends, 7) for name, ends in ranges.items()})
    )

    regret = dense.decision.regret.reshape(20, -1, 2)
    assert (found.status == 0).all()
    assert (found.max_regret >= regret.max(axis=1) - 1e-7).all()
    on_the_grid = regret.max(axis=1)
    clear = np.abs(np.diff(on_the_grid)[:, 0]) > 0.05 * on_the_grid.sum(axis=1)
    assert set(found.minimax[clear]) == {0, 1}
    assert (found.minimax == on_the_grid.argmin(axis=1))[clear].all()
    for action in range(2):
        at = {name: values[:, action] for name, values in found.worst.items()}
        there = jr.decide_batch(
            arms, jr.Prior(*(at[key] for key in cases.PRIORS)), np.outer(at["unit_cost"], [0, 1])
        )
        assert_allclose(there.regret[:, action], found.max_regret[:, action], atol=1e-7)

    def distance(settings):
        own = prior._asdict() | {"unit_cost": 0.15}
        return sum(
            ((settings[name] - own[name]) / (high - low)) ** 2
            for name, (low, high) in ranges.items()
        )

    turned = dense.decision.best.reshape(20, -1) != found.best[:, None]
    turns = found.turns_to >= 0
    assert (turns >= turned.any(axis=1)).all()
    assert 3 < turns.sum() < 17
    on_grid = np.where(turned, distance(dense.settings).reshape(20, -1), np.inf).min(axis=1)
    assert (distance(found.nearest) <= on_grid + 1e-9)[turns].all()
    near = found.nearest
    edge = jr.decide_batch(
        arms, jr.Prior(*(near[key] for key in cases.PRIORS)), np.outer(near["unit_cost"], [0, 1])
    )
    assert_allclose(np.diff(edge.expected_profit[turns]), 0, atol=1e-9)


def test_gain_intervals_are_the_oracles_quantiles():
    names = ["ordinary_02", "shape_1.05_00", "alpha_0.01_00", "all_convert_01"]
    chosen = [case for case in cases.TWO_ARMS if case["name"] in names]
    campaigns = as_campaigns(*cases.two_arms(chosen), 1.0)
    ends = gain_intervals(campaigns, EXACT.decide(campaigns).expected_profit, EXACT)[:, 1]
    for case, pair in zip(chosen, ends, strict=True):
        for level, end in zip((0.025, 0.975), pair, strict=True):
            laws, (_, cost) = oracle.pair(**case["input"])
            assert oracle.solve(laws, [0, cost + end])[1][0] == pytest.approx(level, abs=1e-6)


def test_a_few_arms_intervals_come_from_the_decisions_own_program():
    arms = jr.Arms(*(np.array([field]) for field in THREE))
    prior = PRIOR._replace(rate_shape=PRIOR.alpha_price)  # The oracle knows no other.
    campaigns = as_campaigns(arms, prior, COST, 1.0)
    profit = EXACT.decide(campaigns).expected_profit
    with no_compiling():
        [ends] = gain_intervals(campaigns, profit, EXACT)
    for arm in (1, 2):
        pair = jr.Arms(*(field[0, [0, arm]] for field in arms))
        for level, end in zip((0.025, 0.975), ends[arm], strict=True):
            chances = cases.solve(pair, prior, [COST[0], COST[arm] + end])[1]
            assert chances[0] == pytest.approx(level, abs=1e-6)


@pytest.mark.parametrize(("near", "within"), [(1e-6, 1e-7), (1e-3, 1e-3)])
def test_a_searchs_last_step_comes_far_nearer_than_its_last_chance(near, within):
    law, probability = stats.gamma(np.geomspace(3, 3000, 50)), np.full(50, 0.025)
    mean, sd = law.mean(), law.std()
    first_miss, done = -stats.norm.ppf(probability), np.zeros(50, bool)
    search = quantiles.Search(mean - 2 * sd, mean - 9 * sd, mean, mean, first_miss, sd, done)
    with np.errstate(all="ignore"):
        for step in range(quantiles.MOST_STEPS):
            search = quantiles.advance(search, law.cdf(search.gain), probability, near, step)
    assert np.abs((search.gain - law.ppf(probability)) / sd).max() < within


def test_a_search_takes_no_last_step_from_a_chance_of_nothing():
    # As from 20 draws, of which none is below the first guess.
    search = quantiles.Search(*np.array([[-2.0], [-40], [40], [0], [1.96], [1]]), np.zeros(1, bool))
    found = quantiles.advance(search, np.zeros(1), np.array([0.025]), 0.05, 0)
    assert (found.gain.item(), found.done.item()) == (-2, True)

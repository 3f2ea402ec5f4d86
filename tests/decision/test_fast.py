"""The methods for bell-shaped arms, and masks, against the independent solver.

Cases with any number of arms share one program, padded with NaN.
"""

from functools import cache, partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxregret as jr
from jaxregret.analysis.methods import EXACT
from jaxregret.batch.campaigns import as_campaigns
from jaxregret.model.conjugate import update
from tests.decision.plain import COST, KEY, PRIOR, THREE
from tests.reference import cases, extended
from tests.reference.cases import HILLSTROM

KINDS = {
    "plain": (False, False),
    "uncertain cost": (False, True),
    "lift": (True, False),
    "lift and uncertain cost": (True, True),
}


def padded(kind):
    """The keywords of `decide_batch` for the stored cases of a kind, and their answers."""
    has_lift, is_uncertain = KINDS[kind]
    chosen = [
        case
        for case in extended.load()
        if ("lift" in case["inputs"], "cost_sd" in case["inputs"]) == KINDS[kind]
    ]
    given = [case["inputs"] for case in chosen]
    counts = np.array([len(one["cost"]) for one in given])
    active = np.arange(counts.max()) < counts[:, None]

    def table(rows):
        values = np.full(active.shape, np.nan)
        values[active] = np.concatenate([*map(np.broadcast_to, rows, counts.tolist())])
        return values

    def field(name):
        return table(one[name] for one in given)

    priors = [{"rate_shape": one["prior"]["alpha_price"]} | one["prior"] for one in given]
    inputs = {
        "arms": jr.Arms(*map(field, jr.Arms._fields)),
        "prior": jr.Prior(*(table(prior[name] for prior in priors) for name in jr.Prior._fields)),
        "cost": jr.Cost(field("cost"), field("cost_sd")) if is_uncertain else field("cost"),
        "margin": np.array([one["margin"] for one in given], float),
        "active": active,
    }
    if has_lift:
        lifts = [{"exceptions": 0} | one["lift"] for one in given]
        mean = table(lift["mean"] for lift in lifts)
        mean[:, 0] = 0
        inputs["lift"] = jr.Lift(
            mean, *(np.array([lift[name] for lift in lifts], float) for name in jr.Lift._fields[1:])
        )
    figures = "regret", "prob_best", "expected_profit"
    return inputs, [table(case[name] for case in chosen) for name in figures]


@cache
def fast_program(function):
    return jax.jit(jax.vmap(lambda one: function(**one, resolution="fast")))


def each(function, inputs):
    return jax.device_get(fast_program(function)(inputs))


def assert_right(decision, answers, rows, share=1e-6, chance=1e-5):
    (regret, prob_best, profit), masked = answers, np.isnan(answers[0])
    total = np.nansum(regret, axis=1)
    assert (np.nanmax(abs(decision.regret - regret), axis=1) <= decision.error)[rows].all()
    assert (decision.error <= share * total)[rows].all()
    assert (np.nanmax(abs(decision.prob_best - prob_best), axis=1) < chance)[rows].all()
    gains = decision.expected_profit - profit
    assert (np.nanmax(abs(gains - gains[:, :1]), axis=1) < share * total)[rows].all()
    assert_array_equal(decision.best[rows], np.nanargmin(regret, axis=1)[rows])
    figures = np.array([decision.regret, decision.prob_best, decision.expected_profit])
    assert ([np.inf, 0, -np.inf] == figures[:, masked & rows[:, None]].T).all()


def has_buyers(inputs, least):
    post = update(inputs["arms"], inputs["prior"])
    return np.nanmin(np.minimum(post.alpha, post.rate_shape), axis=1) >= least


@pytest.mark.parametrize("kind", KINDS)
def test_fast_is_right_or_says_that_it_is_not_and_serves_ordinary_campaigns(x64, kind):
    inputs, answers = padded(kind)
    decision = each(jr.decide, inputs)
    assert set(decision.status) <= {jr.Status.OK, jr.Status.IMPRECISE}
    assert (decision.status == 0)[has_buyers(inputs, 30)].mean() >= 0.8
    assert_right(decision, answers, decision.status == 0)


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_climbs_until_every_case_is_right(kind):
    inputs, answers = padded(kind)
    decision = EXACT.decide(as_campaigns(**inputs))
    assert (decision.status == 0).all()
    assert_right(decision, answers, decision.status == 0, chance=1e-4)


def test_float32_on_the_host_keeps_its_own_tolerance():
    inputs, answers = padded("lift")
    ordinary = np.flatnonzero(has_buyers(inputs, 30))[:16]
    inputs, answers = jax.tree.map(lambda leaf: leaf[ordinary], (inputs, answers))
    decision = jr.decide_batch(**inputs, dtype="float32")
    assert (decision.regret.dtype, decision.status.any()) == (np.float32, False)
    assert_right(decision, answers, decision.status == 0, share=1e-3, chance=1e-3)
    with pytest.raises(jr.InputError, match="float32 or float64"):
        jr.decide_batch(**inputs, dtype="float16")


def test_what_float32_cannot_serve_is_done_again_and_its_error_counts_the_last_rounding():
    arms = jr.Arms(*(field[None] for field in HILLSTROM.arms))
    found = jr.decide_batch(arms, HILLSTROM.prior, 1e4 + HILLSTROM.cost, dtype="float32")
    assert np.abs(found.regret[0] - cases.solve(*HILLSTROM)[0]).max() <= found.error[0] < 1e-7


@pytest.mark.parametrize("kind", ["plain", "lift and uncertain cost"])
def test_derivatives_are_those_of_the_values_and_0_for_a_masked_arm(x64, kind):
    inputs, _ = padded(kind)
    active, found = inputs["active"], each(jr.sensitivity, inputs)
    rows = found.decision.status == 0
    cost = jr.Cost(found.cost, found.cost_sd) if "lift" in inputs else found.cost
    slopes = {"prior": found.prior, "cost": cost, "margin": found.margin}
    slopes |= {"lift": found.lift} if "lift" in inputs else {}
    values, structure = jax.tree.flatten({name: inputs[name] for name in slopes})
    total = found.decision.regret.sum(axis=1, where=active, keepdims=True)
    rng = np.random.default_rng(0)
    for at, slope in enumerate(jax.tree.leaves(slopes)):
        step = np.nan_to_num(values[at]) * rng.uniform(0.5e-5, 1e-5, values[at].shape)
        moved = ([*values[:at], values[at] + by, *values[at + 1 :]] for by in (step, -step))
        regrets = (each(jr.decide, inputs | structure.unflatten(x)).regret for x in moved)
        high, low = (np.where(active, regret, 0) for regret in regrets)
        change = (slope * step[:, None]).reshape(*active.shape, -1).sum(axis=2)
        assert_allclose((change / total)[rows], ((high - low) / 2 / total)[rows], 1e-4, 1e-11)
        assert not slope[rows[:, None] & ~active].any()
        assert slope.ndim == 2 or not slope.mT[rows[:, None] & ~active].any()


def with_gaps(values):
    """Masked arms between and after the real ones, which hold nonsense."""
    return np.array([values[0], np.nan, values[1], values[2], -1e30])


@pytest.mark.parametrize(
    ("function", "lift", "tolerance"),
    [
        (partial(jr.gain_interval, resolution="medium"), None, 1e-7),
        (lambda **given: jr.decide(**given).regret, jr.Lift(0.1, 0.2, 0.1), 1e-7),
        (lambda **given: jr.decide_mc(KEY, **given).regret, jr.Lift(0.1, 0.2), 2e-3),
    ],
    ids=["interval", "panels", "simulated"],
)
def test_a_masked_arm_changes_no_figure_of_the_other_methods(x64, function, lift, tolerance):
    active = np.array([True, False, True, True, False])
    arms = jr.Arms(*map(with_gaps, THREE))
    found = function(arms=arms, prior=PRIOR, cost=with_gaps(COST), lift=lift, active=active)
    found = np.asarray(found)
    if lift is None:
        expected = function(arms=THREE, prior=PRIOR, cost=COST)
    else:
        given = {"prior": PRIOR._asdict(), "cost": COST, "margin": 1, **THREE._asdict()}
        fields = {name: value for name, value in lift._asdict().items() if value is not None}
        expected = extended.solve(given | {"lift": fields}).regret
    assert_allclose(found[active], expected, rtol=0, atol=tolerance)
    assert not np.isfinite(found[~active]).any()


def test_a_masked_arm_leaves_a_small_holdout_beside_an_uncertain_cost_precise():
    arms = jr.Arms(
        [[800, 16_000, 0]] * 2, [[3, 110, 0], [8, 104, 0]], [[270, 9900, 0], [650, 9500, 0]]
    )
    prior, cost = jr.Prior(2, 120, 1.5, 240, 5), jr.Cost([0, 0.07, 0], [0, 0.02, 0])
    found = jr.decide_batch(arms, prior, cost, margin=0.4, active=[1, 1, 0])
    assert (found.status == jr.Status.OK).all()
    assert (found.error < 2e-7 * found.regret[:, :2].sum(axis=1)).all()


def test_a_masked_control_and_masks_that_make_no_sense():
    arms = jr.Arms(*(np.tile(field, (4, 1)) for field in THREE))
    found = jr.decide_batch(
        arms, PRIOR, COST, active=[[0, 1, 1], [0, 0, 1], [1, 1, np.nan], [0, 1, 2]]
    )
    rest = {"prior": PRIOR._asdict(), "cost": COST[1:], "margin": 1}
    expected = extended.solve(rest | {name: x[1:] for name, x in THREE._asdict().items()})
    assert_allclose(found.regret[0, 1:], expected.regret, rtol=1e-6)
    assert found.status.tolist() == [jr.Status.OK, *[jr.Status.INVALID_DATA] * 3]

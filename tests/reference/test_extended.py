"""The extended solver, against its stored answers and the plain solver."""

import pytest
from numpy.testing import assert_allclose

from tests.reference import extended, oracle

CASES = {case["name"]: case for case in extended.load()}


def test_every_stored_answer_is_precise_and_consistent():
    for case in CASES.values():
        assert case["oracle_error"] < 1e-9
        assert sum(case["prob_best"]) == pytest.approx(1, abs=1e-10)
        perfect = [r + p for r, p in zip(case["regret"], case["expected_profit"], strict=True)]
        assert max(perfect) - min(perfect) < 1e-9 * sum(case["regret"])


def test_the_solver_reproduces_a_stored_case():
    case = CASES["exceptions_5"]
    answer = extended.solve(case["inputs"])
    for field in ("regret", "prob_best", "expected_profit"):
        assert_allclose(getattr(answer, field), case[field], rtol=1e-9)


def test_without_a_lift_or_an_uncertain_cost_it_is_the_plain_solver():
    inputs = CASES["uneven_6"]["inputs"]
    rows = zip(inputs["customers"], inputs["buyers"], inputs["revenue"], strict=True)
    arms = [oracle.Arm.from_data(*row, **inputs["prior"]) for row in rows]
    regret, best = oracle.solve(arms, [cost / inputs["margin"] for cost in inputs["cost"]])
    answer = extended.solve(inputs)
    assert_allclose(answer.regret, inputs["margin"] * regret, rtol=1e-10)
    assert_allclose(answer.prob_best, best, rtol=1e-10)

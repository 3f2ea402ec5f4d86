"""Learned priors from the command: exceptions, and sizing a first test."""

import pytest

import jaxregret as jr
from tests.conftest import ROOT

pytest.importorskip("duckdb")

FORMAT_1 = ROOT / "tests" / "files" / "priors_format_1.json"
DOUBLED = {
    "n_control": 5000,
    "n_test": 5000,
    "conversions_control": {"buyers": 100, "revenue": 6000, "revenue_squares": 540_000},
    "conversions_test": {"buyers": 200, "revenue": 12_000, "revenue_squares": 1_080_000},
    "unit_cost": 0.6,
}


def test_doubled_sales_are_sent_whatever_the_history(run, write):
    learned = run("priors", ROOT / "examples" / "campaigns.csv").json
    for priors in (write(learned, "learned.json"), FORMAT_1):
        found = run(write(DOUBLED), "--priors", priors, "--details").json
        low, high = found["gain_interval"]
        assert (found["best_action"], found["checks"]) == ("send", [])
        assert low < (12_000 - 6000) / 5000 - 0.6 < high


def test_a_plain_lift_has_no_exceptions(run, write):
    stored = run("priors", ROOT / "examples" / "campaigns.csv").json
    stored["lift"]["exceptions"] = 0
    found = run(write(DOUBLED), "--priors", write(stored, "plain.json")).json
    assert found["best_action"] == "dont_send"
    stored["lift"]["exceptions"] = 2
    assert run(write(DOUBLED), "--priors", write(stored, "bad.json")).refused(
        "exceptions", "0 to 1"
    )


def test_a_first_test_from_priors_is_test_and_roll_where_all_is_nearly_normal(
    run, write, tmp_path, monkeypatch
):
    # Rates of 0.1 with an sd of 0.003, from conversions that are worth 50 at a margin of 40%.
    monkeypatch.chdir(tmp_path)
    stored = {"format_version": 2, "alpha": 1000, "beta": 9000}
    stored |= dict.fromkeys(["alpha_price", "beta_price", "rate_shape"])
    command = ["size", "--audience", 1e6, "--priors", write(stored, "priors.json"), "--margin", 0.4]
    found = run(*command, "--price", 50).json
    paper = jr.size_first_test(1e6, mean=2, prior_sd=0.06, sd=6)
    assert found["verdict"] == "test_more"
    assert list(found["more_customers"].values()) == pytest.approx(paper.test_size, rel=0.1)
    assert found["value_of_test"] == pytest.approx(paper.expected_profit - 2e6, rel=0.02)
    assert found == jr.size_first_test(1e6, priors=stored, margin=0.4, price=50).to_dict()

    dear = run(*command, "--price", 50, "--cost", "letter=3").json
    assert (dear["verdict"], dear["more_customers"]) == ("act", {"control": 0, "letter": 0})
    assert run(*command, "--cost", 0.1).refused("--price")
    assert run(*command, "--sd", 1).refused("--sd", "--priors")
    assert run(*command, "--arm", "group").refused("--arm", "FILE")
    write(DOUBLED)
    assert "input.json" in run(*command).err

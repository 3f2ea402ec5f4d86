import json
import os
import subprocess
import sys

import numpy as np
import pytest

from tests.conftest import ROOT

HILLSTROM = ROOT / "examples" / "hillstrom.json"


def campaign(control=(10, 1000), test=(20, 1000), **changes):
    """Arms are (buyers, customers), and every price is 100."""
    arms = {
        f"{key}_{side}": value
        for side, (buyers, n) in (("control", control), ("test", test))
        for key, value in (("n", n), ("conversions", [100] * buyers))
    }
    return (
        arms
        | {"unit_cost": 0.1, "alpha": 1, "beta": 1, "alpha_price": 2, "beta_price": 100}
        | changes
    )


def test_hillstroms_test(run):
    assert run(HILLSTROM).json == {
        "best_action": "send",
        "regret": pytest.approx({"send": 0.01259755, "dont_send": 0.13528441}, abs=1e-8),
    }
    found = run(HILLSTROM, "--details").json
    assert found["prob_best"] == pytest.approx(
        {"send": 0.8222546, "dont_send": 0.1777454}, abs=1e-7
    )
    assert found["gain_interval"] == pytest.approx([-0.13576, 0.38938], abs=1e-5)
    assert found["break_even_cost"] == pytest.approx(found["expected_gain"] + 0.3)
    assert found["posterior"]["test"]["alpha"] == 190
    assert list(found["sensitivity"]["send"]) == [
        "unit_cost",
        "alpha",
        "beta",
        "alpha_price",
        "beta_price",
    ]


def test_the_sensitivity_to_a_tied_shape_covers_both_roles(run, write):
    from tests.reference.cases import TWO_ARMS

    given = dict(TWO_ARMS[0]["input"])
    for side in ("control", "test"):
        given[f"conversions_{side}"] = {
            key: given.pop(f"{key}_{side}") for key in ("buyers", "revenue")
        }
    assert run(write(given), "--details").json["sensitivity"]["send"] == pytest.approx(
        TWO_ARMS[0]["gradient"], rel=1e-6
    )


@pytest.mark.parametrize(
    ("given", "action", "send", "dont_send"),
    [
        (campaign((0, 200), (150, 20000), unit_cost=0), "dont_send", 0.561480, 0.328814),
        (campaign((0, 2000), (50, 2000)), "send", 0.00399234, 2.376767),
        (
            campaign((0, 2000), (50, 2000), n_test=2e3, n_control=2000.0),
            "send",
            0.00399234,
            2.376767,
        ),
        (campaign((10, 1000), (100, 1000)), "send", 1.3e-9, 8.879908),
        (
            campaign((0, 1000), (10, 1000), unit_cost=0.01, alpha_price=1.05),
            "dont_send",
            1.855672,
            0.951725,
        ),
    ],
)
def test_awkward_inputs(run, write, given, action, send, dont_send):
    regret = pytest.approx({"send": send, "dont_send": dont_send}, rel=2e-6, abs=1e-10)
    assert run(write(given)).json == {"best_action": action, "regret": regret}


def test_a_tie_a_free_order_another_currency_and_huge_counts(run, write):
    tie = run(write(campaign(test=(10, 1000), unit_cost=0))).json
    assert (tie["best_action"], tie["regret"]["send"]) == ("dont_send", tie["regret"]["dont_send"])
    free = run(write(campaign(conversions_test=[0, 50]))).json
    assert free == run(write(campaign(conversions_test={"buyers": 2, "revenue": 50}))).json
    cents = campaign(
        conversions_control=[1e4] * 10, conversions_test=[1e4] * 20, beta_price=1e4, unit_cost=10
    )
    assert run(write(cents)).json["regret"]["send"] == pytest.approx(
        100 * run(write(campaign())).json["regret"]["send"]
    )
    totals = {"buyers": 30_000_000, "revenue": 3e9}
    huge = campaign(
        n_control=3_000_000_000,
        n_test=3_000_000_000,
        conversions_control=totals,
        conversions_test=totals,
        unit_cost=0,
    )
    assert run(write(huge)).json["regret"]["send"] == pytest.approx(
        np.sqrt(2 * 1.49 / 3e7 / (2 * np.pi)), rel=1e-5
    )


def test_monte_carlo_is_repeatable_and_agrees(run):
    first, again, other = (
        run(HILLSTROM, "--method", "mc", "--samples", "2e5", *seed).json
        for seed in ([], [], ["--seed", 7])
    )
    assert first == again != other
    assert first["regret"]["send"] == pytest.approx(0.01259755, abs=4e-4)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (
            campaign((0, 1000), alpha_price=1),
            ['"control" has an infinite mean', "Raise alpha_price"],
        ),
        (campaign(test=(10, 8)), ["10 buyers among 8 customers"]),
        (
            campaign(conversions_test=[50, -20, 30, "x"]),
            ["conversions_test[1] is -20", 'conversions_test[3] is "x"'],
        ),
        (campaign(n_test=True), ["n_test is true", "whole number"]),
        (campaign(n_test=20000.5), ["n_test is 20000.5"]),
        (campaign(n_test=10**400), ["n_test is 1000"]),
        (campaign(alpha_prize=2), ["alpha_prize is not a known key", 'Did you mean "alpha_price"']),
        (campaign(buyers=2), ["buyers belongs at another level"]),
        (json.dumps(campaign())[:-1] + ', "unit_cost": 2}', ['"unit_cost" is given 2 times']),
        (
            campaign(control=(9, 3), alpha=0, beta=float("nan"), unit_cost="1"),
            ["alpha is 0", "beta is nan", 'unit_cost is "1"', "9 buyers"],
        ),
        (campaign(unit_cost={"mean": 1, "sd": -1}), ["unit_cost.sd is -1"]),
        (campaign(conversions_test={"buyers": 0, "revenue": 5}), ["revenue needs a buyer"]),
        (campaign(margin=40), ["margin is 40", "up to 1"]),
        (campaign((0, 9), (0, 9), beta_price=None), ["Nobody bought", "--price"]),
        (
            {"arms": [{"name": "a", "n": 5, "conversions": []}, {"name": "a", "conversions": 3}]},
            ["used twice", "arms[1].n is missing", "arms[1].conversions is 3"],
        ),
        ({"arms": [{}] * 51}, ["2 to 50 arms"]),
        ("[" * 100_000, ["nested too deeply"]),
        ("", ["empty"]),
        ("[1]", ["one JSON object"]),
        ('{"n_test": 5,}', ["line 1, column"]),
    ],
)
def test_bad_input_is_refused_with_every_fault(run, write, given, words):
    assert run(write(given)).refused(*words)


def test_named_arms_with_a_margin_are_the_two_arm_form(run, write):
    pair = json.loads(HILLSTROM.read_text())
    arms = [
        {"name": side, "n": pair.pop(f"n_{side}"), "conversions": pair.pop(f"conversions_{side}")}
        for side in ("control", "test")
    ]
    arms[1]["cost"] = pair.pop("unit_cost") / 2
    found = run(write(pair | {"arms": arms, "margin": 0.5}), "--details").json
    assert found["regret"] == pytest.approx(
        {"control": 0.13528441 / 2, "test": 0.01259755 / 2}, abs=1e-8
    )
    assert found["gain_interval"]["test"] == pytest.approx([-0.13576 / 2, 0.38938 / 2], abs=1e-5)


@pytest.mark.parametrize(
    ("given", "options", "fired"),
    [
        (campaign(alpha_price=20), [], []),
        (campaign(alpha_price=20, beta_price=1e4), [], ["prior_conflict"]),
        (
            campaign(
                test=(7, 1000),
                conversions_test=[100] * 6 + [20000],
                alpha_price=None,
                beta_price=None,
            ),
            [],
            ["one_order"],
        ),
        (campaign(conversions_test=[5, 200] * 20, alpha_price=20), [], ["price_spread"]),
        (
            campaign(
                (0, 200),
                (150, 20000),
                alpha_price=2,
                conversions_test={"buyers": 150, "revenue": 15000},
            ),
            [],
            ["prior_decides"],
        ),
        (campaign((5, 500), (190, 9500), alpha_price=20), ["--split", "95/5"], []),
        (
            campaign((10, 5300), (40, 4700), alpha_price=20),
            ["--split", "control=50", "--split", "test=50"],
            ["split"],
        ),
    ],
)
def test_checks(run, write, given, options, fired):
    result = run(write(given), "--details", *options)
    assert [check["check"] for check in result.json["checks"]] == fired
    assert result.err.count("check: ") == len(fired)
    assert ("once in 500,000,000 tests" in result.err) == ("split" in fired)


def test_the_schema_accepts_the_examples_and_refuses_faults(run):
    jsonschema = pytest.importorskip("jsonschema")
    validator = jsonschema.Draft202012Validator(run("schema").json)
    assert validator.is_valid(json.loads(HILLSTROM.read_text()))
    assert validator.is_valid(campaign(unit_cost={"mean": 1, "sd": 0.1}))
    assert not any(
        validator.is_valid(campaign(**fault))
        for fault in ({"n_test": 0.5}, {"alpha": 0}, {"alpha_prize": 1})
    )


def process(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, check=False, **options
    )


@pytest.mark.parametrize(
    ("arguments", "code"),
    [(["--help"], 0), (["--version"], 0), (["-"], 2), (["sweep", "-", "--vary", "x=1"], 2)],
)
def test_help_and_bad_input_come_before_jax(arguments, code):
    done = process(
        "-X",
        "importtime",
        "-m",
        "jaxregret",
        *arguments,
        input=json.dumps(campaign((0, 9), alpha_price=1)),
        cwd=ROOT,
    )
    assert done.returncode == code
    assert " jaxlib" not in done.stderr
    assert "Traceback" not in done.stderr


def test_input_json_is_the_default_and_a_broken_cache_does_no_harm(write, tmp_path):
    blocked = write("a file where the cache folder should be", "cache")
    write(HILLSTROM.read_text())
    environment = {
        key: value for key, value in os.environ.items() if not key.startswith("JAX_COMP")
    }
    done = process(
        "-m",
        "jaxregret",
        cwd=tmp_path,
        env=environment | {"XDG_CACHE_HOME": str(blocked), "PYTHONPATH": str(ROOT)},
    )
    assert (json.loads(done.stdout)["best_action"], done.stderr) == ("send", "")


def test_a_missing_extra_is_named(write):
    code = "import sys; sys.modules['duckdb'] = sys.modules['pyarrow'] = None"
    code += "; from jaxregret.cli.main import run; run()"
    done = process("-c", code, write("arm,revenue\n", "table.csv"), cwd=ROOT)
    assert done.returncode == 2
    assert 'the extra "all"' in done.stderr

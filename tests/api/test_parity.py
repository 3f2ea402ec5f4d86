"""Every command both ways, on files and on data frames."""

import inspect
import json
import re
import shlex
from importlib import import_module

import pytest

import jaxregret as jr
from tests.conftest import ROOT

pd, pl, pa = (pytest.importorskip(name) for name in ("pandas", "polars", "pyarrow"))

HILLSTROM, CUSTOMERS, CAMPAIGNS = "hillstrom.json", "customers.csv", "campaigns.csv"
MONEY = {"margin": 0.4, "cost": {"newsletter": 0.02, "offer": 0.3}}
FLAGS = "--margin 0.4 --cost newsletter=0.02 --cost offer=0.3"
FRAMES = {
    "pandas": pd.read_csv,
    "polars": lambda name: pl.read_csv(name, infer_schema_length=None),
    "arrow": lambda name: import_module("pyarrow.csv").read_csv(name),
}


@pytest.fixture(autouse=True)
def among_the_examples(monkeypatch):
    monkeypatch.chdir(ROOT / "examples")


def given(name):
    return (
        json.loads((ROOT / "examples" / name).read_text())
        if "json" in name
        else FRAMES["pandas"](name)
    )


CASES = {
    f"{HILLSTROM} --details": lambda: jr.analyze(given(HILLSTROM)).to_dict(),
    f"{HILLSTROM} --method mc --samples 2e5 --seed 7": lambda: jr.analyze(
        HILLSTROM, method="mc", samples=200_000, seed=7
    ).to_dict(details=False),
    f"{CUSTOMERS} {FLAGS} --details --split 8/1/1": lambda: jr.analyze(
        given(CUSTOMERS), **MONEY, split=[8, 1, 1]
    ).to_dict(),
    f"{CUSTOMERS} {FLAGS} --explain --audience 1e6": lambda: jr.analyze(
        given(CUSTOMERS), **MONEY
    ).explain(1e6),
    f"{CUSTOMERS} {FLAGS} --by region": lambda: jr.analyze(
        given(CUSTOMERS), **MONEY, by="region"
    ).to_dicts(),
    f"{CUSTOMERS} {FLAGS} --by region --budget 300 --explain --currency EUR": lambda: jr.analyze(
        given(CUSTOMERS), **MONEY, by="region", budget=300
    ).explain(currency="EUR"),
    "target mailing.csv --features recency,history,channel --cost 0.5 --budget 900": lambda: (
        jr.target(
            given("mailing.csv"), features=["recency", "history", "channel"], cost=0.5, budget=900
        ).to_dict()
    ),
    f"size {HILLSTROM} --audience 1e6": lambda: jr.analyze(HILLSTROM).size(1e6).to_dict(),
    "size --audience 1e5 --mean 19,29 --prior-sd 20 --sd 90": lambda: jr.size_first_test(
        1e5, mean=(19, 29), prior_sd=20, sd=90
    ).to_dict(),
    f"sweep {CUSTOMERS} {FLAGS} --vary alpha_price=0.5:8:3:log": lambda: (
        jr.analyze(CUSTOMERS, **MONEY)
        .sweep({"alpha_price": jr.Range(0.5, 8, 3, log=True)})
        .to_dicts()
    ),
    f"sweep {HILLSTROM} --vary unit_cost=0.2,0.5 --worst-case": lambda: jr.analyze_sweep(
        given(HILLSTROM), {"unit_cost": [0.2, 0.5]}, worst_case=True
    ).to_dicts(),
    f"sweep {CAMPAIGNS} --vary margin=0.3,0.6": lambda: (
        jr.analyze_batch(given(CAMPAIGNS)).sweep({"margin": [0.3, 0.6]}).to_dicts()
    ),
    f"batch {CAMPAIGNS} --set alpha=2": lambda: jr.analyze_batch(
        given(CAMPAIGNS), set={"alpha": 2}
    ).to_dicts(),
    f"priors {CAMPAIGNS}": lambda: jr.learn_priors(given(CAMPAIGNS)).to_dict(),
    "plan log.csv --goal buyer --cost 3 --cost mail=0.5 --threshold 0.5 --max-steps 4 --paths": lambda: (
        jr.plan(
            given("log.csv"),
            goal="buyer",
            cost={"": 3, "mail": 0.5},
            threshold=0.5,
            max_steps=4,
            paths=True,
        ).to_dict()
    ),
    "cost costs.csv --predict mailed.csv --baseline not_mailed.csv --budget 1800": lambda: (
        jr.forecast_cost(
            given("costs.csv"),
            predict=given("mailed.csv"),
            baseline=given("not_mailed.csv"),
            budget=1800,
        ).to_dict()
    ),
    "schema": lambda: jr.input_schema(),
}


@pytest.mark.parametrize("line", CASES)
def test_python_gives_what_the_command_prints_and_prints_nothing(run, capsys, line):
    found = CASES[line]()
    assert capsys.readouterr() == ("", "")
    printed = run(*shlex.split(line))
    assert (
        found
        == {dict: lambda: printed.json, list: lambda: printed.rows, str: printed.out.strip}[
            type(found)
        ]()
    )


def test_the_report_is_the_same_page_but_for_the_options_spelling(run, tmp_path):
    run("report", HILLSTROM, "-o", tmp_path / "command.html")
    page = jr.analyze(HILLSTROM).report(tmp_path / "python.html")
    assert page.read_text() == (tmp_path / "command.html").read_text()


def test_every_option_is_a_keyword():
    functions = {
        "decide": [jr.analyze, jr.Result.explain],
        "batch": [jr.analyze_batch],
        "sweep": [jr.analyze_sweep],
        "size": [jr.analyze, jr.Result.size, jr.size_first_test],
        "report": [jr.analyze, jr.target, jr.Result.report],
        "target": [jr.target, jr.Targeting.explain],
        "priors": [jr.learn_priors],
        "plan": [jr.plan],
        "cost": [jr.forecast_cost],
    }
    for name, own in functions.items():
        flags = [p.opts[-1] for p in import_module(f"jaxregret.cli.{name}").command.params]
        keywords = {key for function in own for key in inspect.signature(function).parameters}
        options = {flag[2:].replace("-", "_") for flag in flags if flag.startswith("--")}
        assert options - keywords <= {"explain", "version"}


def test_ids_that_polars_reads_as_wide_integers_stay_apart():
    frame = pl.read_csv(CUSTOMERS)
    ids = pl.Series("customer_id", [10**20 + at for at in range(len(frame))], pl.Int128)
    assert jr.analyze(frame.with_columns(ids), **MONEY).regret == jr.analyze(frame, **MONEY).regret


@pytest.mark.parametrize("kind", FRAMES)
def test_hillstroms_test_from_a_frame_and_from_the_command(run, public_data, kind):
    path = public_data / "hillstrom.csv"
    frame = FRAMES[kind](path)
    result = jr.analyze(
        frame, arm="segment", revenue="spend", margin=0.4, cost={"Mens E-Mail": 0.1}
    )
    assert (
        result.to_dict()
        == run(path, "--margin", 0.4, "--cost", "Mens E-Mail=0.1", "--details").json
    )
    assert result.break_even_cost["Mens E-Mail"] == pytest.approx(0.4 * 0.77, abs=0.005)
    names, arms, prior = jr.summarize(frame["segment"], frame["spend"])
    [piece] = jr.sweep(arms, prior, [0, 0.1, 0], {"alpha_price": [4]}, margin=0.4)
    [row] = result.sweep({"alpha_price": [4]}).to_dicts()
    assert piece.decision.regret[0] == pytest.approx([row[f"regret_{name}"] for name in names])


@pytest.mark.parametrize(
    ("line", "call", "flag", "keyword"),
    [
        (
            f"{HILLSTROM} --margin 0",
            lambda: jr.analyze(HILLSTROM, margin=0),
            "--margin is 0",
            "margin= is 0",
        ),
        (
            f"{HILLSTROM} --seed 1",
            lambda: jr.analyze(HILLSTROM, seed=1),
            "--method mc",
            "method='mc'",
        ),
        (
            f"{CUSTOMERS} --cost x=1",
            lambda: jr.analyze(CUSTOMERS, cost={"x": 1}),
            "--cost names",
            "cost= names",
        ),
        (
            f"{CUSTOMERS} --arm region",
            lambda: jr.analyze(CUSTOMERS, arm="region"),
            "--control",
            "control=",
        ),
        (CAMPAIGNS, lambda: jr.analyze(CAMPAIGNS), "jaxregret batch", "jr.analyze_batch"),
        (
            "plan log.csv --max-steps 0",
            lambda: jr.plan("log.csv", max_steps=0),
            "--max-steps",
            "max_steps=",
        ),
        ("cost mailed.csv", lambda: jr.forecast_cost("mailed.csv"), "--target", "target="),
        (
            "batch absent.csv",
            lambda: jr.analyze_batch("absent.csv"),
            "no file absent.csv",
            "no file absent.csv",
        ),
    ],
)
def test_errors_name_the_flag_or_the_keyword(run, line, call, flag, keyword):
    assert run(*shlex.split(line)).refused(flag)
    with pytest.raises(jr.InputError, match=re.escape(keyword)) as raised:
        call()
    assert "--" not in str(raised.value)


def test_no_flag_is_written_below_the_command_line():
    sources = [path for path in (ROOT / "jaxregret").rglob("*.py") if "cli" not in path.parts]
    assert len(sources) > 50
    assert not [path for path in sources if re.search(r"""[ "']--[a-z]""", path.read_text())]

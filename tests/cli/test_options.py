"""No option is silently ignored: each changes the output, is refused, or is named on stderr."""

import json
import shlex
import shutil
from contextlib import contextmanager
from copy import deepcopy
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from jaxregret.caller import caller
from jaxregret.errors import InputError
from jaxregret.files.sources import open_source
from jaxregret.model.outcome import Sizing
from tests.conftest import ROOT

pytest.importorskip("duckdb")
pytestmark = pytest.mark.usefixtures("small_tables")

DECIDING = {
    "--cost": "0.2",
    "--margin": "0.5",
    "--order-cost": "0.5",
    "--cost-column": "profit",
    "--budget": "5",
    "--features": "region",
    "--apply": "many.csv",
    "--title": "Spring",
    "--currency": "EUR",
    "--priors": "priors.json",
    "--set": [
        f"{key}=3"
        for key in "unit_cost order_cost margin alpha beta alpha_price beta_price rate_shape".split()
    ]
    + ["unit_cost_sd=0.1"],
    "--price": "70",
    "--arm": "cell_two",
    "--revenue": "profit",
    "--id": "household",
    "--control": "mail",
    "--customers": "control=900 --customers mail=900",
    "--converted": "household",
    "--arms": "mail",
    "--where": "region=0,1",
    "--orders": "costs.csv",
    "--orders-sheet": "other",
    "--order-id": "household",
    "--assigned-at": "2025-03-10",
    "--ordered-at": "region",
    "--as-of": "2025-03-14",
    "--window": "7",
    "--covariate": "region",
    "--unpaid": "region=1",
    "--exchange": "SEK=0.1",
    "--cap": "2",
    "--strata": "region",
    "--count": "household",
    "--buyers": "profit",
    "--squares": "profit",
    "--split": "90/10",
    "--by": "region --set alpha=1",
    "--audience": "5000",
    "--method": "mc --samples 2e5",
    "--samples": "100",
    "--seed": "3",
    "--vary": "beta=7",
    "--mean": "1",
    "--prior-sd": "1",
    "--sd": "1",
}
PLANNING = {
    "--threshold": "0.2",
    "--max-steps": "1",
    "--cost": "7",
    "--start": "absent",
    "--method": "mplan --trace",
    "--confidence": "0.99",
    "--goal": "lead",
    "--customer-table": "customers.csv",
    "--converted": "x",
    "--max-segments": "3",
    "--min-support": "99",
    "--last-action": "failed",
    **dict.fromkeys(["--id", "--step", "--state", "--action", "--next-state", "--count"], "absent"),
}
FORECASTING = {
    "--target": "minutes",
    "--rate": "clicks=2",
    "--features": "tickets",
    "--model": "auto",
    "--coefficient-sd": "0.01",
    "--level": "0.8",
    "--holdout": "0.5",
    "--seed": "3",
    "--predict": "costs.csv",
    "--budget": "5",
    "--baseline": "none",
    "--feature": "clicks",
}
SHARED = {
    "--decimal": "comma",
    "--encoding": "utf-16",
    "--sheet": "other",
    "--output": "out.csv",
    "--plot": "out.svg",
}
TESTS = [
    "pair.json",
    "named.json",
    "customers.csv",
    "customers.parquet",
    "customers.xlsx",
    "campaigns.csv",
]
LINES = [
    *(f"decide {name}" for name in TESTS),
    *(f"batch {name}" for name in [*TESTS, "lines.jsonl"]),
    *(f"sweep {name} --vary alpha=2,3" for name in [*TESTS, "lines.jsonl"]),
    *(f"size {name} --audience 1000" for name in TESTS),
    "decide named.json --cost mail=4",
    "size --audience 1000 --mean 0.5 --prior-sd 0.1 --sd 2",
    "size --audience 1000 --priors other_priors.json",
    *(f"report {name} -o -" for name in TESTS),
    "target many.csv --features cell_two",
    "priors history.csv",
    "plan model.json",
    "plan log.csv --paths",
    "plan log.csv --goal won --cost mail=1 --threshold 0.5 --max-steps 2",
    "cost costs.csv --model linear --holdout 0",
    "cost costs.csv --rate tickets=5 --holdout 0",
]


@pytest.fixture(scope="module")
def open_once():
    """`open_source` with a memory. Five commands read each table with the same options."""
    known = {}

    def read(name, reading, many):
        try:
            with open_source(name, reading, many=many) as source:
                return source._replace(chunks=list(source.chunks))
        except InputError as error:
            return InputError(*error.args)

    @contextmanager
    def remembering(name, reading, *, many):
        # All that the reader is given. Only JSON depends on `many`.
        key = str(name), repr(reading), caller().may_report, many and ".json" in str(name)
        if key not in known:
            known[key] = read(name, reading, many)
        found = deepcopy(known[key])
        if isinstance(found, InputError):
            raise found
        yield found._replace(chunks=iter(found.chunks))

    return remembering


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Inputs with enough buyers for the programs that other tests have compiled."""
    pd, folder = pytest.importorskip("pandas"), tmp_path_factory.mktemp("inputs")

    def write(content, name):
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))

    examples = ROOT / "examples"
    pair = json.loads((examples / "hillstrom.json").read_text())
    write(pair, "pair.json")
    write(json.dumps(pair) + "\n", "lines.jsonl")
    arms = [
        {"name": name, "n": 90, "conversions": [5, 9, 1 + cost] * 9, "cost": cost}
        for cost, name in enumerate(["control", "mail"])
    ]
    write({"arms": arms}, "named.json")
    stored = json.loads((examples / "sceptical_priors.json").read_text())
    write(stored | {"lift": None}, "priors.json")
    write(stored | {"lift": None, "alpha": 2}, "other_priors.json")
    at = np.arange(180)
    frame = pd.DataFrame(
        {
            "arm": np.array(["control", "mail"])[at % 2],
            "cell_two": np.array(["A", "B"])[at // 90],
            "spend": at % 7 * (at % 3 == 0) * 1.5,
            "profit": at % 5,
            "household": at % 170,
            "region": at % 3,
        }
    )
    frame.to_csv(folder / "customers.csv", index=False)
    frame.assign(household=at % 173).to_csv(folder / "many.csv", index=False)
    frame.to_parquet(folder / "customers.parquet")
    frame.to_excel(folder / "customers.xlsx", index=False)
    write("".join((examples / "campaigns.csv").read_text().splitlines(True)[:2]), "campaigns.csv")
    steps = [f"{at},1,lead,mail,{'lost' if at < 2 else 'lead'}" for at in range(10)]
    steps += [f"{at},2,lead,mail,won" for at in range(2, 10)]
    write("\n".join(["customer,step,state,action,next_state", *steps]), "log.csv")
    shutil.copy(examples / "campaigns.csv", folder / "history.csv")
    shutil.copy(examples / "costs.csv", folder)
    shutil.copy(ROOT / "tests/reference/plans/two_steps.json", folder / "model.json")
    return folder


@pytest.fixture
def inputs(folder, tmp_path, monkeypatch, open_once):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "own"))
    monkeypatch.setattr("jaxregret.api.experiments.open_source", open_once)
    monkeypatch.setattr("jaxregret.cli.terminal.Terminal.may_report", True)  # To share its reading.
    monkeypatch.setattr("jaxregret.report.page.render", lambda *drawing, **size: b"<svg/>")
    monkeypatch.setattr("jaxregret.analysis.curves._POINTS", 3)


@pytest.mark.parametrize("line", LINES)
def test_no_option_is_silently_ignored(run, inputs, line, monkeypatch):
    name, *arguments = shlex.split(line)
    if "pair.json" not in line:  # The search is slow, and the same for every kind of input.
        monkeypatch.setattr(
            "jaxregret.analysis.sizing.size_test",
            lambda campaign, found, size, *_: Sizing(
                0 * campaign.cost, 0, 0, size * sum(found.regret)
            ),
        )
    command = [*([] if name == "decide" else [name]), *arguments]
    values = SHARED | {"plan": PLANNING, "cost": FORECASTING}.get(name, DECIDING)
    plain = run(*command)
    assert plain.code == 0, plain.err
    for parameter in import_module(f"jaxregret.cli.{name}").command.params:
        flag = parameter.opts[-1]
        if not flag.startswith("--") or (parameter.is_flag and flag in arguments):
            continue
        tried = "" if parameter.is_flag else values[flag]
        for value in tried if isinstance(tried, list) else [tried]:
            changed = run(*command, flag, *shlex.split(value))
            is_drawn = flag == "--plot" and changed.code == 0 and Path(value).exists()
            assert is_drawn or changed[:2] != plain[:2] or flag[2:] in changed.err, (
                f"{flag} {value}"
            )


@pytest.mark.parametrize("name", ["pair.json", "named.json", "customers.csv", "campaigns.csv"])
def test_a_supplied_sd_goes_to_every_cost_that_has_none(run, inputs, name):
    stated = run(name, "--cost", "0.3:0.1").json
    assert run(name, "--cost", 0.3, "--set", "unit_cost_sd=0.1").json == stated
    overruled = run(name, "--cost", "0.3:0.1", "--set", "unit_cost_sd=9")
    assert (overruled.json, "only fills gaps" in overruled.err) == (stated, True)
    if name == "pair.json":
        assert run(name, "--set", "unit_cost_sd=0.1").json == stated

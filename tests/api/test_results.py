"""What Python callers give and get."""

import dataclasses
import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
import typing

import numpy as np
import pytest

import jaxregret as jr
from tests.conftest import ROOT

pd, pl, pa = (pytest.importorskip(name) for name in ("pandas", "polars", "pyarrow"))

EXAMPLES = ROOT / "examples"
HILLSTROM = json.loads((EXAMPLES / "hillstrom.json").read_text())
ROWS = {
    "arm": ["control", "Mail", "mail ", "Control", "Mail", "control"],
    "spend": [0, 5, None, 20.5, 7, 0],
}
TOTALS = [("control", 3, 1, 20.5), ("Mail", 3, 2, 12)]


def totals(data, **options):
    return [tuple(row.values())[:4] for row in jr.analyze(data, **options).to_dicts()]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(ROWS),
        pd.DataFrame(ROWS).astype({"arm": "category", "spend": "Float32"}),
        pd.DataFrame(ROWS).astype({"spend": "float16"}).set_index("arm"),
        pd.DataFrame(
            ROWS | {"spend": [0, "5,00 €", None, "20,50 €", 7, ""], 3: [{}, 1, "x", [], 2.5, None]}
        ),
        pd.DataFrame(
            ROWS | {"month": pd.period_range("2024-01", periods=6, freq="M")}, index=[7] * 6
        ),
        pl.DataFrame(ROWS, strict=False).with_columns(
            pl.col("arm").cast(pl.Categorical), pl.col("spend").fill_null(np.nan)
        ),
        pa.table(ROWS),
        pa.record_batch(ROWS),
    ],
)
def test_any_frame_gives_the_files_totals_and_stays_off_the_disk(frame, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert totals(frame) == TOTALS


def test_an_index_of_ids_labels_that_are_numbers_and_cut_columns():
    frame = pd.DataFrame(
        {"user_id": [1, 1, 2, 3, 4], "cell": [7, 7, 7, 9, 9], "spend": [2, 3, 0, 4, 0]}
    )
    assert totals(frame.set_index("user_id"), control=9, cost={7: 0.1}) == [
        ("9", 2, 1, 4),
        ("7", 2, 1, 5),
    ]
    banded = pd.DataFrame(ROWS).assign(age=pd.cut([1, 1, 9, 9, 9, 1], [0, 5, 10]))
    rows = jr.analyze(banded, by="age", set={"alpha": 1}).to_dicts()
    assert [row["age"] for row in rows] == ["(0, 5]", "(5, 10]"]
    months = pd.to_datetime(["2020-01-01", "2020-02-01"] * 3).tz_localize("Europe/Paris")
    rows = jr.analyze(banded.assign(month=months), by="month", set={"alpha": 1}).to_dicts()
    assert [row["month"][:10] for row in rows] == ["2020-01-01", "2020-02-01"]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (pd.DataFrame(ROWS | {"arm": ["a", None, "b", "a", "b", "a"]}), {}, "Row 2 has no arm"),
        (
            pd.DataFrame({"id": ["1", "2", "Total"], "arm": list("ABB"), "spend": [0, 5, 5]}),
            {},
            "Row 3 is a totals",
        ),
        (pd.DataFrame([["a", 1, 2]], columns=["arm", "spend", "spend"]), {}, "candidates"),
        (pd.DataFrame(ROWS).head(0), {}, "two arms"),
        (pd.DataFrame(ROWS), {"sheet": "x"}, "sheet= goes with a workbook"),
        (pd.Series([1]), {}, "Series cannot be read as a table"),
        (pl.LazyFrame({"arm": [1]}), {}, "Collect it first"),
        (
            pd.DataFrame({"arm": list("abab"), "spend": ["12,50", 1.125, 0, 0]}),
            {},
            "written unlike the others",
        ),
        (HILLSTROM, {"cost": {"send": 1, "SEND": 2}}, 'twice for "send"'),
        (HILLSTROM, {"details": "no"}, "True or False"),
        (HILLSTROM, {"alpha": 1}, "Use set="),
        (HILLSTROM, {"priors": {"alpha": 1}}, "format_version is missing. .In priors="),
        (np.zeros((2, 2)), {}, "must be a path, a dict"),
        (HILLSTROM | {"n_test": object()}, {}, "only numbers"),
        (HILLSTROM, {"margn": 1}, 'no margn=. Did you mean "margin"'),
        (HILLSTROM, {"margin": True}, "margin= is True"),
        (HILLSTROM, {"cost": "free"}, 'cost= is "free"'),
        (HILLSTROM, {"cost": (0, 0.3)}, "a cost for each arm, or a mean and an sd"),
        (HILLSTROM, {"set": ["alpha=1"]}, "must be a dict"),
        (HILLSTROM, {"method": "quick"}, "must be one of"),
    ],
)
def test_bad_input_is_an_input_error(data, options, message):
    with pytest.raises(jr.InputError, match=message):
        jr.analyze(data, **options)


def test_a_dict_may_hold_arrays():
    plain = HILLSTROM | {"conversions_test": [100.0] * 190}
    arrays = plain | {"conversions_test": np.full(190, 100), "n_test": np.int64(21387)}
    assert jr.analyze(arrays).regret == jr.analyze(plain).regret
    own = jr.Prior(*(HILLSTROM[key] for key in jr.Prior._fields[:4]))
    assert jr.analyze(plain | {"alpha": 9}, priors=own).regret == jr.analyze(plain).regret


def test_a_result_is_frozen_and_survives_pickling():
    result = jr.analyze(HILLSTROM)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.best_action = "dont_send"
    with pytest.raises(TypeError):
        result.regret["send"] = 0
    result.to_dict()["regret"].clear()
    again = pickle.loads(pickle.dumps(result))
    assert json.loads(json.dumps(again.regret)) == pytest.approx(
        {"send": 0.01259755, "dont_send": 0.13528441}
    )
    assert again.gain_interval["send"] == pytest.approx((-0.13576, 0.38938), abs=1e-5)


def test_rows_in_every_form_and_campaigns_with_other_arms(tmp_path):
    named = {"arms": [{"name": name, "n": 50, "conversions": [5, 9]} for name in "xy"]}
    batch = jr.analyze_batch([HILLSTROM, HILLSTROM | {"n_test": -1}, named])
    assert (len(batch), batch.unanswered) == (3, 1)
    for table in (batch.to_arrow(), pa.table(batch.to_pandas()), batch.to_polars().to_arrow()):
        assert table["best_action"].to_pylist() == ["send", None, "x"]
        assert table["regret_send"].to_pylist() == [pytest.approx(0.01259755), None, None]
    written = jr.analyze_batch([HILLSTROM], output=tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["best_action"].tolist() == ["send"]
    with pytest.raises(jr.InputError, match="not kept"):
        written.to_dicts()


def test_long_ids_and_durations_come_through_a_batch(tmp_path):
    ids = [2**60 + 1, None, 2**60 + 2]
    frame = pd.read_csv(ROOT / "examples" / "campaigns.csv").head(3)
    batch = jr.analyze_batch(frame.assign(id=pd.array(ids, "Int64"), ran=pd.Timedelta(hours=36)))
    assert pa.table(batch.to_pandas())["id"].to_pylist() == ids
    batch.write(tmp_path / "out.parquet")
    assert pd.to_timedelta(pd.read_parquet(tmp_path / "out.parquet").ran[0]) == pd.Timedelta(
        hours=36
    )


def test_an_option_that_does_not_fit_one_campaign_of_a_batch_names_its_row():
    named = {"arms": [{"name": name, "n": 50, "conversions": [5, 9]} for name in "xy"]}
    with pytest.raises(jr.InputError, match='Row 2: cost= names "y"'):
        jr.analyze_batch([named, HILLSTROM], cost={"y": 0.1})


def test_a_notebook_gets_tables_and_charts_in_which_names_stay_text():
    hostile = "<script>$x$"
    result = jr.analyze(pa.table(ROWS | {"arm": ["control", hostile] * 3}))
    sweep = result.sweep({"unit_cost": np.linspace(0, 1, 16)})
    plans = jr.plan(ROOT / "tests/reference/plans/two_steps.json", frontier=True)
    for shown in (
        result._repr_html_(),
        sweep._repr_html_(),
        result.plot()._repr_svg_(),
        sweep.plot()._repr_svg_(),
    ):
        assert "&lt;script&gt;$x$" in shown
        assert "<script" not in shown
    assert re.search(r"state +actions +cost +success.*\n +s0 +a1, a2 +3.00 +0.600", repr(plans))
    assert plans.to_polars()["actions"].to_list() == [["a1", "a2"]]
    assert (
        "<td>2,284, 2,284</td>"
        in jr.size_first_test(1e5, mean=0.68, prior_sd=0.03, sd=0.466476)._repr_html_()
    )
    assert plans.plot().render("png").startswith(b"\x89PNG")


def test_what_one_function_returns_goes_into_the_next(tmp_path):
    learned = jr.learn_priors(EXAMPLES / "campaigns.csv")
    learned.save(tmp_path / "priors.json")
    forms = (learned, learned.to_dict(), tmp_path / "priors.json")
    first, *others = (jr.analyze(HILLSTROM, priors=form).regret for form in forms)
    assert others == [first, first] != [jr.analyze(HILLSTROM).regret] * 2

    rows = {"data": EXAMPLES / "costs.csv", "predict": EXAMPLES / "mailed.csv"}
    forecast = jr.forecast_cost(**rows, baseline=EXAMPLES / "not_mailed.csv")
    stated = jr.analyze(HILLSTROM | {"unit_cost": forecast.to_dict()["unit_cost"]}).regret
    for cost in (forecast, forecast.unit_cost, {"send": forecast}):
        assert jr.analyze(HILLSTROM, cost=cost).regret == stated
    assert forecast.to_pandas()["forecast"].sum() == pytest.approx(forecast.budget.mean)
    with pytest.raises(jr.InputError, match="baseline="):
        jr.analyze(HILLSTROM, cost=jr.forecast_cost(**rows))


UNTOUCHED = """
import os, signal, sys, warnings, jax, matplotlib, duckdb, pyarrow, jaxregret as jr
matplotlib.rcParams["text.usetex"] = True
def settings():
    libraries = dict(jax.config.values), dict.copy(matplotlib.rcParams)
    return libraries, dict(os.environ), warnings.showwarning, signal.getsignal(signal.SIGTERM)
before = settings()
jr.analyze("examples/hillstrom.json").sweep({"unit_cost": [0, 1]}).plot().render("png")
assert settings() == before and not {"pandas", "polars", "click"} & sys.modules.keys()
"""


def test_no_global_setting_changes():
    done = subprocess.run(
        [sys.executable, "-c", UNTOUCHED], cwd=ROOT, capture_output=True, check=False
    )
    assert (done.stdout, done.stderr) == (b"", b"")


def test_every_returned_type_is_exported():
    def own_types(hint):
        origin = typing.get_origin(hint) or hint
        mine = {origin} if getattr(origin, "__module__", "").startswith("jaxregret") else set()
        return mine.union(*map(own_types, typing.get_args(hint)))

    hints = []
    for value in (getattr(jr, name) for name in jr.__all__):
        members = [value]
        if isinstance(value, type):
            members = [getattr(value, name) for name in dir(value) if not name.startswith("_")]
            hints += [
                hint for name, hint in value.__annotations__.items() if not name.startswith("_")
            ]
        hints += [getattr(member, "__annotations__", {}).get("return") for member in members]
    returned = {kind for hint in hints for kind in own_types(hint) if isinstance(kind, type)}
    assert len(returned) > 25
    assert {kind.__name__ for kind in returned} <= set(jr.__all__)


TYPED = """
import jax, numpy as np, jaxregret as jr
arms, prior = jr.Arms([9, 9], np.ones(2), jax.numpy.ones(2)), jr.Prior(1, 1.5, 2, [3, 4])
decision = jr.decide(arms, prior, [0, 0.1], lift=jr.Lift(0, 0.1))
total: jax.Array = decision.regret.sum()
best: str = jr.analyze("a.csv", cost={"x": jr.Cost(1, 0.1)}, priors=jr.learn_priors("b.csv")).best_action
bad: int = jr.analyze({}, by="region", cost=jr.forecast_cost("c.csv")).unanswered
jr.Arms("a", None, {})  # refused
jr.Arms("a", "b", "c")  # refused
jr.decide(arms, prior, cost="free")  # refused
jr.analyze("a.csv", cost="free")  # refused
jr.analyze("a.csv", margn=1)  # refused
decision.regret.nonsense()  # refused
jr.decide_batch(arms, prior, [0, 0]).regret.nonsense()  # refused
jr.sample(jax.random.key(0), jr.posterior(arms, prior), 9).nonsense  # refused
jr.decidee  # refused
"""


# No line of TYPED has a type from the skipped libraries, which are most of what mypy would read.
MYPY = """
[mypy]
strict = True
allow_untyped_calls = True
follow_imports = silent
[mypy-_pytest.*,duckdb.*,hypothesis.*,IPython.*,jinja2.*,matplotlib.*,polars.*,pydantic.*,rich.*]
follow_imports = skip
follow_imports_for_stubs = True
"""


def test_types_tell_the_truth(write):
    pytest.importorskip("mypy")
    options = [f"--config-file={write(MYPY, 'mypy.ini')}", f"--cache-dir={os.devnull}"]
    command = [sys.executable, "-m", "mypy", *options, write(TYPED, "program.py")]
    found = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout
    refused = {at for at, line in enumerate(TYPED.splitlines(), 1) if line.endswith("# refused")}
    assert set(map(int, re.findall(r"program.py:(\d+): error", found))) == refused, found


@pytest.mark.parametrize(
    ("customers", "buyers", "revenue", "changes", "name"),
    [
        (1e11, (1e9, 2e9), (1e11, 2e11), {"unit_cost": 0.99975}, "unit_cost"),
        (300, (0, 1), (0, 50), {"unit_cost": 0.01, "alpha_price": 1.0001}, "alpha_price"),
    ],
)
def test_the_explained_slope_is_the_derivative_where_a_regret_bends_sharply(
    customers, buyers, revenue, changes, name
):
    test = {"alpha": 1, "beta": 100, "alpha_price": 1.2, "beta_price": 115} | changes
    for arm, count, total in zip(("control", "test"), buyers, revenue, strict=True):
        test |= {f"n_{arm}": customers, f"conversions_{arm}": {"buyers": count, "revenue": total}}
    result = jr.analyze(test)
    slope = result.to_dict()["sensitivity"][result.best_action][name]
    elasticity = abs(slope * test[name] / result.regret[result.best_action])
    words = {"unit_cost": "cost of sending", "alpha_price": "evenness of order values"}[name]
    [shown] = re.findall(rf"most is the {words}: .* by ([\d,.]+)%", result.explain())
    assert float(shown.replace(",", "")) == float(f"{elasticity:.2g}")


def test_a_turning_cost_is_told_from_the_present_one():
    test = {"n_control": 10**9, "conversions_control": {"buyers": 10**7, "revenue": 1e9}}
    test |= {"n_test": 10**9, "conversions_test": {"buyers": 2 * 10**7, "revenue": 2.0001e9}}
    assert "rises above 1.0001; it is 1.0000 now" in jr.analyze(test, cost=1).explain()

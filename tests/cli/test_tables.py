"""The commands that write a row for each campaign, grid point or segment."""

import csv
import json
import subprocess
import sys

import pytest

from tests.cli.test_decide import HILLSTROM
from tests.conftest import ROOT

pytest.importorskip("duckdb")

HEADER = "name,n_control,buyers_control,revenue_control,n_test,buyers_test,revenue_test,"
HEADER += "unit_cost,beta,alpha_price,beta_price,status\n"
GOOD = "21306,122,13908.33,21387,189,23038.11,0.3,100,1.2,115"
ANSWER = {
    "best_action": "send",
    "regret_send": 0.01259755,
    "regret_dont_send": 0.13528441,
    "prob_send_best": 0.8222546,
    "expected_gain": 0.12268687,
}


def answered(row):
    return {key: row[key] for key in ANSWER} == pytest.approx(ANSWER, abs=1e-7)


def test_bad_rows_get_their_reason_and_all_others_an_answer(run, write):
    table = f"{HEADER}a,{GOOD},x\nb,{GOOD.replace('122', '99999')},y\n\n"
    table += f"c,{GOOD.replace('0.3', 'free')},\nd,1,2\ne,{GOOD},z\n"
    result = run("batch", write(table, "batch.csv"), "--set", "alpha=1")
    rows = result.rows
    assert result.code == 1
    assert list(rows[0]) == ["name", *ANSWER, "checks", "status", "input_status"]
    assert [row["name"] for row in rows] == list("abcde")
    assert answered(rows[0]) and answered(rows[4])  # noqa: PT018
    assert [row["status"][:28] for row in rows[1:4]] == [
        'row 2: "control" has 99999 b',
        'row 3: unit_cost is "free", ',
        "row 4: The row is damaged: t",
    ]
    assert rows[1]["best_action"] is rows[1]["regret_send"] is None


def test_json_lines_with_a_broken_line_and_other_arms(run, write):
    line = json.dumps(json.loads(HILLSTROM.read_text()))
    named = json.dumps(
        {
            "arms": [
                {"name": name, "n": 50, "conversions": prices}
                for name, prices in (("x", [5]), ("y", [5, 9, 7]))
            ]
        }
    )
    path = write(f"{line}\n{{oops\n\n{named}\n{line}\n", "batch.jsonl")
    rows = run("batch", path, "--details").rows
    assert answered(rows[0]) and answered(rows[3])  # noqa: PT018
    assert (rows[0]["gain_low"], rows[0]["gain_high"]) == pytest.approx(
        (-0.13576, 0.38938), abs=1e-5
    )
    assert rows[1]["status"].startswith("row 2: Not valid JSON")
    assert (rows[2]["best_action"], rows[2]["gain_x"]) == ("y", 0)
    assert run("batch", path, "-o", path.with_name("out.csv")).refused("different arms")
    assert not path.with_name("out.csv").exists()


def test_output_forms_and_formulas(run, write, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    path = write(f"{HEADER.replace('status', '@note')}=1+1,{GOOD},-5\n", "batch.csv")
    for ending in ("csv", "parquet"):
        assert run("batch", path, "--set", "alpha=1", "-o", tmp_path / f"out.{ending}")[:2] == (
            0,
            "",
        )
    [saved] = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (saved["name"], saved["'@note"]) == ("'=1+1", "-5")
    [row] = parquet.read_table(tmp_path / "out.parquet").to_pylist()
    assert row["name"] == "=1+1"
    assert answered(row)
    assert run("batch", path, "-o", path).refused("is an input")
    assert run("batch", path, "-o", tmp_path / "out.xls").refused("must end in")
    assert run("batch", write(HEADER.replace("alpha_price", "alpha_prize"), "slip.csv")).refused(
        'Did you mean "alpha_price"'
    )


def test_a_closed_pipe_is_quiet():
    # The rows are 185 KB, and a pipe holds 64.
    command = [sys.executable, "-m", "jaxregret", "sweep", HILLSTROM, "--vary", "unit_cost=0:1:500"]
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert json.loads(process.stdout.readline())["unit_cost"] == 0
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_a_sweep_and_its_charts(run, tmp_path):
    rows = run(
        "sweep",
        HILLSTROM,
        "--vary",
        "unit_cost=0:0.6:3",
        "--vary",
        "alpha_price=0.12:12:3:log",
        "--plot",
        tmp_path / "map.png",
    ).rows
    assert [(row["unit_cost"], row["alpha_price"]) for row in rows[3:6]] == [
        (0.3, 0.12),
        (0.3, 1.2),
        (0.3, 12),
    ]
    assert answered(rows[4])
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    run("sweep", HILLSTROM, "--vary", "unit_cost=0,0.6", "--plot", tmp_path / "line.svg")
    assert "turns at 0.423" in (tmp_path / "line.svg").read_text()


@pytest.mark.parametrize(
    ("vary", "words"),
    [
        ("alpah=1", 'Did you mean "alpha"'),
        ("alpha=0,1", "above 0"),
        ("unit_cost=0:1:5:log", "log range"),
        ("alpha=1:2", "a range such as"),
        ("cost:x=1", "only"),
    ],
)
def test_a_bad_sweep_is_refused(run, vary, words):
    assert run("sweep", HILLSTROM, "--vary", vary).refused(words)


def test_hillstroms_three_arms(run, public_data):
    path = public_data / "hillstrom.csv"
    assert (
        run(
            path, "--margin", 0.4, "--cost", "Mens E-Mail=0.25", "--cost", "Womens E-Mail=0.10"
        ).json["best_action"]
        == "Womens E-Mail"
    )
    found = run(path, "--cost", 0.1, "--details").json
    assert found["best_action"] == "Mens E-Mail"
    assert found["break_even_cost"]["Mens E-Mail"] == pytest.approx(0.77, abs=0.01)
    assert found["gain_interval"]["Mens E-Mail"] == pytest.approx([0.39, 0.95], abs=0.015)


def test_hillstroms_segments_without_buyers_are_sensible(run, public_data):
    result = run(
        public_data / "hillstrom.csv",
        "--cost",
        0.1,
        "--by",
        "history_segment",
        "--by",
        "channel",
        "--by",
        "zip_code",
    )
    assert (result.code, len(result.rows)) == (0, 57)
    assert all(
        0 < row["gain_Mens E-Mail"] < 3 and row["prob_best_Mens E-Mail"] < 0.99
        for row in result.rows
    )

"""The process around a command: its outputs and streams, signals, and the cache."""

import json
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cli.test_decide import HILLSTROM
from tests.conftest import ROOT

pytest.importorskip("duckdb")
pty = pytest.importorskip("pty")

COMMAND = [sys.executable, "-m", "jaxregret"]
AS_NOHUP = """
import runpy, signal
signal.signal(signal.SIGHUP, signal.SIG_IGN)
signal.signal(signal.SIGINT, signal.default_int_handler)
runpy.run_module("jaxregret")
"""
TABLE = "arm,revenue\n" + "control,0\ncontrol,5\nскидка,0\nскидка,9\n" * 30


def process(*arguments, environment=None, **options):
    environment = os.environ | (environment or {})
    return subprocess.run(
        [*COMMAND, *arguments],
        capture_output=True,
        check=False,
        cwd=ROOT,
        env=environment,
        **options,
    )


def test_a_pipe_and_a_device_are_written_to_and_stay_what_they_are(run, tmp_path):
    pipe = tmp_path / "rows.csv"
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as reader:
        received = reader.submit(pipe.read_text)
        assert run("batch", HILLSTROM, "-o", pipe).code == 0
    assert '"send",0.01259' in received.result()
    assert stat.S_ISFIFO(pipe.stat().st_mode)

    leader, follower = pty.openpty()
    assert run("batch", HILLSTROM, "-o", os.ttyname(follower)).code == 0
    assert json.loads(os.read(leader, 1000))["best_action"] == "send"
    assert run("batch", HILLSTROM, "-o", "-").rows[0]["best_action"] == "send"


def test_an_open_file_is_added_to(run, write):
    log = write("earlier\n", "log.txt")
    with log.open("a") as file:
        assert run("batch", HILLSTROM, "-o", f"/dev/fd/{file.fileno()}").code == 0
    assert log.read_text().startswith('earlier\n{"name"')


def test_the_summary_gives_way_to_a_chart_on_stdout(run):
    found = run("plan", ROOT / "tests/reference/plans/two_steps.json", "--plot", "-")
    assert found.out.rstrip().endswith("</svg>")
    assert json.loads(found.err)["plans"]["s0"]["cost"] == 3


@pytest.mark.parametrize(
    "line",
    [
        "batch IN -o OUT.csv",
        "IN --by region -o OUT.csv",
        "report IN -o OUT.html",
        "sweep IN --vary alpha=1,2 -o OUT.csv",
        "sweep IN --vary alpha=1,2 --plot OUT.svg",
        "plan IN --plot OUT.svg",
        "cost IN --predict IN -o OUT.csv",
        "cost IN --feature x --plot OUT.png",
    ],
)
def test_every_output_is_checked_before_the_input_is_read(run, write, tmp_path, line):
    unreadable, ending = write("{", "broken.json"), line.rpartition("OUT")[2]
    locked = write("kept", f"locked{ending}")
    locked.chmod(0o444)
    (tmp_path / f"folder{ending}").mkdir()
    for stem, reason in (
        ("locked", "read-only"),
        ("absent/out", "not written"),
        ("folder", "is a folder"),
    ):
        words = [word.replace("OUT", f"{tmp_path}/{stem}") for word in line.split()]
        assert run(*(unreadable if word == "IN" else word for word in words)).refused(reason)
    assert locked.read_text() == "kept"


def test_two_results_cannot_share_stdout(run):
    for name in ("-", "/dev/stdout"):
        assert run("sweep", HILLSTROM, "--vary", "alpha=1,2", "--plot", name).refused("Two results")


def test_a_table_from_stdin_to_a_cp1252_stdout(tmp_path):
    environment = {"PYTHONIOENCODING": "cp1252", "TMPDIR": str(tmp_path)}
    done = process("-", "--explain", input=TABLE.encode(), environment=environment)
    assert (done.returncode, done.stdout[:14]) == (0, rb'Choose "\u0441')
    assert not list(tmp_path.iterdir())


def test_parquet_from_a_pipe(run, write, tmp_path):
    from pyarrow import csv, parquet

    table, pipe = write(TABLE, "table.csv"), tmp_path / "pipe"
    parquet.write_table(csv.read_csv(table), tmp_path / "table.parquet")
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as writer:
        writer.submit(pipe.write_bytes, (tmp_path / "table.parquet").read_bytes())
        assert run(pipe).json == run(table).json


@pytest.mark.parametrize(
    ("closed", "arguments"), [(1, [HILLSTROM]), (1, ["batch", HILLSTROM]), (0, ["-"])]
)
def test_a_closed_stream_is_named(closed, arguments):
    command = ["sh", "-c", f'exec "$@" {closed}>&-', "sh", *COMMAND, *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, check=False)
    assert (done.returncode, done.stderr[:16]) == (2, b"error: Standard ")


def test_a_missing_device_is_named():
    done = process(HILLSTROM, environment={"JAX_PLATFORMS": "abacus"})
    assert done.returncode == 2
    assert done.stderr.startswith(b"error: JAX has no device with JAX_PLATFORMS=abacus.")


@pytest.mark.parametrize(
    "arguments",
    [
        ["-m", "jaxregret", "schema"],
        ["-c", "from jaxregret.files.outputs import *; write_whole(STDOUT, bytes(9000))"],
    ],
)
def test_output_that_is_cut_short_is_a_failure_in_unbuffered_python_too(tmp_path, arguments):
    command = ["sh", "-c", 'ulimit -f 1; exec "$@"', "sh", sys.executable, "-uB", *arguments]
    with (tmp_path / "out").open("wb") as file:
        done = subprocess.run(command, cwd=ROOT, stdout=file, stderr=subprocess.PIPE, check=False)
    assert done.returncode != 0
    assert b"File too large" in done.stderr


def test_the_users_matplotlib_settings_do_no_harm(write, tmp_path):
    settings = write("text.usetex: True\n", "matplotlibrc")
    environment = {"MPLBACKEND": "of_another_environment", "MATPLOTLIBRC": str(settings)}
    done = process(
        "sweep",
        HILLSTROM,
        "--vary",
        "unit_cost=0,0.6",
        "--plot",
        tmp_path / "chart.svg",
        environment=environment,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert "turns at 0.423" in (tmp_path / "chart.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "doing"),
    [
        (["--method", "mc", "--samples", "1e11"], b"Simulating"),
        (["--vary", "alpha=1:2:1e6", "--vary", "beta=1:2:1e5", "-o", "out.csv"], b"Deciding"),
    ],
)
def test_a_job_of_hours_shows_progress_outlives_a_hangup_and_stops_at_ctrl_c(
    tmp_path, arguments, doing
):
    def wait_for(text):
        seen = b""
        while text not in seen:
            seen += os.read(leader, 1000)

    leader, follower = pty.openpty()
    command = [
        sys.executable,
        "-c",
        AS_NOHUP,
        *(["sweep"] if "--vary" in arguments else []),
        HILLSTROM,
        *arguments,
    ]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    job = subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=follower)
    os.close(follower)
    try:
        wait_for(doing)
        job.send_signal(signal.SIGHUP)
        for _ in range(3):
            wait_for(doing)
        job.send_signal(signal.SIGINT)
        assert job.wait(timeout=60) == 130
    finally:
        job.kill()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("is_first", [True, False])
def test_a_terminal_is_told_when_a_first_run_compiles(monkeypatch, tmp_path, capsys, is_first):
    from jaxregret.batch.programs import compiled
    from jaxregret.caller import called_by
    from jaxregret.cli import terminal

    monkeypatch.setattr(terminal, "_is_terminal", lambda stream: True)
    monkeypatch.setattr(terminal, "_PATIENCE", 0)
    monkeypatch.setattr(terminal.cache, "prepare_jax", lambda accelerate: tmp_path)
    for _ in range(1 if is_first else 2):
        os.utime(tmp_path, (0, 0))
        caller = terminal.Terminal()
        caller.start(accelerate=False)
        with called_by(caller):
            assert compiled(lambda x: 2 * x, "double", "least")(1.5) == 3
    caller.tick()
    assert ("Compiling (first run only)" in capsys.readouterr().err) == is_first


def test_the_cache_is_repaired_and_bounded(tmp_path):
    from jaxregret.cli.cache import LARGEST_CACHE

    folder = tmp_path / "jaxregret"
    environment = {"XDG_CACHE_HOME": str(tmp_path), "JAX_COMPILATION_CACHE_DIR": str(folder)}
    first = process(HILLSTROM, environment=environment)
    entries = {path: path.stat().st_size for path in folder.iterdir()}
    assert {path.name[:4] for path in entries} == {"jit_", "trac"}
    for path, size in entries.items():
        os.truncate(path, size // 2)
    for age in range(3):
        with (folder / f"old-{age}-cache").open("wb") as file:
            file.truncate(LARGEST_CACHE // 2)
        os.utime(file.name, (100 - age, 100 - age))
    again = process(HILLSTROM, environment=environment)
    assert (again.stdout, again.stderr) == (first.stdout, b"")
    assert all(path.stat().st_size > 0.9 * size for path, size in entries.items())
    assert [path.name for path in folder.glob("old*")] == ["old-0-cache"]

import json
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

import jax
import pytest

ROOT = Path(__file__).parents[1]


# Few other processes need a worker's programs, and packing one adds a tenth to compiling it.
# JAX reads this when it first compiles, which some test modules do as they are imported.
jax.config.update("jax_enable_compilation_cache", False)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(autouse=True)
def array_tests_use_a_card_if_there_is_one(request, monkeypatch):
    """Their jobs are so small that they would otherwise stay on the CPU."""
    if request.path.parent.name in ("batch", "decision"):
        monkeypatch.setattr("jaxregret.batch.ladder._WORTH_A_CARD", 0)


@pytest.fixture(scope="session")
def small_database():
    """Open an empty database, in the one DuckDB that runs for the whole session."""
    duckdb = pytest.importorskip("duckdb")
    from jaxregret.files.tables.connection import _OPTIONS

    settings = {"threads": 1, "temp_directory": "", "enable_external_file_cache": False}
    engine, names = duckdb.connect(config=_OPTIONS | settings), map("read_{}".format, count())

    @contextmanager
    def database(folder):
        name = next(names)
        try:
            with engine.cursor() as own:
                own.execute(f"SET enable_progress_bar = false; ATTACH ':memory:' AS {name}")
                yield own.execute(f"USE {name}")
        finally:
            engine.execute(f"DETACH {name}")

    with engine:
        yield database


@pytest.fixture
def small_tables(small_database, monkeypatch):
    """For many reads of a few rows, where starting DuckDB and its threads is a third of the time."""
    monkeypatch.setattr("jaxregret.files.tables.connection._database", small_database)


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def rows(self):
        return [json.loads(line, parse_constant=pytest.fail) for line in self.out.splitlines()]

    def refused(self, *words):
        assert (self.code, self.out) == (2, "")
        for word in words:
            assert word in self.err
        return True


@pytest.fixture
def run(capsys):
    """Run a command line in this process."""
    from jaxregret.cli.main import main

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        return Result(code, *capsys.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    """Write text, bytes or a JSON value to a file, and return its path."""

    def write(content, name="input.json"):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def public_data():
    """Other people's data sets, which may lie beside the checkout but never in it."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not here")
    return folder

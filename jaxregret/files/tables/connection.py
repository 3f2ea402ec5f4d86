"""The DuckDB connection in which tables are opened, and its limits."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import duckdb

from jaxregret.caller import option
from jaxregret.errors import InputError, quoted
from jaxregret.files.opening import Format
from jaxregret.files.tables.grids import long_cells
from jaxregret.files.tables.table import Table

_OPTIONS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
# Larger groupings spill to the temporary folder. Each thread needs a share that cannot spill.
_MEMORY_LIMIT, _MOST_THREADS = "1200MB", 8


def _database(folder: Path | None) -> duckdb.DuckDBPyConnection:
    """Without a folder nothing may reach the disk, so memory is limited by the machine alone."""
    spilling = {"memory_limit": _MEMORY_LIMIT, "temp_directory": f"{folder}/spill"}
    database = duckdb.connect(config=_OPTIONS | (spilling if folder else {"temp_directory": ""}))
    [(cores,)] = database.execute("SELECT current_setting('threads')").fetchall()
    database.execute(f"SET enable_progress_bar = false; SET threads = {min(cores, _MOST_THREADS)}")
    return database


def drop(database: duckdb.DuckDBPyConnection, name: str) -> None:
    """Drop a table, and give all freed memory back to the system, as DuckDB does when its limit is set."""
    [(spills,)] = database.execute("SELECT current_setting('temp_directory')").fetchall()
    limit = f"SET memory_limit = '{_MEMORY_LIMIT}'" if spills else "RESET memory_limit"
    database.execute(f"DROP TABLE {name}; {limit}")


@contextmanager
def connect(
    source: Any, name: str, form: Format, folder: Path | None, beside: Table | None
) -> Iterator[Table]:
    """Open a file, with a `folder` for temporary ones, or else an Arrow table."""
    with nullcontext(beside.database) if beside else _database(folder) as database, long_cells():
        table = Table(database, name, form)
        try:
            if folder is None:
                table.open_frame(source, form)
            else:
                table.open_file(source, form, folder)
            yield table
        except RuntimeError as error:
            if isinstance(
                error.__context__ or error.__cause__, KeyboardInterrupt
            ) or "interrupted" in str(error):
                raise KeyboardInterrupt from None  # DuckDB's form of Ctrl-C.
            raise
        except UnicodeError:
            raise InputError(
                f"Part of {quoted(name)} is not {table.encoding} text. Save it as UTF-8, or give "
                f"{option('encoding')}."
            ) from None
        except duckdb.Error as error:
            raise InputError(
                f"{quoted(name)} cannot be read: {str(error).splitlines()[0]}"
            ) from None

"""Reading 50 million simulated customers, beside the same grouping in DuckDB alone."""

from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from benchmarks.timing import duration, jaxregret, race

ROWS = 50_000_000
CUSTOMERS = """
    SELECT range AS user_id, ['control', 'mail', 'offer'][1 + (hash(range) % 3)::INTEGER] AS arm,
        CASE WHEN hash(range, 1) % 50 = 0 THEN (hash(range, 2) % 20000) / 100 + 1 ELSE 0 END AS revenue
    FROM range(?)"""
TOTALS = """
    SELECT arm, count(*), count_if(revenue > 0), sum(revenue), sum(revenue * revenue), max(revenue)
    FROM {} GROUP BY arm"""
BY_ID = """(
    SELECT min(arm) AS arm, sum(revenue) AS revenue
    FROM {} GROUP BY user_id HAVING min(arm) = max(arm))"""


def tables(data):
    rows = []
    with TemporaryDirectory() as name:
        # DuckDB gets the memory limit under which the command runs it.
        database = duckdb.connect(config={"memory_limit": "1200MB", "temp_directory": name})
        database.execute("SET enable_progress_bar = false")
        for form in ("csv", "parquet"):
            small, large = Path(name, f"small.{form}"), Path(name, f"large.{form}")
            for path, count in ((small, 30_000), (large, ROWS)):
                getattr(database.sql(CUSTOMERS, params=[count]), f"write_{form}")(str(path))
            for label, source, options in (("no id", "{}", ["--id", ""]), ("by id", BY_ID, [])):
                query = TOTALS.format(source.format(f"'{large}'"))
                runs = [jaxregret(path, *options, XDG_CACHE_HOME=name) for path in (small, large)]
                alone, start_up, whole = race(
                    lambda query=query: database.sql(query).fetchall(),
                    *runs,
                    rounds=3 if options else 1,
                )
                rows.append(
                    (
                        f"{form}, {label}",
                        duration(alone),
                        duration(whole),
                        f"{(whole - start_up) / alone:.2f}",
                        f"{runs[1].gigabytes():.2f} GB",
                    )
                )
    yield (
        (
            "50 million rows",
            "DuckDB alone",
            "`jaxregret`",
            "Less start-up, over DuckDB",
            "Peak memory",
        ),
        rows,
    )

"""Ten million simulated customers and as many dated orders, beside DuckDB's own join and grouping."""

from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from benchmarks.timing import duration, jaxregret, race

ROWS, FEW_ROWS = 10_000_000, 30_000
# Customers enter over three weeks. Orders run from a month before the first to five weeks after.
TABLES = {
    "assigned": """
        SELECT range AS user_id, ['control', 'mail'][1 + (hash(range) % 2)::INTEGER] AS arm,
            TIMESTAMP '2026-03-01' + to_seconds((hash(range, 1) % (21 * 86400))::BIGINT) AS assigned_at
        FROM range({rows})""",
    "orders": """
        SELECT (hash(range, 2) % {rows})::BIGINT AS user_id,
            TIMESTAMP '2026-01-30' + to_seconds((hash(range, 3) % (65 * 86400))::BIGINT) AS ordered_at,
            (hash(range, 4) % 20000) / 100 + 1 AS revenue
        FROM range({rows})""",
}
TOTALS = """
    SELECT arm, count(*), sum(revenue), sum(revenue * revenue), covar_pop(revenue, earlier) FROM (
        SELECT any_value(arm) AS arm, sum(if(ordered_at < assigned_at, revenue, 0)) AS earlier,
            sum(if(ordered_at >= assigned_at AND ordered_at < assigned_at + INTERVAL 28 DAY, revenue, 0))
                AS revenue
        FROM {customers} LEFT JOIN '{orders}' USING (user_id) GROUP BY user_id
    ) GROUP BY arm"""
# As the command does, this takes each id's first assignment and leaves out those in two arms.
BY_ID = """(
    SELECT user_id, min(arm) AS arm, min(assigned_at) AS assigned_at
    FROM '{}' GROUP BY user_id HAVING min(arm) = max(arm))"""


def write_files(database, folder, form, rows):
    paths = [Path(folder, f"{name}_{rows}.{form}") for name in TABLES]
    for path, query in zip(paths, TABLES.values(), strict=True):
        getattr(database.sql(query.format(rows=rows)), f"write_{form}")(str(path))
    return paths


def measure(database, folder, form):
    files = [write_files(database, folder, form, rows) for rows in (FEW_ROWS, ROWS)]
    small, large = (
        jaxregret(assigned, "--orders", orders, "--window", 28, XDG_CACHE_HOME=folder)
        for assigned, orders in files
    )
    assigned, orders = files[-1]

    def alone(customers):
        return lambda: database.sql(TOTALS.format(customers=customers, orders=orders)).fetchall()

    same, trusting, start_up, whole = race(
        alone(BY_ID.format(assigned)), alone(f"'{assigned}'"), small, large, rounds=5
    )
    ratios = (f"{(whole - start_up) / own:.2f}" for own in (same, trusting))
    return form, duration(same), duration(whole), *ratios, f"{large.gigabytes():.2f} GB"


def tables(data):
    with TemporaryDirectory() as folder:
        # DuckDB gets the memory limit under which the command runs it.
        database = duckdb.connect(config={"memory_limit": "1200MB", "temp_directory": folder})
        database.execute("SET enable_progress_bar = false")
        rows = [measure(database, folder, form) for form in ("csv", "parquet")]
    header = (
        "10 million customers and orders",
        "DuckDB alone",
        "`jaxregret`",
        "Less start-up, over DuckDB",
    )
    yield (*header, "The same where DuckDB trusts ids to be unique", "Peak memory"), rows

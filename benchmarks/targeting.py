"""Rules from a million simulated customers by 20 features, applied to ten million, beside a forest."""

import json
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np

from benchmarks.timing import duration, jaxregret


def draw(stream, count):
    """SQL for a random whole number below `count`."""
    return f"(hash(range * 64 + {stream}) % {count})::INTEGER"


TESTED, LISTED, HELD_OUT, COST = 1_000_000, 10_000_000, 200_000, 0.5
NUMBERS, LABELS = [f"x{at}" for at in range(16)], [f"label{at}" for at in range(4)]
FEATURES = ", ".join(
    [f"({draw(at, 20000)} - 10000) / 100 AS {name}" for at, name in enumerate(NUMBERS)]
    + [
        f"['north', 'south', 'east', 'west'][1 + {draw(at, 4)}] AS {name}"
        for at, name in enumerate(LABELS, 20)
    ]
)
# What sending adds to the chance of a sale: a rule on two features, and a slope in a third.
LIFT = "0.03 * (x0 > -20 AND label0 IN ('north', 'east'))::INTEGER + 0.00006 * (x1 + 100)"
TEST = f"""
    SELECT customer_id, if(is_sent, 'mail', 'control') AS arm, {", ".join(NUMBERS + LABELS)},
        if(luck < 0.01 + 0.0002 * (x2 + 100) + if(is_sent, {LIFT}, 0), price, 0) AS revenue
    FROM (
        SELECT range AS customer_id, {draw(30, 2)} = 1 AS is_sent, {draw(31, 10**6)} / 1e6 AS luck,
            10 + {draw(32, 8001)} / 100 AS price, {FEATURES}
        FROM range({TESTED})
    )"""
LIST = f"SELECT range AS customer_id, {FEATURES} FROM range({TESTED}, {TESTED + LISTED})"
GAIN = f"50 * ({LIFT}) - {COST}"


def ours(database, folder, form):
    """The seconds to fit, and to fit and write the list; the peak memory; the true and the printed gain."""
    test, listed, output = (Path(folder, f"{name}.{form}") for name in ("test", "list", "output"))
    for path, query in ((test, TEST), (listed, LIST)):
        getattr(database.sql(query), f"write_{form}")(str(path))
    line = "target", test, "--features", ",".join(NUMBERS + LABELS), "--cost", COST
    fit, whole = (
        jaxregret(*line, *more, XDG_CACHE_HOME=folder)
        for more in ((), ("--apply", listed, "-o", output))
    )
    start = time.perf_counter()
    printed = subprocess.run(
        fit.command, env=fit.environment, capture_output=True, check=True
    ).stdout
    fitted = time.perf_counter()
    memory = whole.gigabytes()
    seconds = fitted - start, time.perf_counter() - fitted
    [(gain,)] = database.sql(
        f"SELECT avg(if(action = 'mail', {GAIN}, 0)) FROM '{output}'"
    ).fetchall()
    for path in (test, listed, output):
        path.unlink()
    value = json.loads(printed)["value"]["mean"]
    return (
        f"`target`, {form}",
        *map(duration, seconds),
        f"{memory:.2f} GB",
        f"{gain:.3f}",
        f"{value:.3f}",
    )


def matrix(frame):
    labels = [
        frame[name] == level for name in LABELS for level in ("north", "south", "east", "west")
    ]
    return np.column_stack([*(frame[name] for name in NUMBERS), *labels])


def causal_forest(database):
    """EconML's, on arrays in memory. Its time for the list is that of a sample, scaled up."""
    from econml.grf import CausalForest

    test = database.sql(TEST).fetchnumpy()
    new = database.sql(f"SELECT *, {GAIN} AS gain FROM ({LIST}) LIMIT {HELD_OUT}").fetchnumpy()
    inputs, new_inputs, start = matrix(test), matrix(new), time.perf_counter()
    forest = CausalForest(
        n_estimators=48, min_samples_leaf=2000, max_depth=8, n_jobs=-1, random_state=0
    )
    forest.fit(inputs, test["arm"] == "mail", test["revenue"])
    fitted = time.perf_counter()
    sends = forest.predict(new_inputs)[:, 0] > COST
    whole = fitted - start + (time.perf_counter() - fitted) * LISTED / HELD_OUT
    gain = np.mean(sends * new["gain"])
    return (
        "EconML's causal forest, 48 trees",
        duration(fitted - start),
        duration(whole),
        "",
        f"{gain:.3f}",
        "",
    )


def tables(data):
    header = (
        "A million customers",
        "Fit",
        "With ten million listed",
        "Peak memory",
        "True gain",
        "`value`",
    )
    with TemporaryDirectory() as folder:
        database = duckdb.connect(config={"memory_limit": "500MB", "temp_directory": folder})
        database.execute("SET enable_progress_bar = false")
        [gains] = database.sql(
            f"SELECT avg({GAIN}), avg(greatest({GAIN}, 0)) FROM ({LIST})"
        ).fetchall()
        bounds = [
            (name, "", "", "", f"{gain:.3f}", "")
            for name, gain in zip(("Mailing everyone", "Knowing the truth"), gains, strict=True)
        ]
        found = [ours(database, folder, form) for form in ("csv", "parquet")]
        yield header, [*found, causal_forest(database), *bounds]

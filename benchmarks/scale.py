"""Millions of campaigns from Parquet to Parquet, a sweep, and the worst-case search."""

from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import numpy as np

import jaxregret as jr
from benchmarks.timing import duration, jaxregret, race, seconds
from tests.reference import cases

MILLION = 1_000_000


def write_batch(path, batch, rows, copies=1):
    import pyarrow as pa
    from pyarrow import parquet

    columns = {"name": [f"campaign {at}" for at in range(rows)], "unit_cost": batch.cost[:rows, 1]}
    for stem, values in zip(("n", "buyers", "revenue"), batch.arms, strict=True):
        columns |= {f"{stem}_control": values[:rows, 0], f"{stem}_test": values[:rows, 1]}
    table = pa.table(
        columns
        | {key: values[:rows] for key, values in zip(cases.PRIORS, batch.prior, strict=False)}
    )
    with parquet.ParquetWriter(path, table.schema) as writer:
        for _ in range(copies):
            writer.write_table(table, row_group_size=2**17)


def tables(data):
    batch = cases.random_cases(MILLION, seed=0, hard=False)
    thousand = jax.tree.map(lambda leaf: leaf[:1000], batch)
    priors = {
        "prior_mean": np.geomspace(0.002, 0.1, 25),
        "prior_strength": np.geomspace(10, 5000, 40),
    }
    box = {
        "unit_cost": (0, 1),
        "alpha": (0.5, 50),
        "beta": (1, 1000),
        "alpha_price": (0.6, 9),
        "beta_price": (10, 1000),
    }
    searches = {
        "`sweep`, 1,000 campaigns by 1,000 priors": lambda: sum(
            len(p.campaign) for p in jr.sweep(*thousand, priors)
        ),
        "`worst_case`, 1,000 campaigns, five inputs": lambda: jr.worst_case(*thousand, box),
    }
    yield (
        ("Search", "Time"),
        [(name, duration(seconds(search, 1))) for name, search in searches.items()],
    )

    with TemporaryDirectory() as name:
        folder, runs = Path(name), []
        # Start-up includes loading each program that the large file needs, so its file needs them too.
        hardest = np.argsort(
            np.minimum(batch.arms.buyers.min(axis=1) * batch.prior.alpha_price, 1e9)
        )[:1000]
        sources = [
            (jax.tree.map(lambda leaf: leaf[hardest], batch), 1000, 1),
            (batch, MILLION, 1),
            (batch, MILLION, 10),
        ]
        for at, source in enumerate(sources):
            write_batch(folder / f"{at}.parquet", *source)
            runs.append(
                jaxregret(
                    "batch",
                    folder / f"{at}.parquet",
                    "-o",
                    folder / "out.parquet",
                    XDG_CACHE_HOME=name,
                )
            )
        alone, start_up, million = race(lambda: jr.decide_batch(*batch), *runs[:2], rounds=7)
        ten_million = seconds(runs[2], 1)
        rows = [
            ("`decide_batch` alone, 1 million", duration(alone), "", ""),
            ("Start-up: `batch` on 1,000", duration(start_up), "", ""),
        ]
        for label, taken, run, copies in (
            ("1 million", million, runs[1], 1),
            ("10 million", ten_million, runs[2], 10),
        ):
            rows.append(
                (
                    f"`batch`, {label}",
                    duration(taken),
                    f"{(taken - start_up) / (copies * alone):.2f}",
                    f"{run.gigabytes():.2f} GB",
                )
            )
    yield ("Parquet to Parquet", "Time", "Less start-up, over `decide_batch`", "Peak memory"), rows

"""The command's first and later runs, beside a process that only imports JAX and makes an array."""

import compileall
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import jaxregret as jr
from benchmarks.timing import Process, duration, jaxregret, race

EXAMPLES = Path(__file__).parents[1] / "examples"
JSON, TABLE = EXAMPLES / "hillstrom.json", (EXAMPLES / "customers.csv", "--cost", 0.1)


def command_lines(folder):
    priors, page = f"{folder}/priors.json", f"{folder}/report.html"
    jr.learn_priors(EXAMPLES / "campaigns.csv").save(priors)
    ranges = "--vary", "unit_cost=0.2,0.5", "--vary", "alpha=0.5,5"
    return {
        "`jaxregret FILE`": (JSON,),
        "`--explain`, on JSON": (JSON, "--explain"),
        "`--explain`, on a table": (*TABLE, "--explain"),
        "`--by`": (*TABLE, "--by", "region"),
        "`--priors --explain`": (JSON, "--priors", priors, "--explain"),
        "`--worst-case`": ("sweep", JSON, *ranges, "--worst-case"),
        "`report` with `--audience` and `--by`": (
            *("report", *TABLE, "--audience", 1e6, "--by", "region", "-o", page),
        ),
    }


def tables(data):
    compileall.compile_dir(Path(jr.__file__).parent, quiet=1)  # As pip has done for JAX.
    bare, rows = Process("-c", "import jax.numpy as jnp; jnp.zeros(1).block_until_ready()"), []
    with TemporaryDirectory() as folder:
        fresh = count()

        def first_run(line):
            # Matplotlib's list of fonts is made once for a user, and is none of this cache.
            cache = {"XDG_CACHE_HOME": f"{folder}/{next(fresh)}", "MPLCONFIGDIR": folder}
            jaxregret(*line, **cache)()

        for name, line in command_lines(folder).items():
            later = jaxregret(*line, XDG_CACHE_HOME=folder, MPLCONFIGDIR=folder)
            unit, *times = race(bare, partial(first_run, line), later, rounds=5)
            rows.append((name, *(f"{taken / unit:.2f}" for taken in times), duration(unit)))
    yield ("Command", "First run", "Later runs", "The unit"), rows

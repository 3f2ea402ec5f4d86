"""The whole process of the command, beside one that only imports JAX and makes an array."""

from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import Process, duration, jaxregret, race

EXAMPLE = Path(__file__).parents[1] / "examples" / "hillstrom.json"


def tables(data):
    with TemporaryDirectory() as folder:
        fresh = count()
        bare, warm, cold = race(
            Process("-c", "import jax.numpy as jnp; jnp.zeros(1).block_until_ready()"),
            jaxregret(EXAMPLE, XDG_CACHE_HOME=folder),
            lambda: jaxregret(EXAMPLE, XDG_CACHE_HOME=f"{folder}/{next(fresh)}")(),
            rounds=7,
        )
    runs = {
        "Importing JAX and making one array": bare,
        "`jaxregret`": warm,
        "`jaxregret`, first run": cold,
    }
    yield (
        ("Process", "Time", "Ratio"),
        [(name, duration(taken), f"{taken / bare:.2f}") for name, taken in runs.items()],
    )

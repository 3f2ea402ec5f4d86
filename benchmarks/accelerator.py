"""The kinds of campaign of `throughput` on a GPU, beside the same host's CPU."""

from functools import partial

import jax
import numpy as np

import jaxregret as jr
from benchmarks.campaigns import inputs, simulate
from benchmarks.throughput import ROWS
from benchmarks.timing import duration, race, seconds, times

MORE = 16  # Times as many campaigns, so that a card gets a dozen chunks.


def on_the_cpu(function, *arguments, **keywords):
    with jax.default_device("cpu"):
        return function(*arguments, **keywords)


def disagreement(one, other):
    """The largest difference of a regret, over what the two results' `error`s allow."""
    return np.max(np.abs(one.regret - other.regret).max(axis=1) / (one.error + other.error))


def jobs_of(kind, count):
    given = inputs(on_the_cpu(simulate, kind, MORE * count))
    decide = partial(jr.decide_batch, **given)
    return decide, partial(decide, dtype="float32"), partial(jr.sensitivity_batch, **given)


def rows():
    plain = jobs_of(*ROWS["2 arms"])[0]
    for name, (kind, count) in ROWS.items():
        jobs = jobs_of(kind, count)
        counts = MORE * np.array([ROWS["2 arms"][1], *[count] * len(jobs)])
        unit, deciding, single, differentiating = race(plain, *jobs) / counts
        expected = on_the_cpu(jobs[0])
        cpu = seconds(partial(on_the_cpu, jobs[0]), rounds=1) / counts[1]
        yield (
            name,
            duration(deciding),
            f"{deciding / unit:.3g}",
            f"{differentiating / deciding:.1f}",
            duration(single),
            times(cpu / deciding),
            ", ".join(f"{disagreement(job(), expected):.1g}" for job in jobs[:2]),
        )


def tables(data):
    if jax.default_backend() == "cpu":
        return
    header = "Campaigns", "`decide_batch`", "Over 2 arms", "`sensitivity_batch` over that"
    yield (*header, "In float32", "Speed against the CPU", "Disagreement with it"), list(rows())

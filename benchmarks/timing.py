"""Timing. Rivals take turns, so that a busy machine slows them alike."""

import os
import subprocess
import sys
import time

import jax
import numpy as np


def race(*functions, rounds=5):
    """Each function's median time in seconds, after one call to warm it up."""
    times = np.empty((rounds + 1, len(functions)))
    for row in times:
        for at, function in enumerate(functions):
            start = time.perf_counter()
            jax.block_until_ready(function())
            row[at] = time.perf_counter() - start
    return np.median(times[1:], axis=0)


def seconds(function, rounds=5):
    return race(function, rounds=rounds)[0]


# A child starts with its parent's memory counted as its own, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


class Process:
    """A Python command line to time. `gigabytes` runs it once more, for its peak memory."""

    def __init__(self, *arguments, **environment):
        self.command = [sys.executable, *map(str, arguments)]
        self.environment = os.environ | environment

    def __call__(self):
        subprocess.run(self.command, env=self.environment, capture_output=True, check=True)

    def gigabytes(self):
        measure = [sys.executable, "-c", _MEASURE, *self.command]
        return int(subprocess.check_output(measure, env=self.environment)) / 1e9


def jaxregret(*arguments, **environment):
    return Process("-m", "jaxregret", *arguments, **environment)


def duration(time_taken):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)):
        if time_taken >= size or unit == "ns":
            return f"{float(f'{time_taken / size:.3g}'):g} {unit}"
    raise AssertionError


def times(ratio):
    return f"{float(f'{ratio:.3g}'):,g}×"

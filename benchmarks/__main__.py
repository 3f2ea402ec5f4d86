"""Print the tables that the docs quote: `python -m benchmarks [SUITE ...] [--data FOLDER]`."""

import argparse
import os
from importlib import import_module
from pathlib import Path

import jax

SUITES = (
    "decision",
    "throughput",
    "accelerator",
    "errors",
    "command",
    "scale",
    "tables",
    "dated",
    "targeting",
    "calibration",
    "planning",
    "cost",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "suites",
    nargs="*",
    metavar="SUITE",
    help=f"any of {', '.join(SUITES)}, or a part such as calibration.plans",
)
parser.add_argument("--data", type=Path, help="a folder with the public data sets")
arguments = parser.parse_args()
if unknown := {suite.partition(".")[0] for suite in arguments.suites} - set(SUITES):
    parser.error(f"there is no suite {min(unknown)}")

print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, {os.cpu_count()} CPU cores")
for suite in arguments.suites or SUITES:
    try:
        for header, rows in import_module(f"benchmarks.{suite}").tables(arguments.data):
            lines = [header, ["---"] * len(header), *rows]
            print("", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)
    except ModuleNotFoundError as error:
        print(f"\nThe rest of the suite {suite} needs {error.name}, which is not installed.")

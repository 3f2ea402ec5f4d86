"""Settings for the tests and the doctests alike."""

import atexit
import gc
import os
import shutil
import tempfile
from functools import partial
from importlib.metadata import version

import pytest

from jaxregret.stack import with_room

# Most programs here run once, so they are compiled without optimising.
# With XLA_FLAGS set, even to nothing, all are compiled as users get them.
HASTE = (
    "--xla_backend_optimization_level=0 --xla_disable_hlo_passes=constant_folding,reshape-mover,"
    "simplify-while-loops,while-loop-invariant-code-motion,while-loop-constant-sinking,"
    "cpu-parallel-task-assigner"
)
if version("jaxlib").startswith("0.10."):
    HASTE += " --xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"

# A process traces and compiles a program once, so tests that share programs share a worker.
# The first start of a test's name that fits counts. A test without a group goes to any free worker.
GROUPS = {
    "tests/api/test_results.py::test_types": None,
    "tests/decision/test_boundary.py::test_explicit_mesh": None,
    "tests/decision/test_default_priors.py": "batches",
    "tests/decision/test_totals.py": "batches",
    "tests/decision/": "core",
    "jaxregret/decision/": "core",
    **dict.fromkeys(["tests/api/", "tests/batch/", "tests/cli/", "tests/report/"], "batches"),
    **dict.fromkeys(["tests/test_docs.py", "README.md", "docs/", "jaxregret/"], "batches"),
}


def pytest_configure(config: pytest.Config) -> None:
    """Give all workers and subprocesses one fresh compile cache, apart from the user's."""
    gc.set_threshold(1_000_000)  # As in the command: tracing makes millions of objects that stay.
    if "PYTEST_XDIST_WORKER" in os.environ:
        # Its results are sent by then, and taking hundreds of programs apart takes seconds.
        config.add_cleanup(lambda: atexit.register(os._exit, 0))
        return
    folder = tempfile.mkdtemp(prefix="jaxregret-tests-")
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    os.environ.update(
        XLA_FLAGS=os.environ.get("XLA_FLAGS", HASTE),
        XDG_CACHE_HOME=folder,
        JAX_COMPILATION_CACHE_DIR=f"{folder}/jaxregret",
        JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0.05",
        JAX_TRACEBACK_IN_LOCATIONS_LIMIT="0",  # Only a profiler reads them.
        OMP_NUM_THREADS="1",  # Idle ones, BLAS's too, spin on the other worker's core.
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Give each test room on the stack, and its group before xdist looks for that."""
    for item in items:
        item.runtest = partial(with_room, item.runtest)
        if group := next((GROUPS[at] for at in GROUPS if item.nodeid.startswith(at)), None):
            item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(autouse=True)
def docs_run_in_the_checkout(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> None:
    """The docs name example files by their place in it."""
    if request.path.suffix == ".md":
        monkeypatch.chdir(request.config.rootpath)


def pytest_runtest_teardown() -> None:
    """Spare later collections a search through every trace so far."""
    gc.collect(0)
    gc.freeze()

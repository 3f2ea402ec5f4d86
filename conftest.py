"""Settings for the tests and the doctests alike."""

import os
import shutil
import tempfile

import pytest


def pytest_configure(config: pytest.Config) -> None:
    """Give all workers and subprocesses one fresh compile cache, apart from the user's."""
    if "PYTEST_XDIST_WORKER" in os.environ:
        return
    folder = tempfile.mkdtemp(prefix="jaxregret-tests-")
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    os.environ.update(
        # Most programs here run once, so LLVM's optimiser costs more than it saves. The batch
        # programs set their own level, and are tested as users get them.
        XLA_FLAGS=f"--xla_backend_optimization_level=0 {os.environ.get('XLA_FLAGS', '')}",
        XDG_CACHE_HOME=folder,
        JAX_COMPILATION_CACHE_DIR=f"{folder}/jaxregret",
        JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0.2",
    )


@pytest.fixture(autouse=True)
def docs_run_in_the_checkout(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> None:
    """The docs name example files by their place in it."""
    if request.path.suffix == ".md":
        monkeypatch.chdir(request.config.rootpath)

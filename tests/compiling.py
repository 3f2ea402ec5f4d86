"""Counting compilations."""

from contextlib import contextmanager

from jax import monitoring

_LOWERING = "/jax/core/compile/jaxpr_to_mlir_module_duration"  # It precedes any cache on disk.


@contextmanager
def no_compiling():
    """Fail if the block needs a program that this process does not have yet."""
    programs = []

    def listen(event, duration, **details):
        if event == _LOWERING:
            programs.append(details)

    monitoring.register_event_duration_secs_listener(listen)
    try:
        yield
    finally:
        monitoring.unregister_event_duration_listener(listen)
    assert programs == []

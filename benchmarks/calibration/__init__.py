"""Whether the answers hold up where the truth is known."""

from importlib import import_module

PARTS = ("defaults", "learned", "segments", "running", "offers", "targeting", "plans", "costs")


def tables(data):
    for part in PARTS:
        yield from import_module(f"{__name__}.{part}").tables(data)

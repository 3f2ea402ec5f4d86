"""Room for deep recursion, which is what importing and tracing are."""

from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


def with_room(function: Callable[[], Result]) -> Result:
    """Call it from a frame so large that CPython's block for it holds all deeper frames too.

    Its usual blocks of 16 KB are mapped and unmapped whenever the stack crosses their edge, and each
    time that interrupts the threads that compile.
    """
    return function()


with_room.__code__ = with_room.__code__.replace(co_stacksize=2**17)  # 1 MB of a 2 MB block.

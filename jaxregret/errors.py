"""The one error that the command shows without a traceback, and the words of any message."""

import difflib
import math
import reprlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

MOST_SHOWN = 20  # Faults or candidates in one message.


class InputError(ValueError):
    """Input that cannot be used. Each argument is one fault, in words."""

    def __str__(self) -> str:
        faults = list(self.args[:MOST_SHOWN])
        if len(self.args) > MOST_SHOWN:
            faults.append(f"and {len(self.args) - MOST_SHOWN} more faults")
        return "\n".join(faults)


@contextmanager
def within(where: str) -> Iterator[None]:
    """Say of each fault in the block which of several inputs has it."""
    try:
        yield
    except InputError as error:
        raise InputError(*(f"{fault} (In {where})" for fault in error.args)) from None


def quoted(text: object, most: int = 60) -> str:
    """Users' text inside a message: short, and with control characters made visible."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text)[: most + 1])
    return f'"{shown}"' if len(str(text)) <= most else f'"{shown[: most - 3]}..."'


def shown(value: object) -> str:
    """Any value inside a message."""
    return quoted(value) if isinstance(value, str) else reprlib.repr(value)


def listed(texts: Iterable[object]) -> str:
    """Several of users' texts inside a message."""
    shown = [quoted(text) for text in texts]
    return ", ".join(shown[:MOST_SHOWN]) + (", ..." if len(shown) > MOST_SHOWN else "")


def figure(number: float) -> str:
    """A number inside a message."""
    return f"{number:.15g}"


def money(amount: float, digits: int = 3) -> str:
    """A few significant digits, or the whole units, without an exponent in any usual range."""
    if not abs(amount) < 1e21:
        return f"{amount:.3g}"
    if abs(amount) < 1e-12:
        return "0"
    magnitude = math.floor(math.log10(abs(float(f"{amount:.{digits}g}"))))
    return f"{amount:,.{max(0, digits - 1 - magnitude)}f}"


def counted(number: float, noun: str) -> str:
    """So many of a thing inside a message."""
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def chance(probability: float) -> str:
    """A percentage that never claims certainty."""
    if not 0.001 <= probability <= 0.999:
        return "over 99.9%" if probability > 0.5 else "under 0.1%"
    return f"{probability:.0%}" if 0.015 < probability < 0.985 else f"{probability:.1%}"


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known word, or nothing."""
    close = difflib.get_close_matches(word[:100].strip().casefold(), list(known), n=1, cutoff=0.7)
    return f" Did you mean {quoted(close[0])}?" if close else ""

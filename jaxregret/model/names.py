"""How the names that users type are matched to those in their files."""

import re
from collections.abc import Sequence
from unicodedata import normalize

from jaxregret.errors import InputError, listed, quoted


def plain(header: str) -> str:
    """A header without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", folded(header))


def folded(label: str) -> str:
    """A label without its case, stray spaces and Unicode form."""
    return " ".join(normalize("NFKC", label).split()).casefold()


def position(name: str, names: Sequence[str], option: str) -> int:
    """Which of `names` the user means by `name`."""
    for key in (str, folded):
        if key(name) in (known := [key(other) for other in names]):
            return known.index(key(name))
    raise InputError(f"{option} names {quoted(name)}, but there are only {listed(names)}.")

"""How the names that users type are matched to those in their files."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar
from unicodedata import normalize

from jaxregret.caller import option
from jaxregret.errors import InputError, listed, quoted

Value = TypeVar("Value")

# Cells that stand for no value, in any table. "None" is not one, as it names a control or a category.
MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "(null)", "\\n"}
MISSING |= {"0000-00-00", "0000-00-00 00:00:00"}
ANSWERS = dict.fromkeys("1 true t yes y".split(), 1) | dict.fromkeys("0 false f no n".split(), 0)

_WHOLE = re.compile(r"^(-?\d+)\.0{1,2}$")


def plain(header: str) -> str:
    """A header without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", folded(header))


def folded(label: str) -> str:
    """A label without its case, stray spaces and Unicode form. `1.0` is `1`."""
    return _WHOLE.sub(r"\1", " ".join(normalize("NFKC", label).split()).casefold())


def is_missing(cell: str | None) -> bool:
    """Whether a cell stands for no value."""
    return cell is None or folded(cell) in MISSING


def position(name: str, names: Sequence[str], keyword: str) -> int:
    """Which of `names` the user means by `name`, given in the option `keyword`."""
    for key in (str, folded):
        if key(name) in (known := [key(other) for other in names]):
            return known.index(key(name))
    raise InputError(f"{option(keyword)} names {quoted(name)}, but there are only {listed(names)}.")


def at_positions(
    given: Mapping[str, Value], names: Sequence[str], keyword: str
) -> dict[int, Value]:
    """An option's values by `position`, without the one for all, which has the empty name."""
    found: dict[int, Value] = {}
    for name in filter(None, given):
        if (at := position(name, names, keyword)) in found:
            raise InputError(f"{option(keyword)} is given twice for {quoted(names[at])}.")
        found[at] = given[name]
    return found


def idle_default(given: Mapping[str, object], names: Sequence[str], keyword: str) -> list[str]:
    """A note where an option has a value for all, and yet one of its own for each of `names`."""
    if "" not in given or not set(map(folded, names)) <= set(map(folded, given)):
        return []
    return [f"The {option(keyword)} without a name has no effect, as each action has its own."]


def merge(
    counts: Mapping[str | None, int], missing: Collection[str] = MISSING
) -> tuple[list[str], dict[str, int]]:
    """The sorted labels behind these spellings, each named by its most frequent one, and their indices."""
    filled = {text: count for text, count in counts.items() if text and folded(text) not in missing}
    tidy: Counter[str] = Counter()
    for text, count in filled.items():
        tidy[" ".join(text.split())] += count
    names: dict[str, str] = {}
    for text in sorted(tidy, key=lambda text: (bool(_WHOLE.match(text)), -tidy[text], text)):
        names.setdefault(folded(text), text)
    codes = {key: at for at, key in enumerate(sorted(names))}
    return [names[key] for key in codes], {text: codes[folded(text)] for text in filled}

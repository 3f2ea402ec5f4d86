"""The keywords that several functions share, and their values once they are checked."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from functools import wraps
from pathlib import Path
from typing import Any, Literal, ParamSpec, Protocol, SupportsFloat, TypeAlias, TypedDict, TypeVar

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import InputError, listed, nearest, quoted, shown
from jaxregret.files.opening import Data, Format, PathLike, path_of
from jaxregret.files.outputs import STDOUT as STDOUT
from jaxregret.files.outputs import check_outputs, is_stream
from jaxregret.files.writing import table_ending
from jaxregret.model.records import Cost, Lift, Prior
from jaxregret.model.rules import AMOUNT, COST, SETTINGS, Rule

Parameters = ParamSpec("Parameters")
Value = TypeVar("Value")

PEOPLE = Rule("a whole number from 1 to 1e15", 1, 1e15, whole=True)
SEED = Rule("a whole number from 0 to 9.2e18", 0, 2**63 - 1, whole=True)


class HasUnitCost(Protocol):
    """What `forecast_cost` returns."""

    @property
    def unit_cost(self) -> Cost[float] | None: ...  # noqa: D102


class HasPriors(Protocol):
    """What `learn_priors` and `fit_priors` return."""

    @property
    def prior(self) -> Prior: ...  # noqa: D102
    @property
    def lift(self) -> Lift: ...  # noqa: D102


CostLike: TypeAlias = SupportsFloat | Cost | HasUnitCost | Mapping[str, float]
Costs: TypeAlias = CostLike | Mapping[Any, CostLike | tuple[float, float]]
ForArms: TypeAlias = float | str | Mapping[Any, float | str]
PriorsLike: TypeAlias = HasPriors | Prior | PathLike | Mapping[str, Any]
Decimal: TypeAlias = Literal["point", "comma"]
Names: TypeAlias = str | Sequence[str]
Labels: TypeAlias = str | Sequence[object]
Choices: TypeAlias = Names | Mapping[str, object]


class Options(TypedDict, total=False):
    """The keywords of every function that decides. `analyze` explains them."""

    cost: Costs | None
    margin: ForArms | None
    order_cost: ForArms | None
    cost_column: Names | Mapping[str, float | None] | None
    priors: PriorsLike | None
    set: Mapping[str, float] | None
    price: float | None
    arm: str | None
    revenue: str | None
    converted: str | None
    id: str | None
    control: object
    arms: Labels | None
    where: Choices | None
    orders: Data | None
    orders_sheet: str | None
    assigned_at: str | date | None
    ordered_at: str | None
    as_of: str | date | None
    window: int | None
    covariate: Names | None
    order_id: str | None
    unpaid: Choices | None
    exchange: Mapping[str, float] | None
    cap: float | str | None
    count: str | None
    buyers: str | None
    squares: str | None
    strata: str | None
    customers: Mapping[Any, float] | None
    decimal: Decimal | None
    sheet: str | None
    encoding: str | None


def public(function: Callable[Parameters, Value]) -> Callable[Parameters, Value]:
    """Refuse unknown keywords by name, and spell `**options` out for `help` and for completion."""
    signature = inspect.signature(function)
    parameters = dict(signature.parameters)
    if parameters.pop("options", None):
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters |= {
            name: inspect.Parameter(name, keyword, default=None) for name in Options.__annotations__
        }

    @wraps(function)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Value:
        for name, value in keywords.items():
            if name not in parameters:
                supplied = name in SETTINGS and "set" in parameters
                hint = (
                    f" Use {option('set', {name: value})}."
                    if supplied
                    else nearest(name, parameters)
                )
                raise InputError(f"{function.__name__} takes no {option(name)}.{hint}")
            if parameters[name].default is False and not isinstance(value, bool | np.bool_):
                raise InputError(f"{option(name)} is {shown(value)}, but must be True or False.")
        return function(*arguments, **keywords)

    vars(checked)["__signature__"] = signature.replace(parameters=list(parameters.values()))
    return checked


def number(value: object, rule: Rule, keyword: str) -> float | None:
    """A number that keeps its rule, or None where none was given."""
    return None if value is None else rule.check(value, option(keyword))


def check_audience(audience: object) -> float | None:
    """A number of customers, or None."""
    return number(audience, PEOPLE, "audience")


def check_budget(budget: object) -> float | None:
    """An amount of money, or None."""
    return number(budget, AMOUNT, "budget")


def check_text(value: object, keyword: str) -> str | None:
    """One line of text, or None."""
    if value is not None and not (
        isinstance(value, str) and all(c.isprintable() or c == "\xa0" for c in value)
    ):
        raise InputError(f"{option(keyword)} is {shown(value)}, but must be one line of text.")
    return value.strip() if value else None


def whole(value: Any, rule: Rule, keyword: str, default: int) -> int:
    """`number` for a count, which keeps all its digits."""
    found = number(value, rule, keyword)
    return default if found is None else int(found if isinstance(value, str) else value)


def choice(value: Value, allowed: Sequence[str], keyword: str) -> Value:
    """One of a few words, or None."""
    if value is not None and value not in allowed:
        raise InputError(
            f"{option(keyword)} is {shown(value)}, but must be one of {listed(allowed)}."
        )
    return value


def names(value: object) -> tuple[str, ...]:
    """One name or several. A frame's labels need not be text."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        return () if value is None else (str(value),)
    return tuple(map(str, value))


def by_name(value: Any, keyword: str) -> dict[str, Any]:
    """A mapping, or anything else with `items`, such as a pandas series."""
    if value is not None and not hasattr(value, "items"):
        raise InputError(f"{option(keyword)} is {shown(value)}, but must be a dict.")
    found = {} if value is None else {str(name): item for name, item in value.items()}
    if found and len(found) < len(value):
        raise InputError(f"{option(keyword)} is given twice for one name.")
    return found


def for_arms(value: ForArms | None, rule: Rule, keyword: str) -> dict[str, float]:
    """Figures by arm. One for all has the empty name."""
    if isinstance(value, list | tuple):
        raise InputError(
            f"{option(keyword)} is {shown(value)}, but must be a number, or a dict by arm."
        )
    given = by_name(value, keyword) if value is None or hasattr(value, "items") else {"": value}
    return {name: rule.check(figure, option(keyword)) for name, figure in given.items()}


def uncertain(value: Any, what: str, rule: Rule = COST) -> Cost[float]:
    """A mean and its sd, which is NaN where none was given."""
    if hasattr(value, "unit_cost") and (value := value.unit_cost) is None:
        raise InputError(
            f"{what} is a forecast without a unit_cost. Forecast it with {option('predict')} and "
            f"{option('baseline')}."
        )
    if _is_mean_and_sd(value):
        value = value["mean"], value["sd"]
    if isinstance(value, tuple) and len(value) == 2:
        return Cost(rule.check(value[0], what), AMOUNT.check(value[1], f"The sd in {what}"))
    return Cost(rule.check(value, what), math.nan)


def _is_mean_and_sd(value: object) -> bool:
    return isinstance(value, Mapping) and value.keys() == {"mean", "sd"}


def costs(value: Costs | None, rule: Rule = COST) -> dict[str, Cost[float]]:
    """Costs by name. One for all has the empty name."""
    if isinstance(value, list | tuple) and not isinstance(value, Cost):
        raise InputError(
            f"{option('cost')} is {shown(value)}, which could be a cost for each arm, or a mean and an "
            "sd. Give a dict by name, or jr.Cost(mean, sd)."
        )
    is_one = value is not None and (_is_mean_and_sd(value) or not hasattr(value, "items"))
    given = {"": value} if is_one else by_name(value, "cost")
    return {name: uncertain(cost, option("cost"), rule) for name, cost in given.items()}


def table_format(decimal: Decimal | None, sheet: str | None, encoding: str | None) -> Format:
    """How tables are to be read."""
    marks = {None: None, "point": ".", "comma": ","}
    try:
        "".encode(str(encoding or "utf-8"))
    except (LookupError, ValueError):
        raise InputError(
            f"{option('encoding')} is {shown(encoding)}, but must be one such as utf-8 or cp1251."
        ) from None
    return Format(marks[choice(decimal, ["point", "comma"], "decimal")], sheet, encoding)


def refuse_without(needed: str, **given: object) -> None:
    """Refuse options that would have no effect, since what they need is not there."""
    if found := [name for name, value in given.items() if value is not None and value is not False]:
        verb = "goes" if len(found) == 1 else "go"
        raise InputError(f"{', '.join(map(option, found))} only {verb} with {needed}.")


def output_path(value: PathLike, keyword: str) -> Path:
    """A place to write to. Stdout gets one name, so that two results cannot meet in it."""
    if (path := path_of(value)) is None:
        raise InputError(f"{option(keyword)} is {shown(value)}, but must be a path.")
    return STDOUT if str(path) in ("/dev/stdout", "/dev/fd/1", "/proc/self/fd/1") else path


def chart_path(value: PathLike, keyword: str = "plot") -> Path:
    """A place for a chart. A pipe or a device gets SVG, unless it is named as PNG."""
    path = output_path(value, keyword)
    if path.suffix.lower() not in (".svg", ".png") and not is_stream(path):
        raise InputError(f"{option(keyword)} is {quoted(path.name)}, but must end in .svg or .png.")
    return path


def inputs(data: object, options: Mapping[str, Any]) -> list[object]:
    """All that a deciding function reads."""
    return [data, options.get("priors"), options.get("orders")]


def check_files(
    data: Iterable[object],
    output: PathLike | None = None,
    plot: PathLike | None = None,
    page: PathLike | None = None,
) -> tuple[Path, ...]:
    """The files among `data`, once it is known that a table, a chart and a page can be written."""
    sources = [path for path in map(path_of, data) if path is not None]
    if sources.count(Path("-")) > 1:
        raise InputError("Standard input can be read only once.")
    table = None if output is None else output_path(output, "output")
    chart = None if plot is None else chart_path(plot)
    check_outputs(sources, table, chart, None if page is None else output_path(page, "output"))
    if table is not None:
        table_ending(table)
    return tuple(path if str(path) == "-" else path.absolute() for path in sources)

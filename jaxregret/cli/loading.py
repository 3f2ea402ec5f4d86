"""From a file and the shared options to campaigns that are ready to decide."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from jaxregret.cli import completing
from jaxregret.cli.options import assignments, number, uncertain
from jaxregret.cli.runtime import say
from jaxregret.errors import InputError, listed, nearest, quoted
from jaxregret.files.inputs import COUNT, SETTINGS, Inputs
from jaxregret.files.priors_file import read_priors
from jaxregret.files.sources import Reading, Source, open_source
from jaxregret.model.records import Lift, Prior


@dataclass(frozen=True)
class Loader:
    """The values of `options.campaign_options`."""

    cost: Sequence[str] = ()
    margin: float | None = None
    priors: Path | None = None
    settings: Sequence[str] = ()
    price: float | None = None
    arm: str | None = None
    revenue: str | None = None
    id: str | None = None
    control: str | None = None
    customers: Sequence[str] = ()
    decimal: str | None = None
    sheet: str | None = None

    @contextmanager
    def many(self, path: Path, varied: Mapping[str, float] = {}) -> Iterator[Source]:
        """Any file's campaigns. `varied` has a value of each input that a sweep will replace."""
        with open_source(path, self._reading(varied), many=True) as source:
            yield source._replace(chunks=self._prepared(source, varied))

    def one(self, path: Path, *, with_prices: bool = False) -> Inputs:
        """The one campaign in a file. Any fault in it is an error, found before JAX is imported."""
        reading = self._reading({})._replace(with_prices=with_prices)
        with open_source(path, reading, many=False) as source:
            if source.is_batch and source.length != 1:
                raise InputError(
                    f"{path.name} has a row a campaign. Decide them with `jaxregret batch`."
                )
            return next(self._prepared(source._replace(is_batch=False), {}))

    def segments(self, path: Path, by: Sequence[str], *, quiet: bool = False) -> Inputs:
        """A customer table as one campaign a segment."""
        reading = self._reading({})
        with open_source(
            path, reading._replace(layout={**reading.layout, "by": by}), many=False
        ) as source:
            inputs = next(source.chunks)
        self._set_money(inputs, {})
        if self._learned:
            completing.use_priors(inputs, *self._learned)
        else:
            completing.borrow_priors(inputs, self.price)
        say(() if quiet else inputs.notes)
        return inputs

    @cached_property
    def _learned(self) -> tuple[Prior, Lift | None] | None:
        return read_priors(self.priors) if self.priors else None

    @cached_property
    def _supplied(self) -> dict[str, float]:
        supplied = {}
        for key, text in assignments(self.settings, "--set").items():
            if key not in SETTINGS:
                raise InputError(
                    f"--set cannot give {quoted(key)}.{nearest(key, SETTINGS)} It takes "
                    f"{listed(SETTINGS)}."
                )
            supplied[key] = number(text, SETTINGS[key], f"--set {key}")
        return supplied

    def _reading(self, varied: Mapping[str, float]) -> Reading:
        # A cost that will be replaced need not be in the file.
        replaced = {"unit_cost": 0.0} if self.cost or "unit_cost" in varied else {}
        sizes = assignments(self.customers, "--customers")
        layout = {
            "arm": self.arm,
            "revenue": self.revenue,
            "id": self.id,
            "control": self.control,
            "customers": {arm: number(text, COUNT, "--customers") for arm, text in sizes.items()}
            or None,
        }
        given = {option: value for option, value in layout.items() if value is not None}
        return Reading(replaced | self._supplied, given, self.decimal, self.sheet)

    def _set_money(self, inputs: Inputs, varied: Mapping[str, float]) -> None:
        costs = {
            arm: uncertain(text, "--cost")
            for arm, text in assignments(self.cost, "--cost", bare=True).items()
        }
        completing.set_money(inputs, costs, self.margin, self._supplied, varied)

    def _prepared(self, source: Source, varied: Mapping[str, float]) -> Iterator[Inputs]:
        said: set[str] | None = None
        for inputs in source.chunks:
            self._set_money(inputs, varied)
            if self._learned:
                completing.use_priors(inputs, *self._learned)
            else:
                completing.fill_priors(inputs, self.price, self._supplied, varied)
            if not varied.keys() & {"alpha_price", "rate_shape"}:
                completing.refuse_infinite_means(inputs)
            if inputs.faults and not source.is_batch:
                raise InputError(*inputs.faults[0])
            say(note for note in inputs.notes if note not in (said or ()))
            said = {*(said or ()), *inputs.notes}
            yield inputs
        if said is None:
            raise InputError("The file holds no campaign.")

"""From a file and the shared options to campaigns that are ready to decide, without JAX."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jaxregret.cli.options import assignments, number
from jaxregret.cli.runtime import say
from jaxregret.decision.conjugate import update
from jaxregret.decision.default_priors import complete
from jaxregret.errors import InputError, figure, listed, nearest, quoted
from jaxregret.files.inputs import COST, COUNT, SETTINGS, Inputs
from jaxregret.files.names import position
from jaxregret.files.sources import Reading, Source, open_source


@dataclass(frozen=True)
class Loader:
    """The values of `options.campaign_options`."""

    cost: Sequence[str] = ()
    margin: float | None = None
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
        """The one campaign in a file. Any fault in it is an error."""
        reading = self._reading({})._replace(with_prices=with_prices)
        with open_source(path, reading, many=False) as source:
            if source.is_batch and source.count != 1:
                raise InputError(
                    f"{path.name} has a row a campaign. Decide them with `jaxregret batch`."
                )
            return next(self._prepared(source._replace(is_batch=False), {}))

    def _costs(self) -> dict[str, float]:
        return {
            arm: number(text, COST, "--cost")
            for arm, text in assignments(self.cost, "--cost", bare=True).items()
        }

    def _supplied(self) -> dict[str, float]:
        supplied = {}
        for key, text in assignments(self.settings, "--set").items():
            if key not in SETTINGS:
                raise InputError(
                    f"--set cannot give {quoted(key)}.{nearest(key, SETTINGS)} It takes {listed(SETTINGS)}."
                )
            supplied[key] = number(text, SETTINGS[key], f"--set {key}")
        return supplied

    def _reading(self, varied: Mapping[str, float]) -> Reading:
        supplied = self._supplied()
        if self.cost or "unit_cost" in varied:
            supplied.setdefault(
                "unit_cost", 0
            )  # It will be replaced, so the file need not have it.
        sizes = {
            arm: number(text, COUNT, "--customers")
            for arm, text in assignments(self.customers, "--customers").items()
        }
        layout = {
            "arm": self.arm,
            "revenue": self.revenue,
            "id": self.id,
            "control": self.control,
            "customers": sizes or None,
        }
        given = {option: value for option, value in layout.items() if value is not None}
        return Reading(supplied, given, self.decimal, self.sheet)

    def _prepared(self, source: Source, varied: Mapping[str, float]) -> Iterator[Inputs]:
        said: set[str] = set()
        empty = True
        for inputs in source.chunks:
            self._set_money(inputs, varied)
            self._set_priors(inputs, varied)
            if not varied.keys() & {"alpha_price", "rate_shape"}:
                _refuse_infinite_means(inputs)
            if inputs.faults and not source.is_batch:
                raise InputError(
                    *dict.fromkeys(fault for faults in inputs.faults.values() for fault in faults)
                )
            say(note for note in inputs.notes if note not in said)
            said.update(inputs.notes)
            empty = False
            yield inputs
        if empty:
            raise InputError("The file holds no campaign.")

    def _set_money(self, inputs: Inputs, varied: Mapping[str, float]) -> None:
        campaigns, costs = inputs.campaigns, self._costs()
        cost = np.array(campaigns.cost)
        if "" in costs:
            cost[:, 1:] = costs.pop("")
        for arm, value in costs.items():
            cost[:, position(arm, inputs.actions, "--cost")] = value
        cost[:, 1:] = np.where(
            np.isnan(cost[:, 1:]), self._supplied().get("unit_cost", np.nan), cost[:, 1:]
        )
        unknown = np.isnan(cost).any(axis=0) & (not inputs.is_pair)
        unknown &= "unit_cost" not in varied
        for name in varied:
            if name.startswith("cost:"):
                unknown[position(name.removeprefix("cost:"), inputs.actions, "--vary")] = False
        if free := [inputs.actions[at] for at in np.flatnonzero(unknown) if at]:
            inputs.notes.append(f"No cost was given for {listed(free)}, so it is 0.")
        margin = (
            campaigns.margin if self.margin is None else np.full_like(campaigns.margin, self.margin)
        )
        inputs.campaigns = campaigns._replace(cost=np.nan_to_num(cost, copy=False), margin=margin)

    def _set_priors(self, inputs: Inputs, varied: Mapping[str, float]) -> None:
        (arms, given, *_), squares = inputs.campaigns, inputs.revenue_squares
        for key, value in self._supplied().items():
            if key in given._fields and (getattr(given, key) != value).any():
                inputs.notes.append(
                    f"--set {key} only fills gaps: where the file has {key}, that is used."
                )
        inputs.given, inputs.shape_follows = given, np.isnan(given.rate_shape[:, 0])
        if "alpha_price" in varied:
            unknown = np.isnan(given.alpha_price) & np.isnan(squares).any(axis=1, keepdims=True)
            given = given._replace(
                alpha_price=np.where(unknown, varied["alpha_price"], given.alpha_price)
            )
        prior = complete(given, arms, squares, self.price or np.nan)
        inputs.campaigns = inputs.campaigns._replace(prior=prior)
        if prior.alpha is given.alpha:
            return
        asks = {
            "alpha_price": "alpha_price is missing, and a summary shows the prices' spread only with "
            "revenue_squares. Give one of the two, or list the prices.",
            "beta_price": "Nobody bought in any arm, so the data holds no price. Give a typical one with --price.",
        }
        faulty = set(inputs.faults)
        for key, ask in asks.items():
            for at in np.flatnonzero(np.isnan(getattr(prior, key)).any(axis=1)).tolist():
                if at not in faulty:
                    inputs.faults[at].append(ask)
        sound = np.isin(np.arange(len(inputs.rows)), list(inputs.faults), invert=True)
        left_out = [key for key in given._fields[:4] if np.isnan(getattr(given, key)[sound]).any()]
        if left_out and (inputs.is_pair or len(left_out) < 4):
            inputs.notes.append(f"Taking {', '.join(left_out)} from the pooled arms.")


def _refuse_infinite_means(inputs: Inputs) -> None:
    arms, prior, *_ = inputs.campaigns
    shape = update(arms, prior).rate_shape
    inputs.refuse(
        shape <= 1,
        lambda *at: (
            f"has an infinite mean revenue: with {figure(arms.buyers[at])} buyers, rate_shape + "
            f"buyers * alpha_price is {figure(shape[at])}, but must be above 1. Raise alpha_price or "
            "rate_shape (which is alpha_price unless given), or leave beta_price out."
        ),
    )

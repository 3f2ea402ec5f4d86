"""Learned priors as they are stored: what `jaxregret priors` prints and `--priors` reads."""

import math
from typing import Annotated, Any

from pydantic import ValidationError

from jaxregret.errors import InputError
from jaxregret.files import json_text
from jaxregret.files.opening import Data, Format, JsonText, open_data
from jaxregret.files.schema import Count, Follows, Positive, Strict
from jaxregret.model.records import USUAL_EXCEPTIONS, Lift, Prior
from jaxregret.model.rules import Rule

# Format 2 adds the lift's share of exceptions, and lets the priors on prices be null, as a history
# of conversions leaves them.
_VERSIONS = (1, 2)
_ON_PRICES = ("alpha_price", "beta_price", "rate_shape")


class _Lift(Strict):
    mean: Annotated[float, Follows(Rule("a number from -10 to 10", -10, 10))]
    sd: Annotated[float, Follows(Rule("a number from 1e-6 to 1e6", 1e-6, 1e6))]
    exceptions: Annotated[float, Follows(Rule("a share from 0 to 1", 0, 1))] = USUAL_EXCEPTIONS


class _Stored(Strict):
    format_version: Count
    alpha: Positive
    beta: Positive
    alpha_price: Positive
    beta_price: Positive
    rate_shape: Positive
    lift: _Lift | None = None
    campaigns: Count | None = None
    enough_history: bool | None = None
    converged: bool | None = None
    iterations: Count | None = None


class _StoredWithoutPrices(_Stored):
    alpha_price: None  # type: ignore[assignment]
    beta_price: None  # type: ignore[assignment]
    rate_shape: None  # type: ignore[assignment]


def as_json(
    prior: Prior, lift: Lift | None, *, has_prices: bool = True, **fit: Any
) -> dict[str, Any]:
    """The stored form. `fit` tells how the fit went, and has no effect on a decision."""
    return {
        "format_version": 2,
        **prior._asdict(),
        **dict.fromkeys(() if has_prices else _ON_PRICES),
        "lift": lift and lift._replace(exceptions=lift.exceptions or 0)._asdict(),
        **fit,
    }


def read_priors(data: Data) -> tuple[Prior, Lift | None]:
    """The priors in a file or a dict. Without its `lift`, the arms are independent."""
    with open_data(data, Format()) as opened:
        if not isinstance(opened, JsonText):
            raise InputError("This is a table, but must be the JSON of learned priors.")
        raw, faults = json_text.parse(json_text.read_all(opened.stream))
    version = raw.get("format_version") if isinstance(raw, dict) else None
    if version not in (None, *_VERSIONS):
        raise InputError(
            f"format_version is {json_text.shown(version)}, but this release reads 1 and 2."
        )
    try:
        lacks_prices = version == 2 and raw.get("alpha_price") is None
        stored = (_StoredWithoutPrices if lacks_prices else _Stored).model_validate(raw)
    except ValidationError as error:
        faults += [sentence for _, sentence in json_text.complaints(error, _Stored.model_fields)]
    if faults:
        raise InputError(*faults)
    given = stored.lift
    lift = None if given is None else Lift(given.mean, given.sd, given.exceptions or None)
    return Prior(*(getattr(stored, key) or math.nan for key in Prior._fields)), lift

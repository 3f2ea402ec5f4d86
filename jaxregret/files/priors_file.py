"""Learned priors as they are stored: what `jaxregret priors` prints and `--priors` reads."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import ValidationError

from jaxregret.errors import InputError
from jaxregret.files import json_text
from jaxregret.files.inputs import Rule
from jaxregret.files.schema import Count, Follows, Positive, Strict
from jaxregret.model.records import Lift, Prior

FORMAT_VERSION = 1


class _Lift(Strict):
    mean: Annotated[float, Follows(Rule("a number from -10 to 10", -10, 10))]
    sd: Annotated[float, Follows(Rule("a number from 1e-6 to 1e6", 1e-6, 1e6))]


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


def as_json(prior: Prior, lift: Lift, **fit: Any) -> dict[str, Any]:
    """The stored form. `fit` tells how the fit went, and has no effect on a decision."""
    return {"format_version": FORMAT_VERSION, **prior._asdict(), "lift": lift._asdict(), **fit}


def read_priors(path: Path) -> tuple[Prior, Lift | None]:
    """The priors in a file. Without its `lift`, the arms are independent."""
    try:
        with path.open("rb") as file:
            raw, faults = json_text.parse(json_text.read_all(file))
        if (
            isinstance(raw, dict)
            and (version := raw.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION
        ):
            raise InputError(
                f"format_version is {json_text.shown(version)}, but this release reads "
                f"{FORMAT_VERSION}."
            )
        stored = _Stored.model_validate(raw)
    except ValidationError as error:
        faults += [sentence for _, sentence in json_text.complaints(error, _Stored.model_fields)]
    except InputError as error:
        faults = list(error.args)
    if faults:
        raise InputError(*(f"{path.name}: {fault}" for fault in faults))
    lift = stored.lift and Lift(stored.lift.mean, stored.lift.sd)
    return Prior(*(getattr(stored, key) for key in Prior._fields)), lift or None

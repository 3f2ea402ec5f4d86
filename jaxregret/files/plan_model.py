"""A planning model from JSON."""

from collections import defaultdict
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import ValidationError

from jaxregret.errors import InputError, figure, nearest, quoted
from jaxregret.files import json_text
from jaxregret.files.schema import Amount, Follows, Money, Strict
from jaxregret.model.rules import SHARE, STEPS

_SUM_SLACK = 1e-5  # For probabilities written to six places.

Share = Annotated[float, Follows(SHARE)]


class _Transition(Strict):
    state: str
    action: str
    next: str
    probability: Share


class _Model(Strict):
    start: list[str] | None = None
    costs: dict[str, Amount]
    max_steps: Annotated[float, Follows(STEPS)] | None = None
    threshold: Share | None = None
    success: dict[str, Share] | None = None
    utility: dict[str, Money] | None = None
    transitions: list[_Transition]


class StoredModel(NamedTuple):
    """A model file's content. `edges` holds state, action and next state as indices, and the probability."""

    states: list[str]
    values: Any
    is_utility: bool
    costs: dict[str, float]
    edges: tuple[Any, Any, Any, Any]
    start: list[str] | None
    max_steps: float | None
    threshold: float | None


def read_model(data: bytes) -> StoredModel:
    """A model, with every fault in it reported at once."""
    raw, faults = json_text.parse(data)
    try:
        model = _Model.model_validate(raw)
    except ValidationError as error:
        keys = [*_Model.model_fields, *_Transition.model_fields]
        raise InputError(
            *faults, *(sentence for _, sentence in json_text.complaints(error, keys))
        ) from None
    values = model.success or model.utility
    if not values or (
        model.utility is not None and (model.success, model.threshold) != (None, None)
    ):
        raise InputError(
            *faults,
            "A model needs either success and threshold, or utility, with at least one state.",
        )
    kind = "success" if model.success else "utility"
    states, actions = (
        {name: at for at, name in enumerate(names)} for names in (values, model.costs)
    )

    named = [
        *(model.start or ()),
        *(state for edge in model.transitions for state in (edge.state, edge.next)),
    ]
    unknown = [name for name in dict.fromkeys(named) if name not in states]
    faults += [
        f"The state {quoted(name)} is unknown: it has no "
        f"{kind}.{nearest(name, states) if at < 5 else ''}"
        for at, name in enumerate(unknown)
    ]
    used = dict.fromkeys(edge.action for edge in model.transitions)
    faults += [f"The action {quoted(name)} has no cost." for name in used if name not in actions]
    faults += ["The model has no transition."] * (not used)
    totals: defaultdict[tuple[str, str], float] = defaultdict(float)
    for edge in model.transitions:
        totals[edge.state, edge.action] += edge.probability
    faults += [
        f"The probabilities of {quoted(action)} in {quoted(state)} add up to {figure(total)}, but "
        "must add up to 1."
        for (state, action), total in totals.items()
        if abs(total - 1) > _SUM_SLACK
    ]
    if faults:
        raise InputError(*faults)
    rows = [
        (
            states[edge.state],
            actions[edge.action],
            states[edge.next],
            edge.probability / totals[edge.state, edge.action],
        )
        for edge in model.transitions
        if edge.probability > 0
    ]
    state, action, following, probability = map(np.array, zip(*rows, strict=True))
    return StoredModel(
        list(states),
        np.array(list(values.values())),
        kind == "utility",
        model.costs,
        (state, action, following, probability),
        model.start,
        model.max_steps,
        model.threshold,
    )

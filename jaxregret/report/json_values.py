"""Results as plain JSON values."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxregret.model.arrays import HostArray
from jaxregret.model.conjugate import mean_conversion_rate, mean_price
from jaxregret.model.course import Course
from jaxregret.model.outcome import Outcome, Slopes
from jaxregret.model.records import Campaign
from jaxregret.model.rules import SDS_OF_95


def plain(value: Any) -> Any:
    """Records as dictionaries, without the optional fields that are None. What is not finite becomes None."""
    if hasattr(value, "_fields"):
        optional = value._field_defaults
        value = {
            k: item for k, item in value._asdict().items() if item is not None or k not in optional
        }
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _prior(campaign: Campaign, names: Sequence[str]) -> dict[str, Any]:
    def shared_or_by_arm(values: HostArray, names: Sequence[str]) -> Any:
        return (
            values[0].item()
            if (values == values[0]).all()
            else dict(zip(names, values.tolist(), strict=True))
        )

    used = {
        key: shared_or_by_arm(values, names) for key, values in campaign.prior._asdict().items()
    }
    if campaign.lift is not None:
        used["lift"] = {
            "mean": shared_or_by_arm(campaign.lift.mean[1:], names[1:]),
            "sd": campaign.lift.sd.item(),
            "exceptions": 0 if (share := campaign.lift.exceptions) is None else share.item(),
        }
    return used


def detailed(outcome: Outcome, slopes: Slopes) -> dict[str, Any]:
    """The output of `--details`."""
    actions, campaign, _, decision, details, checks, arms, reading, *_ = outcome
    arm_names, is_pair = actions.arm_names, actions.is_pair

    def of_treatments(values: HostArray) -> Any:
        return values[1].tolist() if is_pair else actions.keyed(values.tolist())

    def by_arm(fields: dict[str, HostArray]) -> dict[str, Any]:
        return {
            name: {key: values[at].item() for key, values in fields.items()}
            for at, name in enumerate(arm_names)
        }

    def by_column(values: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(outcome.cost_columns, values, strict=True))

    def of_regret(action: int) -> dict[str, Any]:
        found = {}
        for stem, values in slopes.by_arm.items():
            if is_pair and stem in ("cost", "cost_sd"):
                found[f"unit_{stem}"] = values[action, 1].item()
            elif is_pair:
                found |= {
                    f"{stem}_{side}": x
                    for side, x in zip(arm_names, values[action].tolist(), strict=True)
                }
            else:
                found["own_margin" if stem == "margin" else stem] = actions.keyed(
                    values[action].tolist()
                )
        if slopes.by_column:
            found["cost_column"] = by_column([own[action].item() for own in slopes.by_column])
        return found | {name: slopes.shared[name][action].item() for name in outcome.free_inputs}

    ties = {"break_even_margin": of_treatments(details.break_even_margin)}
    if details.break_even_order_cost is not None:
        ties["break_even_order_cost"] = of_treatments(details.break_even_order_cost)
    if details.break_even_prices:
        ties["break_even_cost_column"] = by_column(
            list(map(of_treatments, details.break_even_prices))
        )

    def in_time(course: Course) -> dict[str, Any]:
        gains, sds = outcome.gain_by_day(course)
        intervals = gains[..., None] + SDS_OF_95 * sds[..., None] * [-1, 1]
        return {
            "window": course.days_covered,
            "share_observed": dict(zip(arm_names, course.share_observed.tolist(), strict=True)),
            "by_day": [
                {"day": day, "gain": of_treatments(gain), "gain_interval": of_treatments(interval)}
                for day, (gain, interval) in enumerate(zip(gains, intervals, strict=True), 1)
            ],
        } | ({"waiting": plain(outcome.waiting)} if outcome.waiting else {})

    post = details.posterior
    means = {"conversion_rate": mean_conversion_rate(post), "mean_price": mean_price(post)}
    counts = arms._replace(
        customers=arms.customers.astype(np.int64), buyers=arms.buyers.astype(np.int64)
    )
    return {
        "best_action": actions.names[decision.best],
        "regret": actions.keyed(decision.regret.tolist()),
        "expected_gain": of_treatments(outcome.gain),
        "gain_interval": of_treatments(details.gain_interval),
        "prob_best": actions.keyed(decision.prob_best.tolist()),
        "break_even_cost": of_treatments(details.break_even_cost),
        **({} if is_pair else {"turning_cost": of_treatments(details.turning_cost)}),
        **plain(ties),
        "error": decision.error.item(),
        "posterior": by_arm(post._asdict() | means),
        "sensitivity": actions.keyed(map(of_regret, range(len(arm_names)))),
        "arms": by_arm(counts._asdict()),
        "metrics": plain(dict(zip(arm_names, outcome.metrics, strict=True))),
        "prior": _prior(campaign, arm_names),
        **(in_time(outcome.course) if outcome.course else {}),
        **({"covariates": plain(outcome.narrowing)} if outcome.narrowing else {}),
        "checks": plain(checks),
        **({"reading": plain(reading) | {"sentences": reading.sentences()}} if reading else {}),
    }

"""How sure a plan learned from a log is, by following it through draws of the model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxregret.planning.graph import ROUNDING, PlanModel, Walker
from jaxregret.planning.mining import Edges, draw_probabilities, model_of, with_prior

_MOST_DRAWS, _FEWEST_DRAWS = 4000, 200
_DRAWN_CELLS = 10_000_000  # Edges times draws. Large graphs get fewer draws.


class ModelDraws(NamedTuple):
    """The posterior's graph, and versions of it: `[edges, draws]` and `[states, draws]`."""

    model: PlanModel
    probabilities: Any
    values: Any


def draw_models(edges: Edges, model: PlanModel, converted: Any, sizes: Any) -> ModelDraws:
    """Posterior draws. Where the states' success was counted too, it has Jeffreys's posterior."""
    rng, posterior = np.random.default_rng(0), with_prior(edges)
    draws = int(np.clip(_DRAWN_CELLS // len(posterior.count), _FEWEST_DRAWS, _MOST_DRAWS))
    values = np.broadcast_to(model.value[:, None], (len(model.value), draws))
    if sizes is not None:
        values = rng.beta(
            converted[:, None] + 0.5, (sizes - converted)[:, None] + 0.5, values.shape
        )
    return ModelDraws(
        model_of(posterior, model.value, model.cost),
        draw_probabilities(rng, posterior, draws),
        values,
    )


class Assessor:
    """Judges plans under one set of draws."""

    def __init__(self, draws: ModelDraws) -> None:
        self._walker, self._values = Walker(draws.model, draws.probabilities), draws.values

    def _successes(self, start: int, plan: Sequence[int]) -> Any:
        crowd = self._walker.follow(start, plan)
        return np.sum(crowd.shares * self._values[crowd.states], axis=0)

    def __call__(
        self, start: int, plan: Sequence[int], rivals: Sequence[Sequence[int]], threshold: float
    ) -> dict[str, Any]:
        """A `Plan`'s figures. Its regret is the success expected to be lost against the best rival."""
        own = self._successes(start, plan)
        best = np.max([own, *(self._successes(start, rival) for rival in rivals)], axis=0)
        return {
            "success_interval": tuple(np.quantile(own, [0.025, 0.975]).tolist()),
            "prob_pass": float(np.mean(own >= threshold - ROUNDING)),
            "regret": float(np.mean(best - own)),
        }

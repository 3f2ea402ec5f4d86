"""The Bayesian regret of marketing actions, in JAX.

Names load on first use, so that the command can refuse bad input before JAX is imported.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxregret.analysis.grid import sweep as sweep
    from jaxregret.analysis.learning import fit_priors as fit_priors
    from jaxregret.analysis.worst import worst_case as worst_case
    from jaxregret.batch.ladder import decide_batch as decide_batch
    from jaxregret.batch.ladder import sensitivity_batch as sensitivity_batch
    from jaxregret.cost.prediction import predict_cost as predict_cost
    from jaxregret.cost.prediction import sample_cost as sample_cost
    from jaxregret.cost.regression import fit_cost as fit_cost
    from jaxregret.decision.decide import decide as decide
    from jaxregret.decision.monte_carlo import decide_mc as decide_mc
    from jaxregret.decision.posterior import Posterior as Posterior
    from jaxregret.decision.posterior import posterior as posterior
    from jaxregret.decision.sampling import regret as regret
    from jaxregret.decision.sampling import sample as sample
    from jaxregret.decision.sensitivity import sensitivity as sensitivity
    from jaxregret.model.default_priors import summarize as summarize
    from jaxregret.model.records import Arms as Arms
    from jaxregret.model.records import Cost as Cost
    from jaxregret.model.records import Decision as Decision
    from jaxregret.model.records import Lift as Lift
    from jaxregret.model.records import Prior as Prior
    from jaxregret.model.records import Sensitivity as Sensitivity
    from jaxregret.model.records import Status as Status
    from jaxregret.planning.evaluation import evaluate_plan as evaluate_plan
    from jaxregret.planning.graph import PlanModel as PlanModel
    from jaxregret.planning.search import search_plans as search_plans

__version__ = "0.1.0"

_NAMES = {
    "batch.ladder": ["decide_batch", "sensitivity_batch"],
    "analysis.learning": ["fit_priors"],
    "planning.evaluation": ["evaluate_plan"],
    "planning.graph": ["PlanModel"],
    "planning.search": ["search_plans"],
    "cost.prediction": ["predict_cost", "sample_cost"],
    "cost.regression": ["fit_cost"],
    "analysis.grid": ["sweep"],
    "analysis.worst": ["worst_case"],
    "model.default_priors": ["summarize"],
    "decision.decide": ["decide"],
    "decision.posterior": ["Posterior", "posterior"],
    "decision.sampling": ["regret", "sample"],
    "decision.monte_carlo": ["decide_mc"],
    "decision.sensitivity": ["sensitivity"],
    "model.records": ["Arms", "Cost", "Decision", "Lift", "Prior", "Sensitivity", "Status"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

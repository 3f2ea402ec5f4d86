"""Importing this lets `jax.export` serialise programs that take or return the core's records."""

from jaxregret.batch.programs import register
from jaxregret.cost.prediction import Forecast
from jaxregret.cost.regression import CostFit
from jaxregret.decision.posterior import Posterior
from jaxregret.decision.sampling import Draws
from jaxregret.model.records import Arms, Cost, Decision, Lift, Prior, Sensitivity
from jaxregret.planning.evaluation import PlanValue
from jaxregret.planning.graph import PlanModel

register(Arms, Prior, Cost, Lift, Decision, Sensitivity, Posterior, Draws)
register(CostFit, Forecast, PlanModel, PlanValue)

"""From a simulated cost table to a decision that carries the cost's uncertainty."""

from pathlib import Path

import jaxregret as jr

HERE = Path(__file__).parent

forecast = jr.forecast_cost(
    HERE / "costs.csv", predict=HERE / "mailed.csv", baseline=HERE / "not_mailed.csv"
)
result = jr.analyze(HERE / "input.json", cost=forecast)
print(f"An e-mail costs {forecast.unit_cost.mean:.2f} with sd {forecast.unit_cost.sd:.2f}")
print("The best action is", result.best_action)

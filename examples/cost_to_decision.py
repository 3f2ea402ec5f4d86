"""From a simulated cost table to a decision that carries the cost's uncertainty."""

import json
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def jaxregret(*arguments, given=None):
    command = [sys.executable, "-m", "jaxregret", *arguments]
    return json.loads(subprocess.check_output(command, input=given, text=True))


forecast = jaxregret(
    "cost",
    HERE / "costs.csv",
    "--predict",
    HERE / "mailed.csv",
    "--baseline",
    HERE / "not_mailed.csv",
)
test = json.loads((HERE / "input.json").read_text()) | {"unit_cost": forecast["unit_cost"]}
decision = jaxregret("-", given=json.dumps(test))
print("An e-mail costs {mean:.2f} with sd {sd:.2f}".format(**forecast["unit_cost"]))
print("The best action is", decision["best_action"])

"""The reference values as arrays, and seeded random cases like them."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

import jaxregret as jr
from tests.reference import oracle

HERE = Path(__file__).parent
TWO_ARMS = json.loads((HERE / "two_arms.json").read_text())
MANY_ARMS = json.loads((HERE / "many_arms.json").read_text())
PRIORS = jr.Prior._fields[:4]


class Cases(NamedTuple):
    arms: jr.Arms
    prior: jr.Prior
    cost: np.ndarray

    def spelled_out(self):
        """With the default `rate_shape` given, so that they share the programs of other tests."""
        return self._replace(prior=self.prior._replace(rate_shape=self.prior.alpha_price))


def two_arms(cases=TWO_ARMS):
    def column(key):
        return np.array([case["input"][key] for case in cases], float)

    arms = (np.c_[column(f"{s}_control"), column(f"{s}_test")] for s in ("n", "buyers", "revenue"))
    cost = np.outer(column("unit_cost"), [0, 1])
    return Cases(jr.Arms(*arms), jr.Prior(*map(column, PRIORS)), cost)


REGRET = np.array([[case["regret_dont_send"], case["regret_send"]] for case in TWO_ARMS])
PROB_SEND = np.array([case["prob_send_better"] for case in TWO_ARMS])
ORDINARY = np.array([case["regime"] == "ordinary" for case in TWO_ARMS])
ORACLE_ERROR = np.array([case["oracle_error"] for case in TWO_ARMS])


def many_arms(case):
    given = case["input"]
    fields = (
        np.array([arm[key] for arm in given["arms"]], float) for key in (*jr.Arms._fields, "cost")
    )
    *arms, cost = fields
    return Cases(jr.Arms(*arms), jr.Prior(*(given[key] for key in PRIORS)), cost)


def random_cases(count, seed, *, hard):
    """Simulated campaigns near their break-even cost. Hard ones have few buyers and odd priors."""
    rng = np.random.default_rng(seed)

    def between(low, high, arms=1):
        return np.exp(rng.uniform(np.log(low), np.log(high), (count, arms)))

    rate = between(1e-3, 0.9 if hard else 0.3) * between(0.9, 1.1, 2)
    expected = between(0.05, 20) if hard else between(60, 1e5)
    customers = np.ceil(expected * between(1, 10, 2) / rate)
    buyers = rng.binomial(customers.astype(int), rate).astype(float)
    shape = between(1.03, 300) if hard else between(0.5, 20)
    revenue = rng.gamma(buyers * shape) * 80 / shape
    alpha = rng.choice([0.01, 0.1, 0.5, 1, 3] if hard else [1.0, 3], (count, 1))
    prior = jr.Prior(alpha, rng.choice([0.5, 1, 50], (count, 1)), shape, between(20, 200))
    mean = (alpha + buyers) / (alpha + prior.beta + customers) * 80
    noise = rng.normal(size=count) * (mean / np.sqrt(1 + buyers)).max(axis=1)
    cost = np.outer((mean[:, 1] - mean[:, 0] + noise) * (rng.random(count) > 0.2), [0, 1])
    return Cases(jr.Arms(customers, buyers, revenue), jr.Prior(*(p[:, 0] for p in prior[:4])), cost)


def solve(arms, prior, cost):
    """One campaign's regrets and probabilities by the independent solver."""
    laws = [
        oracle.Arm.from_data(*map(float, arm), *map(float, prior[:4]))
        for arm in zip(*arms, strict=True)
    ]
    return oracle.solve(laws, [float(c) for c in cost])


def one(cases, at):
    return Cases(
        jr.Arms(*(f[at] for f in cases.arms)),
        jr.Prior(*(f[at] for f in cases.prior[:4])),
        cases.cost[at],
    )


HILLSTROM = Cases(
    jr.Arms(np.array([21306, 21387]), np.array([122, 189]), np.array([13908.33, 23038.11])),
    jr.Prior(1.0, 100.0, 1.2, 115.0),
    np.array([0, 0.3]),
)

"""Write `extended.json` from simulated campaigns: `python -m tests.reference.write_extended`."""

import json
import zlib

import numpy as np

from tests.reference import definitions, extended

PLAIN = {"alpha": 1.0, "beta": 40.0, "alpha_price": 1.5, "beta_price": 110.0, "rate_shape": 3.0}
LEARNED = {
    "alpha": 6.0,
    "beta": 250.0,
    "alpha_price": 0.8,
    "beta_price": 1100.0,
    "rate_shape": 12.0,
}
SHARED_SHAPE = {"alpha": 2.0, "beta": 60.0, "alpha_price": 4.0, "beta_price": 70.0}


def lift(sd, exceptions=None, mean=0.05):
    return {"mean": mean, "sd": sd} | ({} if exceptions is None else {"exceptions": exceptions})


def designs():
    """Each case's regime, its arms' expected buyers, and the keywords of `simulated`."""
    for buyers in ([50, 950], [2000, 38_000], [40, 3960], [1000, 99_000], [9900, 100]):
        yield "uneven", buyers, {}
    for arms, low, high in [(3, 40, 4000), (3, 900, 1e5), (5, 40, 900), (5, 300, 3e4)]:
        yield "uneven", np.geomspace(low, high, arms), {"prior": SHARED_SHAPE}
    for low, high in [(40, 2000), (500, 50_000)]:
        yield "uneven", np.geomspace(low, high, 20), {}

    for ratio in (0.01, 0.1, 0.5, 1, 3, 30):
        yield "uncertain_cost", [300, 300], {"noise": [0, ratio]}
        yield "uncertain_cost", [60, 1140], {"noise": [ratio, ratio], "prior": SHARED_SHAPE}
    yield "uncertain_cost", [50_000, 50_000], {"noise": [0, 1]}
    for noise in ([0, 0.01, 30], [0, 0, 1], [0.3, 1, 3], [0, 0.1, 0, 1, 10], [1] * 5):
        yield "uncertain_cost", np.geomspace(200, 2000, len(noise)), {"noise": noise}

    for sd in (0.005, 0.03, 0.15, 1):
        for buyers in (40, 2000, 100_000):
            yield "lift", [buyers, buyers], {"lift": lift(sd)}
    yield "lift", [100, 1900], {"lift": lift(0.1), "prior": SHARED_SHAPE}
    yield "lift", [500, 49_500], {"lift": lift(0.02, mean=0.3)}
    yield "lift", [200, 200], {"lift": lift(1), "prior": LEARNED}  # Wider than the arms are.
    for sd, buyers, away in [
        (0.005, 400, 0.7),
        (0.02, 5000, -0.7),
        (0.01, 1e5, 0.4),
        (0.1, 40, 1.5),
    ]:
        yield "far_lift", [buyers, buyers], {"lift": lift(sd), "away": away}

    learned = {"prior": LEARNED}
    for sd, buyers, away in [
        *[(0.05, buyers, 0) for buyers in (40, 400, 5000, 1e5)],
        *[(0.05, 400, away) for away in (0.3, 0.45, -1)],
        (0.005, 5000, 0.1),
        (0.3, 150, 0),
    ]:
        yield "exceptions", [buyers, buyers], {"lift": lift(sd, 0.1), "away": away, **learned}
    yield "exceptions", [100, 1900], {"lift": lift(0.08, 0.2)}

    for arms in (3, 5):
        for sd, buyers in [(0.01, 60), (0.1, 500), (0.5, 20_000)]:
            yield "arms_and_lift", np.geomspace(buyers, 4 * buyers, arms), {"lift": lift(sd)}
        yield "arms_and_lift", [300] * arms, {"lift": lift(0.06, 0.1), "away": 0.2, **learned}
    yield "arms_and_lift", [800] * 3, {"lift": lift(0.04, mean=[0, 0.05, 0.2])}

    for sd, buyers, noise in [
        (0.01, 100, [0, 1]),
        (0.1, 500, [0, 0.01]),
        (0.1, 500, [0.5, 0.5]),
        (0.05, 30_000, [0, 30]),
        (0.2, 200, [0, 0.3, 3]),
    ]:
        yield "lift_and_cost", [buyers] * len(noise), {"lift": lift(sd), "noise": noise}
    for noise in ([0, 1], [0, 0, 2]):
        yield (
            "lift_and_cost",
            [400] * len(noise),
            {"lift": lift(0.05, 0.1), "noise": noise, **learned},
        )

    yield "few_buyers", [1, 4, 6], {}
    yield "few_buyers", [2, 4], {"noise": [0, 0.3]}
    yield "few_buyers", [0.01, 4], {"noise": [2, 0.05]}
    yield "few_buyers", [3, 3], {"lift": lift(0.05)}
    yield "few_buyers", [0.01, 3], {"lift": lift(0.5)}
    yield "few_buyers", [2, 5], {"lift": lift(0.1, 0.1), **learned}
    yield "few_buyers", [3, 3, 3], {"lift": lift(0.2, 0.1)}


def rounded(values):
    return [float(f"{value:.7g}") for value in values]


def simulated(rng, buyers, prior=PLAIN, lift=None, away=0.0, noise=None):
    """A campaign near break-even.

    Its last arm's log lift lies `away` from the usual one. `noise` is each cost's sd, in units of
    about the posterior sd of the gain.
    """
    arms, usual = len(buyers), lift or {"mean": 0.05, "sd": 0.05}
    log_lift = np.r_[0, rng.normal(usual["mean"], min(usual["sd"], 0.2), arms)[1:]]
    log_lift[-1] += away
    rate, shape = rng.uniform(0.01, 0.05), prior["alpha_price"]
    customers = np.ceil(np.array(buyers) / rate).astype(int)
    bought = rng.binomial(customers, rate * np.exp(log_lift))
    inputs = {
        "customers": customers.tolist(),
        "buyers": bought.tolist(),
        "revenue": rounded(rng.gamma(bought * shape) * 80 / shape),
        "prior": prior,
        "margin": float(rng.choice([1, 0.4])),
        "cost": [0.0] * arms,
    } | ({"lift": lift} if lift else {})
    profit = extended.solve(inputs).expected_profit
    data, belief, kernel = extended.model_of(inputs)
    variance = definitions.log_moments(belief.after(*data))[1]
    precision = 1 / (variance + variance[0]) + (0.5 / kernel.variance if kernel else 0)
    gain_sd = profit / np.sqrt(precision)
    inputs["cost"] = rounded(np.r_[0, (profit - profit[0] + rng.normal(0, 0.7 * gain_sd))[1:]])
    return inputs | ({"cost_sd": rounded(gain_sd[-1] * np.array(noise))} if noise else {})


def lines():
    numbers = {}
    for regime, buyers, keywords in designs():
        numbers[regime] = numbers.get(regime, 0) + 1
        name = f"{regime}_{numbers[regime]}"
        inputs = simulated(np.random.default_rng(zlib.crc32(name.encode())), buyers, **keywords)
        answer = extended.solve(inputs)
        print(f"{name}: {answer.oracle_error:.0e}", flush=True)
        case = {"name": name, "regime": regime, "inputs": inputs} | answer._asdict()
        yield json.dumps(case, default=np.ndarray.tolist)


if __name__ == "__main__":
    extended.STORED.write_text("[\n" + ",\n".join(lines()) + "\n]\n")

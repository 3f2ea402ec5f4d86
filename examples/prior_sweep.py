"""1,000 simulated campaigns under 1,000 priors: which decisions depend on the prior?"""

import numpy as np

import jaxregret as jr

rng = np.random.default_rng(0)
customers = np.full((1000, 2), 10_000)
buyers = rng.binomial(customers, rng.uniform(0.01, 0.03, (1000, 1)) * [1, 1.1])
arms = jr.Arms(customers, buyers, rng.gamma(2 * buyers, 40))

priors = {"prior_mean": np.geomspace(0.002, 0.1, 25), "prior_strength": np.geomspace(10, 5000, 40)}
sends = np.zeros(1000)
for piece in jr.sweep(arms, jr.Prior(1, 100, 2, 80), cost=[0, 0.1], vary=priors):
    np.add.at(sends, piece.campaign, piece.decision.best)

print(f"Send under every prior: {np.sum(sends == 1000)}")
print(f"Send under none: {np.sum(sends == 0)}")
print(f"The prior decides: {np.sum((sends > 0) & (sends < 1000))}")

"""One campaign in JAX: the posterior, exact regret, sampling and sensitivities."""

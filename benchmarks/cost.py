"""The cost model's time and size, and its exact posterior beside NumPyro's NUTS."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import jax.numpy as jnp
import numpy as np

import jaxregret as jr
from benchmarks.timing import duration, jaxregret, race, seconds, times
from examples import simulate
from jaxregret.cost.prediction import combination


def nuts(features, cost):
    """A compiled run of 2 chains, 1,000 + 2,000 draws each, on the same model."""
    import numpyro
    from numpyro import distributions as dist
    from numpyro.infer import MCMC, NUTS

    standard, sd = (features - features.mean(axis=0)) / features.std(axis=0), cost.std()

    def model():
        intercept = numpyro.sample("intercept", dist.Normal(cost.mean(), 2 * sd))
        slopes = numpyro.sample("slopes", dist.Normal(0, 2.5 * sd).expand([features.shape[1]]))
        sigma = numpyro.sample("sigma", dist.HalfNormal(sd))
        numpyro.sample("cost", dist.Normal(intercept + jnp.dot(standard, slopes), sigma), obs=cost)

    def chain(key):
        sampler = MCMC(NUTS(model), num_warmup=1000, num_samples=2000, progress_bar=False)
        sampler.run(key)
        draws = sampler.get_samples()
        return jnp.column_stack([draws["slopes"] / features.std(axis=0), draws["sigma"]])

    return jax.jit(lambda key: jax.lax.map(chain, jax.random.split(key)))


def tables(data):
    jax.config.update("jax_enable_x64", True)
    with TemporaryDirectory() as name:
        import pyarrow as pa
        from pyarrow import parquet

        rng, path = np.random.default_rng(0), Path(name, "large.parquet")
        counts = rng.poisson(rng.uniform(1, 30, (20, 1)), (20, 1_000_000))
        cost = (rng.random(20) @ counts + counts[0] ** 1.5) * rng.gamma(16, 1 / 16, 1_000_000)
        parquet.write_table(
            pa.table({f"x{at}": column for at, column in enumerate(counts)} | {"cost": cost}), path
        )
        runs = {
            kind: jaxregret("cost", path, "--model", kind, XDG_CACHE_HOME=name)
            for kind in ("linear", "auto")
        }
        rows = [
            (
                f"1 million rows by 20 features, `{kind}`",
                f"{duration(seconds(run, 1))}, {run.gigabytes():.2f} GB",
            )
            for kind, run in runs.items()
        ]
    if data:
        found = json.loads(
            subprocess.check_output(
                jaxregret("cost", data / "auto_claims.csv", "--target", "PAID").command,
                stderr=subprocess.DEVNULL,
            )
        )["holdout"]
        rows.append(
            (
                "`auto_claims.csv`: held-out coverage, overall and in the heaviest tenth",
                f"{found['coverage']:.1%}, {found['coverage_by_band'][-1]['coverage']:.1%}",
            )
        )
    yield ("Whole command", "Result"), rows

    _, *columns, cost = simulate.costs(np.random.default_rng(0)).values()
    features = np.column_stack(columns).astype(float)
    run, key = nuts(features, cost), jax.random.key(0)
    on_device, fit = jax.device_put((features, cost)), jax.jit(jr.fit_cost)
    sampled, exact = race(
        lambda: run(key), lambda: [jax.block_until_ready(fit(*on_device)) for _ in range(100)]
    )
    from numpyro.diagnostics import effective_sample_size

    draws, found = np.asarray(run(key)), fit(*on_device)
    means = [*found.coefficients, found.weight @ found.sigma]
    sds = [combination(found, unit, 0, 0).summary(0.94).sd for unit in np.eye(features.shape[1])]
    sds.append(np.sqrt(found.weight @ (found.sigma - means[-1]) ** 2))
    scores = (
        (draws.mean(axis=(0, 1)) - means)
        / draws.std(axis=(0, 1))
        * np.sqrt(effective_sample_size(draws))
    )
    yield (
        ("800 rows, 6 features", "Result"),
        [
            ("Compiled NUTS", duration(sampled)),
            ("`fit_cost`", f"{duration(exact / 100)}, {times(100 * sampled / exact)} faster"),
            (
                "Largest difference of a mean, in Monte Carlo standard errors",
                f"{np.abs(scores).max():.1f}",
            ),
            (
                "Largest difference of an sd",
                f"{np.abs(draws.std(axis=(0, 1)) / sds - 1).max():.1%}",
            ),
        ],
    )

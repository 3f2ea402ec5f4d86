"""The decision beside its peers, with each one's error, and the sampler beside NumPy's."""

from functools import partial
from importlib.util import find_spec

import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

import jaxregret as jr
from benchmarks.timing import duration, race, times
from jaxregret.model.conjugate import mean_revenue, update
from tests.reference import cases

DRAWS = 1_000_000
ORDINARY = [case for case in cases.TWO_ARMS if case["regime"] == "ordinary"]
FEW_BUYERS = [
    case
    for case in cases.TWO_ARMS
    if case["regime"] in ("few_conversions", "zero_one_arm", "jeffreys")
]


def posteriors(batch):
    return update(batch.arms, jr.Prior(*(field[:, None] for field in batch.prior[:4])))


def numpy_script(arms, prior, cost, rng):
    post = update(arms, prior)
    profits = [
        rng.beta(a, b, DRAWS) * prior.alpha_price / rng.gamma(k, 1 / v, DRAWS) - c
        for a, b, k, v, c in zip(
            post.alpha, post.beta, post.rate_shape, post.beta_price, cost, strict=True
        )
    ]
    best = np.maximum(*profits).mean()
    return np.array([best - profit.mean() for profit in profits])


@jax.jit
def plain_jax(arms, prior, cost, key):
    post, (first, second) = update(arms, prior), jax.random.split(key)
    price_rate = jax.random.gamma(second, post.rate_shape, (DRAWS, 2)) / post.beta_price
    profit = (
        jax.random.beta(first, post.alpha, post.beta, (DRAWS, 2)) * prior.alpha_price / price_rate
        - cost
    )
    return jnp.mean(profit.max(axis=1, keepdims=True) - profit, axis=0)


def bayesian_testing(arms):
    from bayesian_testing.experiments import DeltaLognormalDataTest

    test = DeltaLognormalDataTest()
    for name, (customers, buyers, revenue) in zip("AB", zip(*arms, strict=True), strict=True):
        log_price = float(np.log(revenue / buyers))
        test.add_variant_data_agg(
            name,
            int(customers),
            int(buyers),
            revenue,
            buyers * log_price,
            buyers * (log_price**2 + 0.5),
        )
    return test.expected_loss(sim_count=DRAWS, seed=0)


def normal_approximation(batch):
    post = posteriors(batch)
    mean = mean_revenue(post)
    rate, price = post.beta / (post.alpha * (post.alpha + post.beta + 1)), 1 / (post.rate_shape - 2)
    sd = np.sqrt(np.sum(mean**2 * (rate + price + rate * price), axis=1))
    gain = np.diff(mean - batch.cost)[:, 0]
    regret = sd * stats.norm.pdf(gain / sd) + gain * stats.norm.cdf(gain / sd)
    return np.c_[regret, regret - gain]


def worst_errors(solve):
    """The largest error, as a share of the sum of the regrets, on ordinary cases and with few buyers."""
    found = []
    for chosen in (ORDINARY, FEW_BUYERS):
        truth = np.array([[case["regret_dont_send"], case["regret_send"]] for case in chosen])
        found.append(np.max(np.abs(solve(chosen) - truth).max(axis=1) / truth.sum(axis=1)))
    return [f"{error:.0e}" for error in found]


def tables(data):
    jax.config.update("jax_enable_x64", True)
    rng, key = np.random.default_rng(0), jax.random.key(0)
    many = cases.random_cases(100_000, seed=0, hard=False)
    first, some = cases.one(many, 0), jax.tree.map(lambda leaf: leaf[:256], many)
    few = jax.tree.map(lambda leaf: leaf[:64], many)
    # Without a mesh, a few cases would stay on the CPU.
    mesh = jax.make_mesh((jax.device_count(),), ("devices",))
    decide = jax.jit(jax.vmap(jr.decide))
    simulate = jax.jit(jax.vmap(partial(jr.decide_mc, key, num_samples=DRAWS)))

    def one_by_one(solve):
        return lambda chosen: np.array(
            [solve(*cases.one(cases.two_arms(chosen), at)) for at in range(len(chosen))]
        )

    def together(solve):
        # Repeated, so that decide_batch takes the path that it takes for a large batch.
        return lambda chosen: np.asarray(solve(*cases.two_arms(chosen * 3)).regret)[: len(chosen)]

    # Each entry: what is timed, the campaigns in it, and what gives its regrets on the reference cases.
    methods = {
        "NumPy script, 1e6 draws": (
            lambda: numpy_script(*first, rng),
            1,
            one_by_one(partial(numpy_script, rng=rng)),
        ),
        "Plain `jax.random`, 1e6 draws": (
            lambda: plain_jax(*first, key),
            1,
            one_by_one(partial(plain_jax, key=key)),
        ),
        "`bayesian-testing`, 1e6 draws": (lambda: bayesian_testing(first.arms), 1, None),
        "`decide_mc` under `vmap`, 1e6 draws": (
            lambda: simulate(*few),
            64,
            lambda chosen: simulate(*cases.two_arms(chosen)).regret,
        ),
        "`decide` under `vmap`": (lambda: decide(*some), 256, together(decide)),
        "`decide_batch`, 100,000 campaigns": (
            lambda: jr.decide_batch(*many),
            100_000,
            together(partial(jr.decide_batch, mesh=mesh)),
        ),
        "Normal approximation in NumPy": (
            lambda: normal_approximation(many),
            100_000,
            lambda chosen: normal_approximation(cases.two_arms(chosen)),
        ),
    }
    if not find_spec("bayesian_testing"):
        del methods["`bayesian-testing`, 1e6 draws"]
    each = race(*(entry[0] for entry in methods.values()), rounds=7) / [
        entry[1] for entry in methods.values()
    ]
    yield (
        (
            "Method",
            "Time a campaign",
            "Speed against the script",
            "Worst error, ordinary",
            "Worst error, few buyers",
        ),
        [
            (
                name,
                duration(taken),
                times(each[0] / taken),
                *(worst_errors(solve) if solve else ["other model"] * 2),
            )
            for (name, (_, _, solve)), taken in zip(methods.items(), each, strict=True)
        ],
    )

    post, sensitivity = jr.posterior(*first[:2]), jax.jit(jax.vmap(jr.sensitivity))
    a, b, shape, scale, k = map(np.asarray, post.own)
    pairs = {
        "`sample` against NumPy's generator, 1e6 draws of two arms": (
            lambda: jr.sample(key, post, num_samples=DRAWS),
            lambda: [
                (rng.beta(a[j], b[j], DRAWS), shape[j] * scale[j] / rng.standard_gamma(k[j], DRAWS))
                for j in range(2)
            ],
        ),
        "`sensitivity` against `decide`, under `vmap`": (
            lambda: sensitivity(*some),
            lambda: decide(*some),
        ),
    }
    rows = []
    for name, pair in pairs.items():
        own, other = race(*pair, rounds=9)
        rows.append((name, duration(own), duration(other), f"{own / other:.2f}"))
    yield ("Comparison", "First", "Second", "Ratio of times"), rows

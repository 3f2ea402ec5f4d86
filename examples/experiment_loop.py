"""`decide` inside a jitted `lax.scan`, with an Optax step through the regret.

Each simulated day adds customers to a test. The step moves a bid, the price offered for each send,
toward the highest one at which sending has a regret of only `TOLERATED`.
"""

import jax
import jax.numpy as jnp
import optax

import jaxregret as jr

RATES, PRICE, DAILY, TOLERATED = jnp.array([0.02, 0.03]), 50.0, 4000.0, 0.01
PRIOR = jr.Prior(alpha=1, beta=50, alpha_price=2, beta_price=50)
optimiser = optax.adam(optax.linear_schedule(0.04, 0.002, 80), b1=0.5)


def miss(bid, arms):
    decision = jr.decide(arms, PRIOR, jnp.array([0, bid]), resolution="fast")
    return jnp.abs(decision.regret[1] - TOLERATED), decision


def day(carry, key):
    arms, bid, state = carry
    buyers_key, revenue_key = jax.random.split(key)
    buyers = jax.random.binomial(buyers_key, DAILY, RATES)
    revenue = jax.random.gamma(revenue_key, 2 * buyers) * PRICE / 2
    arms = jr.Arms(arms.customers + DAILY, arms.buyers + buyers, arms.revenue + revenue)
    slope, decision = jax.grad(miss, has_aux=True)(bid, arms)
    step, state = optimiser.update(jnp.sign(slope), state)
    return (arms, optax.apply_updates(bid, step), state), decision.regret[1]


@jax.jit
def experiment(key):
    bid = jnp.zeros(())
    start = jr.Arms(*jnp.zeros((3, 2))), bid, optimiser.init(bid)
    (_, bid, _), regrets = jax.lax.scan(day, start, jax.random.split(key, 80))
    return bid, regrets[-1]


bid, regret = experiment(jax.random.key(0))
print(f"Bid {bid:.2f} for a true gain of 0.50; the regret of sending is {regret:.3f}")

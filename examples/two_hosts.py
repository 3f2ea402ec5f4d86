"""A sweep across machines. Run it on each: `python two_hosts.py HOST:PORT PROCESSES RANK`.

The address is that of process 0. JAX's connections have no authentication, so use a trusted network.
"""

import sys

import jax
import numpy as np

import jaxregret as jr

address, processes, rank = sys.argv[1:]
jax.distributed.initialize(address, int(processes), int(rank), coordinator_bind_address=address)
mesh = jax.make_mesh((jax.device_count(),), ("devices",))

# Totals of Kevin Hillstrom's e-mail test (MineThatData, 2008).
arms = jr.Arms([[21306, 21387]], [[122, 189]], [[13908.33, 23038.11]])
costs = np.linspace(0, 0.6, 601)

# Every process makes the same call, computes its share, and receives all the results.
pieces = jr.sweep(arms, jr.Prior(1, 100, 1.2, 115), [0, 0], {"unit_cost": costs}, mesh=mesh)
regret = np.concatenate([piece.decision.regret for piece in pieces])
print(f"{mesh.size} devices: at cost {costs[300]:g} the regret of sending is {regret[300, 1]:.7f}")
jax.distributed.shutdown()

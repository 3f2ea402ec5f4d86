"""A box of settings as the unit cube, in which the searches work."""

from itertools import product
from typing import NamedTuple

import numpy as np
import optax

from jaxregret.model.arrays import AnyArray
from jaxregret.model.records import Campaign
from jaxregret.model.settings import current, with_settings

_INNER_POINTS = 64
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29)
MOST_SIDES = len(_PRIMES)

# Rprop follows only the gradient's signs, so it needs no scale, and it halves its way to an optimum.
OPTIMISER = optax.rprop(0.05, min_step_size=1e-10, max_step_size=0.25)


class Sides(NamedTuple):
    """Each side's name, and whether it is measured in logarithms. A program depends on no more."""

    names: tuple[str, ...]
    logs: tuple[bool, ...]


class Box(NamedTuple):
    """The sides, and their lower and upper `ends`, `[2, sides]`."""

    sides: Sides
    ends: AnyArray

    def settings(self, points: AnyArray) -> dict[str, AnyArray]:
        """The settings at `[..., sides]` points of the unit cube."""
        sides = [points[..., side] for side in range(points.shape[-1])]
        return {
            name: low ** (1 - at) * high**at if log else low * (1 - at) + high * at
            for name, log, low, high, at in zip(*self.sides, *self.ends, sides, strict=True)
        }

    def apply(self, campaigns: Campaign, shape_follows: AnyArray, points: AnyArray) -> Campaign:
        """The campaigns at these points."""
        return with_settings(campaigns, shape_follows, self.settings(points))

    def locate(self, campaigns: Campaign) -> AnyArray:
        """The campaigns' own settings as points, which may lie outside the cube."""
        sides = []
        for name, log, low, high in zip(*self.sides, *self.ends, strict=True):
            own = current(campaigns, name)
            if log:
                own, low, high = np.log(np.maximum(own, 1e-3 * low)), np.log(low), np.log(high)
            sides.append((own - low) / (high - low) if high > low else np.zeros_like(own))
        return np.stack(sides, axis=-1)

    def candidates(self) -> AnyArray:
        """Every corner, and points spread evenly inside by a Kronecker sequence."""
        sides = len(self.sides.names)
        inner = np.outer(np.arange(_INNER_POINTS), np.sqrt(_PRIMES[:sides])) + 0.5
        return np.concatenate([list(product((0.0, 1.0), repeat=sides)), inner % 1])

"""The independent solver with uncertain costs, a lift and its exceptions, in real space only.

Each arm's density of log revenue comes from `oracle`. Given the campaign's level, a lift multiplies
it by a normal density and leaves the arms independent, so the trapezoid rule runs over the level.
An uncertain cost is convolved in by Gauss-Legendre panels. Rate shapes must be about 3 or more.

A case's `inputs` hold `customers`, `buyers`, `revenue`, `cost`, `margin` and `prior`, and may hold
`cost_sd` and `lift`. The keys of `prior` and `lift` are the fields of `Prior` and `Lift`.
"""

import json
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Legendre, Polynomial, legendre
from scipy import special
from scipy.interpolate import PPoly

from tests.reference import definitions, oracle

STORED = Path(__file__).with_name("extended.json")
_NEGLIGIBLE = 1e-17
_SCORES = np.linspace(-9, 9, 13)


class Answer(NamedTuple):
    """`oracle_error` is a share of the summed regrets, and bounds the probabilities' error too."""

    regret: np.ndarray
    prob_best: np.ndarray
    expected_profit: np.ndarray
    oracle_error: float


def load():
    """The stored cases, each a dict of `name`, `regime`, `inputs` and the fields of `Answer`."""
    return json.loads(STORED.read_text())


def _normal(x, sd):
    return np.exp(-((x / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi))


def _panels(edges, nodes):
    return oracle._rule(edges[:-1], edges[1:], nodes)


@cache
def _bases(nodes):
    """From values at the nodes to Legendre terms, and from those to falling powers on [0, 1]."""
    powers = np.zeros((nodes + 1, nodes + 1))
    for n in range(nodes + 1):
        powers[: n + 1, n] = Legendre.basis(n, [0, 1]).convert(kind=Polynomial).coef
    return np.linalg.inv(legendre.legvander(legendre.leggauss(nodes)[0], nodes - 1)), powers[::-1]


class _Table:
    """A density of log revenue, of any mass, as piecewise polynomials on the panels that count."""

    def __init__(self, density, edges, nodes):
        z, weights = _panels(edges, nodes)
        values = np.maximum(density(z), 1e-300)
        masses, moments = (weights * values).sum(1), (weights * values * np.exp(z)).sum(1)
        self.mass, self.mean = masses.sum(), moments.sum() / masses.sum()
        counts = np.maximum(masses / masses.sum(), moments / moments.sum()) > _NEGLIGIBLE
        first, last = np.flatnonzero(counts)[[0, -1]]
        self.edges, masses = edges[first : last + 2], masses[first : last + 1] / self.mass
        (fit, powers), widths = _bases(nodes), np.diff(self.edges)
        terms = fit @ values[first : last + 1].T / self.mass
        below = legendre.legint(terms * widths / 2, lbnd=-1)
        above = -legendre.legint(terms * widths / 2, lbnd=1)
        below[0, 1:] += np.cumsum(masses)[:-1]
        above[0, :-1] += np.cumsum(masses[::-1])[::-1][1:]
        scale = widths ** np.arange(nodes, -1, -1)[:, None]
        self.density, self.below, self.above = (
            PPoly(powers[:, : len(series)] @ series / scale, self.edges)
            for series in (terms, below, above)
        )

    def log(self, revenue):
        """The logarithm, held within the table."""
        return np.clip(np.log(np.maximum(revenue, 1e-300)), *self.edges[[0, -1]])


def _own_table(a, b, shape, scale, k, nodes):
    law = oracle._law(oracle.Arm(a, b, k, shape * scale), nodes)
    # Panels in profit follow these, and need a bounded ratio of revenues.
    edges = np.union1d(law.edges, np.arange(np.ceil(law.edges[0]), law.edges[-1]))
    shift = np.log(law.unit)
    return _Table(lambda z: law.at(z - shift)[0], edges + shift, nodes)


def _held(table, centre, sd, nodes):
    """The table's density times a normal one."""
    cuts = np.clip(centre + sd * np.linspace(-15, 15, 21), *table.edges[[0, -1]])
    edges = np.union1d(table.edges, cuts)
    edges = edges[np.r_[True, np.diff(edges) > 1e-10]]
    return _Table(lambda z: table.density(z) * _normal(z - centre, sd), edges, nodes)


def _with_noise(table, revenue, sd, nodes):
    """The density, distribution and survival function of revenue plus normal noise."""
    if sd == 0:
        z = table.log(revenue)
        inside = (z > table.edges[0]) & (z < table.edges[-1])
        return inside * table.density(z) * np.exp(-z), table.below(z), table.above(z)
    window = table.log(revenue[:, None] + sd * _SCORES)
    cuts = np.sort(np.c_[window, np.clip(table.edges, window[:, :1], window[:, -1:])])
    row, column = np.nonzero(np.diff(cuts) > 0)
    z, weights = oracle._rule(cuts[row, column], cuts[row, column + 1], nodes)
    mass, noise = weights * table.density(z), revenue[row, None] - np.exp(z)
    density, below, above = (
        np.bincount(row, (mass * factor).sum(1), len(revenue))
        for factor in (_normal(noise, sd), special.ndtr(noise / sd), special.ndtr(-noise / sd))
    )
    return density, below + table.below(window[:, 0]), above + table.above(window[:, -1])


def _compare(tables, cost, cost_sd, nodes):
    """Independent arms' regrets, chances of being best and mean revenues, at a margin of 1."""
    cuts = []
    for table, mean, sd in zip(tables, cost, cost_sd, strict=True):
        scores = special.ndtri(np.clip(table.below(table.edges), 1e-19, 0.5))
        scores -= special.ndtri(np.clip(table.above(table.edges), 1e-19, 0.5))
        cuts.append(np.exp(table.edges) + sd * scores - mean)
    # Below the highest of the arms' lowest profits, some arm is surely above.
    start, cuts = max(cut[0] for cut in cuts), np.unique(np.concatenate(cuts))
    y, weights = (column.ravel() for column in _panels(cuts, nodes))
    density, below, above = np.stack(
        [_with_noise(t, y + c, sd, nodes) for t, c, sd in zip(tables, cost, cost_sd, strict=True)],
        1,
    )
    regret, best = np.zeros((2, len(tables)))
    for arm in range(len(tables)):
        none_above, any_above = np.ones_like(y), np.zeros_like(y)
        for rival in np.delete(np.arange(len(tables)), arm):
            any_above += none_above * above[rival]
            none_above *= below[rival]
        regret[arm] = weights @ (below[arm] * any_above)
        best[arm] = weights @ (density[arm] * none_above * (y > start))
    return np.array([regret, best, [table.mean for table in tables]])


def _independent(belief, cost, cost_sd, nodes):
    tables = [_own_table(*arm, nodes) for arm in zip(*belief, strict=True)]
    return _compare(tables, cost, cost_sd, nodes)


def _distance(first, second):
    """How far two sets of figures differ: money as a share of the summed regrets."""
    regret, best, mean = np.abs(first - second).max(axis=1)
    return max(best, max(regret, mean) / second[0].sum())


def _coupled(belief, kernel, cost, cost_sd, nodes, tolerance):
    """The figures of `_compare` under the kernel, and the log of the kernel's mean."""
    # Any tilts that add up to 0 are an exact change of variables. These keep far data in the tables.
    tilt = definitions.saddlepoint(belief, kernel)
    moved, offset = belief.tilted(tilt), kernel.offset - kernel.variance * tilt
    tables = [_own_table(*arm, nodes) for arm in zip(*moved, strict=True)]
    mean, variance = definitions.log_moments(moved)
    precision = 1 / (variance + kernel.variance)
    centre, step = np.average(mean - offset, weights=precision), precision.sum() ** -0.5

    @cache
    def given(level):
        centres, sd = offset + centre + level * step, np.sqrt(kernel.variance)
        held = [_held(table, at, sd, nodes) for table, at in zip(tables, centres, strict=True)]
        return np.prod([table.mass for table in held]), held

    @cache
    def figures(level):
        return _compare(given(level)[1], cost, cost_sd, nodes)

    def end(sign):
        levels = count(sign, sign)
        least = _NEGLIGIBLE * given(0)[0]
        return next(t for t in levels if given(t)[0] * max(1, np.exp(t * step)) < least)

    low, high, previous = end(-1), end(1), None
    for spacing in 0.5 ** np.arange(9):
        levels = np.arange(low + spacing, high, spacing)
        masses = np.array([given(level)[0] for level in levels])
        found = np.average([figures(level) for level in levels], axis=0, weights=masses)
        if previous is not None and _distance(previous, found) < tolerance:
            log_mass = np.log(masses.sum() * spacing * step)
            return found, log_mass + definitions.log_tilt_factor(belief, kernel, tilt)
        previous = found
    raise ArithmeticError("the rule over the level does not converge")


def model_of(inputs):
    """A case's data, its prior for each arm, and its kernel if it has a lift."""
    data = [np.array(inputs[key], float) for key in ("customers", "buyers", "revenue")]
    given, zeros = {"rate_shape": inputs["prior"]["alpha_price"]} | inputs["prior"], 0 * data[0]
    prior = definitions.Belief(**{key: zeros + value for key, value in given.items()})
    if "lift" not in inputs:
        return data, prior, None
    mean = np.r_[0, (zeros + inputs["lift"]["mean"])[1:]]
    return data, prior, definitions.kernel_of(prior, mean, inputs["lift"]["sd"])


def _figures(inputs, nodes, tolerance):
    data, prior, kernel = model_of(inputs)
    cost = np.array(inputs["cost"]) / inputs["margin"]
    cost_sd = np.array(inputs.get("cost_sd", 0 * cost)) / inputs["margin"]
    if kernel is None:
        return _independent(prior.after(*data), cost, cost_sd, nodes)
    usual, log_mass = _coupled(prior.after(*data), kernel, cost, cost_sd, nodes, tolerance)
    if not (share := inputs["lift"].get("exceptions")):
        return usual
    loose = definitions.loosened(prior)
    log_ratio = definitions.log_evidence_ratio(prior, loose, data)
    log_ratio -= log_mass - definitions.log_prior_mass(prior, kernel)
    chance = special.expit(special.logit(share) + log_ratio)
    return (1 - chance) * usual + chance * _independent(loose.after(*data), cost, cost_sd, nodes)


def solve(inputs):
    """A case's answer, with its distance from that of a coarser resolution as the error."""
    coarse, fine = _figures(inputs, 16, 1e-6), _figures(inputs, 20, 1e-10)
    (regret, best, mean), margin = fine, inputs["margin"]
    return Answer(margin * regret, best, margin * mean - inputs["cost"], _distance(coarse, fine))

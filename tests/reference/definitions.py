"""The formulas that define a lift prior and its exceptions, restated in NumPy and SciPy.

Some are approximations, but of the prior: they say which model is meant, not how it is solved.
"""

from typing import NamedTuple

import numpy as np
from scipy import integrate, special


class Belief(NamedTuple):
    """Independent arms' priors or posteriors. Each field is `[arms]`."""

    alpha: np.ndarray
    beta: np.ndarray
    alpha_price: np.ndarray
    beta_price: np.ndarray
    rate_shape: np.ndarray

    def after(self, customers, buyers, revenue):
        a, b, shape, scale, k = self
        return Belief(
            a + buyers, b + (customers - buyers), shape, scale + revenue, k + buyers * shape
        )

    def tilted(self, tilt):
        """The belief weighted by `revenue**tilt`."""
        return self._replace(alpha=self.alpha + tilt, rate_shape=self.rate_shape - tilt)

    @property
    def shapes(self):
        return np.array([self.alpha, self.alpha + self.beta, self.rate_shape])


class Kernel(NamedTuple):
    offset: np.ndarray
    variance: float


@np.vectorize
def log_rise(x, step):
    """`log(Gamma(x + step) / Gamma(x))` as an integral, where nothing large cancels."""
    return step * integrate.quad(lambda u: special.digamma(x + step * u), 0, 1, epsabs=1e-13)[0]


def log_moments(belief):
    """The mean and variance of log revenue, with the model's short digamma and trigamma."""
    x = belief.shapes
    digamma = np.log(x + 0.5) + 1 / (24 * (x + 0.5) ** 2) - 1 / x
    trigamma = 1 / x**2 + 1 / (x + 0.5) - 1 / (12 * (x + 0.5) ** 3)
    return np.log(belief.alpha_price * belief.beta_price) + [1, -1, -1] @ digamma, [
        1,
        -1,
        1,
    ] @ trigamma


def kernel_of(prior, mean, sd):
    """The kernel for a log lift with this `[arms]` mean and this sd."""
    own_mean, own_variance = log_moments(prior)
    width = sd / np.sqrt(2 * own_variance.mean())
    share, excess = min(width, 0.99) ** 2, max(width, 1) ** 2
    weakening = min(excess, 25) / (1 - share)
    own_lift = own_mean - own_mean[0]
    offset = own_lift + (mean - own_lift) * weakening / excess
    return Kernel(offset, own_variance.mean() * share * weakening)


def saddlepoint(belief, kernel):
    """The tilts, adding up to 0, at which all arms point to one level."""
    tilt = np.zeros_like(belief.alpha)
    for _ in range(200):
        moved = belief.tilted(tilt)
        mean, variance = log_moments(moved)
        level, weight = (
            mean + kernel.variance * tilt - kernel.offset,
            1 / (variance + kernel.variance),
        )
        step = weight * (np.average(level, weights=weight) - level)
        room = np.where(step < 0, moved.alpha, moved.rate_shape)
        tilt = tilt + step / max(1, 2 * np.max(np.abs(step) / room))
    return tilt


def log_tilt_factor(belief, kernel, tilt):
    """`log E[K]`, less the same for the tilted belief and offsets lowered by `variance * tilt`."""
    rises = [1, -1, 1] @ log_rise(belief.shapes, np.outer([1, 1, -1], tilt))
    level = np.log(belief.alpha_price * belief.beta_price) - kernel.offset
    return np.sum(rises + tilt * level + kernel.variance * tilt**2 / 2)


def log_prior_mass(prior, kernel):
    """The saddlepoint value of `log E[K]`, with its second-order term."""
    tilt = saddlepoint(prior, kernel)
    moved = prior.tilted(tilt)
    x, weight = moved.shapes, 1 / (log_moments(moved)[1] + kernel.variance)
    skew = [-1, 1, 1] @ (2 / x**3 + 1 / (x + 0.5) ** 2) * weight**1.5
    kurtosis = [1, -1, 1] @ (6 / x**4 + 2 / (x + 0.5) ** 3) * weight**2
    root = np.sqrt(weight / weight.sum())
    contrasts = np.eye(len(root)) - np.outer(root, root)
    own = np.diag(contrasts)
    paired, tripled = (skew * own) @ contrasts @ (skew * own), skew @ contrasts**3 @ skew
    normal = (np.log(weight / (2 * np.pi)).sum() - np.log(weight.sum() / (2 * np.pi))) / 2
    second_order = (kurtosis @ own**2 - paired) / 8 - tripled / 12
    return log_tilt_factor(prior, kernel, tilt) + normal + second_order


def loosened(prior):
    """An exception's priors: worth at most 4 buyers on the rate, and 10 on the price."""
    a, b, shape, scale, k = prior
    raised = np.maximum(k, 2)
    of_rate, of_price = 4 / (4 + a * b / (a + b)), 10 / (10 + (raised - 1) / shape)
    return Belief(
        of_rate * a, of_rate * b, shape, of_price * scale * raised / k, 1 + of_price * (raised - 1)
    )


def log_evidence_ratio(first, second, data):
    """The log of how much likelier independent arms' `data` is under `second` than under `first`."""
    a, b, _, scale, k = np.subtract(second, first)

    def log_normaliser_ratio(belief):
        beta = log_rise(belief.alpha, a) + log_rise(belief.beta, b)
        beta -= log_rise(belief.alpha + belief.beta, a + b)
        gamma = log_rise(belief.rate_shape, k) - k * np.log(belief.beta_price + scale)
        return np.sum(beta + gamma - belief.rate_shape * np.log1p(scale / belief.beta_price))

    return log_normaliser_ratio(first.after(*data)) - log_normaliser_ratio(first)

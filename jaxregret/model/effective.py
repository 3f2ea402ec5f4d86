"""The adapter for estimates by day and with covariates: an arm that would give them as plain totals.

Every method, prior and derivative then applies unchanged. It serves NumPy and JAX arrays alike.
"""

from jaxregret.model.arrays import AnyArray
from jaxregret.model.records import Arms


def effective_arms(plain: Arms, spread: AnyArray, mean: AnyArray, variance: AnyArray) -> Arms:
    """Arms whose revenue per customer has this `mean` and `variance`. One without sales stays plain.

    `spread` is the prices' variance over their squared mean, and is kept. So is their mean, unless
    more than half of those who have not bought would have to.
    """
    xp = mean.__array_namespace__()
    sells = (plain.revenue > 0) & (mean > 0) & (variance > 0)
    customers, buyers, revenue, mean, variance = (
        xp.where(sells, figure, 1) for figure in (*plain, mean, variance)
    )
    rate = xp.minimum(mean * buyers / revenue, (1 + buyers / customers) / 2)
    size = ((1 + spread) / rate - 1) * mean**2 / variance
    found = size, size * rate, size * mean
    return Arms(*(xp.where(sells, new, old) for new, old in zip(found, plain, strict=True)))

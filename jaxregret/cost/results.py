"""What is reported of a cost model. The fields are the keys that `docs/cost.md` explains."""

from typing import NamedTuple


class Estimate(NamedTuple):
    """A posterior mean and sd, and the highest-density interval."""

    mean: float
    sd: float
    interval: tuple[float, float]


class ModelForm(NamedTuple):
    """The mean's form and the noise's in words, and the features that bend, meet or set the noise."""

    mean: str
    bends: tuple[str, ...]
    noise: str
    pairs: tuple[tuple[str, str], ...] = ()
    noise_differs_by: tuple[str, ...] = ()


class Band(NamedTuple):
    """The held-out rows within a range of forecasts, and the share that their intervals cover."""

    forecast: tuple[float, float]
    rows: int
    coverage: float


class Holdout(NamedTuple):
    """How forecasts did on rows that the fit never saw, beside forecasting the mean cost."""

    rows: int
    mae: float
    mae_of_mean: float
    coverage: float
    coverage_by_band: tuple[Band, ...]
    share_widened: float = 0.0


class Budget(NamedTuple):
    """The new rows' total cost. Three fields need a limit, which may pay for infinitely many."""

    rows: int
    mean: float
    sd: float
    interval: tuple[float, float]
    limit: float | None = None
    prob_exceeding: float | None = None
    customers_paid_for: float | None = None
    widened_by: float = 1.0

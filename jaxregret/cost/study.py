"""A whole job on a cost history: the fit, its test on held-out rows, and what is reported of both."""

import math
from collections.abc import Mapping, Sequence

import jax
import numpy as np

from jaxregret.cost.design import straight_terms
from jaxregret.cost.forecaster import Forecaster, summarised
from jaxregret.cost.prediction import Forecast, NormalMixture
from jaxregret.cost.results import Band, Budget, Estimate, Holdout, ModelForm
from jaxregret.cost.selection import Specification, choose_form
from jaxregret.cost.totals import Failure, Total
from jaxregret.cost.widening import Widener
from jaxregret.decision.boundary import on_the_host
from jaxregret.model.arrays import HostArray
from jaxregret.model.columns import Column
from jaxregret.model.records import Cost

_BANDS = (0.25, 0.5, 0.75, 0.9)  # Quantiles of the predicted cost.
_MOST_CUSTOMERS = 10**15
_CURVE_POINTS = 200
_NOISE_WORDS = {
    0.0: "constant",
    0.5: "grows with the square root of the mean",
    1.0: "grows with the mean",
}

_below = jax.jit(NormalMixture.below)


def _estimate(found: Sequence[float] | Forecast) -> Estimate:
    mean, sd, lower, upper = map(float, found)
    return Estimate(mean, sd, (lower, upper))


class Study:
    """The fit to every row. Its form is chosen without the `share` of them that `seed` holds out."""

    @on_the_host()
    def __init__(
        self,
        features: Sequence[Column],
        cost: HostArray,
        rates: Mapping[int, tuple[float, float]],
        level: float,
        share: float,
        seed: int,
        *,
        auto: bool,
        coefficient_sd: float | None,
    ) -> None:
        self.features, self._cost, self._level = features, cost, level
        self._columns = [feature.values for feature in features]
        shuffled = np.random.default_rng(seed).permutation(len(cost))
        self._held_out, self._training = np.split(
            shuffled, [min(round(share * len(cost)), len(cost) - 3)]
        )
        specification = (
            choose_form(features, cost, self._training)
            if auto
            else Specification(straight_terms(features))
        )

        def fit_to(rows: HostArray) -> Widener:
            model = Forecaster(
                specification, self._columns, cost, rows, level, rates, coefficient_sd
            )
            return Widener(model, self._columns, cost, rows)

        self._fit_to, self._widened = fit_to, fit_to(np.arange(len(cost)))
        self._model = self._widened.model

        self.notes = []
        if self._model.is_exact:
            has_sds = any(sd for _, sd in rates.values())
            risk = "show only the rates' sds" if has_sds else "carry no information about risk"
            self.notes.append(
                f"The cost is an exact function of the features, so the intervals {risk}."
            )
        if self._model.undetermined:
            self.notes.append(
                "Some features are constant, repeat one another, or outnumber the rows. The prior "
                "decides how they share the cost, so their own intervals are wide; forecasts for rows "
                "like these are unharmed."
            )

    def form(self) -> ModelForm:
        """The form that was chosen."""
        terms, noise = self._model.terms, self._model.noise
        names = [feature.name for feature in self.features]
        bends = [names[term.feature] for term in terms if term.knot is not None]
        pairs = [(names[t.feature], names[t.partner.feature]) for t in terms if t.partner]
        columns = [*(term.name for term in terms), "forecast"]
        return ModelForm(
            mean="piecewise linear" if bends else "linear",
            bends=tuple(dict.fromkeys(bends)),
            noise=_NOISE_WORDS[noise.power],
            pairs=tuple(dict.fromkeys(pairs)),
            noise_differs_by=tuple(dict.fromkeys(columns[cut.column] for cut in noise.groups.cuts)),
        )

    @on_the_host()
    def coefficients(self) -> dict[str, Estimate]:
        """The intercept and each term's coefficient, by name."""
        names = [
            f"{t.name} (column)" if t.name == "intercept" else t.name for t in self._model.terms
        ]
        estimates = map(_estimate, zip(*self._model.coefficients(), strict=True))
        return dict(zip(["intercept", *names], estimates, strict=True))

    def sigma(self) -> Estimate:
        """The noise's sd at the mean cost."""
        return _estimate(self._model.sigma())

    @on_the_host()
    def holdout(self) -> Holdout | None:
        """How the forecasts of a fit to the other rows did on those that are held out."""
        if len(self._held_out) == 0:
            return None
        trial = self._fit_to(np.sort(self._training))
        mean, _, lower, upper = np.array(trial.forecast(self._columns, self._held_out))
        actual = self._cost[self._held_out]
        slack = 1e-9 * np.abs(actual).max()
        covered = (actual >= lower - slack) & (actual <= upper + slack)
        cuts = [round(quantile * len(mean)) for quantile in _BANDS]
        bands = [
            Band(
                (float(mean[band[0]]), float(mean[band[-1]])),
                len(band),
                float(covered[band].mean()),
            )
            for band in np.split(np.argsort(mean, kind="stable"), cuts)
            if len(band)
        ]
        return Holdout(
            rows=len(actual),
            mae=float(np.mean(np.abs(actual - mean))),
            mae_of_mean=float(np.mean(np.abs(actual - self._cost[self._training].mean()))),
            coverage=float(covered.mean()),
            coverage_by_band=tuple(bands),
            share_widened=float(np.mean(trial.stretches(self._columns, self._held_out) > 1)),
        )

    @on_the_host()
    def forecasts(self, columns: Sequence[HostArray], complete: HostArray) -> HostArray:
        """A `Forecast`'s fields for each new row, with NaN where the row is not complete."""
        figures = np.full((len(Forecast._fields), len(complete)), np.nan)
        figures[:, complete] = self._widened.forecast(columns, np.flatnonzero(complete))
        return figures

    def total(self, columns: Sequence[HostArray], complete: HostArray) -> Total:
        """The complete new rows added up, and how the model fails on such rows in the history."""
        return self._widened.total(columns, np.flatnonzero(complete))

    @on_the_host()
    def curve(self, at: int) -> tuple[HostArray, Forecast, Forecast, tuple[HostArray, HostArray]]:
        """Values of one feature, the expected cost and one customer's there, and the held-out rows."""
        _, values, levels = self.features[at]
        x = (
            np.linspace(values.min(), values.max(), _CURVE_POINTS)
            if levels is None
            else np.arange(len(levels))
        )
        usual = [
            np.median(other.values) if other.levels is None else np.bincount(other.values).argmax()
            for other in self.features
        ]
        columns = [
            x if other == at else np.full(len(x), value) for other, value in enumerate(usual)
        ]
        expected = self._model.forecast(columns, np.arange(len(x)), noise=False)
        single = self._widened.forecast(columns, np.arange(len(x)))
        return x, expected, single, (values[self._held_out], self._cost[self._held_out])

    def _summary(self, total: Total) -> Estimate:
        return _estimate(np.ravel(summarised(self._model.law(total), self._level)).tolist())

    def _chance_within(self, total: Total, limit: float) -> float:
        if limit > total.mean:
            limit = total.mean + (limit - total.mean) / total.upper_stretch(self._level)
        return float(np.clip(_below(self._model.law(total), float(limit)), 0, 1))

    @on_the_host()
    def budget(self, total: Total, limit: float | None) -> Budget:
        """The total's estimate and, with a limit, the chance of more, and the customers it pays for."""
        (mean, sd, (lower, upper)), (_, _, unchecked) = (
            self._summary(each) for each in (total, total._replace(failure=Failure()))
        )
        upper += (upper - mean) * (total.upper_stretch(self._level) - 1)
        found = Budget(
            rows=int(total.rows),
            mean=mean,
            sd=sd,
            interval=tuple(self._model.floored(np.array([lower, upper])).tolist()),
            widened_by=(upper - lower) / np.ptp(unchecked).item() if upper > unchecked[1] else 1.0,
        )
        if limit is None:
            return found
        low, high = 0, _MOST_CUSTOMERS
        while high - low > 1:
            middle = (low + high) // 2
            chance = self._chance_within(total.scaled(middle / total.rows), limit)
            low, high = (middle, high) if chance >= self._level else (low, middle)
        return found._replace(
            limit=limit,
            prob_exceeding=1 - self._chance_within(total, limit),
            customers_paid_for=low if high < _MOST_CUSTOMERS else math.inf,
        )

    @on_the_host()
    def average_cost(self, total: Total, baseline: Total | None = None) -> Cost[float]:
        """The cost per customer over an audience, less that of a baseline.

        The uncertainty is the average's, not one customer's. The baseline is only a sample of what
        customers do without the campaign, so its sampling error counts too.
        """
        average = total.average()
        if baseline is not None:
            usual = baseline.average()
            spread = max(usual.squares - usual.mean**2, 0)
            # A difference has no rows to multiply a bias by, so that counts as other variance.
            bias = average.failure.bias - usual.failure.bias
            average = Total(
                rows=0,
                terms=average.terms - usual.terms,
                noise=average.noise + usual.noise,
                extra=average.extra + usual.extra + spread / baseline.rows + bias**2,
                mean=average.mean - usual.mean,
                failure=Failure(inflation=max(average.failure.inflation, usual.failure.inflation)),
            )
        return Cost(float(average.mean), self._summary(average).sd)

"""The covariates that are safe to use. One that depends on the test would hide part of its effect."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import InputError, quoted
from jaxregret.files.exports.export import Export
from jaxregret.model import covariates
from jaxregret.model.arrays import HostArray
from jaxregret.model.ledger import Ledger, Sales
from jaxregret.model.readback import EARLIER_SPEND

_ALL_BUT = 0.98  # Of the earlier orders, those of later buyers.


class Background(NamedTuple):
    """What else is known of a ledger's rows.

    Attributes:
        columns: The values of the user's covariates.
        late: The rows that bought too late to count.
    """

    columns: list[HostArray]
    earlier: Sales
    late: HostArray


def _from_column(
    ledger: Ledger, name: str, values: HostArray, is_category: bool
) -> list[HostArray]:
    figures = list((covariates.from_categories if is_category else covariates.from_numbers)(values))
    is_missing = ~np.isfinite(values)
    if is_missing.any() and covariates.differs_by_arm(ledger, is_missing):
        fault = "is missing far more often in one arm than in another, so it may depend on the test"
    elif any(covariates.differs_by_arm(ledger, own) for own in figures):
        fault = "differs between the arms far beyond chance, so it is likely an outcome of the test"
    else:
        return figures
    raise InputError(
        f"{quoted(name)} {fault}. {option('covariate')} takes only columns that were fixed before it."
    )


def _from_history(
    export: Export, ledger: Ledger, earlier: Sales, late: HostArray
) -> list[HostArray]:
    figures = list(covariates.from_earlier_sales(earlier, len(ledger.cell)))
    bought_later = np.zeros(len(ledger.cell), bool)
    bought_later[ledger.sales.customer] = bought_later[late] = True
    if figures and bought_later[earlier.customer].mean() > _ALL_BUT:
        export.steps.append("Earlier spend is not used, as nearly all who have any bought again.")
        return []
    export.differed_before = any(covariates.differs_by_arm(ledger, own) for own in figures)
    return [] if export.differed_before else figures


def _figures(
    export: Export, ledger: Ledger, known: Background
) -> Iterator[tuple[str, list[HostArray]]]:
    yield EARLIER_SPEND, _from_history(export, ledger, known.earlier, known.late)
    for (name, _, is_category), values in zip(export.covariates, known.columns, strict=True):
        if not (figures := _from_column(ledger, name, values, is_category)):
            export.steps.append(f"{quoted(name)} sets too few customers apart to be used.")
        yield name, figures


def with_covariates(export: Export, ledger: Ledger, known: Background) -> tuple[Ledger, list[str]]:
    """The ledger with its covariates, and their names."""
    used = [(name, figures) for name, figures in _figures(export, ledger, known) if figures]
    every = [own for _, figures in used for own in figures]
    return ledger._replace(covariates=every), [name for name, _ in used]

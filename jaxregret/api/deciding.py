"""`analyze`: from one test's data to its decision."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, Unpack, overload

import numpy as np

from jaxregret.api import experiments
from jaxregret.api.batches import Segments, decide_segments
from jaxregret.api.options import (
    SEED,
    Names,
    Options,
    by_name,
    check_audience,
    check_budget,
    check_files,
    choice,
    inputs,
    names,
    public,
    refuse_without,
    whole,
)
from jaxregret.api.result import Result, decide_one
from jaxregret.caller import option
from jaxregret.errors import InputError, listed
from jaxregret.files.opening import Data, PathLike
from jaxregret.model.arrays import HostArray
from jaxregret.model.names import at_positions
from jaxregret.model.observed import Observed
from jaxregret.model.rules import POSITIVE, Rule

Split: TypeAlias = Sequence[float] | Mapping[Any, float]

_DEFAULT_SAMPLES = 1_000_000
_SAMPLES = Rule("a whole number from 2 to 1e12", 2, 1e12, whole=True)


def planned_shares(split: Split | None, observed: Observed) -> HostArray | None:
    """Each arm's planned share. Shares without names go to the arms by size."""
    if split is None:
        return None
    arms, what = observed.actions.arm_names, option("split")
    if hasattr(split, "items"):
        given = {arm: POSITIVE.check(share, what) for arm, share in by_name(split, "split").items()}
        shares = at_positions(given, arms, "split")
    else:
        values = sorted(POSITIVE.check(share, what) for share in np.asarray(split, object).ravel())
        by_size = np.argsort(observed.real.customers.sum(axis=0)).tolist()
        shares = dict(zip(by_size, values, strict=True)) if len(values) == len(arms) else {}
    if len(shares) != len(arms):
        raise InputError(
            f"{what} needs one share for each of the {len(arms)} arms: {listed(arms)}."
        )
    return np.array([shares[arm] for arm in range(len(arms))])


@overload
def analyze(
    data: Data,
    *,
    method: Literal["exact", "mc"] = "exact",
    samples: int | None = None,
    seed: int | None = None,
    split: Split | None = None,
    details: bool = False,
    by: None = None,
    **options: Unpack[Options],
) -> Result: ...


@overload
def analyze(
    data: Data,
    *,
    by: Names,
    budget: float | None = None,
    audience: float | None = None,
    split: Split | None = None,
    details: bool = False,
    output: PathLike | None = None,
    **options: Unpack[Options],
) -> Segments: ...


@public
def analyze(
    data: Data,
    *,
    method: Literal["exact", "mc"] = "exact",
    samples: int | None = None,
    seed: int | None = None,
    split: Split | None = None,
    by: Names | None = None,
    budget: float | None = None,
    audience: float | None = None,
    details: bool = False,
    output: PathLike | None = None,
    **options: Unpack[Options],
) -> Result | Segments:
    """Is the campaign worth sending, and what would being wrong cost?

    Args:
        data: A path, a dict in the JSON input's form, or a pandas, Polars or Arrow table with a
            row a customer.
        cost: What every arm but the control costs per customer, or a dict by arm. Each cost is a
            number, a `Cost(mean, sd)`, or what `forecast_cost` returned. It overrules the data.
        margin: The share of revenue that is profit: 0.4 or `"40%"`. The default is the data's, or 1.
            A dict gives arms their own, with `""` for the others: `{"": 0.4, "discount": 0.25}`.
        order_cost: What every arm but the control costs per order, or a dict by arm.
        cost_column: A table's columns of what each customer cost, or a dict of what one unit of
            each costs, as in `{"discount": 1, "unsubscribed": 20}`.
        priors: What `learn_priors` returned, or its file. It replaces all other priors.
        set: A prior, `unit_cost`, `unit_cost_sd`, `order_cost` or `margin`, for where nothing else gives it.
        price: What a conversion is worth, or a typical price for a test in which nobody bought.
        arm, revenue, id: A table's columns, where their names are not usual. `id=""` is no id.
            The revenue may be a product, as in `"price*quantity"`.
        converted: In place of `revenue`, the column that says whether each customer converted.
        control: The arm that got nothing, where its name is not usual.
        arms: The arms to compare. Customers in any other are left out.
        where: The rows to keep: `"test=banner"`, `"device!=bot"`, a list of such, or a dict of
            values by column.
        orders: A table of orders, which is joined to `data` by id.
        orders_sheet: Its sheet, where it is a workbook with several.
        assigned_at, ordered_at: The columns of dates, where their names are not usual. Orders from
            before a customer's assignment do not count. `assigned_at` may be one date for everybody.
        as_of: The last day that counts, for orders and for assignments. The default is the data's last.
        window: The days from each customer's assignment whose revenue counts. Those that nobody has
            reached are forecast. The default is the longest that enough customers have finished.
        covariate: Columns that were fixed before the test, by which to narrow the answer. Earlier
            orders do so too, unless this is `""`.
        order_id: The column by which an order's rows are known. `""` adds up every row.
        unpaid: The sales that do not count, as in `{"status": ["refunded", "failed"]}` or
            `"status!=paid"`. A bare name is a column of refunds to take off the revenue.
        exchange: What one unit of each other currency is worth, as in `{"SEK": 0.09}`.
        cap: The most that a customer counts for: an amount, or a point such as `"99.9%"` of the
            buyers' amounts.
        count, buyers, squares: The columns of rows that are totals: their customers, their buyers
            and the sum of their squared prices.
        strata: The column of periods within which the arms are compared. `""` pools them.
        customers: Each arm's size, for a table of orders only.
        decimal: `"point"` or `"comma"`, where a table's cells do not show it.
        sheet: A workbook's sheet, where several hold data.
        encoding: A text file's encoding, where it is found wrongly.
        method: `"exact"`, or `"mc"` to simulate with `samples` draws (a million) from `seed` (0).
        split: The planned shares to check: a list in any order, or a dict by arm.
        by: Decide each segment of this column, or of these. `"history:5"` cuts a number into five groups.
        budget: The most to spend on all segments together, in expectation.
        audience: The customers whom that budget is for. The default is as many as the test had.
        details: Add the details to the segments' rows. For one decision, work them out at once.
        output: Also write the segments' rows to this file.

    Returns:
        A `Result` or, with `by`, `Segments`.

    Raises:
        InputError: With each fault in the data or the keywords.

    >>> test = dict(n_control=900, conversions_control=[90] * 30, n_test=900, conversions_test=[90] * 45)
    >>> result = analyze(test, cost=1.0)
    >>> result.best_action, round(result.expected_gain["send"], 2)
    ('send', 0.46)
    """
    columns, simulation = names(by), None
    if choice(method, ["exact", "mc"], "method") == "mc":
        simulation = (
            whole(seed, SEED, "seed", 0),
            whole(samples, _SAMPLES, "samples", _DEFAULT_SAMPLES),
        )
    else:
        refuse_without(option("method", "mc"), samples=samples, seed=seed)
    if columns and simulation:
        raise InputError(
            f"{option('by')} gives exact results, so it takes no {option('method', 'mc')}."
        )
    if not columns:
        refuse_without(f"the table of {option('by')}", output=output)
        refuse_without(f"{option('by')}, or with {option('features')} to target by", budget=budget)
    if budget is None:
        refuse_without(option("budget"), audience=audience)
    budget, audience = check_budget(budget), check_audience(audience)
    sources = check_files(inputs(data, options), output)
    assumptions = experiments.assumptions_of(options)
    observed = experiments.read_test(data, options, assumptions, columns)
    planned = planned_shares(split, observed)
    if columns:
        return decide_segments(
            observed, assumptions, sources, planned, details, output, budget, audience
        )
    result = decide_one(
        experiments.one_campaign(observed, assumptions), sources, planned, simulation
    )
    if details:
        result.to_dict()
    return result

"""All that is known about reading an export, as rules that run in this order.

A rule takes the one sensible reading and notes it for the read-back, or yields a question: the cause,
and the option that settles it. All questions are asked at once. To teach the product a new kind of
export, add its words to `vocabulary.py`, or a rule here.
"""

from jaxregret.files.exports.export import Rule
from jaxregret.files.exports.rules import (
    amounts,
    arms,
    background,
    cost_columns,
    coverage,
    customers,
    dating,
    guests,
    periods,
    repeats,
    rows,
    timing,
    totals,
    unpaid,
    window,
)

# These see the tally of the rows, and say what its labels mean.
ON_ROWS: tuple[Rule, ...] = (
    rows.filters_match,
    rows.filters_keep_buyers,
    arms.one_test,
    arms.compared_arms,
    arms.segments,
    rows.no_id_is_overlooked,
    guests.by_another_id,
    totals.not_totals_in_disguise,
    totals.no_subtotals,
    totals.each_customer_once,
    totals.more_than_buyers,
    rows.no_merged_amounts,
    amounts.whole_amounts,
    amounts.one_currency,
    amounts.whole_units_of_money,
    unpaid.unpaid_sales,
    unpaid.returned_units,
    dating.dated_rows,
    background.covariates,
    background.named_features,
    cost_columns.cost_columns,
    repeats.no_copies_of_orders,
    repeats.repeated_orders,
    amounts.conversions,
    periods.suspect_period,
    timing.orders_in_time,
    window.days_that_count,
    coverage.orders_cover_the_test,
)

# These see the customers' totals.
ON_CUSTOMERS: tuple[Rule, ...] = (
    customers.everyone_has_an_id,
    customers.ids_are_people,
    repeats.no_total_on_every_row,
    customers.orders_find_their_customers,
    customers.everyone_has_an_arm,
    customers.arms_are_real,
    customers.one_segment_each,
    customers.non_buyers_are_there,
    periods.changed_split,
)

"""Rows that add up other rows, whatever they call themselves."""

from collections.abc import Sequence

import numpy as np

from jaxregret.model.arrays import HostArray


def first_subtotal(columns: Sequence[HostArray], fewest: int) -> int | None:
    """The first row that is in every column the sum of those above, `fewest` of which are above 0."""
    is_sum, is_long = np.array(True), np.array(False)
    for values in columns:
        known = np.nan_to_num(values[:-1])
        # A spreadsheet shows a sum to the cent, and may have added unrounded figures.
        is_sum = is_sum & np.isclose(values[1:], np.cumsum(known), rtol=1e-4, atol=0)
        if not is_sum.any():
            return None
        # A sum of figures with both signs stays small, and soon equals one of them.
        is_long = is_long | (np.cumsum(known > 0) >= fewest) & (np.minimum.accumulate(known) >= 0)
    found = np.flatnonzero(is_sum & is_long)
    return int(found[0]) + 1 if len(found) else None

"""Tells the rankers of xgboost and LightGBM which rows belong to each query."""

from __future__ import annotations

from typing import Any

import numpy as np

from dasksplit._base.arrays import Array, run_starts
from dasksplit._base.errors import SplitError
from dasksplit._models.adapters.stage import comes_from, weight_argument
from dasksplit._models.data.queries import query_sizes


def row_arguments(
    estimator: Any, weights: Array | None, queries: Array | None, first_query: int = 0
) -> dict[str, Any]:
    """Return the arguments of `fit` for the weights and, if given, the sorted queries."""
    if queries is None:
        return weight_argument(weights)
    sizes = query_sizes(queries)
    if comes_from(estimator, "lightgbm"):
        return {"group": sizes} | weight_argument(weights)
    if weights is not None:
        each_row, weights = weights, weights[run_starts(queries)]
        if (weights.repeat(sizes) != each_row).any():
            raise SplitError(
                "xgboost weights whole queries. Give all rows of a group the same sample_weight."
            )
    return {"qid": np.arange(len(sizes)).repeat(sizes) + first_query} | weight_argument(weights)

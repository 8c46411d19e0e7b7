"""Sets up evaluation sets and early stopping for xgboost and LightGBM, on Dask or in memory."""

from __future__ import annotations

import inspect
from typing import Any

from dasksplit._models.adapters.stage import comes_from

_PATIENCE = 10  # Boosting rounds.


def evaluation_arguments(estimator: Any, X: Any, y: Any, **queries: Any) -> dict[str, Any]:
    """Return the arguments of `fit` that pass held-out rows, if the estimator is a booster."""
    more = {f"eval_{name}": [values] for name, values in queries.items()}
    if comes_from(estimator, "xgboost"):
        return {"eval_set": [(X, y)], "verbose": False} | more
    if not comes_from(estimator, "lightgbm"):
        return {}
    renamed = "eval_X" in inspect.signature(estimator.fit).parameters  # Added in LightGBM 4.7.
    return ({"eval_X": X, "eval_y": y} if renamed else {"eval_set": [(X, y)]}) | more


def early_stopping(estimator: Any) -> dict[str, Any]:
    """Return the parameters that make a booster stop early, unless the user has set them."""
    if not comes_from(estimator, ("xgboost", "lightgbm")):
        return {}
    if "RF" in type(estimator).__name__:  # A random forest has only one boosting round.
        return {}
    # Each LightGBM worker would decide by itself when to stop, and leave the others waiting.
    if comes_from(estimator, "lightgbm.dask"):
        return {}
    given = estimator.get_params()
    names = ("early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change")
    rules = [each for each in given.get("callbacks") or () if "Stop" in type(each).__name__]
    if rules or any(given.get(name) is not None for name in names):
        return {}
    return {"early_stopping_rounds": _PATIENCE}

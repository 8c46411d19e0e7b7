"""Makes an estimator that runs its own cross-validation, such as a search, keep groups whole."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import TargetEncoder

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, warn
from dasksplit._models.adapters.nesting import parts_of

_DEFAULT_FOLDS = 5
# These meta-estimators pass all their rows, in order, to the estimators inside them.
_PASS_ROWS_ON = (
    *(Pipeline, ColumnTransformer, FeatureUnion, TransformedTargetRegressor, SelectFromModel),
    *(VotingClassifier, VotingRegressor, OneVsRestClassifier),
)


def inner_searches(estimator: Any) -> Iterator[tuple[str, Any, bool]]:
    """Yield each `cv` parameter that should follow the groups, at any depth in an estimator.

    Each item has the parameter's name, the estimator that owns it, and whether that estimator gets
    the same rows as the outer one.
    """
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    for name, cv in parameters.items():
        *path, last = name.split("__")
        owners = [
            estimator,
            *(parameters.get("__".join(path[: at + 1])) for at in range(len(path))),
        ]
        # TargetEncoder uses its folds only to hide each row's own label, so leave them alone.
        if last == "cv" and _splits_by_group(cv) and not isinstance(owners[-1], TargetEncoder):
            yield name, owners[-1], all(isinstance(each, _PASS_ROWS_ON) for each in owners[:-1])


def _splits_by_group(cv: Any) -> bool:
    """Return whether `cv` is None, a number of folds, or a splitter that takes groups."""
    if cv is None or isinstance(cv, Integral):
        return True
    routing = cv.get_metadata_routing() if hasattr(cv, "get_metadata_routing") else None
    return routing is not None and "groups" in routing.split.requests


def warn_of_row_splitters(estimator: Any) -> None:
    """Warn about each splitter inside an estimator that ignores groups, as scikit-learn would."""
    for part in parts_of(estimator):
        cv = getattr(part, "cv", None)
        if hasattr(cv, "get_n_splits") and not _splits_by_group(cv):
            warn(
                f"The groups are ignored by the {type(cv).__name__} inside {type(part).__name__}, "
                "so a group may leak there. Give it a number or a group splitter as cv."
            )


def check_inner_searches(estimator: Any) -> None:
    """Raise an error if an inner search cannot be given splits by group."""
    for name, owner, same_rows in inner_searches(estimator):
        if getattr(owner, "store_cv_results", False):
            raise SplitError(
                f"{type(owner).__name__} stores its results only if it leaves out single rows, "
                "which would divide the groups. Leave out store_cv_results."
            )
        if not same_rows:
            raise SplitError(
                f"The {type(owner).__name__} at {name!r} gets only some of the rows, so it cannot "
                "be told their groups. Take it out of the estimator around it. Or give it "
                "cv=KFold(), if a group may be in both train and test."
            )


def group_splits(estimator: Any, X: Any, y: Array, groups: Array) -> dict[str, Any]:
    """Return parameters that set the `cv` of each inner search to a list of splits by group."""
    found = {}
    for name, owner, _ in inner_searches(estimator):
        cv = owner.cv
        if cv is None or isinstance(cv, Integral):
            classifies = any(
                hasattr(p, "__sklearn_tags__") and is_classifier(p) for p in parts_of(owner)
            )
            cv = (StratifiedGroupKFold if classifies else GroupKFold)(cv or _DEFAULT_FOLDS)
        found[name] = list(cv.split(X, y, _numbered(groups)))
    return found


def _numbered(groups: Array) -> Array:
    """Replace the group keys with integers that follow their sorted order."""
    return np.asarray(pd.factorize(groups, sort=True, use_na_sentinel=False)[0])

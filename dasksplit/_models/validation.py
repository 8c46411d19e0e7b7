"""The public cross-validation functions."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._base.settings import refuse_long_list
from dasksplit._engine.cluster import check_versions
from dasksplit._engine.running import Broadcast, active_client
from dasksplit._frames.collections import columns_used, has_unknown_categories
from dasksplit._frames.source import Attached, FrameSource, name_columns
from dasksplit._frames.views import lazy_view
from dasksplit._models.arrays import feature_names, matrix_type
from dasksplit._models.batches import Batches
from dasksplit._models.metrics import SCORERS, STATISTICS, check_binary, chosen_scorers
from dasksplit._plan.plan import Plan
from dasksplit._splitters.arguments import whole_number
from dasksplit._splitters.base import Splitter
from dasksplit._splitters.groups import GroupKFold
from dasksplit._splitters.holdout import Holdout
from dasksplit._splitters.kfold import KFold, StratifiedKFold

if TYPE_CHECKING:
    from dasksplit._models.estimators import Model

_METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


def cross_validate(
    estimator: Any,
    df: dd.DataFrame,
    y: Any,
    *,
    features: Sequence[Hashable] | None = None,
    groups: Any = None,
    cv: int | Splitter | Plan = 5,
    scoring: Any = None,
    return_estimator: bool = False,
    epochs: int = 1,
) -> dict[str, Any]:
    """Fit and score a model on each split, without collecting the data. Needs the ``ml`` extra.

    Parameters
    ----------
    estimator : estimator
        One with ``partial_fit``, dask-ml's ``Incremental`` or a linear model of it, a Dask
        estimator of xgboost or LightGBM, or a ``Pipeline`` that ends in one of these.
    df : dask.dataframe.DataFrame
    y : str or dask.dataframe.Series
        The label.
    features : list of str, optional
        By default all columns but those that the label, the groups and the folds come from.
    groups : str, list of str or dask.dataframe.Series, optional
        The group key.
    cv : int, splitter or Plan, default 5
        A number means `GroupKFold` with `groups`, else `StratifiedKFold` for a classifier, and
        else `KFold`.
    scoring : str, list of str or dict of str, optional
        scikit-learn's scorer names. By default accuracy for a classifier, and else R².
    return_estimator : bool, default False
        Also return the fitted estimators.
    epochs : int, default 1
        The passes over the data of an estimator with ``partial_fit``.

    Returns
    -------
    dict
        ``fit_time``, ``score_time`` and ``test_score`` or each ``test_<name>``, with a value per
        split, and ``estimator`` if asked for.
    """
    job = _Validation(estimator, epochs)
    scorers = chosen_scorers(scoring, job.last.is_classifier)
    needed = dict.fromkeys(SCORERS[name][0] for name in scorers.values())
    methods = {name: job.method(STATISTICS[name].methods) for name in needed}
    job.prepare(df, y, features, groups, cv)
    if job.classes is not None:
        check_binary(list(scorers.values()), job.classes)
    models = job.fit()

    from dasksplit._models.predicting import gather_statistics

    tested = gather_statistics(job.batches, models, job.classes, methods)
    result: dict[str, Any] = {
        "fit_time": np.array([model.seconds for model in models]),
        "score_time": np.array([split.seconds for split in tested]),
    }
    if return_estimator:
        result["estimator"] = [model.as_given(estimator) for model in models]
    for key, name in scorers.items():
        statistic, score = SCORERS[name]
        result[f"test_{key}"] = np.array([score(split.statistics[statistic]) for split in tested])
    return result


def cross_val_score(
    estimator: Any,
    df: dd.DataFrame,
    y: Any,
    *,
    features: Sequence[Hashable] | None = None,
    groups: Any = None,
    cv: int | Splitter | Plan = 5,
    scoring: str | None = None,
    epochs: int = 1,
) -> Array:
    """Return one score for each split.

    Parameters
    ----------
    estimator, df, y, features, groups, cv, epochs
        As in `cross_validate`.
    scoring : str, optional
        One scorer's name.

    Returns
    -------
    numpy.ndarray
    """
    if isinstance(scoring, list | tuple | set | dict):
        raise SplitError("cross_val_score takes one scorer. For several, use cross_validate.")
    return cross_validate(
        estimator, df, y, features=features, groups=groups, cv=cv, scoring=scoring, epochs=epochs
    )["test_score"]


def cross_val_predict(
    estimator: Any,
    df: dd.DataFrame,
    y: Any,
    *,
    features: Sequence[Hashable] | None = None,
    groups: Any = None,
    cv: int | Splitter | Plan = 5,
    method: str = "predict",
    epochs: int = 1,
) -> dd.Series | dd.DataFrame:
    """Fit a model on each split now, and return lazy predictions by the model that left a row out.

    Parameters
    ----------
    estimator, df, y, features, groups, cv, epochs
        As in `cross_validate`. `cv` must test every row exactly once.
    method : {"predict", "predict_proba", "predict_log_proba", "decision_function"}
        The estimator's method to call.

    Returns
    -------
    dask.dataframe.Series or DataFrame
        The rows, index and divisions of `df`, with a column per class if the method gives one.
        Rows that a plan drops are null.
    """
    if method not in _METHODS:
        raise SplitError(f"method must be one of {listed(_METHODS)}, not {method!r}.")
    job = _Validation(estimator, epochs)
    job.method([method])
    plan = job.prepare(df, y, features, groups, cv)
    if not isinstance(plan._scheme.folds, range):
        raise SplitError(
            "cross_val_predict needs every row to test exactly once, which "
            f"{plan._solution.splitter} does not promise. Use a k-fold splitter."
        )

    from dasksplit._models.predicting import OutOfFold

    models = Broadcast([model.for_workers() for model in job.fit()])
    view = OutOfFold(models.token, method, job.batches.features, models, job.classes)
    return lazy_view(job.batches.source, plan._rule, view, "error")


def _default_features(
    df: dd.DataFrame, named: list[Hashable], given: list[Any], cv: Any
) -> list[Hashable]:
    """Return all columns but those that the label, the groups and the folds come from."""
    left_out = list(named)
    for series in given:
        if isinstance(series, dd.Series):
            left_out += [name for name in columns_used(series) if name in df.columns]
    if isinstance(cv, Plan):
        left_out += [n for each in cv._solution.rule.locators for n in getattr(each, "columns", [])]
    elif isinstance(cv, Splitter):
        left_out += cv._own_columns()
    return [name for name in df.columns if name not in left_out]


class _Validation:
    """The steps that the functions share, with the checks that need no data first."""

    batches: Batches
    classes: Array | None = None

    def __init__(self, estimator: Any, epochs: int) -> None:
        from dasksplit._models.estimators import Fitting, stages_of

        self._stages, self._epochs = stages_of(estimator), whole_number("epochs", epochs, 1)
        self.last = self._stages[-1]
        name = type(self.last.estimator).__name__
        if epochs > 1 and self.last.fitting is not Fitting.STREAMED:
            raise SplitError(f"epochs is for estimators with partial_fit. Set {name}'s own limit.")
        if self.last.is_booster and active_client() is None:
            raise SplitError(f"{name} needs a cluster. Start one with distributed.Client().")

    def method(self, choices: Sequence[str]) -> str:
        """Return the first of the methods that the estimator has."""
        for name in choices:
            if hasattr(self.last.estimator, name):
                return name
        raise SplitError(
            f"{type(self.last.estimator).__name__} has no {' or '.join(choices)}, as it is set up. "
            "Choose another score or method, or another loss."
        )

    def prepare(
        self, df: dd.DataFrame, y: Any, features: Sequence[Hashable] | None, groups: Any, cv: Any
    ) -> Plan:
        """Choose the columns, plan the splits and find the classes."""
        attached: Attached = {}
        labels, keys = (
            name_columns(df, y, "label", attached),
            name_columns(df, groups, "key", attached),
        )
        if len(labels) != 1:
            raise SplitError(f"y must be one column, not {len(labels)}.")
        FrameSource(df, attached).require([*labels, *keys])
        if features is None:
            features = _default_features(df, [*labels, *keys], [y, groups], cv)
        features = feature_names(features, df)
        if labels[0] in features:
            raise SplitError(
                f"The label {labels[0]!r} is among the features. Leave it out of them."
            )
        self._check_types(FrameSource(df).meta[features])

        plan = self._plan(df, y, groups, cv)
        if isinstance(cv, Plan) and keys and set(keys) != set(plan._solution.groups):
            warn("The groups parameter is ignored: the plan is not grouped by it, so it may leak.")
        refuse_long_list(plan.n_splits, "models")
        check_versions()
        source = FrameSource(df, plan._attached | attached)
        self.batches = Batches(source, plan._rule, features, labels[0])
        if self.last.is_classifier:
            self.classes = self.batches.find_classes()
            self.last.check_classes(self.classes)
        return plan

    def _check_types(self, features: pd.DataFrame) -> None:
        # Each file numbers its own categories, and models would learn from those numbers.
        if unknown := [name for name, column in features.items() if has_unknown_categories(column)]:
            raise SplitError(
                f"The categories of {listed(unknown)} may differ between partitions. "
                f"Unify them first, with df = df.categorize({unknown})."
            )
        if len(self._stages) == 1 and not self.last.is_booster:
            matrix_type(features)

    def fit(self) -> list[Model]:
        """Fit every split's model."""
        from dasksplit._models.fitting import fit_all

        return fit_all(self.batches, self._stages, self.classes, self._epochs)

    def _plan(self, df: dd.DataFrame, y: Any, groups: Any, cv: Any) -> Plan:
        if isinstance(cv, Plan):
            return cv
        if isinstance(cv, Integral):
            by_row = StratifiedKFold if self.last.is_classifier else KFold
            cv = (by_row if groups is None else GroupKFold)(int(cv))
        if not isinstance(cv, Splitter):
            raise TypeError(
                f"cv must be a number, or a splitter or plan of dasksplit, not {type(cv)}. "
                "dasksplit has scikit-learn's splitters under the same names."
            )
        if isinstance(cv, Holdout) and not (self.last.is_classifier or cv.bins):
            y = None
        return cv._plan(df, y, groups, "error", y_is_target=True)

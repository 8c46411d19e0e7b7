"""The public cross-validation functions."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._engine.futures import fetch
from dasksplit._models.api.predict import out_of_fold, tested_twice
from dasksplit._models.data.arguments import FitOptions
from dasksplit._models.data.cv import (
    Cv,
    inputs_for,
    plan_of,
    planned_readers,
    warn_of_spare_parts,
)
from dasksplit._models.data.rows import TESTING, TRAINING
from dasksplit._models.data.whole_groups import require_whole_groups
from dasksplit._models.scoring.evaluate import ScoreOptions
from dasksplit._models.scoring.scorers import METHODS, is_several
from dasksplit._sources.tables import Table, is_in_memory
from dasksplit._splitters.arguments import RandomState


def cross_validate(
    estimator: Any,
    df: Table,
    y: Any,
    *,
    features: Sequence[Hashable] | None = None,
    groups: Any = None,
    cv: Any = 5,
    scoring: Any = None,
    sample_weight: Any = None,
    missing: str = "error",
    return_estimator: bool = False,
    return_train_score: bool = False,
    epochs: int | None = None,
    shuffle: bool = True,
    max_train_rows: int | None = None,
    random_state: RandomState = 0,
) -> dict[str, Any]:
    """Fit and score a model on each split, without collecting the data. Needs the ``ml`` extra.

    Parameters
    ----------
    estimator : estimator
        One with ``partial_fit``, dask-ml's ``Incremental`` or a linear model of it, a Dask
        estimator of xgboost or LightGBM, or a ``Pipeline`` that ends in one of these. With
        `max_train_rows`, any estimator.
    df : dask.dataframe.DataFrame or Dataset
    y : str or dask.dataframe.Series
        The label. None for an estimator that needs none.
    features : list of str, optional
        By default all columns but those that the label, the weights, the groups and the folds come
        from.
    groups : str, list of str, dask.dataframe.Series or linked columns, optional
        The group key. A `cv` that puts a group in both train and test is refused.
    cv : int, splitter, Plan or list of (train, test) frames, default 5
        A number means `GroupKFold` with `groups`, else `StratifiedKFold` for a classifier, and
        else `KFold`.
    scoring : str, Metric, or a list or dict of them, optional
        scikit-learn's scorer names. By default what the estimator's ``score`` measures.
    sample_weight : str or dask.dataframe.Series, optional
        Weights for the fit of the last step. The scores are not weighted.
    return_estimator : bool, default False
        Also return the fitted estimators.
    return_train_score : bool, default False
        Also score the train rows.
    epochs : int, optional
        The passes over the data of an estimator with ``partial_fit``. By default it gets as many as
        it needs, up to its ``max_iter``: many for small data, and mostly one for large data.
    shuffle : bool, default True
        Give ``partial_fit`` shuffled batches that are drawn across partitions. If False it gets
        whole partitions, in order. The folds are the same either way.
    max_train_rows : int, optional
        Fit steps that have no ``partial_fit`` on a random sample of this many train rows.
    random_state : int, RandomState or None, default 0
        Seeds the batches and the sample.

    Returns
    -------
    dict
        ``fit_time``, ``score_time`` and ``test_score`` or each ``test_<name>``, with a value per
        split, and ``estimator`` and each ``train_<name>`` if asked for.
    """
    from dasksplit._models.training import candidates
    from dasksplit._models.training.trainer import Trainer

    options = FitOptions.of(epochs, shuffle, random_state, max_train_rows)
    candidate = candidates.Candidate.of(estimator, options)
    candidate.score_by(scoring)
    candidates.check_options([candidate], options)
    cv = Cv.of(cv)
    inputs = inputs_for(cv, df, y, features, groups, sample_weight, missing)
    inputs = candidates.with_inner_groups(inputs, [candidate], cv)
    candidate.check_columns(inputs)
    folds = candidates.folds_to_test(cv, inputs, [candidate])
    candidate.check_classes(folds)

    trainer = Trainer(folds, [candidate.stages], options)
    trainer.train(options.epochs)
    uses = {TESTING: "test", TRAINING: "train"} if return_train_score else {TESTING: "test"}
    outcomes = candidates.score_candidates(trainer, {0: candidate}, list(uses), ScoreOptions())
    result: dict[str, Any] = {
        "fit_time": np.array([outcome.fit_seconds for outcome in outcomes[0, TESTING]]),
        "score_time": np.array([outcome.seconds for outcome in outcomes[0, TESTING]]),
    }
    if return_estimator:
        result["estimator"] = [candidate.as_given(model) for model in fetch(trainer.models(0))]
    for key, scorer in candidate.scorers.items():
        for use, word in uses.items():
            result[f"{word}_{key}"] = np.array([each.score(scorer) for each in outcomes[0, use]])
    return result


def cross_val_score(
    estimator: Any,
    df: Table,
    y: Any,
    *,
    features: Sequence[Hashable] | None = None,
    groups: Any = None,
    cv: Any = 5,
    scoring: Any = None,
    sample_weight: Any = None,
    missing: str = "error",
    epochs: int | None = None,
    shuffle: bool = True,
    max_train_rows: int | None = None,
    random_state: RandomState = 0,
) -> Array:
    """Return one score for each split.

    Parameters
    ----------
    estimator, df, y, features, groups, cv, sample_weight
        As in `cross_validate`.
    scoring : str or Metric, optional
        One scorer.
    epochs, shuffle, max_train_rows, random_state
        As in `cross_validate`.

    Returns
    -------
    numpy.ndarray
    """
    if is_several(scoring):
        raise SplitError("cross_val_score takes one scorer. For several, use cross_validate.")
    scores: Array = cross_validate(
        estimator,
        df,
        y,
        features=features,
        groups=groups,
        cv=cv,
        scoring=scoring,
        sample_weight=sample_weight,
        missing=missing,
        epochs=epochs,
        shuffle=shuffle,
        max_train_rows=max_train_rows,
        random_state=random_state,
    )["test_score"]
    return scores


def cross_val_predict(
    estimator: Any,
    df: Table,
    y: Any,
    *,
    features: Sequence[Hashable] | None = None,
    groups: Any = None,
    cv: Any = 5,
    method: str = "predict",
    sample_weight: Any = None,
    missing: str = "error",
    epochs: int | None = None,
    shuffle: bool = True,
    max_train_rows: int | None = None,
    random_state: RandomState = 0,
) -> Any:
    """Fit a model on each split now, and return lazy predictions by the model that left a row out.

    Parameters
    ----------
    estimator, df, y, features, groups
        As in `cross_validate`.
    cv : int, splitter or Plan, default 5
        As in `cross_validate`. No row may test more than once.
    method : {"predict", "predict_proba", "predict_log_proba", "decision_function"}
        The estimator's method to call.
    sample_weight, epochs, shuffle, max_train_rows, random_state
        As in `cross_validate`.

    Returns
    -------
    dask.dataframe.Series or DataFrame
        The rows, index and divisions of `df`, with a column per class if the method gives one.
        Rows that never test are null.
    """
    from dasksplit._models.training import candidates
    from dasksplit._models.training.trainer import Trainer

    if method not in METHODS:
        raise SplitError(f"method must be one of {listed(METHODS)}, not {method!r}.")
    options = FitOptions.of(epochs, shuffle, random_state, max_train_rows)
    candidate = candidates.Candidate.of(estimator, options)
    candidate.last.method([method])
    candidates.check_options([candidate], options)
    cv = Cv.of(cv)
    inputs = inputs_for(cv, df, y, features, groups, sample_weight, missing)
    inputs = candidates.with_inner_groups(inputs, [candidate], cv)
    candidate.check_columns(inputs)
    if cv.planner is None:
        raise TypeError(
            "cross_val_predict must find each row's split in df, so cv must be a number, a "
            "splitter or a plan, and not a list of frames."
        )
    plan = plan_of(cv.planner, inputs, candidate.last.is_classifier)
    warn_of_spare_parts(plan)
    folds = candidates.count_folds(planned_readers(plan, inputs), [candidate])
    require_whole_groups(cv, folds.readers, inputs)
    if any(counts.most_tests > 1 for counts in folds.counts.values()):
        raise tested_twice()
    candidate.check_classes(folds)

    trainer = Trainer(folds, [candidate.stages], options)
    trainer.train(options.epochs)
    predictions = out_of_fold(folds, fetch(trainer.models(0)), method)
    if not is_in_memory(df):
        return predictions
    computed = predictions.compute()
    return computed if isinstance(df, pd.DataFrame) else computed.reset_index(drop=True)

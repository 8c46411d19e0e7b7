"""The public cross-validation functions."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._engine.futures import fetch
from dasksplit._models.api.prediction_views import (
    check_method,
    like_table,
    out_of_fold,
    tested_twice,
)
from dasksplit._models.data.arguments import FitOptions, MaxTrainRows, is_tolerant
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
from dasksplit._models.scoring.scorers import is_several
from dasksplit._sources.tables import Table, for_predictions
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
    max_train_rows: MaxTrainRows = None,
    random_state: RandomState = 0,
    validation_size: float | None = None,
    n_jobs: int | None = None,
    error_score: float | str = "raise",
) -> dict[str, Any]:
    """Fit and score a model on each split, without collecting the data. Needs the ``ml`` extra.

    Parameters
    ----------
    estimator : estimator
        ``LinearRegression``, ``Ridge``, ``Lasso``, ``ElasticNet``, ``LogisticRegression`` with an
        L2 penalty, an estimator of xgboost, any with ``partial_fit``, a linear model of dask-ml,
        a Dask estimator of LightGBM, or a ``Pipeline`` that ends in one of these. A search of
        dasksplit gives nested cross-validation. With `max_train_rows`, any estimator works.
    df : table
        A Dask frame, a `Dataset`, a path or URL, a pandas or Polars DataFrame, a Polars LazyFrame,
        or an Arrow table. A LazyFrame is streamed once to a temporary file. Any column name in the
        other arguments may refer to a field of a struct or JSON object, such as ``"meta.site"``.
    y : str, list of str, dask.dataframe.Series, array-like or None
        The label: a column name, a list of them, or a Dask series computed from `df`. If `df` is in
        memory, it may be an array or series with a value for each row. Pass None for an estimator
        that needs no label.
    features : list of str, optional
        The feature columns. By default, all columns except those that the label, the weights, the
        groups and the folds come from. A column may hold equally long lists of numbers.
    groups : str, list of str, key, dask.dataframe.Series or array-like, optional
        The group key: one or more column names, a key such as `linked`, or a Dask series. If `df`
        is in memory, it may be an array or series. A plan or a list of tables that puts a group in
        both train and test is refused as `cv`.
    cv : int, splitter, Plan or list of (train, test) tables, default 5
        The splits. An integer is a number of folds. It means `GroupKFold` if there are `groups`,
        otherwise `StratifiedKFold` for a classifier, and otherwise `KFold`. A scikit-learn splitter
        is accepted if dasksplit has one of the same name.
    scoring : str, scorer, or list or dict of them, optional
        The metrics to compute: scikit-learn's scorer names, results of its ``make_scorer`` or of
        `ranking`, or `Metric` objects. By default, what the estimator's ``score`` method measures.
    sample_weight : str, dask.dataframe.Series or array-like, optional
        The weight of each row, in any form that `y` takes. It is passed to the fit of the last
        step. The scores are not weighted.
    missing : {"error", "drop", "group"}, default "error"
        What to do with nulls in the group key or the label. ``"error"`` raises an error. ``"drop"``
        leaves out the rows that have a null key or label. ``"group"`` treats a null key as one more
        group, and a null label is still an error.
        If `cv` is a plan, ``"error"`` leaves the plan's own setting for null keys in force.
    return_estimator : bool, default False
        Also return the fitted estimators.
    return_train_score : bool, default False
        Also score the train rows.
    epochs : int, optional
        The number of passes over the data for an estimator with ``partial_fit``. By default it gets
        as many as it needs to converge, up to its ``max_iter``. Small data gets many passes, and
        large data usually gets one.
    shuffle : bool, default True
        If True, ``partial_fit`` gets shuffled batches that are drawn across partitions. If False,
        it gets whole partitions in order. This does not affect the folds.
    max_train_rows : int or dict, optional
        With a number, steps that have no ``partial_fit`` are fitted on a random sample of this many
        train rows. A dict gives the most train rows of each class, for any estimator. A class that
        has None, or is left out, keeps all its rows.
    random_state : int, RandomState or None, default 0
        Seeds the batches, the sample and the choice of validation rows.
    validation_size : float, optional
        About the share of each split's train rows to hold out for early stopping, in whole groups.
    n_jobs : int, optional
        It has no effect. The Dask scheduler decides what runs in parallel.
    error_score : "raise" or float, default "raise"
        The score of a split whose fit or scoring fails. With a number there is a warning, or an
        error if all splits fail.

    Returns
    -------
    dict
        Each entry has one value for each split. The keys are ``fit_time``, ``score_time`` and
        ``test_score``. With several scorers, there is a ``test_<name>`` for each instead of
        ``test_score``. `return_train_score` adds the matching ``train_`` keys, and
        `return_estimator` adds ``estimator``.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from sklearn.naive_bayes import GaussianNB
    >>> import dasksplit as ds
    >>> rows = {"a": [1.0, 7, 2, 8, 3, 9], "y": [0, 1] * 3, "user": [1, 1, 2, 2, 3, 3]}
    >>> df = dd.from_dict(rows, npartitions=2)
    >>> result = ds.cross_validate(
    ...     GaussianNB(), df, "y", groups="user", cv=3, scoring=["accuracy", "f1"]
    ... )
    >>> list(result)
    ['fit_time', 'score_time', 'test_accuracy', 'test_f1']
    >>> result["test_f1"].tolist()
    [1.0, 1.0, 1.0]
    """
    from dasksplit._models.training import candidates
    from dasksplit._models.training.halving import warn_of_failures

    tolerant = is_tolerant(error_score)
    options = FitOptions.of(epochs, shuffle, random_state, max_train_rows, validation_size, n_jobs)
    candidate = candidates.Candidate.of(estimator, options)
    candidate.score_by(scoring)
    candidates.check_options([candidate], options)
    cv = Cv.of(cv)
    others = candidates.own_columns([candidate])
    inputs = inputs_for(cv, df, y, features, groups, sample_weight, missing, others)
    inputs = inputs if cv.plan else inputs.without_unlabelled()
    inputs = candidates.with_fit_groups(inputs, [candidate], options, cv)
    candidate.check_columns(inputs)
    folds = candidates.folds_to_test(cv, inputs, [candidate])
    candidate.check_classes(folds)

    trainer = candidates.new_trainer(folds, [candidate], options, tolerant=tolerant)
    trainer.train(options.epochs)
    uses = {TESTING: "test", TRAINING: "train"} if return_train_score else {TESTING: "test"}
    outcomes = candidates.score_candidates(
        trainer, {0: candidate}, list(uses), ScoreOptions(tolerant)
    )
    failed = float(error_score) if tolerant else np.nan
    if failures := [each.failure for each in outcomes[0, TESTING] if each.failure]:
        if len(failures) == folds.n_splits:
            raise SplitError(f"Every fit failed. {failures[0]}")
        warn_of_failures(failures, f"{folds.n_splits} fits", failed)
    result: dict[str, Any] = {
        "fit_time": np.array([outcome.fit_seconds for outcome in outcomes[0, TESTING]]),
        "score_time": np.array([outcome.seconds for outcome in outcomes[0, TESTING]]),
    }
    if return_estimator:
        result["estimator"] = [candidate.as_given(model) for model in fetch(trainer.models(0))]
    for key, scorer in candidate.scorers.items():
        for use, word in uses.items():
            result[f"{word}_{key}"] = np.array(
                [each.score(scorer, failed) for each in outcomes[0, use]]
            )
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
    max_train_rows: MaxTrainRows = None,
    random_state: RandomState = 0,
    validation_size: float | None = None,
    n_jobs: int | None = None,
    error_score: float | str = "raise",
) -> Array:
    """Cross-validate a model, and return its test score in each split. Needs the ``ml`` extra.

    Parameters
    ----------
    estimator : estimator
        The estimator to fit. `cross_validate` lists the kinds that are supported.
    df : table
        A Dask frame, a `Dataset`, a path or URL, a pandas or Polars DataFrame, a Polars LazyFrame,
        or an Arrow table.
    y, features, groups, cv
        As in `cross_validate`.
    scoring : str or scorer, optional
        A single metric. By default, what the estimator's ``score`` method measures.
    sample_weight, missing, epochs, shuffle, max_train_rows, random_state
        As in `cross_validate`.
    validation_size, n_jobs, error_score
        As in `cross_validate`.

    Returns
    -------
    numpy.ndarray
        One score for each split.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.naive_bayes import GaussianNB
    >>> import dasksplit as ds
    >>> df = pd.DataFrame({"a": [1.0, 2, 3, 7, 8, 9], "y": [0, 0, 0, 1, 1, 1]})
    >>> ds.cross_val_score(GaussianNB(), df, "y", cv=3).tolist()
    [1.0, 1.0, 1.0]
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
        validation_size=validation_size,
        n_jobs=n_jobs,
        error_score=error_score,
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
    max_train_rows: MaxTrainRows = None,
    random_state: RandomState = 0,
    validation_size: float | None = None,
    n_jobs: int | None = None,
) -> Any:
    """Predict each row with the model of the split that tests on it. Needs the ``ml`` extra.

    The models are fitted during the call. The predictions are lazy, unless `df` is in memory.

    Parameters
    ----------
    estimator : estimator
        The estimator to fit. `cross_validate` lists the kinds that are supported.
    df : table
        A Dask frame, a `Dataset`, a path or URL, a pandas or Polars DataFrame, a Polars LazyFrame,
        or an Arrow table.
    y, features, groups
        As in `cross_validate`.
    cv : int, splitter or Plan, default 5
        The splits, as in `cross_validate`, except that a list of tables is not accepted. No row may
        be in more than one test set.
    method : {"predict", "predict_proba", "predict_log_proba", "decision_function"}
        The estimator's method to call. The default is ``"predict"``.
    sample_weight, missing, epochs, shuffle, max_train_rows, random_state, validation_size, n_jobs
        As in `cross_validate`.

    Returns
    -------
    Series or DataFrame
        A pandas object if `df` is in memory, and otherwise a lazy Dask object with the divisions of
        `df`. It has the rows and index of `df`. It is a DataFrame if the method gives a column for
        each class. Rows that are in no test set are null, and so are rows that ``missing="drop"``
        leaves out.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.naive_bayes import GaussianNB
    >>> import dasksplit as ds
    >>> df = pd.DataFrame({"a": [1.0, 2, 3, 7, 8, 9], "y": [0, 0, 0, 1, 1, 1]})
    >>> ds.cross_val_predict(GaussianNB(), df, "y", cv=3).tolist()
    [0, 0, 0, 1, 1, 1]
    >>> ds.cross_val_predict(GaussianNB(), df, "y", cv=3, method="predict_proba").shape
    (6, 2)
    """
    from dasksplit._models.training import candidates

    check_method(method)
    options = FitOptions.of(epochs, shuffle, random_state, max_train_rows, validation_size, n_jobs)
    candidate = candidates.Candidate.of(estimator, options)
    candidate.last.method([method])
    if validation_size is not None and candidate.last.repeats:
        candidate.score_by(None)
    candidates.check_options([candidate], options)
    cv = Cv.of(cv)
    others = candidates.own_columns([candidate])
    inputs = inputs_for(
        cv, for_predictions(df), y, features, groups, sample_weight, missing, others
    )
    inputs = candidates.with_fit_groups(inputs, [candidate], options, cv)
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

    trainer = candidates.new_trainer(folds, [candidate], options)
    trainer.train(options.epochs)
    return like_table(out_of_fold(folds, fetch(trainer.models(0)), method), df)

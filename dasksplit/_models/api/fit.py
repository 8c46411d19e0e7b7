"""Fits one estimator on a whole table, with optional early stopping on held-out rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

from dasksplit._base.errors import SplitError, warn
from dasksplit._engine.futures import fetch
from dasksplit._models.data.arguments import FitOptions, MaxTrainRows, ModelInputs
from dasksplit._models.data.cv import plan_of, planned_readers, whole_reader
from dasksplit._models.data.readers import SplitReader
from dasksplit._models.data.rows import TESTING
from dasksplit._models.scoring.scorers import is_several
from dasksplit._rules.schemes import TRAIN
from dasksplit._sources.tables import Table
from dasksplit._splitters.arguments import RandomState, whole_number
from dasksplit._splitters.holdout import Holdout

if TYPE_CHECKING:
    from dasksplit._models.training.candidates import Candidate


def fit(
    estimator: Any,
    df: Table,
    y: Any,
    *,
    features: Sequence[Hashable] | None = None,
    sample_weight: Any = None,
    epochs: int | None = None,
    validation_size: float | None = None,
    groups: Any = None,
    missing: str = "error",
    scoring: Any = None,
    n_iter_no_change: int = 3,
    tol: float = 1e-4,
    shuffle: bool = True,
    max_train_rows: MaxTrainRows = None,
    random_state: RandomState = 0,
) -> Any:
    """Return a fitted clone of an estimator, without collecting the data. Needs the ``ml`` extra.

    Parameters
    ----------
    estimator : estimator
        The estimator to clone and fit. `cross_validate` lists the kinds that are supported.
    df : table
        A Dask frame, a `Dataset`, a path or URL, a pandas or Polars DataFrame, a Polars LazyFrame,
        or an Arrow table.
    y : str, dask.dataframe.Series, array-like or None
        The label, as in `cross_validate`.
    features : list of str, optional
        The feature columns. By default, all columns except those that the label, the weights and
        the groups come from.
    sample_weight : str, dask.dataframe.Series or array-like, optional
        The weight of each row, which is passed to the fit of the last step.
    epochs : int, optional
        The number of passes over the data, as in `cross_validate`.
    validation_size : float, optional
        The share of rows to hold out for early stopping. They are scored after each epoch, and the
        model of the best epoch is returned. Without `epochs`, they are scored less and less often
        after the fifth epoch. xgboost and LightGBM get these rows as their evaluation set.
    groups : str, list of str, key, dask.dataframe.Series or array-like, optional
        The group key, as in `cross_validate`. Whole groups are held out for validation.
    missing : {"error", "drop", "group"}, default "error"
        What to do with rows that have a null key or label, as in `cross_validate`.
    scoring : str or scorer, optional
        The score of the held-out rows. By default, what the estimator's ``score`` method measures.
    n_iter_no_change : int, default 3
        With `epochs` and `validation_size`, stop after this many epochs in a row that do not
        improve on the best score.
    tol : float, default 1e-4
        The score must rise by more than this to count as an improvement.
    shuffle : bool, default True
        Whether ``partial_fit`` gets shuffled batches, as in `cross_validate`.
    max_train_rows : int or dict, optional
        The size of a sample, or the most rows of each class, as in `cross_validate`.
    random_state : int, RandomState or None, default 0
        Seeds the batches, the sample and the choice of held-out rows.

    Returns
    -------
    estimator
        The fitted clone. With `validation_size`, its ``validation_scores_`` attribute lists the
        scores of the held-out rows.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from sklearn.naive_bayes import GaussianNB
    >>> import dasksplit as ds
    >>> df = dd.from_dict({"a": [1.0, 2.0, 8.0, 9.0], "y": [0, 0, 1, 1]}, npartitions=2)
    >>> model = ds.fit(GaussianNB(), df, "y")
    >>> model.theta_.tolist()  # The mean of each class.
    [[1.5], [8.5]]
    """
    from dasksplit._models.training import candidates
    from dasksplit._models.training.early_stopping import EarlyStoppingTrainer, Patience

    options = FitOptions.of(epochs, shuffle, random_state, max_train_rows, validation_size)
    patience = whole_number("n_iter_no_change", n_iter_no_change, 1)
    _check_validation(scoring, tol)
    candidate = candidates.Candidate.of(estimator, options)
    options = replace(options, validation_size=None)  # One plan holds out an exact share.
    candidates.check_options([candidate], options)
    if validation_size is not None:
        candidate.score_by(scoring)
    elif scoring is not None:
        warn("scoring has no effect without validation_size.")
    inputs = ModelInputs.of(
        df,
        y,
        features,
        groups,
        sample_weight,
        missing=missing,
        no_features=candidates.own_columns([candidate]),
    ).without_unlabelled()
    inputs = candidates.with_fit_groups(inputs, [candidate], options)
    candidate.check_columns(inputs)
    if validation_size is None:
        return fit_whole(candidate, inputs, options)

    sizes = {"train": 1 - validation_size, "validation": validation_size}
    plan = plan_of(Holdout(sizes, random_state=options.seed), inputs, candidate.last.is_classifier)
    folds = candidates.count_folds(planned_readers(plan, inputs), [candidate])
    if not folds.sizes[0, TESTING]:
        raise SplitError(f"validation_size={validation_size} holds out no row. Raise it.")
    candidate.check_classes(folds)
    trainer = candidates.new_trainer(folds, [candidate], options, patience=Patience(patience, tol))
    assert isinstance(trainer, EarlyStoppingTrainer)
    trainer.train(options.epochs)
    fitted = candidate.as_given(fetch(trainer.models(0))[0])
    fitted.validation_scores_ = trainer.scores(0, 0)
    return fitted


def fit_whole(
    candidate: Candidate,
    inputs: ModelInputs,
    options: FitOptions,
    readers: list[SplitReader] | None = None,
    by: str | None = None,
) -> Any:
    """Fit on all rows, or on the train rows of `readers` if given, and return the estimator."""
    from dasksplit._models.training.candidates import count_folds, new_trainer

    folds = count_folds(readers or [whole_reader(inputs, TRAIN)], [candidate])
    candidate.check_classes(folds)
    trainer = new_trainer(folds, [candidate], options, by=by)
    trainer.train(options.epochs)
    return candidate.as_given(fetch(trainer.models(0))[0])


def _check_validation(scoring: Any, tol: Any) -> None:
    if is_several(scoring):
        raise SplitError("fit uses one score to stop early, so scoring must be one scorer.")
    if not isinstance(tol, Real) or not float(tol) >= 0:
        raise SplitError(f"tol must be a number of 0 or more, not {tol!r}.")

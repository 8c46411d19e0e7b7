"""Fits one estimator on a whole table, with optional early stopping on held-out rows."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

from dasksplit._base.errors import SplitError, warn
from dasksplit._engine.futures import Persisted, fetch
from dasksplit._models.data.arguments import FitOptions, ModelInputs
from dasksplit._models.data.cv import plan_of, planned_readers, whole_reader
from dasksplit._models.data.readers import SplitReader
from dasksplit._models.data.rows import TESTING
from dasksplit._models.scoring.evaluate import ScoreOptions
from dasksplit._models.scoring.scorers import is_several
from dasksplit._rules.schemes import TRAIN
from dasksplit._sources.tables import Table
from dasksplit._splitters.arguments import RandomState, whole_number
from dasksplit._splitters.holdout import Holdout

if TYPE_CHECKING:
    from dasksplit._models.training.candidates import Candidate
    from dasksplit._models.training.trainer import Trainer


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
    max_train_rows: int | None = None,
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
    scoring : str or Metric, optional
        The score of the held-out rows. By default, what the estimator's ``score`` method measures.
    n_iter_no_change : int, default 3
        With `epochs` and `validation_size`, stop after this many epochs in a row that do not
        improve on the best score.
    tol : float, default 1e-4
        The score must rise by more than this to count as an improvement.
    shuffle : bool, default True
        Whether ``partial_fit`` gets shuffled batches, as in `cross_validate`.
    max_train_rows : int, optional
        Fit steps that have no ``partial_fit`` on a random sample of this many train rows.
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
    from dasksplit._models.adapters.convergence import most_epochs
    from dasksplit._models.training import candidates
    from dasksplit._models.training.trainer import Trainer

    options = FitOptions.of(epochs, shuffle, random_state, max_train_rows)
    patience = whole_number("n_iter_no_change", n_iter_no_change, 1)
    _check_validation(validation_size, scoring, tol)
    candidate = candidates.Candidate.of(estimator, options)
    candidates.check_options([candidate], options)
    if validation_size is not None:
        candidate.score_by(scoring)
    elif scoring is not None:
        warn("scoring has no effect without validation_size.")
    inputs = ModelInputs.of(
        df, y, features, groups, sample_weight, missing=missing
    ).without_unlabelled()
    inputs = candidates.with_inner_groups(inputs, [candidate])
    candidate.check_columns(inputs)
    if validation_size is None:
        return fit_whole(candidate, inputs, options)

    sizes = {"train": 1 - validation_size, "validation": validation_size}
    plan = plan_of(Holdout(sizes, random_state=options.seed), inputs, candidate.last.is_classifier)
    folds = candidates.count_folds(planned_readers(plan, inputs), [candidate])
    if not folds.sizes[0, TESTING]:
        raise SplitError(f"validation_size={validation_size} holds out no row. Raise it.")
    candidate.check_classes(folds)
    trainer = Trainer(folds, [candidate.stages], options, validate=True)
    most = (
        (options.epochs or most_epochs(candidate.last.estimator))
        if trainer.repeats(candidate.last)
        else 1
    )
    best, scores = _stop_early(trainer, candidate, most, patience, tol)
    fitted = candidate.as_given(fetch([best])[0])
    fitted.validation_scores_ = scores
    return fitted


def fit_whole(
    candidate: Candidate,
    inputs: ModelInputs,
    options: FitOptions,
    readers: list[SplitReader] | None = None,
) -> Any:
    """Fit on all rows, or on the train rows of `readers` if given, and return the estimator."""
    from dasksplit._models.training.candidates import count_folds
    from dasksplit._models.training.trainer import Trainer

    folds = count_folds(readers or [whole_reader(inputs, TRAIN)], [candidate])
    candidate.check_classes(folds)
    trainer = Trainer(folds, [candidate.stages], options)
    trainer.train(options.epochs)
    return candidate.as_given(fetch(trainer.models(0))[0])


def _check_validation(size: Any, scoring: Any, tol: Any) -> None:
    if size is not None and not (isinstance(size, Real) and 0 < float(size) < 1):
        raise SplitError(f"validation_size must be a share between 0 and 1, not {size!r}.")
    if is_several(scoring):
        raise SplitError("fit uses one score to stop early, so scoring must be one name or Metric.")
    if not isinstance(tol, Real) or not float(tol) >= 0:
        raise SplitError(f"tol must be a number of 0 or more, not {tol!r}.")


def _stop_early(
    trainer: Trainer, candidate: Candidate, epochs: int, patience: int, tol: float
) -> tuple[Persisted, list[float]]:
    """Train until the stopping rule is met, and return the best model and all validation scores."""
    from dasksplit._models.training.candidates import score_candidates

    best, highest, idle, scores = None, -math.inf, 0, []
    epoch = 0
    while epoch < epochs:
        # On small data, scoring takes far longer than an epoch, and there may be thousands of
        # epochs. So if the user set no `epochs`, score at growing intervals.
        epoch = min(epoch + 1 + epoch // 5 * trainer.is_open_ended, epochs)
        trainer.train(epoch)
        (outcome,) = score_candidates(trainer, {0: candidate}, [TESTING], ScoreOptions())[
            0, TESTING
        ]
        scores.append(outcome.score(candidate.scorers["score"]))
        idle = 0 if scores[-1] > highest + tol else idle + 1
        if scores[-1] > highest or highest == -math.inf:
            best, highest = trainer.models(0)[0], max(highest, scores[-1])
        # The score can stay flat while the loss still falls. So if the user set no `epochs`, the
        # stage's own convergence test decides when to stop.
        if not trainer.wants_more(0) if trainer.is_open_ended else idle == patience:
            break
    return best, scores

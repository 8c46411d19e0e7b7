"""Fit one model on a whole frame."""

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
    estimator, df, y, features, sample_weight, epochs
        As in `cross_validate`.
    validation_size : float, optional
        The share of rows to hold out. They are scored after each epoch, and the model of the best
        epoch is returned, with all scores as ``validation_scores_``. xgboost and LightGBM get them
        as their evaluation set.
    groups : str, list of str, dask.dataframe.Series or linked columns, optional
        Hold out whole groups.
    scoring : str or Metric, optional
        How the held-out rows are scored. By default as the estimator's ``score`` does.
    n_iter_no_change : int, default 3
        With `epochs`, stop after this many in a row that do not improve on the best score.
    tol : float, default 1e-4
        The least gain that counts as improving.
    shuffle, max_train_rows, random_state
        As in `cross_validate`. `random_state` also chooses the held-out rows.

    Returns
    -------
    estimator

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from sklearn.naive_bayes import GaussianNB
    >>> df = dd.from_dict({"a": [1.0, 2.0, 8.0, 9.0], "y": [0, 0, 1, 1]}, npartitions=2)
    >>> fit(GaussianNB(), df, "y").theta_.tolist()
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
    inputs = ModelInputs.of(df, y, features, groups, sample_weight, missing=missing)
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
    """Fit on all rows, or on the train rows of some readers, and return the estimator."""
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
        raise SplitError("fit stops by one score, so scoring must be one name or Metric.")
    if not isinstance(tol, Real) or not float(tol) >= 0:
        raise SplitError(f"tol must be a number of 0 or more, not {tol!r}.")


def _stop_early(
    trainer: Trainer, candidate: Candidate, epochs: int, patience: int, tol: float
) -> tuple[Persisted, list[float]]:
    from dasksplit._models.training.candidates import score_candidates

    best, highest, idle, scores = None, -math.inf, 0, []
    epoch = 0
    while epoch < epochs:
        # Scoring takes far longer than an epoch of small data, of which there may be thousands.
        epoch = min(epoch + 1 + epoch // 5 * trainer.is_open_ended, epochs)
        trainer.train(epoch)
        (outcome,) = score_candidates(trainer, {0: candidate}, [TESTING], ScoreOptions())[
            0, TESTING
        ]
        scores.append(outcome.score(candidate.scorers["score"]))
        idle = 0 if scores[-1] > highest + tol else idle + 1
        if scores[-1] > highest or highest == -math.inf:
            best, highest = trainer.models(0)[0], max(highest, scores[-1])
        # A score may stand still while the loss falls, so without `epochs` the stage decides.
        if not trainer.wants_more(0) if trainer.is_open_ended else idle == patience:
            break
    return best, scores

"""Fit one model on a whole frame."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import dask.dataframe as dd

from dasksplit._base.errors import SplitError, warn
from dasksplit._models.columns import Given
from dasksplit._models.feeds import Feed
from dasksplit._models.holding import Held, fetch
from dasksplit._models.metrics import is_several
from dasksplit._models.options import FitOptions
from dasksplit._models.rows import TESTING
from dasksplit._models.scoring import Marking
from dasksplit._models.splits import plan_of, planned_feeds, whole_feed
from dasksplit._rules.schemes import TRAIN
from dasksplit._sources.dataset import Dataset
from dasksplit._splitters.arguments import RandomState, whole_number
from dasksplit._splitters.holdout import Holdout

if TYPE_CHECKING:
    from dasksplit._models.candidates import Candidate
    from dasksplit._models.training import Trainer


def fit(
    estimator: Any,
    df: dd.DataFrame | Dataset,
    y: Any,
    *,
    features: Sequence[Hashable] | None = None,
    sample_weight: Any = None,
    epochs: int | None = None,
    validation_size: float | None = None,
    groups: Any = None,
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
    >>> from sklearn.naive_bayes import GaussianNB
    >>> df = dd.from_dict({"a": [1.0, 2.0, 8.0, 9.0], "y": [0, 0, 1, 1]}, npartitions=2)
    >>> fit(GaussianNB(), df, "y").theta_.tolist()
    [[1.5], [8.5]]
    """
    from dasksplit._models import candidates
    from dasksplit._models.adapters.convergence import most_epochs
    from dasksplit._models.training import Trainer

    options = FitOptions.of(epochs, shuffle, random_state, max_train_rows)
    patience = whole_number("n_iter_no_change", n_iter_no_change, 1)
    _check_validation(validation_size, scoring, tol)
    candidate = candidates.Candidate.of(estimator, options)
    candidates.check_options([candidate], options)
    if validation_size is not None:
        candidate.score_by(scoring)
    elif scoring is not None:
        warn("scoring has no effect without validation_size.")
    given = Given.of(df, y, features, groups, sample_weight)
    given = candidates.with_inner_groups(given, [candidate])
    candidate.check_columns(given)
    if validation_size is None:
        return fit_whole(candidate, given, options)

    sizes = {"train": 1 - validation_size, "validation": validation_size}
    plan = plan_of(Holdout(sizes, random_state=options.seed), given, candidate.last.is_classifier)
    folds = candidates.count_folds(planned_feeds(plan, given), [candidate])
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
    candidate: Candidate, given: Given, options: FitOptions, feeds: list[Feed] | None = None
) -> Any:
    """Fit on all rows, or on the train rows of some feeds, and return the estimator."""
    from dasksplit._models.candidates import count_folds
    from dasksplit._models.training import Trainer

    folds = count_folds(feeds or [whole_feed(given, TRAIN)], [candidate])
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
) -> tuple[Held, list[float]]:
    from dasksplit._models.candidates import outcomes_of

    best, highest, idle, scores = None, -math.inf, 0, []
    epoch = 0
    while epoch < epochs:
        # Scoring takes far longer than an epoch of small data, of which there may be thousands.
        epoch = min(epoch + 1 + epoch // 5 * trainer.is_open_ended, epochs)
        trainer.train(epoch)
        (outcome,) = outcomes_of(trainer, {0: candidate}, [TESTING], Marking())[0, TESTING]
        scores.append(outcome.score(candidate.scorers["score"]))
        idle = 0 if scores[-1] > highest + tol else idle + 1
        if scores[-1] > highest or highest == -math.inf:
            best, highest = trainer.models(0)[0], max(highest, scores[-1])
        # A score may stand still while the loss falls, so without `epochs` the stage decides.
        if not trainer.wants_more(0) if trainer.is_open_ended else idle == patience:
            break
    return best, scores

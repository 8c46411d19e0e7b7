"""Hyperparameter searches that take scikit-learn's arguments and give its results."""

from __future__ import annotations

import copy
import inspect
import time
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._base.settings import refuse_long_list
from dasksplit._frames.source import FrameSource
from dasksplit._models.api.fit import fit_whole
from dasksplit._models.api.prediction_views import predict_lazily
from dasksplit._models.api.score import score
from dasksplit._models.data.arguments import FitOptions, MaxTrainRows
from dasksplit._models.data.cv import Cv, for_search, inputs_for
from dasksplit._models.data.features import feature_names
from dasksplit._models.scoring.scorers import is_several, named_scorings
from dasksplit._sources.tables import (
    Table,
    as_frame,
    for_predictions,
    is_in_memory,
    is_lazy,
    memory_source,
)
from dasksplit._sources.to_dask import in_pandas
from dasksplit._splitters.arguments import RandomState, whole_number

if TYPE_CHECKING:
    from dasksplit._models.training.fitted import Fitted


class Search(ABC):
    """The base class of the searches.

    It does not inherit from `BaseEstimator`, so that it can be imported without scikit-learn.
    """

    estimator: Any
    cv: Any
    scoring: Any
    refit: Any
    epochs: int | None
    halving: int | None
    return_train_score: bool
    shuffle: bool
    max_train_rows: MaxTrainRows
    random_state: RandomState
    validation_size: float | None
    n_jobs: int | None
    error_score: float | str

    @abstractmethod
    def _settings(self) -> Any:
        """Return the parameters of each candidate."""

    def fit(
        self,
        df: Table,
        y: Any,
        *,
        features: Sequence[Hashable] | None = None,
        groups: Any = None,
        sample_weight: Any = None,
        missing: str = "error",
    ) -> Self:
        """Cross-validate every candidate, and then refit the best one on all rows.

        If `cv` is a hold-out with three parts, the candidates are scored on the validation part.
        The test part is left out of both the search and the refit.

        Parameters
        ----------
        df : table
            A Dask frame, a `Dataset`, a path or URL, a pandas or Polars DataFrame, a Polars
            LazyFrame, or an Arrow table.
        y : str, dask.dataframe.Series, array-like or None
            The label, as in `cross_validate`.
        features : list of str, optional
            The feature columns, as in `cross_validate`.
        groups : str, list of str, key, dask.dataframe.Series or array-like, optional
            The group key, as in `cross_validate`.
        sample_weight : str, dask.dataframe.Series or array-like, optional
            The weight of each row. It is passed to the fit of the last step, and it also weights
            the scores.
        missing : {"error", "drop", "group"}, default "error"
            What to do with rows that have a null key or label, as in `cross_validate`.

        Returns
        -------
        self
            The fitted search.
        """
        from dasksplit._models.adapters.pipelines import configured
        from dasksplit._models.training.candidates import own_columns, with_fit_groups
        from dasksplit._models.training.halving import CandidateSearch

        # Drawing the seed advances a RandomState. Draw from a copy, so that the original still
        # gives the same candidates as in scikit-learn.
        seed = 0 if self.random_state is None else copy.deepcopy(self.random_state)
        options = FitOptions.of(
            self.epochs, self.shuffle, seed, self.max_train_rows, self.validation_size, self.n_jobs
        )
        halving = None if self.halving is None else whole_number("halving", self.halving, 2)
        key, settings = self._deciding_key(), self._settings()
        if len(settings) == 0:
            raise SplitError("There are no candidates. Give the search some parameters.")
        refuse_long_list(len(settings), "candidates")
        settings = list(settings)
        estimators = [configured(self.estimator, each) for each in settings]
        search = CandidateSearch(estimators, self.scoring, options, self.error_score)
        cv, candidates = Cv.of(self.cv), list(search.candidates.values())
        inputs = inputs_for(
            cv, df, y, features, groups, sample_weight, missing, own_columns(candidates)
        )
        inputs = inputs if cv.plan else inputs.without_unlabelled()
        inputs = with_fit_groups(inputs, candidates, options, cv)
        cv, refit_readers = for_search(cv, inputs, any(c.last.is_classifier for c in candidates))
        results = search.run(inputs, cv, halving, key, self.return_train_score)

        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        # The first four columns are the timings, which scikit-learn puts before the parameters.
        times = {name: results.pop(name) for name in list(results)[:4]}
        self.cv_results_ = times | _parameter_columns(settings) | {"params": settings} | results
        self.n_splits_, self.multimetric_ = search.n_splits, is_several(self.scoring)
        self._features = inputs.columns.features
        if key is None and not callable(self.refit):
            return self
        self._choose(key)
        if self.refit:
            if self.best_index_ not in search.candidates:
                raise SplitError(f"refit chose candidate {self.best_index_}, which failed.")
            start = time.perf_counter()
            best = search.candidates[self.best_index_]
            self.best_estimator_ = fit_whole(best, inputs, options, refit_readers, key)
            self._reads_na = best.reads_na
            self.refit_time_ = time.perf_counter() - start
        return self

    def _deciding_key(self) -> str | None:
        """Return the name of the score that selects the best candidate, or None if none does."""
        keys = list(named_scorings(self.scoring))
        if not is_several(self.scoring):
            return "score"
        if isinstance(self.refit, str) and self.refit in keys:
            return self.refit
        if self.halving or not (self.refit is False or callable(self.refit)):
            otherwise = "" if self.halving else ", or pass refit=False"
            raise SplitError(
                f"With several scorers, refit must name the one that decides: {listed(keys)}"
                f"{otherwise}."
            )
        return None

    def _choose(self, key: str | None) -> None:
        """Set ``best_index_`` and ``best_params_``, and ``best_score_`` if a score decides."""
        results = self.cv_results_
        if callable(self.refit):
            index = self.refit(results)
            if not isinstance(index, Integral) or not 0 <= int(index) < len(results["params"]):
                raise SplitError(f"refit must return the index of a candidate, not {index!r}.")
        else:
            index = np.argmin(results[f"rank_test_{key}"])
            if np.isnan(best := float(results[f"mean_test_{key}"][index])):
                raise SplitError(
                    "No candidate has a score in every split, so none is best. See the warnings, "
                    "and cv_results_."
                )
            self.best_score_ = best
        self.best_index_ = int(index)
        self.best_params_ = results["params"][self.best_index_]

    def _best(self) -> Any:
        if not hasattr(self, "best_estimator_"):
            from sklearn.exceptions import NotFittedError

            fix = "Call fit first" if self.refit else "Fit it with refit=True"
            raise NotFittedError(f"This {type(self).__name__} has no best estimator. {fix}.")
        return self.best_estimator_

    @property
    def classes_(self) -> Array:
        """The classes of the best estimator."""
        return np.asarray(self._best().classes_)

    def predict(self, df: Any) -> Any:
        """Predict with the best estimator.

        Parameters
        ----------
        df : table or array-like
            Any table that `fit` takes. The features are selected by name, so the table may have
            other columns too. A plain array must have just the features, in their order.

        Returns
        -------
        numpy.ndarray or dask.dataframe.Series
            An array for data in memory. Otherwise a lazy series with the rows, index and divisions
            of `df`.
        """
        return self._predict("predict", df)

    def predict_proba(self, df: Any) -> Any:
        """Predict the probability of each class with the best estimator.

        Parameters
        ----------
        df : table or array-like
            The rows to predict, as in `predict`.

        Returns
        -------
        numpy.ndarray or dask.dataframe.DataFrame
            One column for each class. It is an array for data in memory, and otherwise a lazy
            frame.
        """
        return self._predict("predict_proba", df)

    def decision_function(self, df: Any) -> Any:
        """Compute the decision function of the best estimator.

        Parameters
        ----------
        df : table or array-like
            The rows to predict, as in `predict`.

        Returns
        -------
        numpy.ndarray, dask.dataframe.Series or dask.dataframe.DataFrame
            One value for each row if there are two classes, and one column for each class if there
            are more. It is an array for data in memory, and otherwise lazy.
        """
        return self._predict("decision_function", df)

    def score(self, df: Table, y: Any) -> float:
        """Score the best estimator with the metric that the search used to select it.

        Parameters
        ----------
        df : table
            Any table that `fit` takes.
        y : str, dask.dataframe.Series, array-like or None
            The label, as in `fit`.

        Returns
        -------
        float
            The score. Use `dasksplit.score` to get a confidence interval too.
        """
        return float(score(self, df, y)["score"].iloc[0])

    def _fitted(self) -> Fitted:
        """Return the best estimator, with the search's features and the score that selected it."""
        from dasksplit._models.training.fitted import Fitted

        best = Fitted.of(self._best())
        return replace(
            best, features=self._features, scoring=self._deciding_scoring() or best.scoring
        )

    def _deciding_scoring(self) -> Any:
        scorings = named_scorings(self.scoring)
        return scorings[self._deciding_key() or next(iter(scorings))]

    def _predict(self, method: str, df: Any) -> Any:
        from dasksplit._models.adapters.stage import with_plain_nulls
        from dasksplit._models.training.candidates import check_categories

        model = (fitted := self._fitted()).model
        model.stages[-1].method([method])
        if not is_lazy(df):
            rows = self._in_pandas(df)
            rows = with_plain_nulls(rows, also_none=True) if self._reads_na else rows
            return model.predict(method, rows)
        source = FrameSource(frame := as_frame(for_predictions(df)))
        check_categories(model.stages, source.meta_of(feature_names(self._features, frame)))
        return predict_lazily(source, self._features, fitted, method)

    def _in_pandas(self, table: Any) -> pd.DataFrame:
        """Select in-memory features: by name from a table, and by position from an array."""
        if not is_in_memory(table):
            return pd.DataFrame(table, columns=self._features)
        source = memory_source(table)
        source.require(self._features)
        return in_pandas(source, self._features)

    def __sklearn_tags__(self) -> Any:
        """Return the estimator's tags, which tell scikit-learn if it classifies or regresses."""
        from sklearn.utils import get_tags

        return get_tags(self.estimator)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters of the search, as scikit-learn's estimators do.

        Parameters
        ----------
        deep : bool, default True
            Also return the estimator's parameters, as ``estimator__<name>``.

        Returns
        -------
        dict
            The value of each parameter, by name.
        """
        own = {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}
        inner = self.estimator.get_params() if deep else {}
        return own | {f"estimator__{name}": value for name, value in inner.items()}

    def set_params(self, **params: Any) -> Self:
        """Set parameters of the search, as scikit-learn's estimators do.

        Parameters
        ----------
        **params
            New values for any of the parameters that `get_params` returns.

        Returns
        -------
        self
            This search.
        """
        for name, value in sorted(params.items()):
            if name.startswith("estimator__"):
                self.estimator.set_params(**{name.removeprefix("estimator__"): value})
            elif name in self.get_params(deep=False):
                setattr(self, name, value)
            else:
                raise SplitError(f"{type(self).__name__} has no parameter {name!r}.")
        return self

    def __repr__(self) -> str:
        parameters = inspect.signature(type(self)).parameters
        shown = [
            f"{name}={value!r}"
            for name, value in self.get_params(deep=False).items()
            if repr(value) != repr(parameters[name].default)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


def _parameter_columns(settings: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the ``param_<name>`` columns, each masked for candidates without that parameter."""
    columns = {}
    for name in dict.fromkeys(name for each in settings for name in each):
        values = {at: each[name] for at, each in enumerate(settings) if name in each}
        numbers = all(isinstance(value, int | float | np.number) for value in values.values())
        dtype = np.array(list(values.values())).dtype if numbers else object
        columns[f"param_{name}"] = column = np.ma.masked_all(len(settings), dtype)
        for at, value in values.items():
            column[at] = value
    return columns


class GridSearchCV(Search):
    """Try every combination of parameters, without collecting the data. Needs the ``ml`` extra.

    All candidates and splits share each read of the data. If the candidates' pipelines begin with
    the same steps, those steps are fitted only once in each split.

    Parameters
    ----------
    estimator : estimator
        The estimator to tune. `cross_validate` lists the kinds that are supported.
    param_grid : dict of lists, or list of such dicts
        The values to try for each parameter.
    cv : int, splitter, Plan or list of (train, test) tables, default 5
        The splits, as in `cross_validate`.
    scoring : str, scorer, or list or dict of them, optional
        The metrics to compute, as in `cross_validate`.
    refit : bool, str or callable, default True
        Whether to refit the best candidate on all rows. With several scorers, pass the name of the
        one that selects the best candidate. A callable gets ``cv_results_`` and returns the index
        of the best candidate.
    epochs : int, optional
        The number of passes over the data, as in `cross_validate`. With `halving`, only the
        candidates in the last round reach this number.
    halving : int, optional
        The factor for successive halving, which trains the candidates in rounds. With
        ``halving=3``, the best third go on after each round, and are trained until they have had
        three times as many epochs.
    return_train_score : bool, default False
        Also score the train rows.
    shuffle : bool, default True
        Whether ``partial_fit`` gets shuffled batches, as in `cross_validate`.
    max_train_rows : int or dict, optional
        The size of a sample, or the most rows of each class, as in `cross_validate`.
    random_state : int, RandomState or None, default 0
        Seeds the batches and the sample. None is the same as 0.
    validation_size : float, optional
        The share of train rows to hold out for early stopping, in each split and in the refit.
    n_jobs : int, optional
        It has no effect. The Dask scheduler decides what runs in parallel.
    error_score : "raise" or float, default NaN
        The score of a candidate that fails.

    Attributes
    ----------
    cv_results_ : dict
        The same columns as in scikit-learn, with one row for each candidate. With `halving`, a
        candidate's scores come from the last round that it reached. The column ``iter`` gives that
        round, and ``n_resources`` gives the number of epochs by then.
    best_params_ : dict
        The parameters of the best candidate.
    best_score_ : float
        The mean test score of the best candidate. It is not set if `refit` is a callable.
    best_index_ : int
        The row of the best candidate in ``cv_results_``.
    best_estimator_ : estimator
        The best candidate after the refit. It is not set if `refit` is False.
    n_splits_ : int
        The number of splits.
    refit_time_ : float
        The seconds that the refit took.
    multimetric_ : bool
        Whether `scoring` is a list or dict of scorers.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from sklearn.naive_bayes import GaussianNB
    >>> import dasksplit as ds
    >>> df = dd.from_dict({"a": [1.0, 2, 3, 7, 8, 9], "y": [0, 0, 0, 1, 1, 1]}, npartitions=2)
    >>> grid = {"priors": [[0.5, 0.5], [0.1, 0.9]], "var_smoothing": [1.0]}
    >>> search = ds.GridSearchCV(GaussianNB(), grid, cv=3).fit(df, "y")
    >>> search.best_params_["priors"], search.best_score_
    ([0.5, 0.5], 1.0)
    >>> search.predict(df).compute().tolist()
    [0, 0, 0, 1, 1, 1]
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        cv: Any = 5,
        scoring: Any = None,
        refit: Any = True,
        epochs: int | None = None,
        halving: int | None = None,
        return_train_score: bool = False,
        shuffle: bool = True,
        max_train_rows: MaxTrainRows = None,
        random_state: RandomState = 0,
        validation_size: float | None = None,
        n_jobs: int | None = None,
        error_score: float | str = np.nan,
    ) -> None:
        self.estimator, self.param_grid = estimator, param_grid
        self.cv, self.scoring, self.refit = cv, scoring, refit
        self.epochs, self.halving, self.return_train_score = epochs, halving, return_train_score
        self.shuffle, self.max_train_rows, self.random_state = shuffle, max_train_rows, random_state
        self.validation_size, self.n_jobs, self.error_score = validation_size, n_jobs, error_score

    def _settings(self) -> Any:
        from sklearn.model_selection import ParameterGrid

        return ParameterGrid(self.param_grid)


class RandomizedSearchCV(Search):
    """Try randomly drawn parameters, without collecting the data. Needs the ``ml`` extra.

    It has the same methods and attributes as `GridSearchCV`.

    Parameters
    ----------
    estimator : estimator
        The estimator to tune. `cross_validate` lists the kinds that are supported.
    param_distributions : dict, or list of dicts
        For each parameter, a list of values or a distribution with an ``rvs`` method, such as those
        of ``scipy.stats``.
    n_iter : int, default 10
        The number of candidates to draw.
    cv, scoring, refit, epochs, halving, return_train_score, shuffle, max_train_rows
        As in `GridSearchCV`.
    random_state : int or RandomState, optional
        Seeds the draw of the candidates, which are the same as scikit-learn would draw. It also
        seeds the batches and the sample.
    validation_size, n_jobs, error_score
        As in `GridSearchCV`.

    Examples
    --------
    >>> import pandas as pd
    >>> from scipy.stats import loguniform
    >>> from sklearn.naive_bayes import GaussianNB
    >>> import dasksplit as ds
    >>> df = pd.DataFrame({"a": [1.0, 2, 3, 7, 8, 9], "y": [0, 0, 0, 1, 1, 1]})
    >>> space = {"var_smoothing": loguniform(1e-9, 1e-3)}
    >>> search = ds.RandomizedSearchCV(GaussianNB(), space, n_iter=4, cv=3, random_state=0)
    >>> search = search.fit(df, "y")
    >>> len(search.cv_results_["params"]), search.best_score_
    (4, 1.0)
    >>> search.predict(df).tolist()
    [0, 0, 0, 1, 1, 1]
    """

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: int = 10,
        cv: Any = 5,
        scoring: Any = None,
        refit: Any = True,
        epochs: int | None = None,
        halving: int | None = None,
        return_train_score: bool = False,
        shuffle: bool = True,
        max_train_rows: MaxTrainRows = None,
        random_state: RandomState = None,
        validation_size: float | None = None,
        n_jobs: int | None = None,
        error_score: float | str = np.nan,
    ) -> None:
        self.estimator, self.param_distributions = estimator, param_distributions
        self.n_iter, self.cv, self.scoring, self.refit = n_iter, cv, scoring, refit
        self.epochs, self.halving, self.return_train_score = epochs, halving, return_train_score
        self.shuffle, self.max_train_rows, self.random_state = shuffle, max_train_rows, random_state
        self.validation_size, self.n_jobs, self.error_score = validation_size, n_jobs, error_score

    def _settings(self) -> Any:
        from sklearn.model_selection import ParameterSampler

        n_iter = whole_number("n_iter", self.n_iter, 1)
        return ParameterSampler(self.param_distributions, n_iter, random_state=self.random_state)

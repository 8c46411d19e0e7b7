"""Searches over parameters, with scikit-learn's arguments and results."""

from __future__ import annotations

import copy
import inspect
import time
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._base.settings import refuse_long_list
from dasksplit._frames.source import FrameSource
from dasksplit._models.api.fit import fit_whole
from dasksplit._models.api.predict import predict_lazily
from dasksplit._models.api.score import score
from dasksplit._models.data.arguments import FitOptions
from dasksplit._models.data.cv import Cv, for_search, inputs_for
from dasksplit._models.data.features import feature_names
from dasksplit._models.scoring.scorers import is_several, named_scorings
from dasksplit._sources.tables import Table, as_frame, is_in_memory, is_lazy, memory_source
from dasksplit._sources.to_dask import in_pandas
from dasksplit._splitters.arguments import RandomState, whole_number

if TYPE_CHECKING:
    from dasksplit._models.training.fitted import Fitted


class Search(ABC):
    """What the searches share. It is no `BaseEstimator`, so importing it needs no scikit-learn."""

    estimator: Any
    cv: Any
    scoring: Any
    refit: Any
    epochs: int | None
    halving: int | None
    return_train_score: bool
    shuffle: bool
    max_train_rows: int | None
    random_state: RandomState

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
        """Cross-validate every candidate, and fit the best on all rows.

        With a hold-out of three parts as `cv`, the validation part decides, and the test part is
        left out of the final fit too.

        Parameters
        ----------
        df, y, features, groups
            As in `cross_validate`.
        sample_weight : str or dask.dataframe.Series, optional
            Weights for the fit of the last step, and for the scores.

        Returns
        -------
        self
        """
        from dasksplit._models.adapters.pipelines import configured
        from dasksplit._models.training.candidates import with_inner_groups
        from dasksplit._models.training.halving import CandidateSearch

        # A copy, so that a RandomState draws the candidates that it would in scikit-learn.
        seed = 0 if self.random_state is None else copy.deepcopy(self.random_state)
        options = FitOptions.of(self.epochs, self.shuffle, seed, self.max_train_rows)
        halving = None if self.halving is None else whole_number("halving", self.halving, 2)
        key, settings = self._deciding_key(), self._settings()
        if len(settings) == 0:
            raise SplitError("There are no candidates. Give the search some parameters.")
        refuse_long_list(len(settings), "candidates")
        settings = list(settings)
        estimators = [configured(self.estimator, each) for each in settings]
        search = CandidateSearch(estimators, self.scoring, options)
        cv, candidates = Cv.of(self.cv), list(search.candidates.values())
        inputs = inputs_for(cv, df, y, features, groups, sample_weight, missing)
        inputs = with_inner_groups(inputs, candidates, cv)
        cv, refit_readers = for_search(cv, inputs, any(c.last.is_classifier for c in candidates))
        results = search.run(inputs, cv, halving, key, self.return_train_score)

        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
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
            self.best_estimator_ = fit_whole(best, inputs, options, refit_readers)
            self._reads_na = best.reads_na
            self.refit_time_ = time.perf_counter() - start
        return self

    def _deciding_key(self) -> str | None:
        """Return the score that picks the best, if one does."""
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
        df : Dataset, or a Dask, pandas, Polars or Arrow table
            Columns go by name, and it may have more than the features.

        Returns
        -------
        dask.dataframe.Series
            Lazy, with the rows, index and divisions of `df`. For rows in memory, an array.
        """
        return self._predict("predict", df)

    def predict_proba(self, df: Any) -> Any:
        """Return the probability of each class, as a column each.

        Parameters
        ----------
        df
            As in `predict`.

        Returns
        -------
        dask.dataframe.DataFrame
        """
        return self._predict("predict_proba", df)

    def decision_function(self, df: Any) -> Any:
        """Return the best estimator's scores of the classes.

        Parameters
        ----------
        df
            As in `predict`.

        Returns
        -------
        dask.dataframe.Series or DataFrame
        """
        return self._predict("decision_function", df)

    def score(self, df: Table, y: Any) -> float:
        """Score the best estimator as the search scored its candidates.

        Parameters
        ----------
        df : dask.dataframe.DataFrame or Dataset
        y : str or dask.dataframe.Series

        Returns
        -------
        float
        """
        return float(score(self, df, y)["score"].iloc[0])

    def _fitted(self) -> Fitted:
        """Return the best estimator, with the features and the deciding score of the search."""
        from dasksplit._models.training.fitted import Fitted

        best, scorings = Fitted.of(self._best()), named_scorings(self.scoring)
        scoring = scorings[self._deciding_key() or next(iter(scorings))]
        return Fitted(best.model, self._features, scoring or best.scoring)

    def _predict(self, method: str, df: Any) -> Any:
        from dasksplit._models.adapters.stage import with_plain_nulls
        from dasksplit._models.training.candidates import check_categories

        model = self._fitted().model
        model.stages[-1].method([method])
        if not is_lazy(df):
            rows = self._in_pandas(df)
            rows = with_plain_nulls(rows, also_none=True) if self._reads_na else rows
            return model.predict(method, rows)
        source = FrameSource(frame := as_frame(df))
        check_categories(model.stages, source.meta_of(feature_names(self._features, frame)))
        return predict_lazily(source, self._features, model, method)

    def _in_pandas(self, table: Any) -> pd.DataFrame:
        """Return the features of rows in memory: by name, unless they are a plain array."""
        if not is_in_memory(table):
            return pd.DataFrame(table, columns=self._features)
        source = memory_source(table)
        source.require(self._features)
        return in_pandas(source, self._features)

    def __sklearn_tags__(self) -> Any:
        """Tell scikit-learn that this is a classifier, or a regressor, if its estimator is."""
        from sklearn.utils import get_tags

        return get_tags(self.estimator)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the arguments, as scikit-learn's estimators do.

        Parameters
        ----------
        deep : bool, default True
            Also give those of the estimator, as ``estimator__<name>``.

        Returns
        -------
        dict
        """
        own = {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}
        inner = self.estimator.get_params() if deep else {}
        return own | {f"estimator__{name}": value for name, value in inner.items()}

    def set_params(self, **params: Any) -> Self:
        """Change arguments, as scikit-learn's estimators do.

        Parameters
        ----------
        **params
            Any that `get_params` returns.

        Returns
        -------
        self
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
    """Return a column for each parameter, masked for the candidates that lack it."""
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

    Candidates and splits share each read of the data, and equal steps at the start of a pipeline
    are fitted once in each split.

    Parameters
    ----------
    estimator : estimator
        As in `cross_validate`.
    param_grid : dict of lists, or list of such dicts
        The values to try for each parameter.
    cv, scoring
        As in `cross_validate`.
    refit : bool, str or callable, default True
        Fit the best candidate on all rows. With several scorers, the name of the one that decides.
        A function gets ``cv_results_``, and returns the index of the best.
    epochs : int, optional
        As in `cross_validate`. With `halving`, those of the last survivors.
    halving : int, optional
        Train in rounds. After each, one in this many candidates goes on, to this many times the
        epochs.
    return_train_score, shuffle, max_train_rows, random_state
        As in `cross_validate`.

    Attributes
    ----------
    cv_results_ : dict
        scikit-learn's columns, with a row for each candidate. With `halving`, its scores are from
        its last round, ``iter``, by when it had had ``n_resources`` epochs.
    best_params_ : dict
    best_score_ : float
    best_index_ : int
    best_estimator_ : estimator
    n_splits_ : int
    refit_time_ : float

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from sklearn.naive_bayes import GaussianNB
    >>> df = dd.from_dict({"a": [1.0, 2, 3, 7, 8, 9], "y": [0, 0, 0, 1, 1, 1]}, npartitions=2)
    >>> search = GridSearchCV(GaussianNB(), {"priors": [[0.5, 0.5]]}, cv=3).fit(df, "y")
    >>> search.best_score_, search.predict(df).compute().tolist()
    (1.0, [0, 0, 0, 1, 1, 1])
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
        max_train_rows: int | None = None,
        random_state: RandomState = 0,
    ) -> None:
        self.estimator, self.param_grid = estimator, param_grid
        self.cv, self.scoring, self.refit = cv, scoring, refit
        self.epochs, self.halving, self.return_train_score = epochs, halving, return_train_score
        self.shuffle, self.max_train_rows, self.random_state = shuffle, max_train_rows, random_state

    def _settings(self) -> Any:
        from sklearn.model_selection import ParameterGrid

        return ParameterGrid(self.param_grid)


class RandomizedSearchCV(Search):
    """Try parameters that are drawn at random, without collecting the data.

    Its methods and attributes are those of `GridSearchCV`.

    Parameters
    ----------
    estimator : estimator
        As in `cross_validate`.
    param_distributions : dict, or list of dicts
        For each parameter a list, or a distribution with ``rvs``, such as SciPy's.
    n_iter : int, default 10
        The number of candidates.
    cv, scoring, refit, epochs, halving, return_train_score, shuffle, max_train_rows
        As in `GridSearchCV`.
    random_state : int or RandomState, optional
        Draws the candidates as scikit-learn does, and seeds the batches and the sample.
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
        max_train_rows: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.estimator, self.param_distributions = estimator, param_distributions
        self.n_iter, self.cv, self.scoring, self.refit = n_iter, cv, scoring, refit
        self.epochs, self.halving, self.return_train_score = epochs, halving, return_train_score
        self.shuffle, self.max_train_rows, self.random_state = shuffle, max_train_rows, random_state

    def _settings(self) -> Any:
        from sklearn.model_selection import ParameterSampler

        n_iter = whole_number("n_iter", self.n_iter, 1)
        return ParameterSampler(self.param_distributions, n_iter, random_state=self.random_state)

"""Scores fitted models, with bootstrap confidence intervals, in one pass over the data.

Each row, or each whole group, is assigned at random to one of a few hundred buckets, and each
bucket is summarised. The groups are independent samples, so the buckets are too. Resampling the
buckets with replacement is therefore a valid bootstrap, and it does not read the rows again.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import pandas as pd
from dask.tokenize import tokenize

from dasksplit._base.errors import SplitError
from dasksplit._columns.key import learned
from dasksplit._engine.futures import persist_each
from dasksplit._models.data.arguments import ModelInputs
from dasksplit._models.data.cv import whole_reader
from dasksplit._models.data.readers import SplitReader
from dasksplit._models.data.rows import TESTING
from dasksplit._models.scoring.bootstrap import Resampler
from dasksplit._models.scoring.evaluate import Outcome, ScoreOptions, ScoreRequest, evaluate
from dasksplit._models.scoring.scorers import Scorer, check_binary, chosen_scorers, is_several
from dasksplit._rules.schemes import TEST
from dasksplit._sources.tables import Table, as_frame, is_in_memory, memory_source
from dasksplit._splitters.arguments import RandomState, draw_seed, generator

_BUCKETS = 512


def score(
    model: Any,
    df: Table,
    y: Any,
    *,
    features: Sequence[Hashable] | None = None,
    scoring: Any = None,
    groups: Any = None,
    missing: str = "error",
    confidence: float = 0.95,
    random_state: RandomState = 0,
) -> pd.DataFrame:
    """Score fitted models on a table, with confidence intervals. Needs the ``ml`` extra.

    Parameters
    ----------
    model : fitted estimator or search, or dict of them
        The model to score. To compare several models, pass a dict that maps names to models.
    df : table
        A Dask frame, a `Dataset`, a path or URL, a pandas or Polars DataFrame, a Polars LazyFrame,
        or an Arrow table.
    y : str, dask.dataframe.Series, array-like or None
        The label, as in `cross_validate`.
    features : list of str, optional
        The feature columns. By default, those that each model was fitted on. If a model has not
        recorded them, the default is as in `cross_validate`.
    scoring : str, Metric, or list or dict of them, optional
        The metrics to compute. By default, what the estimator's ``score`` method measures.
    groups : str, list of str, key, dask.dataframe.Series or array-like, optional
        The group key, as in `cross_validate`. The bootstrap resamples these groups. By default it
        resamples rows.
    missing : {"error", "drop", "group"}, default "error"
        What to do with rows that have a null key or label, as in `cross_validate`.
    confidence : float, default 0.95
        The confidence level of the intervals.
    random_state : int, RandomState or None, default 0
        Seeds the bootstrap.

    Returns
    -------
    pandas.DataFrame
        One row for each model and metric, with the columns ``model``, ``metric``, ``score``,
        ``low`` and ``high``. For a dict of models, further rows named ``"other - first"`` give the
        paired difference between each later model and the first. If a score depends on too few
        groups, its bounds are NaN and a warning gives the reason.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.naive_bayes import GaussianNB
    >>> import dasksplit as ds
    >>> train = pd.DataFrame({"a": [10, 20, 79, 89], "y": [0, 0, 1, 1]})
    >>> test = pd.DataFrame({"a": range(100), "y": [0] * 50 + [1] * 50})
    >>> model = ds.fit(GaussianNB(), train, "y")
    >>> ds.score(model, test, "y").round(2)
            model    metric  score   low  high
    0  GaussianNB  accuracy    1.0  0.96   1.0
    """
    from dasksplit._models.training.fitted import Fitted

    if not isinstance(confidence, Real) or not 0 < confidence < 1:
        raise SplitError(f"confidence must be between 0 and 1, as 0.95 is, not {confidence!r}.")
    named = dict(model) if isinstance(model, Mapping) else {type(model).__name__: model}
    if not named:
        raise SplitError("model is an empty dict. Give it a fitted estimator under a name.")
    fitted = [Fitted.of(each) for each in named.values()]
    scorers = [_by_metric(scoring, each.model.stages[-1], each.scoring) for each in fitted]
    if any(list(each) != list(scorers[0]) for each in scorers):
        raise SplitError(
            "The models have different default scores, so they cannot be compared. Pass scoring."
        )

    df = df if is_in_memory(df) else as_frame(df)
    columns = memory_source(df).stored_columns if is_in_memory(df) else list(df.columns)
    wanted = [each.features_in(columns) if features is None else features for each in fitted]
    model_inputs = [ModelInputs.of(df, y, names, groups, missing=missing) for names in wanted]
    for each, inputs, chosen in zip(fitted, model_inputs, scorers, strict=True):
        if features is None:
            each.check_order(inputs.columns.features)
        each.check_columns(inputs, chosen)
        check_binary(chosen, each.model.classes)
    requests = [
        ScoreRequest(0, TESTING, chosen, at, inputs.columns.features)
        for at, (chosen, inputs) in enumerate(zip(scorers, model_inputs, strict=True))
    ]
    seed = draw_seed(generator(random_state))
    reader = _reader(model_inputs)
    models = persist_each("keep", replace, [(each.model,) for each in fitted])
    outcomes = evaluate([reader], requests, models, ScoreOptions(n_buckets=_BUCKETS, seed=seed))
    if not outcomes[0].summaries:
        raise SplitError("The frame has no rows to score.")
    resampler = Resampler(outcomes[0].bucket_rows, confidence, seed, groups is not None)
    return _table(named, scorers, outcomes, resampler)


def _by_metric(scoring: Any, last: Any, default: Any) -> dict[str, Scorer]:
    """Return the scorers, keyed by the name that the result's ``metric`` column shows."""
    scorers = chosen_scorers(scoring, last, default)
    return scorers if is_several(scoring) else {each.name: each for each in scorers.values()}


def _reader(model_inputs: list[ModelInputs]) -> SplitReader:
    """Return a reader that loads the features of all models, and each row's group."""
    inputs = model_inputs[0]
    features = list(dict.fromkeys(name for each in model_inputs for name in each.columns.features))
    reader, columns = whole_reader(inputs, TEST), replace(inputs.columns, features=features)
    reader.source.check_cluster()
    groups = learned(inputs.keys, reader.source)
    return replace(reader, columns=replace(columns, groups=groups, missing=inputs.missing))


def _table(
    fitted: dict[Any, Any],
    scorers: list[dict[str, Scorer]],
    outcomes: list[Outcome],
    resampler: Resampler,
) -> pd.DataFrame:
    """Build the result: each model's scores, and then its differences from the first model."""
    first, *others = fitted
    found = {
        (name, metric): resampler.spread(scorer, outcome)
        for name, chosen, outcome in zip(fitted, scorers, outcomes, strict=True)
        for metric, scorer in chosen.items()
    }
    rows = [(*key, each.value, *resampler.interval(each, key[1])) for key, each in found.items()]
    for name in others:
        for metric in scorers[0]:
            difference = found[name, metric] - found[first, metric]
            # Two different models may agree on every test row by chance, so their interval keeps
            # some width. Only identical models get an interval of exactly zero.
            if not difference.pulls.any() and tokenize(fitted[name]) == tokenize(fitted[first]):
                difference = replace(difference, limits=(0, 0))
            bounds = resampler.interval(difference, metric)
            rows.append((f"{name} - {first}", metric, difference.value, *bounds))
    return pd.DataFrame(rows, columns=["model", "metric", "score", "low", "high"])

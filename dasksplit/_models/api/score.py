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

from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._columns.key import input_columns, learned
from dasksplit._engine.futures import persist_each
from dasksplit._models.api.segments import segment_columns, segment_readers
from dasksplit._models.data.arguments import ModelInputs
from dasksplit._models.data.cv import whole_reader
from dasksplit._models.data.readers import SplitReader
from dasksplit._models.data.rows import TESTING
from dasksplit._models.scoring.bootstrap import Resampler
from dasksplit._models.scoring.evaluate import Outcome, ScoreOptions, ScoreRequest, evaluate
from dasksplit._models.scoring.scorer import Scorer
from dasksplit._models.scoring.scorers import check_binary, chosen_scorers, for_outputs, is_several
from dasksplit._rules.schemes import TEST
from dasksplit._sources.tables import Table, as_frame, is_in_memory
from dasksplit._splitters.arguments import RandomState, draw_seed, generator

_BUCKETS = 512
_COLUMNS = ["model", "metric", "score", "low", "high"]


def score(
    model: Any,
    df: Table,
    y: Any,
    *,
    features: Sequence[Hashable] | None = None,
    scoring: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    by: Hashable | list[Hashable] | None = None,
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
    scoring : str, scorer, or list or dict of them, optional
        The metrics to compute. By default, what the estimator's ``score`` method measures.
    groups : str, list of str, key, dask.dataframe.Series or array-like, optional
        The group key, as in `cross_validate`. The bootstrap resamples these groups. By default it
        resamples rows, or the queries of a `ranking` scorer.
    sample_weight : str, dask.dataframe.Series or array-like, optional
        The weight of each row in the scores.
    by : str or list of str, optional
        Score each segment by itself. A segment is the rows that have one value in these columns,
        and null is a value too.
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
        groups, its bounds are NaN and a warning gives the reason. With `by`, there are such rows
        for each segment, and its columns come first.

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

    segments = segment_columns(by, _COLUMNS)
    queries = [each.statistic.within for each in scorers[0].values() if each.statistic.within]
    if groups is None and queries:
        groups = list(queries[0])
    df = df if is_in_memory(df) else as_frame(df)
    others = [*segments, *input_columns(name for key in queries for name in key)]
    model_inputs = [
        each.inputs(df, y, features, groups, sample_weight, missing=missing, no_features=others)
        for each in fitted
    ]
    models = [each.model for each in fitted]
    if model_inputs[0].columns.outputs:
        scorers = list(map(for_outputs, scorers))
        models = [replace(each, classes=None) for each in models]
    for each, own, inputs, chosen in zip(fitted, models, model_inputs, scorers, strict=True):
        each.check_columns(inputs, chosen)
        check_binary(chosen, own.classes)
    kept = persist_each("keep", replace, [(each,) for each in models])
    options = ScoreOptions(
        weighted=True, n_buckets=_BUCKETS, seed=draw_seed(generator(random_state))
    )

    rows, withheld = [], []
    for reader, values in segment_readers(_reader(model_inputs), segments):
        requests = [
            ScoreRequest(split, TESTING, chosen, at, inputs.columns.features)
            for split in reader.splits
            for at, (chosen, inputs) in enumerate(zip(scorers, model_inputs, strict=True))
        ]
        found = iter(evaluate([reader], requests, kept * len(values), options))
        for segment in values:
            outcomes = [next(found) for _ in kept]
            if outcomes[0].weight:
                resampler = Resampler(outcomes[0], confidence, options.seed, groups is not None)
                rows += _rows(named, scorers, outcomes, resampler, segment)
                withheld += resampler.withheld
    if not rows:
        weighted = "" if sample_weight is None else ", or they all have a sample_weight of 0"
        raise SplitError(f"The frame has no rows to score{weighted}.")
    if withheld:
        warn(withheld[0] + f" The same goes for {len(withheld) - 1:,} more." * (len(withheld) > 1))
    table = pd.DataFrame(rows, columns=[*segments, *_COLUMNS])
    for name, values in zip(segments, zip(*rows, strict=True), strict=False):
        if None in values:  # pandas would turn integers into floats.
            table[name] = pd.array(values)
    return table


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
    return replace(reader, columns=replace(columns, groups=groups))


def _rows(
    fitted: dict[Any, Any],
    scorers: list[dict[str, Scorer]],
    outcomes: list[Outcome],
    resampler: Resampler,
    segment: tuple[Any, ...],
) -> list[tuple[Any, ...]]:
    """Return each model's scores in a segment, and then its differences from the first model."""
    where = f" of {listed(list(segment))}" if segment else ""
    first, *others = fitted
    found = {
        (name, metric): resampler.spread(scorer, outcome)
        for name, chosen, outcome in zip(fitted, scorers, outcomes, strict=True)
        for metric, scorer in chosen.items()
    }
    rows = [
        (*key, each.value, *resampler.interval(each, f"{key[1]}{where}"))
        for key, each in found.items()
    ]
    for name in others:
        for metric in scorers[0]:
            difference = found[name, metric] - found[first, metric]
            # Two different models may agree on every test row by chance, so their interval keeps
            # some width. Only identical models get an interval of exactly zero.
            if not difference.pulls.any() and tokenize(fitted[name]) == tokenize(fitted[first]):
                difference = replace(difference, limits=(0, 0))
            bounds = resampler.interval(difference, f"{metric}{where}")
            rows.append((f"{name} - {first}", metric, difference.value, *bounds))
    return [(*segment, *row) for row in rows]

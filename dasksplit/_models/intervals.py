"""Score fitted models, with bootstrap intervals, in one pass.

Rows, or whole groups, fall at random into a few hundred buckets, and each bucket is summarised.
The buckets are independent samples, as the groups are, so drawing buckets with replacement is a
bootstrap that needs no second look at the rows.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import dask.dataframe as dd
import pandas as pd
from dask.tokenize import tokenize

from dasksplit._base.errors import SplitError
from dasksplit._engine.cluster import check_versions
from dasksplit._keys.linked import Linked
from dasksplit._models.columns import Given
from dasksplit._models.feeds import Feed
from dasksplit._models.holding import hold_each
from dasksplit._models.metrics import Scorer, check_binary, chosen_scorers, is_several
from dasksplit._models.resampling import Resampler
from dasksplit._models.rows import TESTING
from dasksplit._models.scoring import Exam, Marking, Outcome, examine
from dasksplit._models.splits import whole_feed
from dasksplit._rules.schemes import TEST
from dasksplit._sources.dataset import Dataset
from dasksplit._splitters.arguments import RandomState, draw_seed, generator
from dasksplit._splitters.groups import GroupKFold

_BUCKETS = 512


def score(
    model: Any,
    df: dd.DataFrame | Dataset,
    y: Any,
    *,
    features: Sequence[Hashable] | None = None,
    scoring: Any = None,
    groups: Any = None,
    confidence: float = 0.95,
    random_state: RandomState = 0,
) -> pd.DataFrame:
    """Score fitted models on a frame, with confidence intervals. Needs the ``ml`` extra.

    Parameters
    ----------
    model : fitted estimator or search, or a dict of them by name
    df : dask.dataframe.DataFrame or Dataset
    y : str or dask.dataframe.Series
    features : list of str, optional
        By default those that each model was fitted on, or else as in `cross_validate`.
    scoring : str, Metric, or a list or dict of them, optional
        By default what the estimator's ``score`` measures.
    groups : str, list of str, dask.dataframe.Series or linked columns, optional
        The bootstrap draws these groups, and without them rows.
    confidence : float, default 0.95
    random_state : int, RandomState or None, default 0
        Seeds the bootstrap.

    Returns
    -------
    pandas.DataFrame
        The columns ``model``, ``metric``, ``score``, ``low`` and ``high``, and a row for each model
        and metric. Then, for each model of a dict but the first, a row named ``"other - first"``
        for each metric has their paired difference. Bounds are NaN, with a warning that gives the
        reason, if a score rests on too few groups.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> df = dd.from_dict({"a": range(100), "y": [0] * 50 + [1] * 50}, npartitions=2)
    >>> score(GaussianNB().fit(df[["a"]].compute(), df.y.compute()), df, "y").round(2)
            model    metric  score   low  high
    0  GaussianNB  accuracy    1.0  0.96   1.0
    """
    from dasksplit._models.fitted import Fitted

    if not isinstance(confidence, Real) or not 0 < confidence < 1:
        raise SplitError(f"confidence must be between 0 and 1, as 0.95 is, not {confidence!r}.")
    named = dict(model) if isinstance(model, Mapping) else {type(model).__name__: model}
    if not named:
        raise SplitError("model is an empty dict. Give it a fitted estimator under a name.")
    fitted = [Fitted.of(each) for each in named.values()]
    scorers = [_by_metric(scoring, each.model.stages[-1], each.scoring) for each in fitted]
    if any(list(each) != list(scorers[0]) for each in scorers):
        raise SplitError("The models' own scores differ, so they cannot be compared. Pass scoring.")

    columns = list(getattr(df, "columns", ()))
    wanted = [each.features_in(columns) if features is None else features for each in fitted]
    givens = [Given.of(df, y, names, groups) for names in wanted]
    for each, given, chosen in zip(fitted, givens, scorers, strict=True):
        if features is None:
            each.check_order(given.columns.features)
        each.check_columns(given, chosen)
        check_binary(chosen, each.model.classes)
    exams = [
        Exam(0, TESTING, chosen, at, given.columns.features)
        for at, (chosen, given) in enumerate(zip(scorers, givens, strict=True))
    ]
    seed = draw_seed(generator(random_state))
    check_versions()
    feed = _feed(givens)
    models = hold_each("keep", replace, [(each.model,) for each in fitted])
    outcomes = examine([feed], exams, models, Marking(n_buckets=_BUCKETS, seed=seed))
    if not outcomes[0].summaries:
        raise SplitError("The frame has no rows to score.")
    resampler = Resampler(outcomes[0].bucket_rows, confidence, seed, groups is not None)
    return _table(named, scorers, outcomes, resampler)


def _by_metric(scoring: Any, last: Any, default: Any) -> dict[str, Scorer]:
    scorers = chosen_scorers(scoring, last, default)
    return scorers if is_several(scoring) else {each.name: each for each in scorers.values()}


def _feed(givens: list[Given]) -> Feed:
    """Return the feed with the features of all models, and each row's group."""
    given = givens[0]
    features = list(dict.fromkeys(name for each in givens for name in each.columns.features))
    feed, columns = whole_feed(given, TEST), replace(given.columns, features=features)
    feed.source.check_reachable()
    if not isinstance(given.groups, Linked):
        return replace(feed, columns=replace(columns, groups=given.keys))
    # Linking takes a pass of its own. Of the plan, only the number of each row's group is used.
    plan = GroupKFold(2).plan(given.df, groups=given.groups)
    return replace(feed, columns=replace(columns, groups=given.groups), rule=plan._rule)


def _table(
    fitted: dict[Any, Any],
    scorers: list[dict[str, Scorer]],
    outcomes: list[Outcome],
    resampler: Resampler,
) -> pd.DataFrame:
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
            # Two models may agree on every test row and still differ. A model and its copy cannot.
            if not difference.pulls.any() and tokenize(fitted[name]) == tokenize(fitted[first]):
                difference = replace(difference, limits=(0, 0))
            bounds = resampler.interval(difference, metric)
            rows.append((f"{name} - {first}", metric, difference.value, *bounds))
    return pd.DataFrame(rows, columns=["model", "metric", "score", "low", "high"])

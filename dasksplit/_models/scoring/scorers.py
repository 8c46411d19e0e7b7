"""Checks the `scoring` argument, and turns it into scorers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._models.scoring.gathered import gathered_scorer, is_sklearn_scorer
from dasksplit._models.scoring.metric import Metric
from dasksplit._models.scoring.named import NEG_INERTIA, SCORERS
from dasksplit._models.scoring.ranking import Ranking
from dasksplit._models.scoring.scorer import Scorer, check_positive_class
from dasksplit._models.scoring.summaries import ByOutput

if TYPE_CHECKING:
    from dasksplit._models.adapters.stage import Stage


def is_several(scoring: Any) -> bool:
    """Return whether `scoring` is a collection, in which case results are keyed by scorer name."""
    return isinstance(scoring, list | tuple | set | Mapping)


def named_scorings(scoring: Any) -> dict[str, Any]:
    """Check `scoring`, and map each key of the result to what was given for it, or None."""
    if not is_several(scoring):
        named = {"score": scoring}
    elif isinstance(scoring, Mapping):
        named = dict(scoring)
    else:
        named = {_scorer(each).name: each for each in scoring}
        if len(named) < len(scoring):
            raise SplitError(
                "Two scorers have the same name. Pass scoring as a dict, with a name for each."
            )
    if not named:
        raise SplitError("scoring is empty. Name a scorer, or leave it out.")
    for each in named.values():
        if each is not None:
            _scorer(each)
    return named


def chosen_scorers(scoring: Any, last: Stage, default: Any = None) -> dict[str, Scorer]:
    """Resolve `scoring` for an estimator that ends in the stage `last`.

    `default` is the `scoring` of a fitted search. It takes the place of the estimator's own score.
    """
    scorers = {}
    for key, given in named_scorings(scoring).items():
        given = _default(last, default) if given is None else given
        scorers[key] = scorer = _scorer(given, key)
        if scorer.statistic.needs_classes and not last.is_classifier:
            raise SplitError(f"scoring={given!r} is for classifiers. Use 'r2' or an error measure.")
        last.method(scorer.statistic.methods)
    return scorers


def _default(last: Stage, given: Any) -> Any:
    """Return the default scoring, or raise an error if it is not known from predictions alone."""
    own = last.default_scoring() if given is None else given
    if isinstance(own, str | Metric | Ranking) or is_sklearn_scorer(own):
        return own
    example = "dasksplit.ranking('ndcg', within=...)" if last.is_ranker else "a scorer's name"
    raise SplitError(
        f"{last.name if given is None else 'The search'} has no score that can be computed from "
        f"its predictions. Pass scoring=..., such as {example}."
    )


def _scorer(given: Any, key: str = "") -> Scorer:
    from sklearn.metrics import get_scorer, get_scorer_names

    if isinstance(given, Metric):
        return given._scorer(key)
    if isinstance(given, Ranking):
        return given._scorer()
    if is_sklearn_scorer(given):
        known = [name for name in get_scorer_names() if _are_alike(given, get_scorer(name))]
        if not known:
            name = getattr(given._score_func, "__name__", "")
            return gathered_scorer(given, name if name.isidentifier() else "scorer", key)
        given = known[0]
    if not isinstance(given, str):
        raise SplitError(
            f"scoring={given!r} is not a scorer. Pass a name, a dasksplit.Metric, or "
            "make_scorer(function) for a function of the labels and the predictions."
        )
    if given in (*SCORERS, NEG_INERTIA.name):
        return SCORERS.get(given, NEG_INERTIA)
    if given not in get_scorer_names():
        close = "".join(
            f" Try {name!r}." for name in get_close_matches(given, get_scorer_names(), 1)
        )
        raise SplitError(f"scoring={given!r} is not in sklearn.metrics.get_scorer_names().{close}")
    return gathered_scorer(get_scorer(given), given, key)


def _are_alike(given: Any, known: Any) -> bool:
    return given._score_func is known._score_func and repr(given) == repr(known)


def for_outputs(scorers: Mapping[str, Scorer]) -> dict[str, Scorer]:
    """Adapt scorers to a label of several columns."""
    from sklearn.metrics import get_scorer

    adapted = dict(scorers)
    for key, scorer in scorers.items():
        statistic = scorer.statistic
        if SCORERS.get(scorer.name) is not scorer:
            continue
        if statistic.needs_classes or scorer.name == "neg_max_error":
            adapted[key] = gathered_scorer(get_scorer(scorer.name), scorer.name, key)
        else:
            by_output = replace(statistic, of=partial(ByOutput.of, statistic.of))
            adapted[key] = replace(
                scorer, statistic=by_output, finish=partial(_mean, scorer.finish)
            )
    return adapted


def _mean(finish: Any, totals: list[Any]) -> Array:
    return np.asarray(np.mean([finish(each) for each in totals], axis=0))


def check_binary(scorers: Mapping[str, Scorer], classes: Array | None) -> None:
    """Raise an error if a scorer needs a binary label and the classes do not fit it."""
    if classes is None:
        return
    for name in (each.name for each in scorers.values() if each.statistic.needs_classes):
        if name == "roc_auc" and len(classes) != 2:
            raise SplitError(f"'roc_auc' needs 2 classes, not {len(classes)}. Use 'roc_auc_ovr'.")
        check_positive_class(name, classes, known=True)

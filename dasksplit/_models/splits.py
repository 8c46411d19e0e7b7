"""Turn the `cv` argument into feeds."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any

import dask.dataframe as dd

from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._base.settings import refuse_long_list
from dasksplit._frames.source import FrameSource
from dasksplit._models.columns import Given
from dasksplit._models.feeds import Feed
from dasksplit._plan.plan import Plan
from dasksplit._rules.positions import PositionLocator
from dasksplit._rules.schemes import TEST, TRAIN
from dasksplit._sources.dataset import Dataset, as_frame
from dasksplit._splitters.base import Splitter
from dasksplit._splitters.groups import GroupKFold
from dasksplit._splitters.holdout import Holdout
from dasksplit._splitters.kfold import KFold, StratifiedKFold

# A feed gives each row a role in each of its splits, and their models learn at the same time.
_MOST_SPLITS_IN_A_FEED = 64


def fold_columns(cv: Any) -> list[Hashable]:
    """Name the columns that the folds come from, which are no features by default."""
    if isinstance(cv, Plan):
        locators = [
            each for each in cv._rule.value.locators if not isinstance(each, PositionLocator)
        ]
        return [name for locator in locators for name in locator.required]
    return cv._own_columns() if isinstance(cv, Splitter) else []


def is_planned(cv: Any) -> bool:
    """Tell a `cv` that splits the frame from a list of frames."""
    return isinstance(cv, Integral | Splitter | Plan)


def plan_of(cv: Any, given: Given, classify: bool) -> Plan:
    """Plan the splits of a number or a splitter."""
    if isinstance(cv, Plan):
        if given.keys and not set(given.keys) <= set(fold_columns(cv)):
            warn("The groups parameter is ignored: the plan is not grouped by it, so it may leak.")
        return cv
    if isinstance(cv, Integral):
        by_row = StratifiedKFold if classify else KFold
        cv = (by_row if given.groups is None else GroupKFold)(int(cv))
    y = None if isinstance(cv, Holdout) and not (classify or cv.bins) else given.y
    plan: Plan = cv._plan(given.df, y, given.groups, "error", y_is_target=True)
    return plan


def warn_of_spare_parts(plan: Plan) -> None:
    """Warn where a hold-out has parts that cross-validation will not use."""
    scheme: Any = plan._scheme
    names = (
        [name for name in scheme.folds or () if isinstance(name, str)] if plan.n_splits == 1 else []
    )
    if len(names) > 2:
        train, test = (names[at] for at in scheme.train_and_test)
        spare = [name for name in names if name not in (train, test)]
        warn(
            f"This hold-out trains on {train!r} and scores on {test!r}, not on {listed(spare)}. To "
            f"keep {test!r} for the end, take parts = plan.parts(df) and pass "
            f"cv=[(parts[{train!r}], parts[{spare[0]!r}])]."
        )


def planned_feeds(plan: Plan, given: Given) -> list[Feed]:
    """Return the feeds of a plan's splits."""
    refuse_long_list(plan.n_splits, "models")
    source, splits = FrameSource(given.df, plan._attached | given.attached), range(plan.n_splits)
    return [
        Feed(source, given.columns, splits[start : start + _MOST_SPLITS_IN_A_FEED], plan._rule)
        for start in splits[::_MOST_SPLITS_IN_A_FEED]
    ]


def whole_feed(given: Given, role: int) -> Feed:
    """Return the feed of one split, in which all rows train or all test."""
    return Feed(FrameSource(given.df, given.attached), given.columns, range(1), role=role)


def listed_feeds(cv: Any, given: Given) -> list[Feed]:
    """Return the feeds of a list of (train, test) frames."""
    if not isinstance(cv, Iterable) or isinstance(cv, str | dd.DataFrame):
        raise _not_a_cv(cv)
    if given.groups is not None:
        warn("The groups parameter is ignored: cv lists the frames, so a group may leak.")
    feeds = []
    for split, pair in enumerate(cv):
        refuse_long_list(split + 1, "models")
        is_pair = isinstance(pair, list | tuple) and len(pair) == 2
        if not is_pair or not all(isinstance(each, dd.DataFrame | Dataset) for each in pair):
            raise _not_a_cv(cv)
        if any(name in given.attached for name in given.columns.names):
            raise SplitError("With a list of frames as cv, y and sample_weight must be columns.")
        for frame, role in zip(pair, (TRAIN, TEST), strict=True):
            source = FrameSource(as_frame(frame))
            source.require(given.columns.names)
            feeds.append(Feed(source, given.columns, range(split, split + 1), role=role))
    if not feeds:
        raise SplitError("cv is empty. Give it a (train, test) pair of frames.")
    return feeds


def _not_a_cv(cv: Any) -> TypeError:
    return TypeError(
        "cv must be a number, a splitter or plan of dasksplit, or a list of (train, test) Dask "
        f"frames, not this {type(cv).__name__}. dasksplit has scikit-learn's splitters under the "
        "same names."
    )

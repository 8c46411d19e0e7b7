"""Turn the `cv` argument into feeds."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from numbers import Integral
from typing import Any

import dask.dataframe as dd

from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._base.settings import refuse_long_list, setting
from dasksplit._frames.source import FrameSource
from dasksplit._frames.views import Side
from dasksplit._keys.linked import Linked
from dasksplit._models.columns import Given
from dasksplit._models.feeds import Feed
from dasksplit._plan.plan import Plan
from dasksplit._plan.splits import Splits
from dasksplit._rules.linked import LinkedLocator
from dasksplit._rules.locators import GroupLocator, HashLocator
from dasksplit._rules.positions import PositionLocator
from dasksplit._rules.rule import Rule
from dasksplit._rules.schemes import TEST, TRAIN, Parts
from dasksplit._sources.dataset import Dataset, as_frame
from dasksplit._splitters.base import Splitter
from dasksplit._splitters.groups import GroupKFold
from dasksplit._splitters.holdout import Holdout
from dasksplit._splitters.kfold import KFold, StratifiedKFold
from dasksplit._splitters.last_out import LeaveLastOut
from dasksplit._splitters.time_holdout import TimeHoldout

# A feed gives each row a role in each of its splits, and their models learn at the same time.
_MOST_SPLITS_IN_A_FEED = 64


def settled(cv: Any) -> Any:
    """Return `cv` in a form that can be read more than once."""
    if isinstance(cv, Iterator):
        cv = list(islice(cv, setting("max-listed") + 1))
    return cv


def rule_behind(cv: Any) -> Rule | None:
    """Return the rule of a plan, or the one that made the first frame of a list, if one did."""
    if isinstance(cv, Plan | Splits):
        rule: Rule = (cv if isinstance(cv, Plan) else cv._plan)._rule.value
        return rule
    first = next(iter(_pairs(cv)), None)
    return next(iter(FrameSource(first[0]).earlier_rules()), None) if first else None


def _pairs(cv: Any) -> list[list[dd.DataFrame]]:
    """Return the pairs of a list of frames, and none for any other `cv`."""
    given = cv if isinstance(cv, Collection) and not isinstance(cv, dd.DataFrame) else ()
    pairs = [pair for pair in given if isinstance(pair, list | tuple) and len(pair) == 2]
    lazy = (pair for pair in pairs if all(isinstance(f, dd.DataFrame | Dataset) for f in pair))
    return [list(map(as_frame, pair)) for pair in lazy]


def _parted_by(pair: list[dd.DataFrame]) -> Rule | None:
    """Return the rule of which two frames are different sides or parts, if they are."""
    train, test = (FrameSource(frame).last_selection() for frame in pair)
    if train and test and train[1] != test[1] and train[0].scheme is test[0].scheme:
        return train[0]
    return None


def parting_rules(cv: Any) -> list[Rule | None]:
    """Return the rule of a plan or, for each pair of a list, the one that parted it."""
    return [rule_behind(cv)] if isinstance(cv, Plan | Splits) else list(map(_parted_by, _pairs(cv)))


def planned_groups(cv: Any) -> list[Hashable] | Linked | None:
    """Return the groups that a plan, or the plan behind a list of frames, keeps whole."""
    rule = rule_behind(cv)
    first = rule.locators[0] if rule else None
    plan = cv._plan if isinstance(cv, Splits) else cv
    if isinstance(plan, Plan) and not plan._solution.groups:  # Its key is a fold column.
        return None
    if not isinstance(getattr(first, "inner", first), GroupLocator | HashLocator):
        return None
    assert first is not None
    return first.links.linked if isinstance(first, LinkedLocator) else list(first.key_columns)


def fold_columns(cv: Any) -> list[Hashable]:
    """Name the columns that the folds come from, which are no features by default."""
    if rule := rule_behind(cv):
        locators = [each for each in rule.locators if not isinstance(each, PositionLocator)]
        return [name for locator in locators for name in locator.required]
    return cv._own_columns() if isinstance(cv, Splitter) else []


def is_planned(cv: Any) -> bool:
    """Tell a `cv` that splits the frame from a list of frames."""
    return isinstance(cv, Integral | Splitter | Plan)


def plan_of(cv: Any, given: Given, classify: bool) -> Plan:
    """Plan the splits of a number or a splitter."""
    if isinstance(cv, Plan):
        return cv
    if isinstance(cv, Integral):
        by_row = StratifiedKFold if classify else KFold
        cv = (by_row if given.groups is None else GroupKFold)(int(cv))
    y = None if isinstance(cv, Holdout) and not (classify or cv.bins) else given.y
    plan: Plan = cv._plan(given.df, y, given.groups, "error", y_is_target=True)
    return plan


def _of_three_parts(rule: Rule | None) -> Parts | None:
    scheme = rule and rule.scheme
    return scheme if isinstance(scheme, Parts) and len(scheme.names) > 2 else None


def warn_of_spare_parts(plan: Plan) -> None:
    """Warn where a hold-out has parts that cross-validation will not use."""
    if (parts := _of_three_parts(plan._rule.value)) and not parts.uses:
        train, test = (parts.names[at] for at in parts.train_and_test)
        spare = [name for name in parts.names if name not in (train, test)]
        warn(
            f"This hold-out trains on {train!r} and scores on {test!r}, not on {listed(spare)}. To "
            f"keep {test!r} for the end, take parts = plan.parts(df) and pass "
            f"cv=[(parts[{train!r}], parts[{spare[0]!r}])]."
        )


def for_search(cv: Any, given: Given, classify: bool) -> tuple[Any, list[Feed] | None]:
    """Return the `cv` that a search selects by, and the feeds of its refit unless that takes all.

    With three or more parts, it selects on the validation part and never sees the test part.
    """
    if isinstance(cv, Holdout | TimeHoldout | LeaveLastOut):
        cv = plan_of(cv, given, classify)
    parts = _of_three_parts(next(iter(parting_rules(cv)), None))
    if isinstance(cv, Plan | Splits) and parts:
        train, validation = parts.train_and_test[0], parts.part_to_select_on()
        if isinstance(cv, Plan):
            refit = _with_uses(cv, [train, validation], [])
            return _with_uses(cv, [train], [validation]), planned_feeds(refit, given)
        cv = [(cv._applied.fold(train), cv._applied.fold(validation))]
    if isinstance(cv, Splits) or len(pairs := _pairs(cv)) != 1:
        return cv, None
    (pair,) = pairs
    chosen = FrameSource(pair[1]).last_selection()
    if parts and chosen and isinstance(chosen[1], Side):
        raise SplitError(
            "This pair holds the test part of a hold-out, and the search would select on it. Pass "
            "the plan itself as cv, and it selects on the validation part."
        )
    if _parted_by(pair) and not parts:
        return cv, None
    # The rows that one pair leaves out may be kept for a final test.
    both = dd.concat(pair, ignore_unknown_divisions=True, interleave_partitions=False)
    return cv, [Feed(FrameSource(both), given.columns, range(1), role=TRAIN)]


def _with_uses(plan: Plan, train: list[int], test: list[int]) -> Plan:
    rule = plan._rule.value
    first, *others = rule.conditions
    first = replace(first, scheme=replace(first.scheme, uses=(train, test)))
    return Plan(replace(plan._solution, rule=Rule(rule.locators, [first, *others])), plan._attached)


def planned_feeds(plan: Plan, given: Given) -> list[Feed]:
    """Return the feeds of a plan's splits."""
    refuse_long_list(plan.n_splits, "models")
    plan._scheme.require_splits()
    source, splits = FrameSource(given.df, plan._attached | given.attached), range(plan.n_splits)
    # Train and test rows are read in different passes, which must agree on each row's key.
    source = source.checking_keys(source.inputs(plan._rule.value, [], "error").required)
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
    feeds = []
    for split, pair in enumerate(cv):
        refuse_long_list(split + 1, "models")
        is_pair = isinstance(pair, list | tuple) and len(pair) == 2
        if not is_pair or not all(isinstance(each, dd.DataFrame | Dataset) for each in pair):
            raise _not_a_cv(cv)
        if any(name in given.attached for name in [*given.columns.names, *given.keys]):
            raise SplitError("With a list of frames as cv, y, groups and weights must be columns.")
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

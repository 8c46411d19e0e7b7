"""Turns the `cv` argument into readers."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Integral
from typing import Any, TypeAlias, cast

import dask.dataframe as dd

from dasksplit._base.errors import DERIVED, NullRowsError, SplitError, listed, null_rows, warn
from dasksplit._base.parts import role_of
from dasksplit._base.settings import refuse_long_list, setting
from dasksplit._columns.multilabel import Multilabel
from dasksplit._engine.source import Selection
from dasksplit._frames.source import FrameSource
from dasksplit._frames.views import Fold, View
from dasksplit._models.data.arguments import ModelInputs
from dasksplit._models.data.readers import SplitReader
from dasksplit._plan.late_copies import check_copies_are_known
from dasksplit._plan.plan import Plan
from dasksplit._plan.splits import Splits
from dasksplit._rules.rule import Rule
from dasksplit._rules.schemes import TEST, TRAIN, Parts
from dasksplit._sources.selections import selections_of
from dasksplit._sources.tables import Table, as_frame, is_table
from dasksplit._splitters.base import Splitter
from dasksplit._splitters.from_sklearn import from_sklearn
from dasksplit._splitters.groups import GroupKFold
from dasksplit._splitters.holdout import Holdout
from dasksplit._splitters.kfold import KFold, StratifiedKFold
from dasksplit._splitters.time_holdout import TimeHoldout
from dasksplit._splitters.within_groups import WithinGroups

# A reader stores each row's role in each of its splits, and the models of those splits are trained
# at the same time. This limit bounds both.
_MOST_SPLITS_PER_READER = 64


_DEFAULT_FOLDS = 5

Pair: TypeAlias = tuple[FrameSource, FrameSource]


@dataclass(frozen=True)
class Cv:
    """The `cv` argument: a fold count, splitter or plan, or else a list of (train, test) pairs."""

    planner: int | Splitter | Plan | None = None
    pairs: Sequence[Pair] = ()
    splits: Splits | None = None  # Set if the pairs are what `Plan.split` returned.

    @classmethod
    def of(cls, cv: Any) -> Cv:
        """Check the argument, and convert a scikit-learn splitter to dasksplit's."""
        if cv is None or isinstance(cv, Integral):
            return cls(_DEFAULT_FOLDS if cv is None else int(cv))
        if isinstance(cv := from_sklearn(cv), Splitter | Plan):
            return cls(cv)
        if not isinstance(cv, Iterable) or is_table(cv):
            raise _not_a_cv(cv)
        pairs = list(islice(cv, setting("max-listed") + 1))
        refuse_long_list(len(pairs), "models")
        if not pairs:
            raise SplitError("cv is empty. Give it a (train, test) pair of frames.")
        if not all(
            isinstance(p, list | tuple) and len(p) == 2 and all(map(is_table, p)) for p in pairs
        ):
            raise _not_a_cv(cv)
        sources = [(_source(train), _source(test)) for train, test in pairs]
        return cls(None, sources, cv if isinstance(cv, Splits) else None)

    @property
    def plan(self) -> Plan | None:
        """The plan that was passed as `cv`, or the plan whose splits were passed."""
        if self.splits is not None:
            return cast(Plan, self.splits._plan)
        return self.planner if isinstance(self.planner, Plan) else None

    @property
    def rule_for_data(self) -> Rule | None:
        """The rule to apply to the data, if `cv` is a plan. Pairs are already split."""
        return self._rule if self.planner is not None else None

    @property
    def _rule(self) -> Rule | None:
        """The plan's rule. Without a plan, the rule that selected the first train frame, if any."""
        if self.plan:
            return self.plan._solution.rule
        last = _last_selection(self.pairs[0][0]) if self.pairs else None
        return last.rule if last else None

    @property
    def parting_rules(self) -> list[Rule | None]:
        """The rules that separate train from test.

        A plan has one. Otherwise there is an entry for each pair: the rule that produced both of
        its frames, or None.
        """
        return [self._rule] if self.plan else list(map(_common_rule, self.pairs))

    @property
    def group_key(self) -> list[Hashable]:
        """The group key that the plan behind the splits keeps whole, or an empty list."""
        first = self._rule.locators[0] if self._rule else None
        # If a plan has a group table but no `groups`, that table holds the values of a fold column,
        # which are not groups.
        if (
            first is None
            or not first.keeps_groups_whole
            or (self.plan and not self.plan._solution.groups)
        ):
            return []
        return first.group_key

    @property
    def fold_columns(self) -> list[Hashable]:
        """The columns that determine the folds. They are left out of the default features."""
        if rule := self._rule:
            return [
                n for each in rule.locators if each is not rule.by_position for n in each.required
            ]
        return self.planner._own_columns() if isinstance(self.planner, Splitter) else []


def _source(table: Table) -> FrameSource:
    source = FrameSource(as_frame(table))
    source.selections = source.selections or selections_of(table)
    return source


def _last_selection(source: FrameSource) -> Selection | None:
    return next(iter(source.selections), None)


def _common_rule(pair: Pair) -> Rule | None:
    """Return the rule of which the pair's frames are two different sides or parts, if any."""
    train, test = map(_last_selection, pair)
    if train and test and train.view != test.view and train.rule.scheme is test.rule.scheme:
        return train.rule
    return None


def inputs_for(
    cv: Cv,
    df: Table,
    y: Any,
    features: Any,
    groups: Any,
    sample_weight: Any,
    missing: str,
    no_features: Sequence[Hashable] = (),
) -> ModelInputs:
    """Check the data and its columns, for a call that has a `cv`."""
    return ModelInputs.of(
        df,
        y,
        features,
        groups,
        sample_weight,
        missing=missing,
        rule=cv.rule_for_data,
        no_features=[*cv.fold_columns, *no_features],
    )


def plan_of(cv: int | Splitter | Plan, inputs: ModelInputs, classify: bool) -> Plan:
    """Return the plan for a fold count or a splitter. A given plan is kept, with `missing` set."""
    if isinstance(cv, Plan):
        return cv if inputs.missing == "error" else cv._handling(inputs.missing, "error")
    if isinstance(cv, int):
        has_classes = not inputs.columns.outputs or isinstance(inputs.y, Multilabel)
        by_row = StratifiedKFold if classify and has_classes else KFold
        cv = (by_row if inputs.groups is None else GroupKFold)(cv)
    y = None if isinstance(cv, Holdout) and not (classify or cv.bins) else inputs.y
    try:
        return cv._plan(inputs.df, y, inputs.groups, inputs.missing, y_is_target=True)
    except NullRowsError as error:
        if not set(inputs.columns.labels) & set(error.columns):
            raise
        # A splitter could treat null as one more class, but a model cannot learn it.
        raise null_rows(error.count, error.columns, can_group=False) from None


def _of_three_parts(rule: Rule | None) -> Parts | None:
    """Return the parts of a hold-out that has three or more, and otherwise None."""
    parts = rule.scheme.parts if rule else None
    return parts if parts and len(parts.names) > 2 else None


def warn_of_spare_parts(plan: Plan) -> None:
    """Warn if a hold-out has parts that cross-validation will not use."""
    if (parts := _of_three_parts(plan._rule.value)) and not parts.uses:
        train, test = (parts.names[at] for at in parts.train_and_test)
        spare = [name for name in parts.names if name not in (train, test)]
        warn(
            f"This hold-out trains on {train!r} and scores on {test!r}, not on {listed(spare)}. To "
            f"keep {test!r} for the end, take parts = plan.parts(df) and pass "
            f"cv=[(parts[{train!r}], parts[{spare[0]!r}])]."
        )


def for_search(cv: Cv, inputs: ModelInputs, classify: bool) -> tuple[Cv, list[SplitReader] | None]:
    """Return the `cv` on which a search compares candidates, and the readers for its refit.

    The readers are None if the refit uses all rows. With a hold-out of three or more parts, the
    search scores on the validation part and never sees the test part.
    """
    if isinstance(cv.planner, Holdout | TimeHoldout | WithinGroups | Plan):
        cv = Cv(plan_of(cv.planner, inputs, classify))
    parts = _of_three_parts(next(iter(cv.parting_rules), None))
    if cv.plan and parts:
        train, validation = parts.train_and_test[0], parts.part_to_select_on()
        if cv.splits is None:
            refit = _with_uses(cv.plan, [train, validation], [])
            return Cv(_with_uses(cv.plan, [train], [validation])), planned_readers(refit, inputs)
        cv = Cv.of([(cv.splits._applied.fold(train), cv.splits._applied.fold(validation))])
    if len(cv.pairs) != 1:
        return cv, None
    (pair,) = cv.pairs
    chosen = _last_selection(pair[1])
    if parts and chosen and _is_test_part(chosen.view, parts):
        raise SplitError(
            "This pair holds the test part of a hold-out, and the search would select on it. Pass "
            "the plan itself as cv, and it selects on the validation part."
        )
    # The user may be keeping the rows outside the pair for a final test, so refit on the pair's
    # rows only.
    both = dd.concat(
        [each.frame for each in pair], ignore_unknown_divisions=True, interleave_partitions=False
    )
    return cv, [SplitReader(FrameSource(both), inputs.columns, range(1), role=TRAIN)]


def _is_test_part(view: View, parts: Parts) -> bool:
    return not isinstance(view, Fold) or role_of(parts.names[view.code]) == "test"


def _with_uses(plan: Plan, train: list[int], test: list[int]) -> Plan:
    """Return a copy of a hold-out plan that trains and tests on the parts at these positions."""
    rule = plan._rule.value
    first, *others = rule.conditions
    first = replace(first, scheme=first.scheme.with_uses(train, test))
    return Plan(replace(plan._solution, rule=Rule(rule.locators, [first, *others])), plan._attached)


def planned_readers(plan: Plan, inputs: ModelInputs) -> list[SplitReader]:
    """Return the readers of a plan's splits."""
    refuse_long_list(plan.n_splits, "models")
    plan._scheme.require_splits()
    source, splits = FrameSource(inputs.df, plan._attached | inputs.attached), range(plan.n_splits)
    check_copies_are_known(plan._solution, lambda: source)
    # Train and test rows are read in different passes, which must agree on each row's key.
    source = source.checking_keys(source.inputs(plan._rule.value, [], "error").required)
    return [
        SplitReader(
            source, inputs.columns, splits[start : start + _MOST_SPLITS_PER_READER], plan._rule
        )
        for start in splits[::_MOST_SPLITS_PER_READER]
    ]


def whole_reader(inputs: ModelInputs, role: int) -> SplitReader:
    """Return a reader with a single split, in which every row has the same `role`."""
    return SplitReader(FrameSource(inputs.df, inputs.attached), inputs.columns, range(1), role=role)


def listed_readers(pairs: Sequence[Pair], inputs: ModelInputs) -> list[SplitReader]:
    """Return two readers for each (train, test) pair, one for each frame."""
    if any(
        str(name).endswith(DERIVED) or name in inputs.attached
        for name in [*inputs.columns.names, *inputs.keys]
    ):
        raise SplitError("With a list of frames as cv, y, groups and weights must be columns.")
    readers = []
    for split, pair in enumerate(pairs):
        for source, role in zip(pair, (TRAIN, TEST), strict=True):
            source.require(inputs.columns.names)
            readers.append(SplitReader(source, inputs.columns, range(split, split + 1), role=role))
    return readers


def _not_a_cv(cv: Any) -> TypeError:
    return TypeError(
        "cv must be a number, a splitter, a plan, or a list of (train, test) tables, not this "
        f"{type(cv).__name__}. In place of row positions, pass the splitter itself: one of "
        "dasksplit, or one of scikit-learn that dasksplit has under the same name."
    )

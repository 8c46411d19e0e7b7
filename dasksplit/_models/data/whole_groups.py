"""Checks that no split of a `cv` puts one of the user's groups in both train and test."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dasksplit._base.arrays import Array, run_starts
from dasksplit._base.errors import SplitError, listed
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import complete_rows, take_keys
from dasksplit._columns.hashing import hash_rows
from dasksplit._columns.key import id_spaces, identifiers_of, input_columns, learned
from dasksplit._engine.exchange import by_bucket
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import Broadcast, run_merged
from dasksplit._engine.tasks import Graph
from dasksplit._frames.source import FrameSource
from dasksplit._keys.cells.key import cells_key
from dasksplit._models.data.arguments import ModelInputs
from dasksplit._models.data.cv import Cv
from dasksplit._models.data.readers import SplitReader, roles_of
from dasksplit._rules.locators import Inputs
from dasksplit._rules.rule import Rule
from dasksplit._rules.schemes import TEST
from dasksplit._splitters.base import Splitter

_PARTITIONS_PER_BUCKET = 4
# Keys, each with the salt of its hashes. Keys with one salt have one set of values.
_SaltedKeys: TypeAlias = list[tuple[int, list[Hashable]]]


class _Uses(NamedTuple):
    """Each group's hash, with bit masks of the splits that train on it and that test on it."""

    groups: Array
    trains: Array
    tests: Array


def require_whole_groups(cv: Cv, readers: list[SplitReader], inputs: ModelInputs) -> None:
    """Raise an error if a plan or a list of frames has a group in both train and test."""
    # A splitter receives the groups itself. It keeps them whole, or tells the user that it does
    # not.
    if not inputs.keys or isinstance(cv.planner, int | Splitter):
        return
    rules = cv.parting_rules
    if all(rule and _divides_each_group(rule, inputs) for rule in rules):
        return
    if rules[0] and readers[0].role is None and _keeps_groups_whole(rules[0], inputs):
        return
    if (key := cells_key(inputs.keys)) and key.buffer_km:
        if all(rule and _keeps_groups_whole(rule, inputs) for rule in rules):
            return
        raise SplitError(
            f"cv was not planned with {key!r}, so it may not keep that buffer. Pass a number or a "
            "group splitter as cv, or make the plan with these groups."
        )
    # If rows are linked by several columns, the groups are whole exactly when no value of any of
    # those columns is on both sides. So check each set of values by itself.
    source = FrameSource(inputs.df, inputs.attached)
    spaces = enumerate(id_spaces(inputs.keys))
    keys = [(salt, learned(key, source)) for salt, space in spaces for key in space]
    counts_nulls = not identifiers_of(inputs.keys) and inputs.missing != "drop"
    with named_pass("checking groups"):
        for splits in dict.fromkeys(reader.splits for reader in readers):
            same = [reader for reader in readers if reader.splits == splits]
            if leaked := _count_leaked(same, keys, counts_nulls):
                raise SplitError(
                    f"cv puts {leaked:,} of the groups by {listed(inputs.keys)} in both train and "
                    "test, so the scores would be too good. Pass a number or a group splitter as "
                    "cv, or make the plan with these groups. If a group may be on both sides, "
                    "leave out groups and name the features."
                )


def _divides_each_group(rule: Rule, inputs: ModelInputs) -> bool:
    """Return whether the rule divides these groups on purpose, as `LeaveLastOut` does."""
    first = rule.locators[0]
    return not first.keeps_groups_whole and set(first.key_columns) == set(
        input_columns(inputs.keys)
    )


def _keeps_groups_whole(rule: Rule, inputs: ModelInputs) -> bool:
    """Return whether the rule keeps these groups whole by construction, so no pass is needed."""
    first, *others = rule.locators
    # A series that is not a column gets the same placeholder name whatever its values are, so a
    # matching name proves nothing.
    named = set(inputs.keys) - set(inputs.attached)
    return not others and first.keeps_groups_whole and set(first.group_key) <= named


def _count_leaked(readers: list[SplitReader], keys: _SaltedKeys, counts_nulls: bool) -> int:
    """Count the groups that are in both the train set and the test set of some split.

    The workers exchange the group hashes by bucket, so the client never collects them.
    """
    n_buckets = -(-sum(reader.source.npartitions for reader in readers) // _PARTITIONS_PER_BUCKET)
    columns, shared = input_columns(name for _, key in keys for name in key), Broadcast(keys)
    graph, counted = Graph(), []
    for reader in readers:
        reader.source.require(columns)
        reads = reader.source.inputs(reader.rule.value, columns, "error")
        step = partial(
            _in_buckets, n_buckets, partial(_uses, counts_nulls, reads, reader.splits, reader.role)
        )
        tasks, own = reader.source.tasks(
            "check", step, [*columns, *reads.columns], reader.rule, shared
        )
        graph |= tasks
        counted += own
    return int(
        run_merged(graph, by_bucket(graph, counted, n_buckets, _count_in_bucket, _merge), sum)
    )


def _in_buckets(count: int, find: Callable[..., _Uses], *arguments: Any) -> list[list[_Uses]]:
    """Call `find`, and divide its sorted groups into `count` buckets by ranges of the hash."""
    uses = find(*arguments)
    edges = np.array([at * 2**64 // count for at in range(1, count)], np.uint64)
    cuts = uses.groups.searchsorted(edges)
    return [[_Uses(*piece)] for piece in zip(*(np.split(c, cuts) for c in uses), strict=True)]


def _count_in_bucket(parts: list[_Uses]) -> int:
    uses = _merge(parts)
    return int(np.count_nonzero(uses.trains & uses.tests))


def _uses(
    counts_nulls: bool,
    reads: Inputs,
    splits: range,
    role: int | None,
    blocks: Iterable[Block],
    partition: int,
    rule: Rule,
    keys: _SaltedKeys,
) -> _Uses:
    """Find the splits that train on, and that test on, each group in one partition."""
    (located,) = rule.walk(blocks, partition, reads)
    roles, bits = (
        roles_of(located, rule, splits, role),
        2 ** np.arange(len(splits), dtype=np.uint64),
    )
    trains, tests = (roles > 0) @ bits, (roles == TEST) @ bits
    found = []
    for salt, key in keys:
        columns = take_keys(located.block.keys(key), located.kept)
        valued = None if counts_nulls else complete_rows(columns)
        rows = slice(None) if valued is None else valued
        found.append(_Uses(hash_rows(columns, salt)[rows], trains[rows], tests[rows]))
    return _merge(found)


def _merge(parts: Sequence[_Uses]) -> _Uses:
    """Combine the bit masks of equal groups, and sort the result by hash."""
    groups, trains, tests = map(np.concatenate, zip(*parts, strict=True))
    order = groups.argsort()
    starts = run_starts(groups[order])
    either = (np.bitwise_or.reduceat(bits[order], starts) for bits in (trains, tests))
    return _Uses(groups[order[starts]], *either)

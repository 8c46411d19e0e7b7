"""Check that the splits of any `cv` keep the given groups whole."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dasksplit._base.arrays import Array, run_starts
from dasksplit._base.errors import SplitError, listed
from dasksplit._engine.exchange import by_bucket
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import run_merged
from dasksplit._engine.tasks import Graph
from dasksplit._keys.blocks import Block
from dasksplit._keys.canonical import complete_rows, take_keys
from dasksplit._keys.hashing import hash_rows
from dasksplit._keys.linked import Linked
from dasksplit._models.columns import Given
from dasksplit._models.feeds import Feed, roles_of
from dasksplit._models.splits import parting_rules
from dasksplit._rules.linked import LinkedLocator
from dasksplit._rules.locators import GroupLocator, HashLocator, Inputs
from dasksplit._rules.over_time import CutoffLocator
from dasksplit._rules.rule import Rule
from dasksplit._rules.schemes import TEST
from dasksplit._splitters.base import Splitter

_PARTITIONS_PER_BUCKET = 4


class _Uses(NamedTuple):
    """Each group's hash, with a bit for each split in which it trains, and in which it tests."""

    groups: Array
    trains: Array
    tests: Array


def require_whole_groups(cv: Any, feeds: list[Feed], given: Given) -> None:
    """Refuse a plan or a list of frames that has a given group in both train and test."""
    # A splitter was handed the groups, and has kept them whole or said that it does not.
    if not given.keys or isinstance(cv, int | np.integer | Splitter):
        return
    rules = parting_rules(cv)
    if all(rule and _parts_each_group(rule, given) for rule in rules):
        return
    if rules[0] and feeds[0].role is None and _by_them(rules[0], given):
        return
    key = given.groups if isinstance(given.groups, Linked) else given.keys
    with named_pass("checking groups"):
        for splits in dict.fromkeys(feed.splits for feed in feeds):
            if parted := _count_parted([f for f in feeds if f.splits == splits], key, given.keys):
                raise SplitError(
                    f"cv puts {parted:,} of the groups by {listed(given.keys)} in both train and "
                    "test, so the scores would be too good. Pass a number or a group splitter as "
                    "cv, or make the plan with these groups. If they may be parted, leave out "
                    "groups and name the features."
                )


def _parts_each_group(rule: Rule, given: Given) -> bool:
    """Tell a split of each group's last rows, whose job it is to part these groups."""
    first = rule.locators[0]
    is_last_out = isinstance(getattr(first, "inner", first), CutoffLocator)
    return is_last_out and set(first.key_columns) == set(given.keys)


def _by_them(rule: Rule, given: Given) -> bool:
    """Tell whether a rule keeps the groups whole by the way it was made."""
    first, *others = rule.locators
    if others or isinstance(getattr(first, "inner", first), CutoffLocator):
        return False
    if isinstance(first, LinkedLocator):
        return bool(first.links.linked == given.groups)
    by_key = isinstance(first, GroupLocator | HashLocator) and not isinstance(given.groups, Linked)
    # Series that are not columns go by the same name, whatever they hold.
    return by_key and set(first.key_columns) <= set(given.keys) - set(given.attached)


def _count_parted(feeds: list[Feed], key: list[Hashable] | Linked, columns: list[Hashable]) -> int:
    """Count the groups that both train and test. They meet in buckets, on the workers."""
    n_buckets = -(-sum(feed.source.npartitions for feed in feeds) // _PARTITIONS_PER_BUCKET)
    graph, keys = Graph(), []
    for feed in feeds:
        feed.source.require(columns)
        inputs = feed.source.inputs(feed.rule.value, columns, "error")
        step = partial(_in_buckets, n_buckets, partial(_uses, key, inputs, feed.splits, feed.role))
        tasks, own = feed.source.tasks("check", step, [*columns, *inputs.columns], feed.rule)
        graph |= tasks
        keys += own
    return int(run_merged(graph, by_bucket(graph, keys, n_buckets, _parted, _merge), sum))


def _in_buckets(count: int, find: Callable[..., _Uses], *arguments: Any) -> list[list[_Uses]]:
    uses = find(*arguments)
    edges = np.array([at * 2**64 // count for at in range(1, count)], np.uint64)
    cuts = uses.groups.searchsorted(edges)
    return [[_Uses(*piece)] for piece in zip(*(np.split(c, cuts) for c in uses), strict=True)]


def _parted(parts: list[_Uses]) -> int:
    uses = _merge(parts)
    return int(np.count_nonzero(uses.trains & uses.tests))


def _uses(
    key: list[Hashable] | Linked,
    inputs: Inputs,
    splits: range,
    role: int | None,
    blocks: Iterable[Block],
    partition: int,
    rule: Rule,
) -> _Uses:
    (located,) = rule.walk(blocks, partition, inputs)
    roles, bits = (
        roles_of(located, rule, splits, role),
        2 ** np.arange(len(splits), dtype=np.uint64),
    )
    trains, tests = (roles > 0) @ bits, (roles == TEST) @ bits
    if not isinstance(key, Linked):
        return _merge(
            [_Uses(hash_rows(take_keys(located.block.keys(key), located.kept)), trains, tests)]
        )
    # Linked groups are whole if each value of each column is on one side.
    found = []
    for salt, column in enumerate(take_keys(key.read(located.block), located.kept)):
        valued = complete_rows([column])
        rows = slice(None) if valued is None else valued
        found.append(_Uses(hash_rows([column], salt)[rows], trains[rows], tests[rows]))
    return _merge(found)


def _merge(parts: Sequence[_Uses]) -> _Uses:
    groups, trains, tests = map(np.concatenate, zip(*parts, strict=True))
    order = groups.argsort()
    starts = run_starts(groups[order])
    either = (np.bitwise_or.reduceat(bits[order], starts) for bits in (trains, tests))
    return _Uses(groups[order[starts]], *either)

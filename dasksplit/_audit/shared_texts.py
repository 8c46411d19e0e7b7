"""Find the texts that are on several sides. The digests are compared on the workers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dasksplit._audit.rows.buckets import EXAMPLES
from dasksplit._base.arrays import Array
from dasksplit._columns.blocks import Block
from dasksplit._engine.buckets import Buckets, Outbox, Words, buckets_for, loaded
from dasksplit._engine.exchange import by_bucket
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import Broadcast, run_merged
from dasksplit._engine.source import Source
from dasksplit._engine.tasks import Graph
from dasksplit._text.examples import FindTexts
from dasksplit._text.key import Text
from dasksplit._text.normalizing import as_digests
from dasksplit._text.passages import CollectPassages, Passages, distinct, rows_with_passages
from dasksplit._text.shingles import Shingles


@dataclass(frozen=True)
class SharedTexts:
    """What the sides share. The arrays of counts have an entry for each side."""

    shared: int  # The number of texts, or of passages, that are on several sides.
    examples: Array  # The hashes of a few of them.
    rows_with_copies: Array
    groups: Array
    rows: Array  # The rows that have a text.
    nulls: Array


def shared_copies(sides: Sequence[Source], key: Text) -> SharedTexts:
    """Compare the sides by the values of a key."""
    graph, digested, shared = Graph(), [], Broadcast(key)
    buckets = buckets_for(sides, 4)
    with named_pass("comparing texts"):
        for side, source in enumerate(sides):
            step = partial(_digest, buckets, side)
            tasks, keys = source.pooled_tasks("digest", step, key.columns, shared)
            graph |= tasks
            digested += keys
        compared = by_bucket(graph, digested, buckets.count, partial(_compare, len(sides)))
        found: SharedTexts = run_merged(graph, compared, _merge)
    return found


def _digest(
    buckets: Buckets, side: int, blocks: Iterable[Block], task: int, key: Text
) -> list[list[Words]]:
    """Send each distinct digest to its bucket, with its side and its number of rows."""
    outbox = Outbox(buckets)
    for block in filter(len, blocks):
        digests, counts = np.unique(as_digests(key.read(block)), axis=0, return_counts=True)
        more = np.column_stack([np.full(len(counts), side), counts]).astype(np.uint64)
        outbox.send(np.column_stack([digests, more]))
    return outbox.pieces


def _compare(n_sides: int, pieces: list[Words]) -> SharedTexts:
    entries = loaded(pieces, 4)
    digests, numbers = np.unique(entries[:, :2], axis=0, return_inverse=True)
    rows = np.zeros((len(digests), n_sides), np.int64)
    np.add.at(
        rows, (numbers.ravel(), entries[:, 2].astype(np.intp)), entries[:, 3].astype(np.int64)
    )
    is_text = digests.any(axis=1)
    is_shared = is_text & (np.count_nonzero(rows, axis=1) > 1)
    return SharedTexts(
        int(is_shared.sum()),
        digests[is_shared, 0][:EXAMPLES],
        rows[is_shared].sum(axis=0),
        np.count_nonzero(rows[is_text], axis=0),
        rows[is_text].sum(axis=0),
        rows[~is_text].sum(axis=0),
    )


def _merge(parts: Sequence[SharedTexts]) -> SharedTexts:
    counts = ("shared", "rows_with_copies", "groups", "rows", "nulls")
    sums: dict[str, Any] = {name: sum(getattr(part, name) for part in parts) for name in counts}
    return SharedTexts(examples=np.concatenate([p.examples for p in parts])[:EXAMPLES], **sums)


def shared_passages(sides: Sequence[Source], passages: Passages) -> tuple[Passages, list[int]]:
    """Return the passages that are on several sides, and each side's rows that have one.

    The first side, which is train, may have any size. The passages of the others are collected.
    """
    found = [side.count(CollectPassages(passages)) for side in sides[1:]]
    found.append(sides[0].count(CollectPassages(replace(passages, known=distinct(found)))))
    hashes, counts = np.unique(np.concatenate(found), return_counts=True)
    shared = replace(passages, known=hashes[counts > 1])
    has_any = (counts > 1).any()
    return shared, [rows_with_passages(side, shared) if has_any else 0 for side in sides]


def example_texts(
    sides: Mapping[str, Source], key: Text, hashes_of: Callable[[Block], Shingles], wanted: Array
) -> list[dict[str, str]]:
    """Return, for each wanted hash, a text from each side that has it."""
    finder = FindTexts(key.columns[0], hashes_of, wanted)
    found = {name: side.count(finder) for name, side in sides.items() if len(wanted)}
    examples = [
        tuple((name, texts[each]) for name, texts in found.items() if each in texts)
        for each in wanted.tolist()
    ]
    return [dict(example) for example in dict.fromkeys(examples)]

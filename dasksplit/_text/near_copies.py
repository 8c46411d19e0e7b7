"""Find the clusters of near copies in some tables, with all signatures kept on the workers.

A document is a distinct normalized text, and its id is the first word of its digest. The work has
four steps, and between them the rows of words are exchanged by bucket:

1. Sign each document. Its sketch goes to the bucket of its id, and each of its band keys to the
   bucket of that key.
2. Pair the documents that share a band key, and send each pair to the bucket of its first id.
3. Send each pair, with the sketch of its first document, to the bucket of its second id.
4. Compare the sketches, and join the similar documents into clusters.

Only the documents that have a near copy reach the client.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from operator import getitem

import numpy as np

from dasksplit._base.arrays import Array, run_starts
from dasksplit._base.errors import SplitError
from dasksplit._base.settings import setting
from dasksplit._columns.blocks import Block
from dasksplit._engine.buckets import Buckets, Outbox, Words, buckets_for, loaded
from dasksplit._engine.exchange import by_bucket
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import run_merged, unique_name
from dasksplit._engine.source import Source
from dasksplit._engine.tasks import Graph, TaskRef, add_task
from dasksplit._solvers.components import linked_groups
from dasksplit._text.minhash import MinHash
from dasksplit._text.normalizing import digests_of, normalized_windows, read_texts

# A document's row has its digest, its number of rows, and then its sketch.
_ROWS, _SKETCH, _DOCUMENT_WORDS = 2, 3, 35
# Among the documents with one band key, each is paired with the first and with this many before it.
# Pairing all with all would be quadratic.
_NEIGHBOURS = 4
_VERIFIED_AT_ONCE = 2**13


@dataclass(frozen=True)
class Clusters:
    """Some documents, in the order of their ids, and the cluster that each belongs to."""

    digests: Array
    rows: Array
    firsts: Array  # For each document, the position of the first document of its cluster.
    all_rows: int = 0  # These three cover all documents, also those that are not listed.
    all_documents: int = 0
    checksum: int = 0  # The sum of every row's id, modulo 2**64.

    @property
    def joined(self) -> int:
        """The number of documents that are not the first of their cluster."""
        return int(np.count_nonzero(self.firsts != np.arange(len(self.firsts))))

    def __sizeof__(self) -> int:
        return int(self.digests.nbytes + self.rows.nbytes + self.firsts.nbytes)


def find_clusters(sources: Sequence[Source], column: Hashable, threshold: float) -> Clusters:
    """Return the documents that have near copies, and a few that have very many rows."""
    buckets = buckets_for(sources, 2)
    with named_pass("finding near copies"):
        steps = _Steps(column, MinHash(threshold), buckets, setting("max-groups"))
        graph, name, signed = Graph(), unique_name("compare"), []
        for source in sources:
            tasks, keys = source.pooled_tasks("sign", steps.sign, [column])
            graph |= tasks
            signed += keys
        documents, bands = (
            [add_task(graph, name, getitem, TaskRef(key), at).key for key in signed]
            for at in (0, 1)
        )
        held = by_bucket(graph, documents, buckets.count, steps.hold)
        sent = by_bucket(graph, bands, buckets.count, steps.pair)
        for step in (steps.attach, steps.verify):
            arrived = zip(held, by_bucket(graph, sent, buckets.count, list), strict=True)
            sent = [add_task(graph, name, step, *map(TaskRef, each)).key for each in arrived]
        clusters: Clusters = run_merged(graph, sent, steps.merge)
    return clusters


@dataclass(frozen=True)
class _Steps:
    """The tasks of the search, in the order in which they run."""

    column: Hashable
    minhash: MinHash
    buckets: Buckets
    most_documents: int

    def sign(self, blocks: Iterable[Block], task: int) -> list[list[list[Words]]]:
        documents, bands = Outbox(self.buckets), Outbox(self.buckets)
        for block in filter(len, blocks):
            rows, keys = [], []
            for texts in normalized_windows(read_texts(block, self.column)):
                digests = digests_of(texts)
                _, first, counts = np.unique(digests[:, 0], return_index=True, return_counts=True)
                first, counts = (each[digests[first].any(axis=1)] for each in (first, counts))
                sketches, band_keys = self.minhash.sign(texts.take(first))
                rows.append(np.column_stack([digests[first], counts.astype(np.uint64), sketches]))
                has_words = sketches.any(axis=1)
                ids = digests[first[has_words], 0].repeat(band_keys.shape[1])
                keys.append(np.column_stack([band_keys[has_words].ravel(), ids]))
            documents.send(np.concatenate(rows))
            bands.send(np.concatenate(keys))
        return [documents.pieces, bands.pieces]

    def hold(self, pieces: list[Words]) -> Words:
        """Return a bucket's distinct documents, in the order of their ids."""
        rows = loaded(pieces, _DOCUMENT_WORDS)
        order = rows[:, 0].argsort()
        starts = run_starts(rows[order, 0])
        distinct = rows.take(order[starts], axis=0)
        distinct[:, _ROWS] = np.add.reduceat(rows[order, _ROWS], starts)
        return self.buckets.store([distinct])[0]

    def pair(self, pieces: list[Words]) -> list[list[Words]]:
        entries = loaded(pieces, 2)
        # Most keys occur once. Dropping those first leaves little for the slower sort by two words.
        order = entries[:, 0].argsort()
        repeats = np.diff(entries[order, 0]) == 0
        shared = np.union1d(order[1:][repeats], order[:-1][repeats])
        keys, ids = _distinct_pairs(entries[shared]).T
        starts = run_starts(keys)
        places = np.arange(len(keys)) - starts.repeat(np.diff(starts, append=len(keys)))
        far = np.flatnonzero(places > _NEIGHBOURS)
        pairs = [np.column_stack([ids[far - places[far]], ids[far]])]
        for gap in range(1, _NEIGHBOURS + 1):
            later = np.flatnonzero(places >= gap)
            pairs.append(np.column_stack([ids[later - gap], ids[later]]))
        return Outbox(self.buckets).send(_distinct_pairs(np.concatenate(pairs)))

    def attach(self, held: Words, pieces: list[Words]) -> list[list[Words]]:
        documents, pairs = held.load(), _distinct_pairs(loaded(pieces, 2))
        targets, outbox = self.buckets.numbers(pairs[:, 1]), Outbox(self.buckets)
        # Send each sketch to a bucket only once, however many of its pairs go there.
        places = documents[:, 0].searchsorted(pairs[:, 0])
        places, numbers = np.divmod(
            np.unique(places * self.buckets.count + targets), self.buckets.count
        )
        outbox.send(documents.take(places, axis=0), numbers)
        return outbox.send(pairs, targets)

    def verify(self, held: Words, pieces: list[Words]) -> Clusters:
        own, pairs = held.load(), loaded(pieces, 2)
        others = loaded(pieces, _DOCUMENT_WORDS)
        order = others[:, 0].argsort()
        first = order[others[order, 0].searchsorted(pairs[:, 0])]
        second = own[:, 0].searchsorted(pairs[:, 1])
        similar = np.zeros(len(pairs), bool)
        for start in range(0, len(pairs), _VERIFIED_AT_ONCE):
            some = slice(start, start + _VERIFIED_AT_ONCE)
            sketches = others[first[some], _SKETCH:], own[second[some], _SKETCH:]
            similar[some] = self.minhash.are_similar(*sketches)
        # The most repeated document is listed too, for the warning about a giant cluster.
        listed = np.concatenate([second[similar], own[:, _ROWS].argsort()[-1:]])
        found = np.concatenate([others[first[similar], :_SKETCH], own[listed, :_SKETCH]])
        totals = int(own[:, _ROWS].sum()), len(own), int(own[:, 0] @ own[:, _ROWS])
        return _clusters(found[:, :_ROWS], found[:, _ROWS], pairs[similar], *totals)

    def merge(self, parts: Sequence[Clusters]) -> Clusters:
        merged = _clusters(
            np.concatenate([part.digests for part in parts]),
            np.concatenate([part.rows for part in parts]),
            np.concatenate(
                [np.column_stack([p.digests[p.firsts, 0], p.digests[:, 0]]) for p in parts]
            ),
            sum(part.all_rows for part in parts),
            sum(part.all_documents for part in parts),
            sum(part.checksum for part in parts) % 2**64,
        )
        if merged.joined > self.most_documents:
            raise SplitError(
                f"More than {self.most_documents:,} texts are near copies, and their table must "
                "fit in the client's memory. Raise dasksplit.max-groups."
            )
        return merged


def _distinct_pairs(pairs: Array) -> Array:
    """Sort rows of two words, and drop the repeats."""
    pairs = pairs.take(np.lexsort(pairs.T[::-1]), axis=0)
    is_new = np.ones(len(pairs), bool)
    is_new[1:] = (pairs[1:] != pairs[:-1]).any(axis=1)
    return pairs[is_new]


def _clusters(digests: Array, rows: Array, pairs: Array, *totals: int) -> Clusters:
    """Join documents, which may be listed several times, along pairs of their ids."""
    ids, once = np.unique(digests[:, 0], return_index=True)
    first, second = ids.searchsorted(pairs.T)
    groups = linked_groups(len(ids), [(first, second)])
    firsts = np.unique(groups, return_index=True)[1][groups]
    return Clusters(digests[once], rows[once].astype(np.int64), firsts, *totals)

"""The key for copies of a text, and the public function that makes it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral, Real

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, warn
from dasksplit._columns.blocks import ArrowBlock, Block
from dasksplit._columns.key import NOT_STORED, Countable, Key, keys_among
from dasksplit._columns.table import KeyTable
from dasksplit._counting.key_counts import KeyCounts
from dasksplit._rules.solution import Solution
from dasksplit._text.examples import FindTexts
from dasksplit._text.near_copies import find_clusters
from dasksplit._text.normalizing import (
    as_digests,
    as_keys,
    digests_of,
    normalized_windows,
    read_texts,
)
from dasksplit._text.shingles import Shingles

_LOWEST_SIMILARITY, _LONGEST_OVERLAP = 0.3, 1000
# A group is giant if it has this many rows, this share of all rows, and this many times the rows of
# an average text.
_GIANT_ROWS, _GIANT_SHARE, _GIANT_FACTOR = 100, 0.01, 20
_KEY_BYTES = 24  # A digest and its offset.


@dataclass(frozen=True)
class Text(Key, kind="text"):
    """The key that `text` returns.

    A row's value is the digest of its text. The near copies in a cluster all take the digest of one
    of them, which is called their original.
    """

    can_be_hashed = True

    similarity: float | None = None
    overlap: int | None = None
    # What `learn` found: the digests of the texts that have near copies, and for each of them the
    # position of its original in that table. That is -1 for a late copy of texts in two folds.
    copies: KeyTable | None = field(default=None, compare=False)
    originals: Array | None = field(default=None, compare=False)
    # Identifies the texts that `learn` has seen, in any order. A plan by hash keeps it in `about`.
    checksum: int = field(default=0, compare=False, metadata=NOT_STORED)
    n_groups: int = field(default=0, compare=False, metadata=NOT_STORED)  # Among those texts.

    @property
    def learns(self) -> bool:
        return self.similarity is not None

    @property
    def counted_size(self) -> tuple[int, int] | None:
        return (self.n_groups, self.n_groups * _KEY_BYTES) if self.n_groups else None

    @property
    def exact(self) -> Text:
        """The key for exact copies in the same column."""
        return Text(self.columns)

    def learn(self, rows: Countable) -> Text:
        if self.overlap is not None:
            raise SplitError(
                f"{self!r} matches passages, which form no groups. Pass it alone to audit or "
                "drop_shared. To split, use similarity (--similarity)."
            )
        if self.similarity is None:
            return self
        found = find_clusters(rows.tables, self.columns[0], self.similarity)
        shared = np.bincount(found.firsts)[found.firsts] > 1
        originals = as_keys(found.digests[found.firsts])
        key = self.with_copies(as_keys(found.digests[shared]), originals.filter(shared))
        sizes = np.bincount(found.firsts, found.rows).astype(np.int64)
        key._warn_of_giant(originals, sizes, found.all_rows, found.all_documents, rows)
        return replace(key, checksum=found.checksum, n_groups=found.all_documents - found.joined)

    def finish_plan(self, solution: Solution, rows: Countable) -> None:
        if self.learns and solution.rule.by_hash:
            solution.about = solution.about | {"texts": [*seen_texts(solution), str(self.checksum)]}

    def with_copies(self, copies: pa.Array, originals: pa.Array) -> Text:
        """Return the key in which these digests have these originals, which are among them.

        A null in place of an original marks a conflict.
        """
        if not len(copies):
            return replace(self, copies=None, originals=None)
        table = KeyTable(KeyCounts.of([copies]).in_order().keys)
        places = np.empty(len(table), np.int32)
        places[table.find([copies])] = table.find([originals])
        return replace(self, copies=table, originals=places)

    def read(self, block: Block) -> pa.Array:
        windows = map(digests_of, normalized_windows(read_texts(block, self.columns[0])))
        return self.originals_of(as_keys(np.concatenate([np.zeros((0, 2), np.uint64), *windows])))

    def originals_of(self, digests: pa.Array) -> pa.Array:
        """Replace the digest of each known near copy by that of its original."""
        if self.copies is None or self.originals is None or not len(digests):
            return digests
        places = self.copies.find([digests])
        places = np.where(places < 0, -1, self.originals[places])
        return pc.if_else(places < 0, digests, self.copies.keys[0].take(places.clip(0)))

    @cached_property
    def conflicting(self) -> pa.Array:
        """The digests of the late copies that would join two folds."""
        if self.copies is None or self.originals is None:
            return pa.array([], pa.large_binary())
        return self.copies.keys[0].filter(self.originals < 0)

    def conflicts(self, block: Block) -> Array | None:
        if not len(self.conflicting):
            return None
        return np.asarray(pc.is_in(self.exact.read(block), self.conflicting))

    def value_of(self, given: object) -> bytes | None:
        block = ArrowBlock(pa.table({"text": [str(given)]}))
        value: bytes | None = replace(self, columns=("text",)).read(block)[0].as_py()
        return value

    def ids_of(self, block: Block) -> Shingles:
        """Return the first word of each row's value, in the form that `FindTexts` takes."""
        return Shingles(as_digests(self.read(block))[:, 0], np.arange(len(block)))

    def example_of(self, value: bytes, rows: Countable) -> str:
        finder = FindTexts(self.columns[0], self.ids_of, np.frombuffer(value, np.uint64, 1))
        return str(next(iter(rows.count(finder).values()), value.hex()))

    def check_groups(self, values: pa.Array, sizes: Array, rows: Countable) -> None:
        if self.similarity is None:  # Otherwise `learn` has warned.
            sizes = sizes * np.asarray(values.is_valid())
            self._warn_of_giant(values, sizes, int(sizes.sum()), len(sizes), rows)

    def _warn_of_giant(
        self, values: pa.Array, sizes: Array, all_rows: int, all_texts: int, rows: Countable
    ) -> None:
        usual = all_rows / max(all_texts, 1)
        least = max(_GIANT_ROWS, min(_GIANT_FACTOR * usual, all_rows / 2), _GIANT_SHARE * all_rows)
        if sizes.max(initial=0) < least:
            return
        shown = self.example_of(values[int(sizes.argmax())].as_py(), rows)
        warn(
            f"{sizes.max():,} of the {all_rows:,} texts are copies of one another, so they form "
            f"one giant group. One of them is {shown!r}. If it is boilerplate, remove those rows."
        )

    def __repr__(self) -> str:
        given = {"similarity": self.similarity, "overlap": self.overlap}
        options = "".join(f", {name}={value}" for name, value in given.items() if value)
        return f"text({self.columns[0]!r}{options})"


def seen_texts(solution: Solution) -> list[str]:
    """Return the checksums of the tables whose near copies a plan by hash has found."""
    return list(solution.about.get("texts", ()))


def near_copy_keys(names: Iterable[Hashable]) -> list[Text]:
    """Return the keys that join near copies, also those inside other keys."""
    found: list[Text] = []
    for key in keys_among(names):
        found += [key] if isinstance(key, Text) and key.learns else near_copy_keys(key.columns)
    return found


def text(column: Hashable, *, similarity: float | None = None, overlap: int | None = None) -> Text:
    """Group the copies of a text, and optionally its near copies.

    Pass the result as ``groups``, alone or inside `linked`. Texts are copies if they are equal
    after Unicode NFKC, case folding and collapsing white space. An empty text counts as null. A
    plan stores 128-bit digests, and no text.

    Parameters
    ----------
    column : str
        The name of the column of text. It may be a field of a struct or JSON object.
    similarity : float, optional
        Also group texts whose sets of word 5-grams have at least this Jaccard similarity, directly
        or through a chain of others. It is between 0.3 and 1, and 0.8 is usual.
    overlap : int, optional
        Match texts that have a run of this many words in common. Such a key serves only `audit`
        and `drop_shared`.

    Returns
    -------
    Text
        A key to pass as ``groups``.

    Examples
    --------
    >>> import pandas as pd
    >>> import dasksplit as ds
    >>> df = pd.DataFrame({"body": ["Good  morning", "good morning", "Good morning!", "Goodbye"]})
    >>> ds.LeaveOneGroupOut().get_n_splits(df, groups=ds.text("body"))
    3
    >>> ds.LeaveOneGroupOut().get_n_splits(df, groups=ds.text("body", similarity=0.8))
    2
    """
    if not isinstance(column, str | int | tuple):
        raise TypeError('text takes the name of one column, as in text("body").')
    if similarity is not None and overlap is not None:
        raise SplitError("Pass similarity (--similarity) or overlap (--overlap), not both.")
    if similarity is not None and not _is_between(similarity, Real, _LOWEST_SIMILARITY, 1):
        raise SplitError(
            f"similarity (--similarity) must be between {_LOWEST_SIMILARITY} and 1, such as 0.8; "
            f"got {similarity!r}."
        )
    if overlap is not None and not _is_between(overlap, Integral, 1, _LONGEST_OVERLAP):
        raise SplitError(
            f"overlap (--overlap) must be a number of words from 1 to {_LONGEST_OVERLAP:,}, such "
            f"as 13; got {overlap!r}."
        )
    return Text((column,), similarity and float(similarity), overlap and int(overlap))


def _is_between(value: float, kind: type, lowest: float, highest: float) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and lowest <= value <= highest

"""The sorted distinct keys of a plan, and the lookup of rows in them."""

from __future__ import annotations

import itertools
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dasksplit._core.arrays import Array
from dasksplit._core.hashing import hash_rows
from dasksplit._core.keys import Keys, equal_rows, plain_integers, take_keys

# pandas builds an index's hash table on first use, and that is not thread-safe.
_INDEXING = threading.Lock()


@dataclass(eq=False)
class KeyTable:
    """Distinct keys in ascending order. A key's position is its number."""

    keys: Keys

    def __post_init__(self) -> None:
        self._indexes: dict[bool, tuple[pd.Index, int]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return KeyTable, (self.keys,)

    def __len__(self) -> int:
        return len(self.keys[0])

    def find(self, keys: Keys) -> Array:
        """Return the number of each key, or -1 for one that is not in the table."""
        integers = plain_integers(keys)
        if integers is not None and plain_integers(self.keys) is not None:
            return np.asarray(self._index(hashed=False)[0].get_indexer(integers))
        index, salt = self._index(hashed=True)
        numbers = index.get_indexer(hash_rows(keys, salt))
        # The hash only proposes a match; the values decide.
        matches = equal_rows(keys, take_keys(self.keys, np.maximum(numbers, 0)))
        return np.where(matches, numbers, -1)

    def _index(self, *, hashed: bool) -> tuple[pd.Index, int]:
        with _INDEXING:
            salts = itertools.count()
            while hashed not in self._indexes:
                salt = next(salts)
                index = pd.Index(hash_rows(self.keys, salt) if hashed else np.asarray(self.keys[0]))
                if index.is_unique:
                    index.get_indexer(np.array(index[:1]))
                    self._indexes[hashed] = index, salt
                elif salt > 20:
                    raise ValueError("A key table must not hold a key twice.")
            return self._indexes[hashed]

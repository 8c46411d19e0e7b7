"""Read the class of each row from its label, and reject labels that look continuous."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._base.errors import ContinuousLabelError, SplitError
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import Keys, key_values
from dasksplit._columns.multilabel import Multilabel


@dataclass(eq=False)
class Labels:
    """Label columns and, for a numeric label, the upper edges of its quantile bins."""

    columns: list[Hashable]
    edges: Array | None = None

    @property
    def several(self) -> Multilabel | None:
        """The key that reads the labels, if a row has several. Its class is their combination."""
        return self.columns[0] if isinstance(self.columns[0], Multilabel) else None

    def read(self, block: Block) -> Keys:
        """Return each row's class or bin number. It is null where the label is null."""
        if self.edges is None:
            return block.keys(self.columns)
        values = block.numbers(self.columns[0]).to_numpy(zero_copy_only=False)
        return [pa.array(self.edges.searchsorted(values), pa.int64(), mask=np.isnan(values))]

    def members(self, classes: Keys) -> tuple[list[str], Any]:
        """Return the names that a summary counts, and a sparse matrix of those in each class."""
        from scipy.sparse import csr_array

        if self.several:
            return self.several.labels_in(classes[0])
        places = np.arange(len(classes[0]))
        return self.names(key_values(classes)), csr_array(
            (places * 0 + 1, (places, places)), shape=(len(places),) * 2
        )

    def names(self, classes: Sequence[object]) -> list[str]:
        """Return the names under which a summary shows these classes."""
        if self.edges is None:
            # Quote the text "null", so that it is not confused with a missing label.
            quoted = ["null"] if None in classes else []
            return ["null" if v is None else repr(v) if v in quoted else str(v) for v in classes]
        bounds = [-np.inf, *self.edges.tolist(), np.inf]
        texts = [f"{bound:.6g}" for bound in bounds]
        if len(set(texts)) < len(texts):
            texts = [repr(bound) for bound in bounds]
        return [f"({texts[b]}, {texts[b + 1]}]" if isinstance(b, int) else "null" for b in classes]


def refuse_fractions(classes: Keys) -> None:
    """Refuse a label that scikit-learn would call continuous."""
    for column in classes:
        if pa.types.is_floating(column.type):
            values = np.asarray(column.drop_null())
            if (np.isinf(values) | (values != np.floor(values))).any():
                raise ContinuousLabelError


def refuse_many_classes(count: int, limit: int) -> None:
    """Refuse a label with more values than `dasksplit.max-classes`."""
    if count > limit:
        raise ContinuousLabelError(
            f"The label has more than {limit:,} values, so it looks continuous. Pass bins=N "
            "(--bins N) to stratify by its quantiles, or raise dasksplit.max-classes."
        )


def refuse_many_labels(count: int, limit: int) -> None:
    """Refuse more tags than `dasksplit.max-classes`."""
    if count > limit:
        raise SplitError(
            f"There are more than {limit:,} different tags. Leave out the rarest, or raise "
            "dasksplit.max-classes."
        )

"""Find rows that are on more than one side, by shuffling their hashes among the workers."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dasksplit._audit.report import AuditReport, plain
from dasksplit._base.errors import SplitError, listed
from dasksplit._engine.running import run, unique_name
from dasksplit._engine.source import Source
from dasksplit._engine.tasks import Graph, Task, TaskRef
from dasksplit._frames.collections import graph_frame
from dasksplit._keys.blocks import Block
from dasksplit._keys.canonical import Keys, canonical
from dasksplit._keys.hashing import hash_rows

EXAMPLES = 5
# Two hashes make 128 bits: with one, a billion rows would collide by chance.
_HASHES = ["first", "second"]
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def check_identical_rows(sides: Mapping[str, Source], report: AuditReport) -> None:
    """Count the rows of each side, and those that are also on another."""
    names = _common_columns(sides, report)
    columns = {name: _is_single_float(sides, name) for name in names}
    name, partitions = unique_name("hashes"), 0
    graph: Graph = {}
    for side, source in enumerate(sides.values()):
        tasks, keys = source.tasks("hash", partial(_hash_partition, columns, side), names)
        graph |= tasks
        for at, key in enumerate(keys, partitions):
            graph[name, at] = Task((name, at), pd.concat, TaskRef(key), ignore_index=True)
        partitions += len(keys)

    hashes = graph_frame(name, graph, _hash_partition(columns, 0, [], 0)[0], partitions)
    meta = pd.Series(dtype=object)
    buckets = (
        hashes.shuffle("first").map_partitions(_inspect_bucket, len(sides), meta=meta).compute()
    )
    rows = np.sum([bucket["rows"] for bucket in buckets], axis=0)
    report.rows = dict(zip(sides, rows.tolist(), strict=True))
    report.identical_rows = sum(bucket["shared"] for bucket in buckets)

    titles = list(sides)
    for first, found_in, partition in sorted(e for b in buckets for e in b["examples"])[:EXAMPLES]:
        tasks, keys = sides[titles[found_in[0]]].tasks(
            "fetch", partial(_fetch, columns, first), names
        )
        row = run(tasks, [keys[partition]])[0]
        report.row_examples.append({"row": row, "sides": [titles[side] for side in found_in]})


def _common_columns(sides: Mapping[str, Source], report: AuditReport) -> list[Hashable]:
    # A stored index without a name only numbers the rows, and would make them all differ.
    each = [
        [name for name in source.stored_columns if not _UNNAMED_INDEX.fullmatch(str(name))]
        for source in sides.values()
    ]
    common = [name for name in each[0] if all(name in others for others in each)]
    if not common:
        raise SplitError("The sides have no column in common, so their rows cannot be compared.")
    if odd := list(dict.fromkeys(name for names in each for name in names if name not in common)):
        report.warnings.append(f"Rows were compared without {listed(odd)}, which some sides lack.")
    return common


def _is_single_float(sides: Mapping[str, Source], name: Hashable) -> bool:
    """Tell whether a side has the column in 32 bits, and refuse types that never match."""
    kinds = {
        side: source.declared.field(str(name)).type
        for side, source in sides.items()
        if str(name) in source.declared.names
    }
    families = {_family(kind): side for side, kind in kinds.items()}
    families.pop(None, None)
    if len(families) > 1:
        found = " but ".join(f"{family} in {side}" for family, side in families.items())
        raise SplitError(f"Column {name!r} is {found}, so no rows could match. Give it one type.")
    return pa.float32() in kinds.values()


def _family(kind: pa.DataType) -> str | None:
    if pa.types.is_dictionary(kind):
        return None  # Dask may not know the categories yet.
    kind = canonical(pa.nulls(0, kind)).type
    if kind == pa.large_string():
        return "text"
    if pa.types.is_temporal(kind):
        return "times"
    return "numbers" if pa.types.is_integer(kind) or pa.types.is_floating(kind) else None


def _cells(block: Block, columns: dict[Hashable, bool]) -> Keys:
    values = ((block.hashable(name), single) for name, single in columns.items())
    return [canonical(v.cast(pa.float32(), safe=False)) if single else v for v, single in values]


def _hash_partition(
    columns: dict[Hashable, bool], side: int, blocks: Iterable[Block], partition: int
) -> list[pd.DataFrame]:
    def frame(first: Any, second: Any) -> pd.DataFrame:
        location = {"side": np.int32(side), "partition": np.int32(partition)}
        return pd.DataFrame({"first": first, "second": second, **location})

    frames = [frame(*np.zeros((2, 0), np.uint64))]
    for block in blocks:
        values = _cells(block, columns)
        frames.append(frame(hash_rows(values, 0), hash_rows(values, 1)))
    return frames


def _inspect_bucket(hashes: pd.DataFrame, n_sides: int) -> pd.Series:
    repeated = hashes[hashes["first"].duplicated(keep=False).to_numpy()]
    per_side = repeated.sort_values([*_HASHES, "side", "partition"]).drop_duplicates(
        [*_HASHES, "side"]
    )
    shared = per_side[per_side.duplicated(_HASHES, keep=False).to_numpy()]
    examples = [
        (int(first), rows["side"].tolist(), int(rows["partition"].iloc[0]))
        for (first, _), rows in shared.head(EXAMPLES * n_sides).groupby(_HASHES)
    ]
    bucket = {
        "rows": np.bincount(hashes["side"], minlength=n_sides),
        "shared": len(shared.drop_duplicates(_HASHES)),
        "examples": examples[:EXAMPLES],
    }
    return pd.Series([bucket], dtype=object)


def _fetch(
    columns: dict[Hashable, bool], wanted: int, blocks: Iterable[Block], partition: int
) -> dict[str, Any]:
    for block in blocks:
        values = _cells(block, columns)
        for row in np.flatnonzero(hash_rows(values, 0) == np.uint64(wanted)):
            return {
                str(n): plain(v[int(row)].as_py()) for n, v in zip(columns, values, strict=True)
            }
    return {}

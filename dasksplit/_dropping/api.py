"""The public `drop_shared`, and the variant that the command line uses to write its result."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd

from dasksplit._audit.request import AuditRequest, Columns
from dasksplit._base.errors import SplitError, listed
from dasksplit._columns.blocks import PandasBlock
from dasksplit._columns.key import input_columns
from dasksplit._dropping.matching import KEPT, dropping_rule
from dasksplit._engine.running import Broadcast
from dasksplit._engine.source import Source
from dasksplit._frames.source import FrameSource
from dasksplit._output.plain import check_plain_output, write_plain
from dasksplit._plan.applying import AppliedToDask
from dasksplit._plan.local_tables import applied_locally
from dasksplit._plan.renaming import On
from dasksplit._rules.rule import Rule
from dasksplit._sources.tables import (
    Table,
    as_frame,
    as_source,
    is_in_memory,
    is_lazy_frame,
    opened,
    require_table,
)
from dasksplit._storage.paths import FsPath, PathLike, StorageOptions


def drop_shared(
    train: Table,
    test: Table,
    *,
    groups: Columns = None,
    on: On = None,
    ignore: Columns = None,
    exact_keys: bool = False,
) -> Any:
    """Return `train` without the rows whose key is also in `test`.

    The call reads the keys of `test`, and keeps them in memory. For whole rows and for near copies,
    it reads `train` too.

    Parameters
    ----------
    train, test : table
        Any tables, which need not be of the same kind.
    groups : str, list of str or key, optional
        The key: columns, `linked` columns or `text`. A row with a null key is kept. Without a key,
        the rows that `audit` calls identical are dropped.
    on : str, list of str or dict, optional
        What `test` calls the key's columns, or a dict from their names in `train` to those in
        `test`.
    ignore : str or list of str, optional
        Columns to leave out when whole rows are compared, such as a row id.
    exact_keys : bool, default False
        Whether keys that differ only in letter case or surrounding spaces are different.

    Returns
    -------
    table
        The same kind of table as `train`, which is lazy unless that is in memory. A path or a
        `Dataset` gives a Dask frame.

    Examples
    --------
    >>> import pandas as pd
    >>> import dasksplit as ds
    >>> pages = pd.DataFrame({"body": ["Quiz: what is the capital of Peru? Lima.", "A recipe"]})
    >>> quiz = pd.DataFrame({"question": ["What is the capital of Peru?"]})
    >>> ds.drop_shared(pages, quiz, groups=ds.text("body", overlap=6), on="question")
           body
    1  A recipe
    """
    require_table(train := opened(train), "train")
    rule = _rule(as_source(train), test, groups, on, ignore, exact_keys)
    if is_in_memory(train) or is_lazy_frame(train):
        return applied_locally(train, rule, "error").fold(0)
    return AppliedToDask(as_frame(train), {}, Broadcast(rule), "error").fold(0)


def write_without_shared(
    train: Table, test: Table, out: PathLike, storage_options: StorageOptions, **options: Any
) -> dict[str, int]:
    """Write the result of `drop_shared` in the format of `train`, and count its rows."""
    source, location = as_source(train), FsPath.of(out, storage_options)
    check_plain_output([source, as_source(test)], location)
    kept, dropped = write_plain(source, _rule(source, test, **options), KEPT, location)
    return {"rows": kept + dropped, "kept": kept, "dropped": dropped}


def _rule(
    train: Source, test: Table, groups: Columns, on: On, ignore: Columns, exact_keys: bool
) -> Rule:
    require_table(test, "test")
    request = AuditRequest.of({"groups": groups, "ignore": ignore}, "drop", exact_keys)
    if on is not None:
        test = _renamed(test, input_columns(request["groups"]), on)
    return dropping_rule(train, as_source(test), request)


def _renamed(test: Table, key: list[Hashable], on: Any) -> Table:
    """Return the test table with the names that the columns have in train."""
    given = list(on) if isinstance(on, list | tuple) else [on]
    if not isinstance(on, Mapping) and len(given) != len(key):
        raise SplitError(
            f"on (--on) needs a name for each column of the key, which has "
            f"{listed(key) or 'none'}. To rename others, map their names in train to those in test."
        )
    names = dict(on) if isinstance(on, Mapping) else dict(zip(key, given, strict=True))
    frame = as_frame(test)
    source = FrameSource(frame)
    source.require(names.values())
    if fields := [name for name in names.values() if name not in frame.columns]:
        wanted = [*frame.columns, *fields]
        frame = frame.map_partitions(_with_fields, wanted, meta=source.meta_of(wanted))
    replaced = [name for name in names if name in frame.columns and name not in names.values()]
    return frame.drop(columns=replaced).rename(columns={old: new for new, old in names.items()})


def _with_fields(rows: pd.DataFrame, names: list[Hashable]) -> pd.DataFrame:
    return PandasBlock(rows, rows).select(names)

"""The public `drop_shared` and `drop_unseen`, and how the command line writes their results."""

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
    require_table(test, "test")
    return _kept(train, _rule(as_source(train), test, groups, on, ignore, exact_keys))


def drop_unseen(test: Table, train: Table, *, groups: Columns, on: On = None) -> Any:
    """Return `test` without the rows whose key is not in `train`.

    Use it for a model that can score only the users or items that it was trained on. The call reads
    the keys of `train`, and keeps them in memory.

    Parameters
    ----------
    test, train : table
        Any tables, which need not be of the same kind.
    groups : str, list of str or key
        The key. A list of columns is one combined key. With `crossed`, or `linked` with
        ``same_ids=True``, every id of a row must be in `train`.
        Keys must be spelled exactly alike, and a row with a null key is dropped.
    on : str, list of str or dict, optional
        What `train` calls the key's columns, or a dict from their names in `test` to those in
        `train`.

    Returns
    -------
    table
        The same kind of table as `test`, which is lazy unless that is in memory. A path or a
        `Dataset` gives a Dask frame.

    Examples
    --------
    >>> import pandas as pd
    >>> import dasksplit as ds
    >>> train, test = pd.DataFrame({"item": ["a", "b"]}), pd.DataFrame({"item": ["b", "c"]})
    >>> ds.drop_unseen(test, train, groups="item")
      item
    0    b
    """
    require_table(test := opened(test), "test")
    require_table(train, "train")
    return _kept(test, _rule(as_source(test), train, groups, on, keeps_shared=True))


def _kept(table: Table, rule: Rule) -> Any:
    if is_in_memory(table) or is_lazy_frame(table):
        return applied_locally(table, rule, "error").fold(0)
    return AppliedToDask(as_frame(table), {}, Broadcast(rule), "error").fold(0)


def write_kept(
    table: Table, other: Table, out: PathLike, storage_options: StorageOptions, **options: Any
) -> dict[str, int]:
    """Write the result of `drop_shared` or `drop_unseen` in the table's format, and count rows."""
    source, location = as_source(table), FsPath.of(out, storage_options)
    check_plain_output([source, as_source(other)], location)
    kept, dropped = write_plain(source, _rule(source, other, **options), KEPT, location)
    return {"rows": kept + dropped, "kept": kept, "dropped": dropped}


def _rule(
    source: Source,
    other: Table,
    groups: Columns,
    on: On,
    ignore: Columns = None,
    exact_keys: bool = True,
    keeps_shared: bool = False,
) -> Rule:
    request = AuditRequest.of({"groups": groups, "ignore": ignore}, "drop", exact_keys)
    if keeps_shared and not request["groups"]:
        raise SplitError("Name the key that must be in train, with groups=... (--groups COLUMN).")
    if on is not None:
        other = _renamed(other, input_columns(request["groups"]), on)
    return dropping_rule(source, as_source(other), request, keeps_shared=keeps_shared)


def _renamed(test: Table, key: list[Hashable], on: Any) -> Table:
    """Return the other table with the names that the columns have in the filtered one."""
    given = list(on) if isinstance(on, list | tuple) else [on]
    if not isinstance(on, Mapping) and len(given) != len(key):
        raise SplitError(
            f"on (--on) needs a name for each column of the key, which has "
            f"{listed(key) or 'none'}. To rename others, give pairs of the two tables' names."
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

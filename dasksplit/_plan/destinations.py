"""The public `check_destination`, which checks an output path before any work starts."""

from __future__ import annotations

from dasksplit._base.errors import SplitError
from dasksplit._output.journal import open_for_append
from dasksplit._output.writer import check_output
from dasksplit._plan_file.archive import refuse_other_file
from dasksplit._sources.discovery.files import refuse_inside_source
from dasksplit._sources.tables import Table, as_source, is_lazy_frame, memory_source
from dasksplit._storage.paths import FsPath, PathLike, StorageOptions


def check_destination(
    data: Table,
    path: PathLike,
    *,
    plan_file: bool = False,
    overwrite: bool = False,
    append: bool = False,
    column: str = "fold",
    storage_options: StorageOptions = None,
) -> None:
    """Check that a result can be written to a path, before spending time on planning.

    Parameters
    ----------
    data : table
        The data to be split: a Dask, pandas or Polars DataFrame, a Polars LazyFrame, an Arrow
        table, a `Dataset`, or a path or URL.
    path : str or path
        The folder for `Plan.write`, or the file for `Plan.save`.
    plan_file : bool, default False
        Whether `path` is for a plan file rather than an output folder.
    overwrite : bool, default False
        Whether an earlier output or plan file at `path` may be replaced.
    append : bool, default False
        Whether `path` is an output to append to. If an earlier append was killed, this call rolls
        it back, so that `load_plan` can read the output again.
    column : str, default "fold"
        The name of the fold column, which the data must not already have.
    storage_options : dict, optional
        Passed to the filesystem of `path`.

    Raises
    ------
    SplitError
        If `path` overlaps the source, or holds anything that may not be replaced.

    Examples
    --------
    >>> import tempfile
    >>> import dasksplit as ds
    >>> import pandas as pd
    >>> df = pd.DataFrame({"user": [1, 1, 1, 2, 2, 3]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ds.check_destination(df, f"{folder}/folds")  # Raises if the path cannot be used.
    ...     ds.GroupKFold(2).plan(df, groups="user").write(df, f"{folder}/folds")
    """
    source = memory_source(data) if is_lazy_frame(data) else as_source(data)
    destination = FsPath.of(path, storage_options)
    if append:
        refuse_inside_source(source.locations(), destination, "output")
        open_for_append(destination)
        return
    if not plan_file:
        check_output(source, destination, column, overwrite)
        return
    refuse_inside_source(source.locations(), destination, "plan")
    if destination.exists():
        if not overwrite:
            raise SplitError(
                f"{destination} already exists. Pass overwrite=True (--overwrite) to replace it."
            )
        refuse_other_file(destination)

"""Check where a result is to go before the work starts."""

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
    """Refuse a bad place for a result now, and not after a long time of planning.

    Parameters
    ----------
    data : Dataset or dask.dataframe.DataFrame
        What is to be split.
    path : str or path
        The folder for `Plan.write`, or the file for `Plan.save`.
    plan_file : bool, default False
        Whether `path` is for a plan file.
    append : bool, default False
        Whether `path` is an output to append to. An earlier append that was killed is undone, so
        that `load_plan` reads the output again.
    overwrite, column, storage_options
        As in `Plan.write`.

    Raises
    ------
    SplitError
        If `path` overlaps the source, or holds anything that may not be replaced.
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

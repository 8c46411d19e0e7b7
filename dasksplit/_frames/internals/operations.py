"""Classify Dask's operations by how they affect rows, row order and partitions.

Operations are identified by the exact name of their expression class. Nothing is assumed about an
operation that is not listed here, such as one from a later version of Dask.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from dask.task_spec import Task
from fsspec.core import OpenFile
from fsspec.implementations.arrow import ArrowFSWrapper

from dasksplit._storage.paths import FsPath


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These operations keep every row, in order and with its index.
ROW_WISE = _names("""
    Abs Add AddPrefix AddPrefixSeries AddSuffix AddSuffixSeries And Apply ArrowStringConversion
    AsType AsUnknown Assign Between CaseWhen Categorize ClearDivisions Clip ColumnsSetter
    CombineFrame CombineSeries Div Drop EQ EQFrame EQSeries Eval Fillna FloorDiv FunctionMap
    FunctionMapIndex GE GEFrame GESeries GT GTFrame GTSeries GetDummies Index Invert IsNa Isin LE
    LEFrame LESeries LT LTFrame LTSeries Map Mask MethodOperator Mod Mul NE NEFrame NESeries
    NUniqueColumns Neg NotNull Or Pos Pow Projection PropertyMap PropertyMapIndex RenameAxis
    RenameFrame RenameSeries Replace Round SetDivisions SplitMap Sqrt Sub ToDatetime ToFrame
    ToFrameIndex ToNumeric ToPandasBackend ToSeriesIndex ToTimedelta UFuncElemwise VarColumns Where
    XOr _DeepCopy
""")
PARQUET = _names("ReadParquetFSSpec ReadParquetPyarrowFS")
SORTS = _names("SetIndex SortValues")
# These operations always give their rows in the order of the underlying data.
_STEADY = (ROW_WISE | PARQUET) | _names("""
    AssignIndex Concat DropnaFrame DropnaSeries Filter FromArray FromPandas FromPandasDivisions
    Literal Partitions Query Repartition RepartitionFreq ResetIndex ToTimestamp
""")
_TOTALS = _names("All Any Count Len Max Mean Min Prod Size Sum Var")
# These move rows, but give the same set of them however the input is partitioned.
_REARRANGING = SORTS | _names("JoinRecursive Merge RearrangeByColumn SetIndexBlockwise")
# These give the same result whenever their input has the same partitions, in the same order.
_REPEATABLE = (_STEADY | _TOTALS | _REARRANGING) | _names("""
    AssignAlign BFill CombineFirst CumMax CumMin CumProd CumSum Diff DropDuplicates ExplodeFrame
    ExplodeSeries FFill FillnaAlign FillnaCheck FilterAlign First GroupByCumcount GroupByCumsum
    GroupByShift GroupbyAggregation Head Last LocElement LocList LocSlice LocUnknown MaskAlign
    Median MethodOperatorAlign NFirst NLargest NLast NSmallest NUnique OpAlignPartitions
    RollingMax RollingMean RollingMin RollingStd RollingSum Sample SemiMerge SeriesQuantile Shift
    Split SplitTake Std Tail Timeseries Unique ValueCounts WhereAlign
""")
# The names that users know these operations by, for messages.
_CALLS = {
    "FromDelayed": "from_delayed",
    "FromMap": "from_map",
    "FromMapProjectable": "from_map",
    "MapOverlap": "map_overlap",
    "MapPartitions": "map_partitions",
    "Split": "random_split",
}


def kind(node: Any) -> str:
    """Return the class name of a Dask operation.

    An operation from another library gets its full module path, because it may reuse one of Dask's
    names. Our own expression classes give their name in `stands_for`.
    """
    cls = type(node)
    if cls.__module__.startswith("dask.dataframe."):
        return str(cls.__name__)
    return str(getattr(cls, "stands_for", f"{cls.__module__}.{cls.__name__}"))


def call_name(node: Any) -> str:
    """Return the operation's name as a message should show it."""
    return _CALLS.get(kind(node), kind(node).lower())


def recipe_of(node: Any) -> Any:
    """Return the recipe of a `Derived` leaf, or None for any other node."""
    return node.recipe if kind(node) == "Derived" else None


def has(expr: Any, kinds: Iterable[str]) -> bool:
    """Tell whether an expression contains any of these operations."""
    return not {kind(node) for node in expr.walk()}.isdisjoint(kinds)


def _is_constant(node: Any) -> bool:
    """Tell whether a node is a scalar total, or the list that `isin` wraps in a delayed object."""
    if kind(node) == "_DelayedExpr":
        return str(node.obj.key).startswith("delayed-")
    return kind(node) in _TOTALS and not node.ndim


def calls_a_function(node: Any) -> bool:
    """Tell whether an operation calls a user's function on each row or value."""
    return kind(node) == "Apply" or (kind(node) == "Map" and callable(node.operand("arg")))


def _filters_by_a_function(node: Any) -> bool:
    if kind(node) not in ("Filter", "Query", "DropnaFrame", "DropnaSeries"):
        return False
    return any(map(calls_a_function, getattr(node, "predicate", node).walk()))


def _reads_with(node: Any, package: str) -> bool:
    """Tell whether a node is a `from_map` whose reader function comes from this package."""
    if kind(node) != "FromMapProjectable":
        return False
    reader = getattr(node.func, "func", node.func)
    return str(getattr(reader, "__module__", "")).startswith(f"{package}.")


def _is_stored(node: Any) -> bool:
    """Tell whether a node is a persisted frame, or reads files with Dask's CSV reader or ours."""
    if kind(node) == "FromGraph":
        return not any(isinstance(part, Task | tuple) for part in node.operand("layer").values())
    return _reads_with(node, "dask.dataframe") or _reads_with(node, "dasksplit")


def is_reader(node: Any) -> bool:
    """Tell whether an operation reads files or a pandas frame."""
    from_files = _reads_with(node, "dask.dataframe") or _reads_with(node, "dasksplit")
    return from_files or kind(node) in PARQUET | {"FromPandas", "FromPandasDivisions"}


def reads_one_partition(node: Any) -> bool:
    """Tell whether each partition needs only one stored partition, and no user's function."""
    is_local = kind(node) in ROW_WISE | {"Concat", "DropnaFrame", "Filter", "Query", "ResetIndex"}
    return is_reader(node) or (is_local and not calls_a_function(node))


def files_of(node: Any) -> list[FsPath]:
    """Return the files that a node reads, if it is one of Dask's Parquet or text readers."""
    if kind(node) == "ReadParquetFSSpec":
        return [FsPath(node._dataset_info["fs"], path) for path in node._dataset_info["ds"].files]
    if kind(node) == "ReadParquetPyarrowFS":
        fs = ArrowFSWrapper(node.fs)
        return [FsPath(fs, file.path) for file in node._dataset_info["all_files"]]
    if _reads_with(node, "dask.dataframe"):
        given = (arg for block in node.iterables[0] for arg in getattr(block, "args", ()))
        opened = (getattr(arg, "value", arg) for arg in given)
        return [FsPath(each.fs, each.path) for each in opened if isinstance(each, OpenFile)]
    return []


def is_steady(node: Any) -> bool:
    """Tell whether rows come out in the order of the data, so that positions need no check."""
    if recipe := recipe_of(node):
        return bool(recipe.steady)
    if kind(node) in _STEADY:
        return not _filters_by_a_function(node)
    return _is_constant(node) or _reads_with(node, "dasksplit")


def ignores_layout(node: Any) -> bool:
    """Tell whether rows and order are the same whichever files are fused or columns are read."""
    match kind(node):
        case "Partitions" | "RepartitionFreq":
            return False
        case "Repartition":
            return node.operand("new_partitions") is not None and not node.frame.known_divisions
        case "Concat":
            return not node.axis and not node.interleave_partitions
        case "Index" | "ResetIndex" if kind(node) == "Index" or not node.drop:
            # These number the rows anew in each fused partition.
            return not has(node.frame, ["ResetIndex", "ReadParquetPyarrowFS"])
    return kind(node) == "Derived" or is_steady(node) or _is_stored(node)


def only_rearranges(node: Any) -> bool:
    """Tell whether the set of rows is the same whichever files are fused or columns are read."""
    if kind(node) == "Merge" and (node.left_index or node.right_index):
        return False
    if kind(node) == "Index" or (kind(node) == "ResetIndex" and not node.drop):
        return ignores_layout(node) and not has(node, ["Merge"])
    if kind(node) == "Repartition":
        return not cuts_by_size(node)
    return kind(node) in _REARRANGING or ignores_layout(node)


def cuts_by_size(node: Any) -> bool:
    """Tell whether a node is ``repartition(partition_size=...)``.

    That operation measures the partitions that Dask has fused, and loses rows if it is then given
    different ones.
    """
    return kind(node) == "Repartition" and node.operand("partition_size") is not None


def first_unknown(expr: Any) -> str | None:
    """Name an operation that may give other rows, or another order, each time that it runs."""
    # A function of each row matters only where its values may choose or move rows.
    harmless = all(map(ignores_layout, expr.walk()))
    for node in expr.walk():
        if recipe := recipe_of(node):
            if recipe.unknown:
                return str(recipe.unknown)
        elif not (kind(node) in _REPEATABLE or _is_stored(node) or _is_constant(node)) or (
            calls_a_function(node) and not harmless
        ):
            return call_name(node)
    return None


def draws_rows(node: Any) -> bool:
    """Tell whether an operation samples rows by their position in a partition."""
    return kind(node) == "Split" or (kind(node) == "Sample" and (node.frac != 1 or node.replace))

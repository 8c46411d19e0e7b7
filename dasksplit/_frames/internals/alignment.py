"""Keep values on the right rows when a fold or prediction column is added to another frame.

Dask aligns two frames by their index, but the default index of a Parquet frame restarts in every
file. So this module pairs the rows by position where that is safe, and raises where aligning by
index could give a wrong result.
"""

from __future__ import annotations

import copy
from collections.abc import Hashable
from numbers import Integral
from typing import Any

from dask.dataframe.dask_expr._collection import new_collection
from dask.dataframe.dask_expr._expr import Assign, Expr, MaybeAlignPartitions, Projection

from dasksplit._base.errors import SplitError
from dasksplit._frames.internals import operations as ops
from dasksplit._frames.internals.leaves import Derived
from dasksplit._frames.internals.lineage import origin, origins, passes_through, same_rows
from dasksplit._frames.internals.pinning import Pinned, pin_on, twin

# After these operations, rows are identified by a key that the user chose, and no longer by the
# index of their source.
_REKEYING = {"Merge", "SetIndex", "SetIndexBlockwise"}
# These operations use their second input as a lookup table, so they do not pair rows.
_LOOKUPS = {"Isin", "Map", "MapAlign", "MapIndexAlign", "SemiMerge"}


def with_columns(frame: Any, columns: dict[Hashable, Any]) -> Any:
    """Add columns that have the same rows as the frame. Their names need not be strings."""
    if not columns:
        return frame
    joined = Assign(frame.expr, *(x for name, each in columns.items() for x in (name, each.expr)))
    # The frame and the new columns share an input. Dask could narrow that input separately for each
    # of them, and so sort or fuse it in two different ways. Dask also fails to narrow a frame twice
    # after `categorize`, or after its column labels were replaced. In these cases, pin the shared
    # input.
    fragile = ops.has(joined, ["Categorize", "ColumnsSetter"])
    if all(map(ops.ignores_layout, joined.walk())) and not fragile:
        return new_collection(joined)
    below = list(same_rows(joined))[1:]
    shared = next((node for node in below if passes_through(joined, node)), None)
    if shared is not None and ops.recipe_of(shared) is None:
        joined = joined.substitute(shared, twin(Pinned(shared)))
    return new_collection(joined)


class RowWise(Derived):
    """A leaf that has a value for each row of its source, such as a fold or a prediction."""

    def __getitem__(self, key: Any) -> Any:
        is_column = self.ndim == 2 and isinstance(key, str | Integral)
        return _Column(self, key) if is_column else super().__getitem__(key)

    def _simplify_up(self, parent: Any, dependents: Any) -> Any:
        if not self._filtered:
            _refuse_pairing_by_index(self, dependents)
            if _can_pair(parent):
                return _pair_by_position(parent)
        return super()._simplify_up(parent, dependents)


class _Column(Projection):
    """One column of a `RowWise` leaf. It is paired with the source just as the leaf is."""

    stands_for = "Projection"

    def _simplify_up(self, parent: Any, dependents: Any) -> Any:
        if _can_pair(parent):
            return _pair_by_position(parent)
        return super()._simplify_up(parent, dependents)


def _is_leaf(node: Any) -> bool:
    """Tell whether a node is a `RowWise` leaf that still has all its partitions."""
    return isinstance(node, RowWise) and not node._filtered


def leaf_of(node: Any) -> Any:
    """Return the `RowWise` leaf if the node is one or is a column of one, and otherwise None."""
    node = node.frame if isinstance(node, _Column) else node
    return node if _is_leaf(node) else None


def _leaves(expr: Any) -> list[Any]:
    return [node for node in expr.walk() if _is_leaf(node)]


def _paired(node: Any) -> list[Any]:
    """Return the inputs whose rows the node pairs up, unless they are already pinned alike."""
    kind = ops.kind(node)
    if kind in _LOOKUPS or (kind == "Concat" and not node.axis):
        return []
    if kind == "Merge":
        return [node.left, node.right] if node.left_index and node.right_index else []
    if isinstance(node, MaybeAlignPartitions):
        return node.args if len(node.args) > 1 else []
    parts = [part for part in node.dependencies() if part.ndim]
    if len(parts) < 2:
        return []
    # An input of one partition is given whole to each partition of the others.
    if kind != "Concat" and max(part.npartitions for part in parts) > 1:
        parts = [part for part in parts if part.npartitions > 1]
    pinned = [ops.has(part, ["Derived"]) for part in parts]
    return parts if any(pinned) and not all(pinned) else []


def _have_one_source(parts: list[Any]) -> bool:
    return len({node._name for p in parts for node in origins(p, through_derived=True)}) == 1


def _keep_all_rows(parts: list[Any]) -> bool:
    """Tell whether the inputs come from one source, and none of them may drop rows."""
    leaves = [node for p in parts for node in same_rows(p, through_derived=True) if _is_leaf(node)]
    return _have_one_source(parts) and not any(leaf.recipe.may_drop for leaf in leaves)


def _can_pair(node: Any) -> bool:
    """Tell whether `_pair_by_position` can rewrite this node."""
    parts = [] if ops.kind(node) == "Merge" else _paired(node)
    return any(leaf_of(part) is not None for part in parts) and _keep_all_rows(parts)


def _pair_by_position(node: Any) -> Any:
    """Rewrite a node so that all its inputs have the same partitions and pair up row by row."""
    parts = _paired(node)
    leaves = [n for part in parts for n in same_rows(part) if _is_leaf(n)]
    pinned = leaves[0].recipe.pinned
    plain = [part for part in parts if not any(map(_is_leaf, origins(part)))]
    alike = all(leaf.recipe.pinned.token == pinned.token for leaf in leaves)
    if alike and all(passes_through(p, pinned.written) for p in plain):
        base = pinned.written
    else:
        base = origin(pinned.written)
        pinned = Pinned(base)
    changes = [] if ops.recipe_of(base) else [(base, twin(pinned))]
    for leaf in leaves:
        if not leaf.recipe.pinned.narrows and leaf.recipe.pinned.token != pinned.token:
            if leaf.recipe.is_computed:
                raise _cannot_pair()
            recipe = copy.copy(leaf.recipe)
            recipe.pinned = pin_on(recipe.pinned.written, base)
            changes.append((leaf, leaf.substitute_parameters({"recipe": recipe})))
    operands = list(node.operands)
    for old, new in changes:
        operands = [op.substitute(old, new) if isinstance(op, Expr) else op for op in operands]
    return (getattr(node, "_expr_cls", None) or type(node))(*operands)


def _refuse_pairing_by_index(leaf: RowWise, dependents: Any) -> None:
    """Raise if the leaf is combined with a frame in a way that could misalign their rows."""
    seen, pending = set(), [leaf]
    for node in pending:
        for above in (reference() for reference in dependents[node._name]):
            if not isinstance(above, Expr) or above._name in seen:
                continue
            seen.add(above._name)
            if _misaligns(above, leaf):
                raise _cannot_pair()
            if _keeps_index(above):
                pending.append(above)


def _cannot_pair() -> SplitError:
    return SplitError(
        "Dask would match this fold or prediction to the frame by an index that may repeat. For "
        "folds, work with the frame that plan.assign returns. For predictions, add them unchanged "
        "to the same frame that they were made from, as in df.assign(p=predictions), and compute "
        "from that column."
    )


def _keeps_index(node: Any) -> bool:
    """Tell whether the node's result may still have the index of its input."""
    reduces = hasattr(node, "aggregate") or hasattr(node, "reduction_chunk")
    return bool(node.ndim) and not reduces and ops.kind(node) not in _REKEYING


def _announces_other_divisions(part: Any) -> bool:
    """Tell whether an input has a sort whose divisions change when Dask fuses files.

    By then, Dask has already aligned the frames by the old divisions.
    """
    is_sort = ops.has(part, ops.SORTS) and not _leaves(part)
    return is_sort and part.optimize(fuse=False).divisions != part.divisions


def _misaligns(node: Any, leaf: RowWise) -> bool:
    """Tell whether a node could pair the leaf's values with the wrong rows.

    As a last resort, this computes whether the source's index has duplicates.
    """
    parts = _paired(node)
    if not parts or _can_pair(node):
        return False
    one_source, pinned = _have_one_source(parts), leaf.recipe.pinned
    # If every input is computed from a row-wise leaf, leave the alignment to Dask.
    if not one_source and all(map(_leaves, parts)):
        return False
    in_step = leaf.known_divisions or leaf.npartitions == 1
    if in_step and one_source and not pinned.reorders and _keep_all_rows(parts):
        return False
    if leaf.known_divisions and any(map(_announces_other_divisions, parts)):
        return True
    by_index = in_step or isinstance(node, MaybeAlignPartitions) or ops.kind(node) == "Merge"
    if not by_index or not (in_step or leaf._meta.index.name is not None):
        return True
    if pinned.memo.repeats_index is None:
        counts = new_collection(twin(pinned)).index.to_series().value_counts(dropna=False)
        pinned.memo.repeats_index = bool((counts > 1).any().compute())
    return bool(pinned.memo.repeats_index)

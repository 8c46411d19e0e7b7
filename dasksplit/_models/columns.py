"""Resolve the arguments that name columns, and keep the label out of the features."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import dask.dataframe as dd

from dasksplit._base.errors import SplitError
from dasksplit._frames.source import Attached, FrameSource, name_columns, require_frame
from dasksplit._keys.linked import Linked
from dasksplit._models.arrays import feature_names
from dasksplit._models.feeds import Columns
from dasksplit._sources.dataset import Dataset, as_frame


@dataclass(frozen=True)
class Given:
    """A frame and the arguments that name its columns, as the user gave them."""

    df: dd.DataFrame
    y: Any
    groups: Any
    columns: Columns
    keys: list[Hashable]  # The columns of the groups.
    attached: Attached

    @classmethod
    def of(
        cls,
        df: dd.DataFrame | Dataset,
        y: Any,
        features: Sequence[Hashable] | None,
        groups: Any = None,
        sample_weight: Any = None,
        no_features: Sequence[Hashable] = (),
    ) -> Given:
        """Check the arguments. `no_features` are further columns to leave out by default."""
        frame, attached = as_frame(df), Attached()
        require_frame(frame)
        label = _one_column(frame, y, "y", attached)
        weight = _one_column(frame, sample_weight, "sample_weight", attached)
        named = list(groups.columns) if isinstance(groups, Linked) else groups
        keys = name_columns(frame, named, "groups", attached)
        taken = [name for name in (label, weight, *keys) if name is not None]
        FrameSource(frame, attached).require(taken)
        if features is None:
            left_out = {*taken, *no_features, *_behind(frame, y, "y")}
            left_out |= _behind(frame, groups, "groups") | _behind(
                frame, sample_weight, "sample_weight"
            )
            features = [name for name in frame.columns if name not in left_out]
        features = feature_names(features, frame)
        if label is not None and label in features:
            raise SplitError(f"The label {label!r} is among the features. Leave it out of them.")
        return cls(frame, y, groups, Columns(features, label, weight), keys, attached)


def _one_column(frame: dd.DataFrame, given: Any, role: str, attached: Attached) -> Hashable | None:
    names = name_columns(frame, given, role, attached)
    if len(names) > 1:
        raise SplitError(f"{role} must be one column, not {len(names)}.")
    return names[0] if names else None


def _behind(frame: dd.DataFrame, given: Any, role: str) -> set[Hashable]:
    """Name the columns that an argument was computed from."""
    from dasksplit._frames.internals.derivation import columns_behind

    found: set[Hashable] = set()
    for item in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(item, dd.Series | dd.DataFrame):
            continue
        names = columns_behind(frame, item)
        if names is None and role == "y":
            raise SplitError(
                "y is computed from the whole frame, as by eval or apply, so any column may give "
                "it away. Name the features, with features=[...]."
            )
        found |= names or set()
    return found

"""Let scikit-learn's abstract classes recognise the splitters, without importing it."""

from __future__ import annotations

import sys
from typing import Any


class AsInScikitLearn:
    """An instance of scikit-learn's splitter of the same name, or else of `BaseCrossValidator`.

    Inheriting would load scikit-learn, which takes a second and may be missing, so the classes are
    registered instead. Whoever asks has loaded it, and `isinstance` reads `__class__` first.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _register(cls)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        _register(type(self))
        return type(self)


def _register(kind: type) -> None:
    selection = sys.modules.get("sklearn.model_selection")
    if not hasattr(selection, "BaseCrossValidator"):
        return
    exported = [base for base in kind.__mro__ if base.__module__.startswith("dasksplit.")]
    name = exported[0].__name__
    if name == "PredefinedSplit":
        # dask-ml would read its namesake's `unique_folds`, which for a column take the data.
        name = "BaseCrossValidator"
    if not name.startswith("_") and not name.endswith("Splitter"):
        getattr(selection, name, getattr(selection, "BaseCrossValidator")).register(kind)  # noqa: B009

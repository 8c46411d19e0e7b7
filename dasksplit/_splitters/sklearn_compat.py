"""Makes scikit-learn's base classes recognise the splitters, without importing scikit-learn.

Inheriting from those classes would import scikit-learn, which takes a second and may be missing.
So each splitter is registered as a virtual subclass, as soon as scikit-learn has been imported.
"""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

_MODULE = "sklearn.model_selection"
_waiting: list[type] = []


def register_with_sklearn(splitter: type) -> None:
    """Register a splitter with the class of the same name, or else with `BaseCrossValidator`."""
    _waiting.append(splitter)
    if hasattr(module := sys.modules.get(_MODULE), "BaseCrossValidator"):
        _register_waiting(module)
    elif _ImportWatcher not in sys.meta_path:
        sys.meta_path.insert(0, _ImportWatcher)


def _register_waiting(module: Any) -> None:
    while _waiting:
        splitter = _waiting.pop()
        name = next(c for c in splitter.__mro__ if c.__module__.startswith("dasksplit.")).__name__
        if name == "PredefinedSplit":
            # dask-ml would read the `unique_folds` of that class, which for a column need the data.
            name = "BaseCrossValidator"
        if not name.startswith("_") and not name.endswith("Splitter"):
            getattr(module, name, module.BaseCrossValidator).register(splitter)


class _ImportWatcher:
    """An import hook that waits for scikit-learn's splitters, and registers ours after them."""

    _is_searching = False

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != _MODULE or cls._is_searching:
            return None
        cls._is_searching = True  # The other finders do the work.
        try:
            spec = find_spec(name)
        finally:
            cls._is_searching = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == _MODULE:
                    _register_waiting(module)

            spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec

"""Make the splitters pass scikit-learn's `isinstance` checks, without importing scikit-learn.

Inheriting from its classes would import scikit-learn, which takes a second and may not be
installed. So each splitter is registered as a virtual subclass, as soon as something else has
imported scikit-learn.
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
    """Register the splitters that have been defined so far with scikit-learn's classes."""
    while _waiting:
        splitter = _waiting.pop()
        name = next(c for c in splitter.__mro__ if c.__module__.startswith("dasksplit.")).__name__
        if name == "PredefinedSplit":
            # dask-ml reads `unique_folds` from instances of scikit-learn's class. If the folds are
            # in a column, they are not known without the data.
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
        # Skip this hook in the nested search, so the other finders answer.
        cls._is_searching = True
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

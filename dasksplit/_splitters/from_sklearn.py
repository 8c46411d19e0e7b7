"""Convert a scikit-learn splitter to the dasksplit splitter of the same name and folds."""

from __future__ import annotations

import inspect
from typing import Any

from dasksplit._splitters import groups, kfold, leave_out, predefined, shuffle, time

_MODULES = (groups, kfold, leave_out, predefined, shuffle, time)


def from_sklearn(cv: Any) -> Any:
    """Return our splitter with the same name and arguments, or else `cv` itself."""
    theirs = type(cv)
    # A subclass may split in another way, so only scikit-learn's own classes count.
    if not theirs.__module__.startswith("sklearn.model_selection."):
        return cv
    ours = next(
        (getattr(m, theirs.__name__) for m in _MODULES if hasattr(m, theirs.__name__)), None
    )
    if ours is None:
        return cv
    # scikit-learn's repeated splitters keep some of their arguments in `cvargs`.
    arguments = {**vars(cv), **getattr(cv, "cvargs", {})}
    return ours(**{name: arguments[name] for name in inspect.signature(theirs).parameters})

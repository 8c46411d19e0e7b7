"""Prevent a deadlock between the client and a scheduler that runs in the same process."""

from __future__ import annotations

from contextlib import nullcontext

from dask.dataframe.dask_expr._expr import Expr


def unlock_divisions() -> None:
    """Cache `divisions` without a lock, as Python does from 3.12 on.

    In Python 3.11, a `cached_property` has one lock for all instances, so all frames share it. The
    client holds that lock while it computes the divisions of a sort. The scheduler of a
    `LocalCluster` needs the same lock in order to run that computation.
    """
    divisions = vars(Expr).get("divisions")
    if divisions is not None and hasattr(divisions, "lock"):
        divisions.lock = nullcontext()

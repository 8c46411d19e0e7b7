"""Keep a scheduler in the client's process from waiting for ever on the client."""

from __future__ import annotations

from contextlib import nullcontext

from dask.dataframe.dask_expr._expr import Expr


def unlock_divisions() -> None:
    """Cache `divisions` without a lock, as Python does from 3.12 on.

    In 3.11 all frames share one lock. The client holds it while it computes the divisions of a
    sort, and the scheduler of a `LocalCluster` needs it in order to run that computation.
    """
    divisions = vars(Expr).get("divisions")
    if divisions is not None and hasattr(divisions, "lock"):
        divisions.lock = nullcontext()

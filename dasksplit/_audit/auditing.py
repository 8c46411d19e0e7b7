"""The public `audit`."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

import dask.dataframe as dd

from dasksplit._audit.checks import check_classes, check_groups, check_times
from dasksplit._audit.identical import check_identical_rows
from dasksplit._audit.report import AuditReport
from dasksplit._base.errors import SplitError
from dasksplit._engine.cluster import check_versions
from dasksplit._engine.source import Source
from dasksplit._sources.dataset import Dataset, as_source


def audit(
    sides: Mapping[str, dd.DataFrame | Dataset],
    *,
    groups: Hashable | list[Hashable] | None = None,
    y: Hashable | list[Hashable] | None = None,
    time: Hashable | None = None,
) -> AuditReport:
    """Check whether the sides of a split share rows, groups or times.

    Parameters
    ----------
    sides : dict of str to dask.dataframe.DataFrame or Dataset
        Two or more frames, such as ``{"train": train, "test": test}``.
    groups : str or list of str, optional
        The key, no value of which may be on two sides.
    y : str or list of str, optional
        The label whose class shares are reported.
    time : str, optional
        The time column, whose periods may not overlap.

    Returns
    -------
    AuditReport

    Examples
    --------
    >>> a = dd.from_dict({"user": [1, 2], "x": [0.1, 0.2]}, npartitions=1)
    >>> b = dd.from_dict({"user": [2, 3], "x": [0.3, 0.4]}, npartitions=1)
    >>> report = audit({"train": a, "test": b}, groups="user")
    >>> report.ok, report.shared_groups
    (False, 1)
    """
    if not isinstance(sides, Mapping):
        raise TypeError('audit takes a dict of frames, such as {"train": train, "test": test}.')
    if len(_names(time)) > 1:
        raise SplitError("time must be one column.")
    sources = {str(name): as_source(frame) for name, frame in sides.items()}
    return audit_sources(sources, _names(groups), _names(y), next(iter(_names(time)), None))


def _names(given: Hashable | list[Hashable] | None) -> list[Hashable]:
    names = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(name, str | int) for name in names):
        raise TypeError("In audit, groups, y and time must be the names of columns.")
    return names


def audit_sources(
    sides: Mapping[str, Source], groups: list[Hashable], y: list[Hashable], time: Hashable | None
) -> AuditReport:
    """Audit frames or files."""
    if len(sides) < 2:
        raise SplitError(f"An audit compares two or more sides, and got {len(sides)}.")
    check_versions()
    for source in sides.values():
        source.require([*groups, *y, *([] if time is None else [time])])
        source.check_reachable()

    report = AuditReport()
    if groups:
        check_groups(sides, groups, report)
    if y:
        check_classes(sides, y, report)
    if time is not None:
        check_times(sides, time, report)
    check_identical_rows(sides, report)
    report.warnings += [f"{name} has no rows." for name, rows in report.rows.items() if not rows]
    return report

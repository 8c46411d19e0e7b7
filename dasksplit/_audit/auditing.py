"""The public `audit`."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

from dasksplit._audit.checks import Checks, Columns, Unchecked
from dasksplit._audit.classes import CountClasses, check_classes
from dasksplit._audit.groups import CountLinkingValues, CountValueless, check_groups, check_links
from dasksplit._audit.identical import compare_rows
from dasksplit._audit.preparing import period_finder
from dasksplit._audit.report import AuditReport
from dasksplit._audit.sides import Side, side_source
from dasksplit._audit.times import check_times
from dasksplit._base.errors import SplitError, listed, null_rows, worded
from dasksplit._base.parts import ROLES, role_of
from dasksplit._counting.aggregation import Aggregation
from dasksplit._counting.groups import CountGroups
from dasksplit._engine.cluster import check_versions
from dasksplit._engine.source import Source
from dasksplit._keys.linked import Linked
from dasksplit._rules.rule import TRAIN_TEST
from dasksplit._sources.file_source import FileSource


def audit(
    sides: Mapping[str, Side] | tuple[Side, Side] | list[Side],
    *,
    groups: Columns | Linked = None,
    y: Columns = None,
    time: Columns = None,
    within: Columns | Linked = None,
    label_end: Hashable | None = None,
    ignore: Columns = None,
    missing: str = "error",
    exact_keys: bool = False,
) -> AuditReport:
    """Check whether the sides of a split share rows, groups or times.

    Parameters
    ----------
    sides : Split, or dict of str to DataFrame or Dataset
        A pair of train and test, or two or more named sides, the earliest first. Sides called
        train, validation and test are taken in that order. A side may also be a Polars DataFrame
        or LazyFrame, or an Arrow table.
    groups : str, list of str or Linked, optional
        The key, no value of which may be on two sides. With `linked`, that holds for each column.
    y : str or list of str, optional
        The label whose class shares are reported.
    time : str or list of str, optional
        The time column, in which each side must end before the next begins. Further columns break
        ties.
    within : str, list of str or Linked, optional
        Check `time` in each group of this key: every row of an earlier side must be before every
        row of a later one. The sides as a whole may then overlap.
    label_end : str, optional
        The time at which a row's label is known. It must be before any later side begins.
    ignore : str or list of str, optional
        Columns that are left out when rows are compared, such as a row id.
    missing : {"error", "drop", "group"}, default "error"
        Whether rows with a null key, time or label end are refused, left out of that check, or
        given null as one more key. The audit reports a leak that it finds in any case.
    exact_keys : bool, default False
        Tell apart keys that differ only in letter case, outer spaces or the like.

    Returns
    -------
    AuditReport

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> a = dd.from_dict({"user": [1, 2], "x": [0.1, 0.2]}, npartitions=1)
    >>> b = dd.from_dict({"user": [2, 3], "x": [0.3, 0.4]}, npartitions=1)
    >>> report = audit({"train": a, "test": b}, groups="user")
    >>> report.ok, report.shared_groups
    (False, 1)
    """
    if isinstance(sides, tuple | list) and len(sides) == len(TRAIN_TEST):
        sides = dict(zip(TRAIN_TEST, sides, strict=True))
    if not isinstance(sides, Mapping):
        raise TypeError(
            'sides must be a Split, or a dict of frames such as {"train": train, "test": test}.'
        )
    sources = {str(name): side_source(name, side) for name, side in sides.items()}
    if len(sources) < len(sides):
        raise SplitError("Two sides have the same name as text. Rename one.")
    checks = Checks.of(groups, y, time, within, label_end, ignore, missing, exact_keys)
    return audit_sources(in_role_order(sources), checks)


def in_role_order(sides: Mapping[str, Source]) -> Mapping[str, Source]:
    """Put train before validation and test, if the names of all sides say which they are."""
    roles = {name: role_of(name) for name in sides}
    if len(sides) == 2 and "train" in roles.values():
        roles = {name: role or "test" for name, role in roles.items()}
    # Sides that share a role, as those of several windows do, are in an order of their own.
    if None in roles.values() or len(set(roles.values())) < len(roles):
        return sides
    return {name: sides[name] for name in sorted(sides, key=lambda n: ROLES.index(str(roles[n])))}


def audit_sources(sides: Mapping[str, Source], checks: Checks) -> AuditReport:
    """Audit frames or files."""
    if len(sides) < 2:
        raise SplitError(f"An audit compares two or more sides, and got {len(sides)}.")
    if (checks.within or checks.label_end) and not checks.time:
        raise SplitError("within and label_end need a time column. Pass time=... (--time COLUMN).")
    named: dict[str, Any] = checks.roles
    if isinstance(first := next(iter(sides.values())), FileSource):
        first.settle_columns()
        named = {role: list(map(first.resolve, names)) for role, names in named.items()}
    checks = replace(checks, **named)
    check_versions()
    for source in sides.values():
        source.require(checks.columns)
        source.check_reachable()

    classes = CountClasses(checks.y)
    periods = period_finder(sides, checks)
    wanted: dict[Hashable, Aggregation[Any, Any]] = {
        "groups": CountGroups(checks.groups, "group"),
        "y": classes,
        "time": periods,
        "valueless": CountValueless(Linked(tuple(checks.linked), checks.placeholders)),
        **{
            (n,): CountLinkingValues([n], "drop", ignore=checks.placeholders) for n in checks.linked
        },
    }
    wanted = {name: each for name, each in wanted.items() if each.reads()}
    report = AuditReport()
    parts, forms = compare_rows(sides, checks, list(wanted.values()), report)
    totals = dict(zip(wanted, parts, strict=True))

    of_rows, report.warnings = report.warnings, []
    unchecked: list[Unchecked] = []
    if checks.groups:
        unchecked += check_groups(totals["groups"], checks, forms, report)
    if checks.linked:
        by_column = {name: totals[name,] for name in checks.linked}
        unchecked += check_links(by_column, totals["valueless"], checks, forms, report)
    if checks.y:
        check_classes(classes, totals["y"], report)
    if checks.time:
        unchecked += check_times(sides, periods, totals["time"], checks, forms, report)
    for rows, columns, can_group in (each for each in unchecked if each.rows):
        if checks.missing != "drop" and report.ok:
            raise null_rows(rows, columns, can_group=can_group)
        report.warnings.append(
            f"{rows:,} {'row has' if rows == 1 else 'rows have'} a null in {listed(columns)}, "
            "so that check could not cover them."
        )
    report.warnings += of_rows
    report.warnings += [f"{name} has no rows." for name, rows in report.rows.items() if not rows]
    report.warnings = list(map(worded, report.warnings))
    return report

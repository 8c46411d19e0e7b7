"""Convert a plan to and from its stored form: a JSON tree, and a file for each array.

`KINDS` lists the classes and fields that a plan file may hold, apart from keys, which register
themselves in `Key.kinds`. `docs/plan-format.md` describes the file.

Stored names never change. When an attribute is renamed in the code, map the stored name to it, as
in `binner="dealer"`. A new kind or field needs a new format version, with an entry in
`migrations.py`.
"""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dasksplit._base.errors import SplitError
from dasksplit._columns.canonical import as_table
from dasksplit._columns.key import Key
from dasksplit._columns.labels import Labels
from dasksplit._columns.order import Order
from dasksplit._columns.table import KeyTable
from dasksplit._keys.cells.buffer import BufferLocator
from dasksplit._keys.crossed import CrossedLocator
from dasksplit._keys.linked.links import Links
from dasksplit._keys.linked.locator import LinkedLocator
from dasksplit._rules import dealers, locators, narrowed, over_time, positions, schemes
from dasksplit._rules.rule import Condition, Rule
from dasksplit._rules.solution import Solution


class Kind(NamedTuple):
    """A storable class, and a mapping from its stored field names to its attribute names."""

    make: type
    fields: dict[str, str]


def _kind(make: type, same: str, **renamed: str) -> Kind:
    """Build a `Kind`. `same` lists the fields that are stored under their attribute's name."""
    return Kind(make, renamed | {name: name for name in same.split()})


_POSITION_FIELDS = (
    "lengths class_rows labels classes missing origin watched watches_all fingerprints"
)
KINDS = {
    "solution": _kind(
        Solution, "rule measures sizes permutation splitter groups labels seed dropped_rows data"
    ),
    "rule": _kind(Rule, "locators conditions"),
    "condition": _kind(Condition, "scheme units"),
    "key-table": _kind(KeyTable, "keys"),
    "labels": _kind(Labels, "columns edges"),
    "by-group": _kind(locators.GroupLocator, "columns table missing dropping_labels"),
    "by-hash": _kind(locators.HashLocator, "columns salt missing"),
    "by-time": _kind(locators.TimeLocator, "columns first last zone missing"),
    "by-position": _kind(positions.PositionLocator, _POSITION_FIELDS),
    "table-bins": _kind(dealers.TableDealer, "table"),
    "quota-bins": _kind(dealers.QuotaDealer, "quotas seed"),
    "hash-bins": _kind(dealers.HashDealer, "thresholds"),
    "k-folds": _kind(schemes.KFolds, "n_folds n_repeats some_always_train", binner="dealer"),
    "samples": _kind(schemes.Samples, "n_draws", binner="dealer"),
    "parts": _kind(schemes.Parts, "names shares", binner="dealer"),
    "leave-out": _kind(schemes.LeaveOut, "n_units n_out"),
    "windows": _kind(schemes.Windows, "bounds"),
    "resamples": _kind(schemes.Resamples, "n_units n_draws seed"),
    # Since format 2.
    "links": _kind(Links, "linked tables groups"),
    "by-links": _kind(LinkedLocator, "links inner piles"),
    "by-instant": _kind(over_time.InstantLocator, "columns first last zone missing"),
    "order": _kind(Order, "columns kinds"),
    "ordered-groups": _kind(over_time.OrderedGroups, "groups order"),
    "by-cutoffs": _kind(over_time.CutoffLocator, "rows cutoffs"),
    "time-piles": _kind(over_time.TimeDealer, "starts ends"),
    "purged-spans": _kind(over_time.PurgedSpans, "starts reaches embargo_ends n_tested"),
    "new-groups": _kind(over_time.NewGroups, "starts first_periods"),
    # Since format 3.
    "by-sparse-position": _kind(positions.SparsePositionLocator, _POSITION_FIELDS),
    "by-buffer": _kind(BufferLocator, "inner"),
    "train-filtered": _kind(narrowed.TrainFiltered, "inner order"),
    "by-crossed": _kind(CrossedLocator, "columns salt missing kinds"),
    "by-number": _kind(over_time.NumberLocator, "columns first last zone missing"),
    "shuffled-items": _kind(over_time.ShuffledItems, "groups order salt kinds"),
    "agreed": _kind(narrowed.Agreed, "inner"),
}
_NAMES = {kind.make: name for name, kind in KINDS.items()}


def _stored_name(kind: type) -> str | None:
    """Return the name under which a class is stored, or None if it is not a stored kind."""
    if not issubclass(kind, Key):
        return _NAMES.get(kind)
    for name, key in Key.kinds.items():
        if key is kind:
            return name
    raise SplitError(f'The key {kind.__name__} cannot be saved. Give its class a kind="name".')


def _kind_called(name: str) -> Kind:
    """Look up a stored name in `KINDS`, and then among the registered keys."""
    if name in KINDS:
        return KINDS[name]
    if name not in Key.kinds:
        raise SplitError(
            f"The plan holds a {name!r}, which this dasksplit does not know. Upgrade dasksplit, or "
            "import the module that defines that key."
        )
    key = Key.kinds[name]
    return _kind(key, " ".join(key.stored_fields()))


def pack(value: Any, members: dict[str, bytes]) -> Any:
    """Convert a value to a JSON tree. Its arrays are added to `members`, the archive's files."""
    if name := _stored_name(type(value)):
        fields = _kind_called(name).fields.items()
        return {"kind": name, **{f: pack(getattr(value, attr), members) for f, attr in fields}}
    if isinstance(value, list | tuple):
        items = [pack(item, members) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if not isinstance(value, np.ndarray | pa.Array):
        return value.item() if isinstance(value, np.generic) else value

    content = io.BytesIO()
    if isinstance(value, np.ndarray):
        name = f"{len(members)}.npy"
        np.save(content, value, allow_pickle=False)
    else:
        name, table = f"{len(members)}.arrow", as_table([value])
        with pa.ipc.new_file(content, table.schema) as writer:
            writer.write_table(table)
    # A key with a large table may occur at several places in a plan. Store that table once.
    stored = content.getvalue()
    name = next((known for known, same in members.items() if same == stored), name)
    members[name] = stored
    return {"file": name}


def unpack(tree: Any, read: Callable[[str], bytes]) -> Any:
    """Rebuild a value from its JSON tree. `read` returns the content of an archive member."""
    if isinstance(tree, list):
        return [unpack(item, read) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if "tuple" in tree:
        return tuple(unpack(tree["tuple"], read))
    if "kind" in tree:
        make, fields = _kind_called(tree["kind"])
        return make(**{attr: unpack(tree[field], read) for field, attr in fields.items()})
    content = read(tree["file"])
    if tree["file"].endswith(".npy"):
        return np.load(io.BytesIO(content), allow_pickle=False)
    column = pa.ipc.open_file(content).read_all().column(0).combine_chunks()
    column.validate(full=True)
    return column

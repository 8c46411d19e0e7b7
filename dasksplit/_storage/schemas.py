"""Merge the schemas of tables that differ only in harmless ways."""

from __future__ import annotations

import pyarrow as pa

from dasksplit._base.errors import SplitError

# The prefix of the columns in which Arrow stores an unnamed pandas index.
UNNAMED_INDEX = "__index_level_"


class SchemaUnion:
    """Collects schemas and merges them into one.

    The schemas may differ in column order and in the width of a type. A column may also be missing
    or all null in some of them.
    """

    def __init__(self, *, integers_may_be_floats: bool = False) -> None:
        self._integers_may_be_floats = integers_may_be_floats
        self._distinct: list[tuple[pa.Schema, str]] = []
        self._of_empty: list[pa.Schema] = []

    def add(self, schema: pa.Schema, owner: str, *, has_rows: bool = True) -> None:
        """Add a table's schema. `owner` names the table in error messages."""
        if not has_rows:
            self._of_empty = self._of_empty or [schema]
        elif not any(schema.equals(known) for known, _ in self._distinct):
            self._distinct.append((schema, owner))

    def schema(self) -> pa.Schema:
        """Return a schema that holds every value. Empty tables count only if all are empty."""
        if not self._distinct:
            return self._of_empty[0]
        fields: dict[str, tuple[pa.Field, str]] = {}
        for schema, owner in self._distinct:
            for field in schema:
                known, first_owner = fields.setdefault(field.name, (field, owner))
                kind = self._common(known.type, field.type)
                if kind is None:
                    raise SplitError(
                        f"Column {field.name!r} is {field.type} in {owner}, but {known.type} in "
                        f"{first_owner}. Give it one type throughout."
                    )
                merged = known.with_type(kind).with_nullable(known.nullable or field.nullable)
                fields[field.name] = merged, owner if pa.types.is_null(known.type) else first_owner
        everywhere = set.intersection(*(set(schema.names) for schema, _ in self._distinct))
        union = [f if f.name in everywhere else f.with_nullable(True) for f, _ in fields.values()]
        # The pandas metadata describes the types, so prefer a table that already has the merged
        # types.
        fitting = [schema for schema, _ in self._distinct if set(schema) == set(union)]
        return pa.schema(union, (fitting or [self._distinct[0][0]])[0].metadata)

    def _common(self, a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
        """Return a type that holds the values of both types, or None if there is none."""
        if a == b:
            return a
        if pa.types.is_dictionary(a) != pa.types.is_dictionary(b) and pa.null() not in (a, b):
            a, b = (kind.value_type if pa.types.is_dictionary(kind) else kind for kind in (a, b))
        if pa.string_view() in (a, b):
            a, b = (pa.large_string() if kind == pa.string_view() else kind for kind in (a, b))
        # Arrow would merge these types, but users rely on the kind of value staying the same.
        if self._changes_meaning(a, b):
            return None
        try:
            schemas = [pa.schema([("column", kind)]) for kind in (a, b)]
            return pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowException:
            return None

    def _changes_meaning(self, a: pa.DataType, b: pa.DataType) -> bool:
        """Tell whether merging would mix floats or text with another kind of value."""
        if pa.null() in (a, b):
            return False
        if pa.types.is_struct(a) and pa.types.is_struct(b):
            others = {field.name: field.type for field in b}
            return any(self._changes_meaning(f.type, others.get(f.name, f.type)) for f in a)
        if a.num_fields and b.num_fields:
            return self._changes_meaning(a.field(0).type, b.field(0).type)
        is_text = [pa.types.is_string(kind) or pa.types.is_large_string(kind) for kind in (a, b)]
        if pa.types.is_floating(a) != pa.types.is_floating(b):
            return not (self._integers_may_be_floats and any(map(pa.types.is_integer, (a, b))))
        return is_text[0] != is_text[1]

"""Draw lines and tables in a terminal with Rich.

Values from the user's data are printed literally. They are never read as Rich markup.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import pandas as pd

from dasksplit._base.errors import printable

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions, RenderableType
    from rich.table import Table
    from rich.text import Text

MOST_COLUMNS = 14
_GAP = 3  # The number of character cells between two columns.


@dataclass(frozen=True)
class Screen:
    """A title followed by lines and tables. A table's index is shown as its first column."""

    title: str
    parts: Sequence[str | pd.DataFrame]
    title_style: str = "bold"

    def __rich_console__(
        self, console: Console, options: ConsoleOptions
    ) -> Iterator[RenderableType]:
        yield _text(self.title, self.title_style)
        for part in self.parts:
            if isinstance(part, str):
                yield _text(part)
                continue
            yield from _tables(part.iloc[:, :MOST_COLUMNS], options.max_width)
            if part.shape[1] > MOST_COLUMNS:
                yield _text(f"... and {part.shape[1] - MOST_COLUMNS:,} more columns")


def _text(value: Any, style: str = "") -> Text:
    from rich.text import Text

    shown = f"{value:,}" if isinstance(value, Integral) else str(value)
    return Text(printable(shown), style)


def _tables(frame: pd.DataFrame, width: int) -> Iterator[Table]:
    """Split a frame into several tables that each fit the width, so that no number is cut off."""
    first = [_text(value) for value in (frame.index.name or "", *map(str, frame.index))]
    shown = [first]
    for name, values in frame.items():
        column = [_text(value) for value in (name, *values)]
        needed = sum(max(cell.cell_len for cell in each) + _GAP for each in (*shown, column))
        if len(shown) > 1 and needed + 1 > width:
            yield _table(shown)
            shown = [first]
        shown.append(column)
    yield _table(shown)


def _table(columns: list[list[Text]]) -> Table:
    from rich import box
    from rich.table import Column, Table

    headers, *rows = zip(*columns, strict=True)
    table = Table(*(Column(h, justify="right", overflow="fold") for h in headers), box=box.ROUNDED)
    for row in rows:
        table.add_row(*row)
    return table

"""Show each pass over the data on standard error: its name, rows, rate and time left.

Nothing is shown, and tasks report nothing, unless `dasksplit.progress` is set.
"""

from __future__ import annotations

import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import Lock
from typing import TYPE_CHECKING, Any

from dasksplit._base.settings import setting
from dasksplit._columns.blocks import Block
from dasksplit._engine.tasks import Graph

if TYPE_CHECKING:
    from distributed import Client
    from rich.progress import Progress

_TOPIC = "dasksplit-progress"


class Pass:
    """One line of progress. Its steps are those that the caller announced, or else partitions."""

    def __init__(self, display: Progress | None, name: str, steps: int | None) -> None:
        self._display, self._steps = display, steps
        self._rows = self._partitions = 0
        self._lock = Lock()
        if display is not None:
            self._line = display.add_task(name, total=steps, rows="", rate="", state="Time left")

    def advance(self, steps: int = 1) -> None:
        """Count announced steps as done."""
        if self._display is not None and self._steps is not None:
            self._display.advance(self._line, steps)

    def _expect(self, partitions: int) -> None:
        self._partitions += partitions
        if self._display is not None and self._steps is None and partitions:
            # Half a step stands for merging, so that the bar is not full while work remains.
            self._display.update(self._line, total=self._partitions + 0.5)

    def _add(self, rows: int, partitions: int) -> None:
        assert self._display is not None
        with self._lock:
            self._rows += rows
            self._display.update(
                self._line,
                advance=partitions if self._steps is None else 0,
                **self._rows_and_rate(),
            )

    def _finish(self) -> None:
        if self._display is not None:
            self._display.update(
                self._line, total=1, completed=1, state="Completed", **self._rows_and_rate()
            )

    def _rows_and_rate(self) -> dict[str, Any]:
        assert self._display is not None
        seconds = self._display.tasks[0].elapsed
        if not (self._rows and seconds):
            return {}
        rate = self._rows / seconds
        short = f"{rate / 1e6:,.1f}M" if rate >= 1e6 else f"{rate:,.0f}"
        return {"rows": f"{self._rows:,} rows", "rate": f"{short}/s"}


_current: ContextVar[Pass | None] = ContextVar("dasksplit_pass", default=None)
_listening: dict[str, Pass] = {}  # By the channel on which tasks report.


@contextmanager
def named_pass(name: str, steps: int | None = None) -> Iterator[Pass]:
    """Show all that is computed inside as one line. A pass inside another joins the outer one."""
    if _current.get() is not None or not setting("progress"):
        yield Pass(None, name, steps)
        return
    with _new_display() as display:
        shown = Pass(display, name, steps)
        token = _current.set(shown)
        try:
            yield shown
        finally:
            _current.reset(token)
        shown._finish()


def activity(label: str) -> str:
    """Name a pass after a task or class: "write" is "writing", "CountRows" "counting rows"."""
    verb, *rest = re.findall("[A-Za-z][a-z]*", label)
    return " ".join([verb.removesuffix("e") + "ing", *rest]).lower()


def _new_display() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    return Progress(
        TextColumn("{task.description:<19}", markup=False),
        BarColumn(bar_width=10),
        TextColumn("{task.fields[rows]:>16}"),
        TextColumn("{task.fields[rate]:>9}", style="progress.data.speed"),
        TextColumn("{task.percentage:>4.0f}% {task.fields[state]}"),
        TimeRemainingColumn(compact=True, elapsed_when_finished=True),
        console=Console(stderr=True),
        refresh_per_second=5,
        speed_estimate_period=600,  # One partition may take minutes.
        redirect_stdout=False,
    )


@dataclass(frozen=True)
class _Reporter:
    """Reads a partition's blocks, and tells the client of each when it has been dealt with."""

    blocks: Callable[[Any], Iterable[Block]]
    name: str
    channel: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __call__(self, part: Any) -> Iterator[Block]:
        for block in self.blocks(part):
            yield block
            self._report(len(block), 0)
        self._report(0, 1)

    def _report(self, rows: int, partitions: int) -> None:
        if shown := _listening.get(self.channel):
            shown._add(rows, partitions)
            return
        from distributed import get_worker

        with suppress(ValueError):  # Not on a worker, and nobody here listens.
            get_worker().log_event(_TOPIC, (self.channel, rows, partitions))


def reporting(
    blocks: Callable[[Any], Iterable[Block]], name: str
) -> Callable[[Any], Iterable[Block]]:
    """Make a reader of partitions report its rows. Pass the result as an argument of each task."""
    return _Reporter(blocks, name) if setting("progress") else blocks


@contextmanager
def watching(graph: Graph, client: Client | None) -> Iterator[None]:
    """Show the rows that a graph reads while it is computed."""
    tasks = graph.values() if setting("progress") else ()
    found = [a for task in tasks for a in getattr(task, "args", ()) if isinstance(a, _Reporter)]
    if not found:
        yield
        return
    channels = {reporter.channel for reporter in found}
    with named_pass(found[0].name):
        shown = _current.get()
        assert shown is not None
        shown._expect(len(found))
        _listening.update(dict.fromkeys(channels, shown))
        if client is not None:
            client.subscribe_topic(_TOPIC, _receive)
        try:
            yield
        finally:
            for channel in channels:
                _listening.pop(channel, None)


def _receive(event: tuple[float, tuple[str, int, int]]) -> None:
    channel, rows, partitions = event[1]
    if shown := _listening.get(channel):
        shown._add(rows, partitions)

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
    """The progress bar of one pass over the data.

    It counts steps if the caller gave their number, and partitions otherwise. Without a display, it
    does nothing.
    """

    def __init__(self, display: Progress | None, name: str, steps: int | None) -> None:
        self._display, self._steps = display, steps
        self._rows = self._partitions = 0
        self._lock = Lock()
        if display is not None:
            self._line = display.add_task(name, total=steps, rows="", rate="", state="Time left")

    def advance(self, steps: int = 1) -> None:
        """Mark some of the caller's steps as done."""
        if self._display is not None and self._steps is not None:
            self._display.advance(self._line, steps)

    def _expect(self, partitions: int) -> None:
        self._partitions += partitions
        if self._display is not None and self._steps is None and partitions:
            # Reserve half a step for merging, so that the bar is not full while work remains.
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
_listening: dict[str, Pass] = {}  # The active passes, by the channel that their tasks report on.


@contextmanager
def named_pass(name: str, steps: int | None = None) -> Iterator[Pass]:
    """Show everything computed in this context as one progress bar.

    A nested pass has no bar of its own, and counts towards the outer one.
    """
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
    """Turn a task or class name into a pass name: "CountRows" becomes "counting rows"."""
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
    """Reads a partition's blocks, and reports each to the client once it has been processed."""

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

        with suppress(ValueError):  # Raised if this is not a worker, so nobody is listening.
            get_worker().log_event(_TOPIC, (self.channel, rows, partitions))


def reporting(
    blocks: Callable[[Any], Iterable[Block]], name: str
) -> Callable[[Any], Iterable[Block]]:
    """Wrap a partition reader so that it reports its rows.

    Pass the result as a direct argument of each task, because that is where `watching` looks for
    it.
    """
    return _Reporter(blocks, name) if setting("progress") else blocks


@contextmanager
def watching(graph: Graph, client: Client | None) -> Iterator[None]:
    """Show the progress of a graph's readers while the graph is computed."""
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

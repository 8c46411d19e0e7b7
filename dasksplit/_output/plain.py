"""Write one part of a rule as a plain folder of files, with no fold folders and no plan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from dasksplit._base.errors import SplitError
from dasksplit._engine.running import Broadcast
from dasksplit._engine.source import Source
from dasksplit._output.publishing import Publisher
from dasksplit._output.writer import WriteOptions, checked_moves, make_stager, stage
from dasksplit._rules.rule import Rule
from dasksplit._sources.discovery.files import refuse_inside_source
from dasksplit._storage.layout import is_litter, is_temporary
from dasksplit._storage.paths import FsPath


def check_plain_output(sources: Sequence[Source], out: FsPath) -> None:
    """Refuse a folder that overlaps a source or holds any file."""
    for source in sources:
        refuse_inside_source(source.locations(), out, "output")
    if out.exists() and not all(is_litter(name) or is_temporary(name) for name in out.files()):
        raise SplitError(f"{out} already holds files. Remove them, or choose a new folder.")
    Publisher.to(out, overwrite=False).check_replaceable()


def write_plain(source: Source, rule: Rule, part: str, out: FsPath) -> tuple[int, int]:
    """Write one part in the source's format. Return the numbers of written and other rows."""
    publisher = Publisher.to(out, overwrite=False)
    options = WriteOptions("fold", None, [part], "error", None, "error", "error")
    stager = replace(make_stager(rule, source, options, publisher), names_folds=False)
    with publisher.staging():
        publisher.check_visible()
        staged = stage(stager, source, Broadcast(rule))
        if not staged.receipts:
            raise SplitError(f"None of the {staged.read.total():,} rows is left to write.")
        if stager.may_need_one_schema:
            staged.receipts = stager.to_one_schema(staged.receipts)
        moves = checked_moves(publisher, source, staged)
        publisher.commit_files({name: path.rpartition("/")[2] for name, path in moves.items()})
    return sum(receipt.rows for receipt in staged.receipts), staged.unwritten.total()

"""Fits the stages that learn from one batch after another."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from dasksplit._base.errors import warn
from dasksplit._engine.progress import named_pass
from dasksplit._models.adapters.stage import BatchStage, RowOrder
from dasksplit._models.data.readers import SplitReader
from dasksplit._models.data.rows import TRAINING
from dasksplit._models.data.shuffling import Window, in_order, shuffled_rounds
from dasksplit._models.data.threads import thread_count
from dasksplit._models.training.fitters.base import Fitter, Slot, Step
from dasksplit._models.training.streaming import Batching, ModelGroupSpec, converge, stream

_BATCH_ROWS = 20_000
_LARGE_BATCH_BYTES = 2**24
# The batch size for stages that do not depend on the order of the rows.
_ROWS_IN_CACHE = 100_000
# Even small data is cut into several batches, because some estimators make only one update for each
# batch.
_FEWEST_BATCHES, _FEWEST_BATCH_ROWS = 20, 1000
# Warn about unshuffled data if more than this share of the label's variance lies between
# partitions.
_SORTED = 0.1


class BatchFitter(Fitter):
    """Streams the train rows past the models."""

    fits = BatchStage

    def fit(self, slots: list[Slot], title: str) -> None:
        self._warn_if_sorted([step for step, _ in slots if step.last])
        passes = 0
        while slots:
            self.stream_pass(slots, passes, f"{title}, pass {passes + 1}" if passes else title)
            slots, passes = self.job.unfinished(slots), passes + 1

    def stream_pass(
        self, slots: list[Slot], epoch: int, title: str, until: int | None = None
    ) -> None:
        """Give each slot one pass over its train rows.

        Slots that need the same rows in the same order share a pass. With `until`, the rows are
        kept in memory, and training goes on until that epoch or until the models converge.
        """
        passes: dict[tuple[SplitReader, RowOrder, tuple[int, ...]], list[Slot]] = defaultdict(list)
        for reader in self.job.folds.using(TRAINING):
            by_step: dict[Step, tuple[RowOrder, tuple[int, ...]]] = {}
            for step, split in slots:
                if split in reader.splits:
                    if step not in by_step:
                        by_step[step] = self._delivery(_stage(step), reader, epoch)
                    passes[(reader, *by_step[step])].append((step, split))
        sizes = [
            self.job.folds.counts[reader].rows[list(order)].sum() for reader, _, order in passes
        ]
        if passes:
            with named_pass(title, int(sum(sizes))) as shown:
                for (reader, row_order, order), sharing in passes.items():
                    windows = self._windows(reader, row_order, order, epoch)
                    groups, specs = self._model_groups(row_order, sharing)
                    if until is None:
                        learned = stream(windows, specs, self.job.tolerant, shown)
                    else:
                        seed = (
                            [self.job.options.seed, epoch]
                            if row_order is RowOrder.SHUFFLED
                            else None
                        )
                        learned = converge(windows, specs, self.job.tolerant, until, seed)
                    for group, models in zip(groups, learned, strict=True):
                        self.job.models.update(zip(group, models, strict=True))

    def _delivery(
        self, stage: BatchStage, reader: SplitReader, epoch: int
    ) -> tuple[RowOrder, tuple[int, ...]]:
        """Return how a stage gets its rows, and the partitions to load for it, in order."""
        row_order, trains = (
            stage.order_with(self.job.options.shuffle),
            self.job.folds.counts[reader].uses[:, :, TRAINING] > 0,
        )
        if row_order is RowOrder.ANY_ROWS:
            # Any rows will do, so read only the first partition in which each split has train rows.
            return row_order, tuple(np.unique(trains.argmax(axis=0)).tolist())
        order = range(len(trains))
        if row_order is not RowOrder.SHUFFLED:
            return row_order, tuple(stage.partition_order(len(order), epoch))
        return row_order, tuple(np.flatnonzero(trains.any(axis=1)).tolist())

    def _windows(
        self, reader: SplitReader, row_order: RowOrder, order: tuple[int, ...], epoch: int
    ) -> Iterator[Window]:
        lengths = self.job.folds.counts[reader].rows
        if row_order is not RowOrder.SHUFFLED:
            return in_order(reader, lengths, order)
        n_classes = 0 if self.job.folds.classes is None else len(self.job.folds.classes)
        wanted = np.where(np.isin(np.arange(len(lengths)), order), lengths, 0)
        return shuffled_rounds(reader, wanted, n_classes, [self.job.options.seed, epoch])

    def _model_groups(
        self, row_order: RowOrder, slots: list[Slot]
    ) -> tuple[list[list[Slot]], list[ModelGroupSpec]]:
        """Divide the slots into model groups, and return each group's slots and its spec."""
        alike: dict[tuple[Any, ...], list[Slot]] = defaultdict(list)
        for step, split in slots:
            stage = _stage(step)
            alike[step.before, split, stage.row_order, stage.walks_rows].append((step, split))
        # Large groups share more work, but there must be enough groups to keep all threads busy.
        wanted = math.ceil(2 * thread_count() / len(alike))
        groups = [
            each[at::wanted] for each in alike.values() for at in range(min(wanted, len(each)))
        ]
        specs = [
            ModelGroupSpec(
                [self.job.models[slot] for slot in group],
                self._batching(*group[0], row_order),
                group[0][0].last,
            )
            for group in groups
        ]
        return groups, specs

    def _batch_rows(self, step: Step, split: int) -> int:
        """Return the most rows in a shuffled batch."""
        if (chosen := self.job.options.batch_rows) is not None:
            return chosen
        # Larger batches teach a model that walks through rows the same, and each call has a cost.
        # An earlier step might make the rows much wider, so that such batches would not fit.
        if step.before is not None or not step.stage.walks_rows:
            return _BATCH_ROWS
        fitting = _LARGE_BATCH_BYTES // self.job.folds.reader_of(split, TRAINING).row_bytes
        return max(min(fitting, 10 * _BATCH_ROWS), _BATCH_ROWS)

    def _batching(self, step: Step, split: int, row_order: RowOrder) -> Batching:
        if row_order is RowOrder.SHUFFLED:
            total = int(self.job.folds.sizes[split, TRAINING])
            most = self._batch_rows(step, split)
            return Batching(
                split, min(most, max(total // _FEWEST_BATCHES, _FEWEST_BATCH_ROWS)), total, most
            )
        whole_partitions = (
            _stage(step).row_order is RowOrder.SHUFFLED or not self.job.options.shuffle
        )
        return Batching(split, None if whole_partitions else _ROWS_IN_CACHE)

    def _warn_if_sorted(self, steps: list[Step]) -> None:
        """Warn if an estimator that depends on row order gets sorted data without shuffling."""
        biased = [s for s in map(_stage, steps) if s.row_order is RowOrder.SHUFFLED]
        biased = [
            stage
            for stage in biased
            if stage.order_with(self.job.options.shuffle) is not RowOrder.SHUFFLED
        ]
        counts = [self.job.folds.counts[reader] for reader in self.job.folds.using(TRAINING)]
        if biased and any(each.sortedness > _SORTED for each in counts):
            fix = "shuffle_blocks=True" if self.job.options.shuffle else "shuffle=True"
            warn(
                f"The partitions differ in their labels, as sorted data does, and {biased[0].name} "
                f"favours the rows that it sees last. Pass {fix} to shuffle the rows."
            )


def _stage(step: Step) -> BatchStage:
    assert isinstance(step.stage, BatchStage)
    return step.stage

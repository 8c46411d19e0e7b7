"""The arguments that say how to fit, which all calls share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from dasksplit._base.settings import setting
from dasksplit._splitters.arguments import draw_seed, generator, whole_number


@dataclass(frozen=True)
class FitOptions:
    """Checked arguments."""

    epochs: int | None  # None lets each estimator have as many as it needs.
    shuffle: bool
    seed: int
    max_train_rows: int | None

    @classmethod
    def of(cls, epochs: Any, shuffle: Any, random_state: Any, max_train_rows: Any) -> FitOptions:
        """Check the arguments, and draw the seed."""
        if not isinstance(shuffle, bool):
            raise TypeError(f"shuffle must be True or False; got {shuffle!r}.")
        if max_train_rows is not None:
            max_train_rows = whole_number("max_train_rows", max_train_rows, 1)
        for name in ("batch-rows", "mix-size"):
            whole_number(f"dasksplit.{name}", setting(name), 1)
        seed = draw_seed(generator(random_state))
        epochs = None if epochs is None else whole_number("epochs", epochs, 1)
        return cls(epochs, shuffle, seed, max_train_rows)

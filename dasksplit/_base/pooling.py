"""Join small pieces of data into larger ones, because each call on a piece has a fixed cost."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Piece = TypeVar("Piece")
Joined = TypeVar("Joined")


def pool(
    pieces: Iterable[Piece],
    join: Callable[[list[Piece]], Joined],
    size_of: Callable[[Piece], int],
    limit: int,
    can_follow: Callable[[Piece, Piece], bool] = lambda first, piece: True,
) -> Iterator[Joined]:
    """Join consecutive pieces until their sizes reach `limit`.

    A pool also ends early if `can_follow` says that the next piece does not fit the pool's first
    piece. The pieces are released before the joined result is yielded, so that the data is not in
    memory twice while the caller works on it.

    >>> list(pool(["a", "bc", "def", "g"], "".join, len, 3))
    ['abc', 'def', 'g']
    """
    waiting: list[Piece] = []

    def drain() -> Joined:
        joined = join(waiting.copy())
        waiting.clear()
        return joined

    size = 0
    for piece in pieces:
        if waiting and not can_follow(waiting[0], piece):
            yield drain()
        size = size_of(piece) + (size if waiting else 0)
        waiting.append(piece)
        del piece
        if size >= limit:
            yield drain()
    if waiting:
        yield drain()

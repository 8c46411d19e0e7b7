"""Deal the rows and the columns of a table of counts to piles, so that the blocks get given shares.

A pile's block is where its rows and its columns meet. If they are independent, a block's count goes
with the square of the pile's share. So 80 to 20 starts from two thirds to one third of each. Single
rows and columns then move between piles for as long as that brings the blocks nearer.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dasksplit._base.arrays import Array, code_type, sum_by_code
from dasksplit._solvers.balance import TOLERANCE, balance

_ATTEMPTS, _MOST_MOVES = 12, 200
_CLOSE_ENOUGH = 1e-4


def crossed_piles(counts: Array, shares: Sequence[float], rng: np.random.RandomState) -> Array:
    """Return the pile of each row and of each column of a square table, in the shape (2, size)."""
    wanted, attempts = np.array(shares), []
    roots = np.sqrt(wanted) / np.sqrt(wanted).sum()
    for _ in range(_ATTEMPTS):
        # Rows and columns with no count get a pile too, for the ids of later data.
        piles = rng.choice(len(roots), (2, len(counts)), p=roots).astype(code_type(len(roots)))
        for own, totals in zip(piles, (counts.sum(axis=1), counts.sum(axis=0)), strict=True):
            own[totals > 0] = balance(totals[totals > 0, None], roots.tolist(), rng)
        for _ in range(_MOST_MOVES):
            if not (_move(counts, piles, wanted) | _move(counts.T, piles[::-1], wanted)):
                break
        kept = blocks(counts, piles, len(wanted)).diagonal()
        attempts.append((float(_error(kept, wanted)), piles))
        if attempts[-1][0] <= TOLERANCE**2:
            break
    return min(attempts, key=lambda attempt: attempt[0])[1]


def blocks(counts: Array, piles: Array, n_piles: int) -> Array:
    """Sum the table by the pile of the row and the pile of the column."""
    return sum_by_code(piles[1], sum_by_code(piles[0], counts, n_piles).T, n_piles).T


def _error(kept: Array, wanted: Array) -> Array:
    """Return the squared error of the shares along the last axis. An empty block adds 1."""
    shares = kept / np.maximum(kept.sum(axis=-1, keepdims=True), 1)
    return np.asarray((np.square(shares - wanted) + (kept == 0)).sum(axis=-1))


def _move(counts: Array, piles: Array, wanted: Array) -> bool:
    """Move the one row whose move most lowers the error, in place. Tell whether there was one."""
    (own, others), rows, n_piles = piles, np.arange(len(counts)), len(wanted)
    offers = sum_by_code(others, counts.T, n_piles).T  # What each row would add to each block.
    kept = np.bincount(own, offers[rows, own], n_piles)
    if (error := _error(kept, wanted)) <= _CLOSE_ENOUGH**2:
        return False
    without = kept - np.eye(n_piles)[own] * offers
    errors = np.stack([_error(without + offers * pile, wanted) for pile in np.eye(n_piles)], axis=1)
    row, pile = np.unravel_index(errors.argmin(), errors.shape)
    if errors[row, pile] >= error:
        return False
    own[row] = pile
    return True

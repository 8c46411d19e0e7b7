"""Newton's method, driven from outside, for a convex loss whose every evaluation is a pass.

The Hessian costs far more than the gradient, so it is kept for as long as it gives fast progress.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from dasksplit._base.arrays import Array

_GOOD_PROGRESS = 0.02  # The most that one step may leave of the distance to the least loss.
_TOLERANCE = 1e-9  # The last step gains this share of the loss, and leaves far less.
_ROUGHNESS = 100  # How far `rough_gain` may be off.
_NEAR = 1e4  # A gain within this factor of the tolerance makes the next step likely the last.
_SHORTEST_STEP = 1e-12


@dataclass(frozen=True)
class Terms:
    """A loss at one point, with its gradient and, if that was asked for, its Hessian."""

    value: float
    gradient: Array
    hessian: Array | None
    # For each entry of the gradient, the sum of the sizes of the rows' parts in it. Then the same
    # sum with each feature's size taken as 1.
    pulls: Any = 0

    @property
    def rough_gain(self) -> float:
        """An estimate, without the Hessian, of what changing one entry could still gain.

        A few huge values can dominate the Hessian, and so hide a large gain for many steps.
        """
        sizes, counts = self.pulls
        shares = np.divide(self.gradient, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
        return float(np.max(np.square(shares.clip(-1, 1)) * counts))

    def __add__(self, other: Terms) -> Terms:
        hessian = None if self.hessian is None else self.hessian + other.hessian
        return Terms(
            self.value + other.value,
            self.gradient + other.gradient,
            hessian,
            self.pulls + other.pulls,
        )


class Newton:
    """Evaluate the loss at `point`, with what the `wants_` attributes ask, and call `update`."""

    def __init__(self, start: Array, is_free: Array, floor: float, hessian: Array | None) -> None:
        """Start at a point, of which only the `is_free` entries change.

        A gain below `floor` is not worth a step. `hessian` may be an estimate.
        """
        self.point, self.hessian, self.wants_hessian = start, hessian, hessian is None
        self.steps, self.is_done, self.wants_pulls = 0, False, False
        self._is_free, self._floor = is_free, floor
        self._best, self._lowest, self._gain = start, np.inf, np.inf
        self._step, self._length = np.zeros_like(start), 1.0
        self._is_hessian_fresh = False  # Whether it was computed at the best point.

    def fall_back_on(self, point: Array, value: float) -> None:
        """Go to this point instead, should the loss at the start be above `value`."""
        self._best, self._lowest = point, value

    def update(self, terms: Terms) -> None:
        """Choose the next point, or finish."""
        self.steps += 1
        if not terms.value <= self._lowest * (1 + _TOLERANCE):
            self._retreat(terms.value)
            return
        self._is_hessian_fresh = terms.hessian is not None
        self.hessian = self.hessian if terms.hessian is None else terms.hessian
        assert self.hessian is not None
        free, self._step = self._is_free, np.zeros_like(self.point)
        self._step[free] = -_solved(self.hessian[np.ix_(free, free)], terms.gradient[free])
        gain = -float(terms.gradient @ self._step)
        enough = _TOLERANCE * terms.value + self._floor
        is_hidden = False
        if gain <= enough and self.wants_pulls:
            is_hidden = (
                replace(terms, gradient=terms.gradient * free).rough_gain > _ROUGHNESS * enough
            )
            self.is_done = not is_hidden
        self.wants_hessian = gain > _GOOD_PROGRESS * self._gain or is_hidden
        self.wants_pulls = gain <= _NEAR * enough
        self._best, self._lowest, self._gain, self._length = self.point, terms.value, gain, 1.0
        self.point = self._best + self._step

    def _retreat(self, value: float) -> None:
        """After a step that went too far, get a true Hessian, or else take a shorter step."""
        self.wants_hessian = True
        if not self._is_hessian_fresh:
            self.point, self._lowest = self._best, np.inf
            return
        # The lowest point of the parabola through what is known along this line.
        fall = self._gain * self._length
        share = fall / (2 * (value - self._lowest + fall)) if np.isfinite(value) else 0
        self._length *= min(max(share, 0.01), 0.5)
        self.is_done = self._length < _SHORTEST_STEP
        self.point = self._best + self._length * self._step

    def stop(self) -> None:
        """Give up, at the best point so far."""
        self.point, self.is_done = self._best, True


def _solved(hessian: Array, gradient: Array) -> Array:
    """Solve for a step, also if the features are collinear or have very different scales."""
    diagonal = hessian.diagonal()
    inverse = np.divide(1, np.sqrt(diagonal.clip(0)), out=diagonal * 0, where=diagonal > 0)
    scaled, damping = hessian * np.outer(inverse, inverse), 1e-12
    while True:
        try:
            factor = linalg.cho_factor(scaled + damping * np.eye(len(scaled)))
        except linalg.LinAlgError:
            damping *= 100
        else:
            return np.asarray(inverse * linalg.cho_solve(factor, inverse * gradient))

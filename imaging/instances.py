"""The objects found in one image."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Instances:
    """Objects numbered from 1, with 0 for background. An id may be absent from ``ids``.

    Attributes:
        ids: integers, with shape (slices, rows, columns).
        classes: the class index of each id; entry 0 is 0.
        confidence: of each id, from 0 to 1; entry 0 is unused.
        parents: for each id, that of the object within which it lies, or 0. None if no object lies within another.
        open_ended: for each id, whether the object may go on past the last slice on which it is known, so that its
            volume is unknown. None if all are whole.
        covered: rows of (id, slice, row, column): pixels of an object that ``ids`` gives to another that crosses it.
        likeness: how like its training images a model found this one, from 0 to 1.
    """

    ids: np.ndarray
    classes: np.ndarray
    confidence: np.ndarray
    parents: np.ndarray | None = None
    open_ended: np.ndarray | None = None
    covered: np.ndarray | None = None
    likeness: float = 1.0

    def class_map(self) -> np.ndarray:
        """The class index of every pixel."""
        return self.classes.astype(np.min_scalar_type(int(self.classes.max())))[self.ids]

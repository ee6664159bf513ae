"""Sums over each object's visible pixels, gathered a piece at a time, so a slide is measured as an image is."""

import math
from itertools import product

import numpy as np

from boxnet.imaging import Image
from boxnet.imaging.grid import Area, Read, cut, grown, place
from boxnet.outputs.geometry import MARGIN, border_lengths, by_object, convex_pixels, diameter, hull_corners, spans

SIDE = 1024  # of a piece. One of a volume has as many pixels, in whole slices.


class Measures:
    """What is known of ``count`` ids, among them 0. Lengths are in millimetres if ``is_spaced``, and else in pixels.

    Attributes:
        image: with all its channels, whichever the model saw.
        steps: the rows are the steps in space along x, y and, in a volume, the slices.
        moments: for each id, the sums of all products of two of 1, x, y and the slice.
        total: the sum of each id's values in each channel; likewise ``squares``, ``lowest`` and ``highest``.
        on_edge: whether it touches the edge of the image.
    """

    def __init__(self, image: Image, count: int) -> None:
        self.image, axes = image.unselected, 3 if image.is_volume else 2
        spacing = image.spacing[:axes] if image.spacing else (math.nan,)
        self.is_spaced = all(map(math.isfinite, spacing))
        self.steps = np.diag(spacing) if self.is_spaced else np.eye(axes)
        if self.is_spaced and image.is_volume and image.affine is not None:  # a tilted gantry shears the voxels
            self.steps = image.affine[:3, :3].T
        self.moments, self.perimeter = np.zeros((count, 4, 4)), np.zeros(count)
        self.total, self.squares = np.zeros((2, count, self.image.channels))
        self.lowest, self.highest = np.full_like(self.total, np.inf), np.full_like(self.total, -np.inf)
        self.on_edge = np.zeros(count, bool)
        self._outermost: list[np.ndarray] = []  # rows of an id and a point, which include the corners of its hull

    @classmethod
    def of(cls, image: Image, ids: np.ndarray, count: int) -> Measures:
        """Measure (slices, rows, columns) of ids."""
        measures = cls(image, count)
        if image.is_volume:
            for part in cut(range(len(ids)), SIDE**2 // ids[0].size + 1):
                own = slice(part.start, part.stop)
                measures._add(ids[own], measures.image.read()[own], (0, 0, part.start))
        else:
            for area in product(*(cut(range(length), SIDE) for length in ids.shape[1:])):
                measures.add_area(lambda at: ids[0, at[0].start : at[0].stop, at[1].start : at[1].stop], area)
        return measures

    @property
    def pixels(self) -> np.ndarray:
        """How many each id has."""
        return self.moments[:, 0, 0].astype(np.int64)

    def add_area(self, read: Read, area: tuple[range, ...]) -> None:
        """Measure one more part of a 2D image, whose ids ``read`` gives."""
        own: Area = area[0], area[1]
        window = grown(own, MARGIN, self.image.size[::-1])
        short = [(MARGIN - (a.start - w.start), MARGIN - (w.stop - a.stop)) for a, w in zip(own, window, strict=True)]
        padded = np.pad(read(window), short)
        if (ids := padded[MARGIN:-MARGIN, MARGIN:-MARGIN]).any():
            np.add.at(self.perimeter, *border_lengths(padded, np.diag(self.steps).tolist()))
            self._add(ids[None], self.image.read_window(*place(own)), (*place(own)[:2], 0))

    def _add(self, ids: np.ndarray, values: np.ndarray, origin: tuple[int, ...]) -> None:
        """All is summed by runs of one id along a row, which are far fewer than pixels."""
        changes = np.ones(ids.shape, bool)
        np.not_equal(ids[..., 1:], ids[..., :-1], out=changes[..., 1:])
        starts = np.flatnonzero(changes)
        lengths, places = np.diff(starts, append=ids.size), np.unravel_index(starts, ids.shape)
        order = np.argsort(owners := ids[places], kind="stable")
        if not len(order := order[owners[order] > 0]):
            return
        starts, lengths, owners = starts[order], lengths[order], owners[order]
        x, y, z = (along[order] + offset for along, offset in zip(places[::-1], origin, strict=True))
        numbers, firsts = np.unique(owners, return_index=True)

        middles = np.array([np.ones(len(x)), x + (lengths - 1) / 2, y, z])
        products = middles[:, None] * (middles * lengths)
        products[1, 1] += lengths * (lengths**2 - 1) / 12
        self.moments[numbers] += np.add.reduceat(products, firsts, axis=2).T

        image, last = self.image, x + lengths - 1
        on_edge = (x == 0) | (last == image.width - 1) | (y == 0) | (y == image.height - 1)
        self.on_edge[owners[on_edge | (image.is_volume & ((z == 0) | (z == image.depth - 1)))]] = True
        ends = np.stack([np.c_[owners, column, y, z] for column in (x, last)], 1).reshape(-1, 4).astype(np.int32)
        self._outermost.append(ends if image.is_volume else hull_corners(ends[:, :3]))

        inside = values.reshape(-1, image.channels).take(spans(starts, lengths), 0)
        self._add_values(numbers, inside, (lengths.cumsum() - lengths)[firsts])

    def _add_values(self, numbers: np.ndarray, values: np.ndarray, firsts: np.ndarray) -> None:
        for channel, strided in enumerate(values.T):
            at, own = (numbers, channel), np.ascontiguousarray(strided)
            self.lowest[at] = np.minimum(self.lowest[at], np.minimum.reduceat(own, firsts))
            self.highest[at] = np.maximum(self.highest[at], np.maximum.reduceat(own, firsts))
            real = own.astype(np.float64)
            self.total[at] += np.add.reduceat(real, firsts)
            self.squares[at] += np.add.reduceat(np.square(real, out=real), firsts)

    def variances(self, numbers: np.ndarray) -> np.ndarray:
        """Of these objects' pixels along their principal axes, in rising order."""
        size = len(self.steps) + 1
        means = self.moments[numbers, :size, :size] / self.moments[numbers, :1, :1]
        covariance = means[:, 1:, 1:] - means[:, 1:, :1] * means[:, :1, 1:]
        return np.linalg.eigvalsh(self.steps.T @ covariance @ self.steps).clip(0)

    def convex_pixels(self, numbers: np.ndarray) -> np.ndarray:
        """How many lie in the convex hull of each of these objects of a 2D image."""
        return convex_pixels(self._points(numbers), numbers.max() + 1)[numbers] if len(numbers) else np.zeros(0)

    def diameters(self, numbers: np.ndarray) -> np.ndarray:
        """The greatest distance between two voxels of each of these objects of a volume."""
        points = dict(by_object(self._points(numbers))) if len(numbers) else {}
        return np.array([diameter(points[number] @ self.steps) for number in numbers.tolist()])

    def _points(self, numbers: np.ndarray) -> np.ndarray:
        low, high = numbers.min(), numbers.max()
        return np.concatenate([part[(low <= part[:, 0]) & (part[:, 0] <= high)] for part in self._outermost])

"""Joining what tiles hold into the objects of a whole slide."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from skimage.measure import label

from boxnet.imaging.grid import within
from boxnet.inference.slides.tiles import Tile
from boxnet.transforms.instances import sole_neighbours

_OUTSIDE = 0  # the region round the slide


class Stitcher:
    """Takes tiles row by row, and numbers their regions: pieces of objects, and the gaps between them.

    It keeps a few numbers for each region, and the rims of one row of tiles.
    """

    def __init__(self, rim: int) -> None:
        self._rim, self._count = rim, 1
        self._classes, self._confidence, self._pixels = [np.zeros(1, np.int32)], [np.zeros(1)], [np.zeros(1, int)]
        self._parents = [np.zeros(1, np.int32)]
        self._same, self._touching = [np.zeros((2, 0), np.int32)], [np.zeros((2, 0), np.int32)]
        self._waiting: dict[tuple[int, int, int], tuple[np.ndarray, np.ndarray]] = {}

    def add(self, tile: Tile) -> np.ndarray:
        """The region of each pixel in the tile's own area."""
        inner = within(tile.area, tile.seen)
        own = tile.pieces[inner]
        gaps, count = label(own == 0, connectivity=1, return_num=True)
        local = np.where(own > 0, own, gaps + len(tile.classes) - 1).astype(np.int32)
        regions, pieces = local + self._count, np.where(tile.pieces > 0, tile.pieces + self._count, 0)
        self._parents.append(np.pad(np.where(tile.parents > 0, tile.parents + self._count, 0), (0, count)))
        self._count += len(tile.classes) + count
        self._classes.append(np.pad(tile.classes, (0, count)))
        self._confidence.append(np.pad(tile.confidence, (0, count)))
        self._pixels.append(np.bincount(own[own > 0], minlength=len(tile.classes) + count))
        for axis, (lines, rims) in enumerate([(regions, pieces), (regions.T, pieces.T)]):
            (span, seen), across = (tile.area[axis], tile.seen[axis]), tile.area[1 - axis].start
            self._touch(lines[:-1], lines[1:])
            if span.start > 0:
                line, rim = self._waiting.pop((axis, span.start, across))
                self._touch(line, lines[0])
                self._join(rim, rims[: len(rim)], span.start - seen.start, inner[1 - axis])
            else:
                self._touch(lines[0], np.full_like(lines[0], _OUTSIDE))
            if span.stop < seen.stop:
                rim = rims[span.stop - self._rim - seen.start :]
                self._waiting[axis, span.stop, across] = lines[-1].copy(), rim.copy()
            else:
                self._touch(lines[-1], np.full_like(lines[-1], _OUTSIDE))
        return regions

    def _touch(self, first: np.ndarray, second: np.ndarray) -> None:
        differ = first != second
        self._touching.append(_pairs(first[differ], second[differ])[0])

    def _join(self, before: np.ndarray, after: np.ndarray, border: int, along: slice) -> None:
        """Pieces that meet at a border are one object if, in the rim that both tiles saw, one mostly covers the other.

        Meeting is not enough: two objects may touch there, and the tiles may part them a pixel differently.
        """
        if not (before.any() and after.any()):
            return
        first, second = label(before, connectivity=1), label(after, connectivity=1)
        meeting = set(zip(first[border - 1, along].tolist(), second[border, along].tolist(), strict=True))
        both = (first > 0) & (second > 0)
        (a, b), shared = _pairs(first[both], second[both])
        covers = 2 * shared > np.minimum(np.bincount(first.ravel())[a], np.bincount(second.ravel())[b])
        covers &= np.array([pair in meeting for pair in zip(a.tolist(), b.tolist(), strict=True)], bool)
        piece_before, piece_after = np.zeros((2, first.size + 1), np.int32)
        piece_before[first], piece_after[second] = before, after
        self._same.append(np.stack([piece_before[a[covers]], piece_after[b[covers]]]))

    def objects(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The id of each region, and the class and the confidence of each id, for which its pieces vote by area."""
        classes, confidence = np.concatenate(self._classes), np.concatenate(self._confidence)
        weights = np.concatenate(self._pixels) * (classes > 0)
        groups = _groups(np.hstack(self._same), self._count)
        kept = np.bincount(groups, weights) > 0
        ids = (kept.cumsum(dtype=np.int32) * kept)[groups]
        votes = coo_array((weights, (ids, classes))).tocsr()
        mean = np.bincount(ids, weights * confidence) / np.bincount(ids, weights).clip(1)
        return ids, np.ravel(votes.argmax(axis=1)), mean

    def parents(self, ids: np.ndarray) -> np.ndarray:
        """For each id, that of the object within which it lies, or 0."""
        parents = np.zeros(ids.max() + 1, np.int32)
        np.maximum.at(parents, ids, ids[np.concatenate(self._parents)] * (ids > 0))
        return parents

    def filled(self, ids: np.ndarray) -> np.ndarray:
        """The id of each region, once background that one object encloses has joined that object."""
        pairs = np.hstack(self._touching)
        gaps = _groups(pairs[:, ~ids[pairs].any(0)], self._count)
        gap, beside = np.hstack([pairs, pairs[::-1]])
        shore = (ids[gap] == 0) & (ids[beside] > 0) & (gaps[gap] != gaps[_OUTSIDE])
        return ids + sole_neighbours(gaps[gap[shore]], ids[beside[shore]], self._count)[gaps]


def _pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct pairs, as two rows, and how often each occurs."""
    codes, counts = np.unique(first.astype(np.int64) << 32 | second, return_counts=True)
    return np.stack(np.divmod(codes, 2**32)).astype(np.int32), counts


def _groups(pairs: np.ndarray, count: int) -> np.ndarray:
    """A number for each of ``count`` regions, the same for those that ``pairs`` link."""
    links = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(count, count))
    return connected_components(links, directed=False)[1]

"""Distances between masks, in any number of dimensions. ``scale`` is the size of a pixel along each array axis."""

from functools import cached_property

import numpy as np
import scipy  # its submodules load on first use

from boxnet.scripts.evaluation.overlap import Overlap, Tally


def surface_tally(truth: np.ndarray, predicted: np.ndarray, scale: np.ndarray, tolerance: float) -> Tally:
    """Dice, HD95 and surface Dice of two boolean masks, as one case; two empty masks are no case."""
    surfaces = [np.argwhere(_edges(mask)) * scale for mask in (truth, predicted)]
    present = [len(surface) > 0 for surface in surfaces]
    if not all(present):
        return {"cases": any(present), "dice": 0, "hd95": any(present) * _diagonal(truth, scale), "surface_dice": 0}
    gaps = [scipy.spatial.KDTree(to, leafsize=32).query(points)[0] for points, to in (surfaces, surfaces[::-1])]
    return {
        "cases": 1,
        "dice": 2 * np.count_nonzero(truth & predicted) / (np.count_nonzero(truth) + np.count_nonzero(predicted)),
        "hd95": max(float(np.percentile(gap, 95)) for gap in gaps),
        "surface_dice": float(np.mean(np.concatenate(gaps) <= tolerance * (1 + 1e-6))),  # spacings are often float32
    }


def hausdorff_tally(truth: np.ndarray, predicted: np.ndarray, overlap: Overlap, scale: np.ndarray) -> Tally:
    """The area-weighted sums behind GlaS's object Hausdorff, for two arrays of ids."""
    if not (len(overlap.true_area) and len(overlap.predicted_area)):
        worst = _diagonal(truth, scale)
        sums = [worst * overlap.true_area.sum(), worst * overlap.predicted_area.sum()]
    else:
        true, made = _Objects(truth, scale), _Objects(predicted, scale)
        sums = [_weighted_hausdorff(true, made, overlap), _weighted_hausdorff(made, true, overlap.flipped())]
    return {"true_hausdorff": float(sums[0]), "predicted_hausdorff": float(sums[1])}


def _diagonal(mask: np.ndarray, scale: np.ndarray) -> float:
    """The distance to something that is not there: longer than any within the image."""
    return float(np.linalg.norm(mask.shape * scale))


def _edges(ids: np.ndarray) -> np.ndarray:
    """The pixels of objects that share a face with something else, or with the image's border."""
    edges = np.zeros(ids.shape, bool)
    for axis in range(ids.ndim):
        values, marks = np.moveaxis(ids, axis, 0), np.moveaxis(edges, axis, 0)
        differs = values[1:] != values[:-1]
        marks[1:] |= differs
        marks[:-1] |= differs
        marks[[0, -1]] = True
    return edges & (ids != 0)


class _Objects:
    """The pixels of each object in a mask, numbered as in ``Overlap``."""

    def __init__(self, ids: np.ndarray, scale: np.ndarray) -> None:
        self.shape, self.flat, self.scale = ids.shape, ids.ravel(), scale
        self.pixels = self._by_object(ids != 0)
        self.edges = [self._points(pixels) for pixels in self._by_object(_edges(ids))]
        self.boxes = np.array([(*edge.min(0), *edge.max(0)) for edge in self.edges])
        self._reaches: dict[tuple[int, int], float] = {}

    def _by_object(self, chosen: np.ndarray) -> list[np.ndarray]:
        pixels = np.flatnonzero(chosen)
        pixels = pixels[np.argsort(self.flat[pixels], kind="stable")]
        ids = self.flat[pixels]
        return np.split(pixels, np.flatnonzero(ids[1:] != ids[:-1]) + 1)

    def _points(self, pixels: np.ndarray) -> np.ndarray:
        return np.column_stack(np.unravel_index(pixels, self.shape)) * self.scale

    @cached_property
    def _box_tree(self) -> scipy.spatial.KDTree:
        return scipy.spatial.KDTree(self.boxes)

    def _reach(self, n: int, other: _Objects, m: int) -> float:
        """How far object ``n`` reaches from ``other``'s object ``m``. A point outside that is nearest to its edge."""
        if (n, m) not in self._reaches:
            pixels = self.pixels[n]
            outside = self._points(pixels[other.flat[pixels] != other.flat[other.pixels[m][0]]])
            reach = scipy.spatial.distance.directed_hausdorff(outside, other.edges[m])[0] if len(outside) else 0.0
            self._reaches[n, m] = reach
        return self._reaches[n, m]

    def hausdorff(self, n: int, other: _Objects, m: int) -> float:
        """The Hausdorff distance over all pixels of both objects."""
        return max(self._reach(n, other, m), other._reach(m, self, n))

    def least_hausdorff(self, n: int, other: _Objects) -> float:
        """The distance to the nearest of ``other``. None is nearer than the sides of the two bounding boxes are."""
        box, tree = self.boxes[n], other._box_tree
        least = self.hausdorff(n, other, tree.query(box, p=np.inf)[1])
        near = tree.query_ball_point(box, least, p=np.inf)
        for bound, m in sorted(zip(np.abs(other.boxes[near] - box).max(1), near, strict=True)):
            if bound < least:
                least = min(least, self.hausdorff(n, other, m))
        return least


def _weighted_hausdorff(objects: _Objects, others: _Objects, overlap: Overlap) -> float:
    pairs = overlap.best(overlap.shared)
    partners = dict(zip(overlap.true[pairs].tolist(), overlap.predicted[pairs].tolist(), strict=True))
    return sum(
        area * (objects.hausdorff(n, others, partners[n]) if n in partners else objects.least_hausdorff(n, others))
        for n, area in enumerate(overlap.true_area)
    )

"""Predicted objects that lie within others. A mask gives a pixel to the inner one, which leaves the outer a ring."""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy


def parents_on_slice(
    pieces: np.ndarray, names: Sequence[str], owners: Sequence[int], parents: np.ndarray | None
) -> dict[int, int]:
    """For each piece on a slice that lies within one of another class, that piece.

    Args:
        pieces: the slice's numbered pieces.
        names: the label of each piece.
        owners: the id of each piece's object.
        parents: as in ``Instances``. Without them, a piece lies in the one whose hull holds most of it.
    """
    if len(set(names[1:])) < 2:
        return {}
    areas = np.bincount(pieces.ravel(), minlength=len(names))
    present = [n for n in np.argsort(areas).tolist() if n and areas[n]]
    if parents is not None:
        largest = {owners[n]: n for n in present}
        return {n: largest[parents[owners[n]]] for n in present if parents[owners[n]] in largest}
    return _within_hulls(pieces, names, areas)


def wholes(
    label: str, shared: Mapping[int, int], areas: np.ndarray, names: Sequence[str], parents: Mapping[int, int]
) -> dict[int, list[int]]:
    """The predicted objects to compare with one clicked object of ``label``, each with the pieces that make it whole.

    ``shared`` counts each piece's pixels within the clicked outline. A piece of another class that is mostly there
    joins the object of ``label`` in which it lies.
    """
    members: dict[int, list[int]] = {}
    for piece, count in shared.items():
        outer, seen = piece, set()
        while names[outer] != label and outer in parents and outer not in seen and 2 * count > areas[piece]:
            seen.add(outer)
            outer = parents[outer]
        outer = outer if names[outer] == label else piece
        members.setdefault(outer, [outer]).extend([piece] if piece != outer else [])
    return members


def _within_hulls(pieces: np.ndarray, names: Sequence[str], areas: np.ndarray) -> dict[int, int]:
    import cv2

    holders: list[tuple[int, int, int]] = []
    for outer, window in enumerate(scipy.ndimage.find_objects(pieces), 1):
        if window:
            hull = (pieces[window] == outer).astype(np.uint8)
            cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(hull)), (1,))
            inner, counts = np.unique(pieces[window][hull > 0], return_counts=True)
            holders += [
                (int(counts.sum()), n, outer)
                for n, count in zip(inner.tolist(), counts, strict=True)
                if n and names[n] != names[outer] and 2 * count > areas[n] and counts.sum() > areas[n]
            ]
    return {n: outer for _, n, outer in sorted(holders, reverse=True)}  # the smallest hull comes last, and stays

"""The spines that a person would have clicked on a long object, in a plane or in space."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.ndimage import distance_transform_edt, label
from skimage.graph import MCP_Geometric

from boxnet.annotations.tube import Tube

POINTS = 5  # on a spine, unless the spline through them strays from the middle
MOST_POINTS = 40
STRAY = 0.7  # radii
BRANCH = 3.0  # radii by which a part must reach beyond the spines so far to get one of its own
MOST_BRANCHES = 200


def spines(mask: np.ndarray, origin: np.ndarray) -> Iterator[dict[str, Any]]:
    """The "spine" and "edge" of each branch of each piece of a 2D or 3D mask, whose first pixel is at ``origin``."""
    pieces, count = label(np.pad(mask, 1), np.ones((3,) * mask.ndim))
    for number in range(1, count + 1):
        piece = pieces == number
        depth, nearest = distance_transform_edt(piece, return_indices=True)
        for path in _branches(piece, depth):
            middle = path[len(path) // 2]
            outwards = nearest[(slice(None), *middle)] - middle
            edge = middle + outwards * (1 - 0.5 / np.linalg.norm(outwards))
            spine = _clicked(path, float(depth[tuple(middle)])) if len(path) > 1 else path + 0.25 * _ends(outwards)
            yield {"spine": spine[:, ::-1] - 1 + origin, "edge": edge[None, ::-1] - 1 + origin}


def _ends(outwards: np.ndarray) -> np.ndarray:
    """Two steps across ``outwards``, which give a lone pixel a direction."""
    return np.roll(outwards, 1) * np.array([[-1], [1]])


def _branches(piece: np.ndarray, depth: np.ndarray) -> Iterator[np.ndarray]:
    """Paths along the middle: the longest from tip to tip, and then from those so far to the furthest tip left."""
    even, central = np.where(piece, 1.0, np.inf), np.where(piece, 1 / (depth**2 + 1e-9), np.inf)

    def furthest(starts: np.ndarray) -> tuple[tuple[Any, ...], float]:
        reach = np.where(piece, MCP_Geometric(even).find_costs(starts)[0], -1)
        return np.unravel_index(reach.argmax(), piece.shape), float(reach.max())

    tree = np.array([furthest(np.argwhere(depth == depth.max())[:1])[0]])
    for count in range(MOST_BRANCHES):
        tip, reach = furthest(tree)
        routes = MCP_Geometric(central)
        routes.find_costs(tree, [tip])
        path = np.array(routes.traceback(tip))
        if count and reach < BRANCH * depth[tuple(path.T)].max():
            return
        tree = np.r_[tree, path]
        yield path


def _clicked(path: np.ndarray, radius: float) -> np.ndarray:
    """Evenly spaced points of a path, as few as will do."""
    for count in range(POINTS, MOST_POINTS + 1):
        points = path[np.unique(np.linspace(0, len(path) - 1, count).round().astype(int))].astype(float)
        if Tube(points, points[:0]).locate(path)[1].max() <= max(STRAY * radius, 2):
            break
    return points

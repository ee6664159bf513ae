"""The clicks that a person would have made, worked out from a mask."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal, get_args

import cv2
import numpy as np
import shapely
from pydantic import ValidationError

from boxnet.annotations.areas import one_ring
from boxnet.annotations.box import TiltedBox
from boxnet.annotations.clicks import DEFAULT_LABEL, MAX_OBJECTS, Annotation, Region, Shape, numbered_label
from boxnet.annotations.clicks_file import explain
from boxnet.annotations.contours import cut_out, trace
from boxnet.annotations.solid import NORMALS
from boxnet.errors import BoxNetError
from boxnet.imaging import Instances, Mask

type Kind = Literal["six", "four", "box", "tilted-box", "polygon", "edge", "spine", "solid", "solid-slice"]

DIRECTION_SPAN = 0.12  # of the object's length, from its centre to each of the first two clicks
# Standard deviations of the simulated hand.
ANGLE_ERROR = np.radians(10)
CENTRE_ERROR = 0.04  # of the box's length and width
POINT_ERROR = 0.015  # of the square root of the area
POINT_ERROR_RANGE = 0.5, 2.0  # pixels
EDGE_POINTS = 2
LEAST_HOLE = 0.05  # of its object's area with the hole filled: nobody clicks a smaller one

_CLASS_LABELS = [numbered_label(number) for number in range(1, 1000)]


def annotate_mask(mask: Mask, **options: Any) -> Annotation:
    """``simulate_clicks`` for a mask file. Ids get the default label, and classes are named by their numbers.

    A slice with void pixels is complete only in regions that leave them out.
    """
    from skimage.measure import label

    path = mask.image.path
    if mask.kind == "classes" and (highest := mask.values.max()) > len(_CLASS_LABELS):
        raise BoxNetError(f"{path}: class {highest} is over the limit of {len(_CLASS_LABELS)}; try --mask-kind ids")
    if (pieces := sum(int(label(plane, connectivity=1).max()) for plane in mask.values)) > MAX_OBJECTS:
        raise BoxNetError(f"{path}: holds {pieces:,} pieces, which is over the limit of {MAX_OBJECTS:,} objects")
    try:
        labels = (mask.labels or _CLASS_LABELS) if mask.kind == "classes" else [DEFAULT_LABEL]
        annotation = simulate_clicks(mask.instances(), labels, **options)
        return annotation if mask.void is None else _without_void(annotation, mask.void)
    except ValidationError as error:
        raise BoxNetError(f"{path}: an object's {explain(error)[0]}") from None


def _without_void(annotation: Annotation, void: np.ndarray) -> Annotation:
    is_volume, has_void = len(void) > 1, void.any(axis=(1, 2))
    regions = [
        Region(slice=index if is_volume else None, polygon=one_ring(polygon).tolist())
        for index in np.flatnonzero(has_void).tolist()
        for polygon in trace(~void[index])
    ]
    return annotation.replace(complete=False, slices=np.flatnonzero(~has_void).tolist(), regions=regions)


def simulate_clicks(
    instances: Instances, labels: Sequence[str], *, noise: bool = False, seed: int = 0, kind: Kind = "six"
) -> Annotation:
    """Annotate every object of a mask. An object in several pieces, or on several slices, becomes a group.

    Args:
        instances: the objects. Class ``k`` is named ``labels[k - 1]``.
        noise: add a hand's error to the direction, the centre and the extreme points. Polygons stay exact.
        kind: six clicks, four upright extreme points, an upright box, a box along the major axis, or the outline.
            Or six clicks and the two edge points that their outline misses most; or spines, with an edge point each.
            In a volume also a solid's six extreme points, alone or with six clicks on one cross-section.
    """
    if kind not in get_args(Kind.__value__):
        raise BoxNetError(f"unknown kind of annotation {kind!r}; choose from {', '.join(get_args(Kind.__value__))}")
    depth, height, width = instances.ids.shape
    rng = np.random.default_rng(seed) if noise else None
    if kind in ("solid", "solid-slice"):
        solids = _solids(instances, labels, rng, np.random.default_rng(seed) if kind == "solid-slice" else None)
        return Annotation(size=(width, height), complete=True, objects=tuple(solids))
    size, parts = np.array([width, height]), list[tuple[int, int | None, dict[str, Any]]]()
    if kind == "spine":
        parts += [(number, None, geometry) for number, geometry in _spines(instances.ids, rng)]
    for index, number, mask, origin in () if kind == "spine" else cut_out(instances.ids):
        corner = np.array(origin)
        parts += [(number, index, geometry) for geometry in _geometries(mask, corner, size, kind, rng)]
        if kind in ("six", "four", "edge"):
            taken = instances.ids[index, corner[1] :, corner[0] :][: mask.shape[0], : mask.shape[1]] > 0
            holes = (
                geometry for hole in _holes(mask, taken) for geometry in _geometries(hole, corner, size, kind, rng)
            )
            parts += [(number, index, geometry | {"hole": True}) for geometry in holes]
    counts = Counter(number for number, _, _ in parts)
    objects = [
        Shape(
            label=labels[instances.classes[number] - 1],
            slice=index if depth > 1 else None,
            group=number if counts[number] > 1 else None,
            **geometry,
        )
        for number, index, geometry in sorted(parts, key=lambda part: part[0])
    ]
    return Annotation(size=(width, height), complete=True, objects=tuple(objects))


def _solids(
    instances: Instances, labels: Sequence[str], rng: np.random.Generator | None, chooser: np.random.Generator | None
) -> Iterator[Shape]:
    """Each object's extreme points and, with a ``chooser``, one of its larger cross-sections."""
    from scipy.ndimage import find_objects

    if len(instances.ids) == 1:
        raise BoxNetError("solids are for volumes, and this mask is 2D")
    size = np.array(instances.ids.shape[:0:-1])
    for number, window in enumerate(find_objects(instances.ids), 1):
        if window is None:
            continue
        mask, origin = instances.ids[window] == number, np.array([along.start for along in window[::-1]])
        names = {"label": labels[instances.classes[number] - 1], "group": number}
        voxels, areas = np.argwhere(mask)[:, ::-1] + origin, mask.sum((1, 2))
        extremes = np.array([_extreme(voxels, normal) for normal in NORMALS])
        if rng:
            error = np.clip(POINT_ERROR * np.sqrt(areas.max()), *POINT_ERROR_RANGE)
            extremes[:, :2] = (extremes[:, :2] + rng.normal(0, error, (6, 2))).clip(-0.5, size - 0.5)
        yield Shape(extremes=extremes.round(2).tolist(), **names)
        if chooser:
            index = int(chooser.choice(np.flatnonzero(3 * areas >= areas.max())))
            for geometry in _geometries(mask[index], origin[:2], size, "six", rng):
                yield Shape(slice=index + int(origin[2]), **names, **geometry)


def _geometries(
    mask: np.ndarray, origin: np.ndarray, size: np.ndarray, kind: Kind, rng: np.random.Generator | None
) -> Iterator[dict[str, Any]]:
    """The fields that describe each connected piece of ``mask``."""
    if kind == "polygon":
        for outer, *holes in trace(mask, origin):
            yield {"polygon": outer.tolist(), "holes": [hole.tolist() for hole in holes]}
        return
    count, pieces = cv2.connectedComponents(mask.astype(np.uint8))
    for piece in range(1, count):
        clicks = _six_clicks(pieces == piece, origin, size, kind in ("six", "tilted-box", "edge"), rng)
        if kind == "edge":
            yield {"clicks": clicks.tolist(), "edge": _edge_points(pieces == piece, origin, size, clicks, rng)}
        elif kind in ("six", "four"):
            yield {"clicks": clicks[0 if kind == "six" else 2 :].tolist()}
        else:
            yield {"box": TiltedBox.from_clicks(clicks).corners.round(2).tolist()}


def _holes(mask: np.ndarray, taken: np.ndarray) -> Iterator[np.ndarray]:
    """The larger holes of an object, but for those that other objects fill."""
    count, gaps, stats, _ = cv2.connectedComponentsWithStats(
        np.pad(~mask, 1, constant_values=True).view(np.uint8), connectivity=4
    )
    areas = stats[:, cv2.CC_STAT_AREA]
    for number in range(2, count):  # the first gap is the space round the object
        hole = gaps[1:-1, 1:-1] == number
        if areas[number] >= max(LEAST_HOLE * (areas.sum() - areas[1]), 4) and taken[hole].mean() < 0.5:
            yield hole


def _edge_points(
    piece: np.ndarray, origin: np.ndarray, size: np.ndarray, clicks: np.ndarray, rng: np.random.Generator | None
) -> list[list[float]]:
    """In turn, the boundary point that lies furthest from the outline so far."""
    rim = np.concatenate([polygon[0] for polygon in trace(piece, origin)])
    shape = Shape(clicks=clicks.tolist())
    for _ in range(EDGE_POINTS):
        point = rim[shapely.distance(shapely.LinearRing(shape.outline()[0]), shapely.points(rim)).argmax()]
        shape = shape.replace(edge=[*shape.edge, _shaken(point, piece.sum(), size, rng)])
    return [list(point) for point in shape.edge]


def _spines(ids: np.ndarray, rng: np.random.Generator | None) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object's id with each of its branches. In a volume they run through space."""
    from scipy.ndimage import find_objects

    from boxnet.annotations.spine_simulation import spines

    ids = ids[0] if len(ids) == 1 else ids
    size = np.array(ids.shape[::-1])
    for number, window in enumerate(find_objects(ids), 1):
        for branch in spines(ids[window] == number, np.array([a.start for a in window[::-1]])) if window else ():
            yield number, {key: _shaken(points, 0, size, rng) for key, points in branch.items()}


def _shaken(points: np.ndarray, area: float, size: np.ndarray, rng: np.random.Generator | None) -> Any:
    """Points as lists, with a hand's error on an object of some area if there is an ``rng``."""
    error = rng.normal(0, np.clip(POINT_ERROR * np.sqrt(area), *POINT_ERROR_RANGE), points.shape) if rng else 0
    return np.clip(points + error, -0.5, size - 0.5).round(2).tolist()


def _six_clicks(
    piece: np.ndarray, origin: np.ndarray, size: np.ndarray, tilted: bool, rng: np.random.Generator | None
) -> np.ndarray:
    pixels = np.argwhere(piece)[:, ::-1] + origin
    offsets = pixels - pixels.mean(0)
    (xx, xy), (_, yy) = offsets.T @ offsets
    angle = np.arctan2(2 * xy, xx - yy) / 2 + (rng.normal(0, ANGLE_ERROR) if rng else 0) if tilted else 0
    axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    extent = np.ptp(pixels @ axes.T, axis=0)
    centre = _centre(piece) + origin
    extremes = np.array([_extreme(pixels, normal) for normal in (axes[1], -axes[1], axes[0], -axes[0])])
    if rng:
        centre = np.clip(centre + rng.normal(0, CENTRE_ERROR * extent) @ axes, 0, size - 1)
    room = np.minimum(centre + 0.5, size - 0.5 - centre) / np.maximum(np.abs(axes[0]), 1e-9)
    step = min(max(DIRECTION_SPAN * extent[0], 0.5), *room) * axes[0]
    clicks = np.array([centre - step, centre + step, *extremes])
    if rng:
        shaky = clicks.copy()
        shaky[2:] += rng.normal(0, np.clip(POINT_ERROR * np.sqrt(len(pixels)), *POINT_ERROR_RANGE), (4, 2))
        shaky = np.clip(shaky, -0.5, size - 0.5).round(2)
        with suppress(ValueError):  # the image's edge may flatten the box of a very thin object
            if TiltedBox.from_clicks(shaky).size.min() > 0.5:
                return shaky
    return clicks.round(2)


def _centre(piece: np.ndarray) -> np.ndarray:
    """The centroid, or the deepest pixel of a shape that bends round its centroid."""
    centroid = np.argwhere(piece).mean(0)
    if piece[tuple(centroid.round().astype(int))]:
        return centroid[::-1]
    depth = cv2.distanceTransform(np.pad(piece, 1).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.argwhere(depth == depth.max())[0, ::-1] - 1.0


def _extreme(pixels: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Half a pixel beyond the centre of the farthest pixel along ``normal``; the middle one, on a flat side."""
    reach = pixels @ normal
    farthest = pixels[reach > reach.max() - 1e-6]
    middle = np.linalg.norm(farthest - farthest.mean(0), axis=1).argmin() if len(normal) == 3 else len(farthest) // 2
    return farthest[middle] + normal / 2

"""The geometry that several formats share."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from boxnet.annotations.box import TiltedBox
from boxnet.annotations.clicks import Shape
from boxnet.imaging.image import MAX_MASK_PIXELS

GENTLE_TURN, SHARP_TURN, REVERSAL = 60, 100, 120  # degrees
_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


def turn(points: ArrayLike, degrees: float) -> np.ndarray:
    """``points`` turned about (0, 0), clockwise on the screen."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.asarray(points, dtype=float) @ [[cos, sin], [-sin, cos]]


def rectangle(centre: ArrayLike, size: ArrayLike, degrees: float = 0.0) -> np.ndarray:
    """The corners of a rectangle that is turned clockwise about its centre."""
    return np.asarray(centre, dtype=float) + turn(_SQUARE * np.asarray(size, dtype=float), degrees)


def spanning(corners: ArrayLike, degrees: float = 0.0) -> np.ndarray:
    """``rectangle``, from two opposite corners before turning."""
    first, second = np.asarray(corners, dtype=float).reshape(2, 2)
    return rectangle((first + second) / 2, np.abs(second - first), degrees)


def unclosed(ring: np.ndarray) -> np.ndarray:
    """A ring without the repeat of its first point that some formats end on."""
    return ring[:-1] if len(ring) > 3 and (ring[0] == ring[-1]).all() else ring


def is_rectangle(ring: ArrayLike, tolerance: float = 0.01) -> bool:
    """Whether a ring is a rectangle's four corners: its diagonals are of one length and halve each other."""
    points = unclosed(np.asarray(ring, dtype=float))
    if len(points) != 4:
        return False
    a, b, c, d = points
    diagonal = np.hypot(*(a - c))
    return bool(max(np.hypot(*(a + c - b - d)), abs(diagonal - np.hypot(*(b - d)))) < tolerance * diagonal)


def could_be_clicks(shape: Shape) -> bool:
    """Whether the direction lies within the box and each side has a point near it, as is rare for other points."""
    box = shape.tilted_box
    return bool(
        box.excess(box.centre) <= 3.0
        and box.excess(shape.points).max() <= max(10.0, box.size.max() / 4)
        and touches_each_side(box, 0.25)
    )


def sharpest_turn(line: np.ndarray) -> float:
    """Of a polyline in a plane or in space, in degrees. The tremor of a freehand line does not count."""
    kept = [line[0]]
    for point in line[1:]:
        kept += [point] if np.linalg.norm(point - kept[-1]) >= 3 else []
    steps = np.diff(kept, axis=0)
    steps = steps / np.linalg.norm(steps, axis=1, keepdims=True)
    return float(np.degrees(np.arccos((steps[1:] * steps[:-1]).sum(1).clip(-1, 1).min(initial=1))))


def is_spine(line: np.ndarray) -> bool:
    """Whether a polyline runs along an object. Clicks go to and fro, so with their number it must turn more gently."""
    may_be_clicks = len(line) == 4 or not len(line) % 6
    if len(line) < 3 or sharpest_turn(line) > (SHARP_TURN if may_be_clicks else REVERSAL):
        return False
    return len(line) != 4 or line.shape[1] == 3 or sharpest_turn(line) < GENTLE_TURN or not _are_extremes(line)


def _are_extremes(points: np.ndarray) -> bool:
    return bool(np.ptp(points, axis=0).all()) and could_be_clicks(Shape(clicks=points.tolist()))


def touches_each_side(box: TiltedBox, tolerance: float) -> bool:
    """Whether each side of a clicked box has a click of its own, to within a share of the box's size."""
    gaps = np.tile(box.size / 2, 2) - ((box.extremes - box.corners.mean(0)) * box.normals).sum(1)
    return bool((gaps <= np.tile(np.maximum(1.5, box.size * tolerance), 2)).all())


def are_diameters(ends: ArrayLike) -> bool:
    """Whether the line between the first two points and that between the last two cross, at 60 degrees or more."""
    a, b, c, d = np.asarray(ends, dtype=float)
    lines = np.column_stack([b - a, c - d])
    if abs(np.linalg.det(lines)) <= np.sin(np.radians(60)) * np.hypot(*lines).prod():
        return False
    return bool((np.abs(np.linalg.solve(lines, c - a) - 0.5) < 0.5).all())


def clicks_of_diameters(ends: np.ndarray) -> np.ndarray:
    """Six clicks: two on the longer diameter, either side of its middle, and then the four ends."""
    if not are_diameters(ends):
        raise ValueError("its two diameters do not cross at about a right angle")
    start, end = max(ends.reshape(2, 2, 2), key=lambda line: np.hypot(*(line[1] - line[0])))
    return np.vstack([start + 0.4 * (end - start), start + 0.6 * (end - start), ends])


def area_of(polygons: Iterable[Sequence[np.ndarray]]) -> Any:
    """The Shapely geometry that polygons cover. Each is an outer ring and its holes."""
    import shapely

    drawn = [shapely.Polygon(outer, holes) for outer, *holes in polygons]
    return shapely.union_all(shapely.make_valid(drawn, method="structure", keep_collapsed=False))


def rings_of(area: Any) -> list[list[np.ndarray]]:
    """The inverse of ``area_of``, less slivers."""
    import shapely

    pieces = [piece for piece in shapely.get_parts(area) if piece.area > 0.01]
    return [[shapely.get_coordinates(ring)[:-1].round(3) for ring in shapely.get_rings(piece)] for piece in pieces]


def without_holes(outer: np.ndarray, holes: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Rings that together cover a polygon with holes: it is cut into strips, through every hole."""
    if not holes:
        yield outer
        return
    import shapely

    area = shapely.make_valid(shapely.Polygon(outer, holes))
    left, top, right, bottom = area.bounds
    cuts = np.unique([left, *(hole[:, 0].mean() for hole in holes), right])
    for piece in shapely.get_parts(shapely.intersection(area, shapely.box(cuts[:-1], top, cuts[1:], bottom))):
        if piece.area:
            yield np.array(piece.exterior.coords[:-1])


def from_runs(runs: ArrayLike, lines: int, length: int) -> tuple[np.ndarray, int]:
    """Decode the lengths of alternate runs of 0 and 1. Returns the lines that hold a 1, and the first one's index."""
    counts = np.array(runs, dtype=np.int64)
    if (counts < 0).any() or counts.sum(dtype=float) != lines * length:
        raise ValueError("its run lengths do not add up to the size of its mask")
    if not counts[1::2].any():
        raise ValueError("its mask is empty")
    first = int(counts[0] // length)
    counts[0] %= length
    if len(counts) % 2:
        counts[-1] %= length
    if counts.sum() > MAX_MASK_PIXELS:
        raise ValueError(f"its mask spans more than the limit of {MAX_MASK_PIXELS:,} pixels")
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(-1, length), first

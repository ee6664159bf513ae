"""What further points do to an outline, with no image: bend it through them, and make sure that each is honoured."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely

from boxnet.annotations.areas import pieces, to_area, to_rings, untangled

type Odds = Callable[[np.ndarray], np.ndarray]
"""From points (..., 2) to the log-odds that they lie in the object; nan beyond the image."""

# A bend fades along the ring over these shares of the object's size and of its own depth.
REACH_BY_SIZE, REACH_BY_DEPTH = 0.45, 0.5
DEEP = 0.22  # of the object's size: a bay of this depth has half the usual reach, since deep ones are mostly clefts
PEAKEDNESS = 1.5  # the power by which a bend fades: people click where an outline is furthest off
BIAS = 1.5  # log-odds of object at which a bay is as likely as not, since networks learn from outlines that span bays
OVERSHOOT = 1.5  # people click amid an error, so its far edge lies this many times as far off as an inside point
PINNED = 0.35  # of the object's size: nearer than this to a known point, a ring is less likely to be the wrong part
PINNED_EASE = 0.5  # how readily it bends at such a point, beside 1 more than this far from any
EASIEST_WAY = 0.05  # the cost of a way to the boundary where the image is sure of it, beside 1 where it is sure not
LONGEST = 8.0  # half-widths of a long object that count as its size
RING_POINTS = 160
CLEARANCE = 0.75  # pixels round an inside or outside point that go with it, which include its pixel's centre
ROUNDS = 4


@dataclass(frozen=True, eq=False)
class Corrections:
    """Points on an object's boundary, in it, and not in it, each as rows of (x, y)."""

    edge: np.ndarray
    inside: np.ndarray
    outside: np.ndarray

    def __bool__(self) -> bool:
        return bool(len(self.edge) or len(self.inside) or len(self.outside))

    def broken(self, rings: Sequence[np.ndarray]) -> np.ndarray:
        """The inside and outside points that lie on the wrong side of some rings."""
        area, points = to_area(rings), np.r_[self.inside, self.outside]
        return points[shapely.contains_xy(area, points) != (np.arange(len(points)) < len(self.inside))]


class Bent(NamedTuple):
    """An outline after its corrections.

    Attributes:
        points: evenly spread along it.
        shifts: how far each has moved.
        influence: of the corrections at each, from 0 to 1.
    """

    rings: list[np.ndarray]
    points: np.ndarray
    shifts: np.ndarray
    influence: np.ndarray

    def influence_at(self, points: np.ndarray) -> np.ndarray:
        """That of the nearest place on the outline."""
        return self.influence[_lengths(points[:, None] - self.points).argmin(1)]


def bend(
    rings: Sequence[np.ndarray], edge: np.ndarray, past: np.ndarray, pins: np.ndarray, odds: Odds | None = None
) -> Bent:
    """Bend rings through each ``edge`` point, and past each point of ``past``, in turn.

    Each bend ends at the known points on either side of it, so it leaves the rest of its ring where it was.

    Args:
        pins: points that the rings are known to pass through.
        odds: choose the side from which each bay or tongue comes.
    """
    outer = shapely.Polygon(rings[0])
    size = max(min(np.sqrt(outer.area), LONGEST * outer.area / max(outer.length, 1)), 1)
    spacing = outer.length / RING_POINTS
    rings = [_dense(ring, spacing) for ring in rings]
    points, owners = np.concatenate(rings), np.repeat(np.arange(len(rings)), [len(ring) for ring in rings])
    shifts, influence, pinned = np.zeros(len(points)), np.zeros(len(points)), np.zeros(len(points), bool)
    pinned[[_lengths(points - pin).argmin() for pin in pins]] = True
    for n, target in enumerate([*edge, *past]):
        freedom = _lengths(points[:, None] - points[pinned]).min(1, initial=PINNED * size) / (PINNED * size)
        effort = _lengths(points - target) / (PINNED_EASE + freedom) + 1e9 * pinned
        area = shapely.Polygon(points[owners == 0], [points[owners == k] for k in range(1, len(rings))])
        sign = 1 if shapely.contains_xy(area, *target) else -1  # a bay takes from the object, and a tongue adds
        chosen = int((effort * _resistance(target, points, sign, odds) if odds else effort).argmin())
        (own,) = np.nonzero(owners == owners[chosen])
        own = np.roll(own, own[0] - chosen)
        step = (target - points[chosen]) * (1 if n < len(edge) else OVERSHOOT)
        depth = float(_lengths(step))
        reach = REACH_BY_SIZE * size / (1 + (depth / (DEEP * size)) ** 2) + REACH_BY_DEPTH * depth
        share = _fading(points[own], pinned[own], reach)
        points[own] += share[:, None] * step
        shifts[own] += share * _lengths(step)
        influence[own] = np.maximum(influence[own], share)
        pinned[chosen] = True
    bent = to_rings(to_area([untangled(points[owners == n]) for n in range(len(rings))]))
    return Bent(bent or rings, points, shifts, influence)


def honour(rings: Sequence[np.ndarray], points: Corrections, tolerance: float, pixel: float = 1.0) -> list[np.ndarray]:
    """Rings that pass within ``tolerance`` of each edge point, hold each inside point and leave out each outside one.

    A point that is missed gets a tongue or a bay of its own, which keeps clear of the other points.
    """
    area, changed = to_area(rings), False
    if area.is_empty:
        area, changed = shapely.Point(rings[0].mean(0)).buffer(pixel), True
    wishes = [(point, 0) for point in points.edge]
    wishes += [(point, 1) for point in points.inside] + [(point, -1) for point in points.outside]
    for _ in range(ROUNDS):
        before = area
        for point, side in wishes:
            area = _honoured(area, point, side, points, tolerance, pixel)
        if area is before:
            break
        changed = True
    return to_rings(area) if changed else list(rings)


def _honoured(area: Any, point: np.ndarray, side: int, points: Corrections, tolerance: float, pixel: float) -> Any:
    """``area`` itself if it honours one point, whose ``side`` is 1 for inside, -1 for outside and 0 for edge."""
    spot = shapely.Point(point)
    depth = area.boundary.distance(spot) * (1 if area.contains(spot) else -1)
    grows = side > 0 if side else depth < 0
    opposed = np.r_[points.outside if grows else points.inside, points.edge]
    opposed = opposed[_lengths(opposed - point) > 1e-6]
    room = _lengths(opposed - point).min(initial=np.inf) / 2
    if side * depth >= 0.9 * min(CLEARANCE * pixel, room) if side else abs(depth) <= tolerance:
        return area
    mouth, clear = _way_out(area, point, opposed, pixel)
    length = float(_lengths(mouth - point))
    radius = min(max(length / 3, 1.5 * pixel), clear / 2)
    # An edge point lies at the very end of its tongue or bay.
    wanted = _topology(area)
    for width in radius * np.array([1, 0.5, 0.2, 0.05]):
        end = point if side else point + (mouth - point) * min(width / length, 1)
        way = shapely.LineString([mouth, end]).buffer(max(min(width, np.inf if side else length), 1e-3), 4)
        if side:
            way = way.union(spot.buffer(min(CLEARANCE * pixel, room)))
        trial = area.union(way) if grows else area.difference(way)
        if not trial.is_empty and (_topology(trial) <= wanted).all():
            break
    return area if trial.is_empty else trial


def _way_out(area: Any, point: np.ndarray, opposed: np.ndarray, pixel: float) -> tuple[np.ndarray, float]:
    """The nearest place on the boundary to which a line from ``point`` is clear of ``opposed``, and how clear it is."""
    edge = area.boundary
    places = shapely.get_coordinates(shapely.segmentize(edge, edge.length / RING_POINTS))
    places = np.r_[shapely.get_coordinates(shapely.shortest_line(edge, shapely.Point(point)))[:1], places]
    lines, offsets = places - point, opposed - point
    along = (lines @ offsets.T / (_lengths(lines)[:, None] ** 2 + 1e-12)).clip(0, 1)
    clear = _lengths(along[..., None] * lines[:, None] - offsets).min(1, initial=np.inf)
    enough = min(3 * pixel, 0.9 * clear.max())
    best = (_lengths(lines) + 1e9 * (clear < enough)).argmin()
    return places[best], float(clear[best])


def _topology(area: Any) -> np.ndarray:
    """How many pieces and holes it has."""
    parts = pieces(area)
    return np.array([len(parts), shapely.get_num_interior_rings(parts).sum() if parts else 0])


def _fading(ring: np.ndarray, pinned: np.ndarray, reach: float) -> np.ndarray:
    """1 at a ring's first vertex, falling to 0 on either side at ``reach`` or at the first pinned vertex."""
    ahead = np.r_[0, _lengths(np.roll(ring, -1, 0) - ring).cumsum()]
    ways = np.array([ahead[:-1], ahead[-1] - ahead[:-1]])
    limits = ways[:, pinned].min(1, initial=min(reach, ahead[-1] / 3)).clip(1e-9)
    return (1 - ways / limits[:, None]).max(0).clip(0) ** PEAKEDNESS


def _resistance(target: np.ndarray, points: np.ndarray, sign: int, odds: Odds) -> np.ndarray:
    """How much the image is against a bay (``sign`` 1) or a tongue from each of some points to ``target``."""
    along = np.linspace(0.1, 1.02, 12)[:, None, None]
    seen = odds(target + along * (points - target))
    against = 1 / (1 + np.exp(-sign * (np.nan_to_num(seen[:-1]) - BIAS).clip(-20, 20) / 2))
    return EASIEST_WAY + against.mean(0) + np.isnan(seen[-1])


def _dense(ring: np.ndarray, spacing: float) -> np.ndarray:
    return shapely.get_coordinates(shapely.segmentize(shapely.LinearRing(ring), max(spacing, 1e-3)))[:-1]


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.hypot(vectors[..., 0], vectors[..., 1])

"""From shapes to boundaries: match, lay columns, cost them, cut."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.special import softmax

from boxnet.annotations import Shape
from boxnet.graphsearch.boundary import Boundary
from boxnet.graphsearch.columns import Columns
from boxnet.graphsearch.costs import Cost
from boxnet.graphsearch.geometry import lengths, pull, smooth
from boxnet.graphsearch.matching import best_overlap, match
from boxnet.graphsearch.prior import Prior, make_priors, neighbours
from boxnet.graphsearch.scene import Scene
from boxnet.graphsearch.solver import optimal_boundary
from boxnet.graphsearch.trust import click_misfit, confidence

FORBIDDEN = 30.0  # the cost of a node that breaks a constraint
SHARPNESS = 1.5  # multiplies a column's costs before they become probabilities
SMOOTHING = 0.8  # columns: the standard deviation of the blur along the finished ring
# A click on the edge of the outermost pixel lies this far, in source pixels, outside a curve that holds that pixel's
# centre and not the next one's, averaged over directions.
PIXEL_CORNER = 0.11
LINK_REACH = 4  # nodes within which the feet of two columns on adjacent slices make them neighbours


@dataclass(frozen=True, eq=False, kw_only=True)
class Ring(Boundary):
    """A solid's boundary as one slice alone gives it, with what ``GraphSearch.surface`` needs to search it again."""

    prior: Prior
    columns: Columns
    cost: np.ndarray


@dataclass(frozen=True, kw_only=True)
class GraphSearch:
    """Finds each object's boundary.

    >>> from boxnet.graphsearch import GradientCost, paint
    >>> disc = np.hypot(*np.mgrid[-20:21, -20:21]) < 10.5
    >>> scene = Scene(disc[..., None].astype(np.float32), typical=21)
    >>> shape = Shape(clicks=[[9.5, 20], [30.5, 20], [20, 9.5], [20, 30.5]])
    >>> mask = paint(GraphSearch(cost=GradientCost())(scene, [shape]), [1], disc.shape)
    >>> bool((mask == disc).mean() > 0.98)
    True

    Attributes:
        cost: such as ``LearnedCost`` or ``GradientCost``.
        min_iou: the box IoU at which a rough mask matches a box.
        refine_unmatched: search from the outline where no rough mask matches. Otherwise that object is not refined.
        tolerance: source pixels by which a boundary may miss an extreme point, or leave the box.
        max_step: nodes by which neighbouring columns may differ.
        stiffness: the cost of each squared node of difference.
    """

    cost: Cost
    min_iou: float = 0.5
    refine_unmatched: bool = True
    tolerance: float = 1.0
    max_step: int = 3
    stiffness: float = 0.015

    def __post_init__(self) -> None:
        if not 0 <= self.min_iou <= 1:
            raise ValueError(f"min_iou is from 0 to 1, not {self.min_iou!r}")
        for name in ("tolerance", "max_step", "stiffness"):
            if getattr(self, name) < 0:
                raise ValueError(f"{name} cannot be negative: {getattr(self, name)!r}")

    def __call__(self, scene: Scene, shapes: Sequence[Shape], only: Collection[int] | None = None) -> list[Boundary]:
        """The boundary of each shape, or of those at the positions ``only``. Polygons come back as they are."""
        objects = make_priors(shapes, scene)
        near = neighbours(objects)
        wanted = range(len(objects)) if only is None else only
        starts = {n: self._start(objects[n], [objects[other] for other in near[n]]) for n in wanted}
        rings = {n: start for n, start in starts.items() if start is not None}
        found = []
        for n in wanted:
            prior, others = objects[n], [rings.get(other, objects[other].rings[0]) for other in near[n]]
            boundary = self._search(prior, rings[n], others) if n in rings else Boundary.outline(prior.shape)
            found.append(replace(boundary, misfit=click_misfit(prior, [objects[other] for other in near[n]])))
        return found

    def positions(self, cost: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Where the boundary crosses each column of any graph, in nodes.

        That is the column's mean, given its neighbours' optimal nodes. It falls between nodes and hedges between edges.
        """
        chosen = optimal_boundary(cost, pairs, self.max_step, self.stiffness)
        nodes, squared_steps = np.arange(cost.shape[1]), np.zeros(cost.shape)
        np.add.at(squared_steps, pairs, (nodes - chosen[pairs[:, ::-1], None]) ** 2.0)
        return softmax(-SHARPNESS * (cost + self.stiffness * squared_steps), axis=1) @ nodes

    def _start(self, prior: Prior, near: Sequence[Prior]) -> np.ndarray | None:
        if prior.exact:
            return None
        candidates = self.cost.candidates(prior, near)
        if prior.is_estimate:  # it need not fill its box
            return best_overlap(prior, candidates)
        ring = match(prior.box, candidates, self.min_iou)
        return prior.rings[0] if ring is None and self.refine_unmatched else ring

    def _search(self, prior: Prior, start: np.ndarray, near: Sequence[np.ndarray]) -> Boundary:
        columns = Columns.along(start, prior, near)
        cost = self.cost(prior, columns) + self._constraints(prior, columns)
        found = self._finish(prior, columns, self.positions(cost, columns.pairs))
        return Ring(**vars(found), prior=prior, columns=columns, cost=cost) if prior.is_estimate else found

    def surface(self, rings: Sequence[Ring]) -> list[Boundary]:
        """One solid's boundaries on consecutive slices, found in one cut. Columns above each other are neighbours."""
        firsts = np.cumsum([0, *(len(ring.cost) for ring in rings)])
        pairs = [ring.columns.pairs + first for ring, first in zip(rings, firsts, strict=False)]
        for n, (below, above) in enumerate(pairwise(rings)):
            pairs.append(below.columns.pairs_with(above.columns, LINK_REACH) + firsts[n : n + 2])
        positions = self.positions(np.concatenate([ring.cost for ring in rings]), np.concatenate(pairs))
        parts = zip(rings, np.split(positions, firsts[1:-1]), strict=True)
        return [self._finish(ring.prior, ring.columns, own) for ring, own in parts]

    def _finish(self, prior: Prior, columns: Columns, positions: np.ndarray) -> Boundary:
        positions = smooth(positions, SMOOTHING)
        ring = self._within_limits(prior, columns.points(positions - PIXEL_CORNER * prior.scene.pixel / prior.step))
        return Boundary([ring], confidence(prior, ring))

    def _constraints(self, prior: Prior, columns: Columns) -> np.ndarray:
        """Costs that keep a boundary short of the medial axis, in the box, and on the extreme points."""
        nodes, slack = columns.nodes, np.hypot(self.tolerance * prior.scene.pixel, 0.3 * prior.step)
        cost = FORBIDDEN * ~columns.allowed
        cost += np.minimum(0.5 * (np.maximum(prior.box.excess(nodes), 0) / slack) ** 2, FORBIDDEN)
        for point in prior.points if prior.shape.clicks or prior.is_estimate else ():
            gaps = np.where(columns.allowed, lengths(nodes - point), 1e6)
            column = gaps.min(1).argmin()
            cost[column] += FORBIDDEN * (gaps[column] > gaps[column].min() + slack)
        return cost

    def _within_limits(self, prior: Prior, ring: np.ndarray) -> np.ndarray:
        """Columns lie a few pixels apart and are smoothed, so the tolerance is enforced on the finished ring too."""
        box, tolerance = prior.box, self.tolerance * prior.scene.pixel
        ring = ring.clip(-0.5, prior.scene.size - 0.5)
        if prior.shape.clicks and box.extremes is not None:
            ring = pull(ring, box.extremes, tolerance)
        reach = 1 + 2 * tolerance / box.size
        return box.from_unit(box.to_unit(ring).clip(-reach, reach))

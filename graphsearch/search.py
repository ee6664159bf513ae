"""From shapes to boundaries: match, lay columns, cost them, cut."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise

import numpy as np
import shapely
from scipy.special import softmax

from boxnet.annotations import Shape
from boxnet.annotations.areas import to_area, to_rings, without
from boxnet.annotations.nesting import WITHIN
from boxnet.annotations.prompts import Prompt
from boxnet.graphsearch.boundary import NEARLY_EXACT, Boundary
from boxnet.graphsearch.columns import Columns
from boxnet.graphsearch.constraints import FORBIDDEN, constraint_costs, honoured, within_limits
from boxnet.graphsearch.costs import Cost
from boxnet.graphsearch.crowd import make_prior, make_priors, neighbours
from boxnet.graphsearch.geometry import smooth
from boxnet.graphsearch.matching import best_overlap, match
from boxnet.graphsearch.nesting import implications
from boxnet.graphsearch.prior import Prior
from boxnet.graphsearch.scene import Scene
from boxnet.graphsearch.solver import optimal_boundary
from boxnet.graphsearch.splicing import splice
from boxnet.graphsearch.trust import best_click, click_misfit, column_doubts, confidence
from boxnet.graphsearch.tubes import TubePrior

type Links = Sequence[tuple[int, int, np.ndarray]]

SHARPNESS = 1.5  # multiplies a column's costs before they become probabilities
SMOOTHING = 0.8  # columns: the standard deviation of the blur along the finished ring
# A click on the edge of the outermost pixel lies this far, in source pixels, outside a curve that holds that pixel's
# centre and not the next one's, averaged over directions.
PIXEL_CORNER = 0.11
LINK_REACH = 4  # nodes within which the feet of two columns on adjacent slices make them neighbours
WALL = 1.5  # source pixels of object that are left round a hole


@dataclass(frozen=True, eq=False)
class Graph:
    """One object's columns and the cost of their nodes.

    Attributes:
        before: its boundary with no corrections, which stays wherever they have no influence.
    """

    prior: Prior
    columns: Columns
    cost: np.ndarray
    before: Sequence[np.ndarray] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Found(Boundary):
    """A boundary with its graph, which can be cut again together with others.

    Attributes:
        holes: the boundaries that are cut out of it.
    """

    graph: Graph
    holes: Sequence[Boundary] = ()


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
        objects = make_priors([shape.uncorrected for shape in shapes], scene)
        near = neighbours(objects)
        wanted = range(len(objects)) if only is None else only
        around = {n: [objects[other] for other in near[n]] for n in wanted}
        starts = {n: self._start(objects[n], around[n]) for n in wanted}
        rings = {n: start for n, start in starts.items() if start is not None}
        found = []
        for n in wanted:
            others = [rings.get(other, objects[other].rings[0]) for other in near[n]]
            boundary = self._search(shapes[n], objects[n], starts[n], around[n], others)
            found.append(replace(boundary, misfit=click_misfit(objects[n], around[n])))
        return found

    def positions(self, cost: np.ndarray, pairs: np.ndarray, implied: np.ndarray | None = None) -> np.ndarray:
        """Where the boundary crosses each column of any graph, in nodes.

        That is the column's mean, given its neighbours' optimal nodes. It falls between nodes and hedges between edges.
        """
        chosen = optimal_boundary(cost, pairs, self.max_step, self.stiffness, implied)
        nodes, squared_steps = np.arange(cost.shape[1]), np.zeros(cost.shape)
        np.add.at(squared_steps, pairs, (nodes - chosen[pairs[:, ::-1], None]) ** 2.0)
        cost = cost + self.stiffness * squared_steps
        if implied is not None:
            i, k, j, m = implied.T
            np.add.at(cost, i, FORBIDDEN * ((nodes >= k[:, None]) & (chosen[j] < m)[:, None]))
            np.add.at(cost, j, FORBIDDEN * ((nodes < m[:, None]) & (chosen[i] >= k)[:, None]))
        return softmax(-SHARPNESS * cost, axis=1) @ nodes

    def surface(self, rings: Sequence[Found]) -> list[Found]:
        """One solid's boundaries on consecutive slices, found in one cut. Columns above each other are neighbours."""
        columns = [ring.graph.columns for ring in rings]
        links = [(n, n + 1, a.pairs_with(b, LINK_REACH)) for n, (a, b) in enumerate(pairwise(columns))]
        cut = self._cut_together([ring.graph for ring in rings], links)
        return [_less_holes(each, ring.holes) for each, ring in zip(cut, rings, strict=True)]

    def nested(self, outer: Boundary, inner: Sequence[Boundary], wall: float = 0.0) -> list[Boundary]:
        """A boundary and then those within it. If they cross, they are found again in one cut that forbids it.

        The inner ones keep ``wall`` short of the outer one, but for their own clicks.
        """
        room = to_area(outer.rings[:1]).buffer(-wall)
        if all(room.contains(to_area(each.rings[:1])) for each in inner):
            return [outer, *inner]
        found = [outer, *inner]
        free = {n: each for n, each in enumerate(found) if isinstance(each, Found) and not each.graph.prior.shape.spine}
        if 0 in free and len(free) > 1:
            graphs = [each.graph for each in free.values()]
            bonds = [(n, 0, implications(graph.columns, graphs[0].columns, wall)) for n, graph in enumerate(graphs)]
            for (n, old), new in zip(free.items(), self._cut_together(graphs, bonds=bonds[1:]), strict=True):
                found[n] = replace(_less_holes(new, old.holes), misfit=old.misfit)
        # Finished rings are smoothed and drawn to their clicks, so the outer one takes in whatever still sticks out.
        if 0 in free:
            within = [to_area(each.rings[:1]).buffer(wall, 2) for each in found[1:]]
            grown = to_rings(shapely.union_all([to_area(found[0].rings[:1]), *within]))[:1]
            rings = without(grown, [found[0].rings[1:]] if found[0].rings[1:] else [])
            found[0] = replace(found[0], rings=honoured(free[0].graph.prior, rings, self.tolerance))
        room = to_area(found[0].rings[:1])
        for n in free.keys() - {0}:
            rings = to_rings(to_area(found[n].rings).intersection(room)) or list(found[n].rings)
            found[n] = replace(found[n], rings=honoured(free[n].graph.prior, rings, self.tolerance))
        return found

    def _start(self, prior: Prior, near: Sequence[Prior]) -> np.ndarray | None:
        if prior.exact:
            return None
        if prior.shape.spine:
            return prior.rings[0]
        candidates = self.cost.candidates(prior, near)
        if prior.is_estimate:  # it need not fill its box
            return best_overlap(prior, candidates)
        ring = match(prior.box, candidates, self.min_iou)
        return prior.rings[0] if ring is None and self.refine_unmatched else ring

    def _search(
        self,
        shape: Shape,
        prior: Prior,
        start: np.ndarray | None,
        near: Sequence[Prior] = (),
        rings: Sequence[np.ndarray] = (),
    ) -> Boundary:
        """One object as it was first clicked, then with its corrections, and then less its holes.

        ``prior`` is that of the uncorrected shape, ``near`` are its neighbours, and ``rings`` are their starts.
        """
        if shape.is_exact or (start is None and not prior.exact):
            return Boundary.outline(shape)
        found = Boundary(prior.rings, NEARLY_EXACT) if start is None else self._alone(prior, start, rings)
        if shape is not prior.shape:
            prior = Prior(shape, prior.scene, prior.other_parts, found.rings)
            start = best_overlap(prior, self.cost.candidates(prior, near))
            found = self._alone(prior, start, rings, found.rings)
        if not (isinstance(shape, Prompt) and shape.cutouts):
            return found
        plain = [make_prior(hole.uncorrected, prior.scene.inverse) for hole in shape.cutouts]
        holes = [self._search(hole, own, self._start(own, ())) for hole, own in zip(shape.cutouts, plain, strict=True)]
        # A hole that was clicked across the object's edge is a notch, and stays one.
        enclosed = np.array([_lies_within(own.rings, prior.rings) for own in plain])
        found, *within = self.nested(found, list(compress(holes, enclosed)), WALL * prior.scene.pixel)
        return _less_holes(found, [*within, *compress(holes, ~enclosed)], prior)

    def _alone(
        self, prior: Prior, start: np.ndarray, near: Sequence[np.ndarray], before: Sequence[np.ndarray] | None = None
    ) -> Found:
        columns = prior.columns if isinstance(prior, TubePrior) else Columns.along(start, prior, near)
        cost = self.cost(prior, columns) + constraint_costs(prior, columns, self.tolerance)
        graph = Graph(prior, columns, prior.aligned(cost) if isinstance(prior, TubePrior) else cost, before)
        return self._cut_together([graph])[0]

    def _cut_together(self, graphs: Sequence[Graph], links: Links = (), bonds: Links = ()) -> list[Found]:
        """One cut through some graphs.

        Args:
            links: the positions of two graphs, and pairs of their columns that are neighbours.
            bonds: likewise, and the ``implications`` that keep the first within the second.
        """
        firsts = np.cumsum([0, *(len(graph.cost) for graph in graphs)])
        pairs = [graph.columns.pairs + first for graph, first in zip(graphs, firsts, strict=False)]
        pairs += [own + firsts[[a, b]] for a, b, own in links]
        implied = (
            np.concatenate([own + np.array([firsts[a], 0, firsts[b], 0]) for a, b, own in bonds]) if bonds else None
        )
        positions = self.positions(np.concatenate([graph.cost for graph in graphs]), np.concatenate(pairs), implied)
        return [self._finish(*pair) for pair in zip(graphs, np.split(positions, firsts[1:-1]), strict=True)]

    def _finish(self, graph: Graph, positions: np.ndarray) -> Found:
        prior, shape = graph.prior, graph.prior.shape
        if isinstance(prior, TubePrior):
            rings = prior.rings_at(positions)
        else:
            inset = PIXEL_CORNER * prior.scene.pixel / prior.stride
            rings = [within_limits(prior, graph.columns.points(smooth(positions, SMOOTHING) - inset), self.tolerance)]
            if graph.before is not None and prior.bent:
                rings = splice(graph.before, rings[0], prior)
        rings = honoured(prior, rings, self.tolerance)
        doubts = column_doubts(graph.cost, positions)
        trust = NEARLY_EXACT if shape.polygon else confidence(prior, rings)
        hint = best_click(rings[0], graph.columns.feet, doubts)
        return Found(rings, trust, held=shape.inside + shape.edge, hint=hint, graph=graph)


def _less_holes[Kind: Boundary](found: Kind, holes: Sequence[Boundary], prior: Prior | None = None) -> Kind:
    prior = found.graph.prior if isinstance(found, Found) else prior
    if not (holes and prior and isinstance(prior.shape, Prompt)):
        return found
    cut = replace(found, rings=prior.shape.cut(list(found.rings), [list(h.rings) for h in holes], prior.scene.pixel))
    return replace(cut, holes=holes) if isinstance(cut, Found) else cut


def _lies_within(inner: Sequence[np.ndarray], outer: Sequence[np.ndarray]) -> bool:
    own = to_area(inner)
    return own.intersection(to_area(outer[:1])).area >= WITHIN * own.area

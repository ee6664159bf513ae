"""The priors of all the objects in a scene, and which of them compete for pixels."""

from collections.abc import Sequence

import numpy as np
import shapely

from boxnet.annotations import Shape
from boxnet.annotations.prompts import CrossSection, Prompt
from boxnet.graphsearch.prior import MARGIN, Prior
from boxnet.graphsearch.scene import Scene
from boxnet.graphsearch.tubes import TubePrior

SLIP = 1.0  # source pixels by which a click may lie within a neighbour's outline and prove nothing


def make_prior(shape: Shape, scene: Scene, other_parts: Sequence[Shape] = ()) -> Prior:
    """The prior of one shape."""
    return (TubePrior if shape.spine else Prior)(shape, scene, other_parts)


def hole_priors(prior: Prior) -> list[Prior]:
    """Those of an object's holes, each in a scene where object and background have changed places."""
    holes = prior.shape.cutouts if isinstance(prior.shape, Prompt) else ()
    scene = prior.scene.inverse if holes else prior.scene
    return [make_prior(hole, scene) for hole in holes]


def make_priors(shapes: Sequence[Shape], scene: Scene) -> list[Prior]:
    """A prior for each shape, each knowing the other parts of its group."""
    groups: dict[str, list[Shape]] = {}
    for shape in shapes:
        if shape.group is not None:
            groups.setdefault(str(shape.group), []).append(shape)
    priors = [make_prior(s, scene, [part for part in groups.get(str(s.group), ()) if part is not s]) for s in shapes]
    if len(priors) > 1:
        _open_bays(priors)
    return priors


def _open_bays(priors: Sequence[Prior]) -> None:
    """Where two outlines overlap and the clicks show which is wrong, cut the other out of it.

    An outline spans bays, so that of a crescent covers part of the neighbour round which it bends. That neighbour's
    clicks then lie within the crescent's outline, while the crescent's own do not lie within the neighbour's.
    """
    outlines = shapely.buffer([shapely.Polygon(prior.rings[0]) for prior in priors], 0)

    def intrusion(guest: int, host: int) -> float:
        clicks = shapely.points(priors[guest].points if priors[guest].shape.clicks else np.zeros((0, 2)))
        inside = clicks[shapely.contains(outlines[host], clicks)]
        return float(shapely.distance(outlines[host].boundary, inside).max(initial=0))

    def gives_way(host: int, guest: int) -> bool:
        own, other, shared = priors[host].shape, priors[guest].shape, outlines[host].intersection(outlines[guest]).area
        if own.polygon or own.spine or other.spine or (own.group is not None and str(own.group) == str(other.group)):
            return False
        if section := next((shape for shape in (own, other) if isinstance(shape, CrossSection)), None):
            return (own.group, other.group) in section.bays and 2 * shared < outlines[host].area
        if not own.clicks or 2 * shared > min(outlines[host].area, outlines[guest].area):
            return False
        return intrusion(guest, host) > SLIP * priors[host].scene.pixel + intrusion(host, guest)

    kept = list(outlines)
    for host, guest in shapely.STRtree(outlines).query(outlines, "overlaps").T.tolist():
        if gives_way(host, guest):
            rest = kept[host].difference(outlines[guest])
            if not rest.is_empty:
                kept[host] = shapely.orient_polygons(max(shapely.get_parts(rest), key=shapely.area))
                priors[host].rings = [shapely.get_coordinates(kept[host].exterior)[:-1]]


def neighbours(objects: Sequence[Prior]) -> list[list[int]]:
    """For each object, those that compete with it for pixels: near it, in another group, and not round it."""
    boxes = shapely.polygons(np.reshape([prior.box.corners for prior in objects], (-1, 4, 2)))
    found: list[list[int]] = [[] for _ in objects]
    reach = np.array([MARGIN * prior.step for prior in objects])
    for own, other in sorted(shapely.STRtree(boxes).query(boxes, "dwithin", reach).T.tolist()):
        a, b = objects[own], objects[other]
        same = own == other or (a.shape.group is not None and str(a.shape.group) == str(b.shape.group))
        if not same and not (b.box.diameter > 0.8 * a.box.diameter and b.distance(a.box.centre[None])[0] > 0):
            found[own].append(other)
    return found

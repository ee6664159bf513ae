"""What Submit does to an image's annotation. An object that the client never showed is never taken for erased."""

from collections.abc import Callable, Container, Iterator, Sequence
from secrets import token_hex

import numpy as np
import shapely

from boxnet.annotations import Annotation, Shape
from boxnet.apps import edits
from boxnet.apps.figures import SAME_OBJECT, Figures
from boxnet.apps.polygons import are_nested, geometry
from boxnet.apps.server.mask_edits import find_edits
from boxnet.imaging import Image

# The polygons that a client's mask shows, each with the stored object that it outlines, or None for a prediction.
type Shown = dict[Shape, Shape | None]

_MARGIN = 3  # pixels by which a prediction may stray from a stored object's outline


def completed(annotation: Annotation, image: Image) -> Annotation:
    """Mark the image as complete. Unless all objects are solids, in a volume that means the slices with objects."""
    if image.is_slide:
        return annotation
    figures = [figure for figure in Figures(image)(annotation.objects) if not figure.is_rejected]
    if image.is_volume and not all(figure.is_solid for figure in figures):
        return annotation.replace(slices=sorted({*annotation.slices, *(n for each in figures for n in each.sketch)}))
    return annotation.replace(complete=True)


def with_mask(
    stored: Sequence[Shape], mask: np.ndarray, labels: Sequence[str], shown: Shown
) -> tuple[list[Shape], Shown]:
    """The objects after Slicer submits a mask of classes, and what that mask shows of them."""
    successors: dict[Shape, list[Shape]] = {}
    added: list[Shape] = []
    now, seen = dict(shown), set(shown.values())
    for index, plane in enumerate(mask):
        outlines = [shape for shape in shown if shape.index == index]
        if not outlines and not plane.any():
            continue
        changed, painted = find_edits(plane, labels, outlines, index if len(mask) > 1 else None)
        unseen = _Overlaps([shape for shape in stored if shape.index == index and shape not in seen])
        edited = {shown[outline] for outline in changed} - {None}
        changed = {outline: [outline] for outline in outlines if shown[outline] in edited} | changed  # its other pieces
        for outline in outlines:
            if outline in changed:
                if (old := now.pop(outline)) is None:
                    painted += changed[outline]
                else:
                    successors.setdefault(old, []).extend(changed[outline])
                    now |= {shape: shape for shape in changed[outline]}
            elif shown[outline] is None and (covered := unseen.covered_by(outline)):
                added += _beyond(outline, covered)  # an untouched prediction never displaces a person's work
            elif shown[outline] is None:
                added.append(outline)
                now[outline] = outline
        for shape in painted:
            successors |= {old: [] for old in unseen.covered_by(shape)}
            added.append(shape)
            now[shape] = shape
    added += [new for old in successors.keys() - set(stored) for new in successors[old]]  # deleted meanwhile
    return [new for old in stored for new in successors.get(old, [old])] + added, now


def with_drawing(
    stored: Annotation, drawn: Annotation, image: Image, outline: Callable[[Shape], Shape], predictions: Container[int]
) -> Annotation:
    """Add QuPath's shapes. One that covers a stored object takes its place, unless it is the server's own polygon.

    Args:
        outline: gives the polygon that the server sends for a stored object.
        predictions: the ``fingerprint`` of each prediction that it has sent.
    """
    objects, overlaps = list(stored.objects), _Overlaps(stored.objects)
    positions, taken = {shape: n for n, shape in enumerate(objects)}, set(drawn.objects)
    for shape in drawn.objects:
        if shape in positions:
            continue
        old = overlaps.same_as(shape)
        if old is None or (old in taken and (old.label != shape.label or (old.clicks and shape.clicks))):
            objects.append(shape)
        elif fingerprint(shape) not in predictions and not (old in taken and shape.clicks):
            new = old.replace(label=shape.label) if shape.polygon and _is_echo(shape, outline(old)) else shape
            objects[positions[old]] = new.replace(group=old.group if old.label == new.label else None)
            taken.add(old)
    merged = stored.replace(objects=objects, regions=tuple(dict.fromkeys(stored.regions + drawn.regions)))
    return merged if drawn.regions else completed(merged, image)


def without_overruled(objects: Sequence[Shape], before: Sequence[Shape], image: Image) -> Sequence[Shape]:
    """``objects``, less the rejections that its new ones contradict."""
    figures, old = Figures(image)(objects), set(before)
    if not any(figure.is_rejected for figure in figures):
        return objects
    return edits.replaced(objects, edits.overruled(figures, [each for each in figures if not old >= {*each.entries}]))


def set_aside(before: Sequence[Shape], after: Sequence[Shape], image: Image) -> list[Shape]:
    """What is no longer stored. An object of version 2 is kept whole, as its entries need each other."""
    remaining, aside = {shape.model_copy(update={"group": None}) for shape in after}, list[Shape]()
    for figure in Figures(image)(before):
        gone = [shape for shape in figure.entries if shape.model_copy(update={"group": None}) not in remaining]
        if gone and len(figure.entries) > 1 and any(shape.version_2_keys for shape in figure.entries):
            group = token_hex(4)
            aside += [shape.replace(group=group) for shape in figure.entries]
        else:
            aside += [shape.replace(group=None) for shape in gone]
    return aside


def fingerprint(shape: Shape) -> int:
    """The same for a prediction and for QuPath's untouched copy of it."""
    return hash((shape.label, frozenset(shape.polygon or ())))


def _is_echo(drawn: Shape, sent: Shape) -> bool:
    """Whether ``drawn`` is ``sent`` as QuPath gives it back, with the fractions of its coordinates cut off."""
    expected = shapely.LinearRing(np.trunc((sent.points + 0.5).round(2)) - 0.5)
    return shapely.hausdorff_distance(shapely.LinearRing(drawn.points), expected) < 1


class _Overlaps:
    """Finds the objects on one slice that a new shape stands for. An object and one within it are never the same."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        self._shapes, self._tree = shapes, shapely.STRtree([geometry(shape) for shape in shapes])

    def same_as(self, shape: Shape) -> Shape | None:
        """The best match by intersection over union, of the same class if there is one."""
        scores = {old: (old.label == shape.label, iou) for old, iou, _ in self._near(shape) if iou > SAME_OBJECT}
        return max(scores, key=scores.__getitem__, default=None)

    def covered_by(self, shape: Shape) -> list[Shape]:
        """The matches, and the objects of its class that it mostly holds or lies in."""
        near = self._near(shape)
        return [old for old, iou, share in near if (share if old.label == shape.label else iou) > SAME_OBJECT]

    def _near(self, shape: Shape) -> Iterator[tuple[Shape, float, float]]:
        """Each object that it meets, with their intersection over their union and over the smaller one."""
        new = geometry(shape)
        for n in self._tree.query(new):
            old = self._tree.geometries[n]
            if (both := new.intersection(old).area) and not are_nested(shape, self._shapes[n]):
                yield self._shapes[n], both / (new.area + old.area - both), both / min(new.area, old.area)


def _beyond(prediction: Shape, covered: Sequence[Shape]) -> Iterator[Shape]:
    """The pieces of a prediction outside the objects that it covers, if they are large enough to be objects too."""
    areas = [geometry(shape) for shape in covered]
    for piece in shapely.get_parts(geometry(prediction).difference(shapely.union_all(areas).buffer(_MARGIN))):
        if piece.area > SAME_OBJECT * min(shapely.area(areas)):
            yield prediction.replace(polygon=piece.exterior.coords[:-1], holes=[r.coords[:-1] for r in piece.interiors])

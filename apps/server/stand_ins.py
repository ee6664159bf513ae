"""Objects as shapes on slices, which is all that a client's mask or drawing can say, and the way back."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import shapely

from boxnet.annotations import Shape
from boxnet.apps import edits
from boxnet.apps.figures import SAME_OBJECT, Figure, Figures
from boxnet.apps.polygons import geometry
from boxnet.apps.slice_plane import SlicePlane, Z
from boxnet.imaging import Image


class StandIns:
    """A shape of version 1 stands for itself. Any other object has one polygon for each slice, in the object's group.

    Attributes:
        figures: for each stand-in, the figure whose section on its slice it stands for.
    """

    def __init__(self, stored: Sequence[Shape], image: Image) -> None:
        self._stored, self._image = stored, image
        self.figures: dict[Shape, Figure] = {}
        self._by_group: dict[str, dict[int, Shape]] = {}
        for figure in Figures(image)(stored):
            if not any(shape.version_2_keys for shape in figure.entries):
                self.figures |= {shape: Figure([shape], image) for shape in figure.entries}
            elif not figure.is_rejected:
                group = f"{hash(figure.entries) % 2**32:08x}" if figure.group is None else figure.group
                self._by_group[str(group)] = own = dict(self._sections(figure, group))
                self.figures |= dict.fromkeys(own.values(), figure)

    @property
    def shapes(self) -> list[Shape]:
        return list(self.figures)

    def current(self, shape: Shape) -> Shape:
        """The stand-in that takes the place of an earlier one, whose object may have changed since."""
        return self._by_group.get(str(shape.group), {}).get(shape.index, shape)

    def restore(self, shapes: Sequence[Shape], outlines: Callable[[Shape], list[Shape]]) -> tuple[Shape, ...]:
        """The entries to store once the stand-ins have become ``shapes``. ``outlines`` gives what was shown of one."""
        successors, plain = defaultdict[str, list[Shape]](list), list[Shape]()
        for shape in self._joined(shapes):
            (successors[str(shape.group)] if str(shape.group) in self._by_group else plain).append(shape)
        fresh, stand_ins = iter(plain), set(self.figures)  # plain shapes keep their order, among the other entries
        slots = (next(fresh, None) if old in stand_ins and not self._is_whole(old) else old for old in self._stored)
        entries = tuple(filter(None, slots))
        for group, before in self._by_group.items():
            figure = self.figures[_any(before)]
            if (after := self._changed(figure, before, successors[group], outlines)) is not None:
                entries = edits.replaced(entries, figure.entries, after)
        return *entries, *fresh

    def _is_whole(self, shape: Shape) -> bool:
        return str(shape.group) in self._by_group

    def _sections(self, figure: Figure, group: int | str) -> Iterator[tuple[int, Shape]]:
        for index, area in figure.sketch.items():
            largest = max(shapely.get_parts(area), key=shapely.area)
            names = {"label": figure.label, "group": group, "source": figure.entries[0].source}
            for shape in edits.polygons(largest, SlicePlane(Z, index), figure.depth, **names):
                yield index, shape

    def _joined(self, shapes: Sequence[Shape]) -> list[Shape]:
        """New paint that touches a solid of its class, or goes on from it to the next slice, is part of that solid."""
        new = [shape for shape in shapes if shape not in self.figures and shape.group is None and not shape.source]
        parts = [s for s in shapes if (own := self._by_group.get(str(s.group))) and self.figures[_any(own)].is_solid]
        joined: dict[Shape, Shape] = {}
        for part in parts:  # which grows, so that paint is followed from slice to slice
            for shape in new:
                if shape not in joined and shape.label == part.label and _continues(shape, part):
                    joined[shape] = shape.replace(group=part.group)
                    parts.append(joined[shape])
        return [joined.get(shape, shape) for shape in shapes]

    def _changed(
        self, figure: Figure, before: dict[int, Shape], after: list[Shape], outlines: Callable[[Shape], list[Shape]]
    ) -> list[Shape] | None:
        """A figure whose changed sections have become exact. None if it is as it was."""
        indices = {shape.index for shape in after}
        if set(after) == set(before.values()):
            return None
        exact = [part for shape in after for part in (outlines(shape) if shape in self.figures else [shape])]
        if before.keys() - indices:  # a slice was erased, which only outlines can say
            return exact
        for index in indices:
            if [shape for shape in after if shape.index == index] != [before.get(index)]:
                section = [shape for shape in exact if shape.index == index]
                entries = edits.with_section(figure, SlicePlane(Z, index), section)
                figure = Figure([shape.replace(group=after[0].group) for shape in entries], self._image)
        return list(figure.entries)


def _any(sections: dict[int, Shape]) -> Shape:
    return next(iter(sections.values()))


def _continues(shape: Shape, part: Shape) -> bool:
    if abs(shape.index - part.index) > 1:
        return False
    own, other = geometry(shape), geometry(part)
    if shape.index == part.index:
        return bool(own.distance(other) < 1)
    return bool(own.intersection(other).area > SAME_OBJECT * min(own.area, other.area))

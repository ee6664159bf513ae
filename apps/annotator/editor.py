"""Editing one image's annotation: every action, with undo and redo. Points are (x, y) in pixels."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import shapely
from pydantic import ValidationError

from boxnet.annotations import Annotation, Region, Shape
from boxnet.annotations.clicks import EDGE_TOLERANCE, Index, Points
from boxnet.annotations.clicks_file import explain
from boxnet.apps.polygons import lies_within
from boxnet.apps.store import ClicksFile, is_finished
from boxnet.errors import BoxNetError

type Point = tuple[float, float]
type Selection = tuple[Literal["objects", "regions"], int]  # a list of the annotation, and a position in it
HISTORY = 1000


@dataclass(frozen=True)
class Draft:
    """The clicks so far of an object, of a further part of object ``part_of``, or of a region."""

    slice: Index = 0
    points: Points = ()
    region: bool = False
    part_of: Index | None = None


@dataclass(frozen=True)
class State:
    """What undo brings back."""

    annotation: Annotation
    draft: Draft = field(default_factory=Draft)
    selected: Selection | None = None


class Editor:
    """Each action is saved before it takes effect. One that raises ``BoxNetError`` has changed nothing on disk."""

    def __init__(self, file: ClicksFile) -> None:
        self.file = file
        self.slice = 0
        self.state = State(file.load())
        self._past: deque[tuple[State, int]] = deque(maxlen=HISTORY)
        self._future: deque[tuple[State, int]] = deque()

    @property
    def annotation(self) -> Annotation:
        """What the file says."""
        return self.state.annotation

    @property
    def draft(self) -> Draft:
        """The draft as this slice sees it: clicks begun on another slice do not count here."""
        draft = self.state.draft
        return draft if draft.slice == self.slice else replace(draft, slice=self.slice, points=())

    @property
    def selection(self) -> Shape | Region | None:
        """What is selected, if it is on this slice."""
        if self.state.selected is None:
            return None
        kind, n = self.state.selected
        item = getattr(self.annotation, kind)[n]
        return item if item.index == self.slice else None

    @property
    def handles(self) -> Points:
        """The clicks that can be dragged: the draft's, or else the selected object's."""
        selection = self.selection
        return self.draft.points or (isinstance(selection, Shape) and selection.clicks) or ()

    def click(self, point: Point, label: str) -> None:
        """Place a click. The sixth makes an object of class ``label``, or a part with the class of its whole."""
        draft = self.draft
        if not draft.region and np.abs(np.subtract(point, self._inside(point))).max() > EDGE_TOLERANCE:
            raise BoxNetError("That click is outside the image.")
        points = (*draft.points, self._inside(point))
        if draft.region or len(points) < 6:
            self._commit(self._drafting(points))
            return
        objects, group = list(self.annotation.objects), None
        if draft.part_of is not None:
            whole = objects[draft.part_of]
            label, group = whole.label, self._new_group() if whole.group is None else whole.group
            objects[draft.part_of] = whole.replace(group=group)
        objects.append(_shape(label=label, slice=self._slice_key, group=group, clicks=points))
        self._commit(State(self.annotation.replace(objects=objects), selected=("objects", len(objects) - 1)))

    def dragged(self, handle: int, point: Point) -> State:
        """The state that ``drag`` would lead to."""
        points = tuple(self._inside(point) if n == handle else old for n, old in enumerate(self.handles))
        if self.draft.points:
            return self._drafting(points)
        n, objects = self._selected_object(), list(self.annotation.objects)
        objects[n] = _shape(**objects[n].model_dump() | {"clicks": points})
        return self._with(objects=objects)

    def drag(self, handle: int, point: Point) -> None:
        """Move one of ``handles``."""
        self._commit(self.dragged(handle, point))

    def select(self, point: Point | None) -> None:
        """Select the object at ``point``, or else the region there, or else nothing."""
        self.state = replace(self.state, selected=None if point is None else self._find(point))

    def cancel(self) -> None:
        """Drop the draft and the selection."""
        self._commit(State(self.annotation))

    def delete(self) -> None:
        """Delete the selected object, part or region."""
        if self.state.selected is None or self.selection is None:
            raise BoxNetError("Right-click an object or a region first.")
        kind, n = self.state.selected
        items = getattr(self.annotation, kind)
        draft = self.state.draft if self.state.draft.part_of is None else Draft()
        self._commit(State(self.annotation.replace(**{kind: items[:n] + items[n + 1 :]}), draft))

    def relabel(self, label: str) -> None:
        """Give the selected object, with all its parts, another class."""
        ids = self.annotation.instance_ids()
        chosen, shapes = ids[self._selected_object()], zip(self.annotation.objects, ids, strict=True)
        self._commit(self._with(objects=[old.replace(label=label) if n == chosen else old for old, n in shapes]))

    def add_part(self) -> None:
        """Make the next six clicks a part of the selected object, which may be on another slice."""
        self._commit(replace(self.state, draft=Draft(self.slice, part_of=self._selected_object())))

    def accept(self, shapes: Iterable[Shape]) -> None:
        """Add a model's predictions."""
        self._commit(self._with(objects=(*self.annotation.objects, *shapes)))

    def mark_region(self) -> None:
        """Begin a complete region, or close it. Two clicks are the opposite corners of a rectangle."""
        points = self.draft.points
        if not self.draft.region:
            self._commit(State(self.annotation, Draft(self.slice, region=True)))
            return
        if len(points) == 2:
            (left, top), (right, bottom) = points
            points = (left, top), (right, top), (right, bottom), (left, bottom)
        if len(points) < 3 or not shapely.Polygon(points).is_valid:
            raise BoxNetError("A region needs two opposite corners, or an outline that does not cross itself.")
        regions = (*self.annotation.regions, Region(slice=self._slice_key, polygon=points))
        self._commit(State(self.annotation.replace(regions=regions), selected=("regions", len(regions) - 1)))

    def toggle_slice(self) -> None:
        """Mark this slice, or a 2D image, as complete, or take the mark back."""
        if self.file.is_slide:
            raise BoxNetError("On a slide, mark regions with R, or all of it with Shift+C.")
        if self.file.depth == 1:
            self.toggle_image()
            return
        done = set(range(self.file.depth) if self.annotation.complete else self.annotation.slices) ^ {self.slice}
        if self.slice in done:
            self._refuse_half_an_object(self.draft)
        self._commit(self._with(complete=False, slices=sorted(done)))

    def toggle_image(self) -> None:
        """Mark the whole image as complete, or take the mark back."""
        if not is_finished(self.annotation, self.file.depth):
            self._refuse_half_an_object(self.state.draft)
            self._commit(self._with(complete=True))
        else:
            slices = self.annotation.slices
            self._commit(self._with(complete=False, slices=slices if len(slices) < self.file.depth else ()))

    def undo(self) -> None:
        """Take back the last action, and go to the slice on which it happened."""
        self._travel(self._past, self._future, "undo")

    def redo(self) -> None:
        """Repeat what ``undo`` took back."""
        self._travel(self._future, self._past, "redo")

    def resume(self, draft: Draft) -> None:
        """Go on with the draft of an earlier session, if it still fits."""
        fits = draft.part_of is None or draft.part_of < len(self.annotation.objects)
        if fits and draft.slice < self.file.depth and (draft.region or len(draft.points) < 6):
            self.slice, self.state = draft.slice, replace(self.state, draft=draft)

    def reload(self) -> bool:
        """Take up what another program has written, if anything. Undo would erase that, so the history ends."""
        if not self.file.is_stale():
            return False
        self.state = State(self.file.load(), replace(self.state.draft, part_of=None))
        self._past.clear()
        self._future.clear()
        return True

    @property
    def _slice_key(self) -> int | None:
        return self.slice if self.file.depth > 1 else None

    def _inside(self, point: Point) -> Point:
        x, y = np.clip(point, -0.5, np.subtract(self.file.size, 0.5)).round(2).tolist()
        return x, y

    def _find(self, point: Point) -> Selection | None:
        if (found := shape_at(self.annotation.objects_on(self.slice), point)) is not None:
            return "objects", found
        for n, region in reversed(list(enumerate(self.annotation.regions))):
            if region.index == self.slice and shapely.intersects_xy(shapely.Polygon(region.polygon), *point):
                return "regions", n
        return None

    def _with(self, **changes: Any) -> State:
        return replace(self.state, annotation=self.annotation.replace(**changes))

    def _drafting(self, points: Points) -> State:
        if len(points) > 1 and points[0] == points[1]:
            raise BoxNetError("The first two clicks must be apart.")
        return State(self.annotation, replace(self.draft, points=points))

    def _selected_object(self) -> int:
        if self.state.selected is None or self.state.selected[0] != "objects":
            raise BoxNetError("Right-click an object first.")
        return self.state.selected[1]

    def _new_group(self) -> int:
        taken = {str(shape.group) for shape in self.annotation.objects}
        return next(n for n in range(1, len(taken) + 2) if str(n) not in taken)

    def _refuse_half_an_object(self, draft: Draft) -> None:
        if draft.points and not draft.region:
            where = f" on slice {draft.slice}" if draft.slice != self.slice else ""
            raise BoxNetError(f"An object{where} is half clicked. Finish it, or press Esc.")

    def _commit(self, state: State) -> None:
        before = self.state
        self._enter(state)
        if state.annotation is not before.annotation or state.draft != before.draft:
            self._past.append((before, self.slice))
            self._future.clear()

    def _travel(self, source: deque[tuple[State, int]], sink: deque[tuple[State, int]], name: str) -> None:
        if not source:
            raise BoxNetError(f"Nothing to {name} in this image.")
        before = self.state
        self._enter(source[-1][0])
        self.slice = source.pop()[1]
        sink.append((before, self.slice))

    def _enter(self, state: State) -> None:
        if self.reload():
            raise BoxNetError(f"Another program changed {self.file.path.name}. It is loaded now: do that again.")
        if state.annotation is not self.annotation:
            self.file.save(state.annotation)
        self.state = state


def shape_at(shapes: Mapping[int, Shape], point: Sequence[float]) -> int | None:
    """The key of the shape centred on ``point``, or else of the innermost whose box holds it nearest its middle."""
    for n, shape in shapes.items():
        if np.abs(shape.tilted_box.centre - point).max() < 0.5:  # wrong clicks may put the centre outside the box
            return n
    units = {n: shape.tilted_box.to_unit(np.array(point)) for n, shape in shapes.items()}
    reach = {n: np.hypot(*unit) for n, unit in units.items() if np.abs(unit).max() <= 1}
    innermost = [n for n in reach if not any(lies_within(shapes[other], shapes[n]) for other in reach)]
    return min(innermost, key=lambda n: reach[n], default=None)


def _shape(**fields: Any) -> Shape:
    try:
        return Shape(**fields)
    except ValidationError as error:
        raise BoxNetError(f"Not an object: {explain(error)[0]}.") from None

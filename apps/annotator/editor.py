"""Editing one image's annotation: every action, with undo and redo. Points are in the active plane, in pixels."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import shapely

from boxnet.annotations import Annotation, Region, Shape
from boxnet.apps.annotator.gestures import CLICKS, Gestures
from boxnet.apps.annotator.state import Draft, Selection, State, Tool
from boxnet.apps.figures import Figure, Figures, undecided
from boxnet.apps.slice_plane import Point, SlicePlane, Z
from boxnet.apps.store import ClicksFile, is_finished
from boxnet.errors import BoxNetError

HISTORY = 1000
DRAWING = ("six", "solid", "spine", "polygon", "brush")  # the tools that make shapes
type Step = tuple[State, tuple[int, ...]]  # and the cursor at that time


class Editor:
    """Each action is saved before it takes effect. One that raises ``BoxNetError`` has changed nothing on disk.

    Attributes:
        cursor: the (x, y, slice) at which the three planes of a volume meet.
        axis: that of the active plane.
        proposals: a model's objects. They are saved only by an action on them.
    """

    def __init__(self, file: ClicksFile) -> None:
        self.file = file
        self.extent = (*file.size, file.depth)
        self.cursor = [file.size[0] // 2, file.size[1] // 2, 0]
        self.axis = Z
        self.tool: Tool = "six"
        self.proposals: Sequence[Figure] = ()
        self.state = State(file.load())
        self._figures = Figures(file)
        self._offered: tuple[object, object, list[Figure]] = None, None, []
        self._past: deque[Step] = deque(maxlen=HISTORY)
        self._future: deque[Step] = deque()

    @property
    def annotation(self) -> Annotation:
        """What the file says."""
        return self.state.annotation

    @property
    def figures(self) -> list[Figure]:
        """Its objects and rejections."""
        return self.figures_in(self.state)

    def figures_in(self, state: State) -> list[Figure]:
        """Those of any state, such as the one that a drag would lead to."""
        return self._figures(state.annotation.objects, self.proposals)

    @property
    def offered(self) -> list[Figure]:
        """The proposals that are neither accepted nor rejected."""
        if self._offered[0] is not self.proposals or self._offered[1] is not self.annotation.objects:
            found = undecided(self.proposals, self.figures) if self.proposals else []
            self._offered = self.proposals, self.annotation.objects, found
        return self._offered[2]

    @property
    def slice(self) -> int:
        """The one in the main view."""
        return self.cursor[Z]

    @slice.setter
    def slice(self, index: int) -> None:
        self.go(Z, index)

    def go(self, axis: int, index: float) -> None:
        """Move one plane, as far as the image reaches."""
        self.cursor[axis] = min(max(round(index), 0), self.extent[axis] - 1)

    def plane(self, axis: int | None = None) -> SlicePlane:
        """The one along ``axis``, or else the active one."""
        axis = self.axis if axis is None else axis
        return SlicePlane(axis, self.cursor[axis])

    def gestures(self, axis: int | None = None) -> Gestures:
        """What can be done in a plane."""
        return Gestures(self.state, self.figures, self.offered, self.file, self.plane(axis))

    @property
    def draft(self) -> Draft:
        """That of the active plane."""
        return self.draft_in(self.plane())

    def draft_in(self, plane: SlicePlane) -> Draft:
        """The draft as a plane sees it. Only a solid's clicks count in another plane than their own."""
        draft = self.state.draft
        if draft.plane != plane and not draft.is_solid:
            draft = replace(draft, points=(), width_of=None)
        return replace(draft, slice=plane.index, axis=plane.axis, tool=self.tool)

    @property
    def selection(self) -> Shape | Region | None:
        """What is selected, unless that lies in a plane which is not shown."""
        if self.state.selected is None:
            return None
        kind, n = self.state.selected
        item = getattr(self.annotation, kind)[n]
        plane = SlicePlane.of(item) if isinstance(item, Shape) else SlicePlane(Z, item.index)
        return item if plane is None or plane == self.plane(plane.axis) else None

    @property
    def handles(self) -> list[Point]:
        """The points that can be dragged: the draft's, or else the selected object's."""
        return [handle.at for handle in self.gestures().handles(self.draft)]

    def choose(self, tool: Tool) -> None:
        """Take up a tool. Another tool's clicks are dropped, but a part that was asked for stays so."""
        if tool == "solid" and self.file.depth == 1:
            raise BoxNetError("Solids are for volumes.")
        if tool != self.tool or self.state.draft.region:
            part_of = self.state.draft.part_of if tool in DRAWING else None
            self._commit(replace(self.state, draft=Draft(part_of=part_of)))
            self.tool = tool

    def click(self, point: Point, label: str) -> None:
        """Place a click of the tool. An object that it finishes has the class ``label``."""
        self._commit(self.gestures().click(self.draft, point, label))

    def finish(self, label: str) -> None:
        """End a spine, a polygon or a region."""
        if self.state.draft.points:
            self.axis = self.state.draft.axis
        if self.draft.region:
            self.mark_region()
        else:
            self._commit(self.gestures().finish(self.draft, label))

    def paint(self, path: Sequence[Point], radius: float, label: str) -> None:
        """Make a stroke with the brush or the eraser."""
        self._commit(self.gestures().paint(self.draft, path, radius, label))

    def dragged(self, handle: int, point: Point) -> State:
        """The state that ``drag`` would lead to."""
        gestures = self.gestures()
        return gestures.drag(self.draft, gestures.handles(self.draft)[handle], point)

    def drag(self, handle: int, point: Point) -> None:
        """Move one of ``handles``."""
        self._commit(self.dragged(handle, point))

    def select(self, point: Point | None) -> None:
        """Select the object at ``point``, or else the region there, or else nothing. The other planes move there."""
        self.state = replace(self.state, selected=None if point is None else self._find(point))
        for axis, index in enumerate(self.plane().lift(point) if point else ()):
            self.go(axis, index)

    def cancel(self) -> None:
        """Drop the draft and the selection."""
        self._commit(State(self.annotation))

    def delete(self, *, whole: bool = False) -> None:
        """Delete the selected region, or part of an object. With ``whole``, all parts of that object."""
        selection = self.annotation.objects[self._selected_object()] if whole else self.selection
        if selection is None:
            raise BoxNetError("Right-click an object or a region first.")
        if isinstance(selection, Shape):
            self._commit(self.gestures().delete(selection, whole=whole))
        else:
            regions = [region for region in self.annotation.regions if region is not selection]
            self._commit(replace(self._with(regions=regions), selected=None))

    def relabel(self, label: str) -> None:
        """Give the selected object, with all its parts, another class."""
        self._selected_object()
        chosen = {id(shape) for figure in [self.gestures().selected] if figure for shape in figure.entries}
        objects = [old.replace(label=label) if id(old) in chosen else old for old in self.annotation.objects]
        self._commit(self._with(objects=objects))

    def add_part(self) -> None:
        """Make the next shape a part of the selected object, which may be on another slice."""
        self._commit(replace(self.state, draft=Draft(self.slice, part_of=self._selected_object())))
        if self.tool not in DRAWING or self.tool == "solid":
            self.tool = "six"

    def accept(self, proposals: Sequence[Figure]) -> None:
        """Store proposals as objects."""
        self._commit(self.gestures().decide(proposals, accept=True))

    def reject(self, proposals: Sequence[Figure]) -> None:
        """Store that there are no such objects, which teaches background."""
        self._commit(self.gestures().decide(proposals, accept=False))

    def mark_region(self) -> None:
        """Begin a complete region, or close it."""
        self.axis = Z
        if self.draft.region:
            self._commit(self.gestures().close_region(self.draft.points))
        else:
            self._commit(State(self.annotation, Draft(self.slice, region=True, tool=self.tool)))

    def toggle_slice(self) -> None:
        """Mark this slice, or a 2D image, as complete, or take the mark back."""
        if self.file.is_slide:
            raise BoxNetError("On a slide, mark regions with R, or all of it with Shift+C.")
        if self.file.depth == 1:
            self.toggle_image()
            return
        done = set(range(self.file.depth) if self.annotation.complete else self.annotation.slices) ^ {self.slice}
        if self.slice in done:
            self._refuse_half_an_object(self.draft_in(self.plane(Z)))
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
        positions = [n for n in (draft.part_of, draft.width_of) if n is not None]
        fits = (
            all(n < len(self.annotation.objects) for n in positions)
            and all(len(point) == 2 + draft.is_solid for point in draft.points)
            and (draft.region or draft.tool not in CLICKS or len(draft.points) < CLICKS[draft.tool])
            and (self.file.depth > 1 or (draft.axis == Z and not draft.is_solid))
        )
        if fits and draft.slice < self.extent[draft.axis]:
            self.axis, self.tool, self.state = draft.axis, draft.tool, replace(self.state, draft=draft)
            self.go(draft.axis, draft.slice)

    def reload(self) -> bool:
        """Take up what another program has written, if anything. Undo would erase that, so the history ends."""
        if not self.file.is_stale():
            return False
        self.state = State(self.file.load(), replace(self.state.draft, part_of=None, width_of=None))
        self._past.clear()
        self._future.clear()
        return True

    def _find(self, point: Point) -> Selection | None:
        if found := self.gestures().entry_at(point):
            return "objects", next(n for n, shape in enumerate(self.annotation.objects) if shape is found)
        for n, region in reversed(list(enumerate(self.annotation.regions))):
            is_here = SlicePlane(Z, region.index) == self.plane()
            if is_here and shapely.Polygon(region.polygon).intersects(shapely.Point(point)):
                return "regions", n
        return None

    def _with(self, **changes: Any) -> State:
        return replace(self.state, annotation=self.annotation.replace(**changes))

    def _selected_object(self) -> int:
        if self.state.selected is None or self.state.selected[0] != "objects":
            raise BoxNetError("Right-click an object first.")
        return self.state.selected[1]

    def _refuse_half_an_object(self, draft: Draft) -> None:
        if draft.points and not draft.region:
            where = f" on slice {draft.slice}" if draft.axis == Z and draft.slice != self.slice else ""
            raise BoxNetError(f"An object{where} is half clicked. Finish it, or press Esc.")

    def _commit(self, state: State) -> None:
        before = self.state
        self._enter(state)
        if state.annotation is not before.annotation or state.draft != before.draft:
            self._past.append((before, tuple(self.cursor)))
            self._future.clear()

    def _travel(self, source: deque[Step], sink: deque[Step], name: str) -> None:
        if not source:
            raise BoxNetError(f"Nothing to {name} in this image.")
        before = self.state
        self._enter(source[-1][0])
        self.cursor = list(source.pop()[1])
        sink.append((before, tuple(self.cursor)))
        if self.state.draft.points:
            self.axis, self.tool = self.state.draft.axis, self.state.draft.tool

    def _enter(self, state: State) -> None:
        if self.reload():
            raise BoxNetError(f"Another program changed {self.file.path.name}. It is loaded now: do that again.")
        if state.annotation is not self.annotation:
            self.file.save(state.annotation)
        self.state = state

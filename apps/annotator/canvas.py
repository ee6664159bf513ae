"""A transparent sheet over a view, which shows the annotation and tells clicks from drags.

napari's Shapes and Vectors layers rebuild all their triangles at every change, and their lines thicken with the zoom.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
from qtpy.QtCore import QEvent, QLineF, QObject, QPointF, QRectF, Qt
from qtpy.QtGui import QMouseEvent, QPainter, QPaintEvent, QPixmap, QTransform
from qtpy.QtWidgets import QWidget

from boxnet.apps.annotator import painting
from boxnet.apps.annotator.editor import Editor
from boxnet.apps.annotator.session import Session
from boxnet.apps.annotator.state import State
from boxnet.apps.figures import Figure
from boxnet.apps.model import Rectangle
from boxnet.apps.slice_plane import Point, Z
from boxnet.errors import BoxNetError

SLIP = 4  # screen pixels that the pointer may move during a click
GRIP = 7  # screen pixels from a handle within which a drag moves it
LEGIBLE = 10  # screen pixels across an object, below which its outline is not worth refining
HINT = 12  # screen pixels from the place where a click would help to the ring round it
BRUSHES = ("brush", "eraser")


class PlaneView(Protocol):
    """What shows the image under a canvas."""

    axis: int
    surface: QWidget

    @property
    def is_flat(self) -> bool: ...

    @property
    def takes_clicks(self) -> bool: ...

    def transform(self) -> QTransform: ...


class Controller(Protocol):
    """What a canvas passes the mouse's actions to. ``brush`` is a radius in screen pixels."""

    session: Session
    brush: float

    def edit(self, change: Callable[[Editor], object], axis: int) -> None: ...

    def shift_window(self, right: float, down: float) -> None: ...


class Canvas(QWidget):
    """Lies on a view's surface.

    Attributes:
        shown_proposals: those that were last drawn, and so the only ones that a person can have looked at.
    """

    def __init__(self, view: PlaneView, controller: Controller) -> None:
        super().__init__(view.surface)
        self.view, self._controller, self._session = view, controller, controller.session
        self.shown_proposals: list[Figure] = []
        self._outlines = painting.Outlines()
        self._sheet: tuple[tuple[Any, ...], QPixmap] | None = None
        self._pointer: QPointF | None = None
        self._press: QPointF | None = None
        self._pressed_on: Point = (0, 0)
        self._handle: int | None = None
        self._stroke: list[Point] = []
        self._dragging = self._is_right = False
        self._preview: State | None = None
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        view.surface.installEventFilter(self)
        self.resize(view.surface.size())
        self.show()

    @property
    def pointer(self) -> Point | None:
        """Where in the plane the mouse is."""
        return self._in_plane(self._pointer) if self._pointer is not None and self.view.is_flat else None

    def visible_window(self) -> Rectangle:
        """The part of the image that is in the main view."""
        image = self._session.image
        if image and self.view.is_flat:
            window = self._visible().translated(0.5, 0.5).toAlignedRect()
            if not (window := window.intersected(QRectF(0, 0, *image.size).toRect())).isEmpty():
                return window.getRect()
        raise BoxNetError("The image is out of view.")

    def redraw(self) -> None:
        """Draw the objects afresh."""
        self._sheet = None
        self.update()

    def let_go(self) -> None:
        """End a drag or a stroke without effect: a key may be about to change what it acts on."""
        if self._handle is not None or self._stroke:
            self._press = self._handle = self._preview = None
            self._stroke = []

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Follow the mouse. A plain drag goes on to the view, which pans."""
        kind = event.type()
        if kind == QEvent.Type.Resize:
            self.resize(self.view.surface.size())
        elif kind == QEvent.Type.Leave:
            self._pointer = None
            self.update()
        elif kind in (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonDblClick):
            return self._pressed(event)
        elif kind == QEvent.Type.MouseMove:
            return self._moved(event)
        elif kind == QEvent.Type.MouseButtonRelease:
            return self._released(event)
        return False

    def paintEvent(self, event: QPaintEvent) -> None:
        editor, axis = self._session.editor, self.view.axis
        if editor is None or not self.view.is_flat:
            self.shown_proposals = []
            return
        transform, plane = self.view.transform(), editor.plane(axis)
        key = transform, self.size(), self.devicePixelRatioF()
        if self._sheet is None or self._sheet[0] != key:
            self._sheet = key, self._draw_objects(editor, transform)
        draft, pointer = editor.draft_in(plane), self.pointer
        handles = editor.gestures(axis).handles(draft)
        if self._preview and self._handle is not None:
            handles[self._handle] = handles[self._handle]._replace(at=pointer or handles[self._handle].at)
            draft = self._preview.draft if draft.points else draft
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._sheet[1])
            _prepare(painter, transform)
            painting.draw_guides(painter, draft, pointer, self._visible(), self._zoom())
            if axis == Z and (hint := self._session.hint(plane.index)):
                painting.draw_ring(painter, hint, HINT / self._zoom(), painting.POINT_COLOURS["edge"])
            if draft.is_solid:
                painting.draw_dots(painter, map(plane.drop, draft.points), painting.GREY, 3)
            for handle in handles:
                painting.draw_dots(painter, [handle.at], painting.POINT_COLOURS.get(handle.key, painting.WHITE))
            if self._is_painting(editor):
                colour = self._session.colours[self._session.label] if editor.tool == "brush" else painting.REJECTED
                painting.draw_stroke(painter, self._stroke, pointer, self._radius(), colour)

    def _draw_objects(self, editor: Editor, transform: QTransform) -> QPixmap:
        sheet = QPixmap(self.size() * self.devicePixelRatioF())
        sheet.setDevicePixelRatio(self.devicePixelRatioF())
        sheet.fill(Qt.GlobalColor.transparent)
        plane, visible, colours = editor.plane(self.view.axis), self._visible(), self._session.colours
        figures = editor.figures_in(self._preview or editor.state)
        selected = None if self._preview else editor.gestures().selected
        proposals = self._outlines.within(visible, plane, () if self._preview else editor.offered)
        objects = self._outlines.within(visible, plane, sorted(figures, key=lambda figure: figure is selected))
        width = 2 if len(objects) + len(proposals) <= painting.FEW else 1
        with QPainter(sheet) as painter:
            _prepare(painter, transform)
            if editor.file.depth > 1:
                others = [colour for axis, colour in enumerate(painting.PLANE_COLOURS) if axis != plane.axis]
                painting.draw_cursor(painter, plane.drop(editor.cursor), visible, others)
            for region in editor.annotation.regions if plane.axis == Z else ():
                if region.index == plane.index:
                    painting.draw_region(painter, region, region is editor.selection)
            for figure, outline in proposals.items():
                colour = colours.get(figure.label, painting.WHITE) if len(colours) > 1 else painting.WHITE
                painting.draw_proposal(painter, outline, colour, width)
            for figure, outline in objects.items():
                if figure.is_rejected:
                    painting.draw_rejection(painter, outline, 3 if figure is selected else 1)
                else:
                    colour = colours.get(figure.label, painting.WHITE)
                    painting.draw_object(painter, outline, colour, 3 if figure is selected else width)
        self.shown_proposals = list(proposals)
        if self._session.advice and plane.axis == Z and not self._preview:
            smallest = LEGIBLE / self._zoom()
            legible = [figure for figure in objects if figure.size >= smallest and figure is not selected]
            legible = legible[-painting.FEW :]  # the newest; a crowd would keep the window busy for a minute
            self._session.advice.refine([*legible, selected] if selected else legible, figures)
        return sheet

    def _pressed(self, event: QMouseEvent) -> bool:
        editor = self._session.editor
        self._press = self._handle = self._preview = None
        self._stroke = []
        if event.modifiers() or not self.view.takes_clicks:
            return False
        self._pointer = self._press = event.position()
        self._pressed_on, self._dragging = self._in_plane(self._press), False
        self._is_right = event.button() == Qt.MouseButton.RightButton
        if editor and event.button() == Qt.MouseButton.LeftButton:
            editor.axis = self.view.axis
            if self._is_painting(editor):
                self._stroke = [self._pressed_on]
            else:
                transform = self.view.transform()
                gaps = [QLineF(transform.map(QPointF(*point)), self._press).length() for point in editor.handles]
                self._handle = int(np.argmin(gaps)) if gaps and min(gaps) <= GRIP else None
        if not self._is_held and event.type() == QEvent.Type.MouseButtonDblClick:
            self.view.surface.mousePressEvent(event)  # two quick clicks are two clicks; napari would zoom
            return True
        return self._is_held

    def _moved(self, event: QMouseEvent) -> bool:
        before, self._pointer, editor = self._pointer, event.position(), self._session.editor
        if self._press is not None:
            self._dragging |= QLineF(self._press, self._pointer).length() > SLIP
        if self._stroke:
            self._stroke.append(self._in_plane(self._pointer))
        elif self._is_held and self._is_right and self._dragging and before is not None:
            self._controller.shift_window(self._pointer.x() - before.x(), self._pointer.y() - before.y())
        elif editor and self._dragging and self._handle is not None:
            with suppress(BoxNetError):
                self._preview = editor.dragged(self._handle, self._in_plane(self._pointer))
            self.redraw()
        if editor and (editor.state.draft.points or editor.tool in (*BRUSHES, "solid")):
            self.update()
        return self._is_held

    def _released(self, event: QMouseEvent) -> bool:
        press, handle, stroke, was_held = self._press, self._handle, self._stroke, self._is_held
        point, end, label = self._pressed_on, event.position(), self._session.label
        self._press = self._handle = self._preview = None
        self._stroke = []
        if press is None:
            return False
        if stroke:
            self._edit(lambda editor: editor.paint(stroke, self._radius(), label))
        elif self._dragging or QLineF(press, end).length() > SLIP:
            if handle is not None:
                self._edit(lambda editor: editor.drag(handle, self._in_plane(end)))
        elif event.button() == Qt.MouseButton.LeftButton:
            self._edit(lambda editor: editor.click(point, label))
        elif event.button() == Qt.MouseButton.RightButton:
            self._edit(lambda editor: editor.select(point))
        return was_held

    @property
    def _is_held(self) -> bool:
        """Whether the button that is down is ours, and not the view's."""
        return self._press is not None and (self._handle is not None or bool(self._stroke) or self._is_right)

    def _is_painting(self, editor: Editor) -> bool:
        return editor.tool in BRUSHES and not editor.state.draft.region

    def _edit(self, change: Callable[[Editor], object]) -> None:
        self._controller.edit(change, self.view.axis)

    def _zoom(self) -> float:
        return abs(self.view.transform().determinant()) ** 0.5

    def _radius(self) -> float:
        return self._controller.brush / self._zoom()

    def _visible(self) -> QRectF:
        return self.view.transform().inverted()[0].mapRect(QRectF(self.rect()))

    def _in_plane(self, position: QPointF) -> Point:
        half = 0.5 / self.devicePixelRatioF()  # the mouse names a screen pixel by its corner
        point = self.view.transform().inverted()[0].map(position + QPointF(half, half))
        return point.x(), point.y()


def _prepare(painter: QPainter, transform: QTransform) -> None:
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setTransform(transform)

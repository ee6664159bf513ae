"""A transparent sheet over napari's canvas, which shows the annotation and tells clicks from drags.

Shapes and Vectors layers rebuild all their triangles at every change, and their lines thicken with the zoom.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Layer
from qtpy.QtCore import QEvent, QLineF, QObject, QPointF, QRectF, Qt, QTimer
from qtpy.QtGui import QMouseEvent, QPainter, QPaintEvent, QPixmap, QTransform
from qtpy.QtWidgets import QWidget

from boxnet.annotations import Shape
from boxnet.apps.annotator import painting
from boxnet.apps.annotator.editor import Editor, Point, State
from boxnet.apps.annotator.picture import add_picture
from boxnet.apps.annotator.session import Session
from boxnet.apps.model import Rectangle
from boxnet.errors import BoxNetError

SLIP = 4  # screen pixels that the pointer may move during a click
GRIP = 7  # screen pixels from a handle within which a drag moves it
LEGIBLE = 10  # screen pixels across an object, below which its outline is not worth refining
type Edit = Callable[[Callable[[Editor], object]], None]


class Canvas(QWidget):
    """Lies on ``surface``, the widget in which napari draws, and passes each mouse action to ``edit``."""

    def __init__(self, viewer: Viewer, surface: QWidget, session: Session, edit: Edit) -> None:
        super().__init__(surface)
        self._viewer, self._surface, self._session, self._edit = viewer, surface, session, edit
        self._layers: list[Layer] = []
        self._figures = painting.Figures()
        self._sheet: tuple[tuple[Any, ...], QPixmap] | None = None
        self._pointer: QPointF | None = None
        self._press: QPointF | None = None
        self._pressed_on: Point = (0, 0)
        self._handle: int | None = None
        self._dragging = False
        self._preview: State | None = None
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        surface.installEventFilter(self)
        viewer.scene.camera.events.connect(self._follow_camera)
        self.resize(surface.size())
        self.show()

    @property
    def is_flat(self) -> bool:
        """Whether napari shows one slice of our image, which is the only view that can be annotated."""
        dims = self._viewer.dims
        shown = bool(self._layers) and self._layers[0] in self._viewer.layers and not self._viewer.canvas.grid.enabled
        return shown and set(dims.displayed) == {dims.ndim - 2, dims.ndim - 1}

    @property
    def pointer(self) -> Point | None:
        """Where in the image the mouse is."""
        return self._in_image(self._pointer) if self._pointer is not None and self.is_flat else None

    def show_image(self) -> None:
        """Replace the layers with those of the session's image."""
        for layer in self._layers:
            if layer in self._viewer.layers:
                layer.locked = False
                self._viewer.layers.remove(layer)
        self._layers, self._figures, self._press = [], painting.Figures(), None
        self._viewer.dims.ndisplay = 2
        if self._session.image:
            self._layers = add_picture(self._viewer, self._session.image)
            self._viewer.dims.order = tuple(range(self._viewer.dims.ndim))
            self._viewer.fit_to_view()

    def look_at(self, point: Point, size: float) -> None:
        """Centre the view on something ``size`` pixels across, with room round it."""
        if self._layers:
            camera, scale = self._viewer.scene.camera, self._layers[0].scale[-2:]
            camera.center = tuple(np.multiply(point[::-1], scale))
            camera.zoom = min(self.width(), self.height()) / max(3 * size, 60)

    def visible_window(self) -> Rectangle:
        """The part of the image that is in view."""
        image = self._session.image
        if image and self.is_flat:
            window = self._view().translated(0.5, 0.5).toAlignedRect().intersected(QRectF(0, 0, *image.size).toRect())
            if not window.isEmpty():
                return window.getRect()
        raise BoxNetError("The image is out of view.")

    def visible_suggestions(self) -> list[Shape]:
        """The predictions in view that could be accepted."""
        editor, advice = self._session.editor, self._session.advice
        if not (editor and advice and self.is_flat):
            return []
        objects = list(editor.annotation.objects_on(editor.slice).values())
        return self._figures.within(self._view(), advice.suggestions(editor.slice, objects))

    def detach(self) -> None:
        """Stop following napari's camera."""
        self._viewer.scene.camera.events.disconnect(self._follow_camera)

    def redraw(self) -> None:
        """Draw the objects afresh."""
        self._sheet = None
        self.update()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Follow the mouse. Whatever is not a drag of a handle goes on to napari, which pans and zooms."""
        kind = event.type()
        if kind == QEvent.Type.Resize:
            self.resize(self._surface.size())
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
        editor = self._session.editor
        if editor is None or not self.is_flat:
            return
        transform = self._transform()
        key = transform, self.size(), self.devicePixelRatioF()
        if self._sheet is None or self._sheet[0] != key:
            self._sheet = key, self._draw_objects(editor, transform)
        draft, handles = editor.draft, list(editor.handles)
        if self._preview and self._handle is not None:
            handles[self._handle] = self.pointer or handles[self._handle]
            draft = self._preview.draft if draft.points else draft
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._sheet[1])
            _prepare(painter, transform)
            painting.draw_guides(painter, draft, self.pointer, self._view(), self._viewer.scene.camera.zoom)
            painting.draw_handles(painter, handles, painting.WHITE)

    def _follow_camera(self) -> None:
        QTimer.singleShot(0, self.update)  # napari reports a pan or zoom while drawing it, when this sheet is painted

    def _draw_objects(self, editor: Editor, transform: QTransform) -> QPixmap:
        sheet = QPixmap(self.size() * self.devicePixelRatioF())
        sheet.setDevicePixelRatio(self.devicePixelRatioF())
        sheet.fill(Qt.GlobalColor.transparent)
        annotation, selection = (self._preview or editor.state).annotation, editor.selection
        advice, objects = self._session.advice, list(annotation.objects_on(editor.slice).values())
        shapes = sorted(self._figures.within(self._view(), objects), key=lambda shape: shape is selection)
        colours = self._session.colours
        group = selection.group if isinstance(selection, Shape) else None
        suggestions = self.visible_suggestions()
        width = 2 if len(shapes) + len(suggestions) <= painting.FEW else 1
        with QPainter(sheet) as painter:
            _prepare(painter, transform)
            for region in annotation.regions:
                if region.index == editor.slice:
                    painting.draw_region(painter, region, region is selection)
            for shape in suggestions:
                self._figures.draw_suggestion(painter, shape, width)
            for shape in shapes:
                chosen = shape is selection or (group is not None and shape.group == group)
                rings, colour = advice.outline(shape) if advice else None, colours.get(shape.label, painting.WHITE)
                self._figures.draw(painter, shape, rings, colour, 3 if chosen else width)
        if advice and not self._preview:
            smallest = LEGIBLE / self._viewer.scene.camera.zoom
            advice.refine([shape for shape in shapes if shape.tilted_box.diameter >= smallest], objects)
        return sheet

    def _pressed(self, event: QMouseEvent) -> bool:
        active, editor = self._viewer.layers.selection.active, self._session.editor
        self._press = self._handle = self._preview = None
        if event.modifiers() or not self.is_flat or (active is not None and active.mode != "pan_zoom"):
            return False
        self._pointer = self._press = event.position()
        self._pressed_on, self._dragging = self._in_image(self._press), False
        if editor and event.button() == Qt.MouseButton.LeftButton:
            transform = self._transform()
            gaps = [QLineF(transform.map(QPointF(*point)), self._press).length() for point in editor.handles]
            self._handle = int(np.argmin(gaps)) if gaps and min(gaps) <= GRIP else None
        if self._handle is None and event.type() == QEvent.Type.MouseButtonDblClick:
            self._surface.mousePressEvent(event)  # two quick clicks are two clicks; napari would zoom
            return True
        return self._handle is not None

    def _moved(self, event: QMouseEvent) -> bool:
        self._pointer, editor = event.position(), self._session.editor
        if self._press is not None:
            self._dragging |= QLineF(self._press, self._pointer).length() > SLIP
        if editor and self._dragging and self._handle is not None:
            with suppress(BoxNetError):
                self._preview = editor.dragged(self._handle, self._in_image(self._pointer))
            self.redraw()
        elif editor and editor.draft.points:
            self.update()
        return self._handle is not None

    def _released(self, event: QMouseEvent) -> bool:
        press, handle, point, end = self._press, self._handle, self._pressed_on, event.position()
        self._press = self._handle = self._preview = None
        if press is None:
            return False
        if self._dragging or QLineF(press, end).length() > SLIP:
            if handle is not None:
                self._edit(lambda editor: editor.drag(handle, self._in_image(end)))
        elif event.button() == Qt.MouseButton.LeftButton:
            self._edit(lambda editor: editor.click(point, self._session.label))
        elif event.button() == Qt.MouseButton.RightButton:
            self._edit(lambda editor: editor.select(point))
        return handle is not None

    def let_go(self) -> None:
        """End a drag of a handle without effect: a key may be about to change what is being dragged."""
        if self._handle is not None:
            self._press = self._handle = self._preview = None

    def _transform(self) -> QTransform:
        """From the image's (x, y) to this widget's."""
        origin, right, down = (
            np.array(self._layers[0].world_to_data(self._viewer.canvas_to_world(row_column)))[:-3:-1]
            for row_column in ((0, 0), (0, 1), (1, 0))
        )
        return QTransform(*(right - origin), *(down - origin), *origin).inverted()[0]

    def _view(self) -> QRectF:
        return self._transform().inverted()[0].mapRect(QRectF(self.rect()))

    def _in_image(self, position: QPointF) -> Point:
        half = 0.5 / self.devicePixelRatioF()  # the mouse names a screen pixel by its corner
        point = self._transform().inverted()[0].map(position + QPointF(half, half))
        return point.x(), point.y()


def _prepare(painter: QPainter, transform: QTransform) -> None:
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setTransform(transform)

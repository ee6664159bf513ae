"""Connects a session to a napari window: the views, the keys and the buttons."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from napari import Viewer
from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QApplication, QDockWidget, QOpenGLWidget, QScrollArea, QWidget

from boxnet.apps.annotator import wording
from boxnet.apps.annotator.canvas import Canvas
from boxnet.apps.annotator.controls import Controls
from boxnet.apps.annotator.editor import Editor
from boxnet.apps.annotator.main_view import MainView
from boxnet.apps.annotator.session import Session
from boxnet.apps.annotator.side_views import SideViews, set_window
from boxnet.apps.figures import Figure
from boxnet.apps.slice_plane import Z
from boxnet.errors import BoxNetError

POLL_MS = 20
BRUSH_STEP = 1.4
WINDOW_DRAG = 250  # screen pixels over which a drag doubles the window, or moves the level by its width
LAYER_DOCKS = ("layer controls", "layer list")
type Action = Callable[[], object]
type Change = Callable[[Editor], object]


class Panel(QScrollArea):
    """Call ``start`` once the panel is docked in the window."""

    def __init__(self, viewer: Viewer, session: Session) -> None:
        super().__init__(widgetResizable=True, minimumWidth=340, focusPolicy=Qt.FocusPolicy.NoFocus)
        self.viewer, self.session, self.brush = viewer, session, 8.0
        self._shown: object = self  # the image that the layers show; anything else, to begin with
        self._alert = ""
        self._seen: object = None
        self._keys = self._actions()
        self.controls = Controls(session, lambda key: self.act(self._keys[key]), self._choose_tool)
        self.controls.images.textActivated.connect(lambda stem: self.act(partial(session.go, stem)))
        self.controls.new_class.returnPressed.connect(self._add_class)
        self.controls.classes.linkActivated.connect(lambda at: self.act(partial(self._choose_class, int(at))))
        self.setWidget(self.controls)

    def start(self) -> None:
        """Take over the canvas and the keys, and show the first image."""
        dock = self.parentWidget()
        while not isinstance(dock, QDockWidget):
            dock = dock.parentWidget()
        window = dock.parentWidget()
        self._main = MainView(self.viewer, window.findChild(QOpenGLWidget))
        self.sides = SideViews(self._move, self._layer)
        self._side_dock = QDockWidget(window, objectName="side views", visible=False)
        self._side_dock.setTitleBarWidget(QWidget())  # it comes and goes with volumes
        self._side_dock.setWidget(self.sides)
        window.addDockWidget(Qt.DockWidgetArea.LeftDockWidgetArea, self._side_dock)
        self._layer_docks = [each for each in window.findChildren(QDockWidget) if each.windowTitle() in LAYER_DOCKS]
        self.canvas = Canvas(self._main, self)
        self.canvases = [*(Canvas(view, self) for view in self.sides.views), self.canvas]  # by axis
        for keys, action in self._keys.items():
            for key in keys.split():
                repeats = key in wording.REPEATING
                QShortcut(QKeySequence(key), self.canvas, partial(self.act, action), autoRepeat=repeats)
        self.viewer.dims.events.connect(self._follow_slider)
        self.viewer.scene.camera.events.connect(self._follow_camera)
        QTimer(self.canvas, interval=POLL_MS, timeout=self._poll).start()
        # Closing the panel gives the mouse and the keys back to napari.
        dock.destroyed.connect(self.canvas.deleteLater)
        dock.destroyed.connect(self._side_dock.deleteLater)
        dock.destroyed.connect(lambda: self._stop())
        self.act(lambda: None)
        self._main.surface.setFocus()
        self.session.assistant.prepare()

    def act(self, action: Action) -> None:
        """Do something, then show the result, or why it was refused."""
        for canvas in self.canvases:
            canvas.let_go()
        self._alert = ""
        try:
            action()
            self._show_image()
        except BoxNetError as error:
            self._alert = str(error)
        self._refresh()

    def edit(self, change: Change, axis: int) -> None:
        """``act``, for a change to the open image's annotation in the plane across ``axis``."""
        self.act(partial(self._edit, change, axis))

    def shift_window(self, right: float, down: float) -> None:
        """Widen the window for a drag to the right, and raise the level for one downwards."""
        low, high = self._layer().contrast_limits
        window = high - low
        set_window(self._layer(), window * 2 ** (right / WINDOW_DRAG), (low + high) / 2 + window * down / WINDOW_DRAG)

    def _stop(self) -> None:
        self.viewer.dims.events.disconnect(self._follow_slider)
        self.viewer.scene.camera.events.disconnect(self._follow_camera)
        self.session.close()

    def _edit(self, change: Change, axis: int | None = None) -> None:
        """A key acts in the plane under the pointer."""
        editor = self.session.editing()
        if not self._main.is_flat:
            raise BoxNetError(wording.NOT_FLAT)
        editor.axis = self._hovered().view.axis if axis is None else axis
        change(editor)
        self.session.record()

    def _actions(self) -> dict[str, Action]:
        session = self.session
        tools = {key: tool for tool, (_, key) in wording.TOOLS.items()}
        edits: dict[str, Change] = {
            **{key: partial(Editor.choose, tool=tool) for key, tool in tools.items()},
            "Ctrl+Z": Editor.undo,
            "Ctrl+Shift+Z": Editor.redo,
            "Esc": Editor.cancel,
            "Return Enter": lambda editor: editor.finish(session.label),
            "Del Backspace": Editor.delete,
            "Shift+Del Shift+Backspace": partial(Editor.delete, whole=True),
            "L": lambda editor: editor.relabel(session.label),
            "P": Editor.add_part,
            "R": Editor.mark_region,
            "C": Editor.toggle_slice,
            "Shift+C": Editor.toggle_image,
            "A": lambda editor: editor.accept([editor.gestures().proposal_at(self._hovered().pointer)]),
            "X": lambda editor: editor.reject([editor.gestures().proposal_at(self._hovered().pointer)]),
            "Shift+A": lambda editor: editor.accept(self._proposals_in_view(editor)),
            "Shift+X": lambda editor: editor.reject(self._proposals_in_view(editor)),
        }
        return {
            **{keys: partial(self._edit, change) for keys, change in edits.items()},
            **{str(n + 1): partial(self._choose_class, n) for n in range(9)},
            "N PgDown": partial(session.step, 1),
            "B PgUp": partial(session.step, -1),
            "Right": partial(self._step_plane, 1),
            "Left": partial(self._step_plane, -1),
            "]": partial(self._resize_brush, BRUSH_STEP),
            "[": partial(self._resize_brush, 1 / BRUSH_STEP),
            "J": partial(self._review, 1),
            "Shift+J": partial(self._review, -1),
            "S": self._suggest,
            "T": session.train,
            "Shift+T": session.cancel_training,
            "U": session.seek,
        }

    def _hovered(self) -> Canvas:
        return next((canvas for canvas in self.canvases if canvas.pointer), self.canvas)

    def _layer(self) -> Any:
        """The one whose window and level are set."""
        active = self.viewer.layers.selection.active
        return active if active in self._main.layers else self._main.layers[0]

    def _choose_tool(self, tool: Any) -> None:
        self.edit(partial(Editor.choose, tool=tool), Z)

    def _choose_class(self, position: int) -> None:
        if position >= len(self.session.labels):
            raise BoxNetError(f"There is no class {position + 1} yet: type its name below.")
        self.session.choose_label(self.session.labels[position])

    def _add_class(self) -> None:
        self.act(partial(self.session.choose_label, self.controls.new_class.text()))
        self.controls.new_class.clear()
        self._main.surface.setFocus()

    def _resize_brush(self, factor: float) -> None:
        self.brush = float(np.clip(self.brush * factor, 1, 200))

    def _move(self, axis: int, index: int) -> None:
        self.act(lambda: self.session.editing().go(axis, index))

    def _step_plane(self, by: int) -> None:
        editor, axis = self.session.editor, self._hovered().view.axis
        if editor:
            editor.go(axis, editor.cursor[axis] + by)
        elif self.session.image and self.session.image.is_volume:
            self.viewer.dims.set_current_step(-3, self.viewer.dims.current_step[-3] + by)

    def _review(self, by: int) -> None:
        place = self.session.review(by)
        self._show_image()
        self._main.look_at((place.x, place.y), place.size)

    def _suggest(self) -> None:
        index = self.session.editing().slice
        if self.session.advice:
            self.session.advice.predict(index, self.canvas.visible_window())

    def _proposals_in_view(self, editor: Editor) -> list[Figure]:
        """Those that the main view has drawn. No other has been looked at."""
        offered = set(editor.offered)
        if not (shown := [figure for figure in self.canvas.shown_proposals if figure in offered]):
            raise BoxNetError("No dotted outline is in view.")
        return shown

    def _show_image(self) -> None:
        """Bring the views and the sliders to the session's image and planes."""
        image, editor = self.session.image, self.session.editor
        volume = image if image and image.is_volume else None
        self.viewer.dims.events.disconnect(self._follow_slider)
        try:
            if image is not self._shown:
                self._shown = image
                self.sides.show_image(None, ())
                self._show_docks(is_volume=volume is not None)
                self._main.show_image(image)
                self.sides.show_image(volume, self._main.layers)
            if volume and editor:
                self.viewer.dims.set_point(-3, editor.slice)
                self.sides.show_planes(editor.cursor)
        finally:
            self.viewer.dims.events.connect(self._follow_slider)

    def _show_docks(self, *, is_volume: bool) -> None:
        """The side views take the place of napari's layer controls. Both at once would outgrow a small screen."""
        shown, hidden = ([self._side_dock], self._layer_docks) if is_volume else (self._layer_docks, [self._side_dock])
        if self._side_dock.isVisible() != is_volume:
            for dock in hidden:
                dock.hide()
            for dock in shown:
                dock.show()
            self.window().layout().activate()

    def _follow_slider(self) -> None:
        editor = self.session.editor
        if editor and editor.file.depth > 1 and self._main.is_flat:
            self.canvas.let_go()
            editor.go(Z, self.viewer.dims.point[-3])
        self._refresh()

    def _follow_camera(self) -> None:
        QTimer.singleShot(0, self.canvas.update)  # napari reports a pan or zoom while drawing it, and the sheet with it

    def _poll(self) -> None:
        """Show what has happened in the background."""
        session, changed = self.session, True
        try:
            if changed := session.poll():
                self._show_image()
        except BoxNetError as error:
            self._alert, changed = str(error), True
        while not session.assistant.news.empty():
            self._alert, changed = session.assistant.news.get() or self._alert, True
        if changed:
            self._refresh()
        elif self._seen != self._background():
            self._refresh_controls()

    def _background(self) -> object:
        session = self.session
        return dict(session.progress), session.loop.progress(), session.advice and session.advice.is_predicting

    def _refresh(self) -> None:
        self._refresh_controls()
        for canvas in self.canvases:
            canvas.redraw()

    def _refresh_controls(self) -> None:
        self._seen = self._background()
        alert = self.session.problem or self._alert or ("" if self._main.is_flat else wording.NOT_FLAT)
        self.controls.refresh(alert, self.session.loop.progress())


def open_window(session: Session) -> Panel:
    """A napari window for a session."""
    viewer = Viewer(title="BoxNet", show=False, show_welcome_screen=False)
    panel = Panel(viewer, session)
    viewer.window.add_dock_widget(panel, name="Six-click annotator", area="right", add_vertical_stretch=False)
    viewer.show()
    # napari's first size leaves almost no room for the image between two panels.
    viewer.window.set_geometry(*panel.screen().availableGeometry().getRect())
    panel.window().showMaximized()
    QApplication.processEvents()
    panel.start()
    return panel

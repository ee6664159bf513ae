"""The panel beside the image: the keys, the classes, the counts, and what to do next."""

from collections.abc import Callable
from functools import partial

from napari import Viewer
from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import (
    QApplication,
    QComboBox,
    QDockWidget,
    QLabel,
    QLineEdit,
    QOpenGLWidget,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from boxnet.apps.annotator import wording
from boxnet.apps.annotator.canvas import Canvas
from boxnet.apps.annotator.editor import Editor, shape_at
from boxnet.apps.annotator.session import Session
from boxnet.errors import BoxNetError

POLL_MS = 40
type Action = Callable[[], object]


class Panel(QScrollArea):
    """Connects a session to a napari window. Call ``start`` once the panel is docked in it."""

    def __init__(self, viewer: Viewer, session: Session) -> None:
        super().__init__(widgetResizable=True, minimumWidth=290, focusPolicy=Qt.FocusPolicy.NoFocus)
        self.viewer, self.session = viewer, session
        self._shown: object = self  # the image that the layers show; anything else, to begin with
        self._images = QComboBox(focusPolicy=Qt.FocusPolicy.NoFocus, minimumContentsLength=12)
        self._images.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self._images.addItems(list(session.images))
        self._images.textActivated.connect(lambda stem: self.act(partial(session.go, stem)))
        self._new_class = QLineEdit(placeholderText="Add a class, then Enter", focusPolicy=Qt.FocusPolicy.ClickFocus)
        self._new_class.returnPressed.connect(self._add_class)
        self._status, self._prompt, self._classes, self._keys = (
            QLabel(wordWrap=True, textFormat=Qt.TextFormat.RichText) for _ in range(4)
        )
        self._prompt.setMinimumHeight(3 * self._prompt.fontMetrics().lineSpacing())
        self._classes.linkActivated.connect(lambda position: self.act(partial(self._choose, int(position))))
        self._alert = ""
        self._progress: dict[str, str] = {}
        content = QWidget()
        layout = QVBoxLayout(content)
        for widget in self._images, self._status, self._prompt, self._classes, self._new_class, self._keys:
            layout.addWidget(widget)
        layout.addStretch()
        self.setWidget(content)

    def start(self) -> None:
        """Take over the canvas and the keys, and show the first image."""
        dock = self.parentWidget()
        while not isinstance(dock, QDockWidget):
            dock = dock.parentWidget()
        surface = dock.parentWidget().findChild(QOpenGLWidget)
        self.canvas = Canvas(self.viewer, surface, self.session, self.edit)
        for keys, action in self._actions().items():
            for key in keys.split():
                QShortcut(
                    QKeySequence(key), self.canvas, partial(self.act, action), autoRepeat=key in wording.REPEATING
                )
        self.viewer.dims.events.connect(self._follow_slider)
        QTimer(self.canvas, interval=POLL_MS, timeout=self._poll).start()
        # Closing the panel gives the mouse and the keys back to napari.
        dock.destroyed.connect(self.canvas.deleteLater)
        dock.destroyed.connect(lambda: self._stop())
        self.act(lambda: None)
        surface.setFocus()

    def act(self, action: Action) -> None:
        """Do something, then show the result, or why it was refused."""
        self.canvas.let_go()
        self._alert = ""
        try:
            action()
            self._show_image()
        except BoxNetError as error:
            self._alert = str(error)
        self._refresh()

    def edit(self, change: Callable[[Editor], object]) -> None:
        """``act``, for a change to the open image's annotation."""
        self.act(partial(self._edit, change))

    def _stop(self) -> None:
        self.viewer.dims.events.disconnect(self._follow_slider)
        self.canvas.detach()
        self.session.close()

    def _edit(self, change: Callable[[Editor], object]) -> None:
        editor = self.session.editing()
        if not self.canvas.is_flat:
            raise BoxNetError(wording.NOT_FLAT)
        change(editor)
        self.session.record()

    def _actions(self) -> dict[str, Action]:
        session = self.session
        edits: dict[str, Callable[[Editor], object]] = {
            "Ctrl+Z": Editor.undo,
            "Ctrl+Shift+Z": Editor.redo,
            "Esc": Editor.cancel,
            "Del Backspace": Editor.delete,
            "L": lambda editor: editor.relabel(session.label),
            "P": Editor.add_part,
            "R": Editor.mark_region,
            "C": Editor.toggle_slice,
            "Shift+C": Editor.toggle_image,
            "A": self._accept_one,
            "Shift+A": self._accept_all,
        }
        return {
            **{keys: partial(self._edit, change) for keys, change in edits.items()},
            **{str(n + 1): partial(self._choose, n) for n in range(9)},
            "N PgDown": partial(session.step, 1),
            "B PgUp": partial(session.step, -1),
            "Right": partial(self._step_slice, 1),
            "Left": partial(self._step_slice, -1),
            "J": partial(self._review, 1),
            "Shift+J": partial(self._review, -1),
            "S": self._suggest,
        }

    def _choose(self, position: int) -> None:
        if position >= len(self.session.labels):
            raise BoxNetError(f"There is no class {position + 1} yet: type its name below.")
        self.session.choose_label(self.session.labels[position])

    def _add_class(self) -> None:
        self.act(partial(self.session.choose_label, self._new_class.text()))
        self._new_class.clear()
        self.canvas.parentWidget().setFocus()

    def _step_slice(self, by: int) -> None:
        if self.session.image and self.session.image.is_volume:
            self.viewer.dims.set_current_step(-3, self.viewer.dims.current_step[-3] + by)

    def _review(self, by: int) -> None:
        place = self.session.review(by)
        self._show_image()
        self.canvas.look_at((place.x, place.y), place.size)

    def _suggest(self) -> None:
        index = self.session.editing().slice
        if self.session.advice is None:
            raise BoxNetError(wording.NO_MODEL)
        self.session.advice.predict(index, self.canvas.visible_window())

    def _accept_one(self, editor: Editor) -> None:
        shapes, pointer = dict(enumerate(self.canvas.visible_suggestions())), self.canvas.pointer
        found = shape_at(shapes, pointer) if pointer else None
        if found is None:
            raise BoxNetError("Point at a dotted outline first." if self.session.advice else wording.NO_MODEL)
        editor.accept([shapes[found]])

    def _accept_all(self, editor: Editor) -> None:
        if not (shapes := self.canvas.visible_suggestions()):
            raise BoxNetError("No dotted outline is in view." if self.session.advice else wording.NO_MODEL)
        editor.accept(shapes)

    def _show_image(self) -> None:
        """Bring the layers and the slider to the session's image and slice."""
        image, editor = self.session.image, self.session.editor
        self.viewer.dims.events.disconnect(self._follow_slider)
        try:
            if image is not self._shown:
                self._shown = image
                self.canvas.show_image()
            if image and editor and image.is_volume:
                self.viewer.dims.set_point(-3, editor.slice)
        finally:
            self.viewer.dims.events.connect(self._follow_slider)

    def _follow_slider(self) -> None:
        editor = self.session.editor
        if editor and editor.file.depth > 1 and self.canvas.is_flat:
            self.canvas.let_go()
            editor.slice = min(max(round(self.viewer.dims.point[-3]), 0), editor.file.depth - 1)
        self._refresh()

    def _poll(self) -> None:
        """Show what the background threads have found."""
        assistant, changed = self.session.assistant, self._progress != self.session.progress
        while assistant and not assistant.news.empty():
            self._alert, changed = assistant.news.get() or self._alert, True
        if changed:
            self._refresh()

    def _refresh(self) -> None:
        session = self.session
        if session.advice and session.editor:
            session.advice.visit(session.editor.slice)
        self._images.setCurrentText(session.stem)
        self._progress = dict(session.progress)
        self._status.setText(wording.status(session))
        alert = session.problem or self._alert or ("" if self.canvas.is_flat else wording.NOT_FLAT)
        self._prompt.setText(wording.alert(alert) if alert else wording.prompt(session))
        self._classes.setText(wording.classes(session))
        self._keys.setText(wording.keys(session))
        self.canvas.redraw()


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

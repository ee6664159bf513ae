"""The widgets beside the image: what to do next, the buttons, the tools, the classes and the keys."""

from collections.abc import Callable, Iterable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QComboBox,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QProgressBar,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from boxnet.apps.annotator import wording
from boxnet.apps.annotator.session import Session
from boxnet.apps.rounds import Progress

_STYLE = """
QPushButton { padding: 4px 2px }
QPushButton:checked { background: #2f6fed; color: white }
QPushButton[suggested="true"] { background: #17803d; color: white }
QLabel#step { border: 1px solid #17803d; border-radius: 4px; padding: 4px }
"""
TOOL_COLUMNS = 3


class Controls(QWidget):
    """Shows a session. A button calls ``press`` with its key, or ``choose`` with its tool."""

    def __init__(self, session: Session, press: Callable[[str], None], choose: Callable[[str], None]) -> None:
        super().__init__(styleSheet=_STYLE)
        self._session = session
        self.images = QComboBox(focusPolicy=Qt.FocusPolicy.NoFocus, minimumContentsLength=12)
        self.images.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.images.addItems(list(session.images))
        self.new_class = QLineEdit(placeholderText="Add a class, then Enter", focusPolicy=Qt.FocusPolicy.ClickFocus)
        self._status, self._step, self._scores, self._prompt, self.classes, self._keys = (
            QLabel(wordWrap=True, textFormat=Qt.TextFormat.RichText, alignment=Qt.AlignmentFlag.AlignTop)
            for _ in range(6)
        )
        self._step.setObjectName("step")
        for label, lines in (self._step, 4.7), (self._prompt, 3):  # so that the buttons stay where they are
            label.setMinimumHeight(int(lines * label.fontMetrics().lineSpacing()))
        self._bar = QProgressBar(maximum=100, textVisible=False, maximumHeight=6)
        self.buttons = {key: _button(text, partial(press, key)) for key, text in wording.BUTTONS.items()}
        self.tools = {
            tool: _button(f"{name} ({key})", partial(choose, tool), checkable=True)
            for tool, (name, key) in wording.TOOLS.items()
        }
        grid = QGridLayout(spacing=3)
        for n, button in enumerate(self.tools.values()):
            grid.addWidget(button, *divmod(n, TOOL_COLUMNS))
        layout = QVBoxLayout(self)
        layout.setSpacing(5)
        for widget in self.images, self._status, self._step:
            layout.addWidget(widget)
        for keys in ("C", "Shift+C", "T", "Shift+T", "U"), ("Shift+A", "Shift+X"):
            layout.addLayout(_row(self.buttons[key] for key in keys))
        layout.addWidget(self._bar)
        layout.addWidget(self._scores)
        layout.addLayout(grid)
        for widget in self._prompt, self.classes, self.new_class, self._keys:
            layout.addWidget(widget)
        layout.addStretch()

    def refresh(self, alert: str, progress: Progress | None) -> None:
        """Show the session as it is now. An ``alert`` takes the place of the prompt."""
        session, editor = self._session, self._session.editor
        is_volume = bool(editor and editor.file.depth > 1)
        is_whole = is_volume or bool(editor and editor.file.is_slide)
        step, suggested = wording.next_step(session, is_training=progress is not None)
        self.images.setCurrentText(session.stem)
        self._status.setText(wording.status(session))
        self._step.setText(step)
        self._bar.setValue(round(100 * progress.fraction) if progress else 0)
        self._scores.setText(wording.training(session, progress))
        self._prompt.setText(wording.alert(alert) if alert else wording.prompt(session))
        self.classes.setText(wording.classes(session))
        self._keys.setText(wording.keys(session))
        hidden = {"C": is_whole, "Shift+C": not is_whole, "T": progress is not None, "Shift+T": progress is None}
        for key, button in self.buttons.items():
            button.setHidden(hidden.get(key, False))
            button.setEnabled(key not in ("Shift+A", "Shift+X") or bool(editor and editor.offered))
            if button.property("suggested") != (key == suggested):
                button.setProperty("suggested", key == suggested)
                button.style().polish(button)
        for tool, button in self.tools.items():
            button.setChecked(bool(editor and editor.tool == tool))
        self.tools["solid"].setEnabled(is_volume)


def _button(text: str, action: Callable[[], None], **properties: object) -> QPushButton:
    return QPushButton(text, focusPolicy=Qt.FocusPolicy.NoFocus, clicked=lambda: action(), **properties)


def _row(widgets: Iterable[QWidget]) -> QHBoxLayout:
    row = QHBoxLayout(spacing=3)
    for widget in widgets:
        row.addWidget(widget)
    return row

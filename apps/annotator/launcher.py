"""The widget in napari's Plugins menu: it asks for the folders, then becomes the annotator's panel."""

from pathlib import Path

from magicgui.widgets import FileEdit
from napari import Viewer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFormLayout, QLabel, QLineEdit, QPushButton, QStackedWidget, QWidget

from boxnet.apps.annotator import wording
from boxnet.apps.annotator.panel import Panel
from boxnet.apps.annotator.session import Session
from boxnet.errors import BoxNetError
from boxnet.settings import as_spacing


class Launcher(QStackedWidget):
    """Asks for IMAGES, CLICKS and, if they are needed, RUN and the pixel sizes."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self._viewer = napari_viewer
        self.images, self.clicks, self.run = (FileEdit(mode="d", nullable=True, value=None) for _ in range(3))
        self.spacing, self.training_spacing = (QLineEdit(placeholderText="mm, if files lack it") for _ in range(2))
        self.message = QLabel(wordWrap=True, textFormat=Qt.TextFormat.RichText)
        self.button = QPushButton("Start", clicked=self._start)
        form = QWidget()
        layout = QFormLayout(form)
        for name, field in ("Images", self.images), ("Clicks", self.clicks), ("Run (optional)", self.run):
            layout.addRow(name, field.native)
        layout.addRow("Spacing", self.spacing)
        layout.addRow("Training spacing", self.training_spacing)
        layout.addRow(self.button)
        layout.addRow(self.message)
        self.addWidget(form)

    def _start(self) -> None:
        images, clicks, run = (_path(field) for field in (self.images, self.clicks, self.run))
        try:
            if images is None or clicks is None:
                raise BoxNetError("Choose the folder of images, and a folder to save the clicks in.")
            own, trained = (as_spacing(field.text().strip() or None) for field in (self.spacing, self.training_spacing))
            panel = Panel(self._viewer, Session(images, clicks, run=run, spacing=own, training_spacing=trained))
        except BoxNetError as error:
            self.message.setText(wording.alert(str(error)))
            return
        self.setCurrentIndex(self.addWidget(panel))
        panel.start()


def _path(field: FileEdit) -> Path | None:
    text = field.line_edit.value.strip()
    return Path(text).expanduser() if text else None

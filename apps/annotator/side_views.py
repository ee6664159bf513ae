"""A volume's other two planes, and the window and level that all three share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QTransform, QWheelEvent
from qtpy.QtWidgets import QComboBox, QDoubleSpinBox, QHBoxLayout, QLabel, QSlider, QVBoxLayout, QWidget

from boxnet.apps.annotator.painting import PLANE_COLOURS
from boxnet.apps.annotator.picture import screen_directions
from boxnet.apps.slice_plane import SlicePlane, X, Y
from boxnet.imaging import Image

ZOOM_STEP = 1.2  # for one notch of the wheel
# Window and level in Hounsfield units.
PRESETS = {"Soft tissue": (400, 40), "Liver": (150, 60), "Lung": (1500, -600), "Bone": (1800, 400), "Brain": (80, 40)}
type Move = Callable[[int, int], None]  # an axis, and the index to which its plane goes


class SideView(QWidget):
    """One plane across x or y, in the colours of napari's layers. Dragging pans it, and the wheel zooms."""

    def __init__(self, axis: int, move: Move) -> None:
        super().__init__(mouseTracking=True, minimumHeight=120)
        self.axis, self.surface, self._move = axis, self, move
        self._image: Image | None = None
        self._layers: Sequence[Any] = ()
        self._index, self._zoom, self._pan = 0, 1.0, QPointF()
        self._grip: QPointF | None = None
        self._picture: tuple[object, QImage] | None = None

    @property
    def is_flat(self) -> bool:
        return self._image is not None

    takes_clicks = is_flat

    def show_image(self, image: Image | None, layers: Sequence[Any]) -> None:
        """Show another volume whole, or none."""
        self._image, self._layers, self._picture = image, layers, None
        self._index, self._zoom, self._pan = 0, 1.0, QPointF()

    def show_plane(self, index: int) -> None:
        self._index = index
        self.update()

    def transform(self) -> QTransform:
        """From the plane's two coordinates to this widget's."""
        assert self._image
        image, plane = self._image, SlicePlane(self.axis)
        spacing = image.spacing if image.spacing and np.isfinite(image.spacing).all() else (1, 1, 1)
        steps, extent = np.array(plane.drop(spacing)), np.array(plane.drop((*image.size, image.depth)))
        fit = 0.94 * (np.divide((self.width(), self.height()), steps * extent)).min()
        scale = fit * self._zoom * steps * screen_directions(image, self.axis)
        shift = np.array([self.width() / 2 + self._pan.x(), self.height() / 2 + self._pan.y()])
        return QTransform(scale[0], 0, 0, scale[1], *(shift - scale * (extent - 1) / 2))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), Qt.GlobalColor.black)
            if self._image:
                painter.setTransform(self.transform())
                painter.drawImage(QPointF(-0.5, -0.5), self._render(self._image))
                painter.resetTransform()
                painter.setPen(QColor(PLANE_COLOURS[self.axis]))
                painter.drawRect(self.rect().adjusted(0, 0, -1, -1))
                painter.drawText(6, 16, f"{'xy'[self.axis]} = {self._index}")

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._grip = event.position() - self._pan

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() and self._grip is not None:
            self._pan = event.position() - self._grip
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._grip = None

    def wheelEvent(self, event: QWheelEvent) -> None:
        notches = event.angleDelta().y() / 120
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:  # as in napari
            self._move(self.axis, self._index + int(np.sign(notches)))
            return
        zoom = float(np.clip(self._zoom * ZOOM_STEP**notches, 1, 200))
        anchor = event.position() - QPointF(self.width() / 2, self.height() / 2)
        self._pan, self._zoom = anchor + (self._pan - anchor) * (zoom / self._zoom), zoom
        self.update()

    def _render(self, image: Image) -> QImage:
        looks = [(tuple(each.contrast_limits), each.gamma, each.colormap.name, each.visible) for each in self._layers]
        if self._picture is None or self._picture[0] != (self._index, looks):
            values = image.read().take(self._index, axis=2 - self.axis)
            colours = np.zeros((*values.shape[:2], 3))
            for channel, layer in enumerate(self._layers):
                low, high = layer.contrast_limits
                shade = ((values if layer.rgb else values[..., channel]).astype(float) - low) / (high - low)
                shade = shade.clip(0, 1) ** layer.gamma
                colour = shade if layer.rgb else layer.colormap.map(shade.ravel())[:, :3].reshape(colours.shape)
                colours += layer.visible * colour
            pixels = np.ascontiguousarray((255 * colours.clip(0, 1)).round(), np.uint8)
            picture = QImage(pixels.data, *pixels.shape[1::-1], pixels.strides[0], QImage.Format.Format_RGB888)
            self._picture = (self._index, looks), picture.copy()
        return self._picture[1]


class SideViews(QWidget):
    """Both side views, each over its slider, and the window and level of the layer that ``layer`` gives."""

    def __init__(self, move: Move, layer: Callable[[], Any]) -> None:
        super().__init__(minimumWidth=300)
        self._layer = layer
        self.views = [SideView(axis, move) for axis in (X, Y)]
        self._sliders = [QSlider(Qt.Orientation.Horizontal, focusPolicy=Qt.FocusPolicy.NoFocus) for _ in self.views]
        layout, row = QVBoxLayout(self), QHBoxLayout()
        for view, slider in zip(self.views, self._sliders, strict=True):
            slider.valueChanged.connect(lambda index, axis=view.axis: move(axis, index))
            layout.addWidget(view, stretch=1)
            layout.addWidget(slider)
        self._boxes = [QDoubleSpinBox(minimum=least, maximum=1e9, keyboardTracking=False) for least in (0, -1e9)]
        for name, box in zip(("Window", "Level"), self._boxes, strict=True):
            box.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
            box.setStyleSheet("min-width: 50px; padding: 1px 3px")
            box.valueChanged.connect(lambda: set_window(layer(), *(each.value() for each in self._boxes)))
            box.editingFinished.connect(box.clearFocus)
            row.addWidget(QLabel(name))
            row.addWidget(box, stretch=1)
        self._presets = QComboBox(focusPolicy=Qt.FocusPolicy.NoFocus, placeholderText="CT window")
        self._presets.addItems(list(PRESETS))
        self._presets.textActivated.connect(lambda name: set_window(layer(), *PRESETS[name]))
        layout.addLayout(row)
        layout.addWidget(self._presets)

    def show_image(self, image: Image | None, layers: Sequence[Any]) -> None:
        """Show another volume, or none."""
        for view in self.views:
            view.show_image(image, layers)
        if image is None:
            return
        for slider, size in zip(self._sliders, image.size, strict=True):
            _quietly(slider, slider.setMaximum, size - 1)
        for layer in layers:
            for event in layer.events.contrast_limits, layer.events.gamma, layer.events.colormap, layer.events.visible:
                event.connect(self._follow_layer)
        self._presets.setVisible(image.modality == "CT" or layers[0].contrast_limits_range[0] < -500)
        self._presets.setCurrentIndex(-1)
        self._follow_layer()

    def show_planes(self, cursor: Sequence[int]) -> None:
        """Go to the planes through an (x, y, slice)."""
        for view, slider in zip(self.views, self._sliders, strict=True):
            view.show_plane(cursor[view.axis])
            _quietly(slider, slider.setValue, cursor[view.axis])

    def _follow_layer(self) -> None:
        low, high = self._layer().contrast_limits
        for box, value in zip(self._boxes, (high - low, (high + low) / 2), strict=True):
            _quietly(box, box.setDecimals, 0 if high - low >= 100 else 3)
            _quietly(box, box.setValue, value)
        for view in self.views:
            view.update()


def set_window(layer: Any, window: float, level: float) -> None:
    """Show the values within half a ``window`` of ``level``."""
    if (low := level - window / 2) < (high := level + window / 2):
        layer.contrast_limits = low, high


def _quietly(widget: QWidget, setter: Callable[[Any], None], value: float) -> None:
    widget.blockSignals(True)
    setter(value)
    widget.blockSignals(False)

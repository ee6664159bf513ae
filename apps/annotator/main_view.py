"""napari's own canvas, which shows a 2D image or the file's slices."""

from typing import Any

import numpy as np
from napari import Viewer
from qtpy.QtGui import QTransform
from qtpy.QtWidgets import QWidget

from boxnet.apps.annotator.picture import add_picture
from boxnet.apps.slice_plane import Point, Z
from boxnet.imaging import Image


class MainView:
    """The layers of the open image, and where napari draws them in ``surface``."""

    axis = Z

    def __init__(self, viewer: Viewer, surface: QWidget) -> None:
        self._viewer, self.surface = viewer, surface
        self.layers: list[Any] = []

    @property
    def is_flat(self) -> bool:
        """Whether napari shows one slice of our image, which is the only way in which it can be annotated."""
        dims = self._viewer.dims
        shown = bool(self.layers) and self.layers[0] in self._viewer.layers and not self._viewer.canvas.grid.enabled
        return shown and set(dims.displayed) == {dims.ndim - 2, dims.ndim - 1}

    @property
    def takes_clicks(self) -> bool:
        """Whether the mouse is free of napari's own tools."""
        active = self._viewer.layers.selection.active
        return self.is_flat and (active is None or active.mode == "pan_zoom")

    def transform(self) -> QTransform:
        """From the image's (x, y) to the surface's."""
        origin, right, down = (
            np.array(self.layers[0].world_to_data(self._viewer.canvas_to_world(row_column)))[:-3:-1]
            for row_column in ((0, 0), (0, 1), (1, 0))
        )
        return QTransform(*(right - origin), *(down - origin), *origin).inverted()[0]

    def show_image(self, image: Image | None) -> None:
        """Replace the layers."""
        for layer in self.layers:
            if layer in self._viewer.layers:
                layer.locked = False
                self._viewer.layers.remove(layer)
        self.layers = []
        self._viewer.dims.ndisplay = 2
        if image:
            self.layers = add_picture(self._viewer, image)
            self._viewer.dims.order = tuple(range(self._viewer.dims.ndim))
            self._viewer.dims.set_axis_label(0, "slice" if image.is_volume else "y")
            self._viewer.fit_to_view()

    def look_at(self, point: Point, size: float) -> None:
        """Centre the view on something ``size`` pixels across, with room round it."""
        if self.layers:
            camera, scale = self._viewer.scene.camera, self.layers[0].scale[-2:]
            camera.center = tuple(np.multiply(point[::-1], scale))
            camera.zoom = min(self.surface.width(), self.surface.height()) / max(3 * size, 60)

"""A 3D network's logits for a volume, and for any slice of it."""

from collections.abc import Callable

import cv2
import numpy as np

from boxnet.datasets.view import View, Window
from boxnet.graphsearch.geometry import by_channels
from boxnet.transforms.preprocessing import Pipeline, preprocess_slices


class VolumeLogits:
    """The logits of a whole volume, on the network's own grid.

    Args:
        network: from (batch, slices, rows, columns, channels) to logits of that size.

    Attributes:
        values: (slices, rows, columns, channels), with the axes in which the volume is stored.
        pixels: what the network was shown, likewise.
    """

    def __init__(self, view: View, preprocessing: Pipeline, network: Callable[[np.ndarray], np.ndarray]) -> None:
        self._extent = np.array([*view.image.size, view.image.depth])
        depth, zoom = view.image.depth, view.plan.zoom
        count = max(round(depth / view.plan.slice_step(view.image.spacing)), 1)
        # Training patches, too, take the nearest slice, and interpolate only within it.
        indices = ((np.arange(count) + 0.5) * depth / count).astype(int).tolist()
        size = tuple(max(round(side * zoom), 1) for side in view.whole().size)
        self.pixels = np.stack(
            [
                by_channels(lambda part: cv2.resize(part, size), pixels)
                for pixels in preprocess_slices(preprocessing, view, indices)
            ]
        )
        self.values = view.turn.undo(network(view.turn.apply(self.pixels)[None])[0])

    def at(self, window: Window) -> np.ndarray:
        """The logits in a window of one of the volume's own slices, as (rows, columns, channels)."""
        ratios = np.array(self.values.shape[2::-1]) / self._extent
        place = np.clip((window.index + 0.5) * ratios[2] - 0.5, 0, len(self.values) - 1)
        share = np.float32(place % 1)
        plane = (1 - share) * self.values[int(place)] + share * self.values[int(np.ceil(place))]
        origin = (window.outward(np.zeros(2)) + 0.5) * ratios[:2] - 0.5
        matrix, flags = np.c_[np.diag(ratios[:2] / window.factors), origin], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return by_channels(
            lambda part: cv2.warpAffine(part, matrix, window.size, flags=flags, borderMode=cv2.BORDER_REPLICATE), plane
        )

"""TIFF that is read whole, through tifffile: plain, OME and ImageJ."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from boxnet.imaging.axes import arrange, upright, upright_extent
from boxnet.imaging.image import Image
from boxnet.imaging.names import extension
from boxnet.imaging.tiff_header import JPEG, Samples, channel_names, own_letters, series_axes, tiff_spacing, time_doubt
from boxnet.imaging.tiff_scenes import TiffScenes, opened, read_frame, time_axis

COMPRESSION: dict[str, Any] = {"compression": "zlib", "compressionargs": {"level": 1}}


class Tiff(Image):
    """Pages are slices, unless the file's metadata calls them channels or times."""

    def __init__(self, path: Path, scenes: TiffScenes) -> None:
        number, self._frame = scenes.choose(path)
        file, series = scenes.file, scenes.series[number]
        page = series.keyframe
        self.mask_suffix = extension(path) if extension(path).endswith((".tif", ".tiff")) else ".tif"
        self.is_lossy = page.compression in JPEG
        self._is_ome = file.is_ome
        self._samples = Samples.of(path, page)
        self._orientation = page.tags.valueof("Orientation", 1)
        self.is_turned = self._orientation in range(2, 9)
        shape, self._axes = series.shape, series_axes(path, series)
        if self._frame is None:
            self.time_doubt = time_doubt(series, self._axes)
        else:
            time = time_axis(series)
            shape = shape[:time] + shape[time + 1 :]
            self._axes = own_letters(series.axes[:time] + series.axes[time + 1 :])
        # A stack written a page at a time has a series for each page.
        is_paged = len(scenes.series) == 1 and not file.is_ome
        self._series = [
            index
            for index, other in enumerate(file.series)
            if other is series or (is_paged and other.shape == series.shape)
        ]
        if len(self._series) > 1:
            shape, self._axes = (len(self._series), *shape), "Z" + self._axes
        stored, dtype = self._samples.header(shape, self._axes)
        spacing = tiff_spacing(file, series)
        if spacing and self._orientation in (5, 6, 7, 8):
            spacing = (spacing[1], spacing[0], spacing[2])
        super().__init__(path, upright_extent(stored, self._orientation), dtype, spacing=spacing)
        self.is_rgb, self.channel_names = self._samples.is_rgb, channel_names(file, series, self.channels)
        self.scene_name = series.name if len(scenes.series) > 1 else ""

    def _stored(self) -> np.ndarray:
        with opened(self.path) as scenes:
            parts = [read_frame(scenes.file.series[index], self._frame) for index in self._series]
        return upright(arrange(np.stack(parts) if len(parts) > 1 else parts[0], self._axes), self._orientation)

    def _decode(self) -> np.ndarray:
        return self._samples.pixels(self._stored())

    def _decode_labels(self) -> np.ndarray:
        return self._samples.labels(self._stored())

    def save_mask(self, path: Path, values: np.ndarray) -> None:
        save_tiff(path, values, self, ome=self._is_ome)


def save_tiff(path: Path, values: np.ndarray, image: Image, *, ome: bool = False) -> None:
    """Write a mask with the spacing of ``image``: in ImageJ's metadata, or in OME's if asked or past 16 bits."""
    microns = {axis: 1e3 * length for axis, length in zip("XYZ", image.spacing or (), strict=False) if length > 0}
    metadata: dict[str, Any] = {"axes": "ZYX" if image.is_volume else "YX"}
    options: dict[str, Any] = {"ome": False}
    if ome or (microns and values.dtype != np.uint16):
        options["ome"] = True
        metadata |= {f"PhysicalSize{axis}": length for axis, length in microns.items()}
    elif microns:
        options |= {"imagej": True, "resolution": (1 / microns["X"], 1 / microns["Y"])}
        metadata |= {"unit": "um", "spacing": microns["Z"]} if "Z" in microns else {"unit": "um"}
    planes = values if image.is_volume else values[0]
    tifffile.imwrite(path, planes, photometric="minisblack", metadata=metadata, **options, **COMPRESSION)

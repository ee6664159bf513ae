"""The scenes and time frames of a TIFF."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from boxnet.imaging.axes import extent
from boxnet.imaging.image import MAX_PIXELS
from boxnet.imaging.open_files import kept_open
from boxnet.imaging.parts import WHOLE, Part, chosen, part_of, parts
from boxnet.imaging.slide import LARGEST_ORDINARY
from boxnet.imaging.tiff_header import check_whole, series_axes


class TiffScenes:
    """An open TIFF that has all its pages.

    Attributes:
        is_scanned: whether it is a scanner's slide, which OpenSlide reads.
        series: one for each scene.
        frames: how many each scene has.
    """

    def __init__(self, path: Path) -> None:
        self.file = file = tifffile.TiffFile(path)
        try:
            check_whole(path, file)
            page = file.pages.first
            self.is_scanned = page.is_tiled and (page.is_svs or page.is_philips or page.is_bif or page.is_scn)
            self.series = [] if self.is_scanned else _scenes(path, file)
            self.frames = [dict(zip(each.axes, each.shape, strict=True)).get("T", 1) for each in self.series] or [1]
        except BaseException:
            file.close()
            raise

    def choose(self, path: Path) -> tuple[int, int | None]:
        """The scene and the frame, if any, that ``path`` stands for. The masks of frames may be a plain stack."""
        is_stack = part_of(path).frame is not None and self.frames == [1] and self.series[0].ndim > 2
        scene, frame = chosen(path, self.series[0].shape[:1] if is_stack else self.frames)
        return scene, frame if is_stack or "T" in self.series[scene].axes else None

    def close(self) -> None:
        self.file.close()


@contextmanager
def opened(path: Path) -> Iterator[TiffScenes]:
    """The file of an image. One that holds several stays open for the others."""
    with closing(TiffScenes(path)) if part_of(path) == WHOLE else kept_open(path, TiffScenes) as scenes:
        yield scenes


def tiff_parts(path: Path) -> list[Part]:
    """The images of a file. An OME image that spans several files belongs to the one in which it starts."""
    with opened(path) as scenes:
        if not scenes.file.is_ome:
            return parts(path, scenes.frames)
        starts_here = [getattr(series[0], "parent", None) is scenes.file for series in scenes.series]
        return [part for part in parts(path, scenes.frames) if starts_here[part.scene or 0]]


def is_slide(path: Path, series: tifffile.TiffPageSeries) -> bool:
    """Whether a TIFF is one upright plane that is tiled and pyramidal or large, or in strips and past the limit."""
    page = series.keyframe
    depth, height, width, _ = extent(series.shape, series_axes(path, series))
    if depth > 1 or page.tags.valueof("Orientation", 1) != 1:
        return False
    if page.is_tiled:
        return series.is_pyramidal or width * height > LARGEST_ORDINARY
    return width * height > MAX_PIXELS and page.rowsperstrip * width <= LARGEST_ORDINARY


def time_axis(series: tifffile.TiffPageSeries) -> int:
    """The axis along which a series' frames lie."""
    return max(series.axes.find("T"), 0)


def frame_pages(series: tifffile.TiffPageSeries, frame: int | None) -> list[Any]:
    """The pages of one time frame, or all."""
    if frame is None:
        return list(series.pages)
    return [series[number] for number in _page_numbers(series, frame)]


def read_frame(series: tifffile.TiffPageSeries, frame: int | None) -> np.ndarray:
    """The stored values of one time frame, with the series' other axes; or all."""
    if frame is None:
        return series.asarray()
    time = time_axis(series)
    if (offset := series.dataoffset) is not None:  # past 4 GB, ImageJ lists only the first page
        file = series.keyframe.parent
        stored = np.memmap(file.filehandle.path, series.dtype.newbyteorder(file.byteorder), "r", offset, series.shape)
        return np.array(stored[(slice(None),) * time + (frame,)], series.dtype)
    return series.asarray(key=_page_numbers(series, frame)).reshape(series.shape[:time] + series.shape[time + 1 :])


def _page_numbers(series: tifffile.TiffPageSeries, frame: int) -> list[int]:
    time = time_axis(series)
    numbers = np.arange(prod(series.shape) // series.keyframe.size).reshape(*series.shape[: time + 1], -1)
    return numbers[..., frame, :].ravel().tolist()


def _scenes(path: Path, file: tifffile.TiffFile) -> list[tifffile.TiffPageSeries]:
    """The series that are images. A preview or a slide's label is none, nor is a page of a stack."""
    first, *others = file.series
    if not file.is_ome and is_slide(path, first):  # scanners add labels and overviews that they do not mark as such
        return [first]
    size = np.array([first.keyframe.imagewidth, first.keyframe.imagelength])

    def is_scene(series: tifffile.TiffPageSeries) -> bool:
        if series.keyframe.is_reduced or re.search("label|macro|thumbnail|overview", series.name.lower()):
            return False
        if file.is_ome or series.shape == first.shape:
            return True
        scales = size / (series.keyframe.imagewidth, series.keyframe.imagelength)
        return not (scales.min() >= 2 and scales.max() < 1.1 * scales.min())

    scenes = [first, *filter(is_scene, others)]
    is_plane = not file.is_ome and not {"Z", "T"} & set(series_axes(path, first))
    return [first] if is_plane and all(series.shape == first.shape for series in scenes) else scenes

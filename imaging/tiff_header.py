"""What a TIFF's tags and descriptions say: its axes, colours and spacing."""

import re
from dataclasses import dataclass
from functools import lru_cache
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from boxnet.errors import BoxNetError
from boxnet.imaging.axes import Extent, extent
from boxnet.imaging.colours import cut_out, is_grey, palette_labels, ycbcr_to_rgb
from boxnet.imaging.geometry import Spacing, as_spacing, millimetres
from boxnet.imaging.image import MAX_PIXELS

FINEST_PRINT = 0.005  # millimetres a pixel, or 5,080 dpi: a plain resolution tag finer than this is a microscope's
FEW_CHANNELS = 4  # the longest unnamed axis before the rows that is taken for channels
JPEG = (6, 7, 33007, 34892)  # compression codes


def check_whole(path: Path, file: tifffile.TiffFile) -> None:
    """Refuse a file that lacks pages, which tifffile would read as a shorter stack or fill with zeros."""
    if file.pages:
        file.filehandle.seek(file.pages.next_page_offset or 0)
        last_link = file.filehandle.read(file.tiff.offsetsize)
        if not any(last_link) and not (file.is_ome and any(page is None for series in file.series for page in series)):
            return
    raise BoxNetError(f"{path}: some of its pages are missing; it may be cut short")


def own_letters(axes: str) -> str:
    """For tifffile's. Samples and wavelengths are channels, and any unknown axis holds slices."""
    return "".join(axis if axis in "TYX" else "C" if axis in "CSE" else "Z" for axis in axes)


def series_axes(path: Path, series: tifffile.TiffPageSeries) -> str:
    """Our letters for tifffile's. Depth or plain pages are the slices, T stays, and any other axis is refused."""
    named, shape = series.axes, series.shape
    if named in ("QYX", "QQYX") and shape[-1] <= min(8, shape[-3] // 3, shape[-2] // 3):
        return "ZYXC"[-len(shape) :]  # a NumPy array with its few channels last, which tifffile stores as a page a row
    if named == "QQYX" and 1 < min(shape[:2]) <= FEW_CHANNELS:
        return "ZCYX" if shape[1] <= shape[0] else "CZYX"
    stacked = {axis: length for axis, length in zip(named, shape, strict=True) if length > 1 and axis not in "YXCSET"}
    if other := next((axis for axis in stacked if axis not in "ZQI"), None):
        name = tifffile.TIFF.AXES_NAMES.get(other, other)
        raise BoxNetError(f"{path}: holds {stacked[other]} images along its {name} axis; save each as its own file")
    axes = own_letters(named)
    lengths = [str(length) for axis, length in zip(axes, shape, strict=True) if axis == "Z" and length > 1]
    if len(lengths) > 1:
        raise BoxNetError(
            f"{path}: holds {' × '.join(lengths)} planes along axes with no names; "
            'save it with them, as in tifffile.imwrite(..., metadata={"axes": "ZCYX"})'
        )
    return axes


def time_doubt(series: tifffile.TiffPageSeries, axes: str) -> str:
    """A short, unnamed axis before the slices holds times as often as channels."""
    in_doubt = series.axes == "QQYX" and axes[0] in "CZ" and axes[2] == "Y" and series.shape[0] <= FEW_CHANNELS
    return "does not name its axes, so it may be a time series of stacks" * in_doubt


def channel_names(file: tifffile.TiffFile, series: tifffile.TiffPageSeries, count: int) -> tuple[str, ...]:
    """The names in OME or QPTIFF metadata, or in ImageJ's slice labels; empty unless they tell the channels apart."""
    from defusedxml import ElementTree

    names: list[str] = []
    if file.is_ome:
        channels = _ome_pixels(file, series).findall("{*}Channel")
        names = [channel.get("Name") or channel.get("Fluor", "") for channel in channels]
    elif file.is_qpi:
        pages = (ElementTree.fromstring(page.aspage().description) for page in series.pages if page)
        names = [page.findtext("Biomarker") or page.findtext("Name", "") for page in pages]
    elif count > 1 and isinstance(labels := (file.imagej_metadata or {}).get("Labels"), list):
        # Bio-Formats fills these labels with positions, as in "c:1/3 - scene".
        names = [label.partition("\n")[0] for label in labels[:count] if not re.match(r"[czt]:\d", label)]
    return tuple(name.strip() for name in names) if len(names) == count and any(names) else ()


def _ome_pixels(file: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> Any:
    """The element that describes a series."""
    return _ome_images(file.ome_metadata)[[id(each) for each in file.series].index(id(series))]


@lru_cache(maxsize=2)
def _ome_images(text: str) -> list[Any]:
    """Those that have pixels in a TIFF, each of which tifffile makes a series."""
    from defusedxml import ElementTree

    every = ElementTree.fromstring(text).findall(".//{*}Pixels")
    return [pixels for pixels in every if pixels.find("{*}TiffData") is not None] or every


@dataclass(frozen=True, eq=False)
class Samples:
    """How the stored samples of a page become grey levels or colours."""

    stored_type: np.dtype
    bits: int
    count: int
    photometric: int
    has_alpha: bool
    palette: np.ndarray | None
    is_rgb: bool
    is_imagej: bool

    @classmethod
    def of(cls, path: Path, page: Any) -> Samples:
        photometric, palette = page.photometric, None
        if photometric == PHOTOMETRIC.YCBCR and page.compression in JPEG:
            photometric = PHOTOMETRIC.RGB  # the decoder converts it
        if photometric == PHOTOMETRIC.PALETTE and not page.parent.is_imagej:  # ImageJ's only tints measurements
            palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
        if photometric > PHOTOMETRIC.YCBCR or page.dtype is None:
            raise BoxNetError(f"{path}: its kind of pixel is not supported; save it as grey or RGB")
        if page.tilewidth * page.tilelength > MAX_PIXELS:
            raise BoxNetError(f"{path}: its tiles are over the limit of {MAX_PIXELS // 10**6} million pixels")
        has_alpha = tuple(page.extrasamples[-1:]) in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
        if page.parent.is_shaped or page.parent.is_ome:  # tifffile calls the last of any four channels alpha
            has_alpha = has_alpha and page.dtype == np.uint8 and page.planarconfig == PLANARCONFIG.CONTIG
        # It also calls any three planes red, green and blue.
        planes = page.parent.is_shaped and page.planarconfig == PLANARCONFIG.SEPARATE and page.dtype != np.uint8
        is_rgb = palette is not None or (photometric > PHOTOMETRIC.MINISBLACK and page.samplesperpixel > 2)
        layout = page.dtype, page.bitspersample, page.samplesperpixel
        return cls(*layout, photometric, has_alpha, palette, is_rgb and not planes, page.parent.is_imagej)

    def header(self, shape: tuple[int, ...], axes: str) -> tuple[Extent, np.dtype]:
        """The extent and type that ``pixels`` gives for a series."""
        depth, height, width, channels = extent(shape, axes)
        example = self.pixels(np.zeros((1, self.count), self.stored_type))
        return (depth, height, width, channels // self.count * example.shape[1]), example.dtype

    def pixels(self, stored: np.ndarray) -> np.ndarray:
        """Stored values, with channels last, as a viewer shows them."""
        if self.has_alpha:
            stored = np.delete(stored, np.s_[self.count - 1 :: self.count], axis=-1)
        if self.palette is not None:
            colours = self.palette[:, :1] if is_grey(self.palette) else self.palette
            return colours[stored[..., 0].astype(np.intp)]
        white = 2**self.bits - 1
        if stored.dtype == bool:
            stored, white = stored * np.uint8(255), 255
        if self.photometric == PHOTOMETRIC.MINISWHITE:
            return white - stored if stored.dtype.kind == "u" else -stored
        if self.photometric == PHOTOMETRIC.SEPARATED:
            light = 1 - stored / np.float32(white)
            return (light[..., :3] * light[..., 3:4] * white).round().astype(stored.dtype)
        if self.photometric == PHOTOMETRIC.YCBCR:
            return ycbcr_to_rgb(stored)
        return stored

    def labels(self, stored: np.ndarray) -> np.ndarray:
        """Stored values as a mask means them."""
        if self.palette is not None:
            return palette_labels(stored[..., 0].astype(np.uint16), self.palette)
        if stored.dtype == bool:
            return stored.astype(np.uint8)  # tifffile calls True black, but whoever saved it meant the objects
        if self.is_imagej and self.photometric == PHOTOMETRIC.MINISWHITE:
            return stored  # an inverting colour table, under which ImageJ's masks keep 255 for the objects
        return cut_out(self.pixels(stored), stored[..., -1:]) if self.has_alpha else self.pixels(stored)


def tiff_spacing(file: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> Spacing | None:
    """The pixel size in OME or ImageJ metadata, or in a resolution tag too fine for a screen or a printer."""
    if file.is_ome:
        pixels = _ome_pixels(file, series)
        return as_spacing(
            float(pixels.get(f"PhysicalSize{axis}", nan)) * millimetres(pixels.get(f"PhysicalSize{axis}Unit", "µm"))
            for axis in "XYZ"
        )
    page = series.keyframe
    fractions = [page.tags.valueof(name, (0, 1)) for name in ("XResolution", "YResolution")]
    x, y = (length / pixels if pixels else nan for pixels, length in fractions)
    if (imagej := file.imagej_metadata) and "unit" in imagej:
        units = [millimetres(imagej.get(key, imagej["unit"])) for key in ("unit", "yunit", "zunit")]
        # ImageJ leaves out a spacing of one unit.
        z = float(imagej.get("spacing", 1 if imagej.get("slices", 1) > 1 else nan))
        return as_spacing(np.multiply([x, y, z], units))
    unit = {2: 25.4, 3: 10.0, 4: 1.0, 5: 1e-3}.get(page.resolutionunit, nan)
    return as_spacing([x * unit, y * unit]) if x * unit < FINEST_PRINT else None

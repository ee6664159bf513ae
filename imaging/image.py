"""The contract that every format keeps."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from boxnet.errors import BoxNetError
from boxnet.imaging.axes import Extent
from boxnet.imaging.geometry import Spacing, is_placement
from boxnet.imaging.names import stem
from boxnet.imaging.parts import part_of
from boxnet.imaging.pixels import finite, resize

MAX_PIXELS = 80_000_000  # of one slice held in memory
MAX_MASK_PIXELS = 2**28  # of a slide's mask, which is scored or traced whole
MAX_BYTES = 4 * 2**30  # of a whole image held in memory
MAX_FILE_BYTES = 2 * MAX_BYTES
MAX_CHANNELS = 256


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises on a damaged file, which may be any exception, into one line."""
    try:
        yield
    except BoxNetError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0] or type(error).__name__
        raise BoxNetError(f"{path}: cannot be read as an image ({cause[:120]})") from None


def check_file(path: Path) -> None:
    """For a format that is read whole: refuse a file on which its parser could spend minutes, or all memory."""
    with path.open("rb") as file:
        if not any(file.read(1024)):
            raise BoxNetError(f"{path}: the file is empty, or starts with nothing but zeros")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise BoxNetError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 30} GB")


def too_many_pixels(path: Path) -> BoxNetError:
    """The refusal of a slice past ``MAX_PIXELS``."""
    return BoxNetError(f"{path}: over the limit of {MAX_PIXELS // 10**6} million pixels; save it as a tiled TIFF")


def _origin(path: Path) -> str:
    """The file, which for a field of an OME-Zarr plate is the whole plate."""
    real = Path(os.path.realpath(path))
    return str(next((folder for folder in real.parents if folder.suffix.lower() == ".zarr"), real))


class Image(ABC):
    """An image whose header has been read. Get one from ``open_image``.

    Attributes:
        scene: which of its file's scenes it is, from 0, or its DICOM series' number; None if there is only one.
        frame: likewise, which time frame.
        scene_name: what the file calls the scene, such as a well; else empty.
        origin: the same for the scenes and frames of one file, and for the images of one DICOM patient.
        spacing: millimetres along x, y and the slices (nan if only that is unknown), or None.
        affine: from (x, y, slice, 1) to RAS millimetres; None unless the file states an anatomical position.
        modality: "CT", "MR", "US" and so on, where the file says.
        is_dicom_mask: whether it is a DICOM SEG or RTSTRUCT.
        is_lossy: whether compression has changed the values.
        is_turned: whether an EXIF or TIFF orientation tag turns or mirrors the stored pixels.
        channel_names: one for each channel, where the file states them; else empty.
        is_rgb: whether the file stores colours. Callers want ``is_colour``.
        selection: the file's index of each channel, if only some were chosen or their order was changed.
        has_chosen_channels: whether channels were asked for, be they all in their order.
        other_files: those that hold further channels.
        time_doubt: why the channels may really be time frames; else empty.
        qform: a NIfTI's second affine, which ITK and Slicer may prefer to ``affine``.
        segments: the name, layer and value of each segment of a Slicer or DICOM segmentation.
    """

    is_slide = False
    is_dicom_mask = False
    has_chosen_channels = False
    is_lossy = False
    is_turned = False
    channel_names: tuple[str, ...] = ()
    is_rgb = True
    selection: tuple[int, ...] = ()
    other_files: tuple[Path, ...] = ()
    time_doubt = ""
    scene_name = ""
    qform: np.ndarray | None = None
    segments: tuple[tuple[str, int, int], ...] = ()
    mask_suffix = ".png"

    def __init__(
        self,
        path: Path,
        extent: Extent,
        dtype: DTypeLike,
        *,
        spacing: Spacing | None = None,
        affine: np.ndarray | None = None,
        modality: str | None = None,
    ) -> None:
        self.path = path
        self.stem, self.origin = stem(path), _origin(path)
        self.scene, self.frame = part_of(path)
        self.depth, self.height, self.width, self.channels = extent
        self.dtype = np.dtype(dtype).newbyteorder("=")
        self.spacing = spacing
        self.affine = affine if affine is not None and is_placement(affine) else None
        self.modality = modality
        if min(extent) < 1:
            raise BoxNetError(f"{path}: holds no pixels")
        if self.dtype.kind not in "uif":
            raise BoxNetError(f"{path}: its pixels are {self.dtype}, not real numbers")
        if self.channels > MAX_CHANNELS:
            raise BoxNetError(f"{path}: {self.channels} channels is over the limit of {MAX_CHANNELS}")
        if not self.is_slide:
            self._check_fits(self.depth, self.height, self.width)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.path)!r}, {self.width} × {self.height} × {self.depth})"

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.width, self.height

    @property
    def is_volume(self) -> bool:
        return self.depth > 1

    @property
    def is_colour(self) -> bool:
        """Whether the channels are the red, green and blue of a picture, and not separate stains or sequences."""
        return self.channels == 3 and self.is_rgb

    @property
    def unselected(self) -> Image:
        """This image with all its channels, whichever were chosen."""
        return self

    def read(self) -> np.ndarray:
        """The real values, all finite, as (slices, rows, columns, channels). The array is kept, and is read-only."""
        if "_pixels" not in vars(self):
            self._pixels = np.ascontiguousarray(finite(self._checked(self._decode)), self.dtype)
            self._pixels.flags.writeable = False
        return self._pixels

    def read_labels(self) -> np.ndarray:
        """As ``read``, but for a mask: a palette gives its indices, and what is transparent or NaN is 0."""
        labels = self._checked(self._decode_labels, MAX_MASK_PIXELS)
        return finite(np.where(np.isnan(labels), 0, labels)) if labels.dtype.kind == "f" else labels

    def read_window(
        self, left: int, top: int, width: int, height: int, *, index: int = 0, size: tuple[int, int] | None = None
    ) -> np.ndarray:
        """Part of slice ``index`` as (rows, columns, channels), resampled to ``size`` (width, height) if given."""
        left, top, width, height = int(left), int(top), int(width), int(height)
        columns, rows = (width, height) if size is None else (int(size[0]), int(size[1]))
        inside = 0 <= left < left + width <= self.width and 0 <= top < top + height <= self.height
        if not inside or not 0 <= index < self.depth or min(columns, rows) < 1:
            raise BoxNetError(f"{self.path}: has no window of {width} × {height} at ({left}, {top}) in slice {index}")
        self._check_fits(1, rows, columns)
        with reading(self.path):
            return self._window(left, top, width, height, index, (columns, rows))

    def save_mask(self, path: Path, values: np.ndarray) -> None:
        """Write (slices, rows, columns) integers with this image's geometry. Callers want ``write_mask``."""
        import cv2

        path.write_bytes(cv2.imencode(".png", values[0])[1].tobytes())  # its defaults favour speed

    @abstractmethod
    def _decode(self) -> np.ndarray:
        """The pixels as (slices, rows, columns, channels)."""

    def _decode_labels(self) -> np.ndarray:
        return self._decode()

    def _window(self, left: int, top: int, width: int, height: int, index: int, size: tuple[int, int]) -> np.ndarray:
        return resize(self.read()[index, top : top + height, left : left + width], size)

    def _checked(self, decode: Callable[[], np.ndarray], most: int = MAX_PIXELS) -> np.ndarray:
        self._check_fits(self.depth, self.height, self.width, most)
        with reading(self.path):
            pixels = decode()
        if pixels.shape[:3] != (self.depth, self.height, self.width):
            raise BoxNetError(f"{self.path}: its pixels do not match its header")
        return pixels

    def _check_fits(self, depth: int, height: int, width: int, most: int = MAX_PIXELS) -> None:
        if width * height > most:
            if not self.is_slide:
                raise too_many_pixels(self.path)
            raise BoxNetError(f"{self.path}: over the limit of {most // 10**6} million pixels read at once; crop it")
        if (size := prod((depth, height, width, self.channels, self.dtype.itemsize))) > MAX_BYTES:
            raise BoxNetError(f"{self.path}: {size / 2**30:.1f} GB of pixels is over the limit of {MAX_BYTES >> 30} GB")

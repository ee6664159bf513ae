"""MetaImage, through ITK, which takes seconds to load."""

import re
import threading
import zlib
from pathlib import Path

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.imaging.axes import LPS_TO_RAS, arrange, extent
from boxnet.imaging.geometry import affine_of, as_spacing
from boxnet.imaging.image import Image
from boxnet.imaging.itk_loading import import_itk

itk = import_itk()
_LOCK = threading.Lock()  # neither ITK's lazy loading nor its MetaImage parser is safe in threads
# ITK's name for each stored type -> the wrapped type that holds it, and NumPy's. Any other is read as a double.
_TYPES = {
    "unsigned_char": ("UC", "u1"),
    "char": ("SS", "i2"),
    "short": ("SS", "i2"),
    "unsigned_short": ("US", "u2"),
    "float": ("F", "f4"),
}


class MetaImage(Image):
    """Positions are in LPS space, as ITK has them, unless the header holds only ITK's defaults."""

    mask_suffix = ".mha"

    def __init__(self, path: Path) -> None:
        with _LOCK:
            io = itk.MetaImageIO.New()
            io.SetFileName(str(path))
            try:
                io.ReadImageInformation()
            except RuntimeError:
                raise BoxNetError(f"{path}: not a MetaImage header, or damaged") from None
        axes = range(io.GetNumberOfDimensions())
        if len(axes) not in (2, 3):
            raise BoxNetError(f"{path}: has {len(axes)} dimensions; a MetaImage may have 2 or 3, besides channels")
        self._pixel_type, dtype = _TYPES.get(io.GetComponentTypeAsString(io.GetComponentType()), ("D", "f8"))
        self._lengths = np.array([io.GetSpacing(axis) for axis in axes])
        self._origin = np.array([io.GetOrigin(axis) for axis in axes])
        self._directions = np.array([io.GetDirection(axis) for axis in axes])
        self._axes = "ZYXC"[3 - len(axes) :]
        shape = [*(io.GetDimensions(axis) for axis in reversed(axes)), io.GetNumberOfComponents()]
        self._bytes = io.GetImageSizeInBytes()
        placed = self._origin.any() or (self._directions != np.eye(len(axes))).any()
        affine = None
        if placed and len(axes) == 3:
            affine = LPS_TO_RAS @ affine_of(self._directions * self._lengths[:, None], self._origin)
        spacing = as_spacing(np.abs(self._lengths)) if placed or (self._lengths != 1).any() else None
        super().__init__(path, extent(shape, self._axes), dtype, spacing=spacing, affine=affine)
        self.is_rgb = self.dtype == np.uint8  # the format does not say

    def _decode(self) -> np.ndarray:
        _check_compressed(self.path, self._bytes)
        with _LOCK:
            kind = itk.VectorImage if self.channels > 1 else itk.Image
            image_type = kind[getattr(itk, self._pixel_type), len(self._lengths)]
            reader = itk.ImageFileReader[image_type].New(FileName=str(self.path), ImageIO=itk.MetaImageIO.New())
            try:
                reader.Update()
            except RuntimeError:
                raise BoxNetError(f"{self.path}: its pixel data is missing, damaged or cut short") from None
            voxels = itk.array_from_image(reader.GetOutput())
        return arrange(voxels, self._axes[: voxels.ndim])

    def save_mask(self, path: Path, values: np.ndarray) -> None:
        with _LOCK:
            mask = itk.image_view_from_array(np.ascontiguousarray(values if "Z" in self._axes else values[0]))
            mask.SetSpacing(np.abs(self._lengths).tolist())
            mask.SetOrigin(self._origin.tolist())
            mask.SetDirection(itk.matrix_from_array(np.ascontiguousarray(self._directions.T * np.sign(self._lengths))))
            writer = itk.ImageFileWriter[type(mask)].New(Input=mask, FileName=str(path), ImageIO=itk.MetaImageIO.New())
            writer.UseCompressionOn()
            try:
                writer.Update()
            except RuntimeError:
                raise OSError("ITK could not write it") from None


def _check_compressed(path: Path, size: int) -> None:
    """Refuse a damaged stream, for which ITK would return whatever its buffer held."""
    with path.open("rb") as file:
        header = b""
        while (line := file.readline()) and b"ElementDataFile" not in line:
            header += line
        if not re.search(rb"CompressedData\s*[=:]\s*[Tt1]", header):
            return
        name = line.partition(b"ElementDataFile")[2].strip(b" \t\r\n=:").decode()
        stream = file.read() if name.upper() == "LOCAL" else (path.parent / name).read_bytes()
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # zlib or gzip
    if len(inflater.decompress(stream, size + 1)) != size or not inflater.eof:
        raise BoxNetError(f"{path}: its compressed pixels are damaged or cut short")

"""Decoding a DICOM file's frames to real values.

imagecodecs decodes the JPEG family, because pydicom's own decoders for lossless and 12-bit JPEG are GPL.
"""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import encaps, uid
from pydicom import pixels as processing

from boxnet.errors import BoxNetError
from boxnet.imaging.colours import ycbcr_to_rgb
from boxnet.imaging.dicom_header import Header, discreetly, rescale, stored_type

_LOSSY_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)


def decode(header: Header) -> np.ndarray:
    """(frames, rows, columns, channels), in which brighter is higher and colour is RGB."""
    with discreetly(header.path):
        if plain := header.plain:
            values = np.fromfile(header.path, plain.dtype, prod(header.layout), offset=plain.offset)
            return _rescaled(_used_bits(values.reshape(1, *header.layout), plain.bits), [plain.scale])
        data = pydicom.dcmread(header.path, force=True)
        if not data.file_meta.get("TransferSyntaxUID"):
            data.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
        stored = _stored(header.path, data, header.frames).reshape(header.frames, *header.layout[:2], -1)
        stored = stored.astype(stored_type(data), copy=False)
        bits = data.get("BitsStored", 8 * stored.itemsize)
        stored = _used_bits(stored, bits)
        if data.BitsAllocated == 1:
            return stored * np.uint8(255)
        colours = data.PhotometricInterpretation
        if colours == "PALETTE COLOR":
            coloured = processing.apply_color_lut(stored[..., 0], data)[..., :3]
            return (coloured >> 8 if coloured.max() > 255 else coloured).astype(np.uint8)
        if colours.startswith("YBR_FULL") and data.file_meta.TransferSyntaxUID not in _LOSSY_JPEG:
            return ycbcr_to_rgb(stored)
        if colours == "MONOCHROME1":
            stored = 2**bits - 1 - stored if stored.dtype.kind == "u" else -1 - stored
        if data.get("ModalityLUTSequence"):
            return processing.apply_modality_lut(stored, data)
        return _rescaled(stored, [rescale(data, frame) for frame in range(header.frames)])


def _used_bits(stored: np.ndarray, bits: int) -> np.ndarray:
    """Spare bits may hold an overlay, or lack the sign."""
    spare = 8 * stored.itemsize - bits
    return (stored << spare) >> spare if stored.dtype.kind != "f" and bits > 1 and spare else stored


def _rescaled(stored: np.ndarray, scales: list[tuple[float, float]]) -> np.ndarray:
    """By each frame's slope and intercept."""
    if set(scales) == {(1, 0)}:
        return stored
    slopes, intercepts = np.array(scales, np.float32).T[..., None, None, None]
    return stored * slopes + intercepts


def _stored(path: Path, data: pydicom.Dataset, frames: int) -> np.ndarray:
    syntax = data.file_meta.TransferSyntaxUID
    if not syntax.is_compressed or syntax == uid.RLELossless:
        data.pixel_array_options(raw=True)  # leave YBR as it is
        return data.pixel_array
    if "JPEG" not in syntax.name or "XL" in syntax.name:
        raise BoxNetError(f"{path}: its compression, such as video, is not supported; export it uncompressed")
    return np.stack(
        [_decompress(frame, data) for frame in encaps.generate_frames(data.PixelData, number_of_frames=frames)]
    )


def _decompress(frame: bytes, data: pydicom.Dataset) -> np.ndarray:
    import imagecodecs

    syntax = data.file_meta.TransferSyntaxUID
    # A frame may claim any size, so it gets no more room than the header calls for.
    room: Any = np.empty(4 * data.Rows * data.Columns * data.SamplesPerPixel, np.uint8).data
    if "2000" in syntax.name:
        return imagecodecs.jpeg2k_decode(frame)
    if syntax in uid.JPEGLSTransferSyntaxes:
        return imagecodecs.jpegls_decode(frame, out=room)
    if b"\xff\xd9" not in frame:
        raise EOFError  # the decoder would fill the rest with grey
    # The header says whether lossy colour is RGB or YCbCr, except that a JFIF stream is always YCbCr.
    as_stored = syntax not in _LOSSY_JPEG or (data.PhotometricInterpretation == "RGB" and b"JFIF" not in frame[:16])
    space = "RGB" if as_stored and data.SamplesPerPixel == 3 else None
    return imagecodecs.jpeg8_decode(frame, colorspace=space, outcolorspace=space, out=room)

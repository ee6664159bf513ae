"""The technical fields of a DICOM header. No other field is kept, and nothing that pydicom says is passed on."""

import logging
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from math import isfinite, nan
from pathlib import Path
from struct import Struct
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pydicom

from boxnet.errors import BoxNetError
from boxnet.folder import digest
from boxnet.imaging.dicom_slices import Time
from boxnet.imaging.image import check_file
from boxnet.imaging.open_files import stamp
from boxnet.imaging.parts import MAX_PARTS

_LOCK = threading.RLock()
_CENTIMETRES = 3  # in an ultrasound region
_KEPT_HEADERS = 20_000  # of about 2 kB, so that a file that was listed is not parsed again to be opened
_PIXEL_ELEMENTS = {  # the tag and the length before the pixels
    pydicom.uid.ImplicitVRLittleEndian: Struct("<4sI"),
    pydicom.uid.ExplicitVRLittleEndian: Struct("<4s4xI"),
}
_TIME_FIELDS = (
    ("FrameContentSequence", "TemporalPositionIndex"),
    ("", "TemporalPositionIdentifier"),
    ("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime"),
    ("", "TriggerTime"),
    ("", "FrameReferenceTime"),
    ("MREchoSequence", "EffectiveEchoTime"),
    ("", "EchoTime"),
    ("MRDiffusionSequence", "DiffusionBValue"),
)


@contextmanager
def discreetly(path: Path) -> Iterator[None]:
    """Silence pydicom, whose warnings, logs and exceptions quote header values."""
    logger = logging.getLogger("pydicom")
    with _LOCK, warnings.catch_warnings(action="ignore"):
        was_disabled, logger.disabled = logger.disabled, True
        try:
            yield
        except BoxNetError:
            raise
        except Exception as error:
            cause = getattr(error, "strerror", None) or "damaged, cut short or not standard"
            raise BoxNetError(f"{path}: cannot be read as DICOM ({cause})") from None
        finally:
            logger.disabled = was_disabled


class Plain(NamedTuple):
    """Grey pixels that lie uncompressed in their file, and can be read without parsing its header again."""

    offset: int
    dtype: np.dtype
    bits: int
    scale: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Header:
    """One DICOM file.

    Attributes:
        patient: a digest of the patient's id, or else of the study's; empty if there is neither.
        series, instance, space: the UIDs of the series, the file and the frame of reference.
        times: one for each frame that has a position.
        is_scout: whether it was taken only to plan a scan.
        layout: rows, columns and channels.
        dtype: of the real values.
        pixel_size: millimetres along x and y, and the stated distance between slices; nan where unknown.
        directions: of x and of y in LPS space, with shape (2, 3).
        positions: of each frame's first pixel in LPS space, with shape (frames, 3).
        refusal: why the pixels are neither one image nor one volume; else empty.
    """

    path: Path
    patient: str
    series: str
    instance: str
    space: str
    series_number: int
    times: tuple[Time, ...]
    is_scout: bool
    number: float
    frames: int
    layout: tuple[int, int, int]
    dtype: np.dtype
    modality: str | None
    pixel_size: tuple[float, float, float]
    directions: np.ndarray | None
    positions: np.ndarray | None
    refusal: str
    plain: Plain | None


def read_header(path: Path) -> Header | None:
    """The header of a DICOM image; None for a report, a plan, a segmentation, a directory or the like."""
    with discreetly(path):
        return _read_header(stamp(path), Path(path))


@lru_cache(maxsize=_KEPT_HEADERS)
def _read_header(_: object, path: Path) -> Header | None:
    check_file(path)
    with path.open("rb") as file:
        data = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        offset = _pixel_offset(file, data)
    if "SegmentSequence" in data:
        return None
    if "Rows" not in data:
        kind = data.file_meta.get("MediaStorageSOPClassUID") or data.SOPClassUID
        if "Image" in kind.name or not (len(data) and kind.keyword):
            raise BoxNetError(f"{path}: its DICOM header is damaged or cut short")
        return None
    if "TotalPixelMatrixColumns" in data:
        raise BoxNetError(f"{path}: is a DICOM whole slide; convert it to a pyramidal TIFF")
    frames = int(data.get("NumberOfFrames") or 1)
    if frames > MAX_PARTS:
        raise BoxNetError(f"{path}: its {frames:,} frames are over the limit of {MAX_PARTS:,}")
    described = range(min(frames, len(data.get("PerFrameFunctionalGroupsSequence") or [None])))
    directions = _vectors(data, described, "PlaneOrientationSequence", "ImageOrientationPatient", 6)
    positions = _vectors(data, described, "PlanePositionSequence", "ImagePositionPatient", 3)
    if directions is not None and positions is not None and len(positions) < frames:
        positions = _stacked(data, frames, directions[0], positions[0])
    parallel = directions is not None and np.allclose(directions, directions[0], atol=1e-2)
    is_palette = data.PhotometricInterpretation == "PALETTE COLOR"
    modality = str(data.get("Modality", ""))
    return Header(
        path=path,
        patient=digest(str(owner)) if (owner := data.get("PatientID") or data.get("StudyInstanceUID")) else "",
        series=str(data.get("SeriesInstanceUID", "")),
        instance=str(data.get("SOPInstanceUID", "")),
        space=str(data.get("FrameOfReferenceUID", "")),
        series_number=abs(int(_order(data.get("SeriesNumber")))),
        times=tuple(_time(data, frame) for frame in range(0 if positions is None else len(positions))),
        is_scout="LOCALIZER" in (data.get("ImageType") or ()),
        number=_number(data.get("InstanceNumber")),
        frames=frames,
        layout=(int(data.Rows), int(data.Columns), 3 if is_palette else int(data.get("SamplesPerPixel", 1))),
        dtype=np.dtype(np.uint8) if is_palette else _real_type(data, described),
        modality=modality if re.fullmatch("[A-Z]{2,8}", modality) else None,
        pixel_size=_pixel_size(data),
        directions=directions[0].reshape(2, 3) if directions is not None and parallel else None,
        positions=positions,
        refusal=_refusal(data, frames),
        plain=_plain(data, offset) if frames == 1 else None,
    )


def rescale(data: pydicom.Dataset, frame: int) -> tuple[float, float]:
    """The slope and intercept from stored to real values."""
    slope, intercept = (
        frame_field(data, frame, "PixelValueTransformationSequence", name)
        for name in ("RescaleSlope", "RescaleIntercept")
    )
    return float(slope or 1), float(intercept or 0)


def stored_type(data: pydicom.Dataset) -> np.dtype:
    """The type of the stored values."""
    kind = "f" if "PixelRepresentation" not in data else "i" if data.PixelRepresentation else "u"
    return np.dtype(f"{kind}{max(data.BitsAllocated // 8, 1)}")


def _pixel_offset(file: BinaryIO, data: pydicom.Dataset) -> int | None:
    """Where the pixels start, if they are next in ``file``, uncompressed, and no more than the header says."""
    syntax = data.file_meta.get("TransferSyntaxUID")
    layout = _PIXEL_ELEMENTS.get(syntax)
    if not layout or "Rows" not in data or len(head := file.read(layout.size)) < layout.size:
        return None
    tag, length = layout.unpack(head)
    size = data.Rows * data.Columns * data.BitsAllocated // 8
    return file.tell() if tag == b"\xe0\x7f\x10\x00" and length == size + size % 2 else None


def _plain(data: pydicom.Dataset, offset: int | None) -> Plain | None:
    is_grey = data.PhotometricInterpretation == "MONOCHROME2" and data.get("SamplesPerPixel", 1) == 1
    if offset and is_grey and data.BitsAllocated in (8, 16) and "ModalityLUTSequence" not in data:
        dtype = stored_type(data).newbyteorder("<")
        return Plain(offset, dtype, data.get("BitsStored", data.BitsAllocated), rescale(data, 0))
    return None


def _real_type(data: pydicom.Dataset, frames: range) -> np.dtype:
    rescaled = data.get("ModalityLUTSequence") or any(rescale(data, frame) != (1, 0) for frame in frames)
    return np.dtype(np.float32) if rescaled else stored_type(data)


def frame_field(data: pydicom.Dataset, frame: int, group: str, name: str) -> Any:
    """A frame's field: its own, the one that all frames share, or the file's."""
    for groups, index in (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0)):
        items = (group and _get(data, groups)) or ()
        if index < len(items) and (found := _get(items[index], group)) and _tag(name) in found[0]:
            return _get(found[0], name)
    if _tag(name) not in data and (detectors := _get(data, "DetectorInformationSequence")):
        return _get(detectors[0], name) if "RECON TOMO" in data.get("ImageType", ()) else None  # as in SPECT
    return _get(data, name)


def _get(data: pydicom.Dataset, name: str) -> Any:
    """As ``data.get``, which takes several times as long to miss a field."""
    return data[tag].value if (tag := _tag(name)) in data.keys() else None  # noqa: SIM118


@cache
def _tag(name: str) -> pydicom.tag.BaseTag:
    return pydicom.tag.Tag(name)


def _stacked(data: pydicom.Dataset, frames: int, directions: np.ndarray, first: np.ndarray) -> np.ndarray | None:
    """The positions of frames of which only the first has one. A negative spacing runs against the normal."""
    if np.shape(offsets := data.get("GridFrameOffsetVector")) == (frames,):
        heights = np.array(offsets, float) - float(offsets[0])
    elif between := data.get("SpacingBetweenSlices"):
        heights = float(between) * np.arange(frames)
    else:
        return None
    return first + np.outer(heights, np.cross(directions[:3], directions[3:]))


def _refusal(data: pydicom.Dataset, frames: int) -> str:
    kinds = data.get("ImageType") or ()
    if "MOSAIC" in kinds:
        return "is a Siemens mosaic, with its slices tiled in one picture; convert it to NIfTI with dcm2niix"
    if frames > 1 and data.get("Modality") == "NM" and "RECON TOMO" not in kinds:
        return f"its {frames} frames are views or times, not slices; save each frame as its own file"
    return ""


def _vectors(data: pydicom.Dataset, frames: range, group: str, name: str, length: int) -> np.ndarray | None:
    rows = [frame_field(data, frame, group, name) for frame in frames]
    return np.array(rows, float) if all(np.shape(row) == (length,) for row in rows) else None


def _number(value: Any) -> float:
    return nan if value in (None, "") else float(value)


def _order(value: Any) -> float:
    """A number to sort by: 0 for what is none."""
    return float(value) if isinstance(value, int | float) and isfinite(value) else 0.0


def _time(data: pydicom.Dataset, frame: int) -> Time:
    stated = tuple(_order(frame_field(data, frame, group, name)) for group, name in _TIME_FIELDS)
    return Time(stated, (_order(data.get("AcquisitionNumber")), _order(data.get("InstanceNumber")), frame))


def _magnification(data: pydicom.Dataset) -> float:
    """How much larger a radiograph's shadow on the detector is than the patient."""
    stated = _number(data.get("EstimatedRadiographicMagnificationFactor"))
    to_detector, to_patient = (_number(data.get(f"DistanceSourceTo{end}") or None) for end in ("Detector", "Patient"))
    return next((factor for factor in (stated, to_detector / to_patient) if factor >= 1), 1.0)


def _pixel_size(data: pydicom.Dataset) -> tuple[float, float, float]:
    stated, between, thickness = (
        frame_field(data, 0, "PixelMeasuresSequence", name)
        for name in ("PixelSpacing", "SpacingBetweenSlices", "SliceThickness")
    )
    z = abs(_number(between or thickness))
    detector = data.get("ImagerPixelSpacing")
    if np.shape(detector) == (2,) and (
        not stated or (stated == detector and "PixelSpacingCalibrationType" not in data)
    ):
        stated = [float(length) / _magnification(data) for length in detector]
    if np.shape(stated) == (2,):
        return float(stated[1]), float(stated[0]), z  # the distance between rows comes first
    for region in data.get("SequenceOfUltrasoundRegions") or ():
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == _CENTIMETRES:
            return 10 * abs(_number(region.get("PhysicalDeltaX"))), 10 * abs(_number(region.get("PhysicalDeltaY"))), z
    return nan, nan, z

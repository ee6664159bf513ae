"""DICOM Segmentation objects, with a segment for each class."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from boxnet import __version__
from boxnet.annotations.formats.outline import Outline
from boxnet.annotations.raster import bounds, fill_within
from boxnet.errors import BoxNetError
from boxnet.imaging import Image
from boxnet.imaging.extras import require

# These go round highdicom, which needs them to exist and quotes an unusual value in a warning or an error.
PERSONAL = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_REFERENCES = ("SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")


def check(image: Image) -> None:
    """Raise unless the image is DICOM that a segmentation can refer to, and highdicom is installed."""
    check_source(image, "DICOM SEG")
    require("highdicom", "dicom-seg", "DICOM SEG")


def check_source(image: Image, what: str) -> None:
    """Raise unless the image is DICOM to which ``what``, such as "RTSTRUCT", can refer."""
    if not hasattr(image, "dicom_files"):
        raise BoxNetError(f"{image.path}: is not DICOM, so a {what} cannot refer to it")
    if getattr(image, "shares_file", False):
        raise BoxNetError(f"{image.path}: holds several times in one file, so a {what} cannot refer to one of them")
    (first,) = _headers(image, 1)
    if missing := [keyword for keyword in _REFERENCES if not first.get(keyword)]:
        raise BoxNetError(f"{image.path}: has no {missing[0]}, so a {what} cannot refer to it")
    if image.is_volume and (image.affine is None or not first.get("FrameOfReferenceUID")):
        raise BoxNetError(f"{image.path}: {what} needs frames with a position in space; export geojson instead")


def write(path: Path, image: Any, outlines: Iterable[Outline], labels: Sequence[str]) -> None:
    """Write a segmentation that belongs to the patient and study of a DICOM image that has passed ``check``."""
    named = [number for number, label in enumerate(labels, 1) if label]  # segments count from 1 with no gaps
    classes = np.zeros((image.depth, image.height, image.width), np.min_scalar_type(len(named)))
    for outline in outlines:
        rings = [ring for polygon in outline.polygons for ring in polygon]
        window = bounds(np.concatenate(rings), classes.shape[1:])
        classes[outline.slice][window][fill_within(rings, window)] = named.index(outline.class_index) + 1
    sources = source_headers(image)
    personal = [sources[0][keyword] for keyword in PERSONAL if keyword in sources[0]]
    for element in personal:
        del sources[0][element.tag]
    sources[0].update(dict.fromkeys(PERSONAL))
    try:
        segmentation = _segmentation(sources, image.as_stored(classes), list(filter(None, labels)))
    except (ValueError, AttributeError, LookupError, TypeError) as error:
        raise BoxNetError(f"{image.path}: its header does not allow a DICOM SEG ({error})") from None
    for element in personal:
        segmentation.add(element)
    segmentation.save_as(path)


def _headers(image: Any, count: int | None = None) -> list[Any]:
    import pydicom

    return [pydicom.dcmread(path, stop_before_pixels=True, force=True) for path in image.dicom_files[:count]]


def source_headers(image: Image) -> list[Any]:
    """The header of each file, with what anonymisers remove and a segmentation needs. A series keeps one study."""
    from pydicom.uid import generate_uid

    sources = _headers(image)
    study = sources[0].get("StudyInstanceUID") or generate_uid(entropy_srcs=[sources[0].SeriesInstanceUID])
    for source in sources:
        source.StudyInstanceUID = source.get("StudyInstanceUID") or study
        source.Modality = source.get("Modality") or "OT"
        if image.spacing and not source.get("SliceThickness"):
            source.SliceThickness = f"{np.nan_to_num(image.spacing[2], nan=1):.6g}"
    return sources


def _segmentation(sources: list[Any], classes: np.ndarray, labels: Sequence[str]) -> Any:
    import highdicom
    from pydicom.sr.codedict import codes

    algorithm = highdicom.AlgorithmIdentificationSequence("BoxNet", codes.DCM.ArtificialIntelligence, __version__)
    segments = [
        highdicom.seg.SegmentDescription(
            number, label.replace("\\", "/")[:64], codes.SCT.Tissue, codes.SCT.Tissue, "AUTOMATIC", algorithm
        )
        for number, label in enumerate(labels, 1)
    ]
    return highdicom.seg.Segmentation(
        sources,
        classes,
        "BINARY",
        segments,
        series_instance_uid=highdicom.UID(),
        series_number=1000,
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        manufacturer="BoxNet",
        manufacturer_model_name="BoxNet",
        software_versions=__version__,
        device_serial_number="0",
        series_description="BoxNet segmentation",
        omit_empty_frames=bool(classes.any()),
        specific_character_set="ISO_IR 192",
    )

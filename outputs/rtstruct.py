"""DICOM RT Structure Sets, with a structure for each class."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from boxnet import __version__
from boxnet.annotations.contours import trace
from boxnet.annotations.formats.dicom_seg import PERSONAL, check_source, source_headers
from boxnet.errors import BoxNetError
from boxnet.files import atomic
from boxnet.imaging import Image
from boxnet.outputs.segmentation import Segmentation

# Some programs take the pixels whose centres a contour encloses. Others round its points to pixels, and take those too.
# Both find exactly the mask if the contour runs just within the pixels' edges.
INSET = 0.01
_COLOURS = ((255, 64, 64), (64, 200, 64), (64, 128, 255), (255, 210, 0), (255, 64, 255), (0, 220, 220), (255, 140, 0))
_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"  # Detached Study Management, by which a structure set refers to a study


def check(image: Image) -> None:
    """Raise unless the image is DICOM with a position in space."""
    check_source(image, "RTSTRUCT")
    if image.affine is None:
        raise BoxNetError(f"{image.path}: RTSTRUCT needs frames with a position in space; export geojson instead")


def contours(mask: np.ndarray) -> Iterator[np.ndarray]:
    """The (x, y) rings of a 2D mask. A slit opens each hole to the outside, since programs disagree on nested rings."""
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    if not len(rows):
        return
    for outer, *holes in trace(mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], (columns[0], rows[0])):
        slits = []
        for hole in holes:
            top, left = min(hole[:, ::-1].tolist())
            above = np.append(mask[round(top - 0.5) :: -1, round(left + 0.5)], False)
            slits.append(shapely.box(left + 0.2, top - above.argmin() - 0.2, left + 0.2 + INSET, top + 0.2))
        inset = shapely.Polygon(outer, holes).buffer(-INSET, join_style="mitre")
        for part in shapely.get_parts(inset.difference(shapely.union_all(slits)) if slits else inset):
            yield np.array(part.exterior.coords[:-1])


def write(folder: Path, path: Path, segmentation: Segmentation) -> None:
    """Write a structure set that belongs to the patient and study of an image that has passed ``check``."""
    import pydicom
    from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage, generate_uid

    image: Any = segmentation.image
    sources, classes = source_headers(image), image.as_stored(segmentation.numbered_classes())
    first, now = sources[0], datetime.now()
    space = first.get("FrameOfReferenceUID") or generate_uid(entropy_srcs=[first.SeriesInstanceUID, "space"])
    series = _item(SeriesInstanceUID=first.SeriesInstanceUID, ContourImageSequence=list(map(_reference, sources)))
    study = _item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=first.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    data = _item(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=RTStructureSetStorage,
        SOPInstanceUID=generate_uid(),
        StudyInstanceUID=first.StudyInstanceUID,
        SeriesInstanceUID=generate_uid(),
        FrameOfReferenceUID=space,
        Modality="RTSTRUCT",
        SeriesNumber=1001,
        InstanceNumber=1,
        SeriesDescription="BoxNet contours",
        Manufacturer="BoxNet",
        SoftwareVersions=__version__,
        StructureSetLabel="BoxNet",
        StructureSetDate=f"{now:%Y%m%d}",
        StructureSetTime=f"{now:%H%M%S}",
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[_item(FrameOfReferenceUID=space, RTReferencedStudySequence=[study])],
        **dict.fromkeys(("OperatorsName", "PositionReferenceIndicator", *PERSONAL)),
    )
    for keyword in filter(first.__contains__, PERSONAL):
        data.add(first[keyword])
    _add_structures(data, classes, list(_frames(image, sources)), list(filter(None, segmentation.labels)))
    data.file_meta = pydicom.FileMetaDataset()
    data.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian  # the explicit ones limit a contour to 64 kB
    with atomic(path) as partial:
        data.save_as(partial, enforce_file_format=True)


def _add_structures(
    data: Any, classes: np.ndarray, frames: Sequence[tuple[Any, np.ndarray]], labels: list[str]
) -> None:
    data.StructureSetROISequence, data.ROIContourSequence, data.RTROIObservationsSequence = [], [], []
    for number, label in enumerate(labels, 1):
        data.StructureSetROISequence.append(
            _item(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=data.FrameOfReferenceUID,
                ROIName=label.replace("\\", "/")[:64],
                ROIGenerationAlgorithm="AUTOMATIC",
            )
        )
        data.RTROIObservationsSequence.append(
            _item(ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType="", ROIInterpreter="")
        )
        rings = [
            _item(
                ContourImageSequence=[reference],
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(ring),
                ContourData=[f"{value:.4f}" for value in (ring @ to_space[:2] + to_space[2]).ravel().tolist()],
            )
            for plane, (reference, to_space) in zip(classes, frames, strict=True)
            for ring in contours(plane == number)
        ]
        colour = list(_COLOURS[(number - 1) % len(_COLOURS)])
        drawn = {"ContourSequence": rings} if rings else {}
        data.ROIContourSequence.append(_item(ReferencedROINumber=number, ROIDisplayColor=colour, **drawn))


def _frames(image: Any, sources: Sequence[Any]) -> Iterator[tuple[Any, np.ndarray]]:
    """Each stored frame's reference, and in LPS space its steps along x and y and its first pixel."""
    from boxnet.imaging.dicom_header import read_header

    for path, source in zip(image.dicom_files, sources, strict=True):
        header: Any = read_header(path)
        steps = header.directions * np.array(header.pixel_size)[:2, None]
        for number, position in enumerate(header.positions, 1):
            frame = {"ReferencedFrameNumber": number} if header.frames > 1 else {}
            yield _reference(source, **frame), np.vstack([steps, position])


def _reference(source: Any, **more: Any) -> Any:
    return _item(ReferencedSOPClassUID=source.SOPClassUID, ReferencedSOPInstanceUID=source.SOPInstanceUID, **more)


def _item(**elements: Any) -> Any:
    from pydicom import Dataset

    item = Dataset()
    for keyword, value in elements.items():
        setattr(item, keyword, value)
    return item

"""What a DICOM SEG or RTSTRUCT says of itself, and finding the image that it belongs to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pydicom

from boxnet.errors import BoxNetError
from boxnet.imaging.dicom_header import Header, discreetly, read_header
from boxnet.imaging.image import check_file
from boxnet.imaging.names import dicom_files_of
from boxnet.imaging.open_files import stamp

AREAS = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")  # the kinds of contour that enclose pixels


@dataclass(frozen=True)
class Labels:
    """A segmentation or a structure set.

    Attributes:
        segments: the name of each segment, or of each structure that has an area, by its number.
        series: the UIDs of the series that it was drawn on.
        instances: those of the files.
        spaces: those of the frames of reference.
    """

    is_contours: bool
    segments: Mapping[int, str]
    series: frozenset[str]
    instances: frozenset[str]
    spaces: frozenset[str]


def read_labels(path: Path) -> Labels | None:
    """None for any other DICOM file."""
    with discreetly(path):
        return _read_labels(stamp(path), Path(path))


@lru_cache(maxsize=4096)
def _read_labels(_: object, path: Path) -> Labels | None:
    check_file(path)
    data = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    if "SegmentSequence" in data:
        names = {int(item.SegmentNumber): item.get("SegmentLabel") for item in data.SegmentSequence}
        is_map = data.get("SegmentationType") == "LABELMAP"
        for background in (0, data.get("PixelPaddingValue")) * is_map:
            names.pop(background, None)
        series, spaces = within([data], "ReferencedSeriesSequence"), [data]
        instances = within(series, "ReferencedInstanceSequence")
    elif "StructureSetROISequence" in data:
        drawn = {
            int(item.ReferencedROINumber)
            for item in data.ROIContourSequence
            if any(contour.get("ContourGeometricType") in AREAS for contour in item.get("ContourSequence") or ())
        }
        structures = ((int(item.ROINumber), item.get("ROIName")) for item in data.StructureSetROISequence)
        names = {number: name for number, name in structures if number in drawn}
        spaces = within([data], "ReferencedFrameOfReferenceSequence")
        series = within(spaces, "RTReferencedStudySequence", "RTReferencedSeriesSequence")
        instances = within(series, "ContourImageSequence")
    else:
        return None
    return Labels(
        is_contours="SegmentSequence" not in data,
        segments={number: str(name or "").strip() or f"Segment_{number}" for number, name in names.items()},
        series=uids(series, "SeriesInstanceUID"),
        instances=uids(instances, "ReferencedSOPInstanceUID"),
        spaces=uids(spaces, "FrameOfReferenceUID"),
    )


def within(items: Iterable[Any], *sequences: str) -> list[Any]:
    """The items of sequences that lie within each other."""
    for sequence in sequences:
        items = [inner for item in items for inner in item.get(sequence) or ()]
    return list(items)


def uids(items: Iterable[Any], keyword: str) -> frozenset[str]:
    """The values that ``items`` have for a field."""
    return frozenset(str(uid) for item in items if (uid := item.get(keyword)))


class ImageIndex:
    """The DICOM images among ``images``, to be found by what a segmentation refers to."""

    def __init__(self, images: Mapping[str, Path]) -> None:
        self._headers: dict[str, list[Header]] = {}
        self._by_uid: dict[str, list[str]] = defaultdict(list)
        for stem, path in images.items():
            with suppress(BoxNetError):
                if headers := list(filter(None, map(read_header, dicom_files_of(path)))):
                    self._headers[stem] = headers
                    for uid in {headers[0].series, headers[0].space} - {""}:
                        self._by_uid[uid].append(stem)

    def __bool__(self) -> bool:
        return bool(self._headers)

    def partners(self, path: Path) -> list[str]:
        """The images whose files a segmentation names; else the only one of its series, or in its space."""
        labels = read_labels(path)
        assert labels
        of_series, in_space = (
            sorted({stem for uid in own for stem in self._by_uid.get(uid, ())})
            for own in (labels.series, labels.spaces)
        )
        named = [stem for stem in of_series if any(each.instance in labels.instances for each in self._headers[stem])]
        candidates = of_series or in_space
        return named or (candidates if len(candidates) == 1 else [])

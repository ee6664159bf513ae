"""Segmented objects in other tools' formats, under ``out/<format>/``.

Each image has a file of its own, so threads and processes may export different images at once.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from boxnet.annotations.formats import coco, dicom_seg, imagej, qupath
from boxnet.annotations.formats.outline import Outline, outlines
from boxnet.errors import BoxNetError
from boxnet.files import atomic
from boxnet.imaging import Image, Instances

# The file of one image, what writes it, and what refuses an image that the format cannot serve.
_FORMATS = {
    "geojson": ("{}.geojson", qupath.write, None),
    "coco": (".parts/{}.jsonl", coco.write_part, coco.check),
    "imagej": ("{}.zip", imagej.write, imagej.check),
    "dicom-seg": ("{}.dcm", dicom_seg.write, dicom_seg.check),
}
EXPORTS = tuple(_FORMATS)


def check_format(format: str) -> None:
    """Raise ``BoxNetError`` if the format is unknown."""
    if format not in _FORMATS:
        raise BoxNetError(f"unknown export format {format!r}; choose from {', '.join(EXPORTS)}")


def check_export(format: str, image: Image) -> None:
    """Raise ``BoxNetError`` if the format is unknown, cannot serve this image or lacks its library."""
    check_format(format)
    if check := _FORMATS[format][2]:
        check(image)


def export_path(format: str, out: Path, stem: str) -> Path:
    """The file that exists once the image with this stem has been exported."""
    return out / format / _FORMATS[format][0].format(stem)


def export_image(format: str, out: Path, image: Image, instances: Instances, labels: Sequence[str]) -> None:
    """Export the objects of one image. Class ``k`` is ``labels[k - 1]``."""
    export_outlines(format, out, image, outlines(instances), labels)


def export_outlines(format: str, out: Path, image: Image, objects: Iterable[Outline], labels: Sequence[str]) -> None:
    """``export_image``, for a mask that is never whole in memory. ``objects`` is read once, an outline at a time."""
    check_export(format, image)
    with atomic(export_path(format, out, image.stem)) as partial:
        _FORMATS[format][1](partial, image, objects, labels)


def finish_export(
    format: str, out: Path, stems: Iterable[str], labels: Sequence[str], staged: Path | None = None
) -> None:
    """Call once, when all of ``stems`` are exported. COCO's parts are merged, and kept for a run that adds images.

    What is merged goes under ``staged``, if that is given.
    """
    if format == "coco":
        parts = [export_path(format, out, stem) for stem in sorted(stems)]
        if missing := next((part for part in parts if not part.exists()), None):
            raise BoxNetError(f"{missing}: is missing, so that image is not exported yet; run the command again")
        with atomic((staged or out) / format / "annotations.json") as partial:
            coco.merge(partial, parts, labels)

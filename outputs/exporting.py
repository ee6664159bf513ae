"""Segmented objects in other tools' formats, under ``out/<format>/``.

Each image has files of its own, so threads and processes may export different images at once.
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from boxnet.annotations.formats import coco, dicom_seg, imagej, qupath
from boxnet.annotations.formats.outline import Outline
from boxnet.errors import BoxNetError
from boxnet.files import atomic
from boxnet.imaging import Image, Instances
from boxnet.outputs import nnunet, ome_zarr, rtstruct
from boxnet.outputs.segmentation import Segmentation

type _Write = Callable[[Path, Path, Segmentation], None]


class _Format(NamedTuple):
    """
    Attributes:
        file: the one that shows that an image is exported, with a place for its stem.
        write: is given the format's folder, that file, and the objects.
        check: refuses an image that the format cannot serve.
        merge: is given the format's folder, the one to write into, every image's file, and the labels.
    """

    file: str
    write: _Write
    check: Callable[[Image], None] | None = None
    merge: Callable[[Path, Path, Sequence[Path], Sequence[str]], None] | None = None


def _of_outlines(write: Callable[[Path, Image, Iterable[Outline], Sequence[str]], None]) -> _Write:
    def write_atomically(folder: Path, path: Path, segmentation: Segmentation) -> None:
        with atomic(path) as partial:
            write(partial, segmentation.image, segmentation.outlines(), segmentation.labels)

    return write_atomically


def _merge_coco(folder: Path, target: Path, parts: Sequence[Path], labels: Sequence[str]) -> None:
    with atomic(target / "annotations.json") as partial:
        coco.merge(partial, parts, labels)


_FORMATS = {
    "geojson": _Format("{}.geojson", _of_outlines(qupath.write)),
    "coco": _Format(".parts/{}.jsonl", _of_outlines(coco.write_part), coco.check, _merge_coco),
    "imagej": _Format("{}.zip", _of_outlines(imagej.write), imagej.check),
    "dicom-seg": _Format("{}.dcm", _of_outlines(dicom_seg.write), dicom_seg.check),
    "rtstruct": _Format("{}.dcm", rtstruct.write, rtstruct.check),
    "nnunet": _Format(".parts/{}.json", nnunet.write, nnunet.check, nnunet.merge),
    "ome-zarr": _Format("{}.ome.zarr/zarr.json", ome_zarr.write, ome_zarr.check),
}
EXPORTS = tuple(_FORMATS)


def check_format(format: str) -> None:
    """Raise ``BoxNetError`` if the format is unknown."""
    if format not in _FORMATS:
        raise BoxNetError(f"unknown export format {format!r}; choose from {', '.join(EXPORTS)}")


def check_export(format: str, image: Image) -> None:
    """Raise ``BoxNetError`` if the format is unknown, cannot serve this image or lacks its library."""
    check_format(format)
    if check := _FORMATS[format].check:
        check(image)


def export_path(format: str, out: Path, stem: str) -> Path:
    """The file that exists once the image with this stem has been exported."""
    return out / format / _FORMATS[format].file.format(stem)


def export_image(format: str, out: Path, image: Image, instances: Instances, labels: Sequence[str]) -> None:
    """Export the objects of one image. Class ``k`` is ``labels[k - 1]``."""
    export_segmentation(format, out, Segmentation.of(image, instances, labels))


def export_segmentation(format: str, out: Path, segmentation: Segmentation) -> None:
    """``export_image``, for a mask that may never be whole in memory."""
    check_export(format, segmentation.image)
    _FORMATS[format].write(out / format, export_path(format, out, segmentation.image.stem), segmentation)


def finish_export(
    format: str, out: Path, stems: Iterable[str], labels: Sequence[str], staged: Path | None = None
) -> None:
    """Call once, when all of ``stems`` are exported. Hidden parts are merged, and kept for a run that adds images.

    What is merged goes under ``staged``, if that is given.
    """
    if merge := _FORMATS[format].merge:
        parts = [export_path(format, out, stem) for stem in sorted(stems)]
        if missing := next((part for part in parts if not part.exists()), None):
            raise BoxNetError(f"{missing}: is missing, so that image is not exported yet; run the command again")
        merge(out / format, (staged or out) / format, parts, labels)

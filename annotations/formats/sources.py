"""Finding annotation files and telling their formats apart."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import defusedxml.ElementTree
import numpy as np

from boxnet.annotations.formats import (
    aperio,
    coco,
    cvat,
    imagej,
    label_studio,
    labelme,
    qupath,
    slicer,
    table,
    voc,
    yolo,
)
from boxnet.annotations.formats.drawing import MALFORMED, cause
from boxnet.annotations.formats.image_names import own_name
from boxnet.annotations.formats.imported_images import ImportedImages
from boxnet.annotations.formats.table_header import find_header
from boxnet.errors import BoxNetError
from boxnet.files import read_bytes, read_json, read_text
from boxnet.imaging.names import format_of

type Reader = Callable[[Path, Any, ImportedImages], None]

_TEXT = (".txt", ".csv", ".tsv")
_SUFFIXES = (".json", ".geojson", ".xml", ".roi", ".zip", *_TEXT)
_XML: dict[str, tuple[str, Reader]] = {
    "annotations": ("CVAT XML", cvat.read),
    "annotation": ("Pascal VOC", voc.read),
    "Annotations": ("ImageScope XML", aperio.read),
}
_KNOWN = (
    "QuPath GeoJSON, Slicer markups, ImageJ ROIs, ImageScope XML, CVAT XML, Label Studio, LabelMe, COCO, YOLO, "
    "Pascal VOC or CSV"
)
# As Dropbox, Nextcloud, Syncthing and ownCloud name them.
_CONFLICT_COPY = re.compile(r"\(.*conflicted copy.*\)|\.sync-conflict-\d|_conflict-\d", re.IGNORECASE)


def find_sources(sources: Sequence[Path]) -> dict[Path, bool]:
    """Every file that may hold annotations, and whether it was named itself, not found in a folder."""
    found: dict[Path, bool] = {}
    for source in sources:
        if not source.exists():
            raise BoxNetError(f"{source}: no such file or folder")
        found |= dict.fromkeys(_within(source), False) if source.is_dir() else {source: True}
    return {path: named for path, named in found.items() if path.name.lower() not in yolo.NAME_FILES}


def _within(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        if not hidden and path.is_file() and not format_of(path):
            yield path


class SourceReader:
    """Reads files of any format onto their images. ``classes`` is the file that names numbered classes."""

    def __init__(self, images: ImportedImages, classes: Path | None, table_options: table.TableOptions) -> None:
        self.images, self.classes, self.table_options = images, classes, table_options
        self._names = cache(yolo.read_names)

    def read(self, path: Path, *, named: bool) -> str | None:
        """Read one file and return its format's name. One of no known format is an error only if it was ``named``."""
        if not named and path.suffix.lower() not in _SUFFIXES:
            self.images.left_out[f"{path.suffix.lower() or 'other'} files"] += 1
            return None
        if not named and _CONFLICT_COPY.search(path.name) and not self.images.match(own_name(path)):
            self.images.notes.append(f"{path}: is a conflict copy from a synced folder; left out")
            return None
        name, reader, content = self._recognise(path, named)
        if reader is None:
            if named:
                raise BoxNetError(f"{path}: not a format that BoxNet imports ({_KNOWN})")
            self.images.notes.append(f"{path}: not a format that BoxNet imports; left out")
            return None
        try:
            with np.errstate(all="ignore"):  # an entry checks its own points
                reader(path, content, self.images)
        except MALFORMED as error:
            raise BoxNetError(f"{path}: not a valid {name} file: {cause(error)}") from None
        return name

    def _recognise(self, path: Path, named: bool) -> tuple[str, Reader | None, Any]:
        suffix = path.suffix.lower()
        if suffix in (".json", ".geojson"):
            content = read_json(path)
            return *_recognise_json(content, suffix), content
        if suffix == ".xml":
            root = _read_xml(path)
            name, reader = _XML.get(root.tag, ("", None))
            return name, reader, root
        if suffix in (".roi", ".zip"):
            rois = imagej.load(path)
            return "ImageJ ROIs", None if rois is None else imagej.read, rois
        text = read_text(path) if suffix in _TEXT else ""
        if suffix == ".txt" and yolo.recognises(text):
            names = self.classes or yolo.find_names(path)
            return "YOLO", partial(yolo.read, names=self._names(names) if names else {}), text
        if (named and suffix in (".csv", ".tsv")) or find_header(text, self.table_options.columns):
            numbered = self._names(self.classes) if self.classes else {}
            return "CSV", partial(table.read, options=self.table_options, names=numbered), text
        return "", None, None


def _recognise_json(content: Any, suffix: str) -> tuple[str, Reader | None]:
    first = content[0] if isinstance(content, list) and content else content
    keys = first.keys() if isinstance(first, dict) else set()
    if keys & {"features", "geometry"} or (suffix == ".geojson" and content == []):
        return "QuPath GeoJSON", qupath.read
    if "markups" in keys:
        return "Slicer markups", slicer.read
    if "shapes" in keys:
        return "LabelMe", labelme.read
    if keys >= {"images", "annotations"}:
        return "COCO", coco.read
    if keys >= {"data", "annotations"} or keys & {"completions", "annotation_id"} or keys >= {"id", "image"}:
        return "Label Studio", label_studio.read
    return "", None


def _read_xml(path: Path) -> Element:
    try:
        return defusedxml.ElementTree.fromstring(read_bytes(path))
    except defusedxml.DefusedXmlException:
        raise BoxNetError(f"{path}: declares XML entities, which BoxNet does not expand") from None
    except (ParseError, ValueError, LookupError) as error:
        raise BoxNetError(f"{path}: not valid XML, or cut short ({error})") from None

"""Finding annotation files and telling their formats apart."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import defusedxml.ElementTree
import numpy as np

from boxnet.annotations.formats import coco, cvat, label_studio, labelme, qupath, slicer, table, voc, yolo
from boxnet.annotations.formats.album import Album
from boxnet.annotations.formats.drawing import MALFORMED, cause
from boxnet.errors import BoxNetError
from boxnet.files import read_bytes, read_json, read_text

type Reader = Callable[[Path, Any, Album], None]

_SUFFIXES = (".json", ".geojson", ".xml", ".txt", ".csv", ".tsv")
_KNOWN = "QuPath GeoJSON, Slicer markups, CVAT XML, Label Studio, LabelMe, COCO, YOLO, Pascal VOC or CSV"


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
        if path.suffix.lower() in _SUFFIXES and not hidden and path.is_file():
            yield path


class SourceReader:
    """Reads files of any format into an album. ``classes`` is the file of class names for YOLO labels."""

    def __init__(self, album: Album, classes: Path | None = None) -> None:
        self.album, self.classes = album, classes
        self._names = cache(yolo.read_names)

    def read(self, path: Path, *, named: bool) -> str | None:
        """Read one file and return its format's name. One of no known format is an error only if it was ``named``."""
        name, reader, content = self._recognise(path, named)
        if reader is None:
            if named:
                raise BoxNetError(f"{path}: not a format that BoxNet imports ({_KNOWN})")
            self.album.notes.append(f"{path}: not a format that BoxNet imports; left out")
            return None
        try:
            with np.errstate(all="ignore"):  # an entry checks its own points
                reader(path, content, self.album)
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
            formats = {"annotations": ("CVAT XML", cvat.read), "annotation": ("Pascal VOC", voc.read)}
            name, reader = formats.get(root.tag, ("", None))
            return name, reader, root
        text = read_text(path) if suffix in _SUFFIXES else ""
        if suffix == ".txt" and yolo.recognises(text):
            names = self.classes or yolo.find_names(path)
            return "YOLO", partial(yolo.read, names=self._names(names) if names else {}), text
        is_table = (named and suffix in (".csv", ".tsv")) or table.recognises(text)
        return "CSV", table.read if is_table else None, text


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

"""QuPath's GeoJSON: one file an image, named after it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.annotations.formats.album import Album
from boxnet.annotations.formats.drawing import Entry
from boxnet.annotations.formats.geometry import spanning
from boxnet.annotations.formats.outline import Outline
from boxnet.imaging import Image

_DETECTIONS = ("detection", "cell", "PathDetectionObject", "PathCellObject")
_NOT_OBJECTS = ("tile", "tmaCore", "tma_core", "root", "PathTileObject", "TMACoreObject", "PathRootObject")


def read(path: Path, content: Any, album: Album) -> None:
    """Read a feature, a list of them or a collection."""
    if not (drawing := album.open_beside(path)):
        return
    for number, feature in drawing.numbered(_features(content)):
        with drawing.entry(f"feature {number}") as entry:
            properties, geometry = feature.get("properties") or {}, feature["geometry"]
            kind = properties.get("objectType", properties.get("object_type", feature.get("id")))
            entry.label = _class_name(properties.get("classification"))
            entry.predicted = kind in _DETECTIONS
            plane = geometry.get("plane", {})
            if plane.get("z") and plane.get("t"):
                raise ValueError("is on a later slice of a later time point")
            entry.slice = plane.get("z") or plane.get("t") or 0
            _read_geometry(geometry, entry)
            if not entry.is_region and (kind in _NOT_OBJECTS or entry.name.endswith("*")):
                raise ValueError("is a tile, a core, or of a class that QuPath ignores (its name ends in *)")


def _features(content: Any) -> Iterator[Any]:
    for feature in content if isinstance(content, list) else content.get("features", [content]):
        yield feature
        yield from _features((feature.get("properties") or {}).get("childObjects", []))


def _class_name(classification: Any) -> Any:
    if not isinstance(classification, dict):
        return classification
    return classification.get("name") or ": ".join(classification.get("names", ()))


def _read_geometry(geometry: Any, entry: Entry) -> None:
    kind, coordinates = geometry["type"], geometry["coordinates"]
    if kind == "Point":
        entry.point(coordinates)
    elif kind in ("MultiPoint", "LineString"):
        entry.clicks(coordinates)
    elif kind == "Polygon" and geometry.get("isEllipse"):
        entry.ellipse(spanning([np.min(coordinates[0], 0), np.max(coordinates[0], 0)]))
    elif kind in ("Polygon", "MultiPolygon"):
        entry.polygons([coordinates] if kind == "Polygon" else coordinates, or_box=True)
    else:
        raise ValueError(f"is a {kind}, which BoxNet does not read")


def write(path: Path, image: Image, outlines: Iterable[Outline], labels: Sequence[str]) -> None:
    """Write one detection a line."""
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number, outline in enumerate(outlines):
            file.write("," * bool(number) + "\n" + json.dumps(_feature(outline, labels), separators=(",", ":")))
        file.write("\n]}\n")


def _feature(outline: Outline, labels: Sequence[str]) -> dict[str, Any]:
    polygons = [[[*ring.tolist(), ring[0].tolist()] for ring in polygon] for polygon in outline.on_grid()]
    kind, coordinates = ("Polygon", polygons[0]) if len(polygons) == 1 else ("MultiPolygon", polygons)
    plane = {"plane": {"c": -1, "z": outline.slice, "t": 0}} if outline.slice else {}
    return {
        "type": "Feature",
        "geometry": {"type": kind, "coordinates": coordinates, **plane},
        "properties": {
            "objectType": "detection",
            "classification": {"name": labels[outline.class_index - 1]},
            "measurements": {"id": outline.id, "confidence": round(outline.confidence, 4)},
        },
    }

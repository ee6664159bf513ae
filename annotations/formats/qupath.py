"""QuPath's GeoJSON: one file an image, named after it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.annotations.formats.entry import Entry
from boxnet.annotations.formats.geometry import spanning
from boxnet.annotations.formats.imported_images import ImportedImages
from boxnet.annotations.formats.outline import Outline
from boxnet.imaging import Image

_DETECTIONS = ("detection", "cell", "PathDetectionObject", "PathCellObject")
_NOT_OBJECTS = ("tile", "tmaCore", "tma_core", "root", "PathTileObject", "TMACoreObject", "PathRootObject")


def read(path: Path, content: Any, images: ImportedImages) -> None:
    """Read a feature, a list of them or a collection."""
    if not (drawing := images.open_beside(path)):
        return
    origin = slide_origin(drawing.image)
    for number, feature in drawing.numbered(_features(content)):
        with drawing.entry(f"feature {number}") as entry:
            properties, geometry = feature.get("properties") or {}, feature["geometry"]
            kind = properties.get("objectType", properties.get("object_type", feature.get("id")))
            entry.label, entry.origin = _class_name(properties), origin
            images.left_out["names of QuPath objects"] += bool(properties.get("name"))
            images.left_out["nuclei of QuPath cells"] += "nucleusGeometry" in feature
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


def slide_origin(image: Image) -> tuple[int, int]:
    """QuPath crops a scanner's slide to the scanned area, and counts from the corner of that."""
    if image.is_slide:
        import openslide

        from boxnet.imaging.slide_scanner import ScannerSlide

        if isinstance(image, ScannerSlide):
            with openslide.OpenSlide(image.path) as slide:
                left, top = (int(slide.properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
            return left, top
    return 0, 0


def _class_name(properties: Any) -> Any:
    """QuPath's classification, or what other writers of GeoJSON call the class."""
    classification = properties.get("classification") or properties.get("class") or properties.get("label")
    if not isinstance(classification, dict):
        return classification
    return classification.get("name") or ": ".join(classification.get("names", ()))


def _read_geometry(geometry: Any, entry: Entry) -> None:
    kind, coordinates = geometry["type"], geometry["coordinates"]
    if kind == "Point":
        entry.point(coordinates)
    elif kind == "LineString":
        entry.line(coordinates)
    elif kind == "MultiPoint":
        entry.clicks(coordinates)
    elif kind == "Polygon" and geometry.get("isEllipse"):
        entry.ellipse(spanning([np.min(coordinates[0], 0), np.max(coordinates[0], 0)]))
    elif kind in ("Polygon", "MultiPolygon"):
        entry.polygons([coordinates] if kind == "Polygon" else coordinates, or_box=True)
    else:
        raise ValueError(f"is a {kind}, which BoxNet does not read")


def write(path: Path, image: Image, outlines: Iterable[Outline], labels: Sequence[str]) -> None:
    """Write one detection a line."""
    origin = slide_origin(image)
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number, outline in enumerate(outlines):
            feature = _feature(outline, labels, origin)
            file.write("," * bool(number) + "\n" + json.dumps(feature, separators=(",", ":")))
        file.write("\n]}\n")


def _feature(outline: Outline, labels: Sequence[str], origin: tuple[int, int]) -> dict[str, Any]:
    polygons = [[(np.vstack([ring, ring[0]]) - origin).tolist() for ring in polygon] for polygon in outline.on_grid()]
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

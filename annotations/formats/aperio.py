"""Aperio ImageScope's XML: one file a slide, named after it, with a layer for each class."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from boxnet.annotations.formats.entry import Entry
from boxnet.annotations.formats.geometry import spanning
from boxnet.annotations.formats.imported_images import ImportedImages

_PEN, _RECTANGLE, _ELLIPSE, _RULER = "0", "1", "2", "4"


def read(path: Path, root: Element, images: ImportedImages) -> None:
    """Read each layer's regions. One from the negative pen is a hole in the others of its layer."""
    if not (drawing := images.open_beside(path)):
        return
    for layer in root.iterfind("Annotation"):
        first, label = len(drawing.entries), _layer_name(layer)
        unnamed = None if layer.get("Id", "1") == "1" else f"layer {layer.get('Id')}"
        for _, region in drawing.numbered(sorted(layer.iterfind("Regions/Region"), key=_is_negative)):
            with drawing.entry(f"layer {layer.get('Id')}, region {region.get('Id')}") as entry:
                entry.label = label or region.get("Text") or unnamed
                images.left_out["texts of regions in named ImageScope layers"] += bool(label and region.get("Text"))
                _read_region(region, entry)
                if _is_negative(region):
                    entry.cut_from(drawing.entries[first:])


def _is_negative(region: Element) -> bool:
    return region.get("NegativeROA") == "1"


def _layer_name(layer: Element) -> str | None:
    """The name that a person gave the layer, or put in its attributes."""
    names = [layer.get("Name")]
    if layer.get("Type") != "3":  # the attributes of an analysis are its results
        for attribute in layer.iterfind("Attributes/Attribute"):
            names.append(attribute.get("Value") or attribute.get("Name"))
    return next((name for name in names if name and not re.fullmatch(r"Layer \d+|Description", name)), None)


def _read_region(region: Element, entry: Entry) -> None:
    kind = region.get("Type", _PEN)
    points = np.array([[float(vertex.attrib[axis]) for axis in "XY"] for vertex in region.iterfind("Vertices/*")])
    if kind == _PEN:
        entry.polygons([[points]])
    elif kind == _RECTANGLE:
        entry.box(spanning([points.min(0), points.max(0)]))
    elif kind == _ELLIPSE:
        entry.ellipse(spanning([points.min(0), points.max(0)]))
    elif kind == _RULER and not _is_negative(region):
        entry.line(points)
    else:
        raise ValueError(f"is of type {kind}, such as an arrow or a counter, which BoxNet does not read")

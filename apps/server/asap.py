"""ASAP XML, in which QuPath sends and takes annotations. Its first pixel spans 0 to 1."""

import colorsys
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, SubElement, tostring

import defusedxml.ElementTree
import numpy as np

from boxnet.annotations import Annotation, Shape, TiltedBox
from boxnet.annotations.clicks import EDGE_TOLERANCE
from boxnet.annotations.formats.drawing import Drawing, Entry
from boxnet.annotations.formats.qupath import slide_origin
from boxnet.errors import BoxNetError
from boxnet.files import read_bytes
from boxnet.imaging import Image

REGION = "region"


def check_flat(image: Image) -> None:
    """Refuse an image in which a client that works with polygons would mean other pixels than BoxNet does."""
    if image.is_volume:
        raise BoxNetError(f"{image.stem}: polygons name no slice, so they cannot be used with a volume")
    if image.is_turned:
        raise BoxNetError(f"{image.stem}: has a rotation tag, which this client ignores; save it upright")
    if any(slide_origin(image)):
        raise BoxNetError(f"{image.stem}: QuPath crops this slide, which shifts its polygons; use `boxnet import`")


def read_asap(path: Path, image: Image, *, predicted: bool) -> Annotation:
    """What QuPath submitted. ``predicted`` says that its polygons may be a model's.

    One unusable shape refuses the whole file: QuPath still has it, and leaving it out would teach it as background.
    """
    try:
        root = defusedxml.ElementTree.fromstring(read_bytes(path))
    except (ParseError, ValueError, LookupError) as error:
        raise BoxNetError(f"{image.stem}: the label is not valid XML ({error})") from None
    if root.tag != "ASAP_Annotations":
        raise BoxNetError(f"{image.stem}: the label is not ASAP XML")
    is_patch = any(group.get("W", "0") != "0" for group in root.iter("Annotations"))
    drawing = Drawing(image, (REGION, f"{REGION}*"))
    drawing.source = image.stem
    for number, element in enumerate(root.iter("Annotation"), 1):
        with drawing.entry(f"annotation {number}") as entry:
            entry.label = element.get("Name")
            points = np.array([[float(at.attrib["X"]), float(at.attrib["Y"])] for at in element.iter("Coordinate")])
            entry.place += f" from ({points[0, 0]:g}, {points[0, 1]:g})"
            _read_shape(entry, element.get("Type", "Polygon"), points, predicted, is_patch)
    if drawing.skipped:
        raise BoxNetError("\n".join(f"{entry.place}: {cause}" for entry, cause in drawing.skipped[:20]))
    return drawing.finish()


def _read_shape(entry: Entry, kind: str, points: np.ndarray, predicted: bool, is_patch: bool) -> None:
    if kind == "Polyline":
        if len(points) not in (4, 6):
            raise ValueError(f"a polyline takes 6 vertices or 4, not {len(points)}")
        points = points + 0.5  # QuPath has cut off the fractions
        outside = np.maximum(-points, points - entry.drawing.image.size).max()
        if is_patch and outside > EDGE_TOLERANCE:  # the patch's edge cuts this object
            entry.box(TiltedBox.from_clicks(points).corners)
        else:
            entry.clicks(points)
    elif kind == "Rectangle":
        entry.box(points)
    elif kind == "Ellipse":  # its points are the ends of its axes
        entry.ellipse(TiltedBox.around(points).corners)
    elif kind == "Polygon":
        entry.predicted = predicted
        entry.polygons([[points]])
    else:
        raise ValueError(f"is a {kind}, which reaches the server with its parts and holes joined; use a polygon")


def write_asap(shapes: Iterable[Shape], labels: Sequence[str]) -> str:
    """Polygons for QuPath, which takes no holes."""
    root = Element("ASAP_Annotations")
    annotations, groups = SubElement(root, "Annotations"), SubElement(root, "AnnotationGroups")
    colours = {label: _colour(n) for n, label in enumerate(labels) if label}
    for label, colour in colours.items():
        SubElement(groups, "Group", Name=label, PartOfGroup="None", Color=colour)
    for shape in shapes:
        names = {"Name": shape.label, "Type": "Polygon", "PartOfGroup": shape.label, "Color": colours[shape.label]}
        ring = SubElement(SubElement(annotations, "Annotation", names), "Coordinates")
        for order, (x, y) in enumerate((shape.points + 0.5).round(2).tolist()):
            SubElement(ring, "Coordinate", Order=str(order), X=str(x), Y=str(y))
    return tostring(root, encoding="unicode", xml_declaration=False)


def _colour(index: int) -> str:
    return "#" + bytes(round(255 * part) for part in colorsys.hsv_to_rgb((0.33 + 0.618 * index) % 1, 0.9, 0.9)).hex()

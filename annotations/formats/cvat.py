"""CVAT XML 1.1, for images and for video."""

from pathlib import Path
from xml.etree.ElementTree import Element

from boxnet.annotations.formats.entry import Entry
from boxnet.annotations.formats.geometry import from_runs, rectangle, spanning
from boxnet.annotations.formats.imported_images import ImportedImages
from boxnet.errors import BoxNetError


def read(path: Path, root: Element, images: ImportedImages) -> None:
    """Read every ``<image>``, and every ``<track>`` as one object across the slices of a volume."""
    for image in root.iterfind("image"):
        size, frame = (image.get("width"), image.get("height")), f"{image.get('task_id')} {image.get('id')}"
        if drawing := images.open(path, image.attrib["name"], size=size, number=frame):
            for number, shape in drawing.numbered(child for child in image if child.tag != "tag"):
                with drawing.entry(f"{image.get('name')}, {shape.tag} {number}") as entry:
                    entry.label = shape.get("label")
                    entry.group = int(shape.get("group_id", 0)) or None
                    _read_shape(shape, entry)
    images.left_out["CVAT tags"] += len(root.findall(".//tag"))
    images.left_out["attributes of CVAT shapes"] += len(
        root.findall("image/*/attribute") + root.findall("track/*/attribute")
    )
    if root.find("track") is not None:
        _read_tracks(path, root, images)


def _read_tracks(path: Path, root: Element, images: ImportedImages) -> None:
    if len(root.findall("meta//task")) > 1:
        raise BoxNetError(f"{path}: holds the tracks of several videos; export each task by itself")
    names = [name for key in ("meta//source", "meta/task/name") if (name := root.findtext(key))]
    size = root.findtext("meta//original_size/width"), root.findtext("meta//original_size/height")
    if drawing := images.open_beside(path, *names, size=size):
        drawing.expect(len(root.findall("track/*")))
        for number, track in enumerate(root.iterfind("track"), 1):
            for shape in (child for child in track if child.get("outside") != "1"):
                with drawing.entry(f"track {number}, frame {shape.get('frame')}") as entry:
                    entry.label, entry.group = track.get("label"), f"track {number}"
                    entry.slice = int(shape.attrib["frame"])
                    _read_shape(shape, entry)


def _read_shape(shape: Element, entry: Entry) -> None:
    def numbers(*keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    degrees = float(shape.get("rotation", 0))
    if shape.tag == "box":
        entry.box(spanning(numbers("xtl", "ytl", "xbr", "ybr"), degrees))
    elif shape.tag == "ellipse":
        entry.ellipse(rectangle(numbers("cx", "cy"), [2 * radius for radius in numbers("rx", "ry")], degrees))
    elif shape.tag == "polygon":
        entry.polygons([[_points(shape)]])
    elif shape.tag == "points" and len(_points(shape)) == 1:
        entry.point(*_points(shape))
    elif shape.tag == "polyline":
        entry.line(_points(shape))
    elif shape.tag == "points":
        entry.clicks(_points(shape))
    elif shape.tag == "skeleton":
        entry.clicks([xy for node in shape.iterfind("points") if node.get("outside") != "1" for xy in _points(node)])
    elif shape.tag == "mask":
        left, top, width, height = map(int, numbers("left", "top", "width", "height"))
        rows, first = from_runs([int(run) for run in shape.attrib["rle"].split(",")], height, width)
        entry.mask(rows, left, top + first)
    else:
        raise ValueError("is a kind of shape that BoxNet does not read")


def _points(shape: Element) -> list[list[float]]:
    return [[float(value) for value in point.split(",")] for point in shape.attrib["points"].split(";")]

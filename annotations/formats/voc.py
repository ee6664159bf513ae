"""Pascal VOC: one XML file an image, with the rotated boxes that CVAT and roLabelImg add to it."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

from boxnet.annotations.formats.geometry import rectangle, spanning
from boxnet.annotations.formats.imported_images import ImportedImages


def read(path: Path, root: Element, images: ImportedImages) -> None:
    """Read each ``<object>``. Its ``<part>`` boxes lie within it and are no objects."""
    size = root.findtext("size/width"), root.findtext("size/height")
    if not (drawing := images.open_beside(path, root.findtext("filename", ""), size=size)):
        return
    images.left_out["VOC parts"] += len(root.findall("object/part"))
    for number, item in drawing.numbered(root.iterfind("object")):
        with drawing.entry(f"object {number}") as entry:
            entry.label = item.findtext("name")
            if item.find("robndbox") is not None:
                x, y, width, height, radians = _numbers(item, "robndbox", "cx cy w h angle")
                entry.box(rectangle((x, y), (width, height), math.degrees(radians)))
                continue
            left, top, right, bottom = _numbers(item, "bndbox", "xmin ymin xmax ymax")
            degrees = item.findtext("attributes/attribute[name='rotation']/value")
            if degrees is None:  # VOC counts pixels from 1 and includes the last; CVAT keeps its own coordinates
                entry.box(spanning((min(left, right) - 1, min(top, bottom) - 1, max(left, right), max(top, bottom))))
            else:
                entry.box(spanning((left, top, right, bottom), float(degrees)))


def _numbers(item: Element, box: str, keys: str) -> list[float]:
    values = {child.tag: child.text or "" for child in item.iterfind(f"{box}/*")}
    return [float(values[key]) for key in keys.split()]

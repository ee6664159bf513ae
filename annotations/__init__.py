"""The clicks file, the tilted box and its outline, and other tools' annotation formats."""

from boxnet.annotations.box import TiltedBox
from boxnet.annotations.clicks import Annotation, Mask, Region, Shape, class_order
from boxnet.annotations.clicks_file import find_clicks, read_clicks, write_clicks
from boxnet.annotations.raster import fill

__all__ = [
    "Annotation",
    "Mask",
    "Region",
    "Shape",
    "TiltedBox",
    "class_order",
    "fill",
    "find_clicks",
    "read_clicks",
    "write_clicks",
]

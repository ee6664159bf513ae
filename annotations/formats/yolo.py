"""YOLO boxes, oriented boxes and polygons: one text file an image, in fractions of its size."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import yaml

from boxnet.annotations.clicks import numbered_label
from boxnet.annotations.formats.album import Album
from boxnet.annotations.formats.drawing import MALFORMED
from boxnet.annotations.formats.geometry import rectangle
from boxnet.errors import BoxNetError
from boxnet.files import read_text

NAME_FILES = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")


def recognises(text: str) -> bool:
    """Whether a text is empty, or starts with a class number and another number."""
    first = text.split(None, 2)[:2]
    return not first or (len(first) == 2 and all(word.replace(".", "").lstrip("-")[:1].isdigit() for word in first))


def read(path: Path, text: str, album: Album, names: Mapping[int, str]) -> None:
    """Read a label file. An empty one says that its image holds no objects."""
    if not (drawing := album.open_beside(path)):
        return
    lines = {number: line.split() for number, line in enumerate(text.splitlines(), 1) if line.strip()}
    drawing.expect(len(lines))
    oriented = all(len(words) in (5, 9) for words in lines.values())
    for number, words in lines.items():
        with drawing.entry(f"line {number}") as entry:
            index, *values = map(float, words)
            if not index.is_integer() or index < 0 or (names and index not in names):
                raise ValueError(f"its class {words[0]} is not one of the class numbers")
            entry.label = names[int(index)] if names else numbered_label(int(index))
            if len(values) < 4 or len(values) % 2:
                raise ValueError(f"has {len(values)} numbers after its class: neither a box (4) nor corners in pairs")
            if max(map(abs, values)) > 2:
                raise ValueError("its numbers are not fractions of the image's size")
            points = np.reshape(values, (-1, 2)) * drawing.image.size
            if len(points) == 2:
                entry.box(rectangle(*points))
            elif oriented:
                entry.box(points)
            else:
                entry.polygons([[points]], or_box=True)


def find_names(labels: Path) -> Path | None:
    """The file of class names beside a label file, or up to two folders above it."""
    nearby = (folder / name for folder in labels.absolute().parents[:3] for name in NAME_FILES)
    return next(filter(Path.is_file, nearby), None)


def read_names(path: Path) -> Mapping[int, str]:
    """Class names by number, from a list of one a line or from a data set's YAML file."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        return dict(enumerate(read_text(path).rstrip().splitlines()))
    try:
        settings = yaml.load(read_text(path), yaml.BaseLoader)  # all text: a class may be called "no"
        names = settings["names"]
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        numbered = {int(number): name.strip() for number, name in pairs}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BoxNetError(f"{path}: line {line} is not valid YAML ({error.problem})") from None
    except (yaml.YAMLError, *MALFORMED):
        raise BoxNetError(f"{path}: not a YAML file that lists the classes under 'names'") from None
    if "kpt_shape" in settings:
        raise BoxNetError(f"{path}: describes a pose data set, whose keypoints BoxNet does not read")
    return numbered

"""YOLO boxes, oriented boxes and polygons: one text file an image, in fractions of its size."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import yaml

from boxnet.annotations.clicks import numbered_label
from boxnet.annotations.formats.drawing import MALFORMED
from boxnet.annotations.formats.entry import Entry
from boxnet.annotations.formats.geometry import is_rectangle, rectangle, unclosed
from boxnet.annotations.formats.imported_images import ImportedImages
from boxnet.errors import BoxNetError
from boxnet.files import read_text

NAME_FILES = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml", "_darknet.labels")
_ROUNDING = 0.05  # of its diagonal: an oriented box's corners have often been rounded to whole pixels


def recognises(text: str) -> bool:
    """Whether a text is empty, or starts with a class number and another number."""
    first = text.split(None, 2)[:2]
    return not first or (len(first) == 2 and all(word.replace(".", "").lstrip("-")[:1].isdigit() for word in first))


def read(path: Path, text: str, images: ImportedImages, names: Mapping[int, str]) -> None:
    """Read a label file. An empty one says that its image holds no objects."""
    if not (drawing := images.open_beside(path)):
        return
    lines = {number: line.split() for number, line in enumerate(text.splitlines(), 1) if line.strip()}
    drawing.expect(len(lines))
    tracked = _is_tracked(list(lines.values()))
    for number, words in lines.items():
        with drawing.entry(f"line {number}") as entry:
            index, *values = map(float, words[:-1] if tracked else words)
            entry.label, entry.predicted = class_name(index, names), tracked
            _read_shape(values, entry)


def class_name(index: float, names: Mapping[int, str]) -> str:
    """The name of a class that a file gives by number."""
    if not index.is_integer() or index < 0 or (names and index not in names):
        raise ValueError(f"its class {index:g} is not one of the class numbers")
    return names[int(index)] if names else numbered_label(int(index))


def _is_tracked(lines: list[list[str]]) -> bool:
    """Whether each line ends in a track's id, which is a whole number from 1, and its own."""
    ids = [words[-1] for words in lines]
    if not all(word.isdecimal() and int(word) for word in ids) or len(set(ids)) < len(ids):
        return False
    if any(len(words) < 6 or _is_pose([*map(float, words[1:])]) for words in lines):
        return False
    return ids != ["1"] or len(lines[0]) == 7  # a box, its confidence and its id: far commoner than a triangle


def _is_pose(values: list[float]) -> bool:
    """Whether a box is followed by keypoints, each with a visibility of 0, 1 or 2."""
    flags = values[6::3]
    return len(values) % 3 == 1 and set(flags) <= {0, 1, 2} and (2 in flags or len(flags) > 2)


def _read_shape(values: list[float], entry: Entry) -> None:
    if _is_pose(values):
        raise ValueError("is a pose, whose keypoints BoxNet does not read")
    if len(values) < 4 or (len(values) % 2 and not 0 <= values[-1] <= 1):
        raise ValueError(f"has {len(values)} numbers after its class: neither a box (4) nor corners in pairs")
    if len(values) % 2:  # the last is a confidence
        entry.predicted, values = True, values[:-1]
    if max(map(abs, values)) > 2:
        raise ValueError("its numbers are not fractions of the image's size")
    points = np.reshape(values, (-1, 2)) * entry.drawing.image.size
    if len(points) == 2:
        entry.box(rectangle(*points))
    elif is_rectangle(points, _ROUNDING):
        entry.box(unclosed(points))
    else:
        entry.polygons([[points]])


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

"""Reading, checking and writing ``CLICKS/<stem>.json``."""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from boxnet.annotations.clicks import (
    DEFAULT_LABEL,
    EDGE_TOLERANCE,
    NO_SERIES,
    PLANAR_KINDS,
    POINT_KEYS,
    SLICE_TOLERANCE,
    SOLID_KINDS,
    VERSION,
    Annotation,
    Region,
    Shape,
)
from boxnet.annotations.contradictions import clashes
from boxnet.annotations.frames import on_frame
from boxnet.errors import BoxNetError
from boxnet.files import read_json, write_text
from boxnet.imaging.parts import part_of
from boxnet.imaging.survey import nested_files

_PAIRS = {"size": "[width, height] in pixels", "span": "[first slice, last slice]"}
_MASK_PAIRS = {"size": "[height, width] in pixels", "origin": "[x, y] in whole pixels"}
_POINTS = (
    dict.fromkeys(POINT_KEYS, "[x, y] or [x, y, slice]")
    | dict.fromkeys(SOLID_KINDS, "[x, y, slice]")
    | dict.fromkeys((*PLANAR_KINDS, "diameters"), "[x, y]")
)


def find_clicks(folder: Path) -> dict[str, Path]:
    """The clicks files in ``folder`` at any depth (or that one file), by the stem of their image."""
    if not folder.exists():
        raise BoxNetError(f"{folder}: no such file or folder")
    found: dict[str, Path] = {}
    for prefix, path in nested_files(folder) if folder.is_dir() else [("", folder)]:
        if path.suffix.lower() == ".json" and not path.name.startswith("."):
            other = found.setdefault(prefix + unicodedata.normalize("NFC", path.stem), path)
            if other != path:
                raise BoxNetError(f"{path}: {other.name} holds clicks for the same image; keep one")
    return found


@dataclass(frozen=True)
class Examined:
    """A clicks file: a line for each problem, or else its annotation; and its sound shapes, by number from 1."""

    problems: list[str]
    annotation: Annotation | None = None
    shapes: Mapping[int, Shape] = field(default_factory=dict)


def read_clicks(path: Path, size: tuple[int, int] | None = None, depth: int = 1) -> Annotation:
    """Read a clicks file, or raise ``BoxNetError`` with a line for every problem in it.

    Given its image's ``size`` (width, height) and ``depth``, the file is made ready for use: it is checked against
    them, and clicks just outside the image are moved onto its edge. A path from ``clicks_by_frame`` gives one frame.
    """
    examined = examine_clicks(path, size, depth)
    if examined.annotation is None:
        raise BoxNetError("\n".join(examined.problems))
    return examined.annotation


def examine_clicks(path: Path, size: tuple[int, int] | None = None, depth: int = 1) -> Examined:
    """``read_clicks``, for a caller that goes on. A fault in one key or object hides none in another."""
    try:
        content = read_json(path)
    except BoxNetError as error:
        return Examined([str(error)])
    version = content.get("version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > VERSION:
        return Examined([f"{path}: format version {version} is newer than this BoxNet reads ({VERSION}); upgrade it"])
    try:
        annotation, problems = Annotation.model_validate(content), []
        numbers = list(range(1, len(annotation.objects) + 1))
    except ValidationError as error:
        problems = explain(error)
        annotation, numbers = _sound_part(content, error)
    shapes = dict(zip(numbers, annotation.objects, strict=True))
    entries: dict[str, Shape | Region] = {f"object {n}": shape for n, shape in shapes.items()}
    entries |= {f"region {n}": region for n, region in enumerate(annotation.regions, 1)}
    if version != 2:
        given = {place: entry.version_2_keys for place, entry in entries.items()}
        problems += _once_a_key(given, '{!r} needs "version": 2 in the file')
    if (frame := part_of(path).frame) is not None:
        numbers = [number for number, shape in shapes.items() if shape.frame == frame]
        annotation, entries = on_frame(annotation, frame), {}
        shapes = dict(zip(numbers, annotation.objects, strict=True))
    if size:
        problems += misfits(annotation, size, depth, numbers)
        timed = {place: ["frame"] for place, entry in entries.items() if entry.frame}
        problems += _once_a_key(timed, NO_SERIES)
    if problems:
        return Examined([f"{path}: {problem}" for problem in problems], None, shapes)
    if size:
        annotation = annotation.replace(size=size, objects=[onto_image(shape, size) for shape in annotation.objects])
    return Examined([], annotation, shapes)


def _once_a_key(keys: Mapping[str, Iterable[str]], message: str) -> list[str]:
    """A line for each key, at the first place that has it."""
    lines: dict[str, str] = {}
    for place, own in keys.items():
        for key in sorted(own):
            lines.setdefault(key, f"{place}: {message.format(key)}")
    return list(lines.values())


def _sound_part(content: Any, error: ValidationError) -> tuple[Annotation, list[int]]:
    """A file less the keys and objects that failed validation, and the numbers of the objects that are left."""
    faults = {fault["loc"][:2] for fault in error.errors()}
    if faults & {(), ("objects",)}:
        return Annotation(objects=()), []
    objects = {n + 1: shape for n, shape in enumerate(content["objects"]) if ("objects", n) not in faults}
    sound = {key: content[key] for key in content.keys() - {place[0] for place in faults}}
    return Annotation.model_validate(sound | {"objects": list(objects.values())}), list(objects)


def write_clicks(path: Path, annotation: Annotation) -> None:
    """Write a clicks file atomically, one object a line, in the lowest version that holds it."""
    content: dict[str, Any] = {"version": annotation.version} | annotation.model_dump(exclude_defaults=True)
    content["objects"] = [{"label": DEFAULT_LABEL} | shape for shape in content["objects"]]
    entries = []
    for key, value in content.items():
        if key in ("objects", "regions") and value:
            text = "[\n" + ",\n".join(f"    {json.dumps(item, ensure_ascii=False)}" for item in value) + "\n  ]"
        else:
            text = json.dumps(value)
        entries.append(f'  "{key}": {text}')
    write_text(path, "{\n" + ",\n".join(entries) + "\n}\n")


def write_clicks_folder(folder: Path, annotations: Mapping[str, Annotation], *, overwrite: bool = False) -> None:
    """Write a clicks file for each stem. Without ``overwrite``, write none if any would replace different clicks."""
    if folder.exists() and not folder.is_dir():
        raise BoxNetError(f"{folder}: is a file, but clicks go in a folder")
    existing = find_clicks(folder) if folder.exists() else {}
    if not overwrite:
        differing = [
            path for stem, path in existing.items() if stem in annotations and _differs(path, annotations[stem])
        ]
        if differing:
            others = f", as do {len(differing) - 1} more files" if differing[1:] else ""
            raise BoxNetError(
                f"{differing[0]}: already holds different clicks{others}. Nothing was written; "
                "choose another --out, or pass --overwrite"
            )
    for stem, annotation in annotations.items():
        write_clicks(existing.get(stem, folder / f"{stem}.json"), annotation)


def _differs(path: Path, annotation: Annotation) -> bool:
    try:
        return read_clicks(path) != annotation
    except BoxNetError:
        return True


def explain(error: ValidationError) -> list[str]:
    """A line for each fault that validation found. Objects and regions count from 1."""
    lines: dict[tuple[object, ...], str] = {}
    for fault in error.errors(include_url=False, include_input=False):
        where, place = list(fault["loc"]), ""
        if len(where) > 1 and where[0] in ("objects", "regions"):
            place, where = f"{str(where[0])[:-1]} {int(where[1]) + 1}: ", where[2:]
        cause = fault["msg"].removeprefix("Value error, ").replace("tuple", "list").replace("Tuple", "list")
        pairs = _PAIRS
        if where[:1] == ["mask"] and len(where) > 1:
            place, where, pairs = f"{place}'mask': ", where[1:], _MASK_PAIRS
        if fault["type"] == "model_type":
            cause = "should be a JSON object, in braces"
        if fault["type"] == "extra_forbidden":
            cause = f"unknown key {where[0]!r}"
        elif fault["type"] == "missing" and len(where) == 1:
            cause = f"has no {where[0]!r}"
        elif len(where) > 1 and where[0] in _POINTS:
            cause = f"{where[0]!r}: point {int(where[1]) + 1} should be {_POINTS[str(where[0])]} in pixels"
        elif where and where[0] in pairs:
            cause = f"{where[0]!r}: should be {pairs[str(where[0])]}"
        elif where:
            cause = f"{where[0]!r}: {cause[0].lower()}{cause[1:]}"
        lines.setdefault((place, *where[:1]), place + cause.replace(" after validation", ""))
    return list(lines.values())


def misfits(
    annotation: Annotation, size: tuple[int, int], depth: int = 1, numbers: Iterable[int] = ()
) -> Iterator[str]:
    """A line for each way in which an annotation does not fit its image, or contradicts itself.

    ``numbers`` are those of its objects in their file, if some have been left out.
    """
    if annotation.size not in (None, tuple(size)):
        yield "made for an image of {}×{} pixels, but the image has {}×{}".format(*annotation.size or (), *size)
        return
    yield from (f"'slices' lists {index}, but the last is {depth - 1}" for index in annotation.slices if index >= depth)
    for n, region in enumerate(annotation.regions, 1):
        yield from (f"region {n}: {cause}" for cause in _slice_misfits(region, depth))
    labels: dict[int, str] = {}
    parts = list(zip(numbers or count(1), annotation.objects, annotation.instance_ids(), strict=False))
    yield from clashes(parts)
    bodies = {(instance, shape.frame) for _, shape, instance in parts if shape.kind and not shape.hole}
    for n, shape, instance in parts:
        yield from (f"object {n}: {cause}" for cause in shape_misfits(shape, size, depth))
        if instance and labels.setdefault(instance, shape.label) != shape.label:
            yield f"object {n}: is {shape.label!r}, but another part of group {shape.group!r} is {labels[instance]!r}"
        if (shape.hole or not shape.kind) and (instance, shape.frame) not in bodies:
            key = "hole" if shape.hole else next(iter(shape.point_lists))
            yield f"object {n}: {key!r} needs an object in group {shape.group!r}, in the same frame"


def shape_misfits(shape: Shape, size: tuple[int, int], depth: int = 1) -> Iterator[str]:
    """A line for each way in which one shape does not fit its image."""
    extent = [*size, depth]
    if depth == 1 and (shape.axis or shape.dimensions == 3):
        yield f"{'axis' if shape.axis else next(iter(shape.point_lists))!r}: is for a volume, but the image is 2D"
        return
    if shape.dimensions == 2:
        slices = extent.pop("xyz".index(shape.axis or "z"))
        yield from _slice_misfits(shape, slices)
        if shape.span and shape.span[1] >= slices:
            yield f"'span': ends on slice {shape.span[1]}, but the last is {slices - 1}"
    if shape.mask and (np.add(shape.mask.origin, shape.mask.size[::-1]) > extent).any():
        yield f"'mask': its window reaches beyond the image of {extent[0]}×{extent[1]} pixels"
    for key, points in shape.point_lists.items():
        cause = _points_misfit(np.array(points), extent, is_area=key in ("box", "polygon", "corners"))
        if not cause and key in ("extremes", "diameters"):  # these are not moved onto the image, so must reach it
            cause = _points_misfit(np.array(points), extent, is_area=True)
        if cause:
            yield cause if key in PLANAR_KINDS else f"{key!r}: {cause}"
            return
    try:
        onto_image(shape, size)
    except ValidationError as error:
        yield from explain(error)


def _points_misfit(points: np.ndarray, extent: list[int], *, is_area: bool) -> str | None:
    far, image = np.array(extent) - 0.5, f"the image of {'×'.join(map(str, extent))} pixels"
    if is_area:  # the corners of a tilted box may well stick out
        if (points.max(0) <= -0.5).any() or (points.min(0) >= far).any():
            return f"lies outside {image}"
        return f"is far larger than {image}" if np.ptp(points, axis=0).max() > 4 * max(extent) else None
    tolerance = (EDGE_TOLERANCE, EDGE_TOLERANCE, SLICE_TOLERANCE)[: len(extent)]
    outside = (np.maximum(-0.5 - points, points - far) - tolerance).max(1)
    worst = ", ".join(f"{value:g}" for value in points[outside.argmax()])
    return f"the click at ({worst}) is outside {image}" if outside.max() > 0 else None


def _slice_misfits(item: Shape | Region, depth: int) -> Iterator[str]:
    if item.slice is None and depth > 1:
        yield "has no 'slice', and the image is a volume"
    elif (item.slice or 0) >= depth:
        yield f"is on slice {item.slice}, but the last is {depth - 1}"


def onto_image(shape: Shape, size: tuple[int, int]) -> Shape:
    """``shape``, with any click that lies outside the image moved onto its edge."""
    if shape.clicks is None or shape.axis:
        return shape
    points = shape.points
    inside = np.clip(points, -0.5, np.array(size) - 0.5)
    if len(points) == 6:  # the pair moves as one, which keeps the direction
        shift = inside[:2] - points[:2]
        inside[:2] = points[:2] + shift[np.abs(shift).argmax(0), (0, 1)]
    return shape if (inside == points).all() else shape.replace(clicks=inside.tolist())

"""COCO JSON: boxes, polygons, run-length masks and keypoints."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.annotations.clicks import numbered_label
from boxnet.annotations.formats.entry import Entry
from boxnet.annotations.formats.geometry import from_runs, spanning
from boxnet.annotations.formats.imported_images import ImportedImages
from boxnet.annotations.formats.outline import Outline
from boxnet.annotations.raster import fill
from boxnet.errors import BoxNetError
from boxnet.imaging import Image
from boxnet.imaging.names import extension


def read(path: Path, content: Any, images: ImportedImages) -> None:
    """Read the most exact geometry that each annotation has."""
    names = {str(category["id"]): category["name"] for category in content.get("categories", ())}
    by_image = defaultdict(list)
    for number, annotation in enumerate(content["annotations"], 1):
        if len(annotation.get("bbox") or ()) == 5 and not annotation.get("segmentation"):
            raise BoxNetError(
                f"{path}: annotation {number} has a five-number box, whose angle Detectron2 and ODTK read differently; "
                "export four corners instead, as YOLO-OBB does"
            )
        by_image[str(annotation["image_id"])].append((number, annotation))
    for image in content["images"]:
        annotations = by_image.pop(str(image["id"]), [])
        size = image.get("width"), image.get("height")
        if drawing := images.open(path, image["file_name"], size=size, number=str(image["id"])):
            drawing.expect(len(annotations))
            for number, annotation in annotations:
                with drawing.entry(f"annotation {number}") as entry:
                    category = annotation["category_id"]
                    if names and str(category) not in names:
                        raise ValueError(f"its category {category} is not listed")
                    entry.label = names[str(category)] if names else numbered_label(int(category))
                    entry.predicted = "score" in annotation
                    _read_annotation(annotation, entry)
    images.notes += [
        f"{path}: has annotations for image id {key}, which it does not list; left out" for key in by_image
    ]


def _read_annotation(annotation: Any, entry: Entry) -> None:
    segmentation, attributes = annotation.get("segmentation"), annotation.get("attributes")
    keypoints = np.reshape(annotation.get("keypoints") or [], (-1, 3))
    if isinstance(segmentation, dict):
        width, height = entry.drawing.image.size
        if segmentation["size"] != [height, width]:
            raise ValueError("its mask is for an image of another size")
        counts = segmentation["counts"]
        columns, first = from_runs(_unpack(counts) if isinstance(counts, str) else counts, width, height)
        entry.mask(columns.T, first)
    elif segmentation and any(segmentation):
        entry.polygons([[np.reshape(ring, (-1, 2))] for ring in segmentation], or_box=True)
    elif len(keypoints) == 6 and keypoints[:, 2].all():
        entry.clicks(keypoints[:, :2])
    else:
        x, y, across, down = map(float, annotation["bbox"])
        entry.box(spanning((x, y, x + across, y + down), float((attributes or {}).get("rotation", 0))))
    # CVAT, the tool that writes attributes, calls every painted mask a crowd.
    if annotation.get("iscrowd") in (1, "1", "true") and attributes is None:
        raise ValueError("is a crowd, not one object")
    if annotation.get("ignore") in (1, "1", "true"):
        raise ValueError("is marked to be ignored")


def _unpack(text: str) -> list[int]:
    """Compressed run lengths: signed numbers at five bits a letter, from the fourth on relative to the last but one."""
    counts: list[int] = []
    value = shift = 0
    for letter in text:
        code = ord(letter) - 48
        value |= (code & 31) << shift
        shift += 5
        if shift > 60:
            raise ValueError("its run lengths are damaged")
        if not code & 32:
            counts.append(value - (bool(code & 16) << shift) + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts


def check(image: Image) -> None:
    """Raise for an image that COCO cannot describe."""
    if image.is_volume:
        raise BoxNetError(f"{image.path}: is a volume, and COCO has no slices; export geojson or imagej instead")


def write_part(path: Path, image: Image, outlines: Iterable[Outline], labels: Sequence[str]) -> None:
    """Write what ``merge`` needs of one image: a line for the image, then one for each object."""
    with path.open("w", encoding="utf-8") as file:
        name = image.path.name if image.path.name.startswith(image.stem) else image.stem + extension(image.path)
        print(json.dumps({"file_name": name, "width": image.width, "height": image.height}), file=file)
        for outline in outlines:
            print(json.dumps(_annotation(outline, image)), file=file)


def merge(path: Path, parts: Sequence[Path], labels: Sequence[str]) -> None:
    """Join parts into one COCO file, an object at a time."""
    images: list[Mapping[str, Any]] = []
    count = 0
    with path.open("w", encoding="utf-8") as file:
        file.write('{"annotations": [')
        for number, part in enumerate(parts, 1):
            with part.open(encoding="utf-8") as lines:
                images.append({"id": number, **json.loads(next(lines))})
                for line in lines:
                    count += 1
                    annotation = {"id": count, "image_id": number, **json.loads(line)}
                    file.write("," * (count > 1) + "\n" + json.dumps(annotation, separators=(",", ":")))
        categories = [{"id": number, "name": label} for number, label in enumerate(labels, 1) if label]
        file.write(f'\n],\n"images": {json.dumps(images)},\n"categories": {json.dumps(categories)},\n')
        file.write('"info": {"description": "Objects segmented by BoxNet"},\n"licenses": []}\n')


def _annotation(outline: Outline, image: Image) -> dict[str, Any]:
    rings = [ring for polygon in outline.on_grid() for ring in polygon]
    low, high = np.concatenate(rings).min(0), np.concatenate(rings).max(0)
    has_holes = len(rings) > len(outline.polygons)  # which COCO's polygons cannot have
    return {
        "category_id": outline.class_index,
        "segmentation": _runs(rings, low, high, image) if has_holes else [ring.ravel().tolist() for ring in rings],
        "area": int(sum(ring[:, 0] @ (np.roll(ring[:, 1], -1) - ring[:, 1]) for ring in rings)),
        "bbox": [*low.tolist(), *(high - low).tolist()],
        "iscrowd": 0,
        "score": round(outline.confidence, 4),
        "mask_id": outline.id,
    }


def _runs(rings: list[np.ndarray], low: np.ndarray, high: np.ndarray, image: Image) -> dict[str, list[int]]:
    """Run lengths down the columns of the whole image, worked out from the object's own window."""
    columns = fill(rings, tuple(high - low)[::-1], low + 0.5).T
    x, y = np.nonzero(np.diff(columns, prepend=False, append=False))
    places, repeats = np.unique((x + low[0]) * image.height + y + low[1], return_counts=True)
    counts = np.diff([0, *places[repeats == 1], image.width * image.height])
    return {"size": [image.height, image.width], "counts": np.trim_zeros(counts, "b").tolist()}

"""Label Studio's JSON and JSON-MIN exports, whose coordinates are in percent of the image's size."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from boxnet.annotations.formats.entry import Entry
from boxnet.annotations.formats.geometry import rectangle, turn
from boxnet.annotations.formats.imported_images import ImportedImages
from boxnet.errors import BoxNetError
from boxnet.imaging.image import MAX_MASK_PIXELS

_GEOMETRY = {"x", "points", "rle", "vertices", "imageDataURL", "sequence"}


def read(path: Path, content: Any, images: ImportedImages) -> None:
    """Read one annotation of each task. Predictions and drafts are not annotations."""
    tasks: dict[str, list[Any]] = {}  # JSON-MIN repeats a task for each of its annotations
    for task in content if isinstance(content, list) else [content]:
        tasks.setdefault(_image_name(task.get("data", task), images), []).extend(_annotations(task))
        for key in "predictions", "drafts":
            images.left_out[f"Label Studio {key}"] += len(task.get(key) or ())
    for name, annotations in tasks.items():
        if not annotations:
            images.notes.append(f"{path}: {name} has no submitted annotation; left out")
            continue
        if len(annotations) > 1:
            images.notes.append(f"{path}: {name} has {len(annotations)} annotations; took the ground truth or newest")
        chosen = max(annotations, key=lambda each: (bool(each.get("ground_truth")), each.get("updated_at") or ""))
        results = _merged(chosen["result"])
        shapes = [result for result in results if _GEOMETRY & result.keys()]
        images.left_out["Label Studio results that are no shape"] += len(results) - len(shapes)
        if len({shape.get("to_name") for shape in shapes}) > 1 or any(shape.get("item_index") for shape in shapes):
            raise BoxNetError(f"{path}: the task of {name} shows several images, but BoxNet reads one a task")
        size = (shapes[0].get("original_width"), shapes[0].get("original_height")) if shapes else (None, None)
        if drawing := images.open(path, name, size=size):
            for number, shape in drawing.numbered(shapes):
                with drawing.entry(f"{drawing.image.stem}, result {number}") as entry:
                    _read_shape(shape, entry)


def _image_name(data: Any, images: ImportedImages) -> str:
    """The value that names the task's image: the project's configuration chooses its key."""
    addresses = [value for value in (data.get("image"), *data.values()) if isinstance(value, str)]
    names = [unquote(address.split("?d=")[-1].split("?")[0]) for address in addresses]
    return next(filter(images.match, names), names[0])


def _annotations(task: Any) -> list[Any]:
    if "data" in task:
        return [each for each in task.get("annotations", task.get("completions", ())) if not each.get("was_cancelled")]
    values = [each for value in task.values() if isinstance(value, list) for each in value if isinstance(each, dict)]
    result = [{"value": value} for value in values]
    return [{"result": result, "updated_at": task.get("updated_at")}] if task.get("annotation_id") else []


def _merged(results: Any) -> list[dict[str, Any]]:
    """The results, each merged with those of the same id, which may hold its label."""
    merged: dict[object, dict[str, Any]] = {}
    for number, result in enumerate(results):
        merged.setdefault(result.get("id", number), {}).update(result, **result.get("value", {}))
    return list(merged.values())


def _read_shape(shape: dict[str, Any], entry: Entry) -> None:
    labels = [value for key, value in shape.items() if key.endswith("labels")]
    entry.label = next((": ".join(value) for value in [*labels, shape.get("choices")] if value), None)
    scale, degrees = np.array(entry.drawing.image.size) / 100, shape.get("rotation") or 0
    if "rle" in shape:
        entry.mask(_brush(shape["rle"], *entry.drawing.image.size))
    elif "points" in shape and shape.get("closed") is False:
        entry.line(scale * shape["points"])
    elif "points" in shape:
        entry.polygons([[scale * shape["points"]]])
    elif "x" not in shape:
        raise ValueError(f"is a {shape.get('type')}, which BoxNet does not read")
    elif "radiusX" in shape:
        size = 2 * scale * (shape["radiusX"], shape["radiusY"])
        entry.ellipse(rectangle(scale * (shape["x"], shape["y"]), size, degrees))
    elif "height" in shape:
        size = scale * (shape["width"], shape["height"])
        entry.box(scale * (shape["x"], shape["y"]) + turn(rectangle(size / 2, size), degrees))
    else:
        entry.group = shape.get("parentID")
        entry.point(scale * (shape["x"], shape["y"]))


def _brush(packed: list[int], width: int, height: int) -> np.ndarray:
    """The painted pixels of a brush region: RGBA bytes, in runs that are packed bit by bit."""
    bits, position = "".join(f"{byte:08b}" for byte in packed), 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        if position > len(bits):
            raise ValueError("its brush strokes are cut short")
        return int(bits[position - count : position], 2)

    total, word, run_sizes = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    if total != 4 * width * height or total > 4 * MAX_MASK_PIXELS:
        raise ValueError(f"its brush strokes are for an image of another size, or pass {MAX_MASK_PIXELS:,} pixels")
    rgba, done = np.zeros(total, np.uint8), 0
    while done < total:
        repeated, length = take(1), take(run_sizes[take(2)]) + 1
        rgba[done : done + length] = take(word) if repeated else [take(word) for _ in range(length)]
        done += length
    alpha = rgba[3::4].reshape(height, width)
    return alpha > alpha.max() // 2

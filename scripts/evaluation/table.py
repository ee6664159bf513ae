"""A result as rows of text, for the terminal and the report."""

from collections.abc import Mapping
from typing import Any

from boxnet.scripts.evaluation.figures import COUNTS, is_distance

NAMES = {
    "clicks_score": "Clicks score",
    "detection_f1": "Detection F1",
    "click_distance": "Click to boundary (pixels)",
    "click_distance_mm": "Click to boundary (mm)",
    "pixel_f1": "Pixel F1",
    "pixel_iou": "Pixel IoU",
    "mean_dice": "Mean Dice",
    "mean_iou": "Mean object IoU",
    "object_f1": "Object F1",
    "object_dice": "Object Dice",
    "glas_f1": "GlaS object F1",
    "object_hausdorff": "Object Hausdorff ({unit})",
    "panoptic_quality": "Panoptic quality",
    "aji": "AJI",
    "hd95": "HD95 ({unit})",
    "surface_dice": "Surface Dice",
    "precision": "Precision",
    "recall": "Recall",
    "true_objects": "True objects",
    "predicted_objects": "Predicted objects",
    "found": "Found",
    "missed": "Missed",
    "false_detections": "False detections",
    "wrong_class": "Found, in the wrong class",
}
_PER_CLASS = (
    *("mean_dice", "pixel_f1", "object_f1", "object_dice", "hd95", "surface_dice"),
    *("clicks_score", "detection_f1", "click_distance", "true_objects"),
)
type Rows = list[list[str]]


def format_table(result: Mapping[str, Any]) -> str:
    """What ``evaluate`` or ``pool_clicks`` returned, as aligned text."""
    blocks = [f"{result['images']} image{'s' * (result['images'] != 1)}, against {result['truth']}"]
    for rows in tables(result).values():
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)] for row in rows)
        blocks.append("\n".join("  ".join(line).rstrip() for line in lines))
    if result.get("missing"):
        blocks.append("No prediction, so counted as missed: " + ", ".join(result["missing"]))
    return "\n\n".join(blocks)


def tables(result: Mapping[str, Any]) -> dict[str, Rows]:
    """Tables by title, each with its heading as the first row."""
    names = [name for name in NAMES if result.get(name) is not None and (name != "wrong_class" or result["per_class"])]
    rows = [[title(name, result), number(name, result[name]), span(name, result["intervals"])] for name in names]
    found = {"All figures": [["Figure", "Value", "95% interval"], *rows]}
    if result["per_class"]:
        shown = [name for name in _PER_CLASS if name in result]
        rows = [[label, *(number(name, own[name]) for name in shown)] for label, own in result["per_class"].items()]
        found["By class"] = [["Class", *(title(name, result) for name in shown)], *rows]
    if "folds" in result:
        shown = [name for name in ("clicks_score", "detection_f1", "true_objects") if name in result]
        folds = enumerate(result["folds"], 1)
        rows = [[str(n), str(own["images"]), *(number(name, own[name]) for name in shown)] for n, own in folds]
        found["By fold"] = [["Fold", "Images", *(title(name, result) for name in shown)], *rows]
    if "comparison" in result:
        rows = [["Figure", "This", "Other", "Difference", "95% interval", "p"]]
        for name in names:
            if pair := result["comparison"]["figures"].get(name):
                values = (number(name, value) for value in (result[name], pair["other"], pair["difference"]))
                rows.append([title(name, result), *values, span(name, {name: pair["interval"]}), f"{pair['p']:.4f}"])
        found[f"Against {result['comparison']['other']}"] = rows
    return found


def title(name: str, result: Mapping[str, Any]) -> str:
    """A figure's name in words, with its unit."""
    return NAMES[name].format(unit=result.get("unit"))


def number(name: str, value: float | None) -> str:
    """A figure's value as text."""
    if value is None:
        return "-"
    return f"{value:d}" if name in COUNTS else f"{value:.4g}" if is_distance(name) else f"{value:.4f}"


def span(name: str, intervals: Mapping[str, Any]) -> str:
    """A figure's interval as text; empty if it has none."""
    return " to ".join(number(name, end) for end in intervals.get(name) or ())

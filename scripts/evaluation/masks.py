"""Scoring against true masks."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from boxnet.scripts.evaluation.distances import hausdorff_tally, surface_tally
from boxnet.scripts.evaluation.figures import Figures, Scores, both_ways, detections, ratio, total
from boxnet.scripts.evaluation.overlap import Overlap, Tally

HEADLINE = ("pixel_f1", "mean_iou", "object_f1", "object_dice")


def score_pairs(pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
    """Pixel F1, mean IoU, object F1 and object Dice, pooled over pairs of (true ids, predicted ids).

    >>> score_pairs([(np.array([[1, 1, 1, 0]]), np.array([[0, 7, 7, 0]]))])
    {'pixel_f1': 0.8, 'mean_iou': 0.6667, 'object_f1': 1.0, 'object_dice': 0.8}
    """
    figures = mask_figures(total(Overlap.of(truth, predicted).tally() for truth, predicted in pairs))
    return {name: round(float(figures[name]), 4) for name in HEADLINE}


def score_masks(
    truth: np.ndarray,
    predicted: np.ndarray,
    *,
    classes: Iterable[tuple[str, np.ndarray, np.ndarray]] = (),
    scale: Sequence[float] | None = None,
    tolerance: float | None = None,
) -> Scores:
    """Score two arrays of ids, 2D or 3D, with every metric.

    Args:
        truth: the true ids.
        predicted: the predicted ids.
        classes: for each class, its label and the two arrays with that class's objects alone.
        scale: the size of a pixel along each axis of the arrays. By default, 1.
        tolerance: of surface Dice. By default, the longer side of a pixel within a slice.
    """
    size = np.ones(truth.ndim) if scale is None else np.array(scale, dtype=float)
    limit = size[-2:].max() if tolerance is None else tolerance

    def objects(a: np.ndarray, b: np.ndarray) -> Tally:
        overlap = Overlap.of(a, b)
        return overlap.tally() | hausdorff_tally(a, b, overlap, size)

    whole, by_class, surfaces = objects(truth, predicted), {}, []
    for label, a, b in classes:
        surfaces.append(surface_tally(a != 0, b != 0, size, limit))
        by_class[label] = objects(a, b) | surfaces[-1]
    return Scores(whole | total(surfaces or [surface_tally(truth != 0, predicted != 0, size, limit)]), by_class)


def mask_figures(t: Mapping[str, float]) -> Figures:
    """Every figure of a tally. With nothing true and nothing predicted, scores are 1 and distances 0."""
    area, objects = t["true_area"] + t["predicted_area"], t["true_objects"] + t["predicted_objects"]
    counts = detections(t)
    return {
        "pixel_f1": ratio(2 * t["shared"], area, 1),
        "mean_iou": ratio(t["best_iou"], t["true_objects"], not objects),
        "object_f1": counts["object_f1"],
        "object_dice": both_ways(t, "dice"),
        "pixel_iou": ratio(t["shared"], area - t["shared"], 1),
        "glas_f1": ratio(2 * t["glas_found"], objects, 1),
        "object_hausdorff": both_ways(t, "hausdorff"),
        "panoptic_quality": ratio(2 * t["found_iou"], objects, 1),
        "aji": ratio(t["aji_shared"], t["aji_union"], 1),
        "mean_dice": ratio(t["dice"], t["cases"], 1),
        "hd95": ratio(t["hd95"], t["cases"], 0),
        "surface_dice": ratio(t["surface_dice"], t["cases"], 1),
    } | counts

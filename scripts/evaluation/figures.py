"""Tallies to figures: pooled, with bootstrap intervals, and compared in pairs."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from boxnet.scripts.evaluation.overlap import Tally

RESAMPLES = 2000
COUNTS = ("true_objects", "predicted_objects", "found", "missed", "false_detections", "wrong_class")
type Figures = dict[str, float]  # nan where undefined
type Patients = Iterable[Sequence[str]]  # the stems of each
type Formula = Callable[[Mapping[str, float]], Figures]


@dataclass
class Scores:
    """What one image adds to the figures.

    Attributes:
        tally: over all objects, whatever their class.
        classes: a tally for each class that occurs, by label; empty where there are no classes to tell apart.
        review: places where a prediction and the clicks disagree, as entries of ``review.json``.
    """

    tally: Tally
    classes: dict[str, Tally] = field(default_factory=dict)
    review: list[dict[str, Any]] = field(default_factory=list)


def total(tallies: Iterable[Mapping[str, float]]) -> Any:
    """The sum of tallies, in which an absent count is 0."""
    counts: Counter[str] = Counter()
    for tally in tallies:
        counts.update(tally)
    return counts


def added(parts: Iterable[Scores]) -> Scores:
    """The scores of several windows, or of several images, as one."""
    each = list(parts)
    labels = sorted({label for part in each for label in part.classes})
    classes = {label: dict(total(part.classes.get(label, {}) for part in each)) for label in labels}
    return Scores(dict(total(part.tally for part in each)), classes, [entry for part in each for entry in part.review])


def ratio(part: float, whole: float, otherwise: float = math.nan) -> float:
    """``part / whole``, or ``otherwise`` if there is no whole."""
    return part / whole if whole else float(otherwise)


def both_ways(t: Mapping[str, float], name: str) -> float:
    """The mean of two area-weighted averages, over the true objects and over the predicted; an empty side drops out."""
    means = [t[f"{side}_{name}"] / t[f"{side}_area"] for side in ("true", "predicted") if t[f"{side}_area"]]
    return ratio(sum(means), len(means), float(name == "dice"))


def detections(t: Mapping[str, float]) -> Figures:
    """The figures that follow from how many objects were found."""
    true, predicted, found = t["true_objects"], t["predicted_objects"], t["found"]
    return {
        "object_f1": ratio(2 * found, true + predicted, 1),
        "precision": ratio(found, predicted, not true),
        "recall": ratio(found, true, not predicted),
        "true_objects": true,
        "predicted_objects": predicted,
        "found": found,
        "missed": true - found,
        "false_detections": predicted - found,
    }


def tidy(name: str, value: float) -> float | None:
    """A figure as JSON holds it: scores to four places, distances to six digits, and None if undefined."""
    if math.isnan(value):
        return None
    if name in COUNTS:
        return round(value)
    return float(f"{value:.6g}") if is_distance(name) else round(float(value), 4)


def is_distance(name: str) -> bool:
    """Whether a figure is a length, for which less is better."""
    return name in ("object_hausdorff", "hd95", "click_distance", "click_distance_mm")


def pool(scores: Mapping[str, Scores], formula: Formula) -> dict[str, Any]:
    """The figures over all images, then their intervals, their means, and the figures of each class and image."""

    def figures(tallies: Iterable[Tally]) -> dict[str, Any]:
        return {name: tidy(name, value) for name, value in formula(total(tallies)).items()}

    def summary(tallies: list[Tally]) -> dict[str, Any]:
        return figures(tallies) | {"intervals": _intervals(tallies, formula)}

    tallies = [image.tally for image in scores.values()]
    labels = sorted({label for image in scores.values() for label in image.classes})
    each = _columns(formula(total([tally])) for tally in tallies)
    return summary(tallies) | {
        "images": len(scores),
        "image_means": {name: tidy(name, ratio(sum(values), len(values))) for name, values in each.items()},
        "per_class": {label: summary([image.classes.get(label, {}) for image in scores.values()]) for label in labels},
        "per_image": {
            stem: figures([image.tally]) | {"per_class": {label: figures([t]) for label, t in image.classes.items()}}
            for stem, image in scores.items()
        },
    }


def by_patient(
    pool: Callable[[Mapping[str, Scores]], dict[str, Any]], scores: Mapping[str, Scores], patients: Patients
) -> dict[str, Any]:
    """``pool(scores)``, with intervals from resamples of whole patients, whose images are alike."""
    joined = patient_scores(scores, patients)
    result: dict[str, Any] = pool(scores) | {"patients": len(joined)}
    if len(joined) < len(scores):
        wider = pool(joined)
        result["intervals"] = wider["intervals"]
        for label, own in result["per_class"].items():
            own["intervals"] = wider["per_class"][label]["intervals"]
    return result


def patient_scores(scores: Mapping[str, Scores], patients: Patients) -> dict[str, Scores]:
    """The sum of each patient's scores, under the first of that patient's stems. Unlisted images stand alone."""
    firsts, own = {stem: stems[0] for stems in patients for stem in stems}, defaultdict(list)
    for stem, image in scores.items():
        own[firsts.get(stem, stem)].append(image)
    return {stem: added(images) for stem, images in own.items()}


def compare_pairs(first: Sequence[Tally], second: Sequence[Tally], formula: Formula) -> dict[str, Any]:
    """For each figure: the second's value, first minus second, its paired interval, and a permutation test's p."""
    table = _Table([*first, *second], formula)

    def difference(ours: np.ndarray, theirs: np.ndarray) -> Figures:
        """Between two weightings of the rows, of which the first half are ``first``."""
        a, b = table.figures(ours), table.figures(theirs)
        return {name: a[name] - b[name] for name in a}

    def paired(weights: np.ndarray) -> Figures:
        return difference(np.r_[weights, 0 * weights], np.r_[0 * weights, weights])

    random, other = np.random.default_rng(1), formula(total(second))
    swaps = (random.integers(2, size=len(first)) for _ in range(RESAMPLES))
    by_chance = _columns(difference(np.r_[swap, 1 - swap], np.r_[1 - swap, swap]) for swap in swaps)
    intervals = _percentiles(map(paired, _resamples(len(first))))
    return {
        name: {
            "other": tidy(name, other[name]),
            "difference": tidy(name, gap),
            "interval": intervals.get(name),
            "p": round(float(np.mean([True, *(np.abs(by_chance[name]) >= abs(gap) * (1 - 1e-9))])), 4),
        }
        for name, gap in paired(np.ones(len(first))).items()
        if name not in COUNTS and not math.isnan(gap)
    }


class _Table:
    """Tallies as the rows of a matrix, so that any weighting of images is one product."""

    def __init__(self, tallies: Sequence[Tally], formula: Formula) -> None:
        self.formula, self.names = formula, list(total(tallies))
        self.rows = np.array([[tally.get(name, 0) for name in self.names] for tally in tallies], dtype=float)

    def figures(self, weights: np.ndarray) -> Figures:
        return self.formula(Counter(dict(zip(self.names, (weights @ self.rows).tolist(), strict=True))))


def _intervals(tallies: Sequence[Tally], formula: Formula) -> dict[str, list[float | None]]:
    return _percentiles(map(_Table(tallies, formula).figures, _resamples(len(tallies))))


def _resamples(images: int) -> Iterable[np.ndarray]:
    """How often each image is drawn, in each resample. One image says nothing about the spread."""
    random = np.random.default_rng(0)
    for _ in range(RESAMPLES if images > 1 else 0):
        yield np.bincount(random.integers(images, size=images), minlength=images)


def _percentiles(samples: Iterable[Figures]) -> dict[str, list[float | None]]:
    columns = _columns(samples).items()
    return {name: [tidy(name, v) for v in np.percentile(values, (2.5, 97.5))] for name, values in columns if values}


def _columns(samples: Iterable[Figures]) -> dict[str, list[float]]:
    """The defined values of each figure that is not a count."""
    columns: dict[str, list[float]] = {}
    for sample in samples:
        for name, value in sample.items():
            if name not in COUNTS:
                columns.setdefault(name, []).extend([] if math.isnan(value) else [value])
    return columns

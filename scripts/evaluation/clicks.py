"""Scoring against clicks alone: solids whole, and all else slice by slice."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from boxnet.annotations import Annotation
from boxnet.annotations.sections import solid_ids, with_sections
from boxnet.imaging import Image, Instances
from boxnet.scripts.evaluation.figures import COUNTS, Figures, Scores, both_ways, detections, pool, ratio, total
from boxnet.scripts.evaluation.nesting import parents_on_slice, wholes
from boxnet.scripts.evaluation.overlap import Overlap, Tally
from boxnet.scripts.evaluation.solids import match_solids
from boxnet.scripts.evaluation.targets import Target, targets_by_slice

FOUND_DICE = 2 / 3  # an IoU of one half


@dataclass(frozen=True)
class _Verdict:
    """On one clicked or predicted object. ``partner`` is the label of the object that it overlaps most."""

    side: str
    label: str
    area: float
    dice: float = 0.0
    partner: str | None = None
    found: bool = False
    distances: Sequence[float] = ()
    distances_mm: Sequence[float] = ()
    review: dict[str, Any] | None = None

    def tally(self, *, credited: bool = True) -> Tally:
        counts = {f"{self.side}_objects": 1.0, f"{self.side}_area": self.area}
        if credited:
            counts[f"{self.side}_dice"] = self.area * self.dice
            counts |= {"found": self.found and self.side == "true", "clicks": len(self.distances)}
            counts |= {"distance": sum(self.distances), "distance_mm": sum(self.distances_mm)}
            counts["clicks_mm"] = len(self.distances_mm)
        return counts


def score_clicks(
    image: Image, annotation: Annotation, predicted: Instances, labels: Sequence[str], origin: Sequence[int] = (0, 0)
) -> Scores:
    """Score one image's prediction against its clicks. ``pool_clicks`` turns such scores into figures.

    Class k is ``labels[k - 1]``, which is empty for a number that no class has. With fewer than two labels, classes
    are not told apart. ``predicted`` may cover only a window whose first pixel is at ``origin`` (x, y); objects that
    the window cuts are then left out.

    >>> scores = {image.stem: score_clicks(image, clicks, model.segment(image), model.labels)}  # doctest: +SKIP
    >>> pool_clicks(scores)["clicks_score"]  # doctest: +SKIP
    """
    corner, shape = np.array(origin), predicted.ids.shape[1:]
    low = np.where(corner > 0, -0.5, -np.inf)
    high = np.where(corner + shape[::-1] < image.size, np.array(shape[::-1]) - 0.5, np.inf)
    targets: dict[int, list[Target]] = defaultdict(list)
    ignored: dict[int, list[Target]] = defaultdict(list)
    names = [labels[k - 1] if k and _has_classes(labels) else "" for k in predicted.classes.tolist()]
    annotation = with_sections(annotation, len(predicted.ids), image.spacing)
    verdicts, rest = _judge_solids(image, annotation, predicted.ids, names)
    for index, target in targets_by_slice(annotation, shape, corner):
        if (target.points.max(0) > low).all() and (target.points.min(0) < high).all():
            whole = (target.points >= low).all() and (target.points <= high).all()
            (targets if whole and _is_truth(target) else ignored)[index].append(target)
    for index, ids in enumerate(rest):
        known = annotation.known_area(shape, index, corner, volume=image.is_volume, slide=image.is_slide)
        for target in ignored[index]:
            known[target.window] &= ~target.inside
        for target in targets[index]:
            known[target.window] |= target.inside
        if targets[index] or known.any():
            pieces, owners = _pieces(ids, targets[index]) if image.is_volume else (ids, range(len(names)))
            own_names = [names[n] for n in owners]
            parents = parents_on_slice(pieces, own_names, owners, predicted.parents)
            verdicts += _judge(image, index, corner, targets[index], known, pieces, own_names, parents)
    return _scores(verdicts, labels)


def score_missing(annotation: Annotation, labels: Sequence[str]) -> Scores:
    """The scores of an image that has no prediction: every clicked object is missed."""
    from shapely import Polygon

    verdicts = [
        _Verdict("true", target.parts[0].label, sum(Polygon(outer, holes).area for outer, *holes in target.outlines))
        for _, target in targets_by_slice(annotation, (), np.zeros(2))
        if _is_truth(target)
    ]
    for number in sorted(solid_ids(annotation)):
        parts = [shape for shape, n in zip(annotation.objects, annotation.instance_ids(), strict=True) if n == number]
        verdicts.append(_Verdict("true", parts[0].label, sum(Polygon(part.outline()[0]).area for part in parts)))
    return _scores(verdicts, labels)


def pool_clicks(scores: Mapping[str, Scores]) -> dict[str, Any]:
    """The clicks-only figures of several images, by stem, in the form that ``evaluate`` returns."""
    review = sorted((entry for image in scores.values() for entry in image.review), key=lambda entry: -entry["size"])
    result = pool(scores, click_figures)
    judged = {stem: own for stem, own in result["per_image"].items() if own["clicks_score"] is not None}
    return result | {"per_image": judged, "truth": "clicks", "review": review}


def click_figures(t: Mapping[str, float]) -> Figures:
    """Every figure of a tally. With no object on either side there is no score."""
    counts = detections(t)
    figures = {
        "clicks_score": both_ways(t, "dice"),
        "detection_f1": counts.pop("object_f1"),
        "click_distance": ratio(t["distance"], t["clicks"]),
        "click_distance_mm": ratio(t["distance_mm"], t["clicks"] * (t["clicks"] == t["clicks_mm"])),
        **counts,
        "wrong_class": t["wrong_class"],
    }
    if not t["true_objects"]:
        undefined = ["recall"] if t["predicted_objects"] else figures.keys() - COUNTS
        figures |= dict.fromkeys(undefined, math.nan)
    return figures


def _judge_solids(
    image: Image, annotation: Annotation, ids: np.ndarray, names: list[str]
) -> tuple[list[_Verdict], np.ndarray]:
    """The verdicts on whole objects, and the predicted ids that are left to be judged slice by slice."""
    if not (matches := sorted(match_solids(annotation, ids), key=lambda match: match.dice)):
        return [], ids
    sizes, best = np.bincount(ids.ravel()), {match.partner: match for match in matches if match.partner}

    def review(entry: int | None, centre: Sequence[float], voxels: float, reason: str) -> dict[str, Any]:
        place = {"slice": round(centre[2]), "x": round(float(centre[0]), 1), "y": round(float(centre[1]), 1)}
        return {"image": image.stem, "object": entry, **place, "size": round(math.cbrt(voxels), 1), "reason": reason}

    verdicts = [_Verdict("predicted", names[n], float(sizes[n]), match.dice, match.label) for n, match in best.items()]
    for match in (match for match in matches if annotation.objects[match.entry].source != "model"):
        found = match.dice > FOUND_DICE and best[match.partner] is match
        reason = "the prediction does not fit the clicks" if match.partner else "clicked, but not predicted"
        entry = None if found else review(annotation.entry(match.entry), match.centre.tolist(), match.voxels, reason)
        fit = ("true", match.label, match.voxels, match.dice, names[match.partner])
        verdicts.append(_Verdict(*fit, found, review=entry))
    if not annotation.complete or len(matches) < annotation.label_counts().total():
        return verdicts, np.where(np.isin(ids, list(best)), 0, ids)
    for n, window in enumerate(scipy.ndimage.find_objects(ids), 1):
        if window and n not in best:
            centre = [(along.start + along.stop - 1) / 2 for along in window[::-1]]
            entry = review(None, centre, float(sizes[n]), "predicted, but not clicked")
            verdicts.append(_Verdict("predicted", names[n], float(sizes[n]), review=entry))
    return verdicts, ids[:0]


def _has_classes(labels: Sequence[str]) -> bool:
    return sum(map(bool, labels)) > 1


def _is_truth(target: Target) -> bool:
    return all(part.source != "model" for part in target.parts)


def _pieces(ids: np.ndarray, targets: Iterable[Target]) -> tuple[np.ndarray, Sequence[int]]:
    """A slice's objects as they are clicked: each piece apart, unless a group joins them. Also each piece's id."""
    from skimage.measure import label

    pieces = label(ids)
    owners, joined = np.zeros(pieces.max() + 1, int), np.arange(pieces.max() + 1)
    owners[pieces] = ids
    for target in targets:
        if len(target.parts) > 1:
            first: dict[int, int] = {}
            for piece in np.unique(pieces[target.window][target.inside]):
                joined[piece] = first.setdefault(int(owners[piece]), int(joined[piece]))
    return joined[pieces], owners.tolist()


def _judge(
    image: Image,
    index: int,
    corner: np.ndarray,
    targets: list[Target],
    known: np.ndarray,
    ids: np.ndarray,
    names: list[str],
    parents: Mapping[int, int],
) -> Iterator[_Verdict]:
    """The verdicts on one slice. ``names`` holds the label of each id, and ``parents`` the id round it."""
    areas = np.bincount(ids.ravel(), minlength=len(names))
    windows = scipy.ndimage.find_objects(ids)

    def pixels(n: int) -> np.ndarray:
        rows, columns = windows[n - 1]
        return np.argwhere(ids[rows, columns] == n)[:, ::-1] + np.array([columns.start, rows.start])

    def review(entry: int | None, points: np.ndarray, area: float, reason: str) -> dict[str, Any]:
        x, y = (points.mean(0) + corner).round(1).tolist()
        place = {"image": image.stem, "object": entry, "slice": index, "x": x, "y": y}
        return place | {"size": round(float(np.sqrt(area)), 1), "reason": reason}

    # A cell is clicked by its outer boundary, so what is compared with it is the predicted ring with its nucleus.
    rows: list[tuple[int, int, int]] = []
    members: dict[tuple[int, int], list[int]] = {}
    for t, target in enumerate(targets):
        numbers, counts = np.unique(ids[target.window][target.inside], return_counts=True)
        shared = {n: count for n, count in zip(numbers.tolist(), counts.tolist(), strict=True) if n}
        for n, parts in wholes(target.parts[0].label, shared, areas, names, parents).items():
            members[t, n] = parts
            rows.append((t, n, sum(shared.get(part, 0) for part in parts)))

    def whole(t: int, n: int) -> np.ndarray:
        return np.concatenate([pixels(part) for part in members[t, n]])

    overlap = Overlap(np.array([target.area for target in targets]), areas, *np.array(rows, int).reshape(-1, 3).T)
    of_true = {rows[pair][0]: rows[pair][1] for pair in overlap.best(overlap.shared)}
    of_predicted = {rows[pair][1]: rows[pair][0] for pair in overlap.flipped().best(overlap.shared)}
    pairs = {*of_true.items(), *((t, n) for n, t in of_predicted.items())}
    dice = {
        (t, n): targets[t].dice(whole(t, n), np.isin(ids[targets[t].window], members[t, n])) for t, n in sorted(pairs)
    }
    # Where several clicked objects fit one predicted object, the best comes last and keeps it.
    finder = {n: t for t, n in sorted(of_true.items(), key=dice.__getitem__) if dice[t, n] > FOUND_DICE}

    for t, target in enumerate(targets):
        n = of_true.get(t, 0)
        fit = ("true", target.parts[0].label, target.area, dice.get((t, n), 0.0), names[n])
        if finder.get(n) == t:
            own = whole(t, n)
            physical = target.distances(own, np.array(image.spacing[:2])) if image.spacing else []
            yield _Verdict(*fit, True, target.distances(own, np.ones(2)), physical)
        else:
            reason = "the prediction does not fit the clicks" if n else "clicked, but not predicted"
            yield _Verdict(*fit, review=review(target.entry, target.points, target.area, reason))

    judged = 2 * np.bincount(ids[known], minlength=len(areas)) > areas
    for n in sorted({*np.flatnonzero(judged).tolist(), *finder} - {0}):
        if n in of_predicted:
            t = of_predicted[n]
            yield _Verdict("predicted", names[n], float(areas[n]), dice[t, n], targets[t].parts[0].label)
        else:
            entry = review(None, pixels(n), float(areas[n]), "predicted, but not clicked")
            yield _Verdict("predicted", names[n], float(areas[n]), review=entry)


def _scores(verdicts: Sequence[_Verdict], labels: Sequence[str]) -> Scores:
    scores = Scores(dict(total(v.tally() for v in verdicts)), review=[v.review for v in verdicts if v.review])
    if _has_classes(labels):
        for label in sorted({verdict.label for verdict in verdicts}):
            own = [verdict for verdict in verdicts if verdict.label == label]
            scores.classes[label] = dict(total(v.tally(credited=v.partner == label) for v in own))
            scores.classes[label]["wrong_class"] = sum(v.found and v.partner != label for v in own)
        scores.tally["wrong_class"] = sum(tally["wrong_class"] for tally in scores.classes.values())
    return scores

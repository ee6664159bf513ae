"""Which annotations to look at again: doubtful masks, likely wrong clicks, and objects that nobody boxed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import numpy as np
from scipy.special import expit

from boxnet.annotations.contradictions import contradictions
from boxnet.annotations.raster import bounds, fill_within
from boxnet.annotations.sections import CrossSection
from boxnet.channels import Prediction
from boxnet.datasets.plan import Plan
from boxnet.datasets.planes import Plane
from boxnet.inference.grouping import Searched

type Entry = dict[str, Any]

DOUBTFUL = 0.887  # confidence below which a mask is listed: three in four of those with an IoU under 0.75 are
DOUBTFUL_GUESS = 0.8  # likewise for a solid, a spine or a plain box, whose masks always move far from their outlines
CONTRADICTION = 10.0  # the urgency of clicks that contradict each other
MISFIT, LEAST_MISFIT = 0.27, 3.0  # of an object's size, and pixels, by which a click must miss to be listed
CLEARLY_SEEN = 0.7  # mean probability of an unboxed object's core
MOST_ENTRIES = 2000


def suspects(stem: str, searched: Searched, plan: Plan) -> list[Entry]:
    """The entries of one plane. Each has an "urgency", which is 1 at the threshold for listing it.

    Its "click" is where one more would help most. Every cross-section of a solid has an entry, which ``ranked`` merges.
    """
    plane, prediction, boundaries = searched
    pixel = plane.window.pixel

    def entry(position: int | None, centre: np.ndarray, size: float, reason: str, urgency: float, click: Any) -> Entry:
        (x, y), best = plane.window.outward(np.array([centre, click if len(click) else centre])).round(1).tolist()
        place = {"slice": plane.window.index, "x": x, "y": y, "size": round(size / pixel, 1), "click": best}
        return {"image": stem, "object": position, **place, "reason": reason, "urgency": round(urgency, 3)}

    entries = []
    for n, boundary in zip(plane.owned, boundaries, strict=True):
        shape = plane.annotation.objects[n]
        box, position = shape.own_box, shape.entry_or(plane.positions[n])
        size = shape.tilted_box.diameter if shape.spine else box.diameter
        doubt = (1 - boundary.confidence) / (1 - (DOUBTFUL if shape.clicks else DOUBTFUL_GUESS))
        misfit = boundary.misfit / max(MISFIT, LEAST_MISFIT * pixel / size)
        if isinstance(shape, CrossSection):
            entries.append(entry(position, box.centre, size, "", doubt, boundary.hint) | {"area": round(size**2, 1)})
        elif doubt > max(misfit, 1):
            reason = f"doubtful mask (confidence {boundary.confidence:.2f})"
            entries.append(entry(position, box.centre, size, reason, doubt, boundary.hint))
        elif misfit > 1:
            reason = f"a click may be {boundary.misfit * size / pixel:.0f} or more pixels off the boundary"
            entries.append(entry(position, box.centre, size, reason, misfit, boundary.hint))
        for point, cause in contradictions(shape, pixel):
            entries.append(entry(position, box.centre, size, cause, CONTRADICTION, point))
    for centre, size, seen in _unboxed(plane, prediction, plan) if prediction else ():
        entries.append(entry(None, centre, size, "an object that nobody boxed?", 1 + 4 * (seen - CLEARLY_SEEN), centre))
    return entries


def _unboxed(plane: Plane, prediction: Prediction, plan: Plan) -> Iterator[tuple[np.ndarray, float, float]]:
    """The centre, size and probability of each core that the rough network sees in what should be background."""
    odds, core = prediction.object, prediction.core
    free = plane.annotation.known_area(odds.shape)
    for shape in plane.annotation.objects:
        rings = shape.outline()
        window = bounds(rings[0], free.shape)
        free[window] &= ~fill_within(rings, window)
    count, cores, stats, centres = cv2.connectedComponentsWithStats(
        ((odds > 0) & (core > -1)).astype(np.uint8, order="C")
    )
    areas = stats[:, cv2.CC_STAT_AREA].clip(1)
    outside, seen = (np.bincount(cores.ravel(), values.ravel(), count) / areas for values in (free, expit(odds)))
    for n in range(1, count):
        if outside[n] > 0.8 and seen[n] > CLEARLY_SEEN and areas[n] >= plan.min_area / 2:
            yield centres[n], 1.5 * float(np.sqrt(areas[n])), float(seen[n])


def ranked(entries: Iterable[Entry]) -> list[Entry]:
    """The list for ``review.json``, most urgent first."""
    listed, solids = list[Entry](), defaultdict[tuple[str, int], list[Entry]](list)
    for entry in entries:
        (solids[entry["image"], entry["object"]] if "area" in entry else listed).append(entry)
    listed += [entry for entry in map(_whole, solids.values()) if entry["urgency"] > 1]
    return sorted(listed, key=lambda entry: -entry["urgency"])[:MOST_ENTRIES]


def _whole(sections: list[Entry]) -> Entry:
    """A solid's entry, on the slice where most is in doubt."""
    urgencies, areas = np.array([(section["urgency"], section["area"]) for section in sections]).T
    urgency = float(np.average(urgencies, weights=areas + 1))
    worst = {key: value for key, value in sections[(urgencies * areas).argmax()].items() if key != "area"}
    reason = f"doubtful solid (confidence {1 - urgency * (1 - DOUBTFUL_GUESS):.2f}); click its cross-section here"
    return worst | {"reason": reason, "urgency": round(urgency, 3)}

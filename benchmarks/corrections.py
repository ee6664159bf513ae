"""How many further clicks a simulated user needs, who always clicks on the worst error.

python benchmarks/corrections.py DATA RUN [--every N] [--objects N] [--sam]

DATA holds images, masks and clicks. BoxNet starts from six clicks and gets the boundary point that it misses most.
SAM 2.1 starts from the true box and centre, and gets the middle of its largest error, as it was trained to.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import shapely
from peers import Sam, prompts
from scipy.ndimage import distance_transform_edt

from boxnet.annotations import Shape, fill, find_clicks, read_clicks
from boxnet.annotations.areas import to_area
from boxnet.annotations.contours import trace
from boxnet.imaging import Image, find_images, open_image
from boxnet.inference.refiner import Outliner, Refiner

GOALS = 0.90, 0.95
MOST_CLICKS = 20


def corrected(refiner: Refiner, image: Image, shapes: list[Shape], n: int, truth: np.ndarray) -> Iterator[tuple]:
    """One object's mask, and the seconds that it took, before and after each further edge point."""
    shape, rim = shapes[n], max((polygon[0] for polygon in trace(truth)), key=len)
    while True:
        start = time.process_time()
        rings = refiner.outline(image, shape, shapes[:n] + shapes[n + 1 :])
        yield fill(rings, truth.shape), time.process_time() - start
        misses = shapely.distance(to_area(rings).boundary, shapely.points(rim))
        shape = shape.replace(edge=[*shape.edge, rim[misses.argmax()].tolist()])


def prompted(segment: Callable, truth: np.ndarray) -> Iterator[tuple]:
    """Likewise with inside and outside points, for a function from ``Sam.session``."""
    (box,), (centre,) = prompts(truth.astype(np.uint8))
    points, sides, logits = [centre], [1], None
    while True:
        start = time.process_time()
        mask, logits = segment(box, np.array(points), sides, logits)
        yield mask, time.process_time() - start
        depths = np.array([distance_transform_edt(np.pad(error, 1)) for error in (mask & ~truth, truth & ~mask)])
        side, row, column = np.unravel_index(depths.argmax(), depths.shape)
        points.append((column - 1, row - 1))
        sides.append(int(side))


def effort(attempts: Iterator[tuple], truth: np.ndarray, seconds: list[float]) -> list[int]:
    """The further clicks to each of ``GOALS``. A goal that is never reached counts as ``MOST_CLICKS``."""
    ious = []
    for mask, took in islice(attempts, MOST_CLICKS):
        seconds += [took] * bool(ious)
        ious.append((mask & truth).sum() / (mask | truth).sum())
        if ious[-1] >= max(GOALS):
            break
    return [next((n for n, iou in enumerate(ious) if iou >= goal), MOST_CLICKS) for goal in GOALS]


def measure(data: Path, refiner: Refiner, sam: Sam | None, every: int, objects: int) -> dict[str, dict]:
    """For BoxNet and for SAM: the mean clicks to each goal, and the processor time of a correction."""
    images, masks = find_images(data / "images"), find_images(data / "masks")
    clicks: dict[str, list[list[int]]] = {"boxnet": [], "sam": []}
    seconds: dict[str, list[float]] = {"boxnet": [], "sam": []}
    for stem, path in list(find_clicks(data / "clicks").items())[::every]:
        image, ids = open_image(images[stem]), open_image(masks[stem]).read()[0, ..., 0]
        shapes = list(read_clicks(path, image.size).objects)
        segment = sam.session(np.resize(image.read()[0].T, (3, *image.size)).T) if sam else None
        for n in range(min(len(shapes), objects)):
            truth = ids == np.bincount(ids[fill(shapes[n].outline(), ids.shape)], minlength=2)[1:].argmax() + 1
            clicks["boxnet"].append(effort(corrected(refiner, image, shapes, n, truth), truth, seconds["boxnet"]))
            if segment:
                clicks["sam"].append(effort(prompted(segment, truth), truth, seconds["sam"]))
    return {
        name: {
            "objects": len(counts),
            "clicks": dict(zip(GOALS, np.mean(counts, 0).round(2).tolist(), strict=True)),
            "median_ms": round(1000 * float(np.median(seconds[name] or [0]))),
        }
        for name, counts in clicks.items()
        if counts
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--every", type=int, default=1, help="use every Nth image")
    parser.add_argument("--objects", type=int, default=1000, help="the most to take from one image")
    parser.add_argument("--sam", action="store_true", help="needs transformers")
    given = parser.parse_args()
    peer = Sam() if given.sam else None
    print(json.dumps(measure(given.data, Outliner(given.run, "cpu"), peer, given.every, given.objects)))

"""Test object Dice against clicks spent by a simulated user, with the annotator's loop and without.

python benchmarks/loop.py DATA OUT [--images 2 4 8 16 32] [--steps N] [--encoder E] [--tests N]

DATA holds train/{images,clicks,masks} and test/{images,masks}, in 2D. Without the loop, the user clicks every object
of images in a random order, and each point of the curve is a whole new ``fit``; the last has all images. With it, only
the first images are clicked so. In each later one, which Next chooses, the user looks at every proposal:

- one that is wrong (IoU under 0.5) is rejected, at one click;
- one that is poor gets an edge point at its worst error, up to three times, at one click each;
- the rest are accepted. That is counted twice over: at one click each, and as one press of Accept all;
- an object that was missed takes six clicks.

Complete, Next and Train count as a click each, in both curves.
"""

import argparse
import json
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import shapely

from boxnet.annotations import Shape, read_clicks
from boxnet.annotations.contours import cut_out, trace
from boxnet.annotations.formats.geometry import area_of
from boxnet.apps.annotator.editor import Editor
from boxnet.apps.figures import NOWHERE, Figure
from boxnet.apps.model import ModelService, refined
from boxnet.apps.polygons import predicted
from boxnet.apps.ranking import Ranking
from boxnet.apps.store import ClicksStore
from boxnet.apps.training import Job, train
from boxnet.errors import BoxNetError
from boxnet.imaging import Image, find_images, find_masks, open_image, read_mask
from boxnet.scripts.evaluation.masks import score_pairs

WRONG, GOOD = 0.5, 0.8  # IoU
MOST_POINTS = 3


def iou(first: shapely.Geometry, second: shapely.Geometry) -> float:
    return first.intersection(second).area / first.union(second).area


def worst_error(shown: shapely.Geometry, truth: shapely.Geometry) -> tuple[float, float]:
    """The point of the true boundary that is furthest from the one shown, or nearest to where that strays most."""
    own, true = (shapely.points(shapely.get_coordinates(area.segmentize(2))) for area in (shown, truth))
    short, over = shapely.distance(true, shown.boundary), shapely.distance(own, truth.boundary)
    stray = shapely.distance(true, own[over.argmax()]).argmin()
    return true[short.argmax() if short.max() >= over.max() else stray].coords[0]


class User:
    """Finishes images in the annotator's editor, and counts the clicks.

    Attributes:
        clicks: with each accepted proposal as one.
        saved: how many of them Accept all spares.
    """

    def __init__(self, data: Path, clicks: Path) -> None:
        self.data, self.store = data, ClicksStore(clicks)
        self.paths, self.masks = find_images(data / "images"), find_masks(data / "masks")
        self.clicks = self.saved = 0

    def open(self, stem: str) -> Image:
        return open_image(self.paths[stem])

    def finish(self, stem: str, model: ModelService | None) -> None:
        image = self.open(stem)
        editor = Editor(self.store.open(image))
        missed = read_clicks(self.data / "clicks" / f"{stem}.json", image.size).objects
        if model:
            editor.proposals = [Figure(parts, image) for parts in predicted(model.segment(image), model.labels)]
            found = list(self._review(editor, image, model))
            missed = [shape for shape in missed if not any(self._is_of(shape, area) for area in found)]
        editor.choose("six")
        for shape in missed:
            for point in shape.points.tolist():
                editor.click(point, shape.label)
        editor.toggle_image()
        self.clicks += 6 * len(missed) + 2

    def _review(self, editor: Editor, image: Image, model: ModelService) -> Iterator[shapely.Geometry]:
        """Decide on each proposal, and yield the true objects that are dealt with."""
        ids = read_mask(self.masks[image.stem], "ids").instances().ids
        truths = [area_of(trace(mask, origin)) for _, _, mask, origin in cut_out(ids)]
        accepted = 0
        for proposal in editor.proposals:
            shown = proposal.sections[0]
            truth = max(truths, key=lambda area: iou(area, shown), default=NOWHERE)
            self.clicks += 1
            if iou(truth, shown) <= WRONG:
                editor.reject([proposal])
                continue
            editor.accept([proposal])
            points = self._correct(editor, image, model, truth)
            self.clicks += max(points - 1, 0)  # the first point accepts it too
            accepted += not points
            yield truth
        self.saved += max(accepted - 1, 0)

    def _correct(self, editor: Editor, image: Image, model: ModelService, truth: shapely.Geometry) -> int:
        """Mend the newest object, and tell with how many points."""
        figure = editor.figures[-1]
        editor.choose("edge")
        for points in range(MOST_POINTS):
            if iou(shown := figure.sections[0], truth) >= GOOD:
                return points
            editor.select(shown.point_on_surface().coords[0])
            with suppress(BoxNetError):
                editor.click(worst_error(shown, truth), figure.label)
                figure = editor.gestures().selected or figure
                figure.refined = refined(model, image, figure, editor.figures)
        return MOST_POINTS

    @staticmethod
    def _is_of(shape: Shape, truth: shapely.Geometry) -> bool:
        return bool(truth.intersects(shapely.Point(shape.tilted_box.centre)))


def object_dice(model: ModelService, data: Path, most: int | None) -> float:
    paths, masks = find_images(data / "images"), find_masks(data / "masks")
    stems = random.Random(0).sample(sorted(paths), min(most or len(paths), len(paths)))
    pairs = ((read_mask(masks[stem]).instances().ids, model.segment(open_image(paths[stem])).ids) for stem in stems)
    return score_pairs(pairs)["object_dice"]


def curve(arguments: argparse.Namespace, totals: Sequence[int], *, with_loop: bool) -> Iterator[dict[str, float]]:
    """A point for each of some numbers of finished images."""
    out, data = arguments.out / ("loop" if with_loop else "plain"), arguments.data
    settings = {"steps": arguments.steps, "encoder": arguments.encoder, "afresh": not with_loop}
    job = Job(images=data / "train/images", clicks=out / "clicks", run=out / "run", **settings)
    user, model = User(data / "train", job.clicks), None
    waiting = random.Random(0).sample(sorted(user.paths), len(user.paths))
    for before, total in pairwise([0, *totals]):
        helper = model if with_loop else None
        ranking = Ranking(helper, user.open)
        ranking.score(waiting[: arguments.pool], np.inf)
        for _ in range(total - before):
            waiting.remove(stem := ranking.offer(waiting))
            user.finish(stem, helper)
        user.clicks += 1
        model = ModelService(train(job))
        dice = object_dice(model, data / "test", arguments.tests)
        yield {"images": total, "clicks": user.clicks, "with_accept_all": user.clicks - user.saved, "object_dice": dice}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--images", type=int, nargs="+", default=[2, 4, 8, 16, 32], help="finished at each training")
    parser.add_argument("--plain", type=int, nargs="*", help="the same without the loop (default: those, then all)")
    parser.add_argument("--pool", type=int, help="images that Next chooses from (default: all)")
    parser.add_argument("--tests", type=int, help="test images to score on (default: all)")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--encoder")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True)
    everything = len(find_images(arguments.data / "train/images"))
    plain = [*arguments.images, everything] if arguments.plain is None else arguments.plain
    curves: dict[str, list[dict[str, float]]] = {"loop": [], "plain": []}
    for name, totals in ("loop", arguments.images), ("plain", plain):
        for point in curve(arguments, totals, with_loop=name == "loop"):
            print(name, point, flush=True)
            curves[name].append(point)
            (arguments.out / "curves.json").write_text(json.dumps(curves, indent=2))
    for last in curves["plain"][-1:]:
        enough = [point for point in curves["loop"] if point["object_dice"] >= last["object_dice"] - 0.01]
        share = f"at {enough[0]['clicks'] / last['clicks']:.0%} of its clicks" if enough else "in none of these rounds"
        print(f"The loop comes within a point of clicking {last['images']} images {share}.")


if __name__ == "__main__":
    main()

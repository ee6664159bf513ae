"""The runs behind docs/accuracy.md. Each is made once, and its figures are kept as JSON under the output folder."""

import json
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import peers

from boxnet.annotations import Annotation, Region, find_clicks, read_clicks, write_clicks
from boxnet.annotations.simulation import simulate_clicks
from boxnet.datasets.planes import make_plane
from boxnet.graphsearch import GradientCost, GraphSearch, paint
from boxnet.imaging import display, find_images, open_image, read_mask
from boxnet.outputs.results import Results
from boxnet.scripts import Model, Outliner, evaluate, fit, label, predict
from boxnet.scripts.evaluation import score_pairs
from boxnet.transforms import Refine
from boxnet.transforms.preprocessing import preprocess

type Figures = dict[str, Any]
KEYS = ("pixel_f1", "mean_iou", "object_f1", "object_dice", "mean_dice")
PEER_IMAGES = 10
SHORT = 400  # steps of the comparisons
TRACING_RATIO = 5  # tracing an object is assumed to take this many times as long as six clicks
KINDS = {
    "six": "Six clicks",
    "four": "Four clicks, upright",
    "tilted-box": "Plain tilted box",
    "box": "Plain upright box",
    "mixed": "Six clicks, with polygons in every fifth image",
}
ABLATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "no-boundary": ("without the boundary network", {"boundary_steps": 0}),
    "no-regions": (
        "without the rough network",
        {"cost": {"_target_": "boxnet.graphsearch.LearnedCost", "region_weight": 0}},
    ),
    "gradient": ("with the paper's gradient cost", {"cost": {"_target_": "boxnet.graphsearch.GradientCost"}}),
    "box-labels": ("with the paper's box labels", {"rough_labels": {"_target_": "boxnet.transforms.BoxLabels"}}),
    "no-encoder": ("without the pretrained encoder", {"encoder": "none"}),
}
# Ideas that have no setting are taken out by replacing constants.
SHORT_ABLATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "no-encoder": ABLATIONS["no-encoder"],
    "one-scale": (
        "with one scale for crowded and lone objects",
        {"constants": {"datasets.planning.LONE_SIZE": 48, "datasets.planning.CROWDED_SIZE": 48}},
    ),
    "no-covers": ("without partly covered patches", {"constants": {"datasets.samplers.COVERED": 0}}),
}
FULL_ABLATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "cold": ("not starting from the rough network", {"from_rough": False}),
    "no-doubt": (
        "without less weight on doubtful pixels",
        {"fine_labels": {"_target_": "boxnet.transforms.FineLabels", "doubt": 0}},
    ),
    "no-gaps": ("without more weight between objects", {"constants": {"transforms.fine_labels.GAP_WEIGHT": 1}}),
    "unsure": (
        "keeping objects and cores that it is not sure of",
        {"constants": {"transforms.instances.SURE_ODDS": 0}, "retrain": False},
    ),
}


@dataclass(frozen=True)
class DataSet:
    """``root`` holds train/{images,masks,clicks} and test/{images,masks}. Runs go under ``out``."""

    root: Path
    out: Path

    @property
    def images(self) -> Path:
        return self.root / "train/images"

    @property
    def masks(self) -> Path:
        return self.root / "train/masks"

    def clicks(self, name: str = "clicks") -> Path:
        return self.root / "train" / name

    def derived(self, name: str, change: Callable[[str, Annotation], Annotation | None]) -> Path:
        """A folder of clicks files, each changed or left out."""
        images = find_images(self.images)
        for stem, path in find_clicks(self.clicks()).items():
            image = open_image(images[stem])
            if (annotation := change(stem, read_clicks(path, image.size, image.depth))) is not None:
                write_clicks(self.out / "clicks" / name / path.name, annotation)
        return self.out / "clicks" / name

    def of_kind(self, kind: str) -> Path:
        """Clicks of another kind, simulated from the masks. In "mixed", every fifth image has polygons."""
        masks = find_images(self.masks)

        def change(stem: str, _: Annotation) -> Annotation:
            own: Any = kind if kind != "mixed" else "six" if list(masks).index(stem) % 5 else "polygon"
            return simulate_clicks(read_mask(masks[stem]).instances(), ["object"], kind=own)

        return self.derived(kind, change)

    def some(self, count: int) -> list[str]:
        """The stems of evenly spaced images."""
        stems = list(find_clicks(self.clicks()))
        return stems[:: max(len(stems) // count, 1)][:count]

    def few(self, count: int) -> Path:
        return self.derived(f"few-{count}", lambda stem, each: each if stem in self.some(count) else None)

    def few_masks(self, count: int) -> Path:
        folder = self.out / "masks" / str(count)
        folder.mkdir(parents=True, exist_ok=True)
        for stem in self.some(count):
            shutil.copyfile(path := find_images(self.masks)[stem], folder / path.name)
        return folder

    def left_half(self) -> Path:
        """Only the objects that reach into the left half, with a region that says so."""

        def change(_: str, annotation: Annotation) -> Annotation:
            width, height = annotation.size or (0, 0)
            right = width / 2 - 0.5
            half = Region(polygon=((-0.5, -0.5), (right, -0.5), (right, height - 0.5), (-0.5, height - 0.5)))
            objects = [shape for shape in annotation.objects if shape.outline()[0][:, 0].min() < right]
            return annotation.replace(objects=objects, regions=[half], complete=None)

        return self.derived("left-half", change)

    def pairs(self, made: Path, stems: Sequence[str] | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The true and the made ids of the training images that have a made mask."""
        truth = find_images(self.masks)
        for stem, path in find_images(made).items():
            if stems is None or stem in stems:
                yield open_image(truth[stem]).read()[0, ..., 0], open_image(path).read()[0, ..., 0]


def outline(data: DataSet, clicks: Path) -> Figures:
    """The masks that the clicks alone give."""
    images, masks, pairs = find_images(data.images), find_images(data.masks), []
    for stem, path in find_clicks(clicks).items():
        image = open_image(images[stem])
        pairs.append(
            (open_image(masks[stem]).read()[0, ..., 0], Outliner().masks(image, read_clicks(path, image.size)).ids[0])
        )
    return score_pairs(pairs)


def peer(data: DataSet, name: str, stems: Sequence[str]) -> Figures:
    """SAM or GrabCut, on some training images."""
    method, pairs = peers.Sam() if name == "sam" else peers.grabcut, []
    images, masks = find_images(data.images), find_images(data.masks)
    for stem in stems:
        truth = open_image(masks[stem]).read()[0, ..., 0]
        if truth.any():
            picture = display(open_image(images[stem]).read()[0])
            pairs.append((truth, peers.stacked(list(method(picture, *peers.prompts(truth))))))
    return score_pairs(pairs) | {"images": len(pairs)}


def labelled(data: DataSet, folder: str, clicks: Path, *, like: str | None = None, **settings: Any) -> Figures:
    """``boxnet label``. ``like`` names an earlier run, whose stages are reused where their settings are the same."""
    run, started = data.out / folder, time.perf_counter()
    if like and not run.exists():
        shutil.copytree(data.out / like, run)
    made = label(data.images, clicks, out=run, **settings)
    figures = score_pairs(data.pairs(made)) | {
        "seconds": time.perf_counter() - started,
        "outline": outline(data, clicks),
    }
    return figures | _confidence(data, run)


def fitted(data: DataSet, folder: str, clicks: Path | None, **settings: Any) -> Figures:
    """``boxnet fit``, then ``predict`` on the test images."""
    run, started = data.out / folder, time.perf_counter()
    fit(data.images, clicks, out=run, **settings)
    seconds = time.perf_counter() - started
    made = predict(run, data.root / "test/images", out=run / "test", device=settings.get("device", "auto"))
    result = evaluate(made.parent, data.root / "test/masks")
    figures = {key: result[key] for key in KEYS if key in result} | {"seconds": seconds}
    flat = not any(open_image(path).is_volume for path in find_images(data.images).values())
    return figures | ({"masks": score_pairs(data.pairs(run / "masks"))} if flat else {})


def ablated(
    data: DataSet, like: str, name: str, constants: dict[str, Any] | None = None, retrain: bool = True, **settings: Any
) -> Figures:
    """The run ``like`` with other settings or constants. It keeps the masks if they would be the same."""
    if not (run := data.out / f"{like}-{name}").exists():
        shutil.copytree(data.out / like, run, ignore=shutil.ignore_patterns("test", *["fine"] * retrain))
    with ExitStack() as patches:
        for constant, value in (constants or {}).items():
            patches.enter_context(patch(f"boxnet.{constant}", value))
        return fitted(data, run.name, data.clicks(), **settings)


def stages(data: DataSet, folder: str) -> Figures:
    """On the test images, a run's rough network alone, and followed by a gradient search from each of its objects."""
    bundle, truth = data.out / f"{folder}-rough", find_images(data.root / "test/masks")
    shutil.copytree(data.out / folder / "bundle", bundle, dirs_exist_ok=True)
    shutil.copyfile(data.out / folder / "work/rough/weights.pt", bundle / "models/model.pt")
    model, search = Model.load(bundle), GraphSearch(cost=GradientCost(), tolerance=100)
    rough, searched = [], []
    for stem, path in find_images(data.root / "test/images").items():
        view, true = model.view(open_image(path)), open_image(truth[stem]).read()[0, ..., 0]
        window, found = view.whole(), model.segment(view.image)
        boxes = simulate_clicks(found, model.labels, kind="tilted-box")
        pixels = preprocess(model.preprocessing, view, window)
        plane = make_plane(window, dict(enumerate(boxes.objects)), [])
        refined = Refine(search=search, typical=model.plan.typical)(
            pixels.T, plane.annotation, model.evidence(view, pixels, window).T, pixel=window.pixel
        )
        boundaries = [each.moved(window.outward) for each in refined]
        rough.append((true, found.ids[0]))
        searched.append((true, paint(boundaries, boxes.instance_ids(), true.shape)))
    return {"rough": score_pairs(rough), "search": score_pairs(searched)}


def _confidence(data: DataSet, run: Path) -> Figures:
    """How many of the masks with an IoU under 0.75 lie in the least confident tenth."""
    results, rows = Results(run, ()), []
    for stem, (truth, made) in zip(find_images(run / "masks"), data.pairs(run / "masks"), strict=True):
        areas = np.bincount(truth.ravel())
        for row in results.rows(stem):
            overlap = np.bincount(truth[made == row["id"]], minlength=len(areas))
            rows.append((row["confidence"], (overlap / (areas + row["pixels"] - overlap))[1:].max(initial=0)))
    poor = np.array([iou < 0.75 for _, iou in sorted(rows, key=lambda row: row[0])])
    return {"poor": int(poor.sum()), "poor_in_tenth": int(poor[: len(poor) // 10].sum()), "objects": len(rows)}


def remembered(path: Path, run: Callable[[], Figures] | None) -> Figures | None:
    """The figures in ``path``; ``run`` makes them if they are not there."""
    if run and not path.exists():
        figures = run()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(figures))
        print(path.parent.parent.name, path.stem, figures, flush=True)
    return json.loads(path.read_text()) if path.exists() else None

"""Whether what BoxNet says without true masks can be believed: the list of faults, and the clicks score."""

import json
import shutil

import numpy as np
from experiments import DataSet, Figures
from scipy.stats import spearmanr

from boxnet.annotations import Annotation, Shape
from boxnet.imaging import find_images
from boxnet.scripts import evaluate, label
from boxnet.scripts.simulate import simulate

FAULTY = 0.05  # of the objects are deleted, and as many get a wrong click


def planted(data: DataSet) -> Figures:
    """Delete some objects, move one click of others by 30% to 60% of their size, and see which are listed."""
    random = np.random.default_rng(0)
    deleted: list[tuple[str, Shape]] = []
    displaced: set[tuple[str, int]] = set()

    def change(stem: str, annotation: Annotation) -> Annotation:
        kept: list[Shape] = []
        for shape, draw in zip(annotation.objects, random.random(len(annotation.objects)), strict=True):
            if draw < FAULTY:
                deleted.append((stem, shape))
                continue
            if draw < 2 * FAULTY:
                points, angle = shape.points, random.uniform(0, 2 * np.pi)
                distance = random.uniform(0.3, 0.6) * shape.tilted_box.diameter
                points[random.integers(2, 6)] += distance * np.array([np.cos(angle), np.sin(angle)])
                shape = shape.replace(clicks=points.clip(-0.5, np.array(annotation.size) - 0.5).tolist())
                displaced.add((stem, len(kept)))
            kept.append(shape)
        return annotation.replace(objects=kept)

    label(data.images, data.derived("planted", change), out=data.out / "planted")
    review = json.loads((data.out / "planted/review.json").read_bytes())
    wrong = {(entry["image"], entry["object"]) for entry in review} & displaced
    unboxed = [(entry["image"], np.array([entry["x"], entry["y"]])) for entry in review if entry["object"] is None]
    hits = np.array(
        [[stem == own and shape.tilted_box.excess(at) < 0 for own, shape in deleted] for stem, at in unboxed]
    )
    hits = hits.reshape(len(unboxed), len(deleted))
    return {
        "deleted": f"{hits.any(0).sum()} of {len(deleted)}",
        "displaced": f"{len(wrong)} of {len(displaced)}",
        "listed": f"{hits.any(1).sum() + len(wrong)} of {len(review)}",
    }


def ranking(data: DataSet) -> Figures:
    """How the clicks score ranks every model made so far, beside object Dice."""
    truth, clicks = data.root / "test/masks", data.out / "clicks/test"
    simulate(truth, clicks, overwrite=True)
    pairs = [
        (evaluate(made, truth, split=True)["object_dice"], evaluate(made, clicks)["clicks_score"])
        for made in sorted(path.parent for path in data.out.glob("*/test/objects.csv"))
    ]
    dice, score = zip(*pairs, strict=True)
    spread = f"{min(dice):.2f} to {max(dice):.2f}"
    return {"models": len(pairs), "spread": spread, "spearman": float(spearmanr(dice, score).statistic), "pairs": pairs}


def challenge(data: DataSet) -> Figures:
    """The GlaS challenge's three metrics on its two test sets."""
    figures: Figures = {}
    for part in ("testA", "testB"):
        (truth := data.out / "masks" / part).mkdir(parents=True, exist_ok=True)
        for stem, path in find_images(data.root / "test/masks").items():
            if stem.startswith(part):
                shutil.copyfile(path, truth / path.name)
        for run in ("fit", "fit-masks"):
            result = evaluate(data.out / run / "test", truth, split=True)
            for key, digits in (("glas_f1", 3), ("object_dice", 3), ("object_hausdorff", 1)):
                cells = figures.setdefault(run, {})
                cells[key] = " / ".join(filter(None, (cells.get(key), f"{result[key]:.{digits}f}")))
    return figures

"""The whole job on classes that lie within others, that are rare and small, that have sides, or whose numbers skip."""

import json

import numpy as np
import PIL.Image
import pytest
from scipy.ndimage import binary_fill_holes

from boxnet.annotations import Annotation, Shape, read_clicks, write_clicks
from boxnet.imaging import open_image
from boxnet.scripts import Model, fit, label, predict

Y, X = np.mgrid[:96, :96]


def write_set(folder, discs, count):
    """``discs`` gives one image's (label, x, y, radius, grey level), in the order of painting."""
    for name in ("images", "truth"):
        (folder / name).mkdir(parents=True)
    for number in range(count):
        random, shapes = np.random.default_rng(number), []
        pixels, truth, listed = np.full(X.shape, 30.0), np.zeros(X.shape, np.uint8), discs(random)
        names = sorted({name for name, *_ in listed if name})
        for name, x, y, r, level in listed:
            pixels[inside := np.hypot(X - x, Y - y) < r] = level
            if name:
                truth[inside] = names.index(name) + 1
                shapes.append(Shape(label=name, clicks=[(x - r, y), (x + r, y), (x, y - r), (x, y + r)]))
        PIL.Image.fromarray(random.normal(pixels, 4).astype(np.uint8)).save(folder / f"images/{number}.png")
        PIL.Image.fromarray(truth).save(folder / f"truth/{number}.png")
        write_clicks(folder / f"clicks/{number}.json", Annotation(objects=shapes))


def read(folder):
    return np.concatenate([open_image(path).read()[..., 0] for path in sorted(folder.iterdir())])


def dice(folder, truth):
    made, true = read(folder), read(truth)
    return [
        2 * np.sum((made == k) & (true == k)) / (np.sum(made == k) + np.sum(true == k)) for k in np.unique(true)[1:]
    ]


@pytest.fixture
def learn(tmp_path, quick):
    """Fit to generated discs, and predict on the same images."""

    def run(discs, count=4, steps=60, rescale=True, **source):
        write_set(tmp_path, discs, count)
        settings = quick | {"steps": steps, "patch": 64, "batch": 4, "boundary_steps": 0, "learning_rate": 0.003}
        settings["rescale"] = rescale
        fit(tmp_path / "images", out=tmp_path / "run", **(source or {"clicks": tmp_path / "clicks"}), **settings)
        predict(tmp_path / "run", tmp_path / "images", out=tmp_path / "predicted")
        return dice(tmp_path / "run/classes", tmp_path / "truth"), dice(
            tmp_path / "predicted/classes", tmp_path / "truth"
        )

    return run


def cell_and_nucleus(random):
    x, y = random.uniform(35, 60, 2).tolist()
    return [("cell", x, y, 25, 110), ("nucleus", x + 2, y, 18, 220)]


@pytest.mark.slow
@pytest.mark.parametrize("from_masks", [False, True])
def test_a_nucleus_is_found_within_its_cell(learn, tmp_path, from_masks):
    source = {"masks": tmp_path / "truth", "mask_kind": "classes"} if from_masks else {}
    masks, predicted = learn(cell_and_nucleus, steps=90, **source)
    assert min(masks) > 0.9 and min(predicted) > 0.85
    found = Model.load(tmp_path / "run").segment(open_image(tmp_path / "images/0.png"))
    assert (found.classes.tolist(), found.parents.tolist()) == ([0, 1, 2], [0, 0, 1])
    assert binary_fill_holes(found.ids[0] == 1).sum() == (found.ids > 0).sum()


@pytest.mark.slow
def test_a_rare_small_class_is_predicted(learn):
    def discs(random):
        large = [("large", x, y, 13, 120) for x in (16, 48, 80) for y in (16, 80)]
        return [*large, ("small", random.uniform(20, 76), 48, 5, 230)]

    assert min(learn(discs, steps=100)[1]) > 0.75


@pytest.mark.slow
def test_left_is_told_from_right(learn, tmp_path):
    def discs(random):
        x, y = random.uniform(44, 52), random.uniform(30, 66)
        return [("", x, y, 7, 230), ("left", x - 22, y, 9, 130), ("right", x + 22, y, 9, 130)]

    assert min(learn(discs, steps=100, rescale=False)[1]) > 0.85
    assert not Model.load(tmp_path / "run").plan.mirror


def test_masks_keep_their_class_numbers(tmp_path, quick):
    write_set(tmp_path, lambda _: [(name, 16 + 32 * n, 48, 12, 200) for n, name in enumerate("abc")], 2)
    for path in (tmp_path / "truth").iterdir():
        PIL.Image.fromarray(np.array([0, 1, 2, 4], np.uint8)[np.array(PIL.Image.open(path))]).save(path)
    fit(tmp_path / "images", masks=tmp_path / "truth", mask_kind="classes", out=tmp_path / "run", **quick)
    assert np.array_equal(read(tmp_path / "run/classes"), read(tmp_path / "truth"))
    assert list(json.loads((tmp_path / "run/labels.json").read_bytes())) == ["0", "1", "2", "4"]
    logits = np.broadcast_to(np.float32([9, 9, 0, 0, 1]), (1, 40, 40, 5))
    assert Model.load(tmp_path / "run").objects(logits).classes.tolist() == [0, 4]


def test_a_class_that_is_added_later_renumbers_no_other(own, fit_own):
    run, path = fit_own(label, boundary_steps=0), own / "clicks/generated_00.json"
    first, *others = read_clicks(path).objects
    write_clicks(path, Annotation(objects=[first.replace(label="artery"), *others]))
    fit_own(label, boundary_steps=0)
    assert json.loads((run / "labels.json").read_bytes()) == {"0": "background", "1": "cell", "2": "artery"}

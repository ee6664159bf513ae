"""Masks that are scored in tiles get the figures that they get whole."""

import numpy as np
import pytest
import tifffile

from boxnet.annotations import write_clicks
from boxnet.annotations.clicks import Region
from boxnet.annotations.simulation import simulate_clicks
from boxnet.imaging import Instances, open_image, write_mask
from boxnet.outputs.results import Results
from boxnet.scripts.demo import generate
from boxnet.scripts.evaluation import evaluate, figures, slide_clicks, slide_masks

DISTANCES = {"hd95", "surface_dice", "object_hausdorff"}


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """A small slide, its true objects, and a prediction that shifts them, drops one and invents one."""
    monkeypatch.setattr(figures, "RESAMPLES", 2)
    picture, ids = generate(np.random.default_rng(0), (230, 300))
    (tmp_path / "images").mkdir()
    with tifffile.TiffWriter(tmp_path / "images/s.tif") as file:
        for step in (1, 2):
            file.write(picture[::step, ::step], tile=(64, 64), subfiletype=step - 1, metadata=None)
    image, made = open_image(tmp_path / "images/s.tif"), np.roll(ids * (ids != 2), 2, 0)
    made[(made == 0) & (np.hypot(*(np.indices(ids.shape).T - (100, 120)).T) < 6)] = 2
    classes = np.r_[0, np.arange(ids.max()) % 2 + 1]
    results = Results(tmp_path / "made", ["a", "b"])
    results.write(image, Instances(made[None], classes, np.ones(len(classes))), {})
    results.finish()
    return tmp_path, image, Instances(ids[None], classes, np.ones(len(classes)))


def both_ways(folder, monkeypatch, truth, **settings):
    whole = evaluate(folder / "made", folder / truth, **settings)
    monkeypatch.setattr(slide_masks, "MAX_PIXELS", 100)
    monkeypatch.setattr(slide_masks, "SIDE", 64)
    monkeypatch.setattr(slide_clicks, "SIDE", 80)
    return whole, evaluate(folder / "made", folder / truth, images=folder / "images", out=folder / "out", **settings)


def plain(result):
    return {name: value for name, value in result.items() if isinstance(value, int | float) and name not in DISTANCES}


@pytest.mark.parametrize("kind", ["ids", "white", "classes"])
def test_against_masks(folders, monkeypatch, kind):
    folder, image, truth = folders
    write_mask(
        folder / "truth", image, {"ids": truth.ids, "white": 255 * (truth.ids > 0), "classes": truth.class_map()}[kind]
    )
    whole, tiled = both_ways(folder, monkeypatch, "truth", mask_kind="classes" if kind == "classes" else "ids")
    assert plain(tiled) == plain(whole) and 0 < whole["object_dice"] < 1
    assert list(map(plain, tiled["per_class"].values())) == list(map(plain, whole["per_class"].values()))
    assert bool(whole["per_class"]) == (kind == "classes")
    assert tiled["hd95"] is None and "Distances are not measured" in tiled["notes"][0]


@pytest.mark.parametrize("known", [{"complete": True}, {"regions": [Region(polygon=[(5, 5), (280, 30), (90, 220)])]}])
def test_against_clicks(folders, monkeypatch, known):
    folder, _, truth = folders
    write_clicks(folder / "clicks/s.json", simulate_clicks(truth, ["a", "b"]).replace(**{"complete": None} | known))
    whole, tiled = both_ways(folder, monkeypatch, "clicks")
    assert plain(tiled) == plain(whole) and whole["missed"]
    assert sorted(map(str, tiled["review"])) == sorted(map(str, whole["review"]))

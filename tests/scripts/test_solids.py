"""The whole job on generated volumes whose objects are clicked as solids."""

import csv
import json

import nibabel
import numpy as np
import pytest

from boxnet.annotations import read_clicks
from boxnet.imaging import open_image, read_mask
from boxnet.scripts import Outliner, evaluate, fit, predict
from boxnet.scripts.demo import write_generated_volumes


def truth(folder, stem):
    return read_mask(folder / f"masks/{stem}.nii.gz", "ids").values


def dice(made, wanted):
    return 2 * ((made == wanted) & (wanted > 0)).sum() / ((made > 0).sum() + (wanted > 0).sum())


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    write_generated_volumes(folder := tmp_path_factory.mktemp("solids"), 4, seed=1)
    return folder


@pytest.fixture(scope="module")
def run(data, quick):
    (data / "held.txt").write_text("generated_03")
    settings = quick | {"steps": 90, "boundary_steps": 60}
    fit(data / "images", data / "clicks", out=data / "run", holdout=data / "held.txt", **settings)
    return data / "run"


def test_the_search_removes_a_third_of_the_solids_error(data, run):
    alone, searched = [], []
    for path in (data / "images").iterdir():
        image = open_image(path)
        clicks, wanted = (
            read_clicks(data / f"clicks/{image.stem}.json", image.size, image.depth),
            truth(data, image.stem),
        )
        alone.append(dice(Outliner().masks(image, clicks).ids, wanted))
        searched.append(dice(truth(run, image.stem), wanted))
    assert 1 - np.mean(searched) < 2 / 3 * (1 - np.mean(alone)) < 0.2


def test_the_outliner_gives_the_masks_of_the_run(data, run):
    image = open_image(data / "images/generated_00.nii.gz")
    ids = Outliner(run).masks(image, read_clicks(data / "clicks/generated_00.json")).ids
    assert dice(ids, truth(run, image.stem)) > 0.93


def test_each_solid_has_one_row_with_its_volume(data, run):
    with (run / "objects.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["image"] == "generated_00"]
    voxel = np.prod(nibabel.load(data / "images/generated_00.nii.gz").header.get_zooms())
    wanted = np.bincount(truth(data, "generated_00").ravel())[1:] * voxel
    assert [float(row["volume_mm3"]) for row in rows] == pytest.approx(wanted, rel=0.2)


def test_the_model_finds_whole_objects_and_is_scored_on_them(data, run, tmp_path):
    masks = predict(run, data / "images/generated_03.nii.gz", out=tmp_path)
    assert dice(truth(masks.parent, "generated_03") > 0, truth(data, "generated_03") > 0) > 0.75
    scores = json.loads((run / "evaluation.json").read_bytes())
    assert scores["true_objects"] == truth(data, "generated_03").max() and scores["clicks_score"] > 0.6


def test_true_masks_score_one_against_solids_and_a_lost_or_false_object_counts_once(data, tmp_path):
    scores = evaluate(data / "masks", data / "clicks", mask_kind="ids")
    assert scores["clicks_score"] == pytest.approx(1, abs=0.02) and scores["detection_f1"] == 1
    volume = nibabel.load(data / "masks/generated_00.nii.gz")
    ids = np.asarray(volume.dataobj).copy()
    ids[ids == 1], ids[:2, :2] = 0, 9
    nibabel.save(nibabel.Nifti1Image(ids, volume.affine), tmp_path / "generated_00.nii.gz")
    changed = evaluate(tmp_path, data / "clicks", mask_kind="ids")
    others = sum(truth(data, f"generated_0{n}").max() for n in (1, 2, 3))
    assert (changed["missed"], changed["false_detections"]) == (1 + others, 1)


def test_the_report_shows_a_solid_in_three_planes(run):
    page = (run / "report.html").read_text("utf-8")
    assert all(caption in page for caption in ("slice ", "x = ", "y = "))

import json

import nibabel
import numpy as np
import PIL.Image
import pytest

from boxnet.annotations import Annotation, Shape
from boxnet.annotations.simulation import simulate_clicks
from boxnet.imaging import Instances, open_image
from boxnet.scripts.evaluation import evaluate, format_table, pool_clicks, score_clicks
from boxnet.scripts.evaluation.output import headline, worst_images


@pytest.fixture
def ids():
    ids = np.zeros((60, 80), np.uint8)
    ids[10:20, 10:24], ids[30:50, 40:60] = 1, 2
    return ids


def save_volume(folder, file):
    folder.mkdir()
    file.to_filename(folder / "a.nii")
    return folder


def test_a_prediction_outside_a_cropped_truth_is_false(tmp_path, ids):
    whole = nibabel.Nifti1Image(np.stack([ids] * 3).T, nibabel.affines.from_matvec(2 * np.eye(3), [5, 6, 7]))
    predicted, truth = save_volume(tmp_path / "p", whole), save_volume(tmp_path / "t", whole.slicer[62:37:-1, 28:52])
    for images in None, predicted:
        result = evaluate(predicted, truth, images=images)
        assert (result["found"], result["false_detections"], result["per_class"]["2"]["mean_dice"]) == (1, 1, 1)


def test_distances_are_in_the_images_unit_where_a_mask_has_the_default(tmp_path, ids):
    volume = np.stack([ids] * 3).T
    truth = save_volume(tmp_path / "t", nibabel.Nifti1Image(volume, np.eye(4)))
    spaced = save_volume(tmp_path / "s", nibabel.Nifti1Image(np.roll(volume, 2, 0), np.diag([0.5, 0.5, 3, 1])))
    plain = save_volume(tmp_path / "p", nibabel.Nifti1Image(np.roll(volume, 2, 0), np.eye(4)))
    results = evaluate(plain, truth), evaluate(plain, truth, images=spaced), evaluate(spaced, truth)
    assert [result["hd95"] for result in results] == [2, 1, 1]


def test_nothing_counts_in_void_and_names_pair(save, ids):
    truth, made = ids.copy(), ids.copy()
    truth[:6], truth[50:52] = 255, 255
    made[50:52, 40:60], made[:7, 60:70] = 2, 3
    result = evaluate(save("p", {"a_0000": made}), save("t", {"a_masks": truth}))
    assert (result["pixel_f1"], result["object_f1"], result["missing"]) == (1, 1, [])


def test_numbered_classes_take_the_other_sides_names(save, ids):
    predicted, truth = save("p", {"a": ids}), save("t", {"a": ids})
    (predicted / "labels.json").write_text(json.dumps({1: "class_001", 2: "class_002"}))
    (truth / "labels.json").write_text(json.dumps({1: "kidney", 2: "cyst"}))
    result = evaluate(predicted, truth, mask_kind="classes")
    assert (list(result["per_class"]), result["mean_dice"]) == (["cyst", "kidney"], 1)


@pytest.fixture
def image(tmp_path, ids):
    PIL.Image.fromarray(ids).save(tmp_path / "a.png")
    return open_image(tmp_path / "a.png")


def test_no_score_comes_from_a_models_own_objects(image, ids):
    shape = Shape(source="model", box=[[9.5, 9.5], [23.5, 9.5], [23.5, 19.5], [9.5, 19.5]])
    made = Instances(ids[None] % 2, np.array([0, 1]), np.ones(2))
    result = pool_clicks({name: score_clicks(image, Annotation(objects=[shape]), made, ["object"]) for name in "ab"})
    assert [result[name] for name in ("clicks_score", "detection_f1", "precision", "recall")] == [None] * 4
    assert (result["intervals"], worst_images(result), headline(result)[0].value) == ({}, {}, "-")
    assert "Clicks score" not in format_table(result)


@pytest.mark.parametrize("parents", [None, np.array([0, 0, 1])])
@pytest.mark.parametrize("kind", ["six", "polygon"])
def test_a_cell_is_scored_with_its_nucleus_across_a_gap_in_numbers(kind, parents, image):
    distance = np.hypot(*(np.indices((1, 60, 80))[1:] - 30))
    nested = (distance < 24).astype(int) + (distance < 20)
    made, labels = Instances(nested, np.array([0, 1, 3]), np.ones(3), parents), ["cell", "", "nucleus"]
    result = pool_clicks({"a": score_clicks(image, simulate_clicks(made, labels, kind=kind), made, labels)})
    assert (result["found"], result["wrong_class"], list(result["per_class"])) == (2, 0, ["cell", "nucleus"])
    assert result["clicks_score"] > 0.97


def test_clicks_of_numbered_classes_keep_their_numbers(save, ids, tmp_path):
    made = Instances(ids[None], np.array([0, 1, 2]), np.ones(3))
    (tmp_path / "clicks").mkdir()
    clicks = simulate_clicks(made, ["class_001", "class_004"])
    (tmp_path / "clicks/a.json").write_text(clicks.model_dump_json(exclude_none=True))
    result = evaluate(save("p", {"a": ids**2}), tmp_path / "clicks", mask_kind="classes")
    assert (result["found"], result["wrong_class"]) == (2, 0)

import csv
import json
import runpy
import subprocess
import sys

import numpy as np
import pytest

from boxnet.errors import BoxNetError
from boxnet.imaging import read_mask
from boxnet.scripts.evaluation import evaluate, format_table, score

TWO = np.zeros((20, 30), int)
TWO[2:8, 2:8], TWO[10:16, 20:26] = 1, 2
VOLUME = np.stack([0 * TWO, TWO, TWO, 0 * TWO])
CLICKS = [[2.5, 4.5], [5.5, 4.5], [1.5, 4], [7.5, 4], [4, 1.5], [4, 7.5]]


def clicks(folder, **files):
    folder.mkdir(exist_ok=True)
    for stem, objects in files.items():
        (folder / f"{stem}.json").write_text(json.dumps({"version": 1, "objects": objects}))
    return folder


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_a_missing_prediction_is_a_named_miss(save, capsys):
    result = evaluate(save("made", {"a.tif": TWO, "extra": TWO}), save("truth", {"a": TWO, "b": TWO}))
    assert result.items() >= score([(TWO, TWO), (TWO, 0 * TWO)]).items()
    assert (result["missing"], result["missed"], result["per_image"]["b"]["object_dice"]) == (["b"], 2, 0)
    assert format_table(result).endswith("missed: b")
    printed = capsys.readouterr()
    assert not printed.out
    assert all(words in printed.err for words in ("read as ids", "no prediction for b", "extra"))


def test_no_predictions_at_all(save):
    assert evaluate(save("made", {}), save("truth", {"a": TWO}))["pixel_f1"] == 0


@pytest.mark.parametrize("given", ["out", "out/masks", "out/classes"])
def test_class_truth_uses_the_classes_of_an_output_folder(save, tmp_path, given):
    shorter = VOLUME.copy()
    shorter[2][TWO == 2] = 0
    save("out/masks", {"a": np.where(VOLUME, 3 - VOLUME, 0), "b": shorter * 5}, (1, 1, 2.5))
    save("out/classes", {"a": VOLUME, "b": shorter}, (1, 1, 2.5))
    (tmp_path / "out/labels.json").write_text('{"0": "background", "1": "head", "2": "tail"}')
    result = evaluate(tmp_path / given, save("truth", {"a": VOLUME, "b": VOLUME}, (1, 1, 2.5)))
    assert (result["mask_kind"], result["unit"]) == ("classes", "mm")
    assert {label: own["mean_dice"] for label, own in result["per_class"].items()} == {"head": 1, "tail": 0.8333}
    assert result["mean_dice"] == 0.9167
    assert result["per_image"]["b"]["per_class"]["tail"]["hd95"] == 2.5
    assert "tail" in format_table(result)


def test_two_outputs_pair_their_classes_by_name(save, tmp_path):
    for name, classes, labels in (("x", TWO, "ab"), ("y", np.where(TWO, 3 - TWO, 0), "ba")):
        save(f"{name}/masks", {"i": TWO})
        save(f"{name}/classes", {"i": classes})
        (tmp_path / name / "labels.json").write_text(json.dumps(dict(enumerate(labels, 1))))
    assert [own["object_f1"] for own in evaluate(tmp_path / "x", tmp_path / "y")["per_class"].values()] == [1, 1]


def test_the_mask_kind_decides_what_an_object_is(save):
    made, truth = save("made", {"a": np.where(TWO, 3 - TWO, 0)}), save("truth", {"a": TWO})
    assert evaluate(made, truth)["mean_dice"] == 1
    assert evaluate(made, truth, mask_kind="classes")["mean_dice"] == 0


def test_a_lone_id_is_split_unless_its_folder_holds_ids(save):
    made, lone = save("made", {"a": TWO, "b": TWO}), TWO > 0
    assert evaluate(made, save("binary", {"a": lone, "b": lone}))["true_objects"] == 4
    assert evaluate(made, save("white", {"a": lone * 255, "b": TWO}))["true_objects"] == 4
    mixed = save("mixed", {"a": lone, "b": TWO})
    assert evaluate(made, mixed)["true_objects"] == 3
    assert "--split" in evaluate(made, mixed)["notes"][0]
    assert evaluate(made, mixed, split=True)["true_objects"] == 4


def test_spacing_follows_the_axes(save):
    made, truth = save("made", {"a": np.roll(TWO, 2, 1)}), save("truth", {"a": TWO})
    result = evaluate(made, truth, spacing=[0.00025, 1])
    assert (result["object_hausdorff"], result["unit"]) == (0.0005, "mm")
    assert evaluate(made, truth)["object_hausdorff"] == 2
    assert evaluate(made, truth)["surface_dice"] < evaluate(made, truth, tolerance=2)["surface_dice"] == 1


def test_units_never_mix(save):
    truth = save("truth", {"a": VOLUME, "b": TWO}, (2, 2, 2))
    result = evaluate(save("made", {"a": np.roll(VOLUME, 1, 2), "b": TWO}, (2, 2, 2)), truth)
    assert (result["unit"], result["per_image"]["a"]["hd95"]) == ("pixels", 1)
    assert "no spacing is known for b" in result["notes"][0]


def test_files_are_written_and_names_stay_text(save, tmp_path):
    names = ("<b>=1+1", "=1+1")
    made, truth = save("made", dict.fromkeys(names, TWO == 1)), save("truth", dict.fromkeys(names, TWO))
    result = evaluate(made, truth, compare=truth, images=truth, out=tmp_path / "out")
    assert json.loads((tmp_path / "out/evaluation.json").read_text()) == result
    assert result["comparison"]["figures"]["recall"]["difference"] == -0.5
    assert [row["image"] for row in rows(tmp_path / "out/images.csv")] == ["<b>=1+1", "'=1+1"]
    recall = next(row for row in rows(tmp_path / "out/figures.csv") if row["figure"] == "recall")
    assert (recall["value"], recall["other"]) == ("0.5", "1.0")
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "&lt;b&gt;=1+1" in page
    assert "<b>" not in page


@pytest.mark.parametrize("beside_images", [False, True])
def test_clicks_as_truth(save, tmp_path, beside_images):
    truth = clicks(tmp_path / "clicks", a=[{"clicks": CLICKS}], b=[{"clicks": CLICKS}])
    images = save("clicks", {"a": TWO, "b": TWO}) if beside_images else None
    result = evaluate(save("made", {"a": TWO}), truth, images=images, out=tmp_path / "out")
    assert (result["truth"], result["missing"]) == ("clicks", ["b"])
    assert (result["found"], result["missed"], result["false_detections"]) == (1, 1, 1)
    assert "Clicks score" in format_table(result)
    assert "predicted, but not clicked" in (tmp_path / "out/report.html").read_text("utf-8")


def test_class_indices_follow_the_clicks_labels_in_alphabetical_order(save, tmp_path):
    other = (np.add(CLICKS, (18, 8))).tolist()
    objects = [{"label": "tail", "slice": 1, "clicks": other}, {"label": "head", "slice": 1, "clicks": CLICKS}]
    result = evaluate(save("made", {"a": VOLUME}), clicks(tmp_path / "clicks", a=objects), out=tmp_path / "out")
    assert {label: own["clicks_score"] for label, own in result["per_class"].items()} == {"head": 1, "tail": 1}


def test_sidecar_files_do_not_make_masks_clicks(save):
    truth = save("truth", {"a": TWO})
    (truth / "a.json").write_text('{"Manual": true}')
    assert evaluate(truth, truth)["object_dice"] == 1


def test_bad_input_is_named(save, tmp_path):
    truth, volumes = save("truth", {"a": TWO}), save("volumes", {"a": VOLUME}, (2, 2, 2))
    (save("broken", {}) / "a.png").write_bytes(b"not a picture")
    (save("named", {"a": TWO}) / "labels.json").write_text('["gland"]')
    cases = {
        "a.png: has 20×30 pixels, but .* has 30×20": (save("turned", {"a": TWO.T}), truth, {}),
        "axes LAS.* does not fit": (save("flipped", {"a": VOLUME}, (-2, 2, 2)), volumes, {}),
        "nowhere: no such file": (tmp_path / "nowhere", truth, {}),
        "empty: holds neither masks nor clicks": (truth, save("empty", {}), {}),
        "broken.a.png: ": (tmp_path / "broken", truth, {}),
        "labels.json: should name each class": (tmp_path / "named", truth, {}),
        "a.json: object 1: has 2 clicks": (truth, clicks(tmp_path / "clicks", a=[{"clicks": CLICKS[:2]}]), {}),
        "is a file, not a folder": (truth, truth, {"out": truth / "a.png"}),
        "ids or classes, not 'id'": (truth, truth, {"mask_kind": "id"}),
        "a tolerance is": (truth, truth, {"tolerance": -1}),
    }
    for message, (predicted, reference, options) in cases.items():
        with pytest.raises(BoxNetError, match=message):
            evaluate(predicted, reference, **options)


def test_no_heavy_library_is_loaded(save, tmp_path):
    truth = save("truth", {"a": TWO})
    code = (
        "import sys; from boxnet.scripts.evaluation import evaluate; evaluate(*sys.argv[1:3], out=sys.argv[3]);"
        "print({'torch', 'monai', 'itk'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, truth, truth, tmp_path], text=True).strip() == "set()"


@pytest.mark.parametrize("name", ["glas", "nuclei"])
def test_real_masks_agree_with_the_reference_script(shared, save, name):
    truth, reference = shared / "data" / name / "test/masks", runpy.run_path(shared / "score.py")
    paths = sorted(truth.iterdir())[1:]
    made = save("made", {path.stem: np.roll(read_mask(path).values[0], n % 9, 1) for n, path in enumerate(paths)})
    assert evaluate(made, truth).items() >= reference["score"](reference["read_pairs"](made, truth)).items()


def test_classes_without_names_are_numbered_as_in_training(save, tmp_path):
    objects = [{"label": "duct", "clicks": CLICKS}, {"label": "Gland", "clicks": np.add(CLICKS, [18, 8]).tolist()}]
    result = evaluate(save("made", {"a": TWO}), clicks(tmp_path / "clicks", a=objects), mask_kind="classes")
    assert (result["found"], result["wrong_class"]) == (2, 0)


def test_a_patients_images_are_resampled_together(save):
    square, names = np.pad(np.ones((4, 4)), 2), [f"{patient}_{n}" for patient in "ab" for n in range(6)]
    truth = save("truth", dict.fromkeys(names, square))
    made = save("made", {name: square * (name[0] == "a") for name in names})
    result = evaluate(made, truth, patient="^[ab]")
    assert (result["patients"], result["recall"], result["intervals"]["recall"]) == (2, 0.5, [0, 1])

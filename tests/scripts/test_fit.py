"""The whole job, on each kind of data."""

import csv
import json
import os
import shutil
import sys

import numpy as np
import PIL.Image
import pytest
from monai.bundle import ConfigParser

from boxnet.annotations import read_clicks, write_clicks
from boxnet.datasets.samplers import Crops
from boxnet.errors import BoxNetError
from boxnet.imaging import open_image, read_mask
from boxnet.networks.unet import Encoder
from boxnet.networks.weights import read_weights, write_weights
from boxnet.scripts import Model, Outliner, evaluate, fit, label, predict
from boxnet.scripts.demo import demo
from boxnet.scripts.simulate import simulate
from boxnet.transforms.preprocessing import preprocess


def values(path):
    return open_image(path).read()[..., 0]


def rows(folder):
    with (folder / "objects.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_masks_match_the_truth_and_the_model_has_learned(trained, generated, tmp_path):
    assert evaluate(trained, generated / "masks")["mean_iou"] > 0.925  # the outlines alone have 0.907
    assert evaluate(predict(trained, generated / "images", out=tmp_path), generated / "masks")["pixel_f1"] > 0.83
    assert (trained / "bundle/models/boundary.pt").exists()
    assert json.loads((trained / "progress.json").read_bytes())["fraction"] == 1


def test_ids_follow_the_clicks_file_and_each_has_its_row(trained, generated):
    for path in (generated / "clicks").iterdir():
        ids, shapes = values(trained / "masks" / f"{path.stem}.png")[0], read_clicks(path).objects
        numbers = list(range(1, len(shapes) + 1))
        assert ids.dtype == np.uint16
        assert [ids[tuple(shape.tilted_box.centre[::-1].round().astype(int))] for shape in shapes] == numbers
        listed = {int(row["id"]): int(row["pixels"]) for row in rows(trained) if row["image"] == path.stem}
        assert listed == {number: (ids == number).sum() for number in numbers}


@pytest.mark.parametrize("with_run", [False, True])
def test_the_outliner_gives_one_object_or_all(trained, generated, with_run):
    outliner, image = Outliner(trained if with_run else None), open_image(generated / "images/generated_00.png")
    annotation, truth = read_clicks(generated / "clicks/generated_00.json"), values(trained / "masks/generated_00.png")
    assert (outliner.masks(image, annotation).ids == truth).mean() > (0.98 if with_run else 0.93)
    (ring,) = outliner.outline(image, annotation.objects[0], annotation.objects)
    assert ring.mean(0) == pytest.approx(np.argwhere(truth[0] == 1).mean(0)[::-1], abs=3)


@pytest.mark.parametrize("kind", ["four", "box"])
def test_four_clicks_and_plain_boxes_give_masks(own, fit_own, kind):
    simulate(own / "masks", out=own / "clicks", kind=kind, overwrite=True)
    assert evaluate(fit_own(label), own / "masks")["mean_iou"] > 0.7


def test_full_masks_are_used_exactly(own, fit_own):
    run = fit_own(masks=own / "masks")
    for path in (own / "masks").iterdir():
        assert np.array_equal(values(run / "masks" / path.name), values(path))
    assert Model.load(run).labels == ["object"]


def test_classes_count_in_alphabetical_order_and_any_name_stays_text(own, fit_own, tmp_path):
    names = ["$1/0", "%x", "@steps", "artery", "Vein é"]
    for path in (own / "clicks").iterdir():
        annotation = read_clicks(path)
        objects = [shape.replace(label=names[-1 - n % 5]) for n, shape in enumerate(annotation.objects * 2)]
        write_clicks(path, annotation.replace(objects=objects))
    run = fit_own()
    ids = values(run / "masks/generated_00.png")
    assert np.array_equal(values(run / "classes/generated_00.png"), np.where(ids > 0, 5 - (ids.astype(int) - 1) % 5, 0))
    out = predict(run, own / "images", out=tmp_path / "out").parent
    for folder in (run, out):
        assert list(json.loads((folder / "labels.json").read_bytes()).values()) == ["background", *names]
    assert (run / "bundle/configs/metadata.json").read_bytes().isascii()
    parser = ConfigParser()
    parser.read_meta(run / "bundle/configs/metadata.json")
    channels = parser.get_parsed_content("_meta_#network_data_format#outputs#pred#channel_def")
    assert [text.split(": ")[1] for text in list(channels.values())[2:]] == names


def test_grey_and_colour_mix_and_a_grey_picture_is_the_same_in_either_form(own, fit_own, trained):
    path = own / "images/generated_00.png"
    PIL.Image.open(path).convert("L").save(path)
    PIL.Image.open(path).convert("RGB").save(own / "rgb.png")
    assert Model.load(fit_own()).plan.colours == 3
    model = Model.load(trained)
    grey, colour = (model.view(open_image(each)) for each in (path, own / "rgb.png"))
    shown = [preprocess(model.preprocessing, view, view.whole()) for view in (grey, colour)]
    assert shown[0] == pytest.approx(shown[1], abs=0.02)


def test_held_out_images_get_masks_and_scores_but_train_neither_network(own, fit_own, monkeypatch, tmp_path):
    (tmp_path / "#1.txt").write_text("generated_01.png")
    prepare, drawn = Crops.prepare, []
    monkeypatch.setattr(Crops, "prepare", lambda *given, **more: (drawn.append(set(given[3])), prepare(*given, **more)))
    run = fit_own(holdout=str(tmp_path / "#1.txt"))
    assert drawn == [{0, 2}, {0, 2}]
    assert read_mask(run / "masks/generated_01.png").values.any()
    scores = (run / "evaluation.json").read_text()
    assert "generated_01" in scores and "generated_00" not in scores


def test_an_empty_an_unfinished_and_a_tiny_image_all_take_part(own, fit_own):
    (own / "clicks/generated_00.json").write_text('{"objects": []}')
    (own / "clicks/generated_01.json").write_text('{"objects": [], "complete": false}')
    PIL.Image.new("RGB", (5, 3)).save(own / "images/tiny.png")
    (own / "clicks/tiny.json").write_text('{"objects": [{"clicks": [[0, 1], [3, 1], [2, 0], [2, 2]]}]}')
    run = fit_own()
    assert [values(path).any() for path in sorted((run / "masks").iterdir())] == [False, False, True, True]


def test_with_no_known_background_masks_are_made_without_a_rough_network(own, fit_own):
    for path in (own / "clicks").iterdir():
        write_clicks(path, read_clicks(path).replace(complete=False))
    run = fit_own(label)
    assert evaluate(run, own / "masks")["mean_iou"] > 0.8 and not list((run / "work/rough").glob("*.pt"))


def test_a_large_image_is_cut_into_planes_and_every_object_is_refined_once(own, fit_own, monkeypatch):
    monkeypatch.setattr("boxnet.datasets.planes.CELL", 48)
    run = fit_own(label, rescale=False)
    assert len(json.loads((run / "work/planes/pixels.json").read_bytes())["shapes"]) > 6
    assert evaluate(run, own / "masks")["mean_iou"] > 0.8


def test_a_loss_that_is_not_finite_leaves_no_model(fit_own, tmp_path):
    with pytest.raises(BoxNetError, match="not finite"):
        fit_own(learning_rate=1e30, steps=20)
    assert not list((tmp_path / "run").rglob("*.pt")) and not (tmp_path / "run/bundle").exists()


def test_an_encoder_file_is_used_and_a_change_to_it_is_noticed(fit_own, tmp_path):
    for _ in range(2):
        write_weights(tmp_path / "resnet.pt", start := Encoder(3).state_dict())
        run = fit_own(encoder=str(tmp_path / "resnet.pt"), learning_rate=0)
        assert read_weights(run / "bundle/models/model.pt")["encoder.conv1.weight"].equal(start["conv1.weight"])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_odd_names_of_files_and_folders_stay_as_they_are(own, quick, monkeypatch):
    stems = ["$a #1.v2", "@b [é]", os.fsdecode(b"latin-\xe9")]
    for kind in ("images", "clicks"):
        for stem, path in zip(stems, sorted((own / kind).iterdir()), strict=True):
            path.rename(path.with_name(stem + path.suffix))
    monkeypatch.chdir(own)
    (own / "images").rename("%images#1")
    bundle = fit("%images#1", "clicks", out="$run [1]#", export=["coco"], **quick)
    for masks in (bundle.with_name("masks"), predict(bundle, "%images#1", out="@out", export=["coco"])):
        assert sorted(path.stem for path in masks.iterdir()) == stems


@pytest.mark.slow
def test_the_demo_says_what_it_made_up_and_prints_its_scores(tmp_path, capsys):
    header, masks, model = demo(out=tmp_path, steps=2, device="cpu", patch=32, batch=2).splitlines()
    assert "generated" in capsys.readouterr().err
    assert header.split()[-4:] == ["pixel_f1", "mean_iou", "object_f1", "object_dice"]
    assert float(masks.split()[-3]) > 0.8 and model.startswith("model")
    assert (tmp_path / "evaluation.json").exists()  # of the tenth that was held out


def test_a_run_may_be_moved_with_nothing_done_again(trained, generated, quick, tmp_path, monkeypatch, contents):
    moved, data = shutil.copytree(trained, tmp_path / "moved"), shutil.copytree(generated, tmp_path / "data")
    (moved / "bundle/models/model.ts").write_text("exported since")
    monkeypatch.setattr("boxnet.networks.Trainer.run", None)
    monkeypatch.setattr("boxnet.graphsearch.GraphSearch.__call__", None)
    used = json.loads((trained / "work/fine/stamp.json").read_bytes())["settings"]
    fit(data / "images", data / "clicks", out=moved, **quick | {key: used[key] for key in ("steps", "patch", "batch")})
    assert contents(moved / "bundle").items() > contents(trained / "bundle").items()

"""Settings and overlays, through ``fit``."""

import json

import numpy as np
import pytest
import yaml
from monai.networks.nets import UNet

from boxnet.errors import BoxNetError
from boxnet.graphsearch import GradientCost
from boxnet.imaging import open_image
from boxnet.networks import PaperFCN, Trainer
from boxnet.scripts import Model, Outliner


def settings_of(run, stage):
    return json.loads((run / "work" / stage / "stamp.json").read_bytes())["settings"]


@pytest.fixture
def overlay(tmp_path):
    def write(text):
        (tmp_path / "overlay.yaml").write_text(text)
        return str(tmp_path / "overlay.yaml")

    return write


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learning_rte: 0.1", "no setting 'learning_rte'; did you mean 'learning_rate'"),
        ("los#dice: 0.1", "no setting 'los#dice'"),
        ("loss#dyce: 0.1", "'dyce'"),
        ("fine_labels#dobt: 0.1", "'dobt'"),
        ("+search: {tolerence: 2}", "'tolerence'"),
        ("train#trainr#seed: 1", "no setting 'train#trainr#seed'"),
        ("search#tolerance: -1", "tolerance cannot be negative"),
        ("network_def: {_target_: NoSuchNet}", "NoSuchNet"),
        ("fine_steps: '@step'", "step"),
        ("fine_steps: 2.5", "steps: needs a whole number"),
        ("learning_rate: fast", "'fast'"),
        ("export: [pdf]", "unknown export format 'pdf'"),
        ("seed: -1", "seed: needs a whole number"),
        ("a: [", "overlay.yaml: cannot be read as a config"),
        ("- steps", "overlay.yaml: a config holds settings"),
    ],
)
def test_a_wrong_setting_of_any_stage_is_one_line_before_any_training(fit_own, overlay, tmp_path, text, message):
    with pytest.raises(BoxNetError, match=f"^.*{message}.*$"):
        fit_own(config=overlay(text))
    assert not (tmp_path / "run").exists()


def test_nested_settings_reach_their_stage(fit_own, overlay):
    text = "search#tolerance: 2.5\n+fine_labels: {doubt: 0.25}\nlearning_rate: 1e-4"  # which YAML takes for text
    run = fit_own(config=overlay(text), **{"loss#dice": 0.125})
    assert settings_of(run, "refine")["search"]["tolerance"] == 2.5
    assert settings_of(run, "fine")["fine_labels"]["doubt"] == 0.25
    assert [settings_of(run, stage)["loss"]["dice"] for stage in ("rough", "fine")] == [0.125, 0.125]


def test_a_monai_network_from_an_overlay_reaches_the_trained_bundle(fit_own, own, overlay, tmp_path, contents):
    config = overlay("""
        widths: [4, 8, 8]
        network_def:
          _target_: UNet
          spatial_dims: 2
          in_channels: $@study.plan.in_channels
          out_channels: $@study.plan.out_channels
          channels: "@widths"
          strides: [2, 2]
    """)
    run = fit_own(config=config)
    stored = yaml.safe_load((run / "bundle/configs/inference.yaml").read_bytes())["network_def"]
    assert (stored["_target_"], stored["in_channels"], stored["channels"]) == ("UNet", 3, [4, 8, 8])
    model = Model.load(run)
    assert isinstance(model.network.network, UNet)
    assert model.segment_window(open_image(own / "images/generated_00.png"), 0, 0, 51, 37).ids.shape == (1, 37, 51)
    assert contents(fit_own(out=tmp_path / "again", config=config) / "bundle") == contents(run / "bundle")


def test_the_papers_recipe_runs(fit_own):
    run = fit_own(recipe="paper", patch=64)
    assert isinstance(Model.load(run).network.network, PaperFCN)
    assert settings_of(run, "rough")["rough_labels"]["_target_"].endswith("BoxLabels")
    assert settings_of(run, "refine")["cost"]["_target_"].endswith("GradientCost")
    assert settings_of(run, "fine")["optimizer"]["_target_"] == "torch.optim.Adam"
    assert len(list((run / "masks").iterdir())) == 3 and not (run / "bundle/models/boundary.pt").exists()


def test_transforms_from_an_overlay_take_effect_in_training_and_in_prediction(fit_own, own, overlay, monkeypatch):
    batches, step = [], Trainer._step
    monkeypatch.setattr(Trainer, "_step", lambda self, batch: (batches.append(batch[0]), step(self, batch))[1])
    config = overlay("""
        +preprocessing#transforms: [{_target_: ScaleIntensityd, keys: image, minv: 7, maxv: 7.5}]
        +augmentation#transforms: [{_target_: RandShiftIntensityd, keys: image, offsets: [10, 10.5], prob: 1}]
        +postprocessing#transforms: [{_target_: Lambdad, keys: pred, func: "$lambda ids: 0 * ids"}]
    """)
    model = Model.load(fit_own(config=config, distort=False, boundary_steps=0))
    assert batches and all(17 <= batch.min() <= batch.max() <= 18 for batch in batches)
    assert model.preprocessing({"image": own / "images/generated_00.png"})["image"].min() == 7
    everywhere = model.objects(np.full((1, 40, 40, 3), 9, np.float32))
    assert len(everywhere.classes) == 2 and not everywhere.ids.any()


def test_the_preview_searches_as_the_run_did(fit_own, own, overlay):
    run = fit_own(config=overlay("cost: {_target_: boxnet.graphsearch.GradientCost}\nsearch#tolerance: 3"))
    search = Outliner(run).search
    assert isinstance(search.cost, GradientCost) and search.tolerance == 3

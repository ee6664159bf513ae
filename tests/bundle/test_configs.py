"""The shipped configs, through MONAI's own door."""

import json
import re
import subprocess
import sys

import pytest
from monai import bundle

from boxnet.configs import CONFIGS, TRAINING, shipped
from boxnet.errors import cause_of
from boxnet.scripts import fit


def run(name, **overrides):
    bundle.run(config_file=str(CONFIGS / f"{name}.yaml"), logging_file=False, **overrides)


def refusal(name, **overrides):
    with pytest.raises(RuntimeError) as caught:
        run(name, **overrides)
    return str(cause_of(caught.value))


def test_no_training_property_is_missing(training):
    workflow = bundle.ConfigWorkflow(str(CONFIGS / "all.yaml"), logging_file=False, **training)
    workflow.initialize()
    assert workflow.check_properties() == []


def test_no_inference_property_is_missing(trained, generated):
    places = {"bundle_root": str(trained / "bundle"), "dataset_dir": str(generated / "images")}
    config = str(trained / "bundle/configs/inference.yaml")
    workflow = bundle.ConfigWorkflow(config, logging_file=False, workflow_type="infer", **places)
    workflow.initialize()
    assert workflow.check_properties() == []


@pytest.mark.slow
def test_stage_by_stage_all_at_once_and_the_command_give_one_result(training, generated, quick, tmp_path, contents):
    assert "run refine.yaml first" in refusal("fine", **training)
    assert "run rough.yaml first" in refusal("refine", **training)
    for stage in ("rough", "refine", "fine"):
        run(stage, **training)
    run("all", **training | {"output_dir": str(tmp_path / "all")})
    fit(generated / "images", generated / "clicks", out=tmp_path / "command", **quick)
    for part in ("masks", "bundle"):
        staged, together, command = (contents(tmp_path / door / part) for door in ("run", "all", "command"))
        assert staged and staged == together == command
    run("rough", **training | {"seed": 1})
    assert "run refine.yaml first" in refusal("fine", **training)


def test_no_config_holds_a_lambda_or_arithmetic():
    texts = [path.read_text() for path in CONFIGS.glob("*.yaml")]
    assert not [found for text in texts for found in re.findall(r"lambda|\$[^#\n]* (?:[-*/]|//|if) .*", text)]


def test_the_parts_of_a_model_are_the_same_for_training_and_prediction():
    for part in ("preprocessing", "inferer", "postprocessing"):
        assert shipped("all")[part] == shipped("inference")[part]


def test_evaluation_prints_its_table_and_writes_its_files(generated, tmp_path, capsys):
    masks = str(generated / "masks")
    run("evaluate", predicted_dir=masks, truth_dir=masks, output_dir=str(tmp_path / "scores"))
    assert "1.000" in capsys.readouterr().out
    (scores,) = (tmp_path / "scores").glob("*.json")
    assert json.loads(scores.read_bytes())["object_dice"] == 1


@pytest.mark.parametrize("name", [*TRAINING, "inference", "evaluate"])
def test_a_misspelt_setting_is_an_error(name):
    assert refusal(name, spaceing=1) == f"{name}.yaml has no setting 'spaceing'; did you mean 'spacing'?"


def test_a_misspelt_part_of_a_group_is_an_error():
    assert "did you mean 'train#trainer'?" in refusal("all", **{"train#traner": 1})


@pytest.mark.slow
def test_from_the_shell_a_misspelt_argument_is_one_line(training):
    options = [f"--{key}={value}" for key, value in (training | {"loss#dyce": 1}).items()]
    command = [sys.executable, "-m", "monai.bundle", "run", "--config_file", CONFIGS / "all.yaml", *options]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith("--config_file: a setting is wrong") and "'dyce'" in result.stderr


def test_the_overlay_for_torchrun_says_so_without_it(monkeypatch):
    monkeypatch.delenv("RANK", raising=False)
    with pytest.raises(RuntimeError) as caught:
        bundle.run(config_file=[str(CONFIGS / name) for name in ("all.yaml", "multi_gpu.yaml")], logging_file=False)
    assert "torchrun" in str(cause_of(caught.value))

"""``RUN/bundle``."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from monai import bundle

from boxnet.configs import CONFIGS
from boxnet.datasets.plan import FORMAT_VERSION
from boxnet.errors import BoxNetError
from boxnet.imaging import open_image, read_mask
from boxnet.networks import BoundaryNet, ConvNeXtUNet, PaperFCN, VolumeUNet
from boxnet.networks.weights import load_weights, write_weights
from boxnet.scripts import Model, predict

STORED = Path(__file__).parent / "stored"
SIZES = [(1, 3, 64, 64), (2, 3, 50, 131), (1, 3, 7, 9)]


def network_of(config, weights):
    parser = bundle.ConfigParser()
    parser.read_config(config)
    return load_weights(parser.get_parsed_content("network_def"), weights).eval()


def assert_agrees(exported, network):
    for size in SIZES:
        image = torch.randn(size)
        with torch.no_grad():
            expected = network(image)
            assert expected.std() > 0
            torch.testing.assert_close(torch.as_tensor(exported(image)), expected, atol=1e-4, rtol=1e-4)


def test_a_copied_bundle_run_by_monai_gives_exactly_the_files_of_predict(
    trained, generated, predicted, tmp_path, contents
):
    shutil.copytree(trained / "bundle", tmp_path / "elsewhere")
    shutil.copytree(generated / "images", tmp_path / "2024")  # which arrives as a number
    options = (
        "--config_file elsewhere/configs/inference.yaml --bundle_root elsewhere --dataset_dir 2024 --output_dir out"
    )
    command = [sys.executable, "-X", "importtime", "-m", "monai.bundle", "run", *options.split(), "--device", "cpu"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]
    for pattern in ("*.png", "*.csv", "labels.json"):
        assert contents(tmp_path / "out", pattern) == contents(predicted, pattern)
    assert read_mask(tmp_path / "out/masks/generated_00.png").values.any()
    assert not re.search(r"\| +(maxflow|itk\.ITK\w+)$", result.stderr, re.MULTILINE)  # GPL, and slow to load


def test_it_names_no_training_file_and_only_a_few_of_our_classes(trained, generated):
    files = [path for path in (trained / "bundle").rglob("*") if path.is_file()]
    for word in ("generated_0", generated.name, trained.parent.name):
        assert not [path for path in files if word.encode() in path.read_bytes()]
    text = "".join(path.read_text("utf-8") for path in files if path.suffix == ".yaml")
    assert {name.split(".")[2] for name in re.findall(r"boxnet\.\w+\.\w+", text)} == {
        *("default_network", "TiledInferer", "Model", "Plan", "ImageFiles", "Predictor"),
        *("check_settings", "join_processes", "score"),
        *("ReadPlaned", "ScaleLevelsd", "SeparateInstancesd"),
    }


def test_metadata_has_the_documented_keys_and_fits_the_network(trained):
    metadata = json.loads((trained / "bundle/configs/metadata.json").read_bytes())
    keys = "version monai_version pytorch_version numpy_version required_packages_version task description authors"
    assert {*keys.split(), "copyright", "network_data_format"} <= metadata.keys()
    assert metadata["boxnet_format_version"] == FORMAT_VERSION
    for configs in (CONFIGS, trained / "bundle/configs"):
        bundle.verify_net_in_out("network_def", str(configs / "metadata.json"), str(configs / "inference.yaml"), n=2)


@pytest.mark.parametrize(
    ("config", "weights"),
    [("bundle/configs/inference.yaml", "bundle/models/model.pt"), ("work/rough/parts.json", "work/rough/weights.pt")],
)
def test_both_networks_export_to_torchscript_for_any_size(trained, tmp_path, config, weights):
    files = {"config_file": str(trained / config), "meta_file": str(trained / "bundle/configs/metadata.json")}
    bundle.verify_net_in_out("network_def", **files)
    bundle.ckpt_export(filepath=str(tmp_path / "model.ts"), ckpt_file=str(trained / weights), **files)
    assert_agrees(torch.jit.load(tmp_path / "model.ts"), network_of(trained / config, trained / weights))


@pytest.mark.parametrize("kind", [PaperFCN, ConvNeXtUNet])
def test_the_other_networks_export_to_torchscript_for_any_size(kind):
    network = kind(in_channels=3, out_channels=3).eval()
    assert_agrees(torch.jit.script(network), network)


def test_the_3d_network_exports_to_torchscript():
    network = VolumeUNet(in_channels=1, out_channels=3, strides=[(1, 2, 2), (2, 2, 2)]).eval()
    torch.nn.init.normal_(network.head.weight)
    volume = torch.randn(1, 1, 5, 9, 14)
    torch.testing.assert_close(torch.jit.script(network)(volume), network(volume))


@pytest.mark.slow
def test_the_onnx_export_takes_any_size(trained, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    configs, weights = trained / "bundle/configs", trained / "bundle/models/model.pt"
    bundle.onnx_export(
        args_file=str(configs / "onnx.yaml"),
        config_file=str(configs / "inference.yaml"),
        meta_file=str(configs / "metadata.json"),
        ckpt_file=str(weights),
        filepath=str(tmp_path / "model.onnx"),
    )
    session = runtime.InferenceSession(tmp_path / "model.onnx", providers=["CPUExecutionProvider"])
    network = network_of(configs / "inference.yaml", weights)
    assert_agrees(lambda image: session.run(["pred"], {"image": image.numpy()})[0], network)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_bundle_of_each_format_still_runs(version, generated, tmp_path):
    """Its weights are made here: all zero, but for a last bias that calls every pixel the core of a class 2 object."""
    stored = STORED / f"format_{version}"
    shutil.copytree(stored, tmp_path / "bundle/configs")
    shapes = json.loads((STORED / "format_1/parameters.json").read_bytes())
    model, boundary = ({name: torch.zeros(shape) for name, shape in shapes[file].items()} for file in shapes)
    model["head.bias"] += torch.tensor([5.0, 5, 0, 1]).repeat_interleave(4)
    write_weights(tmp_path / "bundle/models/model.pt", model)
    BoundaryNet(in_channels=3).load_state_dict(boundary)
    predict(tmp_path / "bundle", generated / "images/generated_00.png", out=tmp_path / "out")
    assert np.array_equal(open_image(tmp_path / "out/classes/generated_00.png").read(), np.full((1, 96, 128, 1), 2))


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("plan.json", f'"format_version": {FORMAT_VERSION}', '"format_version": 99', "format 99 is newer"),
        ("plan.json", '"colours"', '"colors"', "colo"),
        ("plan.json", "}", "", "cut short"),
        ("inference.yaml", "out_channels: 3", "out_channels: 4", "do not fit"),
        ("inference.yaml", "default_network", "NewerNet", "NewerNet"),
        ("inference.yaml", "export: []", "export: [", "cannot be read as a config"),
    ],
)
def test_a_newer_or_damaged_bundle_is_one_line(trained, tmp_path, file, old, new, message):
    path = shutil.copytree(trained / "bundle", tmp_path / "bundle") / "configs" / file
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(BoxNetError, match=f"^.*{message}.*$"):
        Model.load(tmp_path / "bundle")

"""``boxnet export``, on bundles of format 1 with random weights."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from monai.bundle import ConfigParser

from boxnet.errors import BoxNetError
from boxnet.imaging import open_image
from boxnet.networks import TiledInferer
from boxnet.networks.weights import write_weights
from boxnet.scripts import Model
from boxnet.scripts.export import export

STORED = Path(__file__).parents[1] / "bundle/stored/format_1"
SIZES = [(1, 3, 64, 64), (2, 3, 50, 131), (1, 3, 7, 9), (3, 3, 1, 1), (1, 3, 272, 33)]
CHANNELS = {"in_channels": 3, "out_channels": 4}
DEFAULT = {"_target_": "boxnet.networks.default_network", "backbone": "convnext", **CHANNELS}
RESIDUAL = {"_target_": "boxnet.networks.ResidualUNet", **CHANNELS}
PAPERS = {"_target_": "boxnet.networks.PaperFCN", **CHANNELS}
SWAPPED = {"_target_": "monai.networks.nets.BasicUNet", "spatial_dims": 2, "features": [4] * 6, **CHANNELS}


def write_bundle(folder, definition, **plan):
    """Returns the bundle's network."""
    config = shutil.copytree(STORED, folder / "configs") / "inference.yaml"
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_bytes()) | {"network_def": definition}))
    if plan:
        config.with_name("plan.json").write_text(json.dumps({"labels": ["a", "é b"], "colours": 3} | plan))
    torch.manual_seed(0)
    network = ConfigParser({"network": definition}).get_parsed_content("network").eval()
    for parameter in network.parameters():
        parameter.data += 0.01 * torch.randn_like(parameter)  # some start at zero
    write_weights(folder / "models/model.pt", network.state_dict())
    return network


def load(path):
    if path.suffix == ".pt2":
        return torch.export.load(path).module()
    session = pytest.importorskip("onnxruntime").InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda image: torch.from_numpy(session.run(["pred"], {"image": image.numpy()})[0])


@pytest.mark.parametrize(("format", "name"), [("torch", "model.pt2"), ("onnx", "model.onnx")])
@pytest.mark.parametrize(
    "definition",
    [DEFAULT, SWAPPED, *(pytest.param(each, marks=pytest.mark.slow) for each in (RESIDUAL, PAPERS))],
    ids=["default", "swapped", "residual", "paper"],
)
def test_the_export_is_one_file_that_agrees_with_the_network_at_any_size(tmp_path, definition, format, name):
    if format == "onnx":
        pytest.importorskip("onnxscript")
    network = write_bundle(tmp_path / "bundle", definition)
    path = export(tmp_path / "bundle", format=format, out=tmp_path / "out" / name)
    assert list(path.parent.iterdir()) == [path]
    assert b"export.py" not in path.read_bytes()  # no stack trace, with its absolute paths
    exported = load(path)
    for size in SIZES:
        image = torch.randn(size)
        with torch.no_grad():
            expected = TiledInferer()(image, network)
            assert expected.std() > 0
            torch.testing.assert_close(exported(image), expected, atol=1e-3, rtol=1e-3)


STRIDES = [[1, 2, 2], [2, 2, 2]]
VOLUMES = {"_target_": "boxnet.networks.volume_unet.VolumeUNet", "strides": STRIDES, **CHANNELS}
PACKAGES = {
    "scaled": (SWAPPED, {"scale": 0.4, "is_colour": True, "spacing": 0.001}),
    "neighbours": (SWAPPED, {"colours": 1, "context": 1, "window": [-100, 200], "zoom": 1.5}),
    "3D": (VOLUMES, {"strides": STRIDES, "is_colour": False, "slice_zoom": 0.5, "spacing": 1, "slice_spacing": 2}),
}


@pytest.mark.parametrize(
    ("format", "name"), [("torch", "model.pt2"), pytest.param("onnx", "model.onnx", marks=pytest.mark.slow)]
)
def test_a_3d_network_is_exported_for_any_size(tmp_path, format, name):
    if format == "onnx":
        pytest.importorskip("onnxscript")
    network = write_bundle(tmp_path / "bundle", VOLUMES, strides=STRIDES)
    exported = load(export(tmp_path / "bundle", format=format, out=tmp_path / name))
    for image in torch.randn(1, 3, 1, 9, 30), torch.randn(2, 3, 11, 16, 5):
        torch.testing.assert_close(exported(image), network(image).detach(), atol=1e-3, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", PACKAGES)
def test_a_bioimageio_package_passes_that_projects_own_test(tmp_path, kind):
    core = pytest.importorskip("bioimageio.core")
    write_bundle(tmp_path / "bundle", PACKAGES[kind][0], **PACKAGES[kind][1])
    summary = core.test_model(export(tmp_path / "bundle", format="bioimageio", out=tmp_path / "model.zip"))
    assert summary.status == "passed", summary.format()


def test_a_bioimageio_package_finds_what_the_model_finds(trained, generated, tmp_path):
    pytest.importorskip("onnxscript")
    with zipfile.ZipFile(export(trained, format="bioimageio", out=tmp_path / "model.zip")) as package:
        description = yaml.safe_load(package.read("rdf.yaml"))
        session = pytest.importorskip("onnxruntime").InferenceSession(package.read("weights.onnx"))
        example, result = (np.load(io.BytesIO(package.read(f"test_{name}.npy"))) for name in ("input", "output"))
    steps = {step["id"]: step["kwargs"] for step in description["inputs"][0]["preprocessing"]}

    def run(pixels):
        low, high = np.percentile(pixels, [steps["scale_range"][f"{end}_percentile"] for end in ("min", "max")])
        scaled = (pixels - low) / (high - low) * steps["scale_linear"]["gain"] + steps["scale_linear"]["offset"]
        return session.run(None, {"image": scaled.clip(**steps["clip"]).astype(np.float32)})[0]

    assert run(example) == pytest.approx(result, abs=1e-3)
    assert description["outputs"][0]["axes"][1]["channel_names"] == ["cell", "core"]
    image = open_image(generated / "images/generated_00.png")
    found, wanted = run(image.read().transpose(0, 3, 1, 2))[0, 0] > 0.5, Model.load(trained).segment(image).ids[0] > 0
    assert (found & wanted).sum() > 0.9 * (found | wanted).sum() > 0


def test_an_existing_file_is_kept(tmp_path):
    write_bundle(tmp_path, SWAPPED)
    (mine := tmp_path / "model.pt2").write_text("mine")
    with pytest.raises(BoxNetError, match="already exists"):
        export(tmp_path, format="torch", out=mine)
    assert mine.read_text() == "mine"


def test_a_network_of_one_size_is_refused_in_one_line(tmp_path):
    write_bundle(tmp_path, {"_target_": "torch.nn.Linear", "in_features": 224, "out_features": 224})
    with pytest.raises(BoxNetError, match=r"^.*Linear cannot be exported for any size.*$"):
        export(tmp_path, format="torch", out=tmp_path / "model.pt2")
    assert not (tmp_path / "model.pt2").exists()


@pytest.mark.parametrize(
    ("format", "message"), [("jit", "choose from"), ("torch", "end in .pt2"), ("bioimageio", "in .zip")]
)
def test_a_wrong_format_or_name_is_refused(tmp_path, format, message):
    with pytest.raises(BoxNetError, match=message):
        export(tmp_path, format=format, out=tmp_path / "model.pt")

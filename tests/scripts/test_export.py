"""``boxnet export``, on bundles of format 1 with random weights."""

import shutil
from pathlib import Path

import pytest
import torch
import yaml
from monai.bundle import ConfigParser

from boxnet.errors import BoxNetError
from boxnet.networks import TiledInferer
from boxnet.networks.weights import write_weights
from boxnet.scripts.export import export

STORED = Path(__file__).parents[1] / "bundle/stored/format_1"
SIZES = [(1, 3, 64, 64), (2, 3, 50, 131), (1, 3, 7, 9), (3, 3, 1, 1), (1, 3, 272, 33)]
CHANNELS = {"in_channels": 3, "out_channels": 4}
DEFAULT = {"_target_": "boxnet.networks.ResidualUNet", **CHANNELS}
PAPERS = {"_target_": "boxnet.networks.PaperFCN", **CHANNELS}
SWAPPED = {"_target_": "monai.networks.nets.BasicUNet", "spatial_dims": 2, "features": [4] * 6, **CHANNELS}


def write_bundle(folder, definition):
    """Returns the bundle's network."""
    config = shutil.copytree(STORED, folder / "configs") / "inference.yaml"
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_bytes()) | {"network_def": definition}))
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
    "definition", [DEFAULT, SWAPPED, pytest.param(PAPERS, marks=pytest.mark.slow)], ids=["default", "swapped", "paper"]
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


@pytest.mark.parametrize(("format", "message"), [("jit", "choose onnx or torch"), ("torch", "end in .pt2")])
def test_a_wrong_format_or_name_is_refused(tmp_path, format, message):
    with pytest.raises(BoxNetError, match=message):
        export(tmp_path, format=format, out=tmp_path / "model.pt")

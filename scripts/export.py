"""``boxnet export``: a trained network as one file that runs without BoxNet."""

import io
import logging
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.export import Dim, ExportedProgram
from torch.fx.experimental import _config as tracing

from boxnet.configs import parse, resolve
from boxnet.datasets.plan import Plan
from boxnet.errors import BoxNetError
from boxnet.files import atomic
from boxnet.imaging.extras import require
from boxnet.inference.model import find_bundle
from boxnet.networks.inference import on_grid
from boxnet.networks.weights import load_weights
from boxnet.scripts import bioimageio

FORMATS = ("onnx", "torch", "bioimageio")
_AXES = "slices", "rows", "columns"
# Sizes along the batch and those axes. One is traced, and the export must then agree with the network on the others.
_TRACED, _CHECKED = (2, 21, 150, 200), [(1, 16, 64, 64), (3, 2, 7, 97), (1, 5, 161, 32)]
_SUFFIXES = {"torch": ("PyTorch loads exported networks", ".pt2"), "bioimageio": ("bioimage.io loads packages", ".zip")}


def export(run: str | Path, *, format: str, out: str | Path) -> Path:
    """Write the network of a RUN or bundle, for any batch and image size. Its configs are code: trust them first.

    Args:
        format: "torch", for ``torch.export.load``; "onnx"; or "bioimageio", a package that takes images as they are.
        out: a file that does not exist yet.
    """
    out = Path(out)
    if format not in FORMATS:
        raise BoxNetError(f"format {format!r}: choose from {', '.join(FORMATS)}")
    if format in _SUFFIXES and out.suffix != _SUFFIXES[format][1]:
        raise BoxNetError(f"{out}: {' from names that end in '.join(_SUFFIXES[format])}")
    if format != "torch":
        require("onnxscript", "onnx", "ONNX")
    if out.exists(follow_symlinks=False):
        raise BoxNetError(f"{out}: already exists; remove it, or choose another name")
    bundle = find_bundle(run)
    config = parse([bundle / "configs/inference.yaml"], {"bundle_root": bundle, "device": "cpu"})
    plan = Plan.load(bundle / "configs/plan.json")
    network = load_weights(resolve(config, "network_def"), bundle / "models/model.pt")
    try:
        content = _exported(format, _AnySize(network).eval(), plan)
    except Exception as error:  # a config may name any network, and the tracers raise many kinds
        cause = str(error).strip().partition("\n")[0]
        raise BoxNetError(f"{bundle}: {type(network).__name__} cannot be exported for any size ({cause})") from None
    with atomic(out) as partial:
        partial.write_bytes(content)
    return out


class _AnySize(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        # Given channels that lie last in memory, the tracer would rule out a batch of one, and small images.
        for convolution in (each for each in network.modules() if isinstance(each, nn.Conv2d)):
            convolution.register_forward_pre_hook(
                lambda _, given: given[0].clone(memory_format=torch.contiguous_format)
            )

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.network(on_grid(image, self.network))[..., *map(slice, image.shape[2:])]


def _exported(format: str, network: nn.Module, plan: Plan) -> bytes:
    if format == "bioimageio":
        model = bioimageio.Probabilities(network, plan).eval()
        graph = _as_onnx(_trace(model, plan.colours, len(model.axes)), len(model.axes))
        opset = next(each.version for each in graph.opset_import if not each.domain)
        return bioimageio.package(model, graph.SerializeToString(), opset)
    program = _trace(network, plan.in_channels, plan.spatial_dims)
    if format == "onnx":
        return _as_onnx(program, plan.spatial_dims).SerializeToString()
    torch.export.save(program, buffer := io.BytesIO())
    return buffer.getvalue()


def _free_axes(dimensions: int) -> dict[int, str]:
    return {0: "batch"} | dict(enumerate(_AXES[-dimensions:], 2))


@torch.no_grad()
def _trace(network: nn.Module, channels: int, dimensions: int) -> ExportedProgram:
    example, *others = (torch.randn(batch, channels, *size[-dimensions:]) for batch, *size in (_TRACED, *_CHECKED))
    free = dict.fromkeys(_free_axes(dimensions), Dim.DYNAMIC)
    # Left alone, the tracer holds on to accidents of the example, such as that it needed padding.
    with tracing.patch(backed_size_oblivious=True):  # type: ignore[attr-defined]
        program = torch.export.export(network, (example,), dynamic_shapes=[free])
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it holds the user's absolute paths
    exported = program.module()
    for image in others:
        torch.testing.assert_close(exported(image), network(image), atol=1e-3, rtol=1e-3)
    return program


def _as_onnx(program: ExportedProgram, dimensions: int) -> Any:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it would warn that torchvision is missing
    converted = torch.onnx.export(
        program, input_names=["image"], output_names=["pred"], dynamic_shapes=[_free_axes(dimensions)], verbose=False
    )
    assert converted is not None
    return converted.model_proto

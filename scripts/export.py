"""``boxnet export``: a trained network as one file that runs without BoxNet."""

import io
import logging
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import nn
from torch.export import Dim, ExportedProgram
from torch.fx.experimental import _config as tracing

from boxnet.configs import parse, resolve
from boxnet.datasets.plan import Plan
from boxnet.errors import BoxNetError
from boxnet.files import atomic
from boxnet.inference.model import find_bundle
from boxnet.networks.inference import on_grid
from boxnet.networks.weights import load_weights

_AXES = {0: "batch", 2: "rows", 3: "columns"}
# Sizes along those axes. One is traced, and the export must then agree with the network on the others.
_TRACED, _CHECKED = (2, 150, 200), [(1, 64, 64), (3, 7, 97), (1, 161, 32)]


def export(run: str | Path, *, format: str, out: str | Path) -> Path:
    """Write the network of a RUN or bundle, for any batch and image size. Its configs are code: trust them first.

    Args:
        format: "torch", for ``torch.export.load``, or "onnx".
        out: a file that does not exist yet.
    """
    out = Path(out)
    if format not in _WRITERS:
        raise BoxNetError(f"format {format!r}: choose {' or '.join(_WRITERS)}")
    if format == "torch" and out.suffix != ".pt2":
        raise BoxNetError(f"{out}: PyTorch loads exported networks from names that end in .pt2")
    if format == "onnx" and not find_spec("onnxscript"):
        raise BoxNetError('ONNX needs an extra. In BoxNet\'s source folder, run: pip install ".[onnx]"')
    if out.exists(follow_symlinks=False):
        raise BoxNetError(f"{out}: already exists; remove it, or choose another name")
    bundle = find_bundle(run)
    config = parse([bundle / "configs/inference.yaml"], {"bundle_root": bundle, "device": "cpu"})
    channels = Plan.load(bundle / "configs/plan.json").in_channels
    network = load_weights(resolve(config, "network_def"), bundle / "models/model.pt")
    try:
        content = _WRITERS[format](_trace(_AnySize(network).eval(), channels))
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

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.network(on_grid(image, self.network))[:, :, : image.shape[2], : image.shape[3]]


@torch.no_grad()
def _trace(network: nn.Module, channels: int) -> ExportedProgram:
    example, *others = (torch.randn(batch, channels, *size) for batch, *size in (_TRACED, *_CHECKED))
    # Left alone, the tracer holds on to accidents of the example, such as that it needed padding.
    with tracing.patch(backed_size_oblivious=True):  # type: ignore[attr-defined]
        program = torch.export.export(network, (example,), dynamic_shapes=[dict.fromkeys(_AXES, Dim.DYNAMIC)])
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it holds the user's absolute paths
    exported = program.module()
    for image in others:
        torch.testing.assert_close(exported(image), network(image), atol=1e-3, rtol=1e-3)
    return program


def _as_torch(program: ExportedProgram) -> bytes:
    torch.export.save(program, buffer := io.BytesIO())
    return buffer.getvalue()


def _as_onnx(program: ExportedProgram) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it would warn that torchvision is missing
    converted = torch.onnx.export(
        program, input_names=["image"], output_names=["pred"], dynamic_shapes=[_AXES], verbose=False
    )
    assert converted is not None
    return converted.model_proto.SerializeToString()


_WRITERS: dict[str, Callable[[ExportedProgram], bytes]] = {"onnx": _as_onnx, "torch": _as_torch}

"""A model as a bioimage.io package, which ilastik, deepImageJ and QuPath open."""

import hashlib
import io
import re
import zipfile
from fractions import Fraction
from typing import Any

import numpy as np
import torch
import yaml
from torch import nn
from torch.nn import functional

from boxnet import __version__
from boxnet.channels import Prediction, layer_channels
from boxnet.datasets.levels import TAIL
from boxnet.datasets.plan import Plan

FORMAT_VERSION = "0.5.7"
_GAIN, _OFFSET, _LIMITS = 4.0, -2.0, (-3.0, 4.0)  # as in ScaleLevels


class Probabilities(nn.Module):
    """From an image at the training images' resolution, with its levels scaled, to probabilities of the same size.

    Attributes:
        axes: of space. A 2D network that sees neighbouring slices takes a volume.
    """

    def __init__(self, network: nn.Module, plan: Plan) -> None:
        super().__init__()
        self.network, self.plan = network, plan
        self.axes = "zyx" if plan.spatial_dims == 3 or plan.context else "yx"

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        if len(self.axes) == self.plan.spatial_dims:
            return self._resized(image)
        context, depth = self.plan.context, image.shape[2]
        padded = functional.pad(image, (0, 0, 0, 0, context, context), mode="replicate")
        planes = torch.cat([padded[:, :, first : first + depth] for first in range(2 * context + 1)], 1)
        return self._resized(planes.transpose(1, 2).flatten(0, 1)).unflatten(0, (-1, depth)).transpose(1, 2)

    def _resized(self, image: torch.Tensor) -> torch.Tensor:
        plan, size = self.plan, image.shape[2:]
        factors = [plan.slice_zoom, *[plan.scale * plan.zoom] * 2][-len(size) :]
        ratios = (Fraction(factor).limit_denominator(100).as_integer_ratio() for factor in factors)
        seen = [(side * up + down - 1) // down for side, (up, down) in zip(size, ratios, strict=True)]
        mode = "bilinear" if len(size) == 2 else "trilinear"
        shown = functional.interpolate(image, seen, mode=mode, antialias=len(size) == 2 and factors[0] < 1)
        logits = functional.interpolate(self.network(shown), size, mode=mode).transpose(0, 1)
        layers = (Prediction.of(logits[own]) for own in layer_channels(plan.layers))
        parts = [(each.classes.softmax(0) * each.object.sigmoid(), each.core.sigmoid()[None]) for each in layers]
        return torch.cat([part for pair in parts for part in pair]).transpose(0, 1)


def package(model: Probabilities, weights: bytes, opset: int) -> bytes:
    """The zip file, given the model as ONNX. Its test image is generated, so that it holds none of the user's."""
    plan, example = model.plan, _example(model)
    with torch.no_grad():
        result = model(torch.from_numpy(_scaled(example, plan))).numpy()
    files = {"weights.onnx": weights, "test_input.npy": _saved(example), "test_output.npy": _saved(result)}
    files["README.md"] = _readme(plan).encode()

    def source(name: str) -> dict[str, str]:
        return {"source": name, "sha256": hashlib.sha256(files[name]).hexdigest()}

    colours = plan.channel_names or (["red", "green", "blue"] if plan.is_colour else [""] * plan.colours)
    outputs = [name for layer in plan.layers for name in (*(plan.labels[k - 1] for k in layer), "core")]
    description = {
        "type": "model",
        "format_version": FORMAT_VERSION,
        "name": "BoxNet segmentation",
        "description": f"Segments {', '.join(filter(None, plan.labels))}"[:1000],
        "documentation": "README.md",
        "tags": ["boxnet", "unet", "instance-segmentation", f"{len(model.axes)}d"],
        "inputs": [
            {
                "id": "image",
                "axes": _axes(model, colours, is_input=True),
                "test_tensor": source("test_input.npy"),
                "preprocessing": _preprocessing(model),
            }
        ],
        "outputs": [
            {
                "id": "pred",
                "axes": _axes(model, outputs, is_input=False),
                "test_tensor": source("test_output.npy"),
                "data": {"type": "float32", "range": [0.0, 1.0]},
            }
        ],
        "weights": {"onnx": source("weights.onnx") | {"opset_version": opset}},
    }
    files["rdf.yaml"] = yaml.safe_dump(description, sort_keys=False, allow_unicode=True).encode()
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def _axes(model: Probabilities, channels: list[str], *, is_input: bool) -> list[dict[str, Any]]:
    names = [re.sub(r"\W", "_", name, flags=re.ASCII) or "channel" for name in channels]
    if len(set(names)) < len(names) or not all(name[0].isalpha() for name in names):
        names = [f"c{number}_{name}" for number, name in enumerate(names, 1)]
    axes: list[dict[str, Any]] = [{"type": "batch"}, {"type": "channel", "channel_names": names}]
    for name in model.axes:
        length = model.plan.slice_spacing if name == "z" else model.plan.spacing
        size = {"min": 8 if name == "z" else 64, "step": 1} if is_input else {"tensor_id": "image", "axis_id": name}
        unit = {"scale": length, "unit": "millimeter"} if length else {}
        axes.append({"type": "space", "id": name, "size": size, **unit})
    return axes


def _is_scaled_together(plan: Plan) -> bool:
    return plan.colours == 3 and plan.is_colour is not False


def _preprocessing(model: Probabilities) -> list[dict[str, Any]]:
    """``_scaled``, in the format's own steps."""
    steps: dict[str, dict[str, Any]] = {"ensure_dtype": {"dtype": "float32"}}
    if window := model.plan.window:
        gain = _GAIN / (window[1] - window[0])
        steps["scale_linear"] = {"gain": gain, "offset": _OFFSET - gain * window[0]}
    else:
        axes = ["channel"] * _is_scaled_together(model.plan) + list(model.axes)
        percentiles = {"min_percentile": 100 * TAIL, "max_percentile": 100 - 100 * TAIL}
        steps["scale_range"] = {"axes": axes, **percentiles}
        steps["scale_linear"] = {"gain": _GAIN, "offset": _OFFSET}
    steps["clip"] = dict(zip(("min", "max"), _LIMITS, strict=True))
    return [{"id": name, "kwargs": arguments} for name, arguments in steps.items()]


def _scaled(image: np.ndarray, plan: Plan) -> np.ndarray:
    axes = tuple(range(1 if _is_scaled_together(plan) else 2, image.ndim))
    low, high = plan.window or np.quantile(image, [TAIL, 1 - TAIL], axes, keepdims=True)
    return ((image - low) / (high - low) * _GAIN + _OFFSET).clip(*_LIMITS).astype(np.float32)


def _example(model: Probabilities) -> np.ndarray:
    """Smooth blobs, within the range of values that the model expects."""
    plan, size = model.plan, (16, 96, 128)[-len(model.axes) :]
    coarse = np.random.default_rng(0).random((1, plan.colours, *(side // 8 for side in size)), np.float32)
    smooth = functional.interpolate(torch.from_numpy(coarse), size, mode="bilinear" if len(size) == 2 else "trilinear")
    low, high = plan.window or (0, 255)
    return (low + (high - low) * smooth).numpy()


def _saved(array: np.ndarray) -> bytes:
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def _readme(plan: Plan) -> str:
    resolution = f"{plan.spacing:g} mm a pixel" if plan.spacing else "the magnification of the training images"
    turned = f" Turn volumes so that x, y and z run towards {plan.orientation}." * bool(plan.orientation)
    return f"""# BoxNet segmentation

Trained with BoxNet {__version__}. Give it images at {resolution}.{turned}

The output holds the probability of each class, and then of an object's core. Where classes lie within others, each
layer has its own classes and core. For separate objects, threshold the sum of a layer's classes at 0.5, and run a
watershed from the cores. `boxnet predict` does that, and also copes with blank fields and saturated spots.

# Validation

The test image is generated, and shows only that the package runs. For accuracy, see `report.html` of the training run.
"""

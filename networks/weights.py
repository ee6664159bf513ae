"""Reading and writing weights, without running any code that a file may hold."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from boxnet.errors import BoxNetError
from boxnet.files import atomic
from boxnet.networks.convnext import ConvNeXt
from boxnet.networks.unet import Encoder

DEFAULT_ENCODER = "timm/convnext_atto.d2_in1k"  # Apache-2.0


def read_weights(path: Path) -> dict[str, Any]:
    """The tensors in a safetensors or PyTorch file, on the CPU."""
    from safetensors.torch import load_file

    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        if _passes_checksums(path):
            return dict(torch.load(path, map_location="cpu", weights_only=True))
    except OSError as error:
        raise BoxNetError(f"{path}: cannot be read ({error.strerror or error})") from None
    except Exception:  # the unpickler raises many kinds
        raise BoxNetError(f"{path}: is cut short, or holds something other than plain weights") from None
    raise BoxNetError(f"{path}: is damaged; restore it from a copy, or delete it and run `boxnet fit` again")


def _passes_checksums(path: Path) -> bool:
    """PyTorch stores a checksum of each tensor, but loads a flipped bit without a word."""
    if not zipfile.is_zipfile(path):
        return True
    with zipfile.ZipFile(path) as archive:
        return archive.testzip() is None


def write_weights(path: Path, state: dict[str, Any]) -> None:
    """Write tensors atomically. Through memory, a full disk is an ``OSError`` and equal weights equal bytes."""
    torch.save(state, buffer := io.BytesIO())
    with atomic(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def load_weights(network: nn.Module, path: Path) -> nn.Module:
    """Fill ``network`` from a file that must fit it exactly."""
    try:
        network.load_state_dict(read_weights(path))
    except RuntimeError:
        raise BoxNetError(f"{path}: these weights do not fit the network that the config defines") from None
    return network


def transfer_weights(network: nn.Module, path: Path, channels: Sequence[int | None], count: int) -> None:
    """Fill ``network`` from a file of the same network with other output channels.

    Args:
        channels: for each output channel, the file's; or None for a new one, whose weights become zero.
        count: of the file's output channels.
    """
    weights, layer = read_weights(path), [name for name, _ in network.named_parameters()][-1].rpartition(".")[0]
    try:
        for name in (name for name in (f"{layer}.weight", f"{layer}.bias") if name in weights):
            stored = weights[name].unflatten(0, (count, -1))
            weights[name] = torch.cat([0 * stored[0] if n is None else stored[n] for n in channels])
        network.load_state_dict(weights)
    except RuntimeError:
        raise BoxNetError(f"{path}: is of another network; give the --recipe or --config that trained it") from None


def load_encoder(network: nn.Module, source: str | Path, *, colours: int) -> None:
    """Start a network's encoder from pretrained weights: a file, or the name of a model on the Hugging Face hub.

    ``colours`` is the number of channels of one slice. The input may hold several slices.
    """
    encoder = getattr(network, "encoder", None)
    if not isinstance(encoder, Encoder | ConvNeXt):
        raise BoxNetError(f"{type(network).__name__} takes no pretrained encoder; set the encoder to none")
    weights, own = read_weights(locate(str(source))), encoder.state_dict()
    first = next(iter(own))
    try:
        stem, slices = weights[first], own[first].shape[1] // colours
        if colours != 3:
            stem = stem.sum(1, keepdim=True).repeat(1, colours, 1, 1) / colours
        share = torch.exp(-2 * (torch.arange(slices) - slices // 2).abs())  # mostly the middle slice, to begin with
        weights[first] = torch.cat([stem * part for part in share / share.sum()], 1)
        # timm stores a ConvNeXt's linear layers as convolutions, and old files do not count a normalisation's batches.
        counters = {name: value for name, value in own.items() if name.endswith("num_batches_tracked")}
        encoder.load_state_dict({name: (counters | weights)[name].reshape(own[name].shape) for name in own})
    except KeyError, RuntimeError:
        raise BoxNetError(f"encoder {source}: is not a ResNet-18 or a ConvNeXt-Atto with timm's layer names") from None


def locate(source: str) -> Path:
    """The file of an encoder, which is fetched if it is a name on the hub."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if Path(source).is_file():
        return Path(source)
    if Path(source).suffix in (".safetensors", ".pt", ".pth", ".bin"):
        raise BoxNetError(f"encoder {source}: no such file")
    try:
        cached = try_to_load_from_cache(source, "model.safetensors")
        return Path(cached if isinstance(cached, str) else hf_hub_download(source, "model.safetensors"))
    except Exception as error:  # the hub's client passes on those of its HTTP library, which differs by release
        raise BoxNetError(
            f"encoder {source}: could not be fetched from the Hugging Face hub ({type(error).__name__}). "
            "Give --encoder FILE with its model.safetensors, or --encoder none to train without it"
        ) from None

"""Choosing a device, and using it in the way that is both right and fastest on it."""

import os
import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch

from boxnet.errors import BoxNetError

_MPS_LOCK = threading.RLock()


def pick_device(name: str | torch.device = "auto") -> torch.device:
    """The device called ``name``; for "auto", this process's CUDA device, or else Apple's MPS, or else the CPU."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    try:
        device = torch.device(next(kind for kind in present if present[kind]) if name == "auto" else name)
    except RuntimeError, TypeError:
        raise BoxNetError(f"device {name!r}: choose auto, cpu, mps, cuda or cuda:N") from None
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    if not present.get(device.type) or (device.type == "cuda" and device.index >= torch.cuda.device_count()):
        raise BoxNetError(f"device {name!r}: this machine has none that PyTorch can use; try --device auto")
    return device


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Where it is only emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    native = torch.cpu._is_avx512_bf16_supported() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return device.type == "cpu" and native


def fast_numbers(device: torch.device) -> torch.autocast:
    """A context in which networks run in bfloat16, if that is faster."""
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", torch.bfloat16, enabled=has_bfloat16(device))


def layout(device: torch.device, axes: int = 4) -> torch.memory_format:
    """Channels last, which convolutions like; but on MPS, BatchNorm goes wrong with it (pytorch#175189, #174345)."""
    formats = {} if device.type == "mps" else {4: torch.channels_last, 5: torch.channels_last_3d}
    return formats.get(axes, torch.contiguous_format)


def place(network: torch.nn.Module, device: torch.device) -> torch.nn.Module:
    """Move a network to ``device``, in that device's layout."""
    axes = {parameter.ndim for parameter in network.parameters()} & {4, 5}
    kind = layout(device, *axes) if len(axes) == 1 else torch.preserve_format
    return network.to(device, memory_format=kind)  # type: ignore[call-overload]


def send(batch: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy a batch from the CPU to ``device``."""
    if device.type == "mps":  # a copy that does not block may read its source after it is freed (pytorch#189690)
        return batch.to(device, memory_format=layout(device))
    return batch.to(device, non_blocking=True)


def one_thread_at_a_time(device: torch.device) -> AbstractContextManager:
    """A context for all work on ``device``. MPS aborts the process if two threads use it at once (pytorch#197805)."""
    return _MPS_LOCK if device.type == "mps" else nullcontext()

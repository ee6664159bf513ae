"""Joining the processes that ``torchrun`` starts."""

import os
from datetime import timedelta

import torch

from boxnet.errors import BoxNetError
from boxnet.networks.devices import pick_device
from boxnet.parallel import cores


def join_processes(device: str | torch.device = "auto") -> None:
    """Join the process group that ``torchrun`` set up, unless that has been done. Trained bundles name this."""
    if "RANK" not in os.environ:
        raise BoxNetError("multi_gpu.yaml is for runs that torchrun starts")
    if torch.distributed.is_initialized():
        return
    device = pick_device(device)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    torch.set_num_threads(cores())
    torch.distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=12))

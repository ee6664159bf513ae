"""What is asked of CUDA and MPS. Tensors that are sent there stay on the CPU."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import torch
from torch import nn

from boxnet.networks import Runner, Trainer, jitter
from boxnet.networks.devices import layout
from boxnet.scripts import join_processes

MPS = torch.device("mps")


@pytest.fixture
def copies(monkeypatch):
    """Stands in for MPS, and lists the options of each copy to it."""
    made, to = [], torch.Tensor.to

    def pretend(tensor, *args, **options):
        if not args or args[0] != MPS:
            return to(tensor, *args, **options)
        made.append(options)
        return to(tensor, "cpu", *args[1:], **options, copy=True)

    monkeypatch.setattr("boxnet.networks.trainer.pick_device", torch.device)
    monkeypatch.setattr(torch.Tensor, "to", pretend)
    return made


@pytest.mark.parametrize("channels", [1, 3])
def test_on_mps_batchnorm_never_sees_channels_last_and_copies_block(copies, channels):
    network, strides = nn.Sequential(nn.Conv2d(channels, 4, 3, padding=1), nn.BatchNorm2d(4)), []
    network[1].register_forward_pre_hook(lambda _, inputs: strides.append(inputs[0].stride()))
    pixels = torch.rand(2, 5, 6, channels)
    trainer = Trainer(
        device=MPS,
        dataset=[(pixels.movedim(-1, 1), torch.rand(2, 4, 5, 6))],
        network=network,
        optimizer=torch.optim.SGD(network.parameters()),
        loss_function=nn.MSELoss(),
        schedule=lambda done: 1,
    )
    trainer.reset(1)
    trainer.run()
    Runner(network, MPS)(pixels.numpy())
    assert strides == [(120, 30, 6, 1)] * 2
    assert copies and not any(options.get("non_blocking") for options in copies)


def test_on_mps_jitter_keeps_channels_first(monkeypatch):
    monkeypatch.setattr("boxnet.networks.augment.layout", lambda _, axes: layout(MPS, axes))
    assert jitter(torch.rand(2, 3, 8, 8), colours=3).is_contiguous()


def test_threads_take_turns_on_mps_even_with_a_network_each(copies):
    meeting, met = threading.Barrier(2), []

    def try_to_meet(*_):
        with suppress(threading.BrokenBarrierError):
            met.append(meeting.wait(0.3))

    network = nn.Identity()
    network.register_forward_hook(try_to_meet)
    runners, batch = [Runner(network, MPS), Runner(network, MPS)], np.ones((1, 2, 2, 1), np.float32)
    with ThreadPoolExecutor(2) as pool:
        assert len(list(pool.map(lambda runner: runner(batch), runners))) == 2
    assert not met


UNGUARDED_SCRIPT = """
import multiprocessing, threading
import torch
from boxnet.networks import Trainer, trainer

print("started")
multiprocessing.set_start_method("spawn", force=True)
trainer.pick_device, trainer.place = torch.device, lambda network, device: network
trainer.fast_numbers = lambda device: torch.enable_grad()
torch.Tensor.to = torch.Tensor.pin_memory = lambda tensor, *args, **options: tensor
torch.cuda.set_device = lambda device: None

class Numbered:
    def __getitem__(self, number):
        ahead = threading.current_thread() is not threading.main_thread()
        return torch.ones(1), torch.tensor([number, ahead])

network = torch.nn.Linear(1, 1)
trainer = Trainer(
    device="cuda:0", dataset=Numbered(), network=network, schedule=lambda done: 1,
    optimizer=torch.optim.SGD(network.parameters()),
    loss_function=lambda logits, target: print(*target.tolist()) or logits.sum(),
)
trainer.reset(7)
trainer.run()
"""


@pytest.mark.slow
def test_with_cuda_batches_are_made_ahead_in_order_and_the_users_script_runs_once(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    command, environment = [sys.executable, "script.py"], os.environ | {"OMP_NUM_THREADS": "3"}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
    assert result.stdout.splitlines() == ["started", *(f"{number} 1" for number in range(7))], result.stderr[-2000:]


def test_under_torchrun_pytorch_gets_its_share_of_the_cores(monkeypatch):
    threads = []
    for name, value in {"RANK": "0", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)
    monkeypatch.setattr(torch, "set_num_threads", threads.append)
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda *args, **options: None)
    join_processes("cpu")
    assert threads == [8]

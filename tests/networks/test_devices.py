import numpy as np
import pytest
import torch
from torch import nn

from boxnet.errors import BoxNetError
from boxnet.networks import Runner, pick_device
from boxnet.networks.devices import fast_numbers, has_bfloat16
from boxnet.training import default_steps

CPU = torch.device("cpu")


@pytest.fixture
def machine(monkeypatch):
    def pretend(gpus=0, mps=False, bfloat16=False):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: bfloat16)
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
        monkeypatch.setenv("LOCAL_RANK", "1")
        has_bfloat16.cache_clear()

    yield pretend
    has_bfloat16.cache_clear()


@pytest.mark.parametrize(("gpus", "mps", "chosen"), [(2, True, "cuda:1"), (0, True, "mps"), (0, False, "cpu")])
def test_the_best_device_is_chosen_and_each_process_has_its_own_gpu(machine, gpus, mps, chosen):
    machine(gpus, mps)
    assert pick_device() == torch.device(chosen)
    assert pick_device("cpu") == CPU


@pytest.mark.parametrize("name", ["gpu", "cuda:2", "mps", "meta", None])
def test_a_device_that_is_not_there_is_one_line(machine, name):
    machine(gpus=2)
    with pytest.raises(BoxNetError, match=f"^device {name!r}: [^\n]*$"):
        pick_device(name)


@pytest.mark.parametrize(("native", "dtype"), [(False, torch.float32), (True, torch.bfloat16)])
def test_bfloat16_is_used_only_where_the_processor_has_it(machine, native, dtype):
    machine(bfloat16=native)
    network, seen = nn.Conv2d(1, 1, 1), []
    network.register_forward_hook(lambda _, inputs, output: seen.append(output.dtype))
    with fast_numbers(CPU):
        network(torch.ones(1, 1, 2, 2))
    assert Runner(network, CPU)(np.ones((1, 2, 2, 1), np.float32)).dtype == np.float32
    assert seen == [dtype, dtype]
    assert not has_bfloat16(torch.device("mps"))


@pytest.mark.parametrize(("hardware", "steps"), [({}, 2400), ({"bfloat16": True}, 3600), ({"mps": True}, 3600)])
def test_only_a_processor_with_no_bfloat16_trains_for_fewer_steps(machine, hardware, steps):
    machine(**hardware)
    assert default_steps() == steps

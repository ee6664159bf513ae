import time

import pytest
import torch

from boxnet.parallel import cores, in_threads


def test_threads_keep_the_order_run_only_a_little_ahead_and_give_torch_its_own_back(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    begun, threads = [], torch.get_num_threads()

    def work(number):
        begun.append(number)
        time.sleep(0.002 * (number % 3))
        return number

    for expected, number in enumerate(in_threads(work, range(20))):
        assert number == expected and max(begun) <= number + 3
    assert len(begun) == 20 and torch.get_num_threads() == threads


@pytest.mark.parametrize(
    ("processes", "asked", "expected"),
    [("", "", 16), ("", "1", 1), ("", "many", 16), ("1", "1", 1), ("4", "1", 4), ("4", "2", 2), ("32", "1", 1)],
)
def test_torchruns_processes_share_out_the_cores(monkeypatch, processes, asked, expected):
    monkeypatch.setattr("os.process_cpu_count", lambda: 16)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", processes)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert cores() == expected

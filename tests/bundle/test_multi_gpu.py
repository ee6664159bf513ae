"""torchrun, with two CPU processes on loopback."""

import os
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from boxnet.configs import CONFIGS
from boxnet.imaging import open_image
from boxnet.scripts import Model

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")]

# Each process notes every file that it completes, every batch, and each network's final weights.
SPY = """
import hashlib, os, sys
from boxnet.networks import Trainer

log = open(f"rank{os.environ['RANK']}.log", "w", buffering=1)
sys.addaudithook(lambda event, args: event == "os.rename" and print("file", args[1], file=log))
run, step = Trainer.run, Trainer._iteration

def note(kind, tensors):
    print(kind, hashlib.sha256(b"".join(each.numpy().tobytes() for each in tensors)).hexdigest(), file=log)

Trainer.run = lambda self: (run(self), note("weights", self.network.state_dict().values()))
Trainer._iteration = lambda self, engine, batch: (note("batch", batch), step(self, engine, batch))[1]
"""


def torchrun(folder, config, settings):
    """For each rank, what it noted of each kind."""
    (folder / "spy.py").write_text(SPY)
    (folder / "spy.yaml").write_text("+imports: [$import spy]")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"-m torch.distributed.run --nproc_per_node 2 --master_addr 127.0.0.1 --master_port {port} -m monai.bundle"
    files = [str(config), str(config.with_name("multi_gpu.yaml")), "spy.yaml"]
    options = [f"--{key}={value}" for key, value in (settings | {"config_file": files}).items()]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, *launch.split(), "run", *options]
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr[-4000:]
    logs = [[line.split(" ", 1) for line in (folder / f"rank{n}.log").read_text().splitlines()] for n in (0, 1)]
    return [{kind: [text for k, text in log if k == kind] for kind in ("file", "batch", "weights")} for log in logs]


def assert_masks_are_shared_out_and_written_once(ranks, out):
    files = [[Path(name) for name in rank["file"] if Path(name).is_relative_to(out)] for rank in ranks]
    assert [sum(path.parent == out / "masks" for path in own) for own in files] == [3, 3]
    assert not set(files[0]) & set(files[1])
    rewritten = {path.name for path, count in Counter(files[0] + files[1]).items() if count > 1}
    assert rewritten <= {"progress.json", "stamp.json", "report.html", "report.json", "review.json"}  # stage by stage
    assert len({row.split(",")[0] for row in (out / "objects.csv").read_text().splitlines()[1:]}) == 6


def test_training_and_refinement(tmp_path, training):
    first, second = ranks = torchrun(tmp_path, CONFIGS / "all.yaml", training | {"steps": 7})
    assert len(first["weights"]) == 3 and first["weights"] == second["weights"]
    assert len(first["batch"]) == len(second["batch"]) and not set(first["batch"]) & set(second["batch"])
    assert_masks_are_shared_out_and_written_once(ranks, tmp_path / "run")
    assert Model.load(tmp_path / "run").labels == ["cell"]


def test_prediction(tmp_path, trained, generated, predicted):
    places = {"bundle_root": trained / "bundle", "dataset_dir": generated / "images", "output_dir": tmp_path / "out"}
    ranks = torchrun(tmp_path, trained / "bundle/configs/inference.yaml", places | {"device": "cpu"})
    assert_masks_are_shared_out_and_written_once(ranks, tmp_path / "out")
    for path in (predicted / "classes").iterdir():  # another number of threads may change the last bit of a logit
        shared, alone = (open_image(each).read() for each in (tmp_path / "out/classes" / path.name, path))
        assert (shared == alone).mean() > 0.995

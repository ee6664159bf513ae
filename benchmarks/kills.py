"""Kill ``fit``, ``label`` and ``predict`` at random moments, run each again, and compare with an unbroken run.

    python benchmarks/kills.py [--kills 20] [--steps 70] [--seed 0]

Each command is forked from this process once the libraries are loaded, so that the kills (SIGKILL) fall in the work and
not in the imports. Checkpoints are written at every chance. It runs on the CPU, on generated images, and needs Linux.
"""

import argparse
import hashlib
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from boxnet.graphsearch.medial import load_itk
from boxnet.scripts import (
    cli,
    stages,  # noqa: F401 - loaded once, for every fork
)
from boxnet.scripts.demo import write_generated
from boxnet.training import resuming

UNCOMPARED = ("work", "report.html")  # what a run needs only to go on, and a page that states its time


def fork(work: Callable[[], Any], seconds: float | None = None) -> bool:
    """Do ``work`` in another process, and return whether it finished before it was killed after ``seconds``."""
    process = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(work()))
    process.start()
    process.join(seconds)
    process.kill()
    process.join()
    if process.exitcode not in (0, -9):
        sys.exit(f"a command failed with status {process.exitcode}")
    return process.exitcode == 0


def boxnet(line: str, out: str, seconds: float | None = None) -> bool:
    """``fork``, for one command."""
    return fork(lambda: cli.main([*line.split(), "--device", "cpu", "--out", out]), seconds)


def contents(folder: str) -> dict[Path, bytes]:
    """A digest of each result. A half-written file that is left anywhere counts as one."""
    names = [path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file()]
    compared = [name for name in names if name.parts[0] not in UNCOMPARED or name.name.startswith(".partial")]
    return {name: hashlib.sha256((folder / name).read_bytes()).digest() for name in compared}


def survivals(kills: int, steps: int, chance: random.Random) -> int:
    """How many reruns end with the unbroken result. It works in the current folder."""
    fork(lambda: write_generated(Path(), 6, seed=1, shape=(96, 128)))
    Path("small.yaml").write_text("patch: 48\nbatch: 2\n")
    small = f"images clicks --steps {steps} --encoder none --config small.yaml --export coco"
    lines = {"fit": f"fit {small}", "label": f"label {small}", "predict": "predict fit images --export coco"}
    lasts, survived = {}, 0
    for name, line in lines.items():
        start = time.time()
        boxnet(line, name)
        # Kills begin with the output folder's marker: one before that leaves nothing to go on from.
        lasts[name] = next(Path(name).glob(".boxnet-*[!k]")).stat().st_mtime - start, time.time() - start
    for number in range(kills):
        name = list(lines)[number % len(lines)]
        earliest, latest = lasts[name]
        while boxnet(lines[name], "broken", moment := chance.uniform(earliest, latest)):  # it finished too soon
            shutil.rmtree("broken")
            earliest, latest = 0.8 * earliest, moment
        left = sum(path.is_file() for path in Path("broken").rglob("*"))
        boxnet(lines[name], "broken")
        differing = sorted({str(path) for path, _ in contents("broken").items() ^ contents(name).items()})
        print(f"{name:8} killed at {moment:5.2f} s with {left:2} files: {', '.join(differing) or 'same'}", flush=True)
        survived += not differing
        shutil.rmtree("broken")
    return survived


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("--kills", 20), ("--steps", 70), ("--seed", 0)):
        parser.add_argument(name, type=int, default=default)
    arguments = parser.parse_args()
    load_itk()
    torch.optim.SGD([torch.zeros(1)])  # the first optimiser imports for seconds
    resuming.SAVE_EVERY = 0
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        survived = survivals(arguments.kills, arguments.steps, random.Random(arguments.seed))
    print(f"{survived} of {arguments.kills} reruns ended with the unbroken result, byte for byte")
    return int(survived < arguments.kills)


if __name__ == "__main__":
    sys.exit(main())

"""Peak memory and time of `boxnet predict` on a generated plate, and on a tenth of it. The plate's run is killed once.

boxnet demo --out RUN; python benchmarks/plate.py RUN [--side 256]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from itertools import islice, product
from pathlib import Path

import numpy as np
import PIL.Image
from slides import predict

from boxnet.scripts.demo import generate

WELLS = 384


def write_plate(folder: Path, count: int, side: int) -> None:
    """A folder for each well, with one field of the demo's cells. The fields repeat."""
    pictures = [generate(np.random.default_rng(seed), (side, side))[0] for seed in range(4)]
    for number, (row, column) in enumerate(islice(product("ABCDEFGHIJKLMNOP", range(1, 25)), count)):
        (folder / f"{row}{column:02}").mkdir(parents=True)
        PIL.Image.fromarray(pictures[number % len(pictures)]).save(folder / f"{row}{column:02}/site1.tif")


def killed_early(run: Path, plate: Path, out: Path) -> dict[Path, int]:
    """Kill a run after a few fields. Returns when each finished field's receipt was written."""
    child = subprocess.Popen(
        [sys.executable, "-m", "boxnet", "predict", run, plate, "--out", out, "--export", "geojson"]
    )
    while child.poll() is None and len(list(out.glob("masks/*/*"))) < 10:
        time.sleep(0.2)
    child.kill()
    child.wait()
    return {path: path.stat().st_mtime_ns for path in out.glob(".receipts/*/[!.]*")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="of the demo")
    parser.add_argument("--side", type=int, default=256)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        for count in WELLS // 10, WELLS:
            plate, out = Path(name, f"plate-{count}"), Path(name, f"out-{count}")
            write_plate(plate, count, options.side)
            done = killed_early(options.run, plate, out) if count == WELLS else {}
            figures = predict(options.run, plate, out)
            again = sum(path.stat().st_mtime_ns != written for path, written in done.items())
            print(
                json.dumps({"fields": count, "before_the_kill": len(done), "made_again": again} | figures), flush=True
            )


if __name__ == "__main__":
    main()

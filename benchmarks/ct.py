"""Time `predict` on a generated CT with twelve organs, and on parts of it:  python benchmarks/ct.py OUT

The model is the default one, trained briefly on one such CT from simulated solids. It needs Linux.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nibabel
import numpy as np
import tables

from boxnet.annotations import write_clicks
from boxnet.annotations.simulation import simulate_clicks
from boxnet.datasets.plan import Plan
from boxnet.imaging import Instances

SHAPE, SPACING = (300, 512, 512), (0.8, 0.8, 1.5)  # slices, rows and columns; millimetres along x, y and the slices
ORGANS = 12


def generate(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Hounsfield units and classes: a body with ellipsoids of 4 to 9 cm, each with its own density."""
    random = np.random.default_rng(seed)
    z, y, x = (axis * step for axis, step in zip(np.ogrid[tuple(map(slice, SHAPE))], SPACING[::-1], strict=True))
    voxels = np.where(np.hypot((x - 205) / 190, (y - 205) / 150) < 1, -80, -1000).astype(np.int16).repeat(SHAPE[0], 0)
    classes = np.zeros(SHAPE, np.uint8)
    for number, place in enumerate(np.ndindex(3, 2, 2), 1):
        centre = np.multiply(place, (140, 120, 150)) + random.normal((85, 145, 130), 5)
        radii = random.uniform(0.9, 1.1, 3) * (18 + 2.2 * number)
        parts = [
            (((axis - at) / radius) ** 2).astype(np.float32)
            for axis, at, radius in zip((z, y, x), centre, radii, strict=True)
        ]
        inside = parts[0] + (parts[1] + parts[2]) < 1
        classes[inside], voxels[inside] = number, 40 * number
    return voxels + random.integers(-20, 21, SHAPE, np.int16), classes


def save(path: Path, voxels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(voxels.T, np.diag([*SPACING, 1])), path)


def boxnet(*words: object) -> tuple[float, float, float]:
    """A command's seconds, processor seconds and peak gigabytes."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "boxnet", *map(str, words)])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"boxnet {words[0]} failed")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def prepare(out: Path) -> None:
    voxels, classes = generate(0)
    save(out / "images/ct.nii.gz", voxels)
    organs = Instances(classes, np.arange(ORGANS + 1), np.ones(ORGANS + 1))
    names = [f"organ {number:02}" for number in range(1, ORGANS + 1)]
    write_clicks(out / "clicks/ct.json", simulate_clicks(organs, names, kind="solid-slice"))
    voxels = generate(1)[0]
    for slices in (75, 150, 300):
        save(out / f"new/{slices}.nii.gz", voxels[:slices])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=200)
    given = parser.parse_args()
    out = given.out
    if not (out / "new/300.nii.gz").exists():
        with ProcessPoolExecutor(1) as pool:  # a command's peak memory would count that of this process
            pool.submit(prepare, out).result()
    if not (out / "run/bundle").exists():
        print("fit:", boxnet("fit", out / "images", out / "clicks", "--out", out / "run", "--steps", given.steps))
    plan = Plan.load(out / "run/bundle/configs/plan.json")
    print(f"Voxels of {plan.spacing / plan.scale / plan.zoom:.1f} and {plan.slice_spacing / plan.slice_zoom:.1f} mm")
    rows = []
    for slices in (75, 150, 300):
        shutil.rmtree(out / "predicted", ignore_errors=True)
        figures = boxnet("predict", out / "run", out / f"new/{slices}.nii.gz", "--out", out / "predicted")
        rows.append([slices, *(f"{figure:.1f}" for figure in figures)])
    print(tables.markdown(["Slices", "Seconds", "Processor seconds", "Peak GB"], rows))


if __name__ == "__main__":
    main()

"""Make the table of docs/speed.md, on a quiet machine:  python benchmarks/speed.py SET OUT [--device cuda]

SET holds train/{images,masks,clicks} and test/{images,masks}. Each peer runs beside BoxNet, on the same work.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import peers
import stock
import tables
import torch
from experiments import DataSet, remembered

from boxnet.annotations import read_clicks
from boxnet.configs import CONFIGS, parse, resolve
from boxnet.imaging import display, find_images, open_image
from boxnet.networks import pick_device
from boxnet.scripts import ImageFiles, Model, Outliner, Predictor, evaluate

STEPS = 120
SAM_IMAGES = 8  # SAM's time for the whole set is worked out from so many


def timed(work: Callable[[], Any]) -> float:
    """Seconds, with any GPU's work finished."""
    started = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def command(*words: Any) -> float:
    """Seconds for a whole ``boxnet`` command."""
    line = [sys.executable, "-m", "boxnet", *map(str, words)]
    return timed(lambda: subprocess.run(line, check=True, stdout=subprocess.DEVNULL))


def commands(data: DataSet, device: str) -> dict[str, float]:
    return {
        "help": median(command("--help") for _ in range(5)),
        "check": median(command("check", data.images, data.clicks()) for _ in range(3)),
    }


def whole(name: str, data: DataSet, device: str) -> dict[str, float]:
    """``label`` or ``fit``, from nothing."""
    shutil.rmtree(data.out / name, ignore_errors=True)
    return {"seconds": command(name, data.images, data.clicks(), "--out", data.out / name, "--device", device)}


def training(data: DataSet, device: str) -> dict[str, float]:
    """Steps a second of the rough and the fine network, after a warm-up."""
    places = {"dataset_dir": data.images, "clicks_dir": data.clicks(), "output_dir": data.out / "steps"}
    stage = resolve(parse([CONFIGS / "all.yaml"], places | {"rough_steps": 10, "device": device}), "rough")
    study, steps = stage.study, STEPS * (1 if pick_device(device).type == "cpu" else 10)
    shutil.rmtree(data.out / "steps", ignore_errors=True)
    stage.run()
    stage.trainer.reset(steps)
    rate = steps / timed(stage.trainer.run)
    trainer = stock.trainer(data, study.plan, pick_device(device))
    trainer(10)
    return {"ours": rate, "stock": steps / timed(lambda: trainer(steps))}


def prediction(data: DataSet, device: str) -> dict[str, float]:
    """Images a second from read to written, with the model loaded, and the accuracy of both."""
    model, images = Model.load(data.out / "fit", device), ImageFiles(data.root / "test/images")
    mirrored = Model.load(data.out / "fit", device, **{"inferer#mirror": True})
    ways = {
        "mirrored": lambda out: Predictor(model=mirrored, dataset=images, output_dir=out).run(),
        "ours": lambda out: Predictor(model=model, dataset=images, output_dir=out).run(),
        "stock": stock.predictor(model, [item["image"] for item in images.data]),
    }
    figures = {}
    for name, run in ways.items():
        out, seconds = data.out / f"predicted-{name}", []
        for _ in range(3):
            shutil.rmtree(out, ignore_errors=True)
            seconds.append(timed(lambda: run(out)))  # noqa: B023
        scores = evaluate(out / "masks", data.root / "test/masks")
        figures |= {name: len(images) / median(seconds)} | {
            f"{name} {k}": scores[k] for k in ("pixel_f1", "object_dice")
        }
    return figures


def beside_sam(data: DataSet, device: str) -> dict[str, float]:
    """Seconds for one object in an image just opened, and SAM's for all objects of the set."""
    outliner, sam = Outliner(data.out / "fit", device), peers.Sam(str(pick_device(device)))
    images, masks = find_images(data.images), find_images(data.masks)

    def each(stem: str) -> Iterator[float]:
        shapes = read_clicks(data.clicks() / f"{stem}.json").objects
        boxes, centres = peers.prompts(open_image(masks[stem]).read()[0, ..., 0])
        yield median(timed(lambda s=shape: outliner.outline(open_image(images[stem]), s, shapes)) for shape in shapes)
        for count in (1, len(boxes)):
            yield timed(lambda n=count: list(sam(display(open_image(images[stem]).read()[0]), boxes[:n], centres[:n])))

    list(each(data.some(1)[0]))
    ours, one, whole_image = zip(*(list(each(stem)) for stem in data.some(SAM_IMAGES)), strict=True)
    return {"ours": median(ours), "sam": median(one), "sam set": float(np.mean(whole_image)) * len(images)}


def rows(got: dict[str, Any]) -> Iterator[list[str]]:
    def row(work: str, ours: float, peer: float, unit: str, name: str) -> list[str]:
        ratio = ours / peer if unit.startswith("a ") else peer / ours
        return [work, f"{ours:.3g} {unit}", f"{peer:.3g} {unit} ({name})", f"{ratio:.1f}×"]

    yield row("Training steps", got["training"]["ours"], got["training"]["stock"], "a second", "stock MONAI")
    each = got["prediction"]
    scores = {
        way: f"{each[f'{way} pixel_f1']:.3f} / {each[f'{way} object_dice']:.3f}"
        for way in ("ours", "mirrored", "stock")
    }
    for way, title in (("ours", "`predict`, images"), ("mirrored", "The same with `inferer#mirror` on")):
        yield row(f"{title} ({scores[way]})", each[way], each["stock"], "a second", f"stock MONAI, {scores['stock']}")
    yield row("One object in an image just opened", got["sam"]["ours"], got["sam"]["sam"], "s", "SAM 2.1 tiny")
    yield row("`boxnet label`, training included", got["label"]["seconds"], got["sam"]["sam set"], "s", "SAM 2.1 tiny")
    yield ["`boxnet fit`", f"{got['fit']['seconds']:.0f} s", "", ""]
    yield from (
        [f"`boxnet {word}`", f"{got['commands'][word.strip('-')]:.2f} s", "", ""] for word in ("--help", "check")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--page", type=Path, default=Path(__file__).parents[1] / "docs/speed.md")
    given = parser.parse_args()
    data, device = DataSet(given.set, given.out), given.device
    parts = {
        "commands": lambda: commands(data, device),
        "label": lambda: whole("label", data, device),
        "fit": lambda: whole("fit", data, device),
        "training": lambda: training(data, device),
        "prediction": lambda: prediction(data, device),
        "sam": lambda: beside_sam(data, device),
    }
    got = {name: remembered(given.out / "speed" / f"{name}.json", part) for name, part in parts.items()}
    print(json.dumps(got, indent=1))
    table = "cpu" if pick_device(device).type == "cpu" else "gpu"
    tables.rewrite(given.page, {table: (["Work", "BoxNet", "Peer", "Times as fast"], rows(got))})


if __name__ == "__main__":
    main()

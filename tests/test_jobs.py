"""The commands of docs/plate.md and docs/organs.md, on generated data and with few steps."""

import csv
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pydicom.data
import pytest
import tifffile

from boxnet.annotations import write_clicks
from boxnet.annotations.simulation import simulate_clicks
from boxnet.imaging import Instances
from boxnet.scripts import cli
from boxnet.scripts.demo import generate

pytestmark = pytest.mark.slow
DOCS = Path(__file__).parents[1] / "docs"


def commands(page):
    return list(map(shlex.split, re.findall(r"(?m)^```sh\n(.*)\n```", (DOCS / page).read_text("utf-8"))))


def boxnet(words):
    brief = ["--steps", "2", "--encoder", "none", "--config", "brief.yaml"] * (words[1] == "fit")
    assert words[0] == "boxnet" and cli.main(words[1:] + brief) == 0


def table(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def click(stem, ids, label, **options):
    ones = np.ones(ids.max() + 1, int)
    write_clicks(Path(f"clicks/{stem}.json"), simulate_clicks(Instances(ids, ones, ones), [label], **options))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("brief.yaml").write_text("batch: 2")


def test_the_plate():
    pytest.importorskip("zarr")
    counts = []
    for number, field in enumerate(["B02/site1", "B02/site2", "B03/site1"]):
        picture, ids = generate(np.random.default_rng(number), (80, 96))
        channels = np.array([np.full(ids.shape, 100 * (number + 1)), 255 - picture[..., 1]], np.uint16)
        sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
        Path("plate", field).parent.mkdir(parents=True, exist_ok=True)
        metadata = {"axes": "CYX", "Channel": {"Name": ["GFP", "DAPI"]}, **sizes}
        tifffile.imwrite(f"plate/{field}.ome.tif", channels, metadata=metadata)
        if number != 1:
            click(field, ids[None], "nucleus")
            counts.append(str(ids.max()))
    _, fit, predict, _ = commands("plate.md")
    boxnet(fit)
    clicked = [(row["well"], row["count"], row["intensity_mean_GFP"]) for row in table("run/wells.csv")]
    assert clicked == [("B02", counts[0], "100.0"), ("B03", counts[1], "300.0")]
    boxnet(predict)
    wells = table("results/wells.csv")
    assert [(row["well"], row["images"]) for row in wells] == [("B02", "2"), ("B03", "1")]
    assert {"mean_area_um2", "intensity_mean_GFP"} < wells[0].keys()
    assert sum(int(row["count"]) for row in wells) == len(table("results/objects.csv"))
    assert Path("results/ome-zarr/B02/site2.ome.zarr").is_dir() and Path("results/report.html").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_the_plate_in_two_processes(trained, generated):
    Path("run").symlink_to(trained)
    shutil.copytree(generated / "images", "plate")
    *_, (launcher, *words) = commands("plate.md")
    with socket.create_server(("127.0.0.1", 0)) as free:
        place = ["--master-addr", "127.0.0.1", "--master-port", str(free.getsockname()[1])]
    command = [sys.executable, "-m", "torch.distributed.run", *place, *words]
    result = subprocess.run(command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, capture_output=True, text=True)
    assert launcher == "torchrun" and result.returncode == 0, result.stderr[-4000:]
    assert result.stderr.count("Masks of 6 of 6 images") == 1
    assert all(int(row["count"]) for row in table("results/summary.csv")) and len(table("results/summary.csv")) == 6


def write_series(folder, radius):
    """A CT of a ball, with voxels of 1 × 1 × 3 mm. Returns the ball's mask."""
    z, y, x = np.ogrid[-6:6, -24:24, -24:24]
    ball = (3 * z) ** 2 + y**2 + x**2 < radius**2
    data = pydicom.dcmread(pydicom.data.get_testdata_file("CT_small.dcm", download=False))
    data.PatientID, data.PixelSpacing, data.Rows, data.Columns = folder.parent.name, [1, 1], 48, 48
    data.StudyInstanceUID, data.SeriesInstanceUID, data.FrameOfReferenceUID = (
        pydicom.uid.generate_uid() for _ in "abc"
    )
    folder.mkdir(parents=True)
    for index, plane in enumerate(ball):
        data.SOPInstanceUID, data.ImagePositionPatient = pydicom.uid.generate_uid(), [0, 0, 3 * index]
        data.PixelData = (1024 + np.where(plane, 50, -100)).astype("<i2").tobytes()
        data.save_as(folder / f"{index}.dcm")
    return ball


def test_the_organs(capsys):
    pytest.importorskip("highdicom")
    balls = {f"patient{radius}/CT": write_series(Path(f"archive/patient{radius}/CT"), radius) for radius in (11, 14)}
    for stem, ball in balls.items():
        click(stem, ball.astype(int), "spleen", kind="solid-slice")
    shutil.copytree("archive", "new-patients")
    _, fit, predict, evaluate = commands("organs.md")
    boxnet(fit)
    volumes = {row["image"]: float(row["volume_ml"]) for row in table("run/summary.csv")}
    assert volumes == pytest.approx({stem: ball.sum() * 0.003 for stem, ball in balls.items()}, rel=0.2)
    boxnet(predict)
    assert [row["image"] for row in table("results/summary.csv")] == list(balls)
    assert all(Path(f"results/{kind}/{stem}.dcm").exists() for stem in balls for kind in ("rtstruct", "dicom-seg"))
    shutil.copytree("run/rtstruct", "checked")
    boxnet(evaluate)
    assert "Mean Dice" in capsys.readouterr().out and Path("scores/images.csv").exists()
    boxnet(["boxnet", "evaluate", "run", "checked", "--images", "archive"])
    assert re.search(r"Mean Dice +1\.0000", capsys.readouterr().out)

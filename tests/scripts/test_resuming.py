"""Going on after a kill, and never from anything stale."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from boxnet.annotations import read_clicks, write_clicks
from boxnet.graphsearch import GraphSearch
from boxnet.networks import Trainer
from boxnet.scripts import label
from boxnet.training import resuming
from boxnet.training.progress_file import ProgressFile

KILLS = Path(__file__).parents[2] / "benchmarks/kills.py"


def results(contents, run):
    return {name: digest for name, digest in contents(run).items() if name.split("/")[0] not in ("work", "report.html")}


@pytest.fixture
def begun(monkeypatch):
    """What has been worked on, in order: "rough", "search" or "fine"."""
    events, track, search = [], ProgressFile.track, GraphSearch.__call__

    def tracking(progress, items, stage, *more):
        events.extend([stage.split()[0].lower()] * stage.endswith("network"))
        return track(progress, items, stage, *more)

    def searching(*given):
        events.extend(["search"] * (events[-1:] != ["search"]))
        return search(*given)

    monkeypatch.setattr(ProgressFile, "track", tracking)
    monkeypatch.setattr(GraphSearch, "__call__", searching)
    return events


def test_training_goes_on_from_its_checkpoint_to_the_unbroken_result(fit_own, tmp_path, monkeypatch, contents):
    unbroken, step, steps = fit_own(out=tmp_path / "unbroken", steps=25), Trainer._iteration, []

    def mortal(trainer, *given):
        steps.append(trainer.state.iteration)
        if steps.count(23) == 1 and steps[-1] == 23:
            raise KeyboardInterrupt
        return step(trainer, *given)

    monkeypatch.setattr(Trainer, "_iteration", mortal)
    monkeypatch.setattr(resuming, "SAVE_EVERY", 0)
    with pytest.raises(KeyboardInterrupt):
        fit_own(steps=25)
    assert not (tmp_path / "run/bundle").exists()
    assert results(contents, fit_own(steps=25)) == results(contents, unbroken)
    assert steps[steps.index(23) + 1 :] == [21, 22, 23, 24, 25]


def test_the_last_image_left_is_refined_alone_but_in_a_thread_as_the_others_were(fit_own, monkeypatch, contents):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    run, search, in_main = fit_own(label), GraphSearch.__call__, []
    before = results(contents, run)
    (run / "masks/generated_01.png").unlink()

    def searching(*given):
        in_main.append(threading.current_thread() is threading.main_thread())
        return search(*given)

    monkeypatch.setattr(GraphSearch, "__call__", searching)
    assert results(contents, fit_own(label)) == before
    assert in_main == [False]


@pytest.mark.slow
def test_a_changed_setting_repeats_its_stage_and_the_later_ones_only(fit_own, begun, monkeypatch):
    monkeypatch.setattr("boxnet.scripts.report.summary.write_report", lambda *_: None)
    settings = {"boundary_steps": 0}
    for change, expected in [
        ({}, ["rough", "search", "fine"]),
        ({"device": "cpu:0"}, []),
        ({"fine_steps": 3}, ["fine"]),
        ({"search#tolerance": 2}, ["search", "fine"]),
        ({"seed": 1}, ["rough", "search", "fine"]),
    ]:
        begun.clear()
        fit_own(**(settings := settings | change))
        assert begun == expected, change


@pytest.mark.slow
def test_changed_images_and_clicks_are_noticed_and_no_old_mask_stays(own, fit_own, begun, capsys):
    image, clicks = own / "images/generated_00.png", own / "clicks/generated_01.json"
    pixels, annotation = np.array(PIL.Image.open(image)), read_clicks(clicks)
    pixels[50, 60, 1] ^= 1
    for change in [
        lambda: None,
        lambda: PIL.Image.fromarray(pixels).save(image),
        lambda: write_clicks(clicks, annotation.replace(objects=annotation.objects[:1])),
        (own / "clicks/generated_02.json").unlink,
    ]:
        begun.clear()
        change()
        run = fit_own(label, boundary_steps=0)
        assert begun == ["rough", "search"]
    assert capsys.readouterr().err.count("The data changed, so the rough stage runs again.") == 3
    assert np.array(PIL.Image.open(run / "masks/generated_01.png")).max() == 1
    assert not list(run.rglob("generated_02*")) and "generated_02" not in (run / "objects.csv").read_text()
    assert all(entry["image"] != "generated_02" for entry in json.loads((run / "review.json").read_bytes()))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_each_command_survives_a_real_kill():
    result = subprocess.run([sys.executable, KILLS, "--kills", "3", "--steps", "2"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr[-2000:]
    assert "3 of 3" in result.stdout

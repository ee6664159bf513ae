"""The train task round a stand-in for ``boxnet fit``."""

from pathlib import Path
from types import SimpleNamespace

import PIL.Image
import pytest

from boxnet.annotations import Annotation, Shape, write_clicks
from boxnet.errors import BoxNetError

pytest.importorskip("monailabel")

from boxnet.apps.server import training
from boxnet.apps.server.image_folder import ImageFolder


@pytest.fixture
def train(tmp_path, monkeypatch, six):
    """A function that trains with a ``fit`` that notes its arguments in its output and ends with a given status."""
    PIL.Image.new("L", (120, 80)).save(tmp_path / "a.png")
    write_clicks(tmp_path / "clicks/a.json", Annotation(objects=[Shape(clicks=[at[:2] for at in six(30, 20)])]))
    folder = ImageFolder(tmp_path / "a.png", tmp_path / "clicks")

    def run(status):
        def fit(command, **options):
            (out := Path(command[command.index("--out") + 1])).mkdir(exist_ok=True)
            (out / f"ended-{status}").write_text(" ".join(command))
            return SimpleNamespace(returncode=status)

        monkeypatch.setattr(training.subprocess, "run", fit)
        return Path(training.Fit(folder, training.Models(tmp_path / "run", "cpu"), {})({}, None)["run"])

    return run


def test_a_failed_training_is_kept_for_the_next(train):
    with pytest.raises(BoxNetError, match="training failed"):
        train(1)
    assert "--device cpu" in (train(0) / "ended-1").read_text()


def test_a_finished_training_waits_for_a_reader_of_its_progress_as_windows_demands(train, monkeypatch):
    refusals, rename = [PermissionError(13, "Access is denied")] * 2, Path.rename

    def rename_unless_open(path, target):
        if refusals:
            raise refusals.pop()
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", rename_unless_open)
    assert (train(0) / "ended-0").exists()


def test_a_wrong_device_is_refused_at_the_start(tmp_path):
    with pytest.raises(BoxNetError, match="device 'abacus'"):
        training.Models(tmp_path, "abacus")

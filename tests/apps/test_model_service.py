from types import SimpleNamespace

import PIL.Image
import pytest

from boxnet import scripts
from boxnet.apps.annotator.session import Session


@pytest.fixture
def loads(monkeypatch):
    """What ``Model.load`` was asked for. It gives a model with the classes 1 and 3."""
    calls = []

    def load(run, device, **settings):
        calls.append((device, settings))
        return SimpleNamespace(labels=["cell", "", "nucleus"])

    monkeypatch.setattr(scripts.Model, "load", load)
    monkeypatch.setattr(scripts, "Outliner", lambda model: None)
    return calls


def test_the_annotator_passes_its_device_on_and_offers_no_unused_class(tmp_path, loads):
    PIL.Image.new("L", (9, 9)).save(tmp_path / "a.png")
    (tmp_path / "models").mkdir()
    (tmp_path / "models/model.pt").touch()
    session = Session(tmp_path / "a.png", tmp_path / "clicks", run=tmp_path, device="cpu", training_spacing=(0.5,))
    assert loads == [("cpu", {"training_spacing": (0.5,)})] and session.labels == ["cell", "nucleus"]

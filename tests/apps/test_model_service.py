from types import SimpleNamespace

import PIL.Image
import pytest

from boxnet import scripts
from boxnet.apps.annotator.session import Session
from boxnet.apps.model import ModelService


@pytest.fixture
def loads(monkeypatch):
    """What ``Model.load`` was asked for. It gives a model with the classes 1 and 3."""
    calls = []

    def load(run, device, **settings):
        calls.append((device, settings))
        return SimpleNamespace(labels=["cell", "", "nucleus"])

    monkeypatch.setattr(scripts.Model, "load", load)
    monkeypatch.setattr(ModelService, "_load_outliner", lambda self: None)
    return calls


def test_the_annotator_passes_its_device_on_and_offers_no_unused_class(tmp_path, loads):
    PIL.Image.new("L", (9, 9)).save(tmp_path / "a.png")
    session = Session(tmp_path / "a.png", tmp_path / "clicks", run=tmp_path, device="cpu", training_spacing=(0.5,))
    assert loads == [("cpu", {"training_spacing": (0.5,)})] and session.labels == ["cell", "nucleus"]


@pytest.mark.parametrize(("kind", "alone"), [("mps", True), ("cpu", False)])
def test_only_one_thread_at_a_time_uses_apples_gpu(tmp_path, loads, monkeypatch, kind, alone):
    monkeypatch.setattr("boxnet.networks.devices.pick_device", lambda name: SimpleNamespace(type=kind))
    service = ModelService(tmp_path)
    service.model.segment = lambda image: getattr(service._lock, "locked", bool)()
    assert service.segment(None) is alone

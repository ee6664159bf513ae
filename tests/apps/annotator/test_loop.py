"""The annotator's rounds, with a stand-in for the training process."""

import shutil
import time
from types import SimpleNamespace

import pytest

from boxnet import scripts
from boxnet.apps.annotator import loop, wording
from boxnet.apps.annotator.session import Session
from boxnet.apps.rounds import Progress, Score
from boxnet.errors import BoxNetError
from boxnet.imaging import open_image


@pytest.fixture
def trainings(monkeypatch, trained):
    """Those that were started. Each runs until it is ended, and then leaves a trained bundle or fails."""
    started = []

    class Training:
        def __init__(self, job):
            self.job, self.is_running, self.failure = job, True, None
            started.append(self)

        def progress(self):
            return Progress(stage="Fine network", fraction=0.5)

        def cancel(self):
            self.is_running = False

        def wait(self):
            if self.failure:
                raise BoxNetError(self.failure)
            shutil.copytree(trained / "bundle", self.job.run / "trained/1/bundle")

    monkeypatch.setattr(loop, "Training", Training)
    monkeypatch.setattr(scripts, "Outliner", lambda model=None: None)
    return started


@pytest.fixture
def session(own):
    for path in sorted((own / "clicks").iterdir())[1:]:
        path.unlink()
    return Session(own / "images", own / "clicks")


def until(session, condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        session.poll()
        time.sleep(0.01)


def button(session):
    return wording.next_step(session, is_training=session.loop.progress() is not None)[1]


def test_the_next_step_leads_round_the_loop(session, trainings, own):
    session.editor.toggle_image()
    session.record()
    assert button(session) == "C"
    with pytest.raises(BoxNetError, match="marked as complete"):
        session.train()
    session.editor.toggle_image()
    session.record()
    assert button(session) == "T"
    session.train()
    assert (trainings[0].job.run, button(session)) == (own / "clicks-run", "U")
    assert "fine network, 50%" in wording.training(session, session.loop.progress())
    session.seek()
    assert session.stem == "generated_01"

    trainings[0].is_running = False
    until(session, lambda: session.editor.offered)
    assert button(session) == "Shift+A" and not session.editor.file.path.exists()
    session.editor.accept(session.editor.offered)
    session.record()
    assert button(session) == "C"
    assert Session(own / "images", own / "clicks").loop.model.labels == session.loop.model.labels


def test_next_opens_the_unfinished_image_that_the_model_is_least_sure_of(generated, trained, trainings, tmp_path):
    session = Session(generated / "images", tmp_path / "clicks", run=trained)
    model, others = session.loop.model.model, session.unfinished
    session.seek()
    until(session, lambda: not session.is_seeking)
    assert session.stem == max(others, key=lambda stem: model.uncertainty(open_image(session.images[stem])))


def test_a_failed_or_cancelled_training_leaves_no_model_and_can_be_repeated(session, trainings):
    session.train()
    with pytest.raises(BoxNetError, match="under way"):
        session.train()
    session.cancel_training()
    until(session, lambda: session.loop.progress() is None)
    assert not trainings[0].is_running and button(session) == "T"
    session.train()
    trainings[1].is_running, trainings[1].failure = False, "no luck"
    with pytest.raises(BoxNetError, match="no luck"):
        session.poll()
    assert (session.loop.model, button(session)) == (None, "T")
    session.train()
    session.close()
    assert not trainings[2].is_running


@pytest.mark.parametrize(("dice", "stop"), [((0.6, 0.8, 0.8), False), ((0.6, 0.8, 0.79, 0.805), True)])
def test_two_rounds_with_no_gain_say_that_it_is_time_to_stop(dice, stop):
    session = SimpleNamespace(loop=SimpleNamespace(scores=[Score(dice=each, images=2) for each in dice]))
    text = wording.training(session, None)
    assert "0.60 → 0.80" in text and ("you can stop" in text) == stop

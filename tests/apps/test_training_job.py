"""A round of training, round a stand-in for ``fit``."""

import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from boxnet import scripts
from boxnet.annotations import Annotation, read_clicks, write_clicks
from boxnet.apps import training
from boxnet.apps.model import ModelService
from boxnet.apps.polygons import predicted
from boxnet.apps.ranking import Ranking
from boxnet.apps.rounds import Rounds, read_round
from boxnet.errors import BoxNetError
from boxnet.imaging import find_images, open_image


@pytest.fixture
def job(own, tmp_path):
    return training.Job(images=own / "images", clicks=own / "clicks", run=tmp_path / "run", device="cpu", steps=7)


@pytest.fixture
def fits(monkeypatch, trained):
    """The settings of each call of a ``fit`` that copies a trained bundle, and fails if it has one step."""
    calls, times = [], iter(range(100))

    def fit(images, clicks, *, out, **settings):
        calls.append(settings)
        out.mkdir(exist_ok=True)
        (out / f"steps-{settings['steps']}").touch()
        if settings["steps"] == 1:
            raise BoxNetError("no luck")
        shutil.copytree(trained / "bundle", out / "bundle", copy_function=shutil.copy)

    monkeypatch.setattr(scripts, "fit", fit)
    monkeypatch.setattr(training.time, "strftime", lambda _: f"round-{next(times)}")
    return calls


def test_the_first_round_is_quick_and_the_next_goes_on_from_it(job, fits):
    first = training.train(job)
    training.train(job)
    training.train(job.model_copy(update={"afresh": True}))
    usual = {"device": "cpu", "steps": 7}
    assert fits == [usual | {"quick": True}, usual | {"from_run": first}, usual]
    assert Rounds(job.run).scores() == []  # no image was finished in between


def test_a_model_is_scored_on_the_images_finished_since_and_accepted_proposals_count(job, fits, own):
    later, other = sorted(job.clicks.iterdir())[1:]
    for path in later, other:
        write_clicks(path, read_clicks(path).replace(complete=False))
    model = scripts.Model.load(training.train(job))
    found = predicted(model.segment(open_image(find_images(job.images)[later.stem])), model.labels)
    write_clicks(later, Annotation(complete=True, objects=[shape for parts in found for shape in parts]))
    record = read_round(training.train(job))
    assert len(record.finished) == 2 and (record.previous.images, record.previous.dice) == (1, pytest.approx(1))
    write_clicks(other, Annotation(complete=True, objects=read_clicks(other).objects[:1]))
    training.train(job)
    assert [score.dice > 0.8 for score in Rounds(job.run).scores()] == [True, False]


def test_a_failed_training_is_kept_for_the_next(job, fits):
    with pytest.raises(BoxNetError, match="no luck"):
        training.train(job.model_copy(update={"steps": 1}))
    assert Rounds(job.run).newest() is None and (training.train(job) / "steps-1").exists()


def test_two_trainings_never_share_a_folder(job):
    (job.run / "trained").mkdir(parents=True)
    with FileLock(job.run / "trained/.lock"), pytest.raises(BoxNetError, match=r"unchanged.*another training"):
        training.Training(job).wait()


def test_a_finished_training_waits_for_a_reader_of_its_progress_as_windows_demands(job, fits, monkeypatch):
    refusals, rename = [PermissionError(13, "Access is denied")] * 2, Path.rename

    def rename_unless_open(path, target):
        if refusals:
            raise refusals.pop()
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", rename_unless_open)
    assert (training.train(job) / "steps-7").exists()


def test_a_wrong_device_is_refused_at_the_start(tmp_path):
    with pytest.raises(BoxNetError, match="device 'abacus'"):
        Rounds(tmp_path, "abacus")


def test_images_are_offered_by_doubt_and_each_once_before_any_twice(generated, trained, monkeypatch):
    monkeypatch.setattr(scripts, "Outliner", lambda model: None)
    paths, service = find_images(generated / "images"), ModelService(trained)
    names = list(paths)[:3]
    ranking = Ranking(service, lambda name: open_image(paths[name]))
    ranking.score(names, 600)
    wanted = sorted(names, key=lambda name: -service.model.uncertainty(open_image(paths[name])))
    assert [ranking.offer(names) for _ in range(4)] == [*wanted, wanted[0]]

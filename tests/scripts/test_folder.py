"""Output folders: taken, foreign or full."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest
import tifffile

from boxnet.errors import BoxNetError
from boxnet.folder import claim
from boxnet.imaging import open_image
from boxnet.scripts import predict


@pytest.fixture(params=["training", "prediction"])
def kind(request):
    return request.param


@pytest.fixture
def command(kind, fit_own, trained, own):
    return lambda out: fit_own(out=out) if kind == "training" else predict(trained, own / "images", out=out)


@contextmanager
def no_file_over(size):
    """The system refuses a write part-way, as it does on a full disk."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_second_run_is_turned_away(kind, command, tmp_path):
    with claim(tmp_path / "out", kind):
        (tmp_path / "out/.partial-1.png").touch()
        with pytest.raises(BoxNetError, match="another BoxNet run is writing here"):
            command(tmp_path / "out")
    assert (tmp_path / "out/.partial-1.png").exists()


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("theirs", "holds masks, which is no"),
        ("own", "holds the input"),
        ("own/images", "holds the input"),
        ("theirs/masks/generated_00.png", "is a file"),
    ],
)
def test_someones_files_are_left_alone(command, own, tmp_path, contents, out, message):
    shutil.copytree(own / "masks", tmp_path / "theirs/masks")
    before = contents(tmp_path)
    with pytest.raises(BoxNetError, match=message):
        command(tmp_path / out)
    assert contents(tmp_path) == before


def test_predictions_and_a_run_never_share_a_folder(trained, own, fit_own, tmp_path):
    with claim(tmp_path / "run", "training"):
        (tmp_path / "run/masks").mkdir()
    with pytest.raises(BoxNetError, match="no prediction output"):
        predict(trained, own / "images", out=tmp_path / "run")
    with pytest.raises(BoxNetError, match="no training output"):
        fit_own(out=predict(trained, own / "images", out=tmp_path / "out").parent)


def test_what_a_killed_run_left_is_swept_up_but_not_the_work_of_a_live_one(tmp_path):
    with claim(tmp_path, "training"):
        (tmp_path / "masks").mkdir()
        (tmp_path / "masks/.partial-1.png").touch()
    with claim(tmp_path / "predicted", "prediction"):
        (tmp_path / "predicted/.partial-2.csv").touch()
        with claim(tmp_path, "training"):
            assert [path.name for path in tmp_path.rglob(".partial-*")] == [".partial-2.csv"]


@pytest.mark.parametrize("room", [100_000, 3_000_000])
def test_a_full_disk_in_training_is_one_line_and_keeps_the_earlier_model(fit_own, trained, tmp_path, contents, room):
    run = shutil.copytree(trained, tmp_path / "run")
    with pytest.raises(BoxNetError, match=r"^.*run.work.*: File too large$"), no_file_over(room):
        fit_own()
    assert contents(run / "bundle") == contents(trained / "bundle")
    assert not contents(run, ".partial-*")


def test_a_full_disk_stops_prediction_at_once_and_the_next_run_finishes(trained, own, tmp_path, contents):
    with pytest.raises(BoxNetError, match=r"^.*generated_00\.png: .*File too large.*$"), no_file_over(100):
        predict(trained, own / "images", out=tmp_path / "out")
    assert not contents(tmp_path / "out", "*.png")
    again, fresh = (predict(trained, own / "images", out=tmp_path / name).parent for name in ("out", "fresh"))
    assert contents(again) == contents(fresh)


def test_a_full_disk_under_a_slide_names_the_folder(trained, own, tmp_path, contents):
    pixels = np.tile(open_image(own / "images/generated_00.png").read()[0], (2, 2, 1))
    with tifffile.TiffWriter(tmp_path / "slide.tif") as file:
        for step in (1, 2):
            file.write(pixels[::step, ::step], tile=(64, 64), subfiletype=step - 1, metadata=None)
    with pytest.raises(BoxNetError, match=r"^.*out: File too large$"), no_file_over(100):
        predict(trained, tmp_path / "slide.tif", out=tmp_path / "out")
    assert not contents(tmp_path / "out", "*.tif")

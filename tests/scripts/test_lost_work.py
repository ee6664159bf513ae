"""The rule for outputs, in a RUN, its bundle and an evaluation."""

import shutil

import numpy as np
import PIL.Image
import pytest

from boxnet.annotations import read_clicks, write_clicks
from boxnet.errors import BoxNetError
from boxnet.files import write_text
from boxnet.ledger import staging
from boxnet.scripts import label
from boxnet.scripts.evaluation import evaluate
from boxnet.training.bundling import commit_bundle

BUNDLE = {"docs/README.md": "text", "configs/inference.yaml": "network", "models/model.pt": "weights"}


def write_bundle(run, changes=None):
    with staging(run) as staged:
        for name, text in (BUNDLE | (changes or {})).items():
            write_text(staged / "bundle" / name, text)
        commit_bundle(run, staged)


def texts(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_a_new_model_leaves_what_a_person_added_or_changed(tmp_path, capsys):
    write_bundle(tmp_path, {"models/boundary.pt": "weights"})
    theirs = {"docs/README.md": "model card", "models/model.onnx": "exported", "configs/inference.yaml": "mirror"}
    for name, text in theirs.items():
        write_text(tmp_path / "bundle" / name, text)
    write_bundle(tmp_path, {"models/model.pt": "better"})
    assert texts(tmp_path / "bundle") == theirs | {"models/model.pt": "better"}
    assert "may be of the earlier one: bundle/models/model.onnx" in capsys.readouterr().err


@pytest.mark.parametrize("change", ["config", "weights", "no ledger"])
def test_a_changed_bundle_that_is_in_the_way_is_set_aside_whole(tmp_path, change):
    write_bundle(tmp_path)
    if change == "no ledger":
        shutil.rmtree(tmp_path / ".ledger")
    else:
        write_text(tmp_path / "bundle" / ("configs/inference.yaml" if change == "config" else "models/model.pt"), "own")
    before, new = texts(tmp_path / "bundle"), {"configs/inference.yaml": "wider", "models/model.pt": "better"}
    write_bundle(tmp_path, new)
    assert texts(tmp_path / "kept/1/bundle") == before
    assert texts(tmp_path / "bundle") == BUNDLE | new


def test_a_corrected_mask_and_a_model_card_survive_the_next_fit(fit_own, own, capsys, contents):
    run = fit_own(boundary_steps=0)
    mask, clicks = run / "masks/generated_00.png", own / "clicks/generated_01.json"
    ids = np.array(PIL.Image.open(mask))
    ids[ids == 1] = 0
    PIL.Image.fromarray(ids).save(mask)
    (run / "bundle/docs/card.md").write_text("card")
    write_clicks(clicks, read_clicks(clicks).replace(objects=read_clicks(clicks).objects[:1]))
    fit_own(boundary_steps=0)
    assert np.array_equal(PIL.Image.open(mask), ids) and (run / "bundle/docs/card.md").read_text() == "card"
    assert np.array(PIL.Image.open(run / "masks/generated_01.png")).max() == 1
    assert f"boxnet fit IMAGES --masks {run / 'masks'}" in capsys.readouterr().err

    before = contents(run)
    with pytest.raises(BoxNetError, match="holds a model"):
        fit_own(label)
    with pytest.raises(BoxNetError, match=r"report\.html: would be overwritten"):
        evaluate(run, own / "masks", out=run)
    assert contents(run) == before


def test_evaluate_replaces_only_its_own_files_of_the_same_inputs(own, tmp_path, contents):
    masks, other, out = own / "masks", shutil.copytree(own / "masks", own / "other"), tmp_path / "out"
    write_text(out / "notes.txt", "mine")
    for _ in range(2):
        evaluate(masks, masks, out=out)
    with pytest.raises(BoxNetError, match="evaluation of other masks"):
        evaluate(other, masks, out=out)
    write_text(out / "images.csv", "mine")
    before = contents(out)
    with pytest.raises(BoxNetError, match=r"images\.csv: would be overwritten"):
        evaluate(masks, masks, out=out)
    assert contents(out) == before


def test_evaluates_report_holds_no_absolute_path(own, tmp_path):
    other = shutil.copytree(own / "masks", own / "other", ignore=shutil.ignore_patterns("*00.png"))
    evaluate(other, own / "masks", compare=other, images=own / "images", out=tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "other has no prediction" in page and tmp_path.name not in page

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxnet.apps import annotator
from boxnet.apps.annotator import wording
from boxnet.apps.annotator.session import Session
from boxnet.errors import BoxNetError


def click(session, points):
    for point in points:
        session.editing().click(point, session.label)
        session.record()


def test_looking_through_the_images_writes_nothing(session, folders):
    session.step(1)
    session.step(1)
    with pytest.raises(BoxNetError, match="last image"):
        session.step(1)
    assert (session.stem, folders[1].exists()) == ("volume", False)


def test_reopening_goes_on_where_the_work_stopped(folders, six):
    first = Session(*folders, labels=["node", "gland"])
    first.editor.toggle_image()
    first.go("volume")
    first.editor.slice = 3
    first.choose_label("gland")
    click(first, six() + six(90)[:3])
    second = Session(*folders)
    assert (second.stem, second.editor.slice, second.labels, second.label) == ("volume", 3, ["node", "gland"], "gland")
    assert second.progress == {"a": "complete", "volume": "started"}
    click(second, six(90)[3:])
    assert [list(shape.clicks) for shape in second.editor.annotation.objects] == [six(), six(90)]


def test_each_image_keeps_its_history(session, six):
    click(session, six())
    session.step(1)
    session.step(-1)
    session.editor.undo()
    assert session.editor.annotation.objects == ()


def test_classes_come_from_the_files_and_parts_count_once(folders, six):
    folders[1].mkdir()
    shapes = [{"label": "node", "clicks": six(dx), "group": 1} for dx in (0, 90)]
    (folders[1] / "b.JSON").write_text(json.dumps({"objects": shapes}))
    session = Session(*folders)
    assert session.label == "node"
    session.go("b")
    click(session, six(0, 30))
    assert session.counts() == {"node": 2}
    assert [path.name for path in folders[1].glob("b.*")] == ["b.JSON"]


@pytest.mark.parametrize("text", ["", '{"objects": [', '{"objects": [], "size": [9, 9]}', '{"version": 2}'])
def test_an_unreadable_clicks_file_is_shown_as_a_problem_and_kept(folders, six, text):
    folders[1].mkdir()
    (folders[1] / "a.json").write_text(text)
    session = Session(*folders)
    with pytest.raises(BoxNetError, match=r"a\.json"):
        click(session, six())
    assert (session.image.stem, session.progress["a"]) == ("a", "unreadable")
    assert (folders[1] / "a.json").read_text() == text


def test_a_damaged_image_or_bookmark_does_not_stop_the_rest(folders):
    (folders[0] / "a.png").write_bytes(b"no picture")
    folders[1].mkdir()
    (folders[1] / ".annotator.json").write_text('{"draft": {"points": [1]}}')
    session = Session(*folders)
    assert (session.image, "a.png" in session.problem) == (None, True)
    session.step(1)
    assert session.editor.file.size == (200, 120)


def test_review_finds_its_object_after_others_are_deleted(session, folders, six, tmp_path):
    session.go("volume")
    session.editor.slice = 2
    click(session, six() + six(90))
    place = {"image": "volume", "slice": 2, "y": 63, "size": 50, "reason": "<poor> fit", "click": [70, 40]}
    places = [place | {"object": 0, "x": 61}, place | {"image": "gone", "x": 0}, place | {"object": 1, "x": 151}]
    (tmp_path / "review.json").write_text(json.dumps(places))
    session = Session(*folders, review=tmp_path)
    session.go("a")
    session.review(1)
    session.editor.delete()
    session.review(1)
    assert list(session.editor.selection.clicks) == six(90)
    assert "Review 2 of 2: &lt;poor&gt; fit" in wording.status(session)
    assert (session.hint(2), session.hint(1)) == ((70, 40), None)
    with pytest.raises(BoxNetError, match="last place"):
        session.review(1)


@given(st.integers(0, 300), st.integers(0, 4), st.sampled_from(["", "9", "-", "1e99", '"', "[]", "null", "true"]))
def test_a_damaged_bookmark_or_list_of_places_gives_a_session_or_a_message(folders, six, start, length, text):
    draft = {"slice": 1, "points": six()[:3], "region": False, "part_of": 0}
    place = {"image": "volume", "object": 0, "slice": 2, "x": 61, "y": 63, "size": 50, "reason": "poor"}
    folders[1].mkdir(exist_ok=True)
    for name, content in {
        ".annotator": {"image": "volume", "draft": draft, "labels": ["a"]},
        "review": [place],
    }.items():
        whole = json.dumps(content)
        at = start % len(whole)
        (folders[1] / f"{name}.json").write_text(whole[:at] + text + whole[at + length :])
    assert "of 6" in wording.prompt(Session(*folders))
    with suppress(BoxNetError):
        session = Session(*folders, review=folders[1])
        session.review(1)
        assert 0 <= session.editor.slice < 4


def test_relative_folders_stay_where_they_were_when_the_working_folder_changes(folders, six, monkeypatch):
    monkeypatch.chdir(folders[0].parent)
    session = Session(Path("images"), Path("clicks"))
    monkeypatch.chdir(folders[0])
    session.step(1)
    click(session, six())
    assert (folders[1] / "b.json").exists()


def test_a_class_in_another_letter_case_is_the_same_class(folders):
    session = Session(*folders, labels=["gland", "node"])
    session.choose_label("NODE")
    assert (session.labels, session.label) == (["gland", "node"], "node")


def test_bad_arguments_are_named(folders, tmp_path):
    (tmp_path / "review.json").write_text('{"image": "a"}')
    with pytest.raises(BoxNetError, match=r"review\.json: not a list of places"):
        Session(*folders, review=tmp_path)
    with pytest.raises(BoxNetError, match="is a file"):
        Session(folders[0], tmp_path / "review.json")
    with pytest.raises(BoxNetError, match="cannot be a class"):
        Session(*folders, labels=[" "])


def test_direction_clicks_outside_the_box_are_pointed_out(session, six):
    click(session, six(90)[:2] + six()[2:])
    assert "outside its box" in wording.prompt(session)


def test_without_the_extra_it_says_how_to_install_it(folders, monkeypatch):
    monkeypatch.setitem(sys.modules, "napari", None)
    with pytest.raises(BoxNetError, match=r'pip install "\.\[napari\]"'):
        annotator.annotate(*folders)


def test_the_logic_needs_no_qt_and_no_torch():
    code = "import sys, boxnet.apps.annotator.wording; print({'napari', 'qtpy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_frame_starts_from_its_series_file_and_is_saved_in_its_own(tmp_path, six):
    import nibabel

    images, clicks = tmp_path / "images", tmp_path / "clicks"
    (images / "ward").mkdir(parents=True)
    (clicks / "ward").mkdir(parents=True)
    cine = nibabel.Nifti1Image(np.zeros((200, 120, 2, 3), np.uint8), np.eye(4))
    cine.header.set_xyzt_units("mm", "sec")
    nibabel.save(cine, images / "ward/cine.nii.gz")
    series = json.dumps({"version": 2, "complete": False, "objects": [{"frame": 1, "slice": 0, "clicks": six()}]})
    (clicks / "ward/cine.json").write_text(series)
    session = Session(images, clicks)
    assert session.progress["ward/cine_t001"] == "started" and not session.counts()
    session.step(1)
    session.editor.select((61, 63))
    session.editor.delete()
    again = Session(images, clicks)
    again.go("ward/cine_t001")
    assert not again.counts() and (clicks / "ward/cine.json").read_text() == series

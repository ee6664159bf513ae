from types import SimpleNamespace

import numpy as np
import pytest
import tifffile

from boxnet.annotations import Shape, fill, read_clicks
from boxnet.apps.annotator.assistant import Advice, Assistant, whole_objects
from boxnet.apps.annotator.session import Session
from boxnet.apps.figures import Figure, undecided
from boxnet.errors import BoxNetError
from boxnet.imaging import Instances

IDS = np.zeros((1, 120, 200), np.int32)
IDS[0, 50:75, 40:80], IDS[0, 0:20, 140:170], IDS[0, 8:10, 150:155] = 1, 2, 0


def segment(image, window, index=0):
    left, top, width, height = window
    return Instances(IDS[:, top : top + height, left : left + width], np.array([0, 2, 1]), np.ones(3))


def scripted(rings=None, segment=segment):
    """An assistant whose model always finds the same objects."""
    outliner = SimpleNamespace(result=lambda: SimpleNamespace(rings=rings))
    return Assistant(SimpleNamespace(labels=["gland", "node"], segment=segment, outliner=outliner))


def proposing(session, assistant):
    """The session's editor, once it has the assistant's proposals."""
    session.advice = Advice(assistant, session.image)
    session.poll()
    assert assistant.news.get(timeout=30) == ""
    session.poll()
    return session.editor


def test_accepted_predictions_keep_their_pixels_and_are_marked_as_the_models(session):
    editor = proposing(session, scripted())
    editor.accept(editor.offered)
    saved = read_clicks(editor.file.path)
    assert [(shape.label, shape.source) for shape in saved.objects] == [("node", "model"), ("gland", "model")]
    for number, shape in enumerate(saved.objects, 1):
        assert (fill(shape.outline(), (120, 200)) == (IDS[0] == number)).all()
    assert not saved.is_complete()
    assert editor.offered == []


def test_an_object_that_is_clicked_is_no_longer_suggested(session, six):
    editor = proposing(session, scripted())
    for point in six():
        editor.click(point, "node")
    assert [figure.label for figure in editor.offered] == ["gland"]


def test_objects_cut_by_the_window_are_left_out_but_not_those_cut_by_the_image(session):
    window = 60, 0, 130, 100
    ((shape,),) = whole_objects(segment(None, window), ["gland", "node"], session.image, 0, window)
    assert shape.points.min(0).tolist() == [139.5, -0.5]


def test_too_large_a_view_is_refused(session):
    with pytest.raises(BoxNetError, match="Zoom in"):
        Advice(scripted(), session.image).predict(0, (0, 0, 9000, 9000))


def test_the_newest_outline_comes_first_and_a_failure_is_reported_once(session, six):
    old, new = (Figure([Shape(label="node", clicks=six(dx))], session.image) for dx in (0, 90))

    def rings(image, entries, neighbours):
        if entries is old.entries:
            raise MemoryError("no memory")
        return {0: [entries[0].tilted_box.corners]}

    assistant = scripted(rings)
    advice = Advice(assistant, session.image)
    advice.refine([old, new], [old, new])
    assert [assistant.news.get(timeout=30) for _ in range(2)] == ["", "The model failed: no memory"]
    assert new.sections[0].area == pytest.approx(new.entries[0].tilted_box.size.prod()) and old.sections is old.sketch
    advice.refine([old, new], [old, new])
    assistant.refiner.shutdown()
    assert assistant.news.empty()


@pytest.mark.slow
def test_a_slide_is_seen_at_the_training_spacing_that_it_is_asked_for(trained, tmp_path):
    resolution = {"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for side in (512, 128):
            file.write(np.zeros((side, side, 3), np.uint8), tile=(64, 64), subfiletype=int(side < 512), **resolution)
    for spacing in (None, (0.001,)):
        session = Session(tmp_path / "a.tif", tmp_path / "clicks", run=trained, training_spacing=spacing)
        session.advice.predict(0, (0, 0, 64, 64))
        news = session.assistant.news.get(timeout=120)
        assert news == "" if spacing else "--training-spacing" in news


def test_a_nucleus_and_its_cell_are_both_suggested_whole_and_both_selectable(session):
    ids = np.zeros((1, 120, 200), np.int32)
    ids[0, 20:100, 60:140], ids[0, 30:90, 70:130] = 1, 2
    editor = proposing(session, scripted(segment=lambda *_: Instances(ids, np.array([0, 1, 2]), np.ones(3))))
    cell, nucleus = editor.offered
    assert (fill(cell.entries[0].outline(), (120, 200)) == (ids[0] > 0)).all()
    assert undecided([cell, nucleus], [cell]) == [nucleus] and undecided([cell, nucleus], [nucleus]) == [cell]
    editor.accept([cell, nucleus])
    for point, wanted in ((105, 60), nucleus), ((135, 60), cell):
        editor.select(point)
        assert editor.selection == wanted.entries[0]

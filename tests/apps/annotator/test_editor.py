import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boxnet.annotations import read_clicks
from boxnet.apps.annotator.editor import Editor
from boxnet.apps.store import ClicksFile
from boxnet.errors import BoxNetError
from boxnet.imaging import open_image


@pytest.fixture
def editor(session):
    return session.editor


@pytest.fixture
def volume(session):
    session.go("volume")
    return session.editor


def click(editor, points, label="gland"):
    for point in points:
        editor.click(point, label)


def saved(editor):
    return read_clicks(editor.file.path, editor.file.size, editor.file.depth)


def complete_slices(editor):
    return [n for n in range(editor.file.depth) if saved(editor).is_complete(n, volume=editor.file.depth > 1)]


def rewrite(editor, **content):
    editor.file.path.parent.mkdir(exist_ok=True)
    editor.file.path.write_text(json.dumps(content))


def test_the_sixth_click_saves_an_object_and_no_background(editor, six):
    click(editor, six()[:5])
    assert not editor.file.path.exists()
    click(editor, six()[5:])
    assert json.loads(editor.file.path.read_text()) == {
        "version": 1,
        "size": [200, 120],
        "complete": False,
        "objects": [{"label": "gland", "clicks": [list(point) for point in six()]}],
    }
    assert complete_slices(editor) == []


def test_undo_and_redo_go_click_by_click(editor, six):
    click(editor, six())
    editor.undo()
    assert (list(editor.draft.points), editor.file.path.exists()) == (six()[:5], False)
    editor.redo()
    assert list(saved(editor).objects[0].clicks) == six()
    editor.undo()
    editor.click((100, 70), "gland")
    with pytest.raises(BoxNetError, match="Nothing to redo"):
        editor.redo()


def test_undo_shows_the_slice_it_changes(volume, six):
    volume.slice = 2
    click(volume, six())
    volume.slice = 0
    volume.undo()
    assert (volume.slice, len(volume.draft.points)) == (2, 5)


def test_clicks_on_two_slices_never_make_one_object(volume, six):
    click(volume, six()[:5])
    volume.slice = 1
    assert volume.draft.points == ()
    click(volume, six()[5:])
    assert (volume.annotation.objects, len(volume.draft.points)) == ((), 1)


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([(5, 5), (5, 5)], "must be apart"),
        ([(-30, 5)], "outside the image"),
        ([(x, 5) for x in range(6)], "no area"),
    ],
)
def test_a_useless_click_is_refused_and_the_others_stay(editor, points, message):
    click(editor, points[:-1])
    with pytest.raises(BoxNetError, match=message):
        click(editor, points[-1:])
    assert list(editor.draft.points) == points[:-1]


def test_a_click_just_outside_lands_on_the_edge(editor):
    click(editor, [(-3, 122)])
    assert editor.draft.points == ((-0.5, 119.5),)


def test_dragging_moves_one_click_of_the_draft_or_the_selection(editor, six):
    click(editor, six()[:3])
    editor.drag(2, (67, 40))
    click(editor, six()[3:] + six(90))
    editor.select((60, 62))
    editor.drag(4, (18, 49))
    first, second = saved(editor).objects
    assert list(first.clicks) == [*six()[:2], (67, 40), six()[3], (18, 49), six()[5]]
    assert list(second.clicks) == six(90)


def test_parts_share_a_new_group_and_a_class(editor, six):
    rewrite(editor, objects=[{"clicks": six(0, 30), "group": "1"}])
    editor.reload()
    click(editor, six())
    editor.add_part()
    click(editor, six(90), "node")
    assert [(shape.label, shape.group) for shape in saved(editor).objects[1:]] == [("gland", 2)] * 2
    editor.relabel("node")
    assert [shape.label for shape in saved(editor).objects] == ["object", "node", "node"]


def test_delete_needs_a_selection_that_can_be_seen(volume, six):
    click(volume, six() + six(90))
    volume.select((60, 62))
    volume.slice = 1
    with pytest.raises(BoxNetError, match="Right-click"):
        volume.delete()
    volume.slice = 0
    volume.delete()
    assert [list(shape.clicks) for shape in saved(volume).objects] == [six(90)]


def test_an_object_is_found_by_its_centre_even_outside_its_box(editor, six):
    click(editor, six(90)[:2] + six()[2:])
    editor.select(None)
    editor.select((151, 63))
    assert editor.selection is editor.annotation.objects[0]


def test_regions_are_rectangles_or_outlines_and_can_be_deleted(editor):
    for points in [(-50, -50), (30, 20)], [(100, 10), (150, 10), (120, 60)]:
        editor.mark_region()
        click(editor, points)
        editor.mark_region()
    assert saved(editor).regions[0].polygon == ((-0.5, -0.5), (30, -0.5), (30, 20), (-0.5, 20))
    editor.select((10, 10))
    editor.delete()
    assert [len(region.polygon) for region in saved(editor).regions] == [3]
    assert complete_slices(editor) == []


def test_a_region_that_crosses_itself_is_refused(editor):
    editor.mark_region()
    click(editor, [(0, 0), (50, 50), (50, 0), (0, 50)])
    with pytest.raises(BoxNetError, match="cross itself"):
        editor.mark_region()


def test_an_empty_image_can_be_complete_but_not_one_with_half_an_object(editor, six):
    click(editor, six()[:3])
    with pytest.raises(BoxNetError, match="half clicked"):
        editor.toggle_slice()
    editor.cancel()
    editor.toggle_slice()
    assert (saved(editor).objects, complete_slices(editor)) == ((), [0])
    editor.toggle_slice()
    assert not editor.file.path.exists()


def test_slices_are_complete_only_when_marked(volume, six):
    volume.slice = 1
    click(volume, six())
    assert complete_slices(volume) == []
    volume.toggle_slice()
    assert complete_slices(volume) == [1]
    volume.toggle_image()
    assert complete_slices(volume) == [0, 1, 2, 3]
    volume.toggle_slice()
    assert complete_slices(volume) == [0, 2, 3]


def test_editing_another_tools_volume_keeps_what_was_complete(volume, six):
    rewrite(volume, objects=[{"clicks": six(), "slice": 0}])
    volume.reload()
    volume.slice = 3
    click(volume, six())
    assert complete_slices(volume) == [0]


def test_a_region_takes_nothing_from_a_complete_image(editor, six):
    rewrite(editor, objects=[{"clicks": six()}])
    editor.reload()
    editor.mark_region()
    click(editor, [(0, 0), (9, 9)])
    editor.mark_region()
    assert complete_slices(editor) == [0]


def test_another_programs_change_is_taken_up_and_not_overwritten(editor, six):
    click(editor, six()[:5])
    rewrite(editor, objects=[{"clicks": six(90)}])
    with pytest.raises(BoxNetError, match="Another program"):
        click(editor, six()[5:])
    click(editor, six()[5:])
    assert [list(shape.clicks) for shape in saved(editor).objects] == [six(90), six()]


def test_a_file_damaged_while_open_is_never_overwritten(editor, six):
    click(editor, six())
    editor.file.path.write_text("{")
    for action in editor.undo, editor.toggle_image, editor.delete:
        with pytest.raises(BoxNetError, match="not valid JSON"):
            action()
    assert editor.file.path.read_text() == "{"


def test_a_failed_save_changes_nothing(editor, six, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    click(editor, six() + six(90)[:5])
    before = editor.state
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(BoxNetError, match="not saved: No space"):
        click(editor, six(90)[5:])
    assert editor.state is before
    assert saved(editor) == before.annotation


POINTS = st.tuples(st.floats(-15, 215), st.floats(-15, 135))
PLAIN = "cancel delete add_part mark_region toggle_slice toggle_image undo redo"
ACTIONS = st.one_of(
    st.lists(POINTS, min_size=1, max_size=2).map(lambda points: lambda editor: click(editor, points)),
    st.lists(POINTS, min_size=6, max_size=6, unique=True).map(lambda points: lambda editor: click(editor, points)),
    st.sampled_from(PLAIN.split()).map(lambda name: getattr(Editor, name)),
    POINTS.map(lambda point: lambda editor: editor.select(point)),
    POINTS.map(lambda point: lambda editor: editor.handles and editor.drag(len(editor.handles) - 1, point)),
    st.sampled_from("xy").map(lambda label: lambda editor: editor.relabel(label)),
    st.integers(0, 3).map(lambda n: lambda editor: setattr(editor, "slice", n % editor.file.depth)),
)


@settings(max_examples=60)
@given(name=st.sampled_from(["a.png", "volume.nii.gz"]), actions=st.lists(ACTIONS, min_size=10, max_size=40))
def test_whatever_is_done_the_file_is_what_is_shown_and_undo_takes_it_all_back(folders, name, actions):
    image, path = open_image(folders[0] / name), folders[1] / "any.json"
    editor = Editor(ClicksFile(path, image))
    for action in actions:
        with suppress(BoxNetError):
            action(editor)
        assert ClicksFile(path, image).load() == editor.annotation
    with pytest.raises(BoxNetError, match="Nothing to undo"):
        while True:
            editor.undo()
    assert not path.exists()

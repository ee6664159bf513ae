"""Every tool, on objects and on proposals, judged by the masks that the saved file gives."""

import json
from contextlib import suppress
from typing import get_args

import nibabel
import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boxnet.annotations import read_clicks
from boxnet.apps.annotator import wording
from boxnet.apps.annotator.editor import Editor
from boxnet.apps.annotator.session import Session
from boxnet.apps.annotator.state import Tool
from boxnet.apps.figures import Figure
from boxnet.apps.polygons import predicted
from boxnet.apps.slice_plane import SlicePlane, X, Y, Z
from boxnet.errors import BoxNetError
from boxnet.imaging import Instances
from boxnet.inference.refiner import Refiner


def six(x, y, a=20, b=14):
    return [(x - 2, y), (x + 2, y), (x, y - b), (x, y + b), (x - a, y), (x + a, y)]


class User:
    """Works on a picture or a volume of 120 × 80 pixels, where a model proposes a box about (90, 40)."""

    def __init__(self, folder, depth):
        self.folders = folder / ("a.png" if depth == 1 else "a.nii.gz"), folder / "clicks"
        if depth == 1:
            PIL.Image.new("L", (120, 80)).save(self.folders[0])
        else:
            nibabel.save(nibabel.Nifti1Image(np.zeros((120, 80, depth), np.uint8), np.eye(4)), self.folders[0])
        self.proposed = np.zeros((depth, 80, 120), np.int32)
        self.proposed[depth // 4 : depth - depth // 4, 25:56, 70:111] = 1
        self.reopen()

    def reopen(self):
        self.session = Session(*self.folders)
        self.editor = self.session.editor
        found = predicted(Instances(self.proposed, np.array([0, 1]), np.ones(2)), ["cell"])
        self.editor.proposals = [Figure(parts, self.session.image) for parts in found]

    def use(self, tool, *points, axis=Z, at=None):
        editor = self.editor
        editor.choose(tool)
        editor.axis = axis
        editor.go(axis, editor.cursor[axis] if at is None else at)
        for point in points:
            if tool in ("brush", "eraser"):
                editor.paint(point, 3, "cell")
            else:
                editor.click(point, "cell")
            self.session.record()

    def click_solid(self):
        self.use("solid", (10, 40), (50, 40), (30, 26), at=10)
        self.use("solid", (54, 10), (40, 3.5), axis=X, at=30)
        self.use("solid", (30, 16.5), axis=Y, at=40)

    def stored(self):
        return read_clicks(self.editor.file.path, (120, 80), len(self.proposed))

    def ids(self):
        return Refiner().masks(self.session.image, self.stored()).ids


@pytest.fixture
def user(tmp_path):
    return User(tmp_path, 1)


@pytest.fixture
def scan(tmp_path):
    return User(tmp_path, 20)


@pytest.fixture(params=["clicked", "proposed"])
def target(request, user):
    """An object about (90, 40), 40 pixels long."""
    if request.param == "clicked":
        user.use("six", *six(90, 40))
    return user


@pytest.mark.parametrize(
    ("tool", "points", "holds", "lacks"),
    [
        ("edge", [(78, 22)], (79, 25), (76, 19)),
        ("inside", [(90, 62)], (90, 62), (90, 72)),
        ("outside", [(84, 32)], (92, 48), (84, 32)),
        ("hole", six(90, 40, 6, 5), (100, 40), (90, 40)),
        ("brush", [[(90, 50), (90, 70)]], (90, 70), (96, 70)),
        ("eraser", [[(75, 20), (75, 60)]], (90, 40), (75, 40)),
    ],
)
def test_a_correction_is_saved_and_undone_in_one_step(target, tool, points, holds, lacks):
    before = target.editor.annotation
    target.use(tool, *points)
    ids = target.ids()[0]
    assert (ids.max(), ids[holds[::-1]], ids[lacks[::-1]], ids[40, 106]) == (1, 1, 0, 1)
    assert target.editor.offered == []
    target.editor.undo()
    assert target.editor.annotation == before


def test_split_and_merge(target):
    target.use("split", (85, 30), (85, 50))
    halves = target.ids()[0]
    assert {halves[40, 75], halves[40, 100]} == {1, 2} and halves[40, 84] == halves[40, 75] != halves[40, 86]
    target.use("merge", (75, 40), (100, 40))
    assert (target.ids()[0] == (halves > 0)).all() and len(target.stored().objects) == 1


def test_a_split_leaves_what_lies_beyond_the_line_whole(user):
    user.use("polygon", (5, 5), (55, 5), (55, 55), (5, 55), (5, 45), (45, 45), (45, 15), (5, 15))
    user.editor.finish("cell")
    user.use("split", (25, 2), (25, 18))
    ids = user.ids()[0]
    assert ids[10, 10] != ids[10, 40] == ids[50, 40] == ids[50, 10]


def test_clicked_objects_keep_their_clicks_when_merged(user):
    user.use("six", *six(25, 20), *six(35, 45))
    user.use("merge", (25, 20), (35, 45))
    assert user.ids().max() == 1 and all(shape.clicks for shape in user.stored().objects)


def test_a_spine_takes_its_width_from_the_next_click_also_after_a_kill(user):
    user.use("spine", (10, 10), (30, 14))
    user.reopen()
    user.use("spine", (55, 10))
    user.editor.finish("cell")
    user.session.record()
    user.reopen()
    assert "width" in wording.prompt(user.session)
    user.use("spine", (30, 19))
    (shape,) = user.stored().objects
    assert (len(shape.spine), shape.edge) == (3, ((30, 19),))
    assert user.ids()[0, [11, 17, 23], 30].tolist() == [1, 1, 0]


def test_a_point_goes_to_the_nearest_outline_and_the_selected_one_is_favoured(user):
    user.use("six", *six(25, 20), *six(25, 52))
    user.use("edge", (25, 35.5), (25, 4))
    assert [shape.edge for shape in user.stored().objects] == [((25, 4),), ((25, 35.5),)]


def test_deleting_a_hole_or_its_object_leaves_a_sound_file(user):
    user.use("six", *six(30, 40))
    user.use("hole", *six(30, 40, 6, 5))
    user.editor.select((30, 42))
    user.editor.delete()
    assert [shape.hole for shape in user.stored().objects] == [False]
    user.editor.undo()
    user.editor.select((45, 40))
    user.editor.delete()
    assert not user.editor.file.path.exists()


def test_a_proposal_is_stored_only_by_an_action_on_it(user):
    user.use("six", *six(30, 40))
    user.editor.toggle_image()
    assert (
        len(user.stored().objects) == 1
        and "1 dotted outline counts as background" in (wording.next_step(user.session, is_training=False)[0])
    )
    user.use("accept", (90, 40))
    assert ((user.ids() == 2) == user.proposed).all() and user.stored().objects[1].source == "model"


def test_a_rejection_lasts_until_an_object_is_clicked_there(user):
    user.use("reject", (90, 40))
    user.reopen()
    assert user.editor.offered == [] and not user.ids().any() and not user.session.counts()
    assert [shape.rejected for shape in user.stored().objects] == [True]
    user.use("six", *six(80, 40, 9, 9))
    assert [shape.rejected for shape in user.stored().objects] == [False]


def test_a_solid_is_clicked_in_three_planes_also_across_a_kill(scan):
    scan.use("solid", (10, 40), (50, 40), (30, 26), at=10)
    scan.use("solid", (54, 10), (40, 3.5), axis=X, at=30)
    scan.reopen()
    scan.use("solid", (30, 16.5), axis=Y, at=40)
    (shape,) = scan.stored().objects
    assert shape.extremes[2:] == ((30, 26, 10), (30, 54, 10), (30, 40, 3.5), (30, 40, 16.5))
    (figure,), ids = scan.editor.figures, scan.ids()
    assert sorted(figure.sections) == np.flatnonzero(ids.any((1, 2))).tolist() == list(range(4, 17))
    assert figure.area(SlicePlane(X, 30)).area == pytest.approx(ids[..., 30].sum(), rel=0.05)
    assert figure.area(SlicePlane(Y, 40)).area == pytest.approx(ids[:, 40].sum(), rel=0.05)


def test_a_cross_section_on_any_plane_replaces_what_the_solid_had_there(scan):
    scan.click_solid()
    for a in 8, 19:
        scan.use("six", *six(30, 40, a, 8), at=6)
    scan.use("six", *six(40, 10, 10, 6), axis=X, at=20)
    assert [(s.kind, s.axis, s.slice, s.group) for s in scan.stored().objects] == [
        ("extremes", None, None, 1),
        ("clicks", None, 6, 1),
        ("clicks", "x", 20, 1),
    ]
    scan.use("outside", (44, 40), at=12)
    scan.use("brush", [(30, 40), (30, 60)], at=14)
    ids = scan.ids()
    assert (ids.max(), ids[6, 40, 47], ids[6, 50, 30], ids[12, 40, 44], ids[14, 60, 30]) == (1, 1, 0, 0, 1)
    with pytest.raises(BoxNetError, match="Click the solid first"):
        scan.use("six", *six(40, 10, 10, 6), axis=X, at=62)


def test_a_solid_takes_in_a_cross_section_that_came_first_and_splits_into_solids(scan):
    scan.use("six", *six(30, 40), at=10)
    scan.click_solid()
    assert len(scan.editor.figures) == 1
    scan.use("split", (30, 20), (30, 60), at=10)
    ids = scan.ids()
    assert [figure.is_solid for figure in scan.editor.figures] == [True, True] and {*ids[10, 40, [20, 40]]} == {1, 2}


def test_a_3d_proposal_is_one_object_to_accept_correct_and_reject(scan):
    scan.use("reject", (40, 10), axis=X, at=90)
    assert not scan.ids().any() and scan.editor.offered == []
    scan.editor.undo()
    scan.use("accept", (90, 40), at=10)
    assert (scan.ids()[5:15] == scan.proposed[5:15]).all()
    scan.use("six", *six(90, 40, 8, 8), at=10)
    assert scan.ids()[9:12, 40, 105].tolist() == [1, 0, 1]
    scan.editor.delete(whole=True)
    assert not scan.editor.file.path.exists()


def test_every_key_of_version_2_is_shown_and_kept_through_an_edit(scan):
    objects = [
        {"label": "a", "group": "s", "corners": [[5, 5, 2], [25, 25, 8]], "inside": [[15, 15, 5]]},
        {"label": "a", "group": "s", "axis": "y", "slice": 15, "clicks": [[15, 2], [15, 8], [5, 5], [25, 5]]},
        {"label": "a", "slice": 5, "diameters": [[40, 10], [60, 12]], "span": [4, 7]},
        {"label": "a", "spine": [[10, 70, 3], [40, 70, 9]], "edge": [[25, 74, 6]]},
        {"label": "a", "slice": 1, "group": 7, "mask": {"origin": [50, 50], "size": [9, 9], "counts": [0, 81]}},
        {"label": "a", "slice": 1, "group": 7, "hole": True, "box": [[52, 52], [56, 52], [56, 56], [52, 56]]},
        {"label": "a", "slice": 1, "group": 7, "outside": [[58, 58]]},
        {"label": "a", "slice": 0, "rejected": True, "polygon": [[70, 5], [90, 5], [80, 15]]},
    ]
    scan.folders[1].mkdir()
    scan.editor.file.path.write_text(json.dumps({"version": 2, "objects": objects}))
    before = scan.stored()
    scan.reopen()
    assert len(scan.editor.figures) == 5 and all(figure.volume for figure in scan.editor.figures)
    scan.use("six", *six(90, 40), at=18)
    assert scan.stored().objects[:-1] == before.objects
    assert 5 in scan.stored().slices and 18 not in scan.stored().slices


POINTS = st.tuples(st.floats(0, 119), st.floats(0, 79))
STEPS = st.tuples(
    st.sampled_from(get_args(Tool.__value__)),
    st.sampled_from([Z, Z, X, Y]),
    st.lists(POINTS, min_size=1, max_size=6),
    st.sampled_from([lambda editor: editor.finish("cell"), Editor.delete, Editor.add_part, Editor.undo, id]),
)


@settings(max_examples=15)
@given(depth=st.sampled_from([1, 20]), steps=st.lists(STEPS, min_size=3, max_size=8))
def test_whatever_the_tools_do_the_file_can_be_read_and_undo_takes_it_all_back(tmp_path_factory, depth, steps):
    user = User(tmp_path_factory.mktemp("any"), depth)
    user.click_solid() if depth > 1 else user.use("six", *six(30, 40))
    for tool, axis, points, then in steps:
        axis = axis if depth > 1 else Z
        points = [(x, y if axis == Z else y / 4) for x, y in points]
        with suppress(BoxNetError):
            user.use(tool, *[points] if tool in ("brush", "eraser") else points, axis=axis)
        with suppress(BoxNetError):
            then(user.editor)
        assert user.editor.file.load() == user.editor.annotation and wording.prompt(user.session)
        assert all(figure.area(user.editor.plane()).is_valid for figure in user.editor.figures)
    with pytest.raises(BoxNetError, match="Nothing to undo"):
        while True:
            user.editor.undo()
    assert not user.editor.file.path.exists()

"""Version 2 of the clicks file is read, checked and written, and what BoxNet cannot use yet is refused by name."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from boxnet.annotations import Annotation, Shape, read_clicks, write_clicks
from boxnet.annotations.clicks import MAX_RUNS, MAX_VERTICES, NO_SERIES, VERSION_2_KEYS
from boxnet.annotations.clicks_file import examine_clicks, misfits
from boxnet.errors import BoxNetError

STORED = Path(__file__).parent / "stored" / "version_2.json"
MANUAL = Path(__file__).parents[2] / "docs" / "clicks.md"
SIZE, DEPTH = (90, 60), 12
BOX = {"box": [[1, 1], [9, 1], [9, 9], [1, 9]]}
EXTREMES = [[2, 5, 3], [9, 5, 3], [5, 1, 3], [5, 8, 3], [5, 5, 1], [5, 5, 6]]
DIAMETER = {"diameters": [[1, 1], [9, 3]]}
MASK = {"origin": [3, 4], "size": [2, 3], "counts": [1, 4, 1]}


@pytest.fixture
def save(tmp_path):
    def saved(*objects, **keys):
        (tmp_path / "a.json").write_text(json.dumps({**keys, "objects": objects}))
        return tmp_path / "a.json"

    return saved


def faults(path, depth=DEPTH):
    """What is wrong with a file, as the clicks of one volume."""
    return [line.removeprefix(f"{path}: ") for line in examine_clicks(path, SIZE, depth).problems]


def keys_of(annotation):
    return {key for shape in annotation.objects for key in shape.version_2_keys}


def test_the_stored_file_has_every_key_and_is_written_back_the_same(tmp_path):
    annotation = read_clicks(STORED)
    assert keys_of(annotation) == set(VERSION_2_KEYS)
    assert annotation.instance_ids() == [1, 1, 1, 1, 2, 2, 3, 4, 5, 0]
    assert [shape.dimensions for shape in annotation.objects] == [3, 2, 2, 2, 3, 2, 3, 2, 2, 2]
    assert faults(STORED) == ["object 7: 'frame' is for the clicks file of a time series, and this image is not one"]
    write_clicks(tmp_path / "a.json", annotation)
    assert json.loads((tmp_path / "a.json").read_text()) == json.loads(STORED.read_text())


def test_the_manual_has_a_sound_example_of_every_key(tmp_path):
    shown = set()
    for example in re.findall(r"(?ms)^```json\n(.*?)^```", MANUAL.read_text("utf-8")):
        (tmp_path / "a.json").write_text(example)
        annotation = read_clicks(tmp_path / "a.json")
        is_volume = any(shape.slice or shape.dimensions == 3 for shape in annotation.objects)
        assert list(misfits(annotation, (320, 240), 40 if is_volume else 1)) == []
        shown |= keys_of(annotation)
    assert shown == set(VERSION_2_KEYS)


@st.composite
def entries(draw):
    kind = draw(st.sampled_from(["box", "extremes", "corners", "spine", "diameters", "mask"]))
    is_solid = kind in ("extremes", "corners") or (kind == "spine" and draw(st.booleans()))
    entry = {"label": "a", "group": draw(st.integers(0, 3))}

    def points(count):
        axis = st.lists(st.floats(-1e6, 1e6), min_size=count, max_size=count, unique=True)
        return [list(point) for point in zip(*(draw(axis) for _ in range(2 + is_solid)), strict=True)]

    if kind == "mask":
        runs = draw(st.lists(st.integers(1, 50), min_size=2, max_size=6))
        entry["mask"] = {"origin": [draw(st.integers(0, 999)), 0], "size": [1, sum(runs)], "counts": runs}
    else:
        entry |= BOX if kind == "box" else {kind: points({"extremes": 6, "corners": 2}.get(kind, 4))}
    first, second, third = points(3)
    optional = {"edge": [first], "inside": [second], "outside": [third], "frame": draw(st.integers(1, 99))}
    optional[draw(st.sampled_from(["hole", "rejected"]))] = True
    if not is_solid:
        entry["slice"], optional["axis"] = 5, draw(st.sampled_from("xy"))
    if kind == "diameters":
        ends = np.array(entry[kind])
        assume(len(ends) == 2 or np.linalg.matrix_rank(ends - ends[0], 1e-3) == 2)
        optional["span"] = [draw(st.integers(0, 5)), draw(st.integers(5, 9))]
    return entry | {key: value for key, value in optional.items() if draw(st.booleans())}


@given(st.lists(entries(), min_size=1, max_size=4))
def test_a_round_trip_loses_nothing(save, objects):
    path = save(*objects, version=2)
    annotation = read_clicks(path)
    write_clicks(path, annotation)
    version = 2 if any(key in entry for entry in objects for key in VERSION_2_KEYS) else 1
    assert json.loads(path.read_text()) == {"version": version, "objects": objects}
    assert read_clicks(path) == annotation


def test_a_mutated_file_is_kept_whole_or_refused_by_name(tmp_path, mutate):
    path, outcomes = tmp_path / "a.json", set()
    for seed in range(400):
        path.write_bytes(mutate(STORED.read_bytes(), seed))
        problems = examine_clicks(path, SIZE, (1, DEPTH)[seed % 2]).problems
        assert problems and all(line.startswith(str(path)) and "\n" not in line for line in problems)
        if annotation := examine_clicks(path).annotation:
            write_clicks(path, annotation)
            assert read_clicks(path) == annotation
        outcomes.add(annotation is None)
    assert outcomes == {True, False}


def test_a_file_that_says_no_more_than_version_1_is_used_and_written_as_that(save):
    path = save(BOX | {"frame": 0, "hole": False, "rejected": False, "edge": []}, version=2)
    annotation = read_clicks(path, SIZE)
    assert annotation.objects[0].tilted_box.size.tolist() == [8, 8]
    write_clicks(path, annotation)
    assert json.loads(path.read_text()) == {"version": 1, "size": [90, 60], "objects": [{"label": "object"} | BOX]}


def test_the_version_follows_the_objects():
    plain = Annotation(objects=[BOX])
    corrected = plain.replace(objects=[Shape(**BOX, edge=[[1, 5]])])
    assert [plain.version, corrected.version, corrected.replace(objects=[BOX]).version] == [1, 2, 1]


@pytest.mark.parametrize("header", [{}, {"version": 1}])
def test_version_1_has_none_of_the_new_keys(save, header):
    path = save(*json.loads(STORED.read_text())["objects"], **header)
    assert {line.split("'")[1] for line in examine_clicks(path).problems} == set(VERSION_2_KEYS)
    with pytest.raises(BoxNetError, match=r"""a\.json: object 2: 'frame' needs "version": 2"""):
        read_clicks(save(BOX, BOX | {"frame": 1}, **header))
    assert read_clicks(save(BOX | {"frame": 0, "edge": []}, **header)).version == 1


def test_each_key_that_cannot_be_used_is_refused_once_at_its_first_place(save):
    refused = {line.split("'")[1] for line in examine_clicks(STORED, SIZE, DEPTH).problems}
    assert refused == {"frame"}
    region, spine = {"frame": 2, "polygon": BOX["box"]}, {"spine": [[1, 1], [9, 3]]}
    path = save(BOX, spine, spine, DIAMETER, version=2, regions=[region])
    assert examine_clicks(path, SIZE).problems == [
        f"{path}: region 1: {NO_SERIES.format('frame')}",
    ]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"extremes": EXTREMES[:5]}, "'extremes': has 5 points, not 6"),
        ({"slice": 1, "diameters": [[0, 0], [4, 0], [1, 0], [3, 0]]}, "'diameters': both lie on one line"),
        ({"extremes": []}, "'extremes': has 0 points, not 6"),
        ({"extremes": [*EXTREMES[:5], [5, 5]]}, "'extremes': point 6 should be [x, y, slice]"),
        ({"extremes": EXTREMES, "slice": 3}, "'extremes': a solid has no 'slice'"),
        ({"extremes": EXTREMES, "edge": [[1, 2]]}, "'edge': every point should be [x, y, slice]"),
        ({"extremes": [*EXTREMES[:5], [5, 5, 13]]}, "'extremes': the click at (5, 5, 13) is outside"),
        ({"extremes": EXTREMES, "corners": EXTREMES[:2]}, "needs exactly one of 'extremes', 'corners'"),
        ({"corners": [[1, 1, 1], [1, 5, 5]]}, "'corners': its points have one x or one y"),
        ({"corners": [[1, 1, 12], [5, 5, 15]]}, "'corners': lies outside the image of 90×60×12"),
        ({"spine": [[1, 1], [1, 1]], "slice": 0}, "'spine': needs two or more different points"),
        ({"spine": [[1, 1, 1], [5, 5, 5]], "slice": 0}, "'spine': every point should be [x, y], as the entry has"),
        ({"spine": [[1, 1], [5, 5]]}, "has no 'slice', and the image is a volume"),
        ({"spine": [[1, 1], [5]]}, "'spine': point 2 should be [x, y] or [x, y, slice]"),
        (BOX | {"slice": 0, "inside": [[5, 75]]}, "'inside': the click at (5, 75) is outside"),
        (BOX | {"slice": 0, "inside": [[5, 5]], "outside": [[5, 5]]}, "one point is both 'inside' and 'outside'"),
        ({"slice": 0, "edge": [[5, 5]]}, "'edge' needs a shape to correct"),
        ({"slice": 0, "edge": [[5, 5]], "group": 1}, "'edge' needs an object in group 1"),
        (BOX | {"slice": 0, "hole": True}, "'hole' needs 'group'"),
        (BOX | {"slice": 0, "hole": True, "group": 1}, "'hole' needs an object in group 1"),
        (BOX | {"hole": True, "rejected": True, "group": 1}, "cannot be both 'hole' and 'rejected'"),
        (BOX | {"rejected": "yes"}, "'rejected': input should be a valid boolean"),
        (BOX | {"axis": "x"}, "'axis' needs 'slice'"),
        (BOX | {"axis": "z", "slice": 0}, "'axis': input should be 'x' or 'y'"),
        (BOX | {"axis": "y", "slice": 60}, "is on slice 60, but the last is 59"),
        (BOX | {"axis": "x", "slice": 89, "edge": [[5, 30]]}, "'edge': the click at (5, 30) is outside"),
        (BOX | {"frame": -1}, "'frame': input should be greater than or equal to 0"),
        ({"diameters": BOX["box"][:3]}, "'diameters': has 3 points, not 2 or 4"),
        ({"diameters": [[1, 1], [9, 3], [4, 4], [4, 4]]}, "'diameters': the two ends of a diameter coincide"),
        (BOX | {"slice": 3, "span": [2, 4]}, "'span' needs 'diameters'"),
        (DIAMETER | {"slice": 3, "span": [4, 6]}, "'span': [4, 6] should be [first, last], and hold slice 3"),
        (DIAMETER | {"slice": 3, "span": [2, 12]}, "'span': ends on slice 12, but the last is 11"),
        (DIAMETER | {"slice": 3, "span": [2]}, "'span': should be [first slice, last slice]"),
        ({"mask": "abc"}, "'mask': should be a JSON object"),
        ({"mask": MASK | {"counts": [1, 4]}}, "'mask': its 'counts' do not add up to the 6 pixels"),
        ({"mask": MASK | {"counts": [6]}}, "'mask': is empty"),
        ({"mask": MASK | {"counts": [-1, 7]}}, "'mask': 'counts': input should be greater than or equal to 0"),
        ({"mask": MASK | {"size": [6]}}, "'mask': 'size': should be [height, width]"),
        ({"mask": MASK | {"order": "F"}}, "'mask': unknown key 'order'"),
        ({"mask": {"size": [1, 1], "counts": [0, 1]}}, "'mask': has no 'origin'"),
        ({"mask": MASK | {"origin": [88, 0]}, "slice": 0}, "'mask': its window reaches beyond the image"),
        ({"mask": MASK | {"size": [10**6] * 2, "counts": [0, 10**12]}}, "'mask': spans more than the limit"),
        ({"mask": MASK | {"counts": [0] * (MAX_RUNS + 1)}}, "'mask': 'counts': lists 2,000,001, which is over"),
        ({"spine": [[0, 0]] * (MAX_VERTICES + 1)}, "'spine': lists 200,001, which is over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_gets_one_line_with_its_object_and_key(save, entry, cause):
    (line,) = faults(save(BOX | {"slice": 0}, entry, version=2))
    assert line.startswith(f"object 2: {cause}")


@pytest.mark.parametrize(
    ("entry", "key"), [({"extremes": EXTREMES}, "extremes"), (BOX | {"axis": "x", "slice": 3}, "axis")]
)
def test_a_2d_image_has_no_third_axis(save, entry, key):
    assert faults(save(entry, version=2), depth=1) == [f"object 1: {key!r}: is for a volume, but the image is 2D"]


def test_a_solid_may_lie_on_one_slice(save):
    assert faults(save({"extremes": [[x, y, 11] for x, y, _ in EXTREMES]}, version=2)) == []

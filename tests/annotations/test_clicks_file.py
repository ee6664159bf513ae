import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxnet.annotations import Annotation, Shape, find_clicks, read_clicks, write_clicks
from boxnet.errors import BoxNetError

STORED = Path(__file__).parent / "stored" / "version_1.json"
CLICKS = [[18, 20], [22, 20], [20, 14], [8, 20], [32, 21], [19, 26]]


def saved(folder, content):
    path = folder / "a.json"
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def test_a_stored_file_of_version_1_keeps_its_meaning_and_is_written_back_the_same(tmp_path):
    annotation = read_clicks(STORED, (90, 60), 3)
    assert annotation.instance_ids() == [1, 1, 2, 3]
    assert [shape.tilted_box.size.tolist() for shape in annotation.objects[:3]] == [[24, 12], [21, 10], [20, 15]]
    assert [annotation.is_complete(index, volume=True) for index in range(3)] == [True, False, False]
    write_clicks(tmp_path / "a.json", annotation)
    assert json.loads((tmp_path / "a.json").read_text()) == json.loads(STORED.read_text())


@given(st.text(max_size=20).map("a{}".format), st.floats(-1e6, 1e6), st.none() | st.integers() | st.text())
def test_round_trip(tmp_path, label, shift, group):
    shape = Shape(label=label, group=group, clicks=CLICKS).moved(lambda points: points + shift)
    write_clicks(tmp_path / "a.json", Annotation(objects=[shape]))
    assert read_clicks(tmp_path / "a.json") == Annotation(objects=[shape])


def test_every_written_object_has_a_label(tmp_path):
    write_clicks(tmp_path / "a.json", Annotation(objects=[Shape(clicks=CLICKS)]))
    assert json.loads((tmp_path / "a.json").read_text())["objects"] == [{"label": "object", "clicks": CLICKS}]


def test_a_mutated_file_is_read_or_refused_by_name(tmp_path, mutate):
    path, outcomes = tmp_path / "a.json", set()
    for seed in range(500):
        path.write_bytes(mutate(STORED.read_bytes(), seed))
        try:
            write_clicks(path, read_clicks(path, (90, 60), 3))
            outcomes.add("read")
        except BoxNetError as error:
            assert all(line.startswith(str(path)) for line in str(error).splitlines())
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_notepad_is_read(tmp_path, encoding):
    (tmp_path / "a.json").write_text(STORED.read_text(), encoding, newline="\r\n")
    assert read_clicks(tmp_path / "a.json") == read_clicks(STORED)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"objects": [', "not valid JSON"),
        pytest.param("[" * 100_000, "nested too deeply|not valid JSON", id="nested"),
        ('{"objects": [], "objects": []}', "'objects' twice"),
        ({"version": 3, "objects": []}, "version 3 is newer"),
        ({"objects": [], "size": [60, 90]}, "60×90 pixels, but the image has 90×60"),
        ({"objects": [], "size": [90]}, r"'size': should be \[width, height\]"),
        ({}, "has no 'objects'"),
        ({"objects": [], "region": []}, "unknown key 'region'"),
        ({"objects": [], "slices": [1]}, "lists 1, but the last is 0"),
        ({"objects": [{"clicks": CLICKS}, {"clicks": CLICKS[1:]}]}, "object 2: has 5 clicks"),
        ({"objects": [{"clicks": [*CLICKS[:5], [19, 75]]}]}, r"\(19, 75\) is outside"),
        ({"objects": [{"box": [[100, 0], [110, 0], [110, 9], [100, 9]]}]}, "lies outside"),
        ({"objects": [{"clicks": CLICKS, "group": 1, "label": label} for label in "ab"]}, "another part of group"),
    ],
)
def test_a_fault_is_named(tmp_path, content, cause):
    with pytest.raises(BoxNetError, match=cause):
        read_clicks(saved(tmp_path, content), (90, 60))


def test_every_fault_gets_a_line(tmp_path):
    with pytest.raises(BoxNetError) as raised:
        read_clicks(saved(tmp_path, {"objects": [{"clicks": CLICKS}] * 3}), (90, 60), 5)
    assert str(raised.value).count("has no 'slice'") == 3


def test_a_fault_in_a_key_or_an_object_hides_no_other(tmp_path):
    far = [*CLICKS[:5], [19, 75]]
    objects = [{"clicks": CLICKS, "lable": "a"}, {"clicks": far}, {"clicks": [*CLICKS[:5], [1, "2"]]}, {"clicks": far}]
    with pytest.raises(BoxNetError) as raised:
        read_clicks(saved(tmp_path, {"objects": objects, "slices": [1], "complet": True}), (90, 60))
    assert sorted(line.partition("a.json: ")[2] for line in str(raised.value).splitlines()) == [
        "'slices' lists 1, but the last is 0",
        "object 1: unknown key 'lable'",
        "object 2: the click at (19, 75) is outside the image of 90×60 pixels",
        "object 3: 'clicks': point 6 should be [x, y] in pixels",
        "object 4: the click at (19, 75) is outside the image of 90×60 pixels",
        "unknown key 'complet'",
    ]


def test_clicks_just_outside_move_onto_the_edge_and_keep_their_direction(tmp_path):
    path = saved(tmp_path, {"objects": [{"clicks": [[-2.5, 20], [2, 22], [-4, 20], [9, 22], [3, 10], [2, 63]]}]})
    (shape,) = read_clicks(path, (90, 60)).objects
    assert shape.points.tolist() == [[-0.5, 20], [4, 22], [-0.5, 20], [9, 22], [3, 10], [2, 59.5]]


def test_clicks_are_found_by_stem(tmp_path):
    for name in "a.b.JSON", "e\u0301.json", "._a.json", "notes.txt":
        (tmp_path / name).touch()
    assert list(find_clicks(tmp_path)) == ["a.b", "é"]

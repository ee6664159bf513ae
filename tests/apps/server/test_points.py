"""Grouping points and reading XML, for any input, without a server."""

import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxnet.annotations import Shape
from boxnet.errors import BoxNetError
from boxnet.imaging import open_image

pytest.importorskip("monailabel")

from boxnet.apps.server.asap import read_asap, write_asap
from boxnet.apps.server.client_grid import ClientGrid
from boxnet.apps.server.points import ClientClicks

EARLIER = Shape(label="a", clicks=[[98, 60], [102, 60], [100, 50], [100, 70], [85, 60], [115, 60]])
POLYGON = Shape(label='<"ü" & co>', polygon=[[0.5, 0.5], [9.5, 0.5], [9.5, 7.5], [3.5, 4.5]])
points = st.tuples(st.integers(-20, 70), st.integers(-20, 40), st.sampled_from([0] * 9 + [1]))


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    path = tmp_path_factory.mktemp("points") / "a.png"
    PIL.Image.new("L", (120, 80)).save(path)
    return open_image(path)


@given(st.lists(st.lists(points, max_size=20), max_size=5))
def test_no_requests_take_away_an_earlier_object_and_repeating_one_changes_nothing(image, requests):
    clicks, objects, grid = ClientClicks(), [EARLIER], ClientGrid(image)
    for sent in requests:
        objects = clicks.update(objects, {"a": sent}, grid)
        assert EARLIER in objects and clicks.unfinished.get("a", 0) == len(sent) % 6
        assert clicks.update(objects, {"a": sent}, grid) == objects


def test_a_polygon_survives_the_trip_to_qupath_and_back(image):
    path = image.path.with_suffix(".xml")
    path.write_text(write_asap([POLYGON], [POLYGON.label]), encoding="utf-8")
    assert read_asap(path, image, predicted=True).objects == (POLYGON.replace(source="model"),)


@given(st.integers(0, 600), st.integers(0, 12), st.sampled_from(["", "nan", "-1e99", '"', "<", "Polyline", "Ellipse"]))
def test_damaged_xml_gives_a_result_or_a_message(image, start, length, text):
    whole, path = write_asap([POLYGON], [POLYGON.label]), image.path.with_suffix(".xml")
    path.write_text(whole[:start] + text + whole[start + length :], encoding="utf-8")
    try:
        assert read_asap(path, image, predicted=False).size == image.size
    except BoxNetError as error:
        assert str(error).startswith("a: ")

import csv
import json
import math
from types import SimpleNamespace

import numpy as np
import pytest

from boxnet.imaging.instances import Instances
from boxnet.outputs.tables import OBJECT_COLUMNS, object_rows, write_csv, write_objects


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1+1", "\r=1", " =1", "＝1+1"])
def test_a_formula_is_written_as_text(tmp_path, text):
    write_csv(tmp_path / "t.csv", [text], [{text: text}])
    assert read(tmp_path / "t.csv") == [{"'" + text: "'" + text}]


@pytest.mark.parametrize("text", ["<b>=1+1", 'a,"b"\nc', "é 細胞", "007", "a;=1+1"])
def test_other_text_is_quoted_and_unchanged(tmp_path, text):
    write_csv(tmp_path / "t.csv", ["name", "value", "absent"], [{"name": text, "value": -1.5}])
    assert read(tmp_path / "t.csv") == [{"name": text, "value": "-1.5", "absent": ""}]
    assert (tmp_path / "t.csv").read_bytes().startswith(b'name,value,absent\r\n"')


@pytest.mark.parametrize(
    ("depth", "spacing", "area", "volume"),
    [
        (1, None, None, None),
        (1, (0.00025, 0.0005, math.nan), 7.5e-7, None),
        (3, (0.5, 2.0, 3.0), None, 54.0),
        (3, (0.5, 2.0, math.nan), None, None),
    ],
)
def test_rows_give_position_and_size(tmp_path, depth, spacing, area, volume):
    ids = np.zeros((depth, 6, 9), np.uint16)
    ids[:, 1:3, 4:7] = 2
    instances = Instances(ids, np.array([0, 1, 2]), np.array([0, 0.1, 0.75], np.float32))
    rows = object_rows(
        SimpleNamespace(stem="a", spacing=spacing, is_volume=depth > 1, affine=None), instances, ["cell", "gland"]
    )
    expected = ("a", 2, "gland", 5.0, 1.5, (depth - 1) / 2, 6 * depth, area, volume, 0.75, None, 6 * depth)
    expected += (volume and round(math.hypot(1, 2, 6), 6),)
    assert json.loads(json.dumps(rows)) == [dict(zip(OBJECT_COLUMNS, expected, strict=True))]
    write_objects(tmp_path / "objects.csv", iter(rows))
    assert read(tmp_path / "objects.csv")[0]["pixels"] == str(6 * depth)


def test_a_tilted_gantry_gives_true_volumes():
    affine = np.diag([0.5, 0.5, 2.0, 1])
    affine[1, 2] = 2 * math.tan(math.radians(25))
    image = SimpleNamespace(
        stem="a", spacing=np.linalg.norm(affine[:3, :3], axis=0).tolist(), is_volume=True, affine=affine
    )
    (row,) = object_rows(image, Instances(np.ones((4, 5, 5), int), np.arange(2), np.ones(2)), ["liver"])
    assert row["volume_mm3"] == 50
    assert row["diameter_mm"] == pytest.approx(math.hypot(2, 2 + 3 * affine[1, 2], 6))


@pytest.mark.parametrize("slices", [1, 30])
def test_the_longest_diameter_runs_in_any_direction(slices):
    z, y, x = np.mgrid[:slices, :60, :60]
    ids = np.pad(np.where(np.hypot(x - 30, y - 30) <= 20, 3, x < 2), [(0, 1), (0, 0), (0, 0)])
    image = SimpleNamespace(stem="a", spacing=(1, 1, 2), is_volume=True, affine=None)
    rows = object_rows(image, Instances(ids, np.ones(4, int), np.ones(4)), ["a"])
    height = 2 * z.max()
    assert [row["diameter_mm"] for row in rows] == pytest.approx([math.hypot(1, 59, height), math.hypot(40, height)])


def test_an_object_holds_the_pixels_of_those_within_it_and_an_open_ended_one_has_no_volume():
    ids = np.tile([1, 1, 1, 1, 2, 2, 3, 4], (2, 1, 1))
    instances = Instances(ids, np.array([0, 1, 3, 4, 1]), np.ones(5), np.array([0, 0, 1, 2, 0]), np.arange(5) == 4)
    image = SimpleNamespace(stem="a", spacing=(1, 1, 1), is_volume=True, affine=None)
    rows = object_rows(image, instances, ["cell", "", "nucleus", "nucleolus"])
    assert [[row[key] for key in ("class", "parent", "pixels", "whole_pixels", "volume_mm3")] for row in rows] == [
        ["cell", None, 8, 14, 8],
        ["nucleus", 1, 4, 6, 4],
        ["nucleolus", 2, 2, 2, 2],
        ["cell", None, 2, 2, None],
    ]


def test_no_objects_leave_a_header(tmp_path):
    write_objects(tmp_path / "objects.csv", [])
    assert (tmp_path / "objects.csv").read_text().strip() == ",".join(OBJECT_COLUMNS)

import csv
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import regionprops

from boxnet.imaging import Image, Instances
from boxnet.imaging.derived import with_channels
from boxnet.outputs import measuring, tables
from boxnet.outputs.csv_file import write_csv
from boxnet.outputs.results import Results
from boxnet.outputs.tables import OBJECT_COLUMNS, object_rows


class InMemory(Image):
    def __init__(self, pixels, name="a", **geometry):
        super().__init__(Path(f"{name}.png"), pixels.shape, pixels.dtype, **geometry)
        self.pixels, self.stem = pixels, name

    def _decode(self):
        return self.pixels


def blank(ids, **geometry):
    return InMemory(np.zeros((*ids.shape, 1), np.uint8), **geometry)


def alike(ids):
    return Instances(ids, np.ones(ids.max() + 1, int), np.ones(ids.max() + 1))


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1+1", "\r=1", " =1", "＝1+1"])
def test_a_formula_is_written_as_text(tmp_path, text):
    write_csv(tmp_path / "t.csv", [text], [{text: text}])
    assert read(tmp_path / "t.csv") == [{"'" + text: "'" + text}]


@pytest.mark.parametrize("text", ["<b>=1+1", 'a,"b"\nc', "é 細胞", "007", "a;=1+1"])
def test_other_text_is_quoted_and_unchanged(tmp_path, text):
    write_csv(tmp_path / "t.csv", ["name", "value", "absent"], [{"name": text, "value": -1.5}])
    assert read(tmp_path / "t.csv") == [{"name": text, "value": "-1.5", "absent": ""}]
    mark = b"" if text.isascii() else b"\xef\xbb\xbf"  # by which Excel knows UTF-8
    assert (tmp_path / "t.csv").read_bytes().startswith(mark + b'name,value,absent\r\n"')


@pytest.mark.parametrize(
    ("depth", "spacing", "area", "volume"),
    [
        (1, None, None, None),
        (1, (0.00025, 0.0005, math.nan), 7.5e-7, None),
        (3, (0.5, 2.0, 3.0), None, 54.0),
        (3, (0.5, 2.0, math.nan), None, None),
    ],
)
def test_rows_give_position_and_size(depth, spacing, area, volume):
    ids = np.zeros((depth, 6, 9), np.uint16)
    ids[:, 1:3, 4:7] = 2
    instances = Instances(ids, np.array([0, 1, 2]), np.array([0, 0.1, 0.75], np.float32))
    (row,) = object_rows(blank(ids, spacing=spacing), instances, ["cell", "gland"])
    expected = ("a", 2, "gland", 5.0, 1.5, (depth - 1) / 2, 6 * depth, area, volume, 0.75, None, 6 * depth)
    expected += (volume and round(math.hypot(1, 2, 6), 6), 0, int(depth > 1))
    assert [row[column] for column in OBJECT_COLUMNS] == list(expected)


def test_a_tilted_gantry_gives_true_volumes():
    affine = np.diag([0.5, 0.5, 2.0, 1])
    affine[1, 2] = 2 * math.tan(math.radians(25))
    image = blank(np.ones((4, 5, 5)), spacing=np.linalg.norm(affine[:3, :3], axis=0).tolist(), affine=affine)
    (row,) = object_rows(image, Instances(np.ones((4, 5, 5), int), np.arange(2), np.ones(2)), ["liver"])
    assert row["volume_mm3"] == 50
    assert row["diameter_mm"] == pytest.approx(math.hypot(2, 2 + 3 * affine[1, 2], 6))


@pytest.mark.parametrize("slices", [1, 30])
def test_the_longest_diameter_runs_in_any_direction(slices):
    z, y, x = np.mgrid[:slices, :60, :60]
    ids = np.pad(np.where(np.hypot(x - 30, y - 30) <= 20, 3, x < 2), [(0, 1), (0, 0), (0, 0)])
    image = blank(ids, spacing=(1, 1, 2))
    rows = object_rows(image, Instances(ids, np.ones(4, int), np.ones(4)), ["a"])
    height = 2 * z.max()
    assert [row["diameter_mm"] for row in rows] == pytest.approx([math.hypot(1, 59, height), math.hypot(40, height)])


def test_an_object_holds_the_pixels_of_those_within_it_and_an_open_ended_one_has_no_volume():
    ids = np.tile([1, 1, 1, 1, 2, 2, 3, 4], (2, 1, 1))
    instances = Instances(ids, np.array([0, 1, 3, 4, 1]), np.ones(5), np.array([0, 0, 1, 2, 0]), np.arange(5) == 4)
    image = blank(ids, spacing=(1, 1, 1))
    rows = object_rows(image, instances, ["cell", "", "nucleus", "nucleolus"])
    assert [[row[key] for key in ("class", "parent", "pixels", "whole_pixels", "volume_mm3")] for row in rows] == [
        ["cell", None, 8, 14, 8],
        ["nucleus", 1, 4, 6, 4],
        ["nucleolus", 2, 2, 2, 2],
        ["cell", None, 2, 2, None],
    ]


def test_children_are_counted_and_a_crossed_object_is_whole():
    ids = np.array([[[1, 1, 2, 3, 4, 5]]])
    parents, covered = np.array([0, 0, 1, 1, 0, 0]), np.array([[4, 0, 0, 5]])
    rows = object_rows(blank(ids), Instances(ids, np.ones(6, int), np.ones(6), parents, covered=covered), ["a"])
    assert [(row["children"], row["whole_pixels"]) for row in rows] == [(2, 4), (0, 1), (0, 1), (0, 2), (0, 1)]


@given(st.integers(0, 10**6), st.sampled_from([1, 5]), st.sampled_from(["u1", "i2", "f4"]), st.sampled_from([7, 1024]))
def test_measurements_agree_with_scikit_image_whatever_the_pieces(seed, depth, dtype, side):
    random = np.random.default_rng(seed)
    coarse = random.choice(6, (depth, 5, 6), p=[0.5, *[0.1] * 5]).repeat(4, 1).repeat(4, 2)
    ids = np.where(random.random(coarse.shape) < random.random() / 2, random.integers(3, size=coarse.shape), coarse)
    ids[0, 3, 3], ids[0, 9, 2:7] = 7, 8
    pixels = random.uniform(0, 250, (*ids.shape, 2)).astype(dtype)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(measuring, "SIDE", side)
        patch.setattr(tables, "_BATCH", side // 2)
        rows = object_rows(InMemory(pixels, spacing=(0.0005, 0.0005, 0.002)), alike(ids), ["a"])
    axes = slice(None) if depth > 1 else 0
    regions = regionprops(ids[axes], pixels[axes].astype(float), spacing=(2, 0.5, 0.5)[depth == 1 :])
    for row, region in zip(rows, regions, strict=True):
        wanted = {"volume_um3" if depth > 1 else "area_um2": region.area}
        if depth == 1:
            wanted |= {"perimeter_um": region.perimeter, "solidity": region.solidity}
            wanted["eccentricity"] = region.eccentricity
        if depth == 1 or region.label < 3:  # scikit-image fails on a flat object in a volume
            wanted |= {"major_axis_um": region.axis_major_length, "minor_axis_um": region.axis_minor_length}
        for name in ("mean", "min", "max", "std"):
            wanted |= {f"intensity_{name}_{n}": value for n, value in enumerate(region[f"intensity_{name}"], 1)}
        wanted["intensity_sum_2"] = region.intensity_mean[1] * region.num_pixels
        assert {name: row[name] for name in wanted} == pytest.approx(wanted, rel=1e-5, abs=1e-5)


def test_lengths_follow_pixels_that_are_not_square():
    ids = np.pad(np.ones((1, 11, 21), int), [(0, 0), (1, 1), (1, 1)])
    (row,) = object_rows(blank(ids, spacing=(0.5, 3, math.nan)), alike(ids), ["a"])
    assert row["perimeter_mm"] == 2 * (20 * 0.5 + 10 * 3)
    assert row["major_axis_mm"] == pytest.approx(4 * np.std(3 * np.arange(11)))


def test_channels_that_the_model_did_not_see_are_measured_by_name():
    image = InMemory(np.tile(np.array([3, 40], np.uint16), (1, 2, 2, 1)))
    image.channel_names = "DAPI", "GFP"
    (row,) = object_rows(with_channels(image, ["dapi"]), alike(np.ones((1, 2, 2), int)), ["a"])
    assert (row["intensity_mean_DAPI"], row["intensity_sum_GFP"], row["perimeter_px"]) == (3, 160, 4)


def summarised(out, counts, spacing=0.001):
    """A folder of images, each with so many objects of two pixels."""
    results = Results(out, ["noyau", "", "débris"])
    for name, count in counts.items():
        ids = np.tile(np.arange(1, 11) * (np.arange(10) < count), (1, 2, 1))
        image = InMemory(np.full((*ids.shape, 1), 10 * count, np.uint8), name, spacing=(spacing, spacing, math.nan))
        results.write(image, alike(ids), {"model": "m"})
    results.finish()
    return read(out / "summary.csv")


def test_the_summary_has_every_image_and_class_even_with_no_objects(tmp_path):
    rows = summarised(tmp_path, {"some": 3, "none": 0})
    columns = "image", "class", "count", "area_um2", "mean_area_um2", "fraction", "intensity_mean_1"
    assert [[row[column] for column in columns] for row in rows] == [
        ["none", "noyau", "0", "0", "", "0.0", ""],
        ["none", "débris", "0", "0", "", "0.0", ""],
        ["some", "noyau", "3", "6.0", "2.0", "0.3", "30.0"],
        ["some", "débris", "0", "0", "", "0.0", ""],
    ]
    assert len(read(tmp_path / "objects.csv")) == 3 and not (tmp_path / "wells.csv").exists()


def test_the_fields_of_a_well_are_pooled_plate_by_plate(tmp_path):
    summarised(tmp_path, {"one/B02/site1": 1, "one/B02/site2": 3, "one/r03c11f01": 0, "two_B02_s1": 2})
    columns = "plate", "well", "images", "count", "intensity_mean_1"
    assert [[row[column] for column in columns] for row in read(tmp_path / "wells.csv")[::2]] == [
        ["one", "B02", "2", "4", "25.0"],
        ["one", "C11", "1", "0", ""],
        ["two", "B02", "1", "2", "20.0"],
    ]


@pytest.mark.parametrize(("name", "spacing"), [("P01", 0.7), ("A01_F02", 0.001), ("A77", 0.001)])
def test_a_name_that_may_not_be_a_well_is_not_taken_for_one(tmp_path, name, spacing):
    assert "well" not in summarised(tmp_path, {name: 1, "B02": 1}, spacing)[0]

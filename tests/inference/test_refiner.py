"""From clicks to masks with no network: objects within others, stretched pixels, and unclicked slices."""

import json

import nibabel
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxnet.annotations import Annotation, Shape, TiltedBox, fill, read_clicks
from boxnet.annotations.simulation import simulate_clicks
from boxnet.datasets.plan import Plan
from boxnet.datasets.planes import cut_planes
from boxnet.datasets.view import View
from boxnet.errors import BoxNetError
from boxnet.graphsearch import GraphSearch, LearnedCost
from boxnet.imaging import Instances, open_image
from boxnet.inference.refiner import Refiner
from boxnet.outputs.tables import object_rows
from boxnet.scripts import Outliner


def disc(label, x, y, radius, **more):
    points = [(x - 1, y), (x + 1, y), (x - radius, y), (x + radius, y), (x, y - radius), (x, y + radius)]
    return Shape(label=label, clicks=points, **more)


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


@pytest.fixture
def picture(tmp_path):
    PIL.Image.fromarray(np.zeros((128, 128), np.uint8)).save(tmp_path / "a.png")
    return open_image(tmp_path / "a.png")


@pytest.fixture
def volume(tmp_path):
    def save(shape=(64, 64, 41), spacing=(1, 1, 1)):
        nibabel.save(nibabel.Nifti1Image(np.zeros(shape, np.uint8), np.diag([*spacing, 1.0])), tmp_path / "a.nii")
        return open_image(tmp_path / "a.nii")

    return save


@pytest.mark.parametrize("radius", [10, 36, 45, 48])
@pytest.mark.parametrize("layers", [None, [[1, 2]], [[1], [2]]])
def test_an_object_within_another_lies_on_top_whatever_its_size(picture, radius, layers):
    plan = layers and Plan(labels=["cell", "nucleus"], layers=layers, colours=1, typical=80)
    refiner = Refiner(plan=plan, search=plan and GraphSearch(cost=LearnedCost()))
    found = refiner.masks(picture, Annotation(objects=[disc("nucleus", 64, 64, radius), disc("cell", 64, 64, 50)]))
    assert (found.class_map() == 2).sum() == pytest.approx(np.pi * radius**2, rel=0.08)
    assert (found.ids > 0).sum() == pytest.approx(np.pi * 50**2, rel=0.08)
    assert found.parents.tolist() == [0, 2, 0]


def test_objects_that_only_overlap_share_the_overlap_and_have_no_parent(picture):
    found = Outliner().masks(picture, Annotation(objects=[disc("a", 44, 64, 30), disc("b", 84, 64, 29)]))
    assert (found.ids[0, 64, 60], found.ids[0, 64, 69]) == (1, 2) and not found.parents.any()


def test_an_outline_on_stretched_pixels_is_as_good_as_on_square_ones(volume):
    image, (y, x) = volume((160, 80, 1), (1, 2, 1)), np.mgrid[:80, :160]

    def ellipse(x, y):  # in millimetres, at 45°
        return np.hypot((x + y - 159) / 55, (x - y) / 22) < np.sqrt(2)

    ones = np.ones(2, int)
    annotation = simulate_clicks(Instances(ellipse(x, 2 * y + 0.5)[None].astype(int), ones, ones), ["a"])
    (plane,) = cut_planes(View(image, Plan(labels=["a"], colours=1, spacing=1)), annotation)
    assert iou(fill(plane.annotation.objects[0].outline(), (160, 160)), ellipse(*np.mgrid[:160, :160][::-1])) > 0.96


@given(st.lists(st.floats(-2, 2), min_size=4, max_size=4).filter(lambda m: abs(m[0] * m[3] - m[1] * m[2]) > 0.2))
def test_a_box_and_its_outline_follow_any_affine_map(numbers):
    def move(points):
        return points @ np.reshape(numbers, (2, 2)) + (3, -7)

    box = TiltedBox.from_clicks([[88, 100], [112, 106], [106, 72], [93, 131], [45, 92], [158, 117]])
    assert box.moved(move).outline() == pytest.approx(move(box.outline()))
    assert box.moved(move).excess(move(box.extremes)) == pytest.approx(0, abs=1e-6)


def ball(slices, **more):
    """Cross-sections of a ball of radius 15 round slice 20."""
    return [disc("ball", 32, 32, np.sqrt(15**2 - (z - 20) ** 2), slice=z, **more) for z in slices if abs(z - 20) < 15]


@pytest.mark.parametrize("group", [None, "one"])
@pytest.mark.parametrize("first", [0, 1, 2])
def test_an_object_is_whole_between_and_beyond_its_clicked_slices(volume, group, first):
    image, clicked, (z, y, x) = volume(), list(range(first, 41, 3)), np.mgrid[:41, :64, :64]
    found = Outliner().masks(image, Annotation(slices=clicked, objects=ball(clicked, group=group)))
    truth = np.sqrt((z - 20) ** 2 + (y - 32) ** 2 + (x - 32) ** 2) < 15
    assert iou(found.ids == 1, truth) > 0.93 and found.ids.max() == 1
    assert not found.ids[[index for index in clicked if abs(index - 20) >= 15]].any()
    (row,) = object_rows(image, found, ["ball"])
    assert row["volume_mm3"] == pytest.approx(truth.sum(), rel=0.05)


def test_an_object_that_no_empty_slice_bounds_has_no_volume(volume):
    image = volume()
    found = Outliner().masks(image, Annotation(slices=[2, 14, 17, 20], objects=ball([14, 17, 20], group=1)))
    assert found.ids[14:21, 32, 32].all() and not found.ids[24:].any()
    assert object_rows(image, found, ["ball"])[0]["volume_mm3"] is None


def test_a_slice_that_is_known_to_be_empty_parts_two_objects(volume):
    shapes = [disc("a", 32, 32, 10, slice=index) for index in (10, 14)]
    ids = Outliner().masks(volume(), Annotation(slices=[8, 10, 12, 14, 16], objects=shapes)).ids
    assert ids[[8, 10, 12, 14, 16], 32, 32].tolist() == [0, 1, 0, 2, 0]


def test_a_thin_slanting_object_moves_from_one_clicked_slice_to_the_next(volume):
    shapes = [disc("a", x, 32, 4, slice=index, group=1) for x, index in ((10, 10), (30, 14))]
    ids = Outliner().masks(volume(), Annotation(slices=[9, 10, 14, 15], objects=shapes)).ids
    assert np.argwhere(ids[12]).mean(0) == pytest.approx((32, 20), abs=0.5) and ids[12].sum() > 40


@pytest.mark.parametrize(("last", "wanted"), [(12, [1, 1, 1, 0]), (10, [1, 0, 0, 0])])
def test_the_network_decides_where_an_object_ends(volume, last, wanted):
    image = volume((64, 64, 20))
    image._pixels = np.zeros((20, 64, 64, 1), np.float32)
    image._pixels[8 : last + 1, 22:43, 22:43] = 1

    def evidence(view, pixels, window):
        return 3 * pixels.repeat(3, 2)

    refiner = Refiner(plan=Plan(labels=["a"], colours=1), search=GraphSearch(cost=LearnedCost()), evidence=evidence)
    ids = refiner.masks(image, Annotation(slices=[6, 10, 14], objects=[disc("a", 32, 32, 10, slice=10)])).ids
    assert ids[10:14, 32, 32].tolist() == wanted


POINT = st.tuples(st.integers(-8, 38), st.integers(-8, 28), st.sampled_from([-1, -0.5, 0, 1, 2.5, 3, 3.5, 4]))
FLAT = POINT.map(lambda point: point[:2])
ENTRY = st.one_of(
    st.fixed_dictionaries({"extremes": st.lists(POINT, min_size=6, max_size=6)}),
    st.fixed_dictionaries({"corners": st.lists(POINT, min_size=2, max_size=2)}),
    st.fixed_dictionaries({"slice": st.just(1), "diameters": st.tuples(FLAT, FLAT), "span": st.just([1, 2])}),
    st.fixed_dictionaries({"slice": st.just(2), "diameters": st.tuples(FLAT, FLAT, FLAT, FLAT)}),
    st.fixed_dictionaries({"slice": st.integers(0, 3), "clicks": st.tuples(FLAT, FLAT, FLAT, FLAT)}),
    st.just({"slice": 9, "axis": "x", "box": [[2, 0], [12, 0], [12, 3], [2, 3]]}),
)


@given(entries=st.lists(st.tuples(ENTRY, st.sampled_from([None, 1, "a"])), min_size=1, max_size=3))
def test_any_solids_give_masks_or_are_refused_in_a_line(tmp_path, entries):
    nibabel.save(nibabel.Nifti1Image(np.zeros((30, 20, 4), np.uint8), np.eye(4)), tmp_path / "a.nii")
    objects = [entry | ({} if group is None else {"group": group}) for entry, group in entries]
    (tmp_path / "a.json").write_text(json.dumps({"version": 2, "objects": objects}))
    image = open_image(tmp_path / "a.nii")
    try:
        annotation = read_clicks(tmp_path / "a.json", image.size, image.depth)
    except BoxNetError as error:
        assert "a.json: object" in str(error)
        return
    refiner = Refiner(plan=Plan(labels=["object"], colours=1), search=GraphSearch(cost=LearnedCost()))
    found = refiner.masks(image, annotation)
    assert found.ids.any() and len(found.classes) <= len(entries) + 1

"""Corrections, spines, holes, painted masks and the other two planes, with no network: sketched, and searched."""

import nibabel
import numpy as np
import PIL.Image
import pytest
import shapely
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter, label
from scipy.spatial.distance import pdist

from boxnet.annotations import Annotation, Mask, Shape, fill
from boxnet.annotations.areas import to_area
from boxnet.annotations.formats.outline import outlines
from boxnet.annotations.sections import with_sections
from boxnet.annotations.simulation import simulate_clicks
from boxnet.imaging import Instances, open_image
from boxnet.inference.image_refiner import ImageRefiner
from boxnet.inference.refiner import Refiner
from boxnet.transforms import BoxLabels, OutlineLabels

Y, X = np.mgrid[:128, :128]
DISC = np.hypot(X - 64, Y - 64) < 40
KINDS = {
    "clicks": {"clicks": [(24, 64), (104, 64), (64, 24), (64, 104)]},
    "box": {"box": [(24, 24), (104, 24), (104, 104), (24, 104)]},
    "mask": {"mask": Mask.of(DISC)},
    "spine": {"spine": [(20, 30), (50, 70), (80, 60), (110, 90)]},
}
POINTS = st.lists(st.tuples(st.floats(8, 120), st.floats(8, 120)), max_size=3)


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def extremes(x, y, radius):
    return [(x - radius, y), (x + radius, y), (x, y - radius), (x, y + radius)]


@pytest.fixture(scope="session", params=[Refiner, ImageRefiner])
def refiner(request):
    return request.param()


@pytest.fixture
def picture(tmp_path):
    def save(truth):
        PIL.Image.fromarray(gaussian_filter(200.0 * truth, 0.7).astype(np.uint8)).save(tmp_path / "a.png")
        return open_image(tmp_path / "a.png")

    return save


@pytest.fixture
def volume(tmp_path):
    def save(truth):
        nibabel.save(nibabel.Nifti1Image(200 * truth.T.astype(np.uint8), np.diag([1, 1, 2, 1.0])), tmp_path / "a.nii")
        return open_image(tmp_path / "a.nii")

    return save


@given(st.sampled_from(list(KINDS)), POINTS, POINTS, POINTS)
def test_every_correction_is_honoured_and_makes_no_hole(refiner, picture, kind, edge, inside, outside):
    points = edge + inside + outside + (KINDS[kind].get("clicks") or [])
    assume(len(points) < 2 or pdist(points).min() > 3)
    image, shape = picture(DISC), Shape(**KINDS[kind], edge=edge, inside=inside, outside=outside)
    rings = refiner.outline(image, shape)
    area, mask = to_area(rings), fill(rings, DISC.shape)
    assert all(area.boundary.distance(shapely.Point(point)) <= 1 for point in edge)
    assert all(mask[round(y), round(x)] for x, y in inside) and not any(mask[round(y), round(x)] for x, y in outside)
    assert kind == "spine" or len(rings) == 1


@pytest.mark.parametrize("kind", ["clicks", "box", "mask"])
@pytest.mark.parametrize("correction", [{"edge": [(80, 48)]}, {"outside": [(86, 42)]}])
def test_one_click_opens_a_bay_and_leaves_the_far_side(refiner, picture, kind, correction):
    bay = np.hypot(X - 92, Y - 36) < 17
    image, plain = picture(DISC & ~bay), Shape(**KINDS[kind], group=1)
    before = refiner.masks(image, Annotation(objects=[plain])).ids[0] == 1
    after = refiner.masks(image, Annotation(objects=[plain, Shape(group=1, **correction)])).ids[0] == 1
    assert after[DISC & bay].mean() < 0.6 and iou(after, DISC & ~bay) > 0.88
    assert (before != after)[Y > X].sum() <= (0 if kind == "mask" else 10)


def test_a_painted_mask_is_exact_with_its_pieces_and_holes(refiner, picture):
    painted = (DISC & (np.hypot(X - 60, Y - 60) > 9)) | ((X < 6) & (Y < 3))
    found = refiner.masks(picture(DISC), Annotation(objects=[Shape(mask=Mask.of(painted))]))
    assert np.array_equal(found.ids[0], painted) and found.confidence[1] == 1


@pytest.mark.parametrize("kind", ["clicks", "mask"])
@pytest.mark.parametrize("centre", [64, 81])
def test_a_hole_is_cut_out_and_the_ring_stays_closed(refiner, picture, kind, centre):
    truth = DISC & (np.hypot(X - centre, Y - 64) > 20)
    entries = [Shape(group=1, hole=True, clicks=extremes(centre, 64, 20)), Shape(group=1, **KINDS[kind])]
    found = refiner.masks(picture(truth), Annotation(objects=entries)).ids[0]
    assert iou(found == 1, truth) > 0.93 and label(found == 0)[1] == 2
    for labels in OutlineLabels(), BoxLabels():
        assert not labels(np.zeros((1, 128, 128)), Annotation(objects=entries)).label[0, centre, 64]


def test_a_rejected_proposal_is_no_object_and_is_known_background(refiner, picture):
    rejected = Shape(box=[(2, 2), (20, 2), (20, 20), (2, 20)], rejected=True)
    annotation = Annotation(complete=False, objects=[rejected, Shape(**KINDS["clicks"])])
    assert np.unique(refiner.masks(picture(DISC), annotation).ids).tolist() == [0, 1]
    labels = OutlineLabels()(np.zeros((1, 128, 128)), annotation)
    assert (labels.label[0, 11, 11], labels.weight[0, 11, 11], labels.weight[0, 120, 120]) == (0, 1, 0)
    assert with_sections(annotation).entry(0) == 1 and annotation.label_counts().total() == 1
    assert with_sections(annotation.replace(complete=None)).is_complete()


def test_branches_make_one_object_and_crossing_ones_stay_whole(refiner, picture):
    trunk, branch, other = (abs(Y - 64) < 5) & (abs(X - 64) < 55), (abs(X - 40) < 5) & (Y < 64), abs(X - 90) < 5
    entries = [
        Shape(group=1, spine=[(10, 64), (118, 64)], edge=[(64, 68.5)]),
        Shape(group=1, spine=[(40, 64), (40, 0)]),
        Shape(spine=[(90, 0), (90, 127)], edge=[(94.5, 30)]),
    ]
    found = refiner.masks(picture(trunk | branch | other), Annotation(objects=entries))
    for outline, truth in zip(outlines(found), (trunk | branch, other), strict=True):
        (polygon,) = outline.polygons
        assert iou(fill(polygon, truth.shape), truth) > 0.88


def test_a_branching_spine_in_a_volume(refiner, volume):
    z, y, x = np.mgrid[:24, :48, :48]
    truth = (np.hypot(x - 16, y - 24) < 5) | ((np.hypot(2 * z - 24, y - 24) < 5) & (x > 16))
    entries = [
        Shape(group=1, spine=[(16, 24, 0), (16, 24, 23)], edge=[(20.7, 24, 8)]),
        Shape(group=1, spine=[(16, 24, 12), (47, 24, 12)]),
    ]
    found = refiner.masks(volume(truth), Annotation(objects=entries)).ids
    assert iou(found == 1, truth) > 0.75 and label(found)[1] == 1


@pytest.fixture(scope="session")
def ball():
    z, y, x = np.mgrid[:24, :48, :56]
    return np.sqrt((x - 30) ** 2 + (y - 22) ** 2 + (2 * z - 24) ** 2) < 16


def section(axis, place, **more):
    along, across = {"x": (30, 22), "y": (22, 30)}[axis]
    radius = np.sqrt(16**2 - (place - along) ** 2)
    clicks = [(across - radius, 12), (across + radius, 12), (across, 12 - radius / 2), (across, 12 + radius / 2)]
    return Shape(axis=axis, slice=place, clicks=clicks, **more)


@pytest.mark.parametrize(
    "entries",
    [
        [section("y", 22)],
        [section("x", place) for place in range(18, 43, 4)],
        [section("y", place, group=1) for place in range(10, 35, 6)],
        [section("x", 30, group=1), section("y", 22, group=1)],
    ],
    ids=["one", "linked", "grouped", "two planes"],
)
def test_clicks_in_the_other_planes_give_a_whole_object(refiner, volume, ball, entries):
    found = refiner.masks(volume(ball), Annotation(objects=entries))
    assert iou(found.ids == 1, ball) > 0.8 and found.open_ended.tolist() == [False, len(entries) == 1]


@pytest.mark.parametrize("is_solid", [True, False])
def test_corrections_and_holes_in_a_volume(refiner, volume, ball, is_solid):
    body = [Shape(group=1, slice=index, clicks=extremes(30, 22, 14)) for index in (8, 16)]
    entries = [
        *([Shape(group=1, corners=[(14, 6, 4.5), (46, 38, 19.5)])] if is_solid else body),
        Shape(group=1, inside=[(50, 22, 12)], outside=[(22, 22, 11)]),
        Shape(group=1, slice=13, edge=[(30, 12)]),
        Shape(group=1, hole=True, corners=[(27, 19, 9.5), (35, 27, 14.5)]),
    ]
    ids = refiner.masks(volume(ball), Annotation(objects=entries)).ids
    assert ids[[12, 11, 12, 12], 22, [50, 22, 31, 40]].tolist() == [1, 0, 0, 1]
    assert ids[13, [10, 14], 30].tolist() == [0, 1]
    if is_solid:
        rings = refiner.rings(volume(ball), entries)
        assert iou(fill(rings[12], ids.shape[1:]), ids[12] == 1) > 0.95 and sorted(rings) == list(range(5, 20))


def test_a_nucleus_that_pokes_out_of_its_cell_is_held_within(picture):
    cell, nucleus = Shape(label="cell", **KINDS["clicks"]), Shape(label="nucleus", clicks=extremes(75, 53, 24))
    truth = DISC + 0.25 * (np.hypot(X - 75, Y - 53) < 27)
    outer, inner = ImageRefiner().boundaries(picture(truth), Annotation(objects=[cell, nucleus]))
    assert to_area(outer.rings).buffer(1e-6).contains(to_area(inner.rings))
    assert iou(fill(outer.rings, DISC.shape), DISC) > 0.93


def test_with_no_model_the_image_improves_on_the_sketch(picture):
    truth = np.hypot(X - 64, Y - 64) < 40 + 4 * np.cos(5 * np.arctan2(Y - 64, X - 64))
    (shape,) = simulate_clicks(Instances(truth[None].astype(int), np.ones(2, int), np.ones(2)), ["a"]).objects
    sketch, found = (fill(each.outline(picture(truth), shape), truth.shape) for each in (Refiner(), ImageRefiner()))
    assert iou(sketch, truth) + 0.03 < iou(found, truth) > 0.95

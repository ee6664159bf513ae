import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from boxnet.annotations import Annotation, Shape, fill
from boxnet.annotations.sections import CrossSection, with_sections
from boxnet.annotations.simulation import simulate_clicks
from boxnet.annotations.solid import Solid
from boxnet.errors import BoxNetError
from boxnet.graphsearch import Scene
from boxnet.graphsearch.crowd import make_priors
from boxnet.imaging import Instances

SHAPE = (24, 48, 56)
VOXELS = np.moveaxis(np.indices(SHAPE)[::-1], 0, -1)
EXTREMES = [[9.5, 20, 8], [30.5, 20, 8], [20, 11.5, 8], [20, 28.5, 8], [20, 20, 4.5], [20, 20, 11.5]]


def ellipsoid(radii, angles=(0, 0, 0)):
    turn = Rotation.from_euler("xyz", angles).as_matrix()
    return np.linalg.norm((VOXELS - (28, 24, 12)) * (1, 1, 2) @ turn / radii, axis=-1) < 1


def simulated(mask, **options):
    return simulate_clicks(Instances(mask.astype(int), np.array([0, 1]), np.ones(2)), ["a"], **options)


def drawn(annotation):
    mask = np.zeros(SHAPE, bool)
    for shape in with_sections(annotation, SHAPE[0]).objects:
        mask[shape.index] |= fill(shape.outline(), SHAPE[1:])
    return mask


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


@given(radii=st.tuples(*[st.floats(9, 20)] * 3), angles=st.tuples(*[st.floats(0, 3)] * 3))
def test_the_solid_of_a_tilted_ellipsoid_is_that_ellipsoid_on_the_same_slices(radii, angles):
    truth = ellipsoid(radii, angles)
    annotation = simulated(truth, kind="solid")
    assert dice(drawn(annotation), truth) > 0.9
    assert {s.index for s in with_sections(annotation, SHAPE[0]).objects} == set(np.flatnonzero(truth.any((1, 2))))


@given(points=st.permutations(EXTREMES))
def test_the_order_of_the_points_does_not_matter(points):
    assert Solid.from_extremes(points, 24).extremes.tolist() == EXTREMES


@given(points=st.lists(st.tuples(st.integers(0, 55), st.integers(0, 47), st.integers(0, 23)), min_size=6, max_size=6))
def test_any_six_points_give_a_section_on_each_slice_within_their_box(points):
    points[0], points[1] = (0, 0, points[0][2]), (1, 1, points[1][2])
    shapes = with_sections(Annotation(objects=[Shape(extremes=points)]), SHAPE[0]).objects
    low, high = np.min(points, 0), np.max(points, 0)
    assert sorted(shape.index for shape in shapes) == list(range(low[2], high[2] + 1))
    assert all(shape.tilted_box.excess(shape.outline()[0]).max() < 1e-3 for shape in shapes)


@pytest.mark.parametrize(("first", "last"), [(4.5, 11.5), (5, 11), (4.9, 11.2)])
def test_a_point_on_an_end_slice_or_at_its_edge_means_that_slice(first, last):
    assert Solid.from_extremes([*EXTREMES[:4], [20, 20, first], [20, 20, last]], 24).slices == range(5, 12)


@pytest.mark.parametrize(
    "section",
    [
        {"slice": 6, "clicks": [[17, 20], [23, 20], [20, 17], [20, 23]]},
        {
            "slice": 20,
            "axis": "y",
            "polygon": [[17, 4.5], [23, 4.5], [23, 7], [30.5, 8], [20, 11.5], [9.5, 8], [17, 7]],
        },
    ],
)
def test_a_cross_section_in_any_plane_bends_its_solid(section):
    solid = Shape(extremes=EXTREMES, group="a")
    alone, bent = (drawn(Annotation(objects=shapes)) for shapes in ([solid], [solid, Shape(**section, group="a")]))
    assert bent[5:7, 20].sum() < 0.8 * alone[5:7, 20].sum()
    assert dice(bent[8], alone[8]) > 0.85


def test_objects_keep_their_ids_and_know_their_entries():
    flat = Shape(label="b", slice=2, box=[[1, 1], [9, 1], [9, 9], [1, 9]])
    section = Shape(slice=6, group=1, clicks=[[12, 20], [28, 20], [20, 14], [20, 26]])
    given = Annotation(
        objects=[Shape(corners=[[2, 2, 0], [9, 9, 1]]), flat, section, Shape(extremes=EXTREMES, group=1)]
    )
    sliced = with_sections(given, SHAPE[0])
    assert sliced.instance_ids() == [given.instance_ids()[sliced.entry(n)] for n in range(len(sliced.objects))]
    assert sliced.label_counts() == given.label_counts()
    assert sliced.objects_on(2)[2] == flat and sliced.objects[3].clicks == section.clicks
    assert [isinstance(shape, CrossSection) for shape in sliced.objects_on(6).values()] == [False]
    assert with_sections(sliced, SHAPE[0]) is sliced


@pytest.mark.parametrize("diameters", [[[14, 24], [42, 24]], [[28, 10], [28, 38], [14, 24], [42, 24]]])
def test_recist_diameters_and_a_span_give_a_solid(diameters):
    annotation = Annotation(objects=[Shape(slice=12, diameters=diameters, span=(6, 18))])
    assert dice(drawn(annotation), ellipsoid((14, 14, 14))) > 0.9


def test_a_simulated_cross_section_is_one_of_the_larger_ones():
    truth = ellipsoid((14, 10, 16))
    chosen = {simulated(truth, kind="solid-slice", seed=seed).objects[1].slice for seed in range(20)}
    assert len(chosen) > 3 and all(3 * truth[index].sum() >= truth[12].sum() for index in chosen)
    with pytest.raises(BoxNetError, match="2D"):
        simulated(truth[12:13], kind="solid")


def test_a_solid_that_bends_round_another_gives_way_to_it():
    ball = ellipsoid((14, 14, 14))
    ids = np.where(ball, 1, 2 * np.roll(ellipsoid((16, 20, 16)), -9, axis=2))
    clicks = simulate_clicks(Instances(ids, np.array([0, 1, 1]), np.ones(3)), ["a"], kind="solid")
    shapes = list(with_sections(clicks, SHAPE[0]).objects_on(12).values())
    priors = make_priors(shapes, Scene(np.empty((*SHAPE[1:], 0)), 30))
    before, after = (fill(rings, SHAPE[1:]) for rings in (shapes[1].outline(), priors[1].rings))
    assert (after & ball[12]).sum() < 0.2 * (before & ball[12]).sum()
    assert np.array_equal(priors[0].rings[0], shapes[0].outline()[0])

import numpy as np
import pytest
import shapely
from scipy.ndimage import distance_transform_edt

from boxnet.graphsearch.columns import Columns
from boxnet.graphsearch.geometry import contours
from boxnet.graphsearch.medial import signed_distance
from boxnet.graphsearch.prior import Prior


@pytest.fixture
def lay(staged):
    def columns_round(mask, neighbours=()):
        scene, (shape,) = staged(mask)
        prior = Prior(shape, scene)
        return Columns.along(contours(mask)[0], prior, [contours(other)[0] for other in neighbours]), prior.step

    return columns_round


def spans(columns):
    """The allowed part of each column."""
    runs = [nodes[allowed] for nodes, allowed in zip(columns.nodes, columns.allowed, strict=True)]
    return shapely.linestrings([run[[0, -1]] for run in runs])


@pytest.mark.parametrize("name", ["round", "thin", "lumpy", "bay"])
def test_columns_do_not_cross(lay, ellipse, name):
    mask = {
        "round": ellipse(60, 45, 25, 25),
        "thin": ellipse(60, 45, 50, 6, 0.4),
        "lumpy": ellipse(60, 45, 35, 22, 1, lumps=0.3),
        "bay": ellipse(65, 45, 40, 30) & ~ellipse(65, 20, 7, 28),
    }[name]
    columns, _ = lay(mask)
    lines = spans(columns)
    first, second = shapely.STRtree(lines).query(lines, "intersects")
    assert np.array_equal(first, second)
    assert columns.allowed.mean() > 0.5


def test_columns_point_outwards_along_the_normals_and_run_freely_where_there_is_room(lay, ellipse):
    columns, step = lay(ellipse(60, 45, 25, 25))
    radial = (columns.feet - (60, 45)) / np.linalg.norm(columns.feet - (60, 45), axis=1, keepdims=True)
    assert ((columns.strides * radial).sum(1) / step).min() > 0.99
    assert columns.allowed.mean() > 0.6


def test_neighbouring_columns_make_one_closed_ring(lay, ellipse):
    columns, step = lay(ellipse(60, 45, 25, 25))
    assert set(np.bincount(columns.pairs.ravel(), minlength=len(columns.feet))) == {2}
    gaps = np.linalg.norm(np.diff(columns.feet[columns.pairs], axis=1), axis=-1)
    assert gaps == pytest.approx(2.5 * step, rel=0.15)


def test_columns_in_three_dimensions_give_nodes_and_points():
    outwards = np.eye(3)
    columns = Columns(20 * outwards, 2 * outwards, np.ones((3, 28), bool), np.array([[0, 1], [1, 2], [0, 2]]))
    assert columns.nodes[:, -1].tolist() == (47 * outwards).tolist()
    assert columns.points(np.array([13.5, 14, 12])).tolist() == np.diag([20, 21, 17]).tolist()


def test_columns_stop_half_way_to_a_neighbour(lay, ellipse):
    own, other = ellipse(40, 45, 25, 25), ellipse(92, 45, 25, 30)
    near = shapely.Polygon(contours(other)[0])
    assert shapely.intersects(spans(lay(own)[0]), near).any()
    assert not shapely.intersects(spans(lay(own, [other])[0]), near).any()


def test_itk_distances_are_euclidean_and_zero_between_pixels(ellipse):
    mask = ellipse(60, 45, 35, 15, 0.5)
    distance = signed_distance(mask)
    assert np.array_equal(distance < 0, mask)
    assert distance[~mask] == pytest.approx(distance_transform_edt(~mask)[~mask] - 0.5, abs=1e-4)
    assert distance[mask] == pytest.approx(0.5 - distance_transform_edt(mask)[mask], abs=0.75)


def test_an_empty_or_a_full_mask_has_its_edge_far_away():
    assert signed_distance(np.zeros((4, 6), bool)).min() >= 6
    assert signed_distance(np.ones((4, 6), bool)).max() <= -6

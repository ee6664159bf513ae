import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxnet.annotations import fill
from boxnet.annotations.clicks_file import misfits
from boxnet.annotations.sections import with_sections
from boxnet.annotations.simulation import simulate_clicks
from boxnet.errors import BoxNetError
from boxnet.imaging import Instances

KINDS = ["six", "four", "box", "tilted-box", "polygon"]


def simulated(ids, **options):
    ids = np.asarray(ids, dtype=int).reshape(-1, *np.shape(ids)[-2:])
    classes = np.minimum(np.arange(ids.max() + 1), 2)
    return simulate_clicks(Instances(ids, classes, np.ones(len(classes))), ["a", "b"], **options)


def ellipse():
    """80 by 30 pixels, at 30 degrees."""
    y, x = np.mgrid[:100, :140] - np.array([45, 70])[:, None, None]
    return np.hypot((x * 0.866 + y * 0.5) / 40, (y * 0.866 - x * 0.5) / 15) <= 1


def angle(shape):
    x, y = shape.tilted_box.axes[0]
    return np.degrees(np.arctan(y / x))


@pytest.mark.parametrize(("kind", "least_overlap"), list(zip(KINDS, [0.93, 0.8, 0.5, 0.93, 1], strict=True)))
def test_each_kind_describes_the_object(kind, least_overlap):
    (shape,) = simulated(ellipse(), kind=kind).objects
    filled = fill(shape.outline(), (100, 140))
    assert (filled & ellipse()).sum() / (filled | ellipse()).sum() >= least_overlap
    if kind in ("six", "tilted-box"):
        assert angle(shape) == pytest.approx(30, abs=0.5)


def test_extreme_points_lie_half_a_pixel_beyond_the_last_centre():
    ids = np.zeros((10, 20))
    ids[2:7, 3:14] = 1
    (shape,) = simulated(ids).objects
    assert sorted(shape.clicks[2:]) == [(2.5, 4), (8, 1.5), (8, 6.5), (13.5, 4)]


def test_the_centre_of_a_crescent_is_inside_it():
    crescent = ellipse() & ~np.roll(ellipse(), 8, 0)
    x, y = max(simulated(crescent).objects, key=lambda shape: shape.tilted_box.diameter).tilted_box.centre
    assert crescent[round(y), round(x)]


def test_noise_is_seeded_and_as_large_as_stated():
    shapes = [simulated(ellipse(), noise=True, seed=seed).objects[0] for seed in range(150)]
    assert shapes[3] == simulated(ellipse(), noise=True, seed=3).objects[0]
    assert np.std([angle(shape) for shape in shapes]) == pytest.approx(10, rel=0.2)
    along = [(shape.tilted_box.centre - (70, 45)) @ shape.tilted_box.axes[0] for shape in shapes]
    assert np.std(along) == pytest.approx(0.04 * 80, rel=0.2)


def test_pieces_and_slices_become_groups():
    ids = np.zeros((3, 10, 20))
    ids[0:2, 1:4, 1:4] = ids[0, 6:9, 1:4] = 1
    ids[1, 1:4, 10:15] = 3
    annotation = simulated(ids)
    described = [(shape.label, shape.slice, shape.group) for shape in annotation.objects]
    assert described == [("a", 0, 1), ("a", 0, 1), ("a", 1, 1), ("b", 1, None)]
    assert annotation.is_complete(2, volume=True)


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 12), st.sampled_from(KINDS), st.booleans())
def test_specks_and_slivers_at_the_edge_still_give_valid_clicks(seed, rows, columns, kind, noise):
    ids = np.random.default_rng(seed).integers(0, 4, (rows, columns))
    annotation = simulated(ids, kind=kind, noise=noise, seed=seed)
    assert list(misfits(annotation, (columns, rows))) == []
    assert len(set(annotation.instance_ids())) == len(np.unique(ids[ids > 0]))


def test_an_unknown_kind_is_refused():
    with pytest.raises(BoxNetError, match="'five'"):
        simulated(ellipse(), kind="five")


def sketched(annotation, shape):
    found = np.zeros(shape, bool).reshape(-1, *shape[-2:])
    for part in with_sections(annotation, len(found)).objects:
        found[part.index] |= fill(part.outline(), shape[-2:])
    return found.reshape(shape)


@pytest.mark.parametrize("noise", [False, True])
@pytest.mark.parametrize("depth", [1, 11])
def test_spines_follow_each_branch(depth, noise):
    z, y, x = np.mgrid[:depth, :70, :110] - np.array([depth // 2, 0, 0])[:, None, None, None]
    trunk = (np.hypot(y - 45 - 12 * np.sin(x / 18), z) < 4.5) & (abs(x - 55) < 50)
    truth = trunk | ((np.hypot(x - 57, z) < 4.5) & (abs(y - 25) < 20))
    annotation = simulated(truth, kind="spine", noise=noise)
    assert [(shape.group, shape.dimensions) for shape in annotation.objects] == [(1, 2 + (depth > 1))] * 2
    found = sketched(annotation, truth.shape)
    assert (found & truth).sum() / (found | truth).sum() > (0.4 if noise else 0.6)


def test_edge_points_and_holes_mend_what_six_clicks_miss():
    y, x = np.mgrid[:100, :140]
    truth = ellipse() & (np.hypot(x - 78, y - 28) > 12) & (np.hypot(x - 52, y - 36) > 6)
    six, edge = (sketched(simulated(truth, kind=kind), truth.shape) for kind in ("six", "edge"))
    assert (edge != truth).sum() < 0.7 * (six != truth).sum() and not six[36, 52]
    filled = np.where(np.hypot(x - 52, y - 36) > 6, truth, 2)
    assert simulated(filled).version == 1

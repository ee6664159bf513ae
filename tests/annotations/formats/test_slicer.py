import json
from itertools import permutations, product

import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from boxnet.annotations import read_clicks
from boxnet.errors import BoxNetError
from boxnet.scripts.importing import import_annotations

CLICKS = np.array([[18, 20], [22, 20], [20, 14], [8, 20], [32, 21], [19, 26]])
TURN = Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix()
AFFINE = nibabel.affines.from_matvec(TURN * (0.5, 0.5, 3), (10, -20, 30))
LPS = np.array([-1, -1, 1])


@pytest.fixture(autouse=True)
def scan(images):
    volume = nibabel.Nifti1Image(np.zeros((60, 40, 6), np.uint8), AFFINE)
    volume.set_qform(AFFINE, "scanner")
    nibabel.save(volume, images / "scan_1.nii.gz")


def markup(kind, points, slices, scale=LPS, **fields):
    world = nibabel.affines.apply_affine(AFFINE, np.insert(np.array(points, float), 2, slices, 1)) * scale
    points = [{"label": f"F-{n}", "position": xyz, "positionStatus": "defined"} for n, xyz in enumerate(world, 1)]
    return {"type": kind, "controlPoints": [*points, {"position": [0, 0, 0], "positionStatus": "undefined"}], **fields}


def roi(size, index=2.0):
    """A box about voxel (30, 20), turned by 30 degrees within the slice."""
    orientation = LPS[:, None] * TURN @ Rotation.from_euler("z", 30, degrees=True).as_matrix()
    centre = nibabel.affines.apply_affine(AFFINE, [30, 20, index]) * LPS
    return {"type": "ROI", "center": centre, "orientation": orientation.ravel(), "size": size}


@pytest.mark.parametrize(
    ("scale", "fields"), [(LPS, {}), (1, {"coordinateSystem": "RAS"}), (LPS * 1000, {"coordinateUnits": "um"})]
)
def test_points_in_world_coordinates_land_on_their_voxels(imported, scale, fields):
    points = markup("Fiducial", [*CLICKS, *(CLICKS + 5)], [1] * 6 + [4] * 6, scale, **fields)
    annotation = imported("scan_1.mrk.json", {"markups": [points]}, "scan_1")
    assert [(shape.label, shape.slice) for shape in annotation.objects] == [("object", 1), ("object", 4)]
    assert annotation.objects[1].points == pytest.approx(CLICKS + 5, abs=0.01)


@pytest.mark.parametrize("thickness", [0, 3])
def test_a_box_turned_by_30_degrees(imported, thickness):
    (shape,) = imported("scan_1/tumour_2.mrk.json", {"markups": [roi([20, 10, thickness])]}, "scan_1").objects
    assert (shape.label, shape.slice) == ("tumour", 2)
    expected = [[17.679, 1.34], [52.321, 21.34], [42.321, 38.66], [7.679, 18.66]]
    assert np.array(shape.box) == pytest.approx(np.array(expected), abs=0.01)


def test_a_thick_turned_box_is_a_region_on_each_slice_but_no_object(imported):
    content = {"markups": [roi([20, 10, 12], 2.5)]}
    annotation = imported("scan_1/done.mrk.json", content, "scan_1", region_labels=["done"])
    assert [region.slice for region in annotation.regions] == [1, 2, 3, 4]
    with pytest.raises(BoxNetError, match="4 slices thick"):
        imported("scan_1/done.mrk.json", content)


def test_a_closed_curve_is_a_polygon(imported):
    (shape,) = imported("scan_1.mrk.json", {"markups": [markup("ClosedCurve", CLICKS[2:5], 3)]}, "scan_1").objects
    assert np.array(shape.polygon) == pytest.approx(CLICKS[2:5], abs=0.01)


def test_clicks_across_slices_or_on_a_picture_are_refused(imported):
    content = {"markups": [markup("Curve", CLICKS, [1, 1, 1, 1, 2, 3])]}
    with pytest.raises(BoxNetError, match="not in one plane"):
        imported("scan_1.mrk.json", content)
    with pytest.raises(BoxNetError, match=r"cell\.png states no position"):
        imported("cell.mrk.json", content)


def test_a_mutated_file_is_read_or_refused(imported, mutate):
    data = json.dumps({"markups": [markup("Curve", CLICKS, 1), roi([20, 10, 1])]}, default=np.ndarray.tolist).encode()
    counts = set()
    for seed in range(100):
        try:
            counts.add(len(imported("scan_1.mrk.json", mutate(data, seed), "scan_1").objects))
        except BoxNetError:
            counts.add(0)
    assert counts == {0, 1, 2}


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_markups_land_on_their_voxels_in_all_48_orientations(imported, images, order):
    rng = np.random.default_rng(order)
    for signs in product((1, -1), repeat=3):
        axes = np.eye(3)[:, order] * signs
        affine = nibabel.affines.from_matvec(axes * rng.uniform(0.5, 3, 3), rng.uniform(-200, 200, 3))
        nibabel.save(nibabel.Nifti1Image(np.zeros((60, 40, 6), np.uint8), affine), images / "scan_1.nii.gz")
        clicks, index = CLICKS + rng.uniform(0, 5, 2), rng.integers(6)
        world = nibabel.affines.apply_affine(affine, np.insert(clicks, 2, index, 1)) * LPS
        points = {"type": "Fiducial", "controlPoints": [{"position": xyz} for xyz in world]}
        box = {  # upright in the world, as Slicer draws it
            "type": "ROI",
            "center": nibabel.affines.apply_affine(affine, [45, 10, index]) * LPS,
            "orientation": np.diag(LPS).ravel(),
            "size": np.abs(affine[:3, :3] @ [8, 12, 1]),
        }
        clicked, boxed = imported("scan_1.mrk.json", {"markups": [points, box]}, "scan_1").objects
        assert (clicked.slice, boxed.slice) == (index, index)
        assert clicked.points == pytest.approx(clicks, abs=0.01)
        assert [*boxed.points.min(0), *boxed.points.max(0)] == pytest.approx([41, 4, 49, 16], abs=0.01)


@pytest.mark.parametrize(
    ("sform_code", "qform_code", "shear", "shown"),
    [(2, 1, 0, "qform"), (4, 1, 0, "qform"), (1, 1, 0.3, "qform"), (1, 1, 0, "sform"), (2, 0, 0, "sform")],
)
def test_a_nifti_lies_where_slicer_shows_it(imported, images, sform_code, qform_code, shear, shown):
    other = AFFINE @ nibabel.affines.from_matvec(np.eye(3) + np.eye(3, k=1) * shear, (7, -4, 1))
    volume = nibabel.Nifti1Image(np.zeros((60, 40, 6), np.uint8), None)
    volume.set_qform(AFFINE if shown == "qform" else other, qform_code)
    volume.set_sform(AFFINE if shown == "sform" else other, sform_code)
    nibabel.save(volume, images / "scan_1.nii.gz")
    (shape,) = imported("scan_1.mrk.json", {"markups": [markup("Curve", CLICKS, 3)]}, "scan_1").objects
    assert (shape.slice, shape.points) == (3, pytest.approx(CLICKS, abs=0.01))


def test_two_lines_that_cross_are_one_object_even_from_two_files(imported, save, images, tmp_path):
    save("scan_1/cyst.mrk.json", {"markups": [markup("Line", [(10, 10), (40, 30)], 2)]})
    path = save("scan_1/cyst_1.mrk.json", {"markups": [markup("Line", [(21, 26), (29, 14)], 2)]})
    import_annotations([path.parent], images, tmp_path / "clicks")
    (shape,) = read_clicks(tmp_path / "clicks" / "scan_1.json").objects
    assert (shape.label, shape.slice) == ("cyst", 2)
    assert shape.tilted_box.size == pytest.approx([np.hypot(30, 20), np.hypot(8, 12)], abs=0.01)
    apart = [markup("Line", [(10, 10), (40, 30)], 2), markup("Line", [(21, 26), (29, 14)], 3)]
    with pytest.raises(BoxNetError, match="is one diameter"):
        imported("scan_1.mrk.json", {"markups": apart})


def test_six_points_on_several_slices_are_a_solid_if_they_are_its_extremes(imported):
    points, slices = [[8, 20], [32, 21], [20, 14], [19, 26], [20, 20], [21, 19]], [2, 3, 2, 3, 1, 4]
    (shape,) = imported("scan_1/liver.mrk.json", {"markups": [markup("Fiducial", points, slices)]}, "scan_1").objects
    assert np.array(shape.extremes) == pytest.approx(np.c_[points, slices], abs=0.01)
    with pytest.raises(BoxNetError, match="not the lowest and highest"):
        imported("scan_1/liver.mrk.json", {"markups": [markup("Fiducial", CLICKS, [2, 2, 2, 2, 2, 5])]})


def test_a_thick_upright_box_is_a_solid(imported):
    centre = nibabel.affines.apply_affine(AFFINE, [30, 20, 2.5]) * LPS
    box = {"type": "ROI", "center": centre, "orientation": (TURN * LPS[:, None]).ravel(), "size": [10, 5, 12]}
    (shape,) = imported("scan_1/liver.mrk.json", {"markups": [box]}, "scan_1").objects
    assert np.array(shape.corners) == pytest.approx(np.array([[20, 15, 0.5], [40, 25, 4.5]]), abs=0.01)


def test_clicks_in_another_plane_and_a_curve_through_space(imported):
    across = markup("Fiducial", [[10, 20], [40, 20], [25, 20], [26, 20]], [2, 3, 0, 5])
    curve = markup("Curve", [[5, 5], [15, 8], [25, 14], [33, 22], [38, 30]], [0, 1, 2, 3, 4])
    section, spine = imported("scan_1.mrk.json", {"markups": [across, curve]}, "scan_1").objects
    assert (section.axis, section.slice) == ("y", 20) and section.points[1] == pytest.approx((40, 3), abs=0.01)
    assert spine.spine[-1] == pytest.approx((38, 30, 4), abs=0.01)

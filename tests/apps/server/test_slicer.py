"""3D Slicer's requests."""

import json
import re
from pathlib import Path

import nibabel
import numpy as np
import PIL.Image
import pytest

from boxnet.annotations import read_clicks

sitk = pytest.importorskip("SimpleITK")


def centres(annotation):
    return [tuple(shape.tilted_box.centre.round().astype(int).tolist()) for shape in annotation.objects]


def test_info_lists_the_models_before_any_training(server):
    info = server.client().info()
    assert {name: model["type"] for name, model in info["models"].items()} == {
        "segmentation": "segmentation",
        "clicks": "deepedit",
        "corrections": "deepgrow",
    }
    assert info["labels"] == ["gland", "vessel"] and list(info["strategies"]) == ["least-sure", "random"]
    mask, _ = server.slicer("segmentation", server.add("untrained.png"))
    assert mask.GetSize() == (120, 80, 1) and not sitk.GetArrayFromImage(mask).any()
    assert not (server.clicks / "untrained.json").exists()


def test_every_sixth_click_gives_a_mask_and_submit_completes_the_image(server, six):
    name, points = server.add("sixes.png"), six(30, 20)
    for n in range(1, 6):
        mask, reply = server.click(name, gland=points[:n], vessel=[])
        assert not mask.any() and reply["unfinished"] == {"gland": n} and not reply["problems"]
    assert not (server.clicks / "sixes.json").exists()
    mask, reply = server.click(name, gland=points, vessel=six(80, 50))
    assert mask.dtype == np.uint8 and reply["label_names"] == {"gland": 1, "vessel": 2}
    assert np.argwhere(mask == 1).mean(0) == pytest.approx([0, 20, 30], abs=0.2)
    assert np.argwhere(mask == 2).mean(0) == pytest.approx([0, 50, 80], abs=0.2)
    assert (mask == 1).sum() == pytest.approx(np.pi * 12 * 8, rel=0.1)
    assert server.stored(name).objects[0].points.tolist() == [point[:2] for point in points]
    assert not server.stored(name).is_complete()
    server.submit(name, mask, ["gland", "vessel"])
    assert server.stored(name).is_complete() and len(server.stored(name).objects) == 2
    assert server.client().datastore()["objects"][name]["labels"]
    assert json.loads(server.http("GET", f"/datastore/label?label={name}&tag=final").text)["complete"]


def test_an_implausible_group_is_named_and_the_others_stand(server, six):
    name, good = server.add("odd.png"), six(30, 20)
    backwards, flat = six(80, 50, a=30, b=25)[::-1], [[5, 5, 0]] * 6
    mask, reply = server.click(name, gland=[*backwards, *good, *flat, *six(300, 20)])
    assert [line.split(" from")[0] for line in reply["problems"]] == [f"gland, group {n}" for n in (1, 3, 4)]
    assert "no direction" in reply["problems"][1] and "outside" in reply["problems"][2]
    assert mask[0, 20, 30] and centres(server.stored(name)) == [(30, 20)]


def test_a_client_that_reconnects_never_wipes_clicks(server, six):
    name = server.add("again.png")
    server.click(name, gland=six(30, 20) + six(80, 50))
    assert server.click(name, gland=[])[0].any()
    for n in range(1, 7):
        mask, _ = server.click(name, gland=six(90, 15)[:n])
    assert centres(server.stored(name)) == [(30, 20), (80, 50), (90, 15)] and mask[0, 20, 30] and mask[0, 15, 90]
    server.click(name, gland=six(90, 15) + six(30, 20))
    server.click(name, gland=six(90, 15))
    assert len(server.stored(name).objects) == 3


def test_moving_and_deleting_points_edits_their_objects(server, six):
    name, first, second, third = server.add("edits.png"), six(30, 20), six(80, 50), six(90, 15)
    server.click(name, gland=first + second + third)
    server.click(name, gland=first[:3] + first[4:] + second + third)
    assert centres(server.stored(name)) == [(80, 50), (90, 15)]
    server.click(name, gland=first[:3] + first[4:] + second + third + [[30, 31, 0]])
    mask, _ = server.click(name, gland=first[:3] + first[4:] + third + [[30, 31, 0]])
    assert centres(server.stored(name)) == [(90, 15), (30, 20)] and mask[0, 30, 30]
    server.submit(name, mask, ["gland"])
    server.click(name, gland=[*third[:5], [106, 15, 0]])
    assert [shape.tilted_box.size[0] for shape in server.stored(name).objects] == [28, 24]


def test_a_painted_object_is_not_taught_as_background(server, six):
    name = server.add("painted.png")
    mask, _ = server.click(name, gland=six(30, 20))
    mask[0, 60:70, 10:30] = 2
    for _ in range(2):
        server.submit(name, mask, ["gland", "vessel"])
        clicked, painted = server.stored(name).objects
        assert clicked.clicks and painted.label == "vessel"
        assert (painted.points.min(0).tolist(), painted.points.max(0).tolist()) == ([9.5, 59.5], [29.5, 69.5])


def test_erasing_part_of_a_clicked_object_takes_effect_and_lasts(server, six):
    name, points = server.add("erased.png"), six(30, 20) + six(80, 50)
    mask, _ = server.click(name, gland=points)
    mask[0, :, 34:50] = 0
    server.submit(name, mask, ["gland", "vessel"])
    edited, untouched = server.stored(name).objects
    assert edited.points[:, 0].max() == 33.5 and untouched.clicks
    assert (server.click(name, gland=points)[0] == mask).all()  # Slicer still holds all twelve points
    (replaced,) = read_clicks(server.clicks / ".replaced/erased.json").objects
    assert replaced.points.tolist() == [point[:2] for point in points[:6]]


def test_numbered_pictures_are_handed_out_under_names_that_slicer_does_not_stack(server):
    samples = [next_until(server, server.add(f"well_{n}.png")) for n in (1, 2)]
    assert len({re.sub(r"\d+", "", sample["name"]) for sample in samples}) == 2
    for sample in samples:
        path = Path(sample["path"])
        assert list(path.parent.iterdir()) == [path]
        assert path.read_bytes() == (server.images / f"{sample['id']}.png").read_bytes()


def test_a_damaged_clicks_file_or_a_wrong_mask_changes_nothing(server, six, refused):
    name = server.add("damaged.png")
    with refused("not on the image's grid"):
        server.submit(name, np.zeros((1, 120, 80), np.uint8), ["gland"])
    with refused("no named class"):
        server.submit(name, np.full((1, 80, 120), 3, np.uint8), ["gland"])
    with refused("each point must be"):
        server.click(name, gland=[["a", 1]])
    server.clicks.mkdir(exist_ok=True)
    (server.clicks / "damaged.json").write_text('{"objects": [')
    with refused("not valid JSON"):
        server.click(name, gland=six(30, 20))
    assert (server.clicks / "damaged.json").read_text() == '{"objects": [' and server.client().info()


def save_volume(server, name, picture, affine):
    voxels = np.zeros((120, 80, 5), np.int16)
    voxels[..., 1] = picture().T
    nibabel.save(nibabel.Nifti1Image(voxels, np.array(affine, float)), server.images / f"{name}.nii.gz")
    return sitk.ReadImage(server.images / f"{name}.nii.gz")


def assert_same_place(mask, image):
    for corner in [(0, 0, 0), (9, 0, 0), (0, 9, 0), (0, 0, 9)][: image.GetDimension() + 1]:
        wanted = image.TransformIndexToPhysicalPoint(corner[: image.GetDimension()])
        assert mask.TransformIndexToPhysicalPoint(corner)[: len(wanted)] == pytest.approx(wanted, abs=1e-4)


def test_a_volume_keeps_its_geometry_and_only_clicked_slices_become_complete(server, six, picture):
    image = save_volume(server, "oblique", picture, [[0.6, -1.6, 0, 5], [0.8, 1.2, 0, -7], [0, 0, 3, 9], [0, 0, 0, 1]])
    across = [[*point[:2], n // 5] for n, point in enumerate(six(80, 50))]
    mask, reply = server.slicer("clicks", "oblique", gland=six(30, 20, 1) + across)
    assert_same_place(mask, image)
    assert mask.GetSize() == (120, 80, 5) and mask[30, 20, 1] == 1 and "not on one slice" in reply["problems"][0]
    assert not server.stored("oblique").is_complete(1, volume=True)
    server.submit("oblique", sitk.GetArrayFromImage(mask), ["gland"])
    assert [n for n in range(5) if server.stored("oblique").is_complete(n, volume=True)] == [1]


def test_a_solid_is_clicked_corrected_and_submitted(server, picture):
    save_volume(server, "solid", picture, np.eye(4))
    points = [[18, 20, 1], [42, 20, 1], [30, 12, 1], [30, 28, 1], [30, 20, 0], [30, 20, 3]]
    assert server.click("solid", gland=points)[0][:, 20, 30].tolist() == [1, 1, 1, 1, 0]
    mask, _ = server.slicer("corrections", "solid", label="gland", foreground=points, background=[[37, 22, 1]])
    assert (mask[30, 20, 1], mask[37, 22, 1]) == (1, 0)
    server.submit("solid", sitk.GetArrayFromImage(mask), ["gland"])
    (shape,) = server.stored("solid").objects
    assert shape.extremes and shape.outside == ((37, 22, 1),) and server.stored("solid").complete


def test_a_jpeg_mask_follows_the_print_resolution_as_itk_does(server, six):
    mask, _ = server.slicer("clicks", server.add("printed.jpg", dpi=(300, 150)), gland=six(30, 20))
    assert_same_place(mask, sitk.ReadImage(server.images / "printed.jpg"))
    assert mask.GetSpacing()[0] != 1 and mask[30, 20, 0]


def next_until(server, name):
    samples = (server.client().next_sample("least-sure", {}) for _ in range(100))
    return next(sample for sample in samples if sample["id"] == name)


def test_a_left_handed_volume_is_handed_out_so_that_every_slicer_counts_its_slices_alike(server, six, picture):
    own = save_volume(server, "left", picture, np.diag([-1, 1, 2, 1]))
    given = sitk.ReadImage(next_until(server, "left")["path"])
    assert np.linalg.det(np.reshape(given.GetDirection(), (3, 3))) > 0
    assert given.TransformIndexToPhysicalPoint((3, 4, 3)) == own.TransformIndexToPhysicalPoint((3, 4, 1))
    mask, _ = server.slicer("clicks", "left", gland=six(30, 20, 3))
    assert_same_place(mask, given)
    assert given[30, 20, 3] > 150 and mask[30, 20, 3]
    server.submit("left", sitk.GetArrayFromImage(mask), ["gland"])
    assert [shape.slice for shape in server.stored("left").objects] == [1]


def test_a_rotated_photograph_is_handed_out_upright(server, picture, refused):
    exif = PIL.Image.Exif()
    exif[274] = 6
    sample = next_until(server, server.add("turned.jpg", exif=exif))
    given = sitk.GetArrayFromImage(sitk.ReadImage(sample["path"]))[0]
    assert sample["name"] == "turned.nrrd" and np.abs(given - np.rot90(picture(), -1).astype(int)).mean() < 8
    assert server.http("GET", "/datastore/image?image=turned").content.startswith(b"NRRD")
    with refused("rotation tag"):
        server.qupath_infer("segmentation", "turned")


def test_a_volume_loaded_in_slicer_can_be_segmented_and_once_uploaded_clicked(server, six, picture, refused):
    client, path = server.client(), str(server.folder / "local.nii.gz")
    sitk.WriteImage(sitk.GetImageFromArray(np.stack([picture()] * 2)), path)
    session = client.create_session(path)["session_id"]
    assert client.get_session(session)
    file, _ = client.infer("segmentation", "local", {"result_extension": ".nrrd"}, session_id=session)
    assert sitk.ReadImage(file).GetSize() == (120, 80, 2)
    with refused("Upload Volume"):
        client.infer("clicks", "local", {"gland": six(30, 20)}, session_id=session)
    assert client.upload_image(path, "local") == client.upload_image(path, "local") == {"image": "local"}
    assert server.click("local", gland=six(30, 20, 1))[0][1, 20, 30]

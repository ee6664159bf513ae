"""QuPath's and CVAT's requests."""

import json

import numpy as np
import PIL.Image
import pytest
import tifffile

from boxnet.annotations import fill

SQUARE = [(60, 5), (75, 5), (75, 20), (60, 20)]


def test_polylines_are_clicks_and_submitting_again_corrects_but_never_removes(server, six):
    name = server.add("lines.png")
    assert server.http("HEAD", f"/datastore/image?image={name}").ok
    assert server.http("HEAD", "/datastore/image?image=absent").status_code == 404
    shapes = [("gland", "Polyline", six(30, 20)), ("gland", "Polyline", six(80, 50)), ("vessel", "Polygon", SQUARE)]
    for _ in range(2):
        server.qupath_submit(name, shapes)
    first, _, square = server.stored(name).objects
    assert first.points.tolist() == [point[:2] for point in six(30, 20)] and server.stored(name).is_complete()
    assert square.polygon[0] == (59.5, 4.5) and square.source is None
    server.qupath_submit(name, [("vessel", "Polyline", six(31, 21))])
    moved, *others = server.stored(name).objects
    assert (moved.label, moved.clicks[0], len(others)) == ("vessel", (29, 21), 2)


def test_an_outline_that_comes_back_does_not_displace_its_clicks(server, six):
    name, points = server.add("round-trip.png"), [point[:2] for point in six(80, 50)]
    ((label, ring),) = server.qupath_infer("clicks", name, (50, 30), (60, 40), points)
    assert label == "gland" and (ring.min(0) + ring.max(0)) / 2 == pytest.approx([80.5, 50.5], abs=0.1)
    assert server.qupath_infer("clicks", name, (0, 0), (40, 40)) == []
    server.qupath_submit(name, [("vessel", "Polygon", ring)])
    (shape,) = server.stored(name).objects
    assert shape.points.tolist() == points and shape.label == "vessel"


def test_an_outline_that_was_edited_takes_the_place_of_its_clicks(server, six):
    name, points = server.add("brushed.png"), [point[:2] for point in six(80, 50)]
    ((_, ring),) = server.qupath_infer("clicks", name, foreground=points)
    server.qupath_submit(name, [("gland", "Polygon", np.minimum(ring, (88, 99)))])
    ((_, again),) = server.qupath_infer("clicks", name, foreground=points)
    assert again[:, 0].max() == 88 and len(server.stored(name).objects) == 1


def test_an_object_within_another_does_not_replace_it(server, six):
    name = server.add("nested.png")
    server.qupath_submit(name, [("gland", "Polyline", six(60, 40, a=30, b=30))])
    server.qupath_submit(name, [("vessel", "Polyline", six(60, 40, a=25, b=25))])
    assert [shape.label for shape in server.stored(name).objects] == ["gland", "vessel"]


def test_a_negative_point_is_left_out_of_its_object(server, six):
    points = [point[:2] for point in six(80, 50)]
    ((_, ring),) = server.qupath_infer("clicks", server.add("negative.png"), foreground=points, background=[[87, 53]])
    assert server.stored("negative").objects[0].outside == ((87, 53),) and not fill([ring - 0.5], (80, 120))[53, 87]


def test_the_plugins_train_request_starts_a_task(server):
    task = server.qupath_post("/train/segmentation", '{"max_epochs":10,"train_batch_size":1,"val_batch_size":1}')
    assert json.loads(task)["request"]["max_epochs"] == 10
    while server.client().train_status()["status"] in ("SUBMITTED", "RUNNING"):
        server.client().train_stop()


def test_one_bad_shape_refuses_the_submission_and_is_named(server, six, refused):
    name = server.add("five.png")
    with refused("annotation 2 from (78, 50): a polyline takes 6 vertices or 4, not 5"):
        server.qupath_submit(name, [("gland", "Polyline", six(30, 20)), ("gland", "Polyline", six(80, 50)[:5])])
    for text in ("<ASAP", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "<other/>"):
        reply = server.http("PUT", f"/datastore/label?image={name}", files={"label": ("a.xml", text)})
        assert reply.status_code == 400 and "XML" in reply.text
    assert not (server.clicks / "five.json").exists()


def test_a_slide_is_complete_only_in_its_regions(server, six):
    tile = np.zeros((512, 512, 3), np.uint8)
    tiles = (tile for _ in range(20 * 20))
    path = server.images / "slide.tif"
    tifffile.imwrite(path, tiles, shape=(10240, 10240, 3), dtype="u1", tile=(512, 512), compression="zlib")
    server.qupath_submit("slide", [("gland", "Polyline", six(9000, 7000))])
    assert not server.stored("slide").is_complete(slide=True)
    server.qupath_submit("slide", [("Region*", "Rectangle", [(8900, 6900), (9100, 6900), (9100, 7100), (8900, 7100)])])
    stored = server.stored("slide")
    assert not stored.is_complete(slide=True) and len(stored.regions) == len(stored.objects) == 1
    assert len(server.qupath_infer("clicks", "slide", (8900, 6900), (200, 200))) == 1
    assert (
        server.http("POST", "/infer/wsi/segmentation?image=slide&output=asap", json={"size": [0, 0]}).status_code == 400
    )
    next_patch = '{"image": "slide", "patch_size": [1024, 20000],"image_size": [10240, 10240]}'
    patch = json.loads(server.qupath_post("/activelearning/random", next_patch))["bbox"]
    assert 0 <= patch[0] <= 10240 - 1024 and patch[1:] == [0, 1024, 10240]
    path.unlink()
    (server.clicks / "slide.json").unlink()


def test_a_patch_becomes_an_image_and_an_object_that_it_cuts_becomes_a_box(server, six, picture):
    PIL.Image.fromarray(picture()).save(server.folder / "patch1.png")
    name = server.client().upload_image(str(server.folder / "patch1.png"), "case 1.2-patch-9_9_120_80")["image"]
    cut = six(5, 50, a=25)
    server.qupath_submit(name, [("gland", "Polyline", six(30, 20)), ("gland", "Polyline", cut)], patch=(120, 80))
    whole, partial = server.stored(name).objects
    assert whole.clicks and partial.box and partial.points[:, 0].min() == -20


def test_cvat_gets_a_png_for_its_jpeg_and_nothing_is_stored(server, six, picture):
    frame = str(server.folder / "frame.jpg")
    PIL.Image.fromarray(picture()).save(frame)
    before = sorted(server.clicks.glob("*"))
    params = {"output": "mask", "foreground": [point[:2] for point in six(80, 50)], "background": []}
    file, _ = server.client().infer("clicks", "", params, file=frame)
    with PIL.Image.open(file) as mask:
        assert (mask.format, mask.size) == ("PNG", (120, 80))
        assert np.argwhere(np.asarray(mask)).mean(0) == pytest.approx([50, 80], abs=0.2)
    _, reply = server.client().infer("segmentation", "", {"output": "json"}, file=frame)
    assert json.loads(reply)["annotations"] == [{"annotation": {"elements": []}}]
    assert sorted(server.clicks.glob("*")) == before

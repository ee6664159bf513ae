"""The real napari window, worked with real mouse and key events."""

import json
import os
import subprocess
import sys

import nibabel
import numpy as np
import PIL.Image
import pytest
import tifffile

from boxnet.annotations import read_clicks

pytestmark = pytest.mark.slow

GREEN = (43, 255, 106)
LANDMARKS = {201: (182, 42), 173: (238, 98)}
SIX = np.array([[207, 69], [213, 71], [213, 60], [206, 80], [192, 63], [229, 76]])


def plane(width=330, height=140, at=(0, 0), half=2):
    pixels = np.full((height, width), 20, np.uint8)
    for value, (x, y) in shifted(at).items():
        pixels[y - half : y + half + 1, x - half : x + half + 1] = value
    return pixels


def shifted(by):
    return {value: np.add(point, by) for value, point in LANDMARKS.items()}


def objects(number):
    return lambda content: len(content["objects"]) == number


def assert_to_the_pixel(shape, expected):
    error = np.abs(np.array(shape["clicks"]) - expected).max()
    print(f"largest error: {error:.2f} pixels")
    assert error < 0.4


def test_picture_is_annotated_undone_dragged_killed_and_reopened(screen, tmp_path):
    images, clicks = tmp_path / "images", tmp_path / "clicks"
    images.mkdir()
    for name in "abc":
        PIL.Image.fromarray(plane()).convert("RGB").save(images / f"{name}.png")
    file = clicks / "b.json"
    screen.annotate(images, clicks, "--label", "gland", "--label", "node")
    screen.find(LANDMARKS)
    screen.keys("n")
    screen.zoom_in(LANDMARKS, (210, 70))

    before = screen.origin
    screen.drag((200, 90), (190, 92))  # pans, and places nothing
    screen.find(LANDMARKS, lambda: screen.origin[0] < before[0] - 20)
    assert not clicks.exists()

    screen.click(*SIX[:3], (190, 90))
    screen.keys("ctrl+z")
    screen.click(*SIX[3:])
    content = screen.saved(file)
    assert (content["size"], content["complete"]) == ([330, 140], False)
    assert_to_the_pixel(content["objects"][0], SIX)
    screen.until(lambda: screen.shows(GREEN, read_clicks(file).objects[0].outline()[0][12]))

    screen.keys("ctrl+z")
    screen.until(lambda: not file.exists())
    screen.keys("ctrl+shift+z")
    assert screen.saved(file) == content

    before, moved = screen.origin, np.array([*SIX[:5], (234, 79)])
    screen.drag(SIX[5], moved[5])
    assert_to_the_pixel(screen.saved(file, lambda new: new != content)["objects"][0], moved)
    screen.find(LANDMARKS)
    assert np.allclose(screen.origin, before)

    small = np.array([[230, 50], [231, 50], [230, 47], [230, 53], [226, 50], [235, 50]])
    screen.keys("2")
    screen.xdotool("mousemove", *screen.at(small[0]), "click", 1, "mousemove", *screen.at(small[1]), "click", 1)
    screen.click(*small[2:])  # the first two were quick and close, so Qt took them for a double click
    content = screen.saved(file, objects(2))
    assert [shape["label"] for shape in content["objects"]] == ["gland", "node"]
    assert_to_the_pixel(content["objects"][1], small)
    third = np.add(small, (-20, 40))
    screen.click(third[0])
    screen.saved(clicks / ".annotator.json", lambda bookmark: len(bookmark["draft"]["points"]) == 1)
    screen.kill()

    screen.annotate(images, clicks)
    screen.zoom_in(LANDMARKS, (210, 70))
    screen.until(lambda: screen.shows(GREEN, read_clicks(file).objects[0].outline()[0][12]))
    assert json.loads(file.read_text()) == content
    screen.click(*third[1:])
    *earlier, last = screen.saved(file, objects(3))["objects"]
    assert (earlier, last["label"]) == (content["objects"], "node")
    assert_to_the_pixel(last, third)

    screen.click((210, 70), button=3)
    screen.keys("Delete", "c")
    assert screen.saved(file, lambda new: new["complete"])["objects"] == [earlier[1], last]
    assert sorted(path.name for path in clicks.iterdir()) == [".annotator.json", "b.json"]


def test_volume_slide_review_and_damaged_file(screen, tmp_path):
    images, clicks, far = tmp_path / "images", tmp_path / "clicks", np.array([9000, 1200])
    images.mkdir()
    clicks.mkdir()
    volume = np.stack([plane() if index == 2 else np.zeros_like(plane()) for index in range(5)])
    nibabel.save(nibabel.Nifti1Image(volume.T, np.diag([0.5, 0.7, 3, 1])), images / "a.nii.gz")
    PIL.Image.fromarray(plane(at=(40, 0))).save(images / "b.png")
    (clicks / "b.json").write_text('{"objects": [')
    slide = np.repeat(plane(10_001, 8_203, far)[..., None], 3, 2)
    with tifffile.TiffWriter(images / "c.tif") as writer:
        for step in 1, 4, 16:
            writer.write(slide[::step, ::step], tile=(256, 256), compression="zlib", subfiletype=int(step > 1))
    places = [
        {"image": "c", "object": None, "slice": 0, "x": 9210.0, "y": 1270.0, "size": 40, "reason": "missed?"},
        {"image": "a", "object": 0, "slice": 2, "x": 210.0, "y": 70.0, "size": 40, "reason": "poor fit"},
    ]
    (tmp_path / "review.json").write_text(json.dumps(places))
    screen.annotate(images, clicks, "--review", tmp_path)
    screen.until(lambda: (np.array(screen.grab()) == (255, 177, 61)).all(2).any())  # "not complete"

    screen.keys("Right", "Right")
    screen.zoom_in(LANDMARKS, (210, 70))
    assert np.allclose(screen.zoom / abs(screen.zoom[0]), (-1, -1.4), atol=0.02)  # in proportion, and the front on top
    screen.click(*SIX)
    content = screen.saved(clicks / "a.json")
    assert (content["complete"], content.get("slices"), content["objects"][0]["slice"]) == (False, None, 2)
    assert_to_the_pixel(content["objects"][0], SIX)
    screen.keys("c", "Right", "p")
    screen.click(*SIX)
    content = screen.saved(clicks / "a.json", objects(2))
    assert content["slices"] == [2]
    assert [(shape["slice"], shape["group"]) for shape in content["objects"]] == [(2, 1), (3, 1)]

    screen.keys("n")
    screen.find(shifted((40, 0)), lambda: screen.zoom[0] > 0)
    screen.click(*SIX)
    screen.keys("c", "j")
    screen.find(shifted(far), lambda: screen.zoom[0] > 3)
    assert (clicks / "b.json").read_text() == '{"objects": ['
    screen.click(*SIX + far)
    screen.keys("r")
    corners = np.add(far, [(185, 50), (235, 50), (235, 90), (185, 90)])
    screen.click(*corners[::2])
    screen.keys("r")
    content = screen.saved(clicks / "c.json", lambda new: "regions" in new)
    assert_to_the_pixel(content["objects"][0], SIX + far)
    assert np.allclose(content["regions"][0]["polygon"], corners, atol=0.4)

    screen.keys("j", "Delete")
    assert screen.saved(clicks / "a.json", objects(1))["objects"][0]["slice"] == 3


def test_without_a_screen_it_says_so(display, folders):
    bare = {name: value for name, value in os.environ.items() if "DISPLAY" not in name and "QT_" not in name}
    result = subprocess.run(
        [sys.executable, "-m", "boxnet", "annotate", *folders], env=bare, capture_output=True, text=True
    )
    assert "the annotator needs a screen" in result.stderr and "Traceback" not in result.stderr


def test_napari_finds_the_plugin(screen, tmp_path):
    PIL.Image.fromarray(plane()).save(tmp_path / "a.png")
    screen.python(
        "-c",
        "import napari\n"
        "viewer = napari.Viewer(title='BoxNet')\n"
        "viewer.window.set_geometry(0, 0, 1100, 760)\n"
        "_, launcher = viewer.window.add_plugin_dock_widget('boxnet', 'Six-click annotator')\n"
        "launcher.button.click()\n"
        "assert 'Choose the folder' in launcher.message.text()\n"
        "launcher.images.value, launcher.clicks.value = '.', 'clicks'\n"
        "launcher.spacing.setText('wide')\n"
        "launcher.button.click()\n"
        "assert 'millimetres' in launcher.message.text()\n"
        "launcher.spacing.setText('0.5')\n"
        "launcher.button.click()\n"
        "napari.run()",
    )
    screen.find(LANDMARKS)
    screen.click(*SIX)
    screen.keys("c")
    content = screen.saved(tmp_path / "clicks/a.json", lambda new: new["complete"])
    assert np.abs(content["objects"][0]["clicks"] - SIX).max() < 1

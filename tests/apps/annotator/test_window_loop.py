"""From an empty folder to a second model in the real window, by pressing whichever button it suggests."""

import os

import nibabel
import numpy as np
import PIL.Image
import pytest
import shapely

from boxnet.annotations import read_clicks
from boxnet.apps.rounds import Rounds

pytestmark = pytest.mark.slow

GREEN = (43, 255, 106)
FRAMES = (0xED, 0xD5, 0x4C), (0x8F, 0x9B, 0xFF)
LANDMARKS = {201: (4, 4), 173: (123, 91)}


def marked(pixels, landmarks=LANDMARKS):
    """Rows and columns with no grey of a landmark but on that landmark."""
    pixels = np.where(np.isin(pixels, list(landmarks)), pixels + 1, pixels).astype(np.uint8)
    for value, (x, y) in landmarks.items():
        pixels[y - 2 : y + 3, x - 2 : x + 3] = value
    return pixels


def models(folder):
    return list(folder.glob("clicks-run/trained/[!.]*"))


def test_pictures(screen, own, tmp_path):
    images, clicks = own / "images", tmp_path / "clicks"
    for path in own.glob("*/generated_00.*"):  # its two objects are too few to learn from in so few steps
        path.rename(path.with_stem("generated_03"))
    first, second, third = sorted(images.iterdir())
    for path in first, second, third:
        PIL.Image.fromarray(marked(np.array(PIL.Image.open(path)))).save(path)
    screen.annotate(images, clicks, "--steps", "30", "--encoder", "none")
    screen.find(LANDMARKS)
    screen.keep("1-start")
    wanted = read_clicks(own / f"clicks/{first.stem}.json").objects
    for shape in wanted:
        screen.click(*shape.points)
    screen.saved(clicks / f"{first.stem}.json", lambda content: len(content["objects"]) == len(wanted))
    complete = screen.press_green()
    train = screen.press_green(complete)
    following = screen.press_green(train)

    # Clicking goes on during the training.
    screen.find(LANDMARKS)
    file, shape = clicks / f"{second.stem}.json", read_clicks(own / f"clicks/{second.stem}.json").objects[0]
    screen.click(*shape.points)
    screen.saved(file)
    assert not models(tmp_path)
    screen.keep("2-training")
    screen.keys("Delete")  # a poor model may join this object to all the others, which would hide them
    screen.until(lambda: models(tmp_path))
    screen.until(lambda: screen.suggested() not in (None, complete, following))
    screen.keep("3-proposals")
    assert not file.exists()
    screen.press_green()
    accepted = screen.saved(file)["objects"]
    assert {each["source"] for each in accepted} == {"model"}

    largest = max((shapely.Polygon(each["polygon"], each.get("holes")) for each in accepted), key=shapely.area)
    proposal = np.array(largest.point_on_surface().coords[0])
    screen.keys("ctrl+z", "f")
    screen.until(lambda: not file.exists())
    screen.xdotool("mousemove", *screen.at(proposal), "sleep", 0.3, "key", "x")
    assert screen.saved(file)["objects"][0]["rejected"]
    screen.keep("4-rejected")
    screen.keys("ctrl+z")
    screen.until(lambda: not file.exists())
    screen.drag(proposal, proposal + 6)
    erased = screen.saved(file)["objects"][0]
    assert not shapely.Polygon(erased["polygon"], erased.get("holes")).contains(shapely.Point(proposal + 3))
    screen.keys("shift+a", "c")
    screen.saved(file, lambda content: content["complete"])
    screen.until(lambda: screen.suggested() == train)
    if "BOXNET_TEST_DATA" not in os.environ:  # a second round takes too long for any but the fullest checks
        return
    screen.press_green()
    screen.until(lambda: len(models(tmp_path)) == 2)
    (score,) = Rounds(tmp_path / "clicks-run").scores()
    assert score.images == 1 and 0.3 < score.dice < 1
    screen.press_green(train)
    screen.until(lambda: screen.suggested() not in (None, complete, following))
    screen.keep("5-second-model")


def volume(centre):
    """A bright ellipsoid with radii of 20, 14 and 6 voxels, as (x, y, slice)."""
    offsets = (np.moveaxis(np.indices((128, 96, 20)), 0, -1) - centre) / (20, 14, 6.4)
    voxels = 30 + 90 * (np.linalg.norm(offsets, axis=-1) < 1) + np.random.default_rng(0).integers(0, 25, (128, 96, 20))
    voxels[0, :, :] = 255  # so that the window is that of all 256 values
    return nibabel.Nifti1Image(marked(voxels.swapaxes(0, 1)).swapaxes(0, 1), np.diag([-1, -1, 2, 1]))


def in_side_view(screen, axis, point):
    """Where a point of that view's plane is on the screen, from its coloured frame. The head is at the top."""
    frame = np.argwhere((np.array(screen.grab()) == FRAMES[axis]).all(2))[:, ::-1]
    across, room = (96, 128)[axis], np.ptp(frame, axis=0) + 1
    scale = 0.94 * (room / (across, 40)).min() * np.array([1, -2])
    return (frame.min(0) + room / 2 + scale * np.subtract(point, ((across - 1) / 2, 9.5))).astype(int)


@pytest.fixture
def solid(screen, tmp_path):
    """A window on two volumes, in the first of which a solid has been clicked in all three views. Gives its file."""
    images, file = tmp_path / "images", tmp_path / "clicks/a.json"
    images.mkdir()
    for name, centre in ("a", (50, 40, 10)), ("b", (64, 48, 9)):
        nibabel.save(volume(centre), images / f"{name}.nii.gz")
    screen.annotate(images, file.parent, "--steps", "20", "--encoder", "none")
    screen.find(LANDMARKS)
    screen.keep("1-start")
    screen.xdotool("mousemove", *in_side_view(screen, 1, (50, 10)), "click", 3, "key", "v")
    screen.click((50, 40), button=3)
    screen.click((30, 40), (70, 40), (50, 26))
    for axis, point in (0, (54, 10)), (0, (40, 4)), (1, (50, 16)):
        screen.xdotool("mousemove", *in_side_view(screen, axis, point), "click", 1)
    (shape,) = screen.saved(file)["objects"]
    wanted = [(30, 40, 10), (70, 40, 10), (50, 26, 10), (50, 54, 10), (50, 40, 4), (50, 40, 16)]
    assert np.abs(np.subtract(shape["extremes"], wanted)).max() < 0.7
    return file


def test_volumes(screen, solid, tmp_path):
    screen.until(lambda: screen.shows(GREEN, (64, 50), reach=8))
    screen.xdotool("mousemove", *screen.at((50, 40)), "key", "Left", "Left", "Left", "q")
    screen.click((47, 40), (53, 40), (50, 28), (50, 52), (33, 40), (67, 40))
    _, section = screen.saved(solid, lambda content: len(content["objects"]) == 2)["objects"]
    assert (section["slice"], section["group"]) == (7, 1)
    screen.keep("2-solid")
    places = screen.at((44, 34)), in_side_view(screen, 1, (44, 12)).tolist()

    def brightness():
        return np.array([screen.grab().getpixel(tuple(place))[0] for place in places])

    before = brightness()
    x, y = screen.at((100, 40))
    screen.xdotool("mousemove", x, y, "mousedown", 3, "mousemove", x, y + 10, "mousemove", x, y + 60, "mouseup", 3)
    screen.until(lambda: (brightness() < before - 30).all())
    if "BOXNET_TEST_DATA" not in os.environ:  # the rest takes minutes
        return

    complete = screen.press_green()
    train = screen.press_green(complete)
    following = screen.press_green(train)
    screen.until(lambda: models(tmp_path))
    screen.xdotool("mousemove", *in_side_view(screen, 1, (64, 9)), "click", 3)
    screen.until(lambda: screen.suggested() not in (None, complete, following))
    screen.keep("3-proposals")
    screen.press_green()
    file = solid.with_name("b.json")
    assert len({shape["slice"] for shape in screen.saved(file)["objects"]}) > 6
    screen.keys("shift+c")
    screen.until(lambda: screen.suggested() == train)
    screen.press_green()
    screen.until(lambda: len(models(tmp_path)) == 2)
    assert Rounds(tmp_path / "clicks-run").scores()[0].dice > 0.9
    screen.keep("4-second-model")

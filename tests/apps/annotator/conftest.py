import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec

import numpy as np
import PIL.Image
import PIL.ImageGrab
import pytest
from scipy import ndimage

from boxnet.apps.annotator.session import Session

WIDTH, HEIGHT = 1100, 760
SUGGESTED = (0x17, 0x80, 0x3D)
PATIENCE = 200  # seconds; a training takes long on a busy machine


@pytest.fixture
def folders(tmp_path):
    """IMAGES, with two pictures and a volume of 200 × 120 pixels, and a CLICKS that does not exist yet."""
    import nibabel

    images = tmp_path / "images"
    images.mkdir()
    for name in "ab":
        PIL.Image.new("L", (200, 120)).save(images / f"{name}.png")
    nibabel.save(nibabel.Nifti1Image(np.zeros((200, 120, 4), np.uint8), np.eye(4)), images / "volume.nii.gz")
    return images, tmp_path / "clicks"


@pytest.fixture
def session(folders):
    return Session(*folders)


@pytest.fixture
def six():
    """The clicks of a tilted object, moved by (dx, dy)."""
    clicks = np.array([[52, 60], [70, 66], [66, 41], [55, 84], [20, 50], [101, 77]], float)
    return lambda dx=0, dy=0: [(x + dx, y + dy) for x, y in clicks.tolist()]


@pytest.fixture(scope="session")
def display():
    if not (find_spec("napari") and shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs napari, Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", f"{WIDTH}x{HEIGHT}x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield ":" + server.stdout.readline().strip()
        server.terminate()


@pytest.fixture
def screen(display, tmp_path):
    screen = Screen(display, tmp_path)
    yield screen
    screen.kill()
    assert "Traceback" not in screen.log.read_text(), screen.log.read_text()


class Screen:
    """A user at a virtual screen. It knows the program only by what that shows and what it saves."""

    def __init__(self, display, folder):
        self.display, self.log, self.process = display, folder / "log.txt", None
        self.log.touch()
        homes = {f"XDG_{name}_HOME": str(folder / name) for name in ("CONFIG", "CACHE", "DATA")}
        self.environment = os.environ | homes | {"DISPLAY": display, "QT_QPA_PLATFORM": "xcb"}
        self.environment["NAPARI_CATCH_ERRORS"] = "0"  # print tracebacks, and do not just show them in the window

    def annotate(self, *arguments):
        self.python("-m", "boxnet", "annotate", *arguments)

    def python(self, *arguments):
        self.xdotool("mousemove", 0, 0)
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, *arguments],
                env=self.environment,
                cwd=self.log.parent,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        window = self.until(lambda: self.xdotool("search", "--onlyvisible", "--name", "^BoxNet$")).split()[0]
        self.xdotool("windowfocus", "--sync", window)  # there is no window manager to do it

    def kill(self):
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)  # and its training
            self.process.wait()

    def xdotool(self, *words):
        return subprocess.run(["xdotool", *map(str, words)], env=self.environment, capture_output=True).stdout.decode()

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.grab().save(self.log.with_name("screen.png"))
                pytest.fail(f"gave up waiting; see screen.png beside {self.log}\n{self.log.read_text()}")
            time.sleep(0.1 + (time.monotonic() + PATIENCE - deadline) / 50)  # looking at the screen is not free
        return result

    def saved(self, path, condition=lambda content: True):
        """A JSON file, once it meets a condition."""
        return self.until(lambda: path.exists() and condition(content := json.loads(path.read_text())) and content)

    def grab(self):
        return PIL.ImageGrab.grab(xdisplay=self.display)

    def find(self, landmarks, condition=lambda: True):
        """Learn where the image is from two patches in it, {grey value: (x, y) of its middle}, once it is at rest."""
        seen = [None]

        def look():
            pixels = np.array(self.grab())
            spots = [np.argwhere(ndimage.binary_erosion((pixels == value).all(2))) for value in landmarks]
            if not all(map(len, spots)):
                return False
            seen.append([((spot.min(0) + spot.max(0))[::-1] / 2).tolist() for spot in spots])
            on_screen, in_image = np.array(seen[-1]), np.array(list(landmarks.values()))
            self.zoom = (on_screen[1] - on_screen[0]) / (in_image[1] - in_image[0])
            self.origin = on_screen[0] - in_image[0] * self.zoom
            return seen[-5:] == seen[-1:] * 5 and condition()

        self.until(look)

    def at(self, point):
        return (self.origin + self.zoom * point).round().astype(int).tolist()

    def shows(self, colour, point, reach=3):
        x, y = self.at(point)
        patch = np.array(self.grab().crop((x - reach, y - reach, x + reach + 1, y + reach + 1)), int)
        return (np.abs(patch - colour).max(2) < 40).any()

    def click(self, *points, button=1):
        for point in points:
            self.xdotool("mousemove", *self.at(point), "click", button)

    def suggested(self):
        """The corner of the green button, if there is one."""
        rows, columns = np.nonzero(ndimage.binary_erosion((np.array(self.grab()) == SUGGESTED).all(2)))
        return (int(columns.min()), int(rows.min())) if len(rows) else None

    def press_green(self, before=None):
        """Press the green button, once it is another than the one at ``before``, and return its corner."""
        x, y = self.until(lambda: (corner := self.suggested()) != before and corner)
        self.xdotool("mousemove", x + 3, y + 3, "click", 1, "mousemove", 0, 0)
        return x, y

    def keep(self, name):
        """Leave a screenshot beside the log, for a person to look at."""
        self.grab().save(self.log.with_name(f"{name}.png"))

    def drag(self, start, end):
        self.xdotool("mousemove", *self.at(start), "mousedown", 1)
        for point in np.linspace(start, end, 4)[1:]:
            self.xdotool("sleep", 0.2, "mousemove", *self.at(point))
        self.xdotool("sleep", 0.2, "mouseup", 1)

    def zoom_in(self, landmarks, point):
        """Turn the wheel over ``point`` until a pixel of the image is four of the screen's."""
        self.find(landmarks)
        while (before := abs(self.zoom[0])) < 4:
            self.xdotool("mousemove", *self.at(point), "click", 4)
            self.find(landmarks, lambda: abs(self.zoom[0]) > 1.1 * before)

    def keys(self, *keys):
        self.xdotool("key", *keys)

"""A real server on a free loopback port, and stand-ins that send what the clients' source code sends."""

import http.client
import importlib.util
import json
import os
import re
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pytest

from boxnet.annotations import read_clicks

SIZE = (120, 80)
SERVE = (
    "import json, sys; from pathlib import Path; from boxnet.apps.server import serve; "
    "serve(Path(sys.argv[1]), port=0, steps=2, encoder='none', **json.loads(sys.argv[2]))"
)


def six(x, y, z=0, a=12, b=8):
    """The clicks of an upright ellipse."""
    return [[x - 2, y, z], [x + 2, y, z], [x, y - b, z], [x, y + b, z], [x - a, y, z], [x + a, y, z]]


def picture(centres=((30, 20), (80, 50)), seed=0):
    y, x = np.indices(SIZE[::-1])
    inside = sum(((x - cx) / 12) ** 2 + ((y - cy) / 8) ** 2 <= 1 for cx, cy in centres)
    return (40 + 150 * inside + np.random.default_rng(seed).integers(0, 20, x.shape)).astype(np.uint8)


class Server:
    """``client`` is MONAI Label's own; ``http`` is for what that cannot send."""

    def __init__(self, process, url, folder):
        self.process, self.url, self.folder = process, url, folder
        self.images, self.clicks = folder / "images", folder / "images-clicks"

    def client(self, name="user-xyz"):
        from monailabel.client import MONAILabelClient

        return MONAILabelClient(self.url, str(self.folder), name)

    def http(self, method, path, **options):
        import requests

        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, self.url + path, timeout=120, **options)

    def add(self, name, **options):
        PIL.Image.fromarray(picture()).save(self.images / name, **options)
        return Path(name).stem

    def stored(self, name):
        return read_clicks(self.clicks / f"{name}.json")

    def slicer(self, model, name, **params):
        """Slicer's request. Returns the reply as Slicer reads it, and its parameters."""
        import SimpleITK as sitk

        file, reply = self.client().infer(model, name, params | {"result_extension": ".nrrd", "result_dtype": "uint8"})
        return sitk.ReadImage(file), reply

    def click(self, name, **lists):
        import SimpleITK as sitk

        mask, reply = self.slicer("clicks", name, label=next(iter(lists)), **lists)
        return sitk.GetArrayFromImage(mask), reply

    def submit(self, name, mask, labels):
        import SimpleITK as sitk

        path = str(self.folder / "label.nii.gz")
        sitk.WriteImage(sitk.GetImageFromArray(mask), path)
        info = [{"name": label, "idx": n} for n, label in enumerate(labels, 1)]
        return self.client().save_label(name, path, params={"label_info": info})

    def qupath_submit(self, name, shapes, patch=(0, 0)):
        """``shapes`` are (class, kind, points)."""
        root = ElementTree.Element("ASAP_Annotations")
        group = ElementTree.SubElement(root, "Annotations", X="0", Y="0", W=str(patch[0]), H=str(patch[1]))
        for label, kind, points in shapes:
            shape = ElementTree.SubElement(group, "Annotation", Name=label, Type=kind, PartOfGroup=label)
            ring = ElementTree.SubElement(shape, "Coordinates")
            for n, (x, y, *_) in enumerate(points):
                ElementTree.SubElement(ring, "Coordinate", Order=str(n), X=str(int(x)), Y=str(int(y)))
        ElementTree.ElementTree(root).write(self.folder / "label.xml")
        return self.client().save_label(name, str(self.folder / "label.xml"))

    def qupath_post(self, path, body):
        """What the plugin's ``RequestUtils.request`` sends: a body, and no Content-Type."""
        with closing(http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=120)) as connection:
            connection.request("POST", path, body.encode(), {"User-Agent": "Java-http-client/17"})
            reply = connection.getresponse()
            text = reply.read().decode()
        if reply.status != 200:
            from monailabel.client.client import MONAILabelClientException

            raise MONAILabelClientException(reply.status, text)
        return text

    def qupath_infer(self, model, name, location=(0, 0), size=(0, 0), foreground=(), background=()):
        params = {"foreground": list(foreground), "background": list(background), "max_workers": 1}
        body = {"level": 0, "location": location, "size": size, "tile_size": [1024, 1024], "min_poly_area": 30}
        as_gson = json.dumps(body | {"params": params}, separators=(",", ":"))
        text = self.qupath_post(f"/infer/wsi/{model}?output=asap&image={name}", as_gson)
        return [
            (shape.get("Name"), np.array([[float(at.get("X")), float(at.get("Y"))] for at in shape.iter("Coordinate")]))
            for shape in ElementTree.fromstring(text).iter("Annotation")
        ]


@contextmanager
def running(folder, command=None, **options):
    if not importlib.util.find_spec("monailabel"):
        pytest.skip("needs the monailabel extra")
    (folder / "images").mkdir(exist_ok=True)
    command = command or ["-c", SERVE, folder / "images", json.dumps(options)]
    log = folder / "server.log"
    with log.open("w") as output:
        environment = os.environ | {"TMPDIR": str(folder), "NO_PROXY": "127.0.0.1"}
        process = subprocess.Popen(
            [sys.executable, *command], stdout=output, stderr=output, cwd=folder, env=environment
        )
    try:
        deadline = time.monotonic() + 300
        while not (found := re.search(r"(?:Serving|running) on \S*(http://[\d.]+:\d+)", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield Server(process, found[1], folder)
    finally:
        process.terminate()
        process.wait(60)
        print(log.read_text()[-5000:])


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared, and never trained. Each test adds images of its own."""
    with running(tmp_path_factory.mktemp("served"), labels=["gland", "vessel"]) as started:
        yield started


@pytest.fixture(name="running", scope="session")
def running_fixture():
    return running


@pytest.fixture(name="six")
def six_fixture():
    return six


@pytest.fixture(name="picture")
def picture_fixture():
    return picture


@pytest.fixture
def refused():
    """A block in which MONAI Label's client must report an error with these words."""

    @contextmanager
    def block(words):
        from monailabel.client.client import MONAILabelClientException

        with pytest.raises(MONAILabelClientException) as caught:
            yield
        assert words in caught.value.msg

    return block

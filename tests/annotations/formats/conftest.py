import json

import numpy as np
import PIL.Image
import pytest

from boxnet.annotations import read_clicks
from boxnet.scripts.importing import import_annotations


@pytest.fixture
def images(tmp_path):
    """A folder with the pictures "cell" and "other", of 200 by 120 pixels."""
    (tmp_path / "images").mkdir()
    for name in "cell", "other":
        PIL.Image.new("L", (200, 120)).save(tmp_path / "images" / f"{name}.png")
    return tmp_path / "images"


@pytest.fixture
def save(tmp_path):
    """Write a source file from text, bytes or what JSON can hold."""

    def write(name, content):
        path = tmp_path / "sources" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = json.dumps(content, default=np.ndarray.tolist)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def spans():
    """The (left, top, right, bottom) of each object."""
    return lambda annotation: [(*shape.points.min(0), *shape.points.max(0)) for shape in annotation.objects]


@pytest.fixture
def imported(tmp_path, images, save):
    """Save a file, import it, and read the clicks of one image."""

    def run(name, content, stem="cell", **options):
        import_annotations([save(name, content)], images, tmp_path / "clicks", overwrite=True, **options)
        return read_clicks(tmp_path / "clicks" / f"{stem}.json")

    return run

import json

import numpy as np
import pytest
import tifffile

from boxnet.datasets.cases import load_cases
from boxnet.errors import BoxNetError


def entry(left, **keys):
    return {"box": [[left, 2], [left + 8, 2], [left + 8, 12], [left, 12]], **keys}


@pytest.fixture
def load(tmp_path):
    """A time-lapse of four frames in a well's folder, and a plain picture."""
    (tmp_path / "images/B02").mkdir(parents=True)
    frames = np.arange(4 * 20 * 40, dtype=np.uint16).reshape(4, 20, 40)
    tifffile.imwrite(tmp_path / "images/B02/a.tif", frames, imagej=True, metadata={"axes": "TYX"})
    tifffile.imwrite(tmp_path / "images/b.tif", frames[0])

    def cases(files):
        for stem, objects in files.items():
            (path := tmp_path / "clicks" / f"{stem}.json").parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps({"version": 2, "complete": True, "objects": objects}))
        return load_cases(tmp_path / "images", tmp_path / "clicks")

    return cases


def test_a_frame_has_its_own_file_or_its_entries_in_that_of_the_series(load, tmp_path):
    series = [entry(1), entry(5, frame=2), entry(20, frame=2), entry(9, frame=3)]
    cases = load({"B02/a": series, "B02/a_t003": [entry(30)], "b": [entry(2)]})
    lefts = {case.stem: [shape.points[0, 0] for shape in case.annotation.objects] for case in cases}
    assert lefts == {"B02/a_t000": [1], "B02/a_t002": [5, 20], "B02/a_t003": [30], "b": [2]}
    assert [int(case.open().read().min()) for case in cases] == [0, 1600, 2400, 0]
    assert [case.origin == cases[0].origin for case in cases] == [True, True, True, False]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"B02/a": [entry(1, frame=4)]}, "a.json: marks frame 4, but the last of B02/a is 3"),
        ({"b": [entry(1), entry(9, frame=1)]}, "b.json: object 2: 'frame' is for"),
        ({"B02/a": [entry(1), entry(900, frame=1)]}, "a.json: object 2: lies outside"),
        ({"B02/a": [entry(1, frame="x")]}, "a.json: object 1: 'frame'"),
    ],
)
def test_frames_that_do_not_fit_are_named(files, cause, load):
    with pytest.raises(BoxNetError, match=cause):
        load(files)

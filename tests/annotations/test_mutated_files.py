"""The small files that users keep beside their annotations give a result or one line that names them."""

import json
from pathlib import Path
from types import SimpleNamespace

import PIL.Image
import pytest

from boxnet.annotations.formats.yolo import read_names
from boxnet.datasets.plan import Plan
from boxnet.datasets.split import _listed
from boxnet.errors import BoxNetError
from boxnet.imaging import find_images
from boxnet.scripts.evaluation import evaluate, format_table

PLAN = Path(__file__).parents[1] / "bundle/stored/format_1/plan.json"
DATALIST = {"training": [{"image": "./a.nii.gz", "label": "b.nii"}, {"image": ["c\\d.png"]}], "test": ["e.png"]}
OBJECTS = [
    {"label": "duct", "clicks": [[4, 5], [6, 5], [5, 2], [0, 5], [10, 5], [5, 8]]},
    {"label": "cyst", "group": "a", "box": [[12, 2], [18, 2], [18, 9], [12, 9]]},
    {"label": "cyst", "group": "a", "polygon": [[1, 10], [19, 10], [9, 19]], "holes": [[[8, 12], [11, 12], [9, 14]]]},
]
CLICKS = {"objects": OBJECTS, "regions": [{"polygon": [[0, 0], [19, 0], [19, 19]]}]}


def hold_out(path):
    return _listed(path, [SimpleNamespace(stem=stem) for stem in "abc"])


def score(path):
    PIL.Image.new("L", (20, 20), 1).save(mask := path.with_name("a.png"))
    truth = path if path.stem == "a" else mask
    return format_table(evaluate(path.parent, truth, mask_kind="classes")).encode(errors="backslashreplace")


FILES = {
    "dataset.json": (json.dumps(DATALIST), find_images),
    "plan.json": (PLAN.read_text(), Plan.load),
    "held.txt": ("a.png\nb\n", hold_out),
    "classes.txt": ("cyst\nduct\n", read_names),
    "data.yaml": ("path: .\nnames:\n  0: cyst\n  1: duct\n", read_names),
    "labels.json": ('{"0": "background", "1": "duct", "2": "cyst"}', score),
    "a.json": (json.dumps(CLICKS), score),
}


@pytest.mark.parametrize("name", FILES)
def test_a_mutated_file_is_read_or_refused_by_name(tmp_path, mutate, name):
    (text, read), path, outcomes = FILES[name], tmp_path / name, set()
    for seed in range(100):
        path.write_bytes(mutate(text.encode(), seed))
        try:
            read(path)
            outcomes.add("read")
        except BoxNetError as error:
            assert all(line.startswith(str(tmp_path)) for line in str(error).splitlines())
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}

"""Nothing that uses clicks passes over a key that it cannot use, or writes the file again without it."""

import json
import re

import numpy as np
import pytest

from boxnet.annotations import Annotation, Shape
from boxnet.annotations.clicks import UNSUPPORTED
from boxnet.apps.store import ClicksStore
from boxnet.datasets.plan import Plan
from boxnet.errors import BoxNetError
from boxnet.graphsearch import Boundary, GraphSearch, LearnedCost
from boxnet.imaging import open_image
from boxnet.inference.refiner import Refiner
from boxnet.scripts import cli
from boxnet.transforms import BoxLabels, FineLabels, OutlineLabels, Refine

SQUARE = [[1, 1], [9, 1], [9, 9], [1, 9]]
ENTRIES = {
    "spine": {"spine": [[5, 5], [20, 9]]},
    "edge": {"box": SQUARE, "edge": [[1, 5]]},
    "rejected": {"polygon": SQUARE, "rejected": True},
}


@pytest.fixture
def with_spine(own):
    path = own / "clicks/generated_00.json"
    content = json.loads(path.read_text())
    path.write_text(json.dumps(content | {"version": 2, "objects": [ENTRIES["spine"], *content["objects"]]}))
    return path


@pytest.mark.parametrize("command", ["check", "label", "fit", "evaluate"])
def test_a_command_names_the_file_and_the_key(own, with_spine, command, capsys):
    before, out = with_spine.read_bytes(), ["--out", str(own / "run")] * (command in ("label", "fit"))
    first = own / ("masks" if command == "evaluate" else "images")
    assert cli.main([command, str(first), str(own / "clicks"), *out]) != 0
    assert f"generated_00.json: object 1: {UNSUPPORTED.format('spine')}" in capsys.readouterr().err
    assert with_spine.read_bytes() == before


def test_the_store_of_the_annotator_and_the_server_neither_loads_nor_replaces_the_file(own, with_spine):
    before = with_spine.read_bytes()
    file = ClicksStore(own / "clicks").open(open_image(next(own.glob("images/generated_00.*"))))
    with pytest.raises(BoxNetError, match="object 1: 'spine'"):
        file.add([Shape(box=SQUARE)])
    with pytest.raises(BoxNetError, match="not saved"):
        file.save(Annotation(objects=[]))
    assert with_spine.read_bytes() == before


@pytest.mark.parametrize("key", ENTRIES)
def test_the_refiner_and_the_transforms_name_the_key(generated, key):
    image, pixels = open_image(next(generated.glob("images/*"))), np.zeros((1, 30, 20), np.float32)
    annotation = Annotation(objects=[ENTRIES[key]])
    searching = Refiner(plan=Plan(labels=["object"], colours=image.channels), search=GraphSearch(cost=LearnedCost()))
    calls = [
        lambda: Refiner().masks(image, annotation),
        lambda: searching.masks(image, annotation),
        lambda: searching.outline(image, annotation.objects[0]),
        lambda: Refine(typical=9)(pixels, annotation, None),
        lambda: BoxLabels(typical=9)(pixels, annotation),
        lambda: OutlineLabels(typical=9)(pixels, annotation),
        lambda: FineLabels()(pixels, annotation, [Boundary([np.array(SQUARE, float)], 0.9)]),
    ]
    for call in calls:
        with pytest.raises(BoxNetError, match=f"^{re.escape(UNSUPPORTED.format(key))}$"):
            call()

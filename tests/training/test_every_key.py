"""``fit`` and ``evaluate`` on a file with every kind of entry."""

import csv
import json

import numpy as np

from boxnet.annotations import Annotation, Mask, Shape, write_clicks
from boxnet.imaging import open_image
from boxnet.scripts import evaluate


def test_each_entry_reaches_the_masks_the_table_and_the_review(own, fit_own):
    entries = [
        Shape(polygon=[(100, 5), (120, 5), (110, 20)], rejected=True),
        Shape(group=1, hole=True, clicks=[(24, 30), (36, 30), (30, 24), (30, 36)]),
        Shape(group=1, clicks=[(10, 30), (50, 30), (30, 10), (30, 50)], edge=[(41, 19)]),
        Shape(group=1, inside=[(58, 30)], outside=[(20, 42)]),
        Shape(mask=Mask.of(np.ones((12, 14), bool), (10, 70)), edge=[(28, 76)]),
        Shape(spine=[(60, 70), (90, 66), (120, 70)], edge=[(100, 70)]),
        Shape(spine=[(85, 45), (85, 90)]),
    ]
    label = json.loads((own / "clicks/generated_00.json").read_text())["objects"][0]["label"]
    write_clicks(own / "clicks/generated_00.json", Annotation(objects=[each.replace(label=label) for each in entries]))
    run = fit_own(holdout="none")
    ids = open_image(next(run.glob("masks/generated_00.*"))).read()[0, ..., 0]
    places = {(110, 10): 0, (30, 30): 0, (58, 30): 1, (20, 42): 0, (26, 76): 2, (110, 68): 3, (85, 55): 4}
    assert {place: ids[place[::-1]] for place in places} == places
    with (run / "objects.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["image"] == "generated_00"]
    assert [int(row["whole_pixels"]) > int(row["pixels"]) for row in rows[:3]] == [False, False, True]
    (entry,) = (each for each in json.loads((run / "review.json").read_text()) if "contradicts" in each["reason"])
    assert (entry["object"], entry["click"]) == (2, [58, 30])
    assert json.loads(next(run.glob("bundle/**/plan.json")).read_text())["holes"]
    assert evaluate(run, own / "clicks")["per_image"]["generated_00"]["detection_f1"] == 1

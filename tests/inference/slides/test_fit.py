import json

import numpy as np

from boxnet.annotations import Region, read_clicks, write_clicks
from boxnet.imaging import open_image, read_mask
from boxnet.scripts import Model, fit, predict


def test_a_model_learns_from_a_region_of_a_slide_and_segments_all_of_it(generated, save_slide, glass, quick, tmp_path):
    patch = open_image(generated / "images/generated_00.png").read()[0]
    truth = read_mask(generated / "masks/generated_00.png").values[0] > 0
    clicks, corner = read_clicks(generated / "clicks/generated_00.json"), np.array([300, 200])
    pixels, places = glass(700, 500), [np.s_[200:296, 300:428], np.s_[380:476, 40:168]]
    for place in places:
        pixels[place] = patch
    region = Region(polygon=(np.array([[0, 0], [128, 0], [128, 96], [0, 96]]) + corner - 0.5).tolist())
    objects = [shape.moved(lambda points: points + corner) for shape in clicks.objects]
    for name in ("held", "taught"):
        pixels[0, 0] -= 1  # so that they are not copies
        save_slide(pixels, name, spacing=0.0005)
        annotation = clicks.replace(size=(700, 500), complete=False, regions=[region], objects=objects)
        write_clicks(tmp_path / f"clicks/{name}.json", annotation)
    (tmp_path / "holdout.txt").write_text("held")

    run, settings = tmp_path / "run", quick | {"steps": 90, "patch": 64, "batch": 4, "boundary_steps": 0}
    fit(tmp_path / "images", tmp_path / "clicks", out=run, holdout=tmp_path / "holdout.txt", **settings)
    made = read_mask(run / "masks/taught.tif", "classes").values[0]
    assert made.max() == len(objects) and not made[places[1]].any()
    assert ((made[places[0]] > 0) == truth).mean() > 0.9
    assert json.loads((run / "evaluation.json").read_bytes())["clicks_score"] > 0
    assert np.isclose(Model.load(run).plan.spacing, 0.0005)

    masks = predict(run, tmp_path / "images/taught.tif", out=tmp_path / "predicted")
    found = read_mask(masks / "taught.tif", "classes").values[0] > 0
    assert all((found[place] == truth).mean() > 0.85 for place in places) and not found[:100].any()

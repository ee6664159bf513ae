import csv
import json

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile

from boxnet.annotations import Annotation, Region, Shape, write_clicks
from boxnet.graphsearch import Boundary, paint
from boxnet.imaging import open_image
from boxnet.imaging.grid import cut
from boxnet.inference.slides.painting import painter
from boxnet.scripts.commands import label


def ring(centre, radius):
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    return centre + radius * np.stack([np.cos(angles), np.sin(angles)], 1)


@pytest.mark.parametrize("seed", range(3))
def test_windows_are_painted_as_the_whole_is(save_slide, glass, seed):
    random, image = np.random.default_rng(seed), save_slide(glass(300, 260))
    boundaries = [
        Boundary([ring(random.uniform(0, 260, 2), random.uniform(8, 30))], random.choice([0.8, 1.0])) for _ in range(40)
    ]
    boundaries += [Boundary([ring((150, 130), 120), ring((150, 130), 110)]), Boundary([ring((63.5, 63.5), 0.1)], 0.5)]
    ids = [1, *range(1, len(boundaries))]  # the first two are parts of one object
    draw = painter(image, boundaries, ids, [0] * len(ids))
    parts = [[draw((rows, columns)) for columns in cut(range(300), 64)] for rows in cut(range(260), 64)]
    np.testing.assert_array_equal(np.block(parts), paint(boundaries, ids, (260, 300)))


def test_a_slide_with_no_objects_is_blank(save_slide, glass):
    assert not painter(save_slide(glass(100, 100)), [], [], [])((range(100), range(100))).any()


def test_label_on_a_slide_too_large_to_hold(tmp_path, glass):
    side, tile, centres = 9216, glass(1024, 1024), [(1010, 300), (900, 400), (800, 300)]
    blank = imagecodecs.zstd_encode(tile)
    pair = np.hstack([tile, tile])
    for centre in centres:
        cv2.circle(pair, centre, 24, (120, 30, 40), -1)
    tiles = [imagecodecs.zstd_encode(half.copy()) for half in np.hsplit(pair, 2)] + [blank] * 79
    (tmp_path / "images").mkdir()
    layout = {"shape": (side, side, 3), "dtype": np.uint8, "tile": (1024, 1024), "compression": "zstd"}
    tifffile.imwrite(tmp_path / "images/a.tif", iter(tiles), **layout)
    objects = [Shape(label="cell", polygon=ring(centre, 24).tolist()) for centre in centres[1:]]
    objects += [Shape(label="cell", clicks=[(986, 300), (1034, 300), (1010, 276), (1010, 324)])]
    region = Region(polygon=[(740, 240), (1080, 240), (1080, 460), (740, 460)])
    write_clicks(tmp_path / "clicks/a.json", Annotation(objects=objects, regions=[region]))

    out = tmp_path / "out"
    label(tmp_path / "images", tmp_path / "clicks", out=out, steps=2, encoder="none", export=["geojson"])
    ids = open_image(out / "masks/a.tif").read_window(0, 0, 2048, 1024)[..., 0]
    assert [ids[y, x] for x, y in centres] == [3, 1, 2]
    assert ids[300, 1028] == 3  # in the next tile
    with (out / "objects.csv").open() as file:
        assert [int(row["pixels"]) for row in csv.DictReader(file)] == np.bincount(ids.ravel())[1:].tolist()
    features = json.loads((out / "geojson/a.geojson").read_text())["features"]
    assert [each["geometry"]["type"] for each in features] == ["Polygon"] * 3
    assert (out / "report.html").exists()

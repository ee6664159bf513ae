import csv
import json

import cv2
import numpy as np
import PIL.Image
import pytest
import shapely
import tifffile
import torch
from scipy import ndimage

from boxnet.annotations.formats.outline import outlines
from boxnet.errors import BoxNetError
from boxnet.imaging import Instances, open_image, read_mask
from boxnet.inference.prediction import ImageFiles, Predictor
from boxnet.inference.slides.tiles import Tiling
from boxnet.outputs import slide as output
from boxnet.outputs.tables import object_rows

DARK = (120, 30, 40)


def run(model, image, out, **settings):
    Predictor(model=model, dataset=ImageFiles(image.path.parent), output_dir=out, **settings).run()


@pytest.mark.parametrize("holes", [False, True])
def test_tiles_give_exactly_the_objects_of_the_whole(make_model, save_slide, cells, predict, differing, holes):
    image, model = save_slide(cells(421, 385)), make_model(holes=holes)
    whole = model.segment(image).ids[0]
    assert whole.max() > ndimage.label(whole)[1] > 100  # some touch
    assert differing(predict(image, model), whole) == 0


@pytest.mark.parametrize(
    ("zoom", "plan"), [(3, {"scale": 0.37}), (1, {"zoom": 1.43}), (1, {"zoom": 0.75}), (1, {"context": 1, "zoom": 2})]
)
def test_tiles_keep_to_the_grid_of_the_whole(make_model, save_slide, cells, predict, differing, tmp_path, zoom, plan):
    pixels, model = cells(333, 270, zoom), make_model(**plan)
    PIL.Image.fromarray(pixels).save(tmp_path / "same.png")
    whole = model.segment(open_image(tmp_path / "same.png")).ids[0]
    tiled = predict(save_slide(pixels), model)
    assert ((tiled > 0) != (whole > 0)).mean() < 1e-4
    assert (
        differing(tiled, whole) < 1e-3 * whole.size
    )  # between touching discs the cores are level, and rounding decides


def test_tiles_keep_to_the_stride_of_the_network(make_model, save_slide, cells, predict, differing):
    image, model = save_slide(cells(300, 280)), make_model(zoom=1.3)

    def blocky(_, inputs):
        rows, columns = inputs[0].shape[2:]
        return inputs[0][:, :, ::4, ::4].repeat_interleave(4, 2).repeat_interleave(4, 3)[:, :, :rows, :columns]

    model.network.network.register_forward_pre_hook(blocky)
    assert differing(predict(image, model), model.segment(image).ids[0]) < 30


@pytest.mark.parametrize("holes", [False, True])
def test_objects_larger_than_a_tile_are_whole(make_model, save_slide, glass, predict, differing, holes):
    pixels = glass(900, 700)
    cv2.circle(pixels, (310, 310), 270, DARK, 30)  # whole tiles lie in its hole
    cv2.rectangle(pixels, (620, 20), (880, 420), DARK, -1)  # and in this
    cv2.polylines(pixels, [np.array([[30, 680], [700, 680], [700, 640], [30, 640], [30, 610]])], False, DARK, 12)
    cv2.line(pixels, (770, 440), (770, 650), DARK)  # too thin for the last tile to see enough of it
    image, model = save_slide(pixels), make_model(holes=holes, min_area=150)
    ids = predict(image, model)
    assert differing(ids, model.segment(image).ids[0]) == 0
    assert ids.max() == 4
    assert (ids[310, 310] == 0) == holes


@pytest.mark.parametrize("seed", range(4))
def test_a_maze_has_the_objects_of_the_whole(make_model, save_slide, predict, differing, seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(390, 450)), 6)
    grey = (128 - 110 * np.tanh(8 * noise / noise.std() + 1.5 * seed)).astype(np.uint8)
    image, model = save_slide(grey), make_model(colours=1)
    assert differing(predict(image, model), model.segment(image).ids[0]) < 20


def test_threads_give_the_same_mask(make_model, save_slide, cells, predict, monkeypatch):
    image, model = save_slide(cells(400, 300)), make_model()
    alone = predict(image, model)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    model.device = torch.device("cuda")  # the network stays where it is
    np.testing.assert_array_equal(predict(image, model), alone)


def test_objects_that_touch_along_a_border_stay_apart(make_model, save_slide, glass, predict):
    pixels = glass(300, 300)
    for x, y in [(108, 60), (147, 60), (60, 108), (60, 147)]:
        cv2.circle(pixels, (x, y), 19, DARK, -1)
    assert predict(save_slide(pixels), make_model()).max() == 4


def test_files_are_those_of_an_ordinary_image(make_model, save_slide, cells, tmp_path, monkeypatch):
    monkeypatch.setattr(output, "SIDE", 100)
    pixels, out = cells(620, 150), tmp_path / "out"
    cv2.circle(pixels, (200, 75), 60, DARK, 14)
    image, model = save_slide(pixels, spacing=0.0005), make_model(spacing=0.0005, holes=True)
    run(model, image, out, export=["geojson", "coco", "imagej"])
    ids, classes = (read_mask(out / name / "slide.tif", "classes").values for name in ("masks", "classes"))
    whole = model.segment(image)
    np.testing.assert_array_equal(classes, whole.class_map())
    with tifffile.TiffFile(out / "masks/slide.tif") as file:
        assert file.pages[0].is_tiled
        np.testing.assert_array_equal(file.series[0].levels[1].asarray(), ids[0, ::2, ::2])

    own = np.zeros(ids.max() + 1, int)
    own[ids] = whole.ids
    found = Instances(ids, whole.classes[own], whole.confidence[own])
    with (out / "objects.csv").open() as file:
        for row, wanted in zip(csv.DictReader(file), object_rows(image, found, model.labels), strict=True):
            assert float(row.pop("confidence")) == pytest.approx(wanted["confidence"], abs=0.005)
            assert row == {key: "" if wanted[key] is None else str(wanted[key]) for key in row}

    features = json.loads((out / "geojson/slide.geojson").read_text())["features"]
    shapes = {each["properties"]["measurements"]["id"]: shapely.geometry.shape(each["geometry"]) for each in features}
    assert len(features) == len(shapes) == ids.max()
    for outline in outlines(found):
        assert shapes[outline.id].equals(shapely.MultiPolygon([(p[0], p[1:]) for p in outline.on_grid()]))
    areas = {a["mask_id"]: a["area"] for a in json.loads((out / "coco/annotations.json").read_text())["annotations"]}
    assert areas == dict(enumerate(np.bincount(ids.ravel())[1:], 1))
    assert not list(out.glob(".scratch*"))

    calls = len(model.network.network.calls)
    run(model, image, out, export=["geojson"])
    assert len(model.network.network.calls) == calls


def test_ids_may_outgrow_16_bits(save_slide, glass, tmp_path):
    image, ids = save_slide(glass(200, 150)), np.zeros((150, 200), np.int32)
    ids[5:9, 5:9], ids[50, 60] = 70_000, 3
    results, classes = output.Results(tmp_path / "out", ["a"]), (np.arange(70_001) > 0).astype(int)
    output.write_slide(results, image, lambda area: ids[np.ix_(*area)], classes, np.ones(70_001), {})
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out/masks/slide.tif"), ids)


@pytest.mark.parametrize("size", [(9, 7), (300, 4), (129, 257)])
def test_odd_sizes(make_model, save_slide, cells, predict, differing, size):
    image, model = save_slide(cells(*size)), make_model(zoom=1.5, min_area=2)
    assert differing(predict(image, model), model.segment(image).ids[0]) < 5


def test_a_damaged_slide_is_named_and_leaves_nothing(make_model, save_slide, cells, tmp_path):
    image = save_slide(cells(300, 300))
    image.path.write_bytes(image.path.read_bytes()[:100_000])
    with pytest.raises(BoxNetError, match=r"slide\.tif"):
        run(make_model(), image, tmp_path / "out")
    assert not list((tmp_path / "out").rglob("*.tif"))


@pytest.mark.parametrize(("magnified", "trained"), [(2, 1), (1, 2)])
def test_a_slide_is_read_at_the_resolution_of_the_model(
    make_model, save_slide, cells, predict, differing, magnified, trained
):
    model = make_model(spacing=0.0005 / trained, tile=1024)
    own = predict(save_slide(cells(200, 150, trained), "own", 0.0005 / trained), model)
    image = save_slide(cells(200, 150, magnified), "other", 0.0005 / magnified)
    other = predict(image, model)
    assert set(model.network.network.calls) == {(150 * trained, 200 * trained)}
    assert other.shape == (150 * magnified, 200 * magnified)
    assert (other > 0).mean() == pytest.approx((own > 0).mean(), rel=0.1)
    assert differing(other, model.segment(image).ids[0]) < 1e-3 * other.size


def test_a_resolution_is_asked_for_and_never_guessed(make_model, save_slide, cells, tmp_path):
    image = save_slide(cells(100, 80, 2), spacing=0.00025)
    with pytest.raises(BoxNetError, match=r"slide\.tif: has 0\.25 µm a pixel.*--training-spacing"):
        run(make_model(), image, tmp_path / "out")
    assert not (tmp_path / "out/masks").exists()
    run(model := make_model(training_spacing=0.0005), image, tmp_path / "out")
    assert model.network.network.calls == [(80, 100)]


@pytest.mark.parametrize(("spacing", "seen"), [(None, (160, 200)), (0.00025, (80, 100))])
def test_a_slide_that_states_no_resolution(make_model, save_slide, cells, tmp_path, spacing, seen):
    run(model := make_model(spacing=0.0005, tile=256), save_slide(cells(100, 80, 2)), tmp_path / "out", spacing=spacing)
    assert model.network.network.calls == [seen]


def test_a_killed_slide_goes_on_from_its_last_whole_tile(
    make_model, save_slide, cells, tmp_path, monkeypatch, contents
):
    image, model, out = save_slide(cells(300, 260)), make_model(), tmp_path / "out"
    Predictor(model=model, dataset=ImageFiles(image.path), output_dir=tmp_path / "unbroken").run()
    made, tile = [], Tiling.tile

    def until_killed(tiling, position):
        made.append(position)
        if len(made) == 6:
            raise KeyboardInterrupt
        return tile(tiling, position)

    monkeypatch.setattr(Tiling, "tile", until_killed)
    with pytest.raises(KeyboardInterrupt):
        Predictor(model=model, dataset=ImageFiles(image.path), output_dir=out).run()
    (journal,) = out.glob(".tiles/*")
    journal.write_bytes(journal.read_bytes()[:-9])
    Predictor(model=model, dataset=ImageFiles(image.path), output_dir=out).run()
    assert made[6:] == [(1, 1), (1, 2), (2, 0), (2, 1), (2, 2)]
    assert contents(out) == contents(tmp_path / "unbroken")

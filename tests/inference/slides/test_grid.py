import tempfile

import cv2
import numpy as np
import PIL.Image
from hypothesis import given
from hypothesis import strategies as st

from boxnet.imaging import grid, open_image
from boxnet.imaging.pixels import resize
from boxnet.outputs.tiled_array import TiledArray

SIDES = st.tuples(st.integers(1, 60), st.integers(1, 60))


def some_area(data, shape, step=1):
    starts = [data.draw(st.integers(0, length - 1)) for length in shape]
    return tuple(range(a, data.draw(st.integers(a + 1, n)), step) for a, n in zip(starts, shape, strict=True))


@given(SIDES, SIDES, st.booleans(), st.data())
def test_a_part_has_the_values_of_the_resampled_whole(source, target, average, data):
    values = np.random.default_rng(0).random((*source, 2), np.float32)
    whole = resize(values, target[::-1]) if average else cv2.resize(values, target[::-1])
    area, ratios = some_area(data, target), np.divide(source, target)
    part = grid.resample(lambda at: values[np.ix_(*at)], area, ratios, source, average=average)
    np.testing.assert_allclose(part, whole[np.ix_(*area)], atol=2e-3)


def test_a_slide_is_read_in_bounded_blocks_from_its_best_level(save_slide, cells, monkeypatch):
    image, sizes = save_slide(cells(100, 80, 8)), []
    region = image._region
    monkeypatch.setattr(grid, "BLOCK", 64)
    monkeypatch.setattr(image, "_region", lambda *at: sizes.append(at) or region(*at))
    pixels = grid.read_resampled(image, (96, 120), (range(96), range(120)))
    assert {level for level, *_ in sizes} == {1}
    assert max(max(at[3:]) for at in sizes) < 70
    np.testing.assert_allclose(pixels, image.read_window(0, 0, 800, 640, size=(120, 96)), atol=1)


def test_a_window_of_a_slide_is_that_of_an_ordinary_image(make_model, save_slide, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (60, 2400, 3), np.uint8)
    PIL.Image.fromarray(pixels).save(tmp_path / "same.png")
    model = make_model(scale=0.63, window=(0, 255))
    views = [model.view(image) for image in (save_slide(pixels), open_image(tmp_path / "same.png"))]
    np.testing.assert_allclose(*(view.read(view.window(7, 5, 2345, 50)) for view in views), atol=0.01)


@given(SIDES, st.integers(3, 30), st.integers(1, 40), st.data())
def test_a_sheet_gives_back_any_area(shape, side, step, data):
    values = np.random.default_rng(0).integers(0, 9, shape) * (np.arange(shape[1]) > 20)
    rows, columns = (grid.cut(range(length), side) for length in shape)
    with tempfile.TemporaryFile() as file:
        sheet = TiledArray(file, rows, columns, np.uint16)
        for tile in ((band, piece) for band in rows for piece in columns):
            sheet.write(tile, values[np.ix_(*tile)])
        area = some_area(data, shape, step)
        np.testing.assert_array_equal(sheet.read(area), values[np.ix_(*area)])

import pickle
import tracemalloc

import cv2
import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from boxnet.errors import BoxNetError
from boxnet.imaging import open_image, read_mask, slide, write_mask, write_slide_mask

Y, X = np.mgrid[:512, :768]
WAVES = np.dstack([127 + 120 * np.sin(X / 20), 127 + 120 * np.sin(Y / 20), (X + Y) / 6]).round().astype(np.uint8)


@pytest.fixture(scope="module", params=["pages.tif", "planar.tif", "channels.ome.tif", "aperio.svs"])
def pyramid(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("slide") / request.param
    with tifffile.TiffWriter(path) as file:
        for step in (1, 4):
            level = cv2.resize(WAVES, (768 // step, 512 // step), interpolation=cv2.INTER_AREA)
            options = {"subfiletype": int(step > 1), "metadata": None, "photometric": "rgb"}
            options |= {"resolution": (2e4 / step, 2e4 / step), "resolutionunit": "centimeter"}
            if "planar" in path.name:
                level, options["planarconfig"] = level.transpose(2, 0, 1), "separate"
            if "ome" in path.name:
                level, options["photometric"] = level.transpose(2, 0, 1), "minisblack"
                if step == 1:
                    options |= {"subifds": 1, "metadata": {"axes": "CYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}}
            if "svs" in path.name:
                options |= {"description": "Aperio Image Library\n768x512|MPP = 0.5", "subfiletype": 0}
            file.write(level, tile=(80, 112), compression="zlib", **options)
    return pickle.loads(pickle.dumps(open_image(path)))


def test_a_pyramid_is_a_slide(pyramid):
    assert pyramid.is_slide
    assert [level[:2] for level in pyramid.levels] == [(768, 512), (192, 128)]
    assert pyramid.spacing[:2] == pytest.approx((0.0005, 0.0005))
    assert np.array_equal(pyramid.read()[0], WAVES)


@given(left=st.integers(0, 500), top=st.integers(0, 300), step=st.sampled_from([1, 2, 4, 6]))
def test_a_window_lies_in_the_same_place_at_every_level(pyramid, monkeypatch, left, top, step):
    monkeypatch.setattr(slide, "BLOCK", 50)
    size = (240 // step, 180 // step)
    expected = cv2.resize(WAVES[top : top + 180, left : left + 240], size, interpolation=cv2.INTER_AREA)
    error = pyramid.read_window(left, top, 240, 180, size=size) - expected.astype(float)
    assert np.abs(error).max() <= (0 if step < 4 else 12)
    for channel, axis in ((0, 1), (1, 0)):
        slope = np.gradient(expected[..., channel].astype(float), step, axis=axis)
        shift = (error[..., channel] * slope).sum() / (slope**2).sum()
        assert abs(shift) < 0.2


def test_a_huge_slide_is_read_in_little_memory(tmp_path):
    tile = np.full((512, 512), 7, np.uint8)
    tiles = (tile if index in (0, 41) else None for index in range(40 * 40))
    tifffile.imwrite(tmp_path / "a.tif", tiles, shape=(20_480, 20_480), dtype="u1", tile=(512, 512))
    image = open_image(tmp_path / "a.tif")
    tracemalloc.start()
    overview = image.read_window(0, 0, *image.size, size=(40, 40))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (overview[1, 1, 0], overview.sum()) == (7, 14)
    assert peak < 32 * 2**20
    with pytest.raises(BoxNetError, match="over the limit"):
        image.read()


def test_a_slides_mask_is_read_whole_past_the_limit_of_an_image(tmp_path):
    tiles = (np.ones((512, 512), np.uint8) if index in (0, 19) else None for index in range(18 * 18))
    tifffile.imwrite(tmp_path / "a.tif", tiles, shape=(9216, 9216), dtype="u1", tile=(512, 512))
    assert open_image(tmp_path / "a.tif").read_labels()[0, 511:513, 512, 0].tolist() == [0, 1]


def test_a_huge_tiff_in_strips_is_a_slide(tmp_path, monkeypatch):
    monkeypatch.setattr("boxnet.imaging.tiff_scenes.MAX_PIXELS", 1000)
    tifffile.imwrite(tmp_path / "a.tif", WAVES, rowsperstrip=30, compression="lzw")
    image = open_image(tmp_path / "a.tif")
    assert image.is_slide
    assert np.array_equal(image.read_window(700, 470, 68, 42), WAVES[470:, 700:])


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32])
def test_a_slide_mask_is_a_tiled_pyramid(dtype, tmp_path):
    y, x = np.mgrid[:601, :1301]
    ids = (x // 50 + y // 70 * 100).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", np.zeros(ids.shape, np.uint8))
    image = open_image(tmp_path / "a.tif", spacing=[0.0005])

    def read(left, top, columns, rows, step):
        return ids[np.ix_(top + step * np.arange(rows), left + step * np.arange(columns))]

    path = write_slide_mask(tmp_path / "masks", image, read, dtype)
    with tifffile.TiffFile(path) as file:
        for step, level in zip((1, 2, 4), file.series[0].levels, strict=True):
            assert np.array_equal(level.asarray(), ids[::step, ::step])
    assert openslide.OpenSlide(path).level_count == 3
    mask = read_mask(path)
    assert mask.image.is_slide
    assert mask.image.spacing[:2] == pytest.approx((0.0005, 0.0005))
    assert np.array_equal(mask.values[0], ids)
    assert np.array_equal(tifffile.imread(write_mask(tmp_path / "again", mask.image, mask.values)), ids)


def test_a_real_slide_matches_tifffile(shared):
    image = open_image(shared / "formats" / "slide" / "cmu_small_region.svs")
    assert (image.size, image.spacing[0]) == ((2220, 2967), pytest.approx(0.000499))
    expected = tifffile.imread(image.path)[900:1400, 1000:1300]
    assert np.abs(image.read_window(1000, 900, 300, 500) - expected.astype(int)).max() <= 2

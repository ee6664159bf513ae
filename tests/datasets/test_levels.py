"""Dark and bright levels that outliers and empty fields do not mislead."""

import numpy as np
import pytest
import tifffile
from scipy.ndimage import gaussian_filter

from boxnet.datasets.levels import is_blank
from boxnet.datasets.plan import Plan
from boxnet.datasets.view import View
from boxnet.imaging import open_image
from boxnet.transforms.preprocessing import default_preprocessing, preprocess

Y, X = np.mgrid[:256, :256]
NOISE = np.random.default_rng(0).normal(size=X.shape)
VIGNETTE = np.exp(-((X - 120) ** 2 + (Y - 140) ** 2) / 200**2)
TISSUE = gaussian_filter(NOISE, 3) / gaussian_filter(NOISE, 3).std()


def nucleus(radius):
    return gaussian_filter((np.hypot(X - 150, Y - 100) < radius).astype(float), 1)


@pytest.fixture
def shown(tmp_path):
    def show(pixels, dtype=np.uint16):
        colour = pixels.ndim == 3
        tifffile.imwrite(tmp_path / "a.tif", pixels.round().astype(dtype), photometric="rgb" if colour else None)
        plan = Plan(labels=["a"], colours=3 if colour else 1)
        view = View(open_image(tmp_path / "a.tif"), plan)
        return preprocess(default_preprocessing(plan), view, view.whole())

    return show


@pytest.mark.parametrize("side", [2, 12, 30])
@pytest.mark.parametrize(
    ("dtype", "level", "speck"), [(np.uint16, 2000, 65535), (np.uint16, 900, 4095), (np.uint8, 80, 255)]
)
def test_a_saturated_speck_changes_nothing_elsewhere(shown, side, dtype, level, speck):
    clean = level * (1 + 0.2 * TISSUE)
    spoilt = np.where((side > X) & (side > Y), speck, clean)
    assert shown(spoilt, dtype)[40:] == pytest.approx(shown(clean, dtype)[40:], abs=0.08)


@pytest.mark.parametrize("speck", [0, 50000])
def test_nor_does_one_that_is_only_far_from_all_else(shown, speck):
    clean = 20000 + 300 * TISSUE
    spoilt = np.where((X < 15) & (Y < 15), speck + 99 * np.abs(NOISE), clean)
    assert shown(spoilt)[40:] == pytest.approx(shown(clean)[40:], abs=0.08)


@pytest.mark.parametrize("field", [0 * NOISE, 12 * NOISE, 10 * NOISE + 90 * VIGNETTE, 900 * VIGNETTE])
def test_noise_and_shading_are_blank(shown, field):
    assert is_blank(shown(160 + field))


def test_bare_glass_stays_pale(shown):
    glass = shown(np.dstack([229 + 9 * VIGNETTE + 0.5 * NOISE] * 3), np.uint8)
    assert glass.min() > 1.3 and is_blank(glass)


@pytest.mark.parametrize(("radius", "contrast"), [(4, 40), (4, 2000), (12, 25), (12, 2000), (70, 40)])
@pytest.mark.parametrize("shading", [0, 30])
def test_a_dim_or_sparse_field_keeps_its_one_nucleus(shown, radius, contrast, shading):
    pixels = shown(2000 + 10 * NOISE + shading * VIGNETTE + contrast * nucleus(radius))
    assert not is_blank(pixels)
    assert pixels[nucleus(radius) > 0.9].mean() - np.median(pixels[:20]) > (3.5 if contrast > 100 else 1)


def test_texture_is_not_blank(shown):
    assert not is_blank(shown(2000 + 100 * TISSUE + 100 * NOISE))


def test_a_saturated_speck_looks_no_brighter_than_the_brightest_tissue(shown):
    spoilt = np.where((X < 12) & (Y < 12), 65535, 2000 * (1 + 0.2 * TISSUE))
    assert shown(spoilt)[:12, :12] == pytest.approx(2, abs=0.01)

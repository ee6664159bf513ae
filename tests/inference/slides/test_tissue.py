import cv2
import numpy as np
import PIL.Image
import pytest

from boxnet.imaging import open_image


def noisy(pixels, spread):
    noise = np.random.default_rng(0).normal(0, spread, pixels.shape)
    return (pixels + noise).round().clip(0, np.iinfo(pixels.dtype).max).astype(pixels.dtype)


@pytest.mark.parametrize("dark", [False, True])
def test_bare_glass_is_skipped(make_model, save_slide, cells, glass, predict, differing, dark):
    pixels = glass(768, 640)
    pixels[:120, :120] = cells(120, 120)
    pixels[300::90, 300::90] = 100  # dust
    pixels = noisy((pixels - np.linspace(0, 6, 768)[:, None]).astype(np.uint8), 1.5)  # unevenly lit
    image = save_slide(20 * (255 - pixels[..., 1].astype(np.uint16)) + 1000 if dark else pixels)
    model = make_model(sign=-1, colours=1) if dark else make_model()
    ids = predict(image, model)
    assert len(model.network.network.calls) == 4  # of 30 tiles
    assert ids.max() > 5
    assert differing(ids, model.segment(image).ids[0]) == 0


def test_an_empty_slide_has_no_objects(make_model, save_slide, glass, predict):
    model = make_model()
    assert not predict(save_slide(noisy(glass(300, 300), 1)), model).any()
    assert not model.network.network.calls


@pytest.mark.parametrize("dark", [False, True])
def test_one_faint_object_far_from_strong_stain_is_found(make_model, save_slide, cells, glass, predict, dark):
    pixels = glass(768, 640)
    pixels[:120, :120] = cells(120, 120)
    cv2.circle(pixels, (600, 450), 6, (232, 232, 232), -1)
    model = make_model(sign=-1 if dark else 1, level=-1.93 if dark else 1.93, peak_odds=0)
    assert predict(save_slide(255 - pixels if dark else pixels), model)[450, 600]


def test_what_a_model_imagines_on_glass_does_not_depend_on_the_tiles(make_model, save_slide, cells, glass, predict):
    pixels = glass(500, 500)
    pixels[:120, :120] = cells(120, 120)
    small, large = (predict(save_slide(pixels), make_model(sign=-1, tile=tile)) > 0 for tile in (128, 512))
    np.testing.assert_array_equal(small, large)
    assert small[150, 150] and not small[200:].any()


def test_levels_are_those_of_an_image_cut_from_the_tissue(make_model, save_slide, glass, tmp_path):
    pixels, model = glass(2400, 2400), make_model()
    pixels[1500:1700, 300:500] = tissue = noisy(np.full((200, 200, 3), 150, np.uint8), 30)  # too fine for an overview
    PIL.Image.fromarray(tissue).save(tmp_path / "cut.png")
    wanted = model.view(open_image(tmp_path / "cut.png")).levels
    np.testing.assert_allclose(model.view(save_slide(pixels)).levels, wanted, atol=5)


def test_uncertainty_is_measured_on_the_tissue(make_model, save_slide, cells, glass):
    pixels, model = glass(1600, 1600), make_model()
    pixels[:200, :200] = cells(200, 200)
    sharp = model.uncertainty(save_slide(pixels, "sharp"))
    assert model.uncertainty(save_slide(cv2.blur(pixels, (13, 13)), "blurred")) > 1.5 * sharp > 0

import numpy as np
import PIL.Image
import pytest
import tifffile

from boxnet.errors import BoxNetError
from boxnet.imaging import open_image, write_mask


@pytest.mark.parametrize(
    "options",
    [{}, {"metadata": None}, {"imagej": True, "metadata": {"axes": "ZYX"}}, {"ome": True, "metadata": {"axes": "ZYX"}}],
)
def test_pages_are_slices_and_none_may_be_missing(options, tmp_path, stack):
    tifffile.imwrite(path := tmp_path / "a.tif", stack, **options)
    assert np.array_equal(open_image(path).read()[..., 0], stack)
    path.write_bytes(path.read_bytes()[:6000])
    with pytest.raises(BoxNetError, match="cut short"):
        open_image(path).read()


def test_a_stack_written_page_by_page(tmp_path, stack):
    for page in stack:
        tifffile.imwrite(tmp_path / "a.tif", page, append=True)
    assert np.array_equal(open_image(tmp_path / "a.tif").read()[..., 0], stack)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("channels", [2, 3, 4, 5])
def test_no_channel_of_a_plainly_saved_array_is_lost(channels, tmp_path, stack):
    tifffile.imwrite(tmp_path / "a.tif", pixels := np.dstack(stack[:channels]))
    assert np.array_equal(open_image(tmp_path / "a.tif").read()[0], pixels)


def test_an_imagej_colour_table_does_not_replace_the_values(tmp_path, grey):
    table = np.zeros((3, 256), np.uint16)
    table[1] = np.arange(256) * 256
    tifffile.imwrite(tmp_path / "a.tif", grey, imagej=True, colormap=table)
    assert np.array_equal(open_image(tmp_path / "a.tif").read()[0], grey[..., None])


@pytest.mark.parametrize("highest", [9, 70_000])
@pytest.mark.parametrize(
    ("name", "options", "metadata"),
    [
        ("a.tif", {"imagej": True, "resolution": (2, 4)}, {"unit": "micron", "spacing": 3}),
        ("a.ome.tif", {}, {"PhysicalSizeX": 0.5, "PhysicalSizeY": 250, "PhysicalSizeYUnit": "nm", "PhysicalSizeZ": 3}),
    ],
)
def test_a_hyperstack_and_its_mask_have_one_geometry(name, options, metadata, highest, tmp_path, stack):
    channels = np.stack([stack, stack + 1], axis=1)
    tifffile.imwrite(tmp_path / name, channels, metadata={"axes": "ZCYX", **metadata}, **options)
    image = open_image(tmp_path / name, spacing=[9])
    assert np.array_equal(image.read(), channels.transpose(0, 2, 3, 1))
    assert image.spacing == pytest.approx((0.0005, 0.00025, 0.003))
    path = write_mask(tmp_path / "masks", image, ids := (stack % 300 == 200) * highest)
    assert path.name == name
    assert open_image(path).spacing == pytest.approx(image.spacing)
    with PIL.Image.open(path) as pages:
        pages.seek(4)
        assert np.array_equal(pages, ids[4])


@pytest.mark.parametrize("flavour", ["imagej", "ome"])
def test_time_is_not_taken_for_depth(flavour, tmp_path, stack):
    for axes, pixels in [("TYX", stack), ("TZYX", np.stack([stack, stack]))]:
        tifffile.imwrite(tmp_path / "a.tif", pixels, metadata={"axes": axes}, **{flavour: True})
        with pytest.raises(BoxNetError, match=f"time series of {len(pixels)} frames"):
            open_image(tmp_path / "a.tif")


@pytest.mark.parametrize("ome", [True, False])
def test_a_second_series_is_a_scene_but_a_preview_is_none(ome, tmp_path, grey):
    for name, second in [("scenes", grey[:20, :20]), ("preview", grey[::4, ::4])]:
        with tifffile.TiffWriter(tmp_path / f"{name}.tif", ome=ome) as file:
            file.write(grey)
            file.write(second, metadata={"Name": "thumbnail"} if name == "preview" else {})
    with pytest.raises(BoxNetError, match="2 scenes"):
        open_image(tmp_path / "scenes.tif")
    assert np.array_equal(open_image(tmp_path / "preview.tif").read()[0, ..., 0], grey)


def test_a_stack_of_channels_with_unnamed_axes(tmp_path, stack):
    def saved(array):
        tifffile.imwrite(tmp_path / "a.tif", array, photometric="minisblack")
        return tmp_path / "a.tif"

    pixels = np.stack([stack, stack + 1], axis=3)
    assert np.array_equal(open_image(saved(pixels)).read(), pixels)
    assert np.array_equal(open_image(saved(np.moveaxis(pixels, 3, 1))).read(), pixels)
    with pytest.raises(BoxNetError, match=r"may be a time series.*--channels"):
        open_image(first := saved(np.moveaxis(pixels, 3, 0)))
    assert np.array_equal(open_image(first, channels=[1, 2]).read(), pixels)
    with pytest.raises(BoxNetError, match="5 × 5 planes along axes with no names"):
        open_image(saved(np.stack([stack] * 5)))

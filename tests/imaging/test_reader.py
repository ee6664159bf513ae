"""One picture in every format reads to one array, and its mask comes back in the same place."""

import bz2
import gzip
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import imagecodecs
import itk
import nibabel
import nrrd
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from boxnet.errors import BoxNetError
from boxnet.imaging import display, find_images, mask_path, open_image, read_mask, write_mask

RGB = np.dtype([("R", "u1"), ("G", "u1"), ("B", "u1")])


def pillow(mode=None, **options):
    return lambda path, pixels, _: PIL.Image.fromarray(pixels).convert(mode).save(path, **options)


def tiff(change=lambda pixels: pixels, **options):
    return lambda path, pixels, _: tifffile.imwrite(path, change(pixels), **options)


def nifti(change):
    return lambda path, pixels, _: nibabel.save(nibabel.Nifti1Image(change(pixels), np.eye(4)), path)


def dicom(change=lambda pixels: pixels, encode=None, **fields):
    return lambda path, pixels, save: save(path, change(pixels), encoded=encode and [encode(pixels)], **fields)


def with_itk(path, pixels, _):
    itk.imwrite(itk.image_from_array(pixels, is_vector=pixels.ndim == 3), str(path))


def paletted(path, pixels, _):
    colours, indices = np.unique(np.atleast_3d(pixels).reshape(24 * 40, -1), axis=0, return_inverse=True)
    picture = PIL.Image.fromarray((len(colours) - 1 - indices).reshape(24, 40).astype(np.uint8))
    picture.putpalette(np.broadcast_to(colours[::-1], (len(colours), 3)).tobytes())
    picture.save(path)


def pyramid(path, pixels, _):
    with tifffile.TiffWriter(path) as file:
        file.write(pixels, tile=(16, 16), subifds=1)
        file.write(pixels[::2, ::2], tile=(16, 16), subfiletype=1)


def planes(pixels):
    return pixels.transpose(2, 0, 1)


def ycbcr(pixels):
    return np.asarray(PIL.Image.fromarray(pixels).convert("YCbCr"))


def lossless_jpeg(pixels):
    return imagecodecs.jpeg8_encode(pixels, lossless=True)


EITHER = {
    "a.png": pillow(),
    "a.BMP": pillow(),
    "lossy.jpg": pillow(quality=100, subsampling=0),
    "really-png.tif": pillow(format="PNG"),
    "really-tiff.png": pillow(format="TIFF"),
    "palette.png": paletted,
    "palette.bmp": paletted,
    "palette.gif": paletted,
    "palette.tif": paletted,
    "lzw.tiff": pillow(compression="tiff_lzw"),
    "tiled.tif": tiff(tile=(16, 16)),
    "big-endian.tif": tiff(lambda pixels: pixels.astype(">u2"), byteorder=">"),
    "turned.tif": tiff(np.rot90, extratags=[(274, "H", 1, 6)]),
    "a.ome.tif": tiff(),
    "a.nrrd": with_itk,
    "a.nhdr": with_itk,
    "a.mha": with_itk,
    "a.mhd": with_itk,
    "a.dcm": dicom(),
    "1.2.840.1": dicom(),
    "jpeg-ls.dcm": dicom(encode=imagecodecs.jpegls_encode, syntax=uid.JPEGLSLossless),
    "jpeg-2000.dcm": dicom(encode=imagecodecs.jpeg2k_encode, syntax=uid.JPEG2000Lossless),
    "jpeg.dcm": dicom(encode=lossless_jpeg, syntax=uid.JPEGLosslessSV1),
}
GREY = EITHER | {
    "alpha.png": pillow("LA"),
    "16.png": lambda path, pixels, _: cv2.imwrite(str(path), pixels.astype(np.uint16)),
    "float.tif": tiff(np.float32),
    "inverted.tif": tiff(np.invert, photometric="miniswhite"),
    "gzip.nrrd": lambda path, pixels, _: nrrd.write(str(path), pixels.T),
    "a.nii": nifti(np.transpose),
    "a.NII.GZ": nifti(lambda pixels: pixels.T[..., None]),
    "inverted.dcm": dicom(np.invert, PhotometricInterpretation="MONOCHROME1"),
    "rescaled.dcm": dicom(lambda pixels: pixels.astype(np.int16) * 2 + 2048, RescaleSlope=0.5, RescaleIntercept=-1024),
}
COLOUR = EITHER | {
    "alpha.png": pillow("RGBA"),
    "alpha.tif": pillow("RGBA"),
    "a.webp": pillow(lossless=True),
    "lossy-cmyk.jpg": pillow("CMYK", quality=100),
    "cmyk.tif": pillow("CMYK"),
    "lossy-ycbcr.tif": pillow("YCbCr"),
    "planar.tif": tiff(planes, photometric="rgb", planarconfig="separate"),
    "channels.ome.tif": tiff(planes, photometric="minisblack", metadata={"axes": "CYX"}),
    "imagej.tif": tiff(planes, imagej=True, metadata={"axes": "CYX"}),
    "rgb.nii": nifti(lambda pixels: pixels.view(RGB).transpose(1, 0, 2)),
    "channels.nii": nifti(lambda pixels: pixels.transpose(1, 0, 2)[:, :, None]),
    "last.nrrd": lambda path, pixels, _: nrrd.write(
        str(path), pixels.transpose(1, 0, 2), {"kinds": ["domain", "domain", "list"]}
    ),
    "planar.dcm": lambda path, pixels, save: save(
        path, pixels, PlanarConfiguration=1, PixelData=planes(pixels).tobytes()
    ),
    "lossy-ybr.dcm": dicom(ycbcr, PhotometricInterpretation="YBR_FULL"),
    "lossy-jpeg.dcm": dicom(
        encode=lambda pixels: imagecodecs.jpeg8_encode(pixels, level=100, subsampling="444"),
        syntax=uid.JPEGBaseline8Bit,
        PhotometricInterpretation="YBR_FULL",
    ),
}


EVERY_FORMAT = [("grey", name) for name in GREY] + [("colour", name) for name in COLOUR]


@pytest.fixture(scope="module")
def outliner(trained):
    from boxnet.scripts import Outliner

    return Outliner(trained, "cpu")


@pytest.mark.parametrize(("kind", "name"), EVERY_FORMAT)
def test_the_same_clicks_give_the_same_refined_mask_in_every_format(
    kind, name, request, tmp_path, save_dicom, outliner
):
    from boxnet.annotations import Annotation, Shape

    clicks = Annotation(objects=[Shape(clicks=[(5, 12), (9, 12), (3.5, 9), (7, 1.5), (21.5, 16), (12, 17.5)])])
    masks = []
    for file in ("a.png", name):
        (folder := tmp_path / str(len(masks))).mkdir()
        (GREY if kind == "grey" else COLOUR)[file](folder / file, request.getfixturevalue(kind), save_dicom)
        image = open_image(*find_images(folder).values())
        masks.append(read_mask(write_mask(folder / "masks", image, outliner.masks(image, clicks).ids)).values[0])
    assert masks[0][12, 7] == 1
    assert not masks[0][:, 24:].any()
    assert (masks[0] != masks[1]).sum() <= (4 if name.startswith("lossy") else 0)


@pytest.mark.parametrize(("kind", "name"), EVERY_FORMAT)
def test_every_format_gives_the_same_picture_and_mask(kind, name, request, tmp_path, grey, save_dicom):
    pixels = request.getfixturevalue(kind)
    (GREY if kind == "grey" else COLOUR)[name](tmp_path / name, pixels, save_dicom)
    (path,) = find_images(tmp_path).values()
    image = pickle.loads(pickle.dumps(open_image(path)))
    expected = np.atleast_3d(pixels)[None]
    assert (image.depth, image.height, image.width, image.channels) == image.read().shape == expected.shape
    assert image.read().dtype == image.dtype
    assert not image.is_slide
    assert np.abs(image.read() - expected.astype(float)).max() <= (4 if name.startswith("lossy") else 0)

    ids = ((grey == 200) + 300 * (grey == 255))[None]
    written = write_mask(tmp_path / "masks", image, ids)
    assert find_images(tmp_path / "masks") == {image.stem: mask_path(tmp_path / "masks", image)}
    assert np.array_equal(read_mask(written).values, ids)
    if written.suffix in (".png", ".tif", ".tiff"):
        assert np.array_equal(cv2.imread(str(written), cv2.IMREAD_UNCHANGED), ids[0])
    else:
        assert np.array_equal(itk.array_from_image(itk.imread(str(written))).squeeze(), ids[0])


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_rotation_is_what_a_viewer_shows(name, orientation, tmp_path, colour):
    picture = PIL.Image.fromarray(colour)
    exif = picture.getexif()
    exif[274] = orientation
    picture.save(tmp_path / name, exif=exif, **({"quality": 100, "subsampling": 0} if name == "a.jpg" else {}))
    shown = np.asarray(PIL.ImageOps.exif_transpose(picture))
    image = open_image(tmp_path / name)
    assert (image.size, image.is_turned) == (shown.shape[1::-1], orientation > 1)
    assert np.abs(image.read()[0] - shown.astype(int)).max() <= 4


@pytest.mark.parametrize(("stored", "kept"), [(2, 1), (3, 3), (4, 3)])
def test_png_keeps_sixteen_bits_in_every_channel(stored, kept, tmp_path, stack):
    pixels = np.dstack(stack[:stored])
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    assert np.array_equal(open_image(tmp_path / "a.png").read()[0], pixels[..., :kept])


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tif"])
def test_one_bit_is_black_and_white(name, tmp_path, grey):
    PIL.Image.fromarray(grey > 100).save(tmp_path / name)
    assert np.array_equal(open_image(tmp_path / name).read()[0, ..., 0], 255 * (grey > 100))


def test_values_are_finite_and_cannot_be_changed(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.array([[np.nan, 2, 5, np.inf]], np.float32))
    pixels = open_image(tmp_path / "a.tif").read()
    assert pixels.ravel().tolist() == [2, 2, 5, 5]
    assert not pixels.flags.writeable


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_dpi_is_no_spacing_and_a_given_one_fills_in(name, tmp_path, grey):
    PIL.Image.fromarray(grey).save(tmp_path / name, dpi=(300, 300))
    assert open_image(tmp_path / name).spacing is None
    np.testing.assert_equal(open_image(tmp_path / name, [0.5]).spacing, (0.5, 0.5, np.nan))
    assert open_image(tmp_path / name, [1, 2, 3]).spacing == (1, 2, 3)
    for wrong in ([], [0], [1, -1], [1, 1, 1, 1], [np.nan]):
        with pytest.raises(BoxNetError, match="positive lengths"):
            open_image(tmp_path / name, wrong)


@pytest.mark.parametrize("dtype", ["u1", "i4", "f4"])
@pytest.mark.parametrize("channels", [1, 6])
def test_windows_average_down_and_interpolate_up(dtype, channels, tmp_path):
    y, x = np.mgrid[:12, :18]
    pixels = np.dstack([4 * x + 12 * y] * channels).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", planes(pixels), photometric="minisblack", metadata={"axes": "CYX"})
    image = open_image(tmp_path / "a.tif")
    assert np.array_equal(image.read_window(3, 2, 9, 4), pixels[2:6, 3:12])
    window = image.read_window(3, 2, 9, 4, size=(3, 8))
    assert (window.shape, window.dtype) == ((8, 3, channels), dtype)
    assert np.allclose(window[1:-1, :, -1], 4 * np.array([4, 7, 10]) + 12 * np.arange(2.25, 5, 0.5)[:, None])
    with pytest.raises(BoxNetError, match="no window"):
        image.read_window(10, 0, 9, 4)


@pytest.mark.parametrize("channels", [1, 2, 3, 7])
def test_display_fills_eight_bits(channels, grey):
    shown = display(np.dstack([grey * 0.01 - 1000] * channels))
    assert (shown.shape, shown.dtype, shown.min(), shown.max()) == ((24, 40, 3), np.uint8, 0, 255)
    assert not display(np.full((3, 4, channels), np.nan)).any()


def test_too_many_pixels_are_refused_from_the_header(tmp_path, save_dicom, grey):
    (tmp_path / "a.pgm").write_bytes(b"P5 9000 9000 255 ")
    (tmp_path / "b.pgm").write_bytes(b"P5 10000 10000 255 ")
    (tmp_path / "c.pgm").write_bytes(b"P5 90000 90000 255 ")
    (tmp_path / "d.nrrd").write_text("NRRD0004\ntype: uint8\ndimension: 3\nsizes: 4000 4000 4000\nencoding: raw\n\n")
    save_dicom(tmp_path / "e.dcm", grey, NumberOfFrames=10**9)
    for path in find_images(tmp_path).values():
        with pytest.raises(BoxNetError, match="over the limit"):
            open_image(path)


DAMAGED = ["a.png", "lossy.jpg", "lzw.tiff", "a.ome.tif", "a.nii", "a.NII.GZ", "a.nrrd", "a.mha", "a.dcm", "jpeg.dcm"]
MORE_DAMAGED = [
    "palette.png",
    "palette.bmp",
    "palette.gif",
    "palette.tif",
    "pyramid.tif",
    "gzip.nrrd",
    "a.nhdr",
    "a.mhd",
]


@pytest.mark.parametrize("name", DAMAGED)
def test_a_file_cut_short_is_refused(name, tmp_path, grey, save_dicom):
    GREY[name](path := tmp_path / name, grey, save_dicom)
    content = path.read_bytes()
    for share in (0, 0.05, 0.3, 0.55):
        path.write_bytes(content[: int(share * len(content))])
        with pytest.raises(BoxNetError, match=name):
            open_image(path).read()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*DAMAGED, *MORE_DAMAGED])
@given(changes=st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_mutated_file_gives_pixels_or_one_line(name, changes, tmp_path, grey, save_dicom):
    (GREY | {"pyramid.tif": pyramid})[name](path := tmp_path / name, grey, save_dicom)
    content = bytearray(path.read_bytes())
    for place, value in changes:
        content[place % len(content)] = value
    path.write_bytes(content)
    try:
        image = open_image(path)
        assert image.read().shape == (image.depth, image.height, image.width, image.channels)
        assert read_mask(path).values.shape == (image.depth, image.height, image.width)
    except BoxNetError as error:
        assert name in str(error)
        assert "\n" not in str(error)


@pytest.mark.parametrize(("name", "data"), [("a.mha", "a.mha"), ("a.mhd", "a.zraw")])
def test_a_damaged_compressed_metaimage_is_refused(name, data, tmp_path, grey):
    itk.imwrite(itk.image_from_array(grey), str(tmp_path / name), compression=True)
    assert np.array_equal(open_image(tmp_path / name).read()[0, ..., 0], grey)
    (tmp_path / data).write_bytes((tmp_path / data).read_bytes()[:-30] + bytes(30))
    with pytest.raises(BoxNetError, match=name):
        open_image(tmp_path / name).read()


@pytest.mark.parametrize(
    ("fields", "pack"),
    [
        ("encoding: bzip2", bz2.compress),
        ("encoding: gzip\nbyte skip: -1", lambda data: gzip.compress(b"header" + data)),
        ("encoding: gz\nlineskip: 1\nbyteskip: 6", lambda data: b"line\n" + gzip.compress(b"header" + data)),
    ],
)
def test_compressed_nrrd_beside_its_header(fields, pack, tmp_path, stack):
    (tmp_path / "voxels").write_bytes(pack(stack.astype(">u2").tobytes()))
    header = f"NRRD0004\ntype: uint16\ndimension: 3\nsizes: 40 24 5\nendian: big\n{fields}\ndata file: voxels\n"
    (tmp_path / "a.nhdr").write_text(header)
    assert np.array_equal(open_image(tmp_path / "a.nhdr").read()[..., 0], stack)


def test_threads_read_side_by_side(tmp_path, grey, save_dicom):
    names = [name for name in DAMAGED if "lossy" not in name]
    for name in names:
        GREY[name](tmp_path / name, grey, save_dicom)
    with ThreadPoolExecutor(6) as pool:
        for pixels in pool.map(lambda name: open_image(tmp_path / name).read(), names * 5):
            assert np.array_equal(pixels[0, ..., 0], grey)


def test_a_picture_loads_no_heavy_library(tmp_path, grey):
    PIL.Image.fromarray(grey).save(tmp_path / "a.jpg")
    script = (
        "import sys, boxnet.imaging as i; i.open_image(i.find_images(sys.argv[1])['a']).read(); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).split()
    assert not {"cv2", "itk", "nibabel", "pydicom", "scipy", "tifffile", "torch"} & set(loaded)


def test_itk_never_leaves_the_working_directory(tmp_path, grey):
    with_itk(tmp_path / "a.mha", grey, None)
    script = (
        "import os, boxnet.imaging as i; chdir = os.chdir; os.chdir = lambda to: (chdir(to), print(os.getcwd()));"
        "i.open_image('a.mha').read()"
    )
    visited = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).splitlines()
    assert set(visited) <= {str(tmp_path.resolve())}

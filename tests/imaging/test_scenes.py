import pickle

import nibabel
import nrrd
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from boxnet.errors import BoxNetError
from boxnet.imaging import extras, find_images, find_masks, open_image, pair, read_mask, write_mask

FORMATS = {
    "a.czi": ("czifile", "write_czi"),
    "a.nd2": ("nd2", "write_nd2"),
    "a.lif": ("liffile", "write_lif"),
    "a.ome.tif": ("tifffile", "write_ome_tiff"),
    "a.ome.zarr": ("zarr", "write_zarr"),
}
PIXELS = np.random.default_rng(0).integers(0, 4000, (2, 3, 4, 10, 12, 2), np.uint16)


@pytest.fixture
def save(instruments, tmp_path):
    def write(name, pixels=PIXELS, **options):
        library, writer = FORMATS[name]
        pytest.importorskip(library)
        getattr(instruments, writer)(tmp_path / name, pixels, **options)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "options"),
    [*((name, {}) for name in FORMATS), ("a.ome.tif", {"compression": "zlib"}), ("a.ome.zarr", {"version": 2})],
)
def test_each_scene_and_frame_is_an_image(name, options, save, tmp_path):
    save(name, **options)
    scenes = ["a/B/2/0", "a/B/3/0"] if "zarr" in name else ["a_s00", "a_s01"]
    found = find_images(tmp_path)
    assert list(found) == [f"{scene}_t00{frame}" for scene in scenes for frame in range(3)]
    images = [open_image(path) for path in found.values()]
    assert len(set(found.values())) == 6
    assert len({image.origin for image in images}) == 1
    for image, stem, (scene, frame) in zip(images, found, np.ndindex(2, 3), strict=True):
        assert (image.stem, image.frame, image.channel_names) == (stem, frame, ("DAPI", "Actin"))
        assert "zarr" in name or (image.scene, image.scene_name) == (scene, f"B{scene + 2}")
        assert image.spacing == pytest.approx((0.0005, 0.0005, 0.002))
        assert np.array_equal(pickle.loads(pickle.dumps(image)).read(), PIXELS[scene, frame])
    actin = open_image(images[4].path, channels=["actin"])
    assert np.array_equal(actin.read(), PIXELS[1, 1, ..., 1:])
    mask = write_mask(tmp_path / "masks", actin, PIXELS[0, 0, ..., 0])
    assert find_masks(tmp_path / "masks") == {f"{scenes[1]}_t001": mask}
    assert open_image(mask).spacing == pytest.approx(actin.spacing)


@pytest.mark.parametrize("name", ["a.czi", "a.nd2", "a.lif", "a.ome.tif"])
def test_a_file_of_one_image_keeps_its_stem_and_one_of_several_is_not_opened_as_one(name, save):
    path = save(name, PIXELS[:1, :1, :1, ..., :1])
    assert find_images(path) == {"a": path}
    assert np.array_equal(open_image(path).read(), PIXELS[0, 0, :1, ..., :1])
    with pytest.raises(BoxNetError, match="2 scenes"):
        open_image(save(name))


@pytest.mark.parametrize("name", ["a.czi", "a.nd2", "a.lif"])
def test_missing_pixels_are_not_read_as_black(name, save):
    content = (path := save(name, PIXELS[:1, :1])).read_bytes()
    path.write_bytes(content.replace(b"ZISRAWSUB", b"ZISRAW???", 1) if name == "a.czi" else content[:-300])
    with pytest.raises(BoxNetError, match=name):
        open_image(path).read()


def test_nd2_stores_blue_first(save):
    pixels = np.random.default_rng(0).integers(0, 99, (1, 1, 1, 4, 6, 3), np.uint16)
    image = open_image(save("a.nd2", pixels, colour=True))
    assert image.is_colour
    assert np.array_equal(image.read(), pixels[0, 0, ..., ::-1])


@pytest.mark.parametrize("name", ["a.czi", "a.ome.zarr"])
def test_a_large_plane_is_read_by_window(name, save, monkeypatch):
    monkeypatch.setattr("boxnet.imaging.scenes.LARGEST_ORDINARY", 100)
    image = open_image(list(find_images(save(name, PIXELS[:, :, :1])).values())[4])
    assert image.is_slide
    assert np.array_equal(image.read_window(3, 2, 7, 5), PIXELS[1, 1, 0, 2:7, 3:10])
    if "zarr" in name:
        assert np.array_equal(image.read_window(4, 2, 8, 6, size=(4, 3)), PIXELS[1, 1, 0, 2:8:2, 4:12:2])


def test_a_frame_of_a_tiled_tiff_is_a_slide(save, monkeypatch):
    monkeypatch.setattr("boxnet.imaging.tiff_scenes.LARGEST_ORDINARY", 100)
    image = open_image(find_images(save("a.ome.tif", PIXELS[:, :, :1], tile=(16, 16)))["a_s01_t002"])
    assert image.is_slide
    assert np.array_equal(pickle.loads(pickle.dumps(image)).read_window(3, 2, 7, 5), PIXELS[1, 2, 0, 2:7, 3:10])


def test_an_ome_tiff_of_several_files_is_listed_once(tmp_path):
    files = "".join(
        f'<TiffData FirstT="{n}" PlaneCount="1"><UUID FileName="{n}.ome.tif">urn:uuid:{n}</UUID></TiffData>'
        for n in range(3)
    )
    for n in range(3):
        xml = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{n}">'
            '<Image ID="Image:0"><Pixels DimensionOrder="XYCZT" Type="uint16" SizeX="12" SizeY="10" SizeC="1" SizeZ="1"'
            f' SizeT="3"><Channel ID="Channel:0"/>{files}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"{n}.ome.tif", PIXELS[0, n, 0, ..., 0], description=xml, metadata=None)
    found = find_images(tmp_path)
    assert list(found) == ["0_t000", "0_t001", "0_t002"]
    assert np.array_equal(open_image(found["0_t002"]).read()[0], PIXELS[0, 2, 0, ..., :1])


@pytest.mark.parametrize(("name", "extra"), [("a.czi", "microscopy"), ("a.nd2", "microscopy"), ("a.zarr", "zarr")])
def test_a_missing_extra_gives_its_command(name, extra, tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda module: None)
    (tmp_path / name).mkdir() if "zarr" in name else (tmp_path / name).write_bytes(b"any")
    with pytest.raises(BoxNetError, match=rf'{name}.*pip install "\.\[{extra}\]"'):
        open_image(find_images(tmp_path)["a"])


def save_cine(path, frames, *, timed=True):
    if path.suffix == ".nrrd":
        directions = [[np.nan] * 3, *np.diag([1.5, 1.5, 8])]
        header = {"kinds": ["list", *["domain"] * 3], "space directions": directions, "axis 0 index type": "numeric"}
        nrrd.write(str(path), np.moveaxis(frames.T, 3, 0), header | {"space": "RAS"})
    elif path.suffix == ".tif":
        options = {"imagej": True, "metadata": {"axes": "TZYX"}, "truncate": True} if timed else {}
        tifffile.imwrite(path, frames, photometric="minisblack", **options)
    else:
        file = nibabel.Nifti1Image(frames.T, np.diag([1.5, 1.5, 8, 1]))
        file.header.set_xyzt_units("mm", "sec" if timed else "unknown")
        file.to_filename(path)
    return path


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.tif"])
def test_a_cine_is_read_and_written_frame_by_frame(name, tmp_path):
    frames = PIXELS[0, ..., 0]
    found = find_images(save_cine(tmp_path / name, frames))
    assert list(found) == ["a_t000", "a_t001", "a_t002"]
    for path, expected in zip(found.values(), frames, strict=True):
        image = open_image(path)
        assert np.array_equal(image.read()[..., 0], expected)
        assert np.array_equal(read_mask(write_mask(tmp_path / "m", image, expected), "ids", on=image).values, expected)


def test_with_channels_a_fourth_axis_holds_channels(tmp_path):
    path = save_cine(tmp_path / "a.nii", PIXELS[0, ..., 0])
    assert find_images(tmp_path, channels=[1, 2, 3]) == {"a": path}


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("suffix", [".nii.gz", ".tif"])
def test_the_mask_of_a_cine_pairs_frame_by_frame(suffix, timed, tmp_path):
    masks = (PIXELS[0, ..., 0] > 2000).astype(np.uint8)
    images = find_images(save_cine(tmp_path / f"a{suffix}", PIXELS[0, ..., 0]))
    found = find_masks(save_cine(tmp_path / f"a_gt{suffix}", masks, timed=timed), images)
    assert pair(found, images) == {f"a_gt_t00{n}": f"a_t00{n}" for n in range(3)}
    assert np.array_equal(read_mask(found["a_gt_t001"], "classes").values, masks[1])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*FORMATS, "a.nii", "a.nrrd", "a.tif"])
@settings(max_examples=12)
@given(
    changes=st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=4), cut=st.booleans()
)
def test_a_mutated_file_gives_pixels_or_one_line(name, changes, cut, save, tmp_path):
    tiny = PIXELS[:, :2, :2, :2, :3]
    path = tmp_path / name
    if not path.exists():
        save(name, tiny[:1] if "zarr" in name else tiny) if name in FORMATS else save_cine(path, tiny[0, ..., 0])
    target = path / "B/2/0" / ("zarr.json", "0/zarr.json")[changes[0][1] % 2] if "zarr" in name else path
    sound = target.read_bytes()
    content, used = bytearray(sound), np.flatnonzero(np.frombuffer(sound, np.uint8))
    for place, value in changes:
        content[used[place % len(used)]] = value
    target.write_bytes(content[: changes[0][0] % len(content)] if cut else content)
    try:
        for found in list(find_images(path).values())[:4]:
            image = open_image(found)
            assert image.read().shape == (image.depth, image.height, image.width, image.channels)
    except BoxNetError as error:
        assert name in str(error)
        assert "\n" not in str(error)
    finally:
        target.write_bytes(sound)


def test_files_that_microscopes_wrote(shared):
    pytest.importorskip("czifile"), pytest.importorskip("liffile")
    found = find_images(shared / "formats/czi") | find_images(shared / "cases/plate/C03.lif")
    images = {stem: open_image(path) for stem, path in found.items()}
    assert images["DAPI_GFP"].channel_names == ("DAPI", "GFP")
    assert images["WellD6-7_S2_s01"].scene_name == "D7"
    assert images["S3_1Pos_2Mosaic_T1_Z1_CH1_s02"].read().shape == (1, 237, 352, 1)
    assert images["C03_s02_t001"].read().shape == (11, 64, 64, 10)
    assert images["C03_s02_t001"].spacing == pytest.approx((1.048e-4, 1.048e-4, 5.002e-4), rel=1e-3)

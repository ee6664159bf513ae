import json

import nibabel
import nrrd
import numpy as np
import PIL.Image
import pytest
import tifffile
from scipy.ndimage import binary_dilation

from boxnet.annotations.raster import fill
from boxnet.annotations.simulation import annotate_mask
from boxnet.errors import BoxNetError
from boxnet.imaging import MaskSet, find_masks, pair, read_mask


@pytest.fixture
def ids():
    ids = np.zeros((30, 40), np.uint8)
    ids[4:12, 4:14], ids[16:26, 22:30] = 1, 2
    return ids


@pytest.fixture
def read(tmp_path):
    """Save arrays as one set of masks, and read them all."""

    def read(*arrays, suffix=".png", kind=None):
        paths = [tmp_path / f"{n}{suffix}" for n in range(len(arrays))]
        for path, array in zip(paths, arrays, strict=True):
            if suffix == ".nii":
                nibabel.Nifti1Image(array.T, np.eye(4)).to_filename(path)
            elif suffix == ".tif":
                tifffile.imwrite(path, array, photometric="minisblack")
            else:
                PIL.Image.fromarray(array).save(path)
        return list(map(MaskSet(paths, kind).read, paths))

    return read


def white(where):
    return where * np.uint8(255)


def test_imagejs_inverting_table_only_changes_how_a_mask_looks(tmp_path, ids):
    ids[0] = 1  # so that the border cannot tell
    picture = PIL.Image.fromarray(white(ids > 0))
    picture.putpalette(np.repeat(np.arange(255, -1, -1, dtype=np.uint8), 3).tobytes())
    picture.save(tmp_path / "a.png")
    tifffile.imwrite(
        tmp_path / "a.tif", white(ids > 0), photometric="miniswhite", description="ImageJ=1.54", metadata=None
    )
    picture = PIL.Image.fromarray(np.uint8(ids == 0))
    picture.putpalette([255, 255, 255, 0, 0, 0])  # white objects, which happen to have index 0
    picture.save(tmp_path / "b.png")
    for name in "a.png", "a.tif", "b.png":
        assert np.array_equal(read_mask(tmp_path / name).values[0] > 0, ids > 0)


def test_a_background_that_is_not_zero(read, ids):
    ilastik, empty, inverted = read(np.uint8(2 - (ids > 0)), np.full_like(ids, 2), white(ids == 0))
    assert np.array_equal(ilastik.values[0], ids) and np.array_equal(inverted.values[0], ids)
    assert not empty.values.any()


def test_black_on_white(read, ids, tmp_path):
    assert np.array_equal(read(white(ids == 0))[0].values[0], ids)
    assert np.array_equal(read(white(ids == 0), suffix=".jpg")[0].values[0], ids)
    with pytest.raises(BoxNetError, match=r"labels\.json"):
        read(white(ids == 0), white(ids > 0))
    assert np.array_equal(read(white(ids == 0), white(ids > 0), white(ids > 0))[0].values[0], ids == 0)
    (tmp_path / "labels.json").write_text('{"0": "background"}')
    assert np.array_equal(read(white(ids == 0))[0].values[0], ids == 0)


def test_objects_that_fill_the_image_are_no_background(read):
    cells = np.kron(np.arange(1, 5, dtype=np.uint8).reshape(2, 2), np.ones((20, 20), np.uint8))
    assert np.array_equal(read(cells)[0].values[0], cells)
    cells[20], cells[:, 20] = 0, 0
    assert np.array_equal(read(white(cells > 0))[0].values[0], cells)
    assert read(np.full_like(cells, 255))[0].values.all()


@pytest.mark.parametrize("kind", ["ids", "classes"])
def test_void_is_neither_object_nor_background(kind, read, ids):
    void = binary_dilation(ids, iterations=2) & (ids == 0)
    mask, _, empty = read(ids + white(void), ids + white(void), white(void), kind=kind)
    assert np.array_equal(mask.values[0], ids) and np.array_equal(mask.void[0], void) and not empty.values.any()
    annotation = annotate_mask(mask, kind="polygon")
    known = np.logical_or.reduce([fill([ring], ids.shape) for ring in annotation.regions_on()])
    assert len(annotation.objects) == 2 and not annotation.is_complete() and np.array_equal(known, ~void)


def test_only_slices_with_void_are_incomplete(read, ids):
    volume = np.stack([ids] * 3)
    volume[1, :2] = 255
    annotation = annotate_mask(read(volume, suffix=".nii")[0])
    assert [annotation.is_complete(index, volume=True) for index in range(3)] == [True, False, True]


def test_255_may_be_an_object_or_a_class(read, ids, tmp_path):
    ids[18:26, 4:12] = 255
    assert np.array_equal(read(ids)[0].values[0], ids)
    greys = np.where(ids == 255, ids, ids * 85)
    assert np.array_equal(read(greys, kind="classes")[0].values[0], greys)
    assert read(ids, kind="classes")[0].values.max() == 2
    (tmp_path / "labels.json").write_text('{"2": "ignore", "255": "cyst"}')
    (mask,) = read(ids, kind="classes")
    assert np.unique(mask.values).tolist() == [0, 1, 255] and np.array_equal(mask.void[0], ids == 2)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("full", [1, 255])
def test_one_hot_channels_keep_their_numbers(first, full, read, ids):
    classes = np.stack([np.where(ids == 2, 3, ids)] * 2)
    channels = np.stack([classes == number for number in range(first, 4)]) * np.uint8(full)
    assert np.array_equal(read(channels, suffix=".nii")[0].values, classes)


def test_nan_is_background(read, ids):
    assert np.array_equal(read(np.where(ids, ids, np.nan).astype("f4"), suffix=".tif")[0].values[0], ids)


def save_segments(path, voxels, *segments):
    header = {"kinds": ["list"] * (voxels.ndim - 3) + ["domain"] * 3}
    for n, (name, layer, value) in enumerate(segments):
        fields = {"ID": f"id{n}", "Name": name, "Layer": layer, "LabelValue": value}
        header |= {f"Segment{n}_{key}": str(field) for key, field in fields.items()}
    nrrd.write(str(path), voxels, header)
    return path


def test_slicers_segments_are_known_by_name(tmp_path, ids):
    volume = np.stack([ids] * 2).T
    a = save_segments(tmp_path / "a.seg.nrrd", volume, ("kidney", 0, 1), ("cyst", 0, 2))
    b = save_segments(tmp_path / "b.seg.nrrd", (3 - volume) % 3, ("cyst", 0, 1), ("Kidney", 0, 2))
    first, second = map(MaskSet([a, b]).read, (a, b))
    assert np.array_equal(first.values, second.values)
    assert [shape.label.lower() for shape in annotate_mask(first).objects] == ["kidney"] * 2 + ["cyst"] * 2
    assert np.array_equal(read_mask(a).values, volume.T)  # where nothing disagrees, numbers stay


def test_of_overlapping_segments_the_smaller_lies_on_top(tmp_path):
    layers = np.zeros((2, 9, 9, 2), np.uint8)
    layers[0, 3:5, 3:5] = layers[1, 1:8, 1:8] = 1
    mask = read_mask(save_segments(tmp_path / "a.seg.nrrd", layers, ("tumour", 0, 1), ("organ", 1, 1)))
    assert mask.labels == ("organ", "tumour") and np.array_equal(mask.values, layers.sum(0).T)


def cubes(count):
    volume = np.zeros((5, 8, 6 * count + 40), np.uint8)
    for n in range(count):
        volume[1:4, 2:6, 6 * n + 1 : 6 * n + 5] = n + 1
    return volume


def test_a_stack_of_like_objects_holds_ids(read):
    assert [mask.kind for mask in read(cubes(2), cubes(12), suffix=".tif")] == ["ids", "ids"]
    for volume, suffix in (cubes(3), ".tif"), (cubes(12), ".nii"):
        with pytest.raises(BoxNetError, match="--mask-kind ids or"):
            read(volume, suffix=suffix)


def test_organs_and_repeated_values_are_classes(read):
    organs = cubes(2)
    organs[:, :, 15:] = 3
    for volume in organs, cubes(12) % 3:
        assert read(volume, suffix=".tif")[0].kind == "classes"
    assert read(cubes(4), suffix=".nii")[0].kind == "classes"


def test_names_pair_across_other_tools_endings():
    pairs = {"a_masks": "a", "b_cp_masks": "b", "c": "c_0000", "d_masks": "d_img", "e_mask": "e_mask"}
    assert pair(pairs, {*pairs.values(), "e"}) == pairs
    assert pair(["a_mask", "a_seg", "frame"], {"a", "frame_0000", "frame_0001"}) == {}


def test_a_datalist_gives_its_labels(tmp_path):
    content = {"training": [{"image": "imagesTr/a.nii", "label": "labelsTr/b.nii"}], "test": ["imagesTs/c.nii"]}
    (tmp_path / "dataset.json").write_text(json.dumps(content))
    assert find_masks(tmp_path / "dataset.json") == {"a": tmp_path / "labelsTr/b.nii"}

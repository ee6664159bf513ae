import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import distance_transform_edt, gaussian_filter

from boxnet.transforms import SeparateInstances, SeparateInstancesd


def logits_of(ids, classes=(0, 1, 1, 1)):
    """A perfect network's (slices, rows, columns, channels)."""
    depth = [sum(distance_transform_edt(plane == n) for n in range(1, len(classes))) for plane in ids]
    kinds = [np.array(classes)[ids] == kind for kind in range(1, max(classes) + 1)]
    return np.stack([10.0 * (ids > 0) - 5, 3 * (np.array(depth) - 2.5), *kinds], -1).astype(np.float32)


@pytest.fixture
def pair():
    ids = np.zeros((1, 30, 50), np.int32)
    ids[0, 5:25, 5:22], ids[0, 5:25, 22:45] = 1, 2
    return ids


def test_touching_objects_come_apart_each_with_its_class(pair):
    found = SeparateInstances().separate(logits_of(pair, (0, 2, 1)))
    assert found.ids.max() == 2
    assert (found.class_map() != np.array([0, 2, 1])[pair]).sum() <= 20
    assert found.confidence[1:] == pytest.approx(1 / (1 + np.exp(-5)))


def test_specks_are_dropped_but_a_thin_object_with_no_core_is_kept(pair):
    pair[0, 27:29, 5:45], pair[0, 1, 1] = 3, 3
    found = SeparateInstances(min_area=10).separate(logits_of(pair)).ids
    assert found.max() == 3 and found[0, 1, 1] == 0 and found[0, 27, 20] > 0


def test_an_object_of_which_no_part_is_sure_is_dropped(pair):
    pair[0, :, 21:24] = 0
    logits = logits_of(pair)
    logits[..., 0] = logits[..., 0].clip(max=1)
    logits[0, 10, 10, 0] = 5
    assert np.array_equal(SeparateInstances().separate(logits).ids, pair == 1)


def test_a_class_of_which_the_network_is_never_sure_is_kept_beside_a_sure_one(pair):
    pair[0, :, 21:24] = 0
    logits = logits_of(pair, classes=(0, 1, 2))
    logits[..., 0][pair == 2] = 1
    found = SeparateInstances(peak_odds=1).separate(logits)
    assert np.array_equal(found.classes[found.ids], pair)


def test_a_network_that_is_sure_of_nothing_still_gives_its_objects(pair):
    assert SeparateInstances(peak_odds=0.5).separate(logits_of(pair) / 10).ids.max() == 2


def test_a_network_that_is_usually_sure_finds_nothing_where_it_is_not(pair):
    assert not SeparateInstances(peak_odds=5).separate(logits_of(pair) / 10).ids.any()


def test_an_unsure_core_does_not_split_an_object(pair):
    logits = logits_of(pair)
    logits[..., 1][pair == 2] = logits[..., 1][pair == 2].clip(max=1)
    assert np.array_equal(SeparateInstances().separate(logits).ids, pair > 0)


def test_only_a_hole_within_one_object_is_filled(pair):
    pair[0, 14:16, 12:14] = pair[0, 14:16, 21:23] = 0
    kept, filled = (SeparateInstances(fill_holes=fill).separate(logits_of(pair)).ids[0] for fill in (False, True))
    assert kept[14, 12] == 0 and filled[14, 12] == filled[10, 8] > 0 and filled[14, 21] == 0


def test_objects_are_drawn_in_place_at_another_size(pair):
    found = SeparateInstances().separate(logits_of(pair), (150, 60)).ids
    assert ((found > 0) != (pair > 0).repeat(2, 1).repeat(3, 2)).sum() <= 8
    assert set(np.unique(found)) == {0, 1, 2}


def test_in_a_volume_an_object_spans_slices_and_classes_part_objects(pair):
    stacked = np.concatenate([pair == 1, pair == 1, 2 * (pair == 1), 0 * pair]).astype(int)
    assert SeparateInstances().separate(logits_of(stacked, (0, 1, 1))).ids.max() == 1
    assert np.array_equal(SeparateInstances().separate(logits_of(stacked, (0, 1, 2))).class_map(), stacked)


@given(st.integers(0, 999), st.integers(1, 3), st.integers(3, 5), st.sampled_from([1, 2, 25]), st.floats(-1, 1))
def test_any_output_gives_numbered_objects_that_cover_the_foreground(seed, slices, channels, rows, bias):
    logits = gaussian_filter(np.random.default_rng(seed).normal(bias, 4, (slices, rows, 31, channels)), (0, 1, 1, 0))
    logits[..., 0] = np.where(logits[..., 0] > 0, 5, -5)
    found = SeparateInstances().separate(logits)
    assert np.array_equal(found.ids > 0, logits[..., 0] > 0)
    assert np.unique(found.ids[found.ids > 0]).tolist() == list(range(1, len(found.classes)))
    assert set(found.classes[1:]) <= set(range(1, channels - 1))


def test_the_dictionary_twin_takes_monai_axes(pair):
    ids = SeparateInstancesd()({"pred": torch.from_numpy(logits_of(pair)[0].T)})["pred"]
    assert np.array_equal(ids[0].numpy().T > 0, pair[0] > 0)


def test_the_likeliest_object_of_an_empty_image_is_not_kept():
    logits = np.full((1, 30, 30, 3), -4, np.float32)
    logits[0, 5:20, 5:20] = 0.9
    assert not SeparateInstances().separate(logits).ids.any()
    assert SeparateInstances(peak_odds=1.2).separate(logits).ids.any()  # a network that is never any surer


def test_an_object_of_a_later_layer_lies_on_top_and_names_its_parent():
    logits = np.full((1, 30, 60, 6), -9, np.float32)
    logits[0, 2:28, 2:28, :2] = logits[0, 4:26, 4:26, 3:5] = logits[0, 10:20, 40:50, 3:5] = 9
    found = SeparateInstances(layers=[[7], [3]], fill_holes=True).separate(logits)
    assert found.ids[0, 15, [0, 3, 15, 45]].tolist() == [0, 1, 2, 3]
    assert (found.classes.tolist(), found.parents.tolist()) == ([0, 7, 3, 3], [0, 0, 1, 0])


def test_a_speck_in_a_volume_is_dropped_but_not_the_tip_of_an_object_that_the_volume_cuts_off():
    logits = np.full((9, 12, 12, 3), -5.0)
    logits[3:7, :4, :4] = logits[4, 8:11, 8:11] = logits[0, 8:11, :3] = 5
    ids = SeparateInstances(min_area=4, min_volume=30).separate(logits).ids
    assert [bool(ids[place]) for place in ((4, 1, 1), (4, 9, 9), (0, 9, 1))] == [True, False, True]

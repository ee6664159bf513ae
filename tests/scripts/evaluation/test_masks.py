import runpy
import warnings

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from boxnet.scripts.evaluation import score
from boxnet.scripts.evaluation.figures import total
from boxnet.scripts.evaluation.masks import mask_figures, score_masks


def blocks(random, shape):
    """A few small boxes, which often tie, overlap by exactly half, share an id or are absent."""
    ids = np.zeros(shape, np.int32)
    for _ in range(random.integers(7)):
        corner = random.integers(shape)
        ids[tuple(map(slice, corner, corner + random.integers(1, 7, len(shape)), strict=True))] = random.choice(
            [1, 2, 3, 9, 70000]
        )
    return ids


def pair(seed, shape):
    random = np.random.default_rng(seed)
    truth, other = blocks(random, shape), blocks(random, shape)
    return truth, np.where(other, other, np.roll(truth, random.integers(2), -1) * random.integers(2))


seeds = st.integers(0, 10**6)
pairs = st.builds(pair, seeds, st.sampled_from([(9, 11), (4, 6, 7), (20, 20)]))
HALF = np.array([[1, 1, 0, 0], [0, 0, 0, 0]]), np.array([[1, 0, 0, 0], [0, 0, 0, 0]])
TIE = np.array([[0, 1, 1, 0, 0], [0, 0, 0, 0, 0]]), np.array([[0, 5, 2, 2, 2], [0, 0, 0, 0, 0]])


def figures(truth, predicted, **options):
    return mask_figures(total([score_masks(truth, predicted, **options).tally]))


def objects(ids):
    return [ids == n for n in np.unique(ids) if n]


def brute_force(truth, predicted, scale):
    """The definitions, an object at a time, for masks that both hold something."""

    def hausdorff(a, b):
        gaps = cdist(np.argwhere(a) * scale, np.argwhere(b) * scale)
        return max(gaps.min(0).max(), gaps.min(1).max())

    def partner(a, others):
        return max(others, key=lambda b: (a & b).sum())

    def iou(a, b):
        return (a & b).sum() / (a | b).sum()

    true, made = objects(truth), objects(predicted)
    dice = distance = 0
    for own, others in ((true, made), (made, true)):
        for a in own:
            b, weight = partner(a, others), a.sum() / np.sum(own) / 2
            dice += weight * 2 * (a & b).sum() / (a.sum() + b.sum())
            distance += weight * (hausdorff(a, b) if (a & b).any() else min(hausdorff(a, c) for c in others))
    hits = sum((a & partner(a, true)).sum() > partner(a, true).sum() / 2 for a in made)
    shared, union, unused = 0, 0, set(range(len(made)))
    for a in true:
        best = int(np.argmax([iou(a, b) for b in made]))
        if (a & made[best]).any():
            unused.discard(best)
        shared += (a & made[best]).sum()
        union += (a | made[best]).sum() if (a & made[best]).any() else a.sum()
    return {
        "object_dice": dice,
        "object_hausdorff": distance,
        "glas_f1": 2 * hits / (len(true) + len(made)),
        "aji": shared / (union + sum(made[n].sum() for n in unused)),
        "mean_iou": np.mean([max(iou(a, b) for b in made) for a in true]),
        "pixel_iou": iou(truth > 0, predicted > 0),
    }


@settings(max_examples=200)
@given(pairs, st.booleans())
@example(HALF, False)
@example(TIE, False)
def test_agrees_with_brute_force(masks, stretched):
    if all(mask.any() for mask in masks):
        scale = np.array([3.0, 0.5, 1.25] if stretched else [1, 1, 1])[-masks[0].ndim :]
        expected, found = brute_force(*masks, scale), figures(*masks, scale=scale)
        assert {name: found[name] for name in expected} == pytest.approx(expected)


@given(pairs)
@example(HALF)
def test_agrees_with_monai(masks):
    import torch
    from monai import metrics

    if all(mask.any() for mask in masks):
        scale = [3.0, 0.5, 1.25][-masks[0].ndim :]
        truth, predicted = (torch.tensor(mask) for mask in masks)
        a, b = (predicted > 0)[None, None], (truth > 0)[None, None]
        with warnings.catch_warnings(action="ignore"):
            expected = {
                "hd95": metrics.compute_hausdorff_distance(a, b, True, percentile=95, spacing=scale),
                "surface_dice": metrics.compute_surface_dice(a, b, [1.25], True, spacing=scale),
                "mean_dice": metrics.compute_dice(a, b),
                "pixel_iou": metrics.compute_iou(a, b),
            }
            flat = (ids.reshape(-1, ids.shape[-1]) for ids in (predicted, truth))
            expected["panoptic_quality"] = metrics.compute_panoptic_quality(*flat)
        found = figures(*masks, scale=scale)
        assert {n: found[n] for n in expected} == pytest.approx({n: v.item() for n, v in expected.items()}, abs=1e-4)


def test_agrees_with_stardist():
    matching = pytest.importorskip("stardist.matching")
    sets = [pair(seed, (9, 11)) for seed in range(200)]
    # StarDist alone matches at an IoU of exactly one half.
    expected = matching.matching_dataset(*zip(*sets, strict=True), thresh=0.500001, show_progress=False)
    found = mask_figures(total(score_masks(*masks).tally for masks in sets))
    ours = ("found", "missed", "false_detections", "precision", "recall", "object_f1", "panoptic_quality")
    theirs = ("tp", "fn", "fp", "precision", "recall", "f1", "panoptic_quality")
    assert [found[name] for name in ours] == pytest.approx([getattr(expected, name) for name in theirs])


def test_agrees_with_the_reference_script(shared):
    reference = runpy.run_path(shared / "score.py")["score"]
    for seed in range(100):
        sets = [TIE, HALF, *(pair(3 * seed + n, (9, 11)) for n in range(3))]
        assert score(sets) == reference(sets)


def test_half_is_not_a_match():
    found = figures(*HALF)
    assert (found["object_f1"], found["glas_f1"], found["panoptic_quality"], found["mean_iou"]) == (0, 0, 0, 0.5)


def test_empty_masks_have_defined_values():
    empty, full = np.zeros((3, 4), int), np.ones((3, 4), int)
    distances, counts = ("hd95", "object_hausdorff"), ("objects", "found", "missed", "detections")
    for masks, value, distance in (((empty, empty), 1, 0), ((empty, full), 0, 5), ((full, empty), 0, 5)):
        found = {name: number for name, number in figures(*masks).items() if not name.endswith(counts)}
        assert found == {name: distance if name in distances else value for name in found}


def test_pooling_weighs_objects_and_not_images():
    big, small = np.ones((3, 3), int), np.eye(1, dtype=int)
    assert score([(big, big), (small, 0 * small)]) == {
        "pixel_f1": round(18 / 19, 4),
        "mean_iou": 0.5,
        "object_f1": 0.6667,
        "object_dice": 0.95,
    }

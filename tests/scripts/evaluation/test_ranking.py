"""Whether the clicks score ranks as object Dice does, on true masks that are damaged in varied ways."""

import cv2
import numpy as np
import pytest
from scipy import ndimage, stats

from boxnet.annotations import read_clicks
from boxnet.imaging import Instances, read_mask
from boxnet.scripts.evaluation import score, score_clicks
from boxnet.scripts.evaluation.clicks import click_figures
from boxnet.scripts.evaluation.figures import total

WORST = {"drop": 0.15, "merge": 0.4, "split": 0.3, "grow": 0.07, "blob": 0.4, "hole": 0.6, "warp": 0.08}


def damaged(ids, size, harm, random):
    """``ids`` after each kind of harm: a rate an object, or a share of the objects' ``size``."""
    count = int(ids.max())
    new = np.arange(count + 1, dtype=np.uint16) * (random.random(count + 1) >= harm["drop"])
    near = cv2.dilate(ids, np.ones((int(0.15 * size) | 3,) * 2, np.uint8))
    for code in np.unique((ids.astype(int) << 16 | near)[(ids > 0) & (near != ids)]):
        if random.random() < harm["merge"]:
            new[code >> 16] = new[code & 0xFFFF]
    ids = new[ids]
    for n, window in enumerate(ndimage.find_objects(ids), 1):
        if window and random.random() < harm["split"]:
            part = ids[window][: int(len(ids[window]) * random.uniform(0.2, 0.6))]
            part[part == n] = count + n
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(abs(harm["grow"]) * size) + 1,) * 2)
    grown = cv2.dilate(ids, disc)
    ids = np.where(ids > 0, ids, grown) if harm["grow"] > 0 else ids * (cv2.erode(ids, disc) == grown)
    for kind, places in (("blob", np.argwhere(ids == 0)), ("hole", np.argwhere(ids > 0))):
        for n in range(random.poisson(harm[kind] * count) * bool(len(places))):
            value = 2 * count + n + 1 if kind == "blob" else 0
            cv2.circle(ids, random.choice(places)[::-1].tolist(), int(size * random.uniform(0.1, 0.4)), value, -1)
    noise = random.normal(0, harm["warp"] * size, (*(np.array(ids.shape) * 2 // int(size) + 2), 2))
    places = np.indices(ids.shape)[::-1].transpose(1, 2, 0) + cv2.resize(noise, ids.shape[::-1])
    return cv2.remap(ids, places.astype(np.float32), None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "images"), [("glas", 10), ("busi", 30), ("vnc", 3), ("nuclei", 6)])
def test_the_clicks_score_ranks_as_object_dice_does(shared, name, images):
    folder, random, cases = shared / "data" / name / "train", np.random.default_rng(0), []
    paths = sorted((folder / "masks").iterdir())
    for path in paths[:: len(paths) // images][:images]:
        mask = read_mask(path)
        clicks = read_clicks(folder / "clicks_noisy" / f"{path.stem}.json", mask.image.size)
        size = np.median([shape.tilted_box.diameter for shape in clicks.objects])
        cases.append((mask.image, clicks, mask.values[0].astype(np.uint16), size))
    by_masks, by_clicks = [], []
    for _ in range(20):
        harm = {kind: worst * random.random() * random.integers(2) for kind, worst in WORST.items()}
        harm["grow"] *= random.choice([-1, 1])
        pairs, tallies = [], []
        for image, clicks, truth, size in cases:
            ids = damaged(truth, size, harm, random)
            ones = np.ones(int(ids.max()) + 1, int)
            pairs.append((truth, ids))
            tallies.append(score_clicks(image, clicks, Instances(ids[None], ones, ones), []).tally)
        by_masks.append(score(pairs)["object_dice"])
        by_clicks.append(click_figures(total(tallies))["clicks_score"])
    correlation = stats.spearmanr(by_masks, by_clicks).statistic
    print(f"{name}: Spearman {correlation:.3f}; object Dice from {min(by_masks):.2f} to {max(by_masks):.2f}")
    assert correlation >= 0.9

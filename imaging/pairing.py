"""Pairing masks, clicks and images whose names carry other tools' endings."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from boxnet.imaging.notices import say_once
from boxnet.imaging.parts import without_ending

# Cellpose, Roboflow, Slicer and ilastik give masks these endings, as do many people.
_MASK_ENDING = re.compile(r"(?<=.)[_.-](cp_masks|masks?|labels?|seg|(simple )?segmentation|gt)$", re.IGNORECASE)
_IMAGE_ENDING = re.compile(r"(?<=.)_(0000|img|image)$", re.IGNORECASE)  # nnU-Net's first channel, and Cellpose's
_FLOWS = ("_flows", "_cellprob")  # what else Cellpose leaves beside its images


def without_mask_ending(name: str) -> str:
    """The stem of the image that a mask is named after.

    >>> without_mask_ending("well_1_cp_masks")
    'well_1'
    """
    file, ending = without_ending(name)
    return _MASK_ENDING.sub("", file) + ending


def pair(names: Iterable[str], others: Collection[str]) -> dict[str, str]:
    """The partner of each stem that has one: the same stem, or else the only one that differs by such an ending.

    Failing that, a stem with no folder pairs with the only one of its name in any folder.
    """
    pairs: dict[str, str] = {}
    left, right = defaultdict(list), defaultdict(list)
    for name in names:
        if name in others:
            pairs[name] = name
        else:
            left[_base(name)].append(name)
    for other in others:
        if other not in pairs and not (other.endswith("_0000") and f"{other[:-1]}1" in others):
            right[_base(other)].append(other)
    everywhere = Counter(_base(other).rpartition("/")[2] for other in others) if left else Counter()
    for base in [base for base in right if base not in left]:
        if everywhere[name := base.rpartition("/")[2]] == 1:
            right[name] = right[base]
    return pairs | {own[0]: right[base][0] for base, own in left.items() if len(own) == len(right[base]) == 1}


def in_folders_of(files: Mapping[str, Path], images: Collection[str]) -> dict[str, Path]:
    """Masks or clicks, less those in subfolders, such as old copies, if no image is in one. The user is told."""
    is_flat = not any("/" in stem for stem in images)
    apart = {stem: path for stem, path in files.items() if is_flat and "/" in stem}
    for path in apart.values():
        say_once(path.parent, "passed over, as no image is in a subfolder")
    return {stem: path for stem, path in files.items() if stem not in apart}


def masks_among(names: Collection[str]) -> list[str]:
    """All stems, unless some are named as the masks of others. Only those with a mask's ending are masks then."""
    masks = [name for name in names if _is_mask(name)]
    images = {_base(name) for name in names if not _is_mask(name)}
    return masks if any(_base(name) in images for name in masks) else list(names)


def images_among(names: Collection[str]) -> list[str]:
    """The stems of a folder that holds images and their masks, less the masks."""
    masks = set(masks_among(names))
    return list(names) if len(masks) == len(names) else [n for n in names if n not in masks and not n.endswith(_FLOWS)]


def _is_mask(name: str) -> bool:
    return without_mask_ending(name) != name


def _base(name: str) -> str:
    file, ending = without_ending(without_mask_ending(name))
    return _IMAGE_ENDING.sub("", file) + ending

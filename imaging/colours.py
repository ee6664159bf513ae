"""Colour spaces, and what palettes and transparency mean in a mask."""

import numpy as np


def is_grey(colours: np.ndarray) -> bool:
    """Whether every colour, along the last axis, is a shade of grey."""
    return bool((colours == colours[..., :1]).all())


def ycbcr_to_rgb(pixels: np.ndarray) -> np.ndarray:
    """Full-range YCbCr, along the last axis, as RGB."""
    import cv2

    return cv2.cvtColor(pixels.reshape(1, -1, 3)[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB).reshape(pixels.shape)


def palette_labels(indices: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """The indices of a palette mask, with a channel axis; or its colours, where the indices are only compression.

    That is so when the colours are all grey, or when black is in use and index 0 is another colour.
    ImageJ's inverting table, a full ramp from white to black, only shows its masks' 255 as black.
    """
    if np.array_equal(palette, np.repeat(np.arange(255, -1, -1)[:, None], 3, axis=1)):
        return indices[..., None]
    used = palette[np.flatnonzero(np.bincount(indices.ravel()))]
    shuffled = palette[0].any() and not used.any(axis=1).all()
    return palette[indices] if shuffled or is_grey(used) else indices[..., None]


def cut_out(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """A mask's colours with 0 where it is transparent. If only transparency shows the objects, that is the mask."""
    if alpha.min() == alpha.max():
        return colours
    shown = colours * (alpha > 0)
    return shown if shown.any() else alpha

"""An evenly spaced volume from the positions of DICOM frames."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.imaging.notices import say_once

TOLERANCE = 0.2  # how far a slice may lie from its place in an even stack, in slices
SAME_PLACE = 1e-4  # millimetres
_MOST_REPEATS = 12  # of a thick slice, on the grid of the thinnest


class Time(NamedTuple):
    """What puts the images at one position in order.

    Attributes:
        stated: the temporal position, the time since the heartbeat, the echo and the b-value.
        acquired: the numbers of the acquisition, of the file and of the frame in it.
    """

    stated: tuple[float, ...]
    acquired: tuple[float, ...]


def time_frames(heights: np.ndarray, times: Sequence[Time]) -> list[list[int]]:
    """The images of each time, where every position has as many different ones. Otherwise all, as one."""
    order = np.argsort(heights, kind="stable")
    places = np.split(order, np.flatnonzero(np.diff(heights[order]) > SAME_PLACE) + 1)
    count = len(places[0])
    if count == 1 or any(len(place) != count or len({times[n] for n in place}) != count for place in places):
        return [list(range(len(heights)))]
    in_time = [sorted(place.tolist(), key=times.__getitem__) for place in places]
    return [sorted(frame) for frame in zip(*in_time, strict=True)]


def even_slices(path: Path, positions: np.ndarray, normal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frame to show on each slice, and the step from one slice to the next.

    Where the slices' thickness changes, the step is the finest one, and each slice shows the nearest frame.
    """
    heights = positions @ normal
    order = np.arange(len(heights)) if (np.diff(heights) < 0).all() else np.argsort(heights, kind="stable")
    positions, gaps = positions[order], np.abs(np.diff(heights[order]))
    places = 1 + np.count_nonzero(gaps > SAME_PLACE)
    if places < len(order):
        raise BoxNetError(f"{path}: some of its slices are repeated, or missing at some times; export it again")
    even, step = np.linspace(positions[0], positions[-1], len(order), retstep=True)
    if np.linalg.norm(positions - even, axis=1).max() < TOLERANCE * np.linalg.norm(step):
        return order, np.asarray(step)

    # A change of thickness goes on for several slices, where a missing slice leaves one long gap.
    padded, along = np.pad(gaps, 1), np.r_[0, gaps.cumsum()]
    lone = gaps > (1 + TOLERANCE) * np.maximum(padded[:-2], padded[2:])
    straight = positions[0] + np.outer(along / along[-1], positions[-1] - positions[0])
    if np.linalg.norm(positions - straight, axis=1).max() > TOLERANCE * np.linalg.norm(step):
        raise BoxNetError(f"{path}: its slices do not lie along one line; resample it to NIfTI")
    if lone.any() or gaps.max() > _MOST_REPEATS * gaps.min():
        gap = int(np.argmax(gaps * lone if lone.any() else gaps))
        raise BoxNetError(
            f"{path}: its slices are not evenly spaced: some are missing after slice {gap}, "
            f"where the step is {gaps[gap]:.3g} mm and not {np.median(np.delete(gaps, gap)):.3g}"
        )
    depth = round(along[-1] / gaps.min()) + 1
    nearest = np.searchsorted((along[1:] + along[:-1]) / 2, np.linspace(0, along[-1], depth))
    say_once(
        path,
        f"its slice thickness changes from {gaps.min():.3g} to {gaps.max():.3g} mm, "
        f"so its {len(order)} slices are read as {depth} even ones",
    )
    return order[nearest], (positions[-1] - positions[0]) / (depth - 1)

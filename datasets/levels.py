"""Which values of an image count as dark and as bright, and whether it shows anything at all."""

import math

import cv2
import numpy as np

from boxnet.datasets.tissue import tissue_sample
from boxnet.imaging import Image

type Levels = tuple[np.ndarray, np.ndarray]  # dark and bright: one value each, or one for each channel

TAIL = 0.001  # the share of pixels that are darker than dark, and brighter than bright
FEW = 0.02  # the largest share of pixels that can be outliers
GLARE = 2  # times the range from dark to bright: a pixel that lies further above bright is an outlier
SAMPLE = 2**15  # pixels from which levels are estimated
NOISE_RANGE = 12  # standard deviations of the noise. Percentiles that lie closer have seen little else.
GLASS_RANGE = 0.3  # the least range of a bright-field image, as a share of its brightness
SHADING = 0.1  # the most that uneven light departs from its surroundings, over a sixteenth of the image
SIGNIFICANT = 6  # standard deviations


def image_levels(image: Image, *, together: bool) -> Levels:
    """The dark and the bright level of an image.

    Args:
        together: whether all channels share their levels, so that a colour picture keeps its hues.
    """
    pixels = tissue_sample(image) if image.is_slide else image.read()
    parts = [pixels] if together else np.split(pixels, image.channels, -1)
    step = 1 if image.is_slide else max(round(math.sqrt(pixels[..., 0].size / SAMPLE)), 1)
    low, high = np.array([_levels(part, step) for part in parts], np.float32).T
    return low, high


def dimmed(pixels: np.ndarray, levels: Levels) -> np.ndarray:
    """Pixels with their outliers set to the bright level. A network sees objects round a spot that is far brighter."""
    low, high = levels
    return np.where(pixels > high + GLARE * (high - low), high, pixels)


def _levels(pixels: np.ndarray, step: int) -> tuple[float, float]:
    rows = pixels[:, ::step]
    values = np.sort(rows[:, :, ::step], axis=None).astype(float)
    saturated = _saturation(values)
    values = values[values < saturated]
    noise = _noise(rows.reshape(-1, *rows.shape[2:])[:: step * step // 8 + 1].astype(np.float32))
    values = _without_outliers(values, NOISE_RANGE * noise)
    low, high = np.quantile(values, [TAIL, 1 - TAIL]).tolist()
    if high - low <= NOISE_RANGE * noise:  # a sparse field, whose objects may be fewer than the tails
        for plane in np.moveaxis(pixels, -1, 1).reshape(-1, *pixels.shape[1:3]):
            smooth = cv2.medianBlur(plane.astype(np.float32), 3)
            low, high = min(low, smooth.min()), smooth.max(where=smooth < saturated, initial=high)
    usual = values[len(values) // 2]
    is_bright = usual > 127 if pixels.dtype == np.uint8 else pixels.shape[-1] == 3 and 2 * usual > low + high
    if is_bright:  # the few grey levels of bare glass must not be stretched to look like tissue
        low = min(low, (1 - GLASS_RANGE) * high)
    highest = float(pixels.max()) if high <= low else high
    return low, highest if highest > low else low + 1


def _saturation(values: np.ndarray) -> float:
    """The value of a few pixels at which a sensor of 8 or more bits saturates, or infinity. ``values`` are sorted."""
    top = values[-1]
    is_full_scale = top >= 255 and math.log2(top + 1).is_integer()
    return top if is_full_scale and values[int((1 - FEW) * (len(values) - 1))] < top else math.inf


def _without_outliers(values: np.ndarray, least_range: float) -> np.ndarray:
    """Sorted ``values``, less a few at either end that a gap wider than the range of the others sets apart."""
    few = int(FEW * len(values))
    usual = values[-1 - few] - values[few]
    if usual <= least_range:  # what stands out from mere noise is an object
        return values
    gaps = np.flatnonzero(np.diff(values) > usual) + 1
    return values[gaps.max(where=gaps <= few, initial=0) : gaps.min(where=gaps > few, initial=len(values))]


def _noise(rows: np.ndarray) -> float:
    """The standard deviation of the noise, from neighbours along the second axis. Edges hardly count."""
    steps = np.abs(np.diff(rows, axis=1))
    return float(0.93 * np.minimum(steps, np.quantile(steps, 0.9)).mean()) if steps.size else 0.0


def is_blank(pixels: np.ndarray) -> bool:
    """Whether (rows, columns, channels), scaled from -2 to 2, shows only noise and smooth shading.

    At each of several scales, no place may differ from its surroundings by more than noise or uneven light would.
    """
    if min(pixels.shape[:2]) < 16:
        return False
    for plane in np.moveaxis(pixels, -1, 0):
        noise, block = _noise(plane[:: len(plane) // 32 + 1]), 1
        while min(plane.shape) >= 16:
            plane, block = cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), 2 * block
            contrast = np.abs(cv2.Laplacian(plane, -1)[1:-1, 1:-1]).max() / 4
            shading = SHADING * max(16 / min(plane.shape), 1) ** 2
            if contrast > max(SIGNIFICANT * noise / block, noise / 2, shading):
                return False
    return True

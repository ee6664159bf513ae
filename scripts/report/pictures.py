"""The report's pictures: masks and clicks drawn on an image, at the size that they are shown."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import cv2
import numpy as np

from boxnet.annotations import Annotation, Shape
from boxnet.imaging import Image, display
from boxnet.imaging.pixels import resize
from boxnet.scripts.report.content import Fix, Strip

PANEL_SIDE = 440
FIX_SIDE = 280
OBJECTS_ACROSS = 12  # a zoomed strip is at most this many typical objects wide
_BLANK = 44  # the grey that stands in for an image
_CLICKS, _CHOSEN, _MASK, _ADVICE = (255, 221, 0), (255, 64, 96), (0, 229, 255), (118, 255, 3)
_PALETTE = np.array(
    [_MASK, (118, 255, 3), (255, 145, 0), (68, 138, 255), (255, 238, 88), (29, 233, 182), (255, 82, 82)], np.uint8
)
_MUTED = 0.25 * np.eye(3) + 0.65 / 3  # colours under masks
type ReadIds = Callable[[int, int, int, int], np.ndarray]


def make_strip(
    image: Image | None, annotation: Annotation | None, stages: Mapping[str, np.ndarray], index: int | None = None
) -> Strip:
    """The strip of an image whose ``stages`` are (slices, rows, columns) arrays.

    Of a volume it shows slice ``index``, or else the one with most clicked area. With no image, the picture is blank.
    """
    depth, height, width = (image.depth, image.height, image.width) if image else next(iter(stages.values())).shape
    shapes = annotation.objects if annotation else ()
    if index is None:
        areas = np.bincount([s.index for s in shapes], [s.tilted_box.diameter**2 for s in shapes]) if shapes else 0
        index = int(np.argmax(areas))
    picture = display(image.read_window(0, 0, width, height, index=index)) if image else _blank(width, height)
    return Strip(
        title=image.stem if image else "",
        picture=picture,
        shapes=[shape for shape in shapes if shape.index == index],
        stages={name: values[index] for name, values in stages.items()},
        caption=f"slice {index}" if depth > 1 else "",
    )


def strip_across(image: Image, stages: Mapping[str, np.ndarray], axis: int, index: int) -> Strip:
    """The strip of a volume where x (``axis`` 0) or y (1) is ``index``. Slices are to scale, with the last on top."""
    thickness = np.nan_to_num(image.spacing[2] / image.spacing[1 - axis], nan=1) if image.spacing else 1
    slices = np.arange(0, image.depth, 1 / np.clip(thickness, 0.1, 20)).astype(int)[::-1]

    def across(volume: np.ndarray) -> np.ndarray:
        return volume.take(index, 2 - axis, mode="clip")[slices]

    planes = {name: across(ids) for name, ids in stages.items()}
    return Strip(image.stem, display(across(image.read())), stages=planes, caption=f"{'xy'[axis]} = {index}")


def draw_fix(
    entry: Mapping[str, Any],
    image: Image,
    annotation: Annotation,
    mask: np.ndarray | ReadIds | None = None,
    *,
    blank: bool = False,
) -> Fix:
    """Draw the clicks and the mask round an entry of ``review.json``, reading only that window of the image.

    Args:
        entry: the place. Its object, or else a ring at its position, is drawn in red.
        image: the entry's image.
        annotation: its clicks.
        mask: (slices, rows, columns) ids; or, for a slide, a function from (left, top, width, height) to that
            window's (rows, columns) ids.
        blank: whether to leave the image's pixels out.
    """
    index, centre = entry["slice"], np.array([entry["x"], entry["y"]])
    shapes = annotation.objects_on(index)
    chosen = [shapes.pop(n) for n in list(shapes) if annotation.entry(n) == entry["object"]]
    reach = max(entry["size"], 20, *(1.3 * np.abs(shape.points - centre).max() for shape in chosen))
    left, top, width, height = window_round(centre, 2 * reach, image.size)
    size = _fitted(width, height, FIX_SIDE)
    pixels = _blank(*size) if blank else display(image.read_window(left, top, width, height, index=index, size=size))
    canvas = _Canvas(_brightened(pixels), (left, top, width, height), size)
    if mask is not None:
        ids = mask(left, top, width, height) if callable(mask) else mask[index, top : top + height, left : left + width]
        canvas.paint(ids, _PALETTE[:1], opacity=0.1)
    canvas.draw(shapes.values(), _CLICKS)
    if chosen:
        canvas.draw(chosen, _CHOSEN, weight=2)
    else:
        canvas.ring(centre, 0.8 * entry["size"])
    if click := entry.get("click"):
        canvas.ring(np.array(click[:2]), 0, _ADVICE)
    return Fix(entry, canvas.pixels, image.is_volume)


def panels(strip: Strip, *, zoom: bool) -> Iterable[tuple[str, np.ndarray]]:
    """The named pictures of a strip. ``zoom`` closes in on an object if objects would be too small to see."""
    height, width = strip.picture.shape[:2]
    left = top = 0
    if zoom and strip.shapes:
        centres = np.array([shape.tilted_box.centre for shape in strip.shapes]) - strip.origin
        centre = centres[np.linalg.norm(centres - np.median(centres, 0), axis=1).argmin()]
        side = OBJECTS_ACROSS * float(np.median([shape.tilted_box.diameter for shape in strip.shapes]))
        left, top, width, height = window_round(centre, max(side, 64), (width, height))
    window = np.s_[top : top + height, left : left + width]
    place, size = (left + strip.origin[0], top + strip.origin[1], width, height), _fitted(width, height, PANEL_SIDE)
    first = _Canvas(_brightened(strip.picture[window]), place, size)
    plain = cv2.transform(first.pixels, _MUTED)
    if strip.shapes or np.ptp(plain):
        first.draw(strip.shapes, _CLICKS)
        yield "Clicks" if strip.shapes else "Image", first.pixels
    for name, ids in strip.stages.items():
        canvas = _Canvas(plain, place, size)
        canvas.paint(ids[window], _PALETTE, opacity=0.3)
        yield name, canvas.pixels


def _blank(width: int, height: int) -> np.ndarray:
    return np.full((height, width, 3), _BLANK, np.uint8)


def _brightened(picture: np.ndarray) -> np.ndarray:
    """Dim pictures, as fluorescence often gives, made up to four times as bright."""
    step = max(picture.shape) // 128 + 1
    low, high = float(picture.min()), float(np.percentile(picture[::step, ::step], 99.5))
    return cv2.convertScaleAbs(picture, alpha=np.clip(200 / max(high, 1), 1, 4)) if high > low else picture


def window_round(centre: np.ndarray, side: float, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """The (left, top, width, height) of a square round ``centre``, moved and cut to lie in an image."""
    extent = np.minimum(round(side), size)
    left, top = np.clip(np.round(centre - (extent - 1) / 2), 0, size - extent).astype(int).tolist()
    return left, top, int(extent[0]), int(extent[1])


def _fitted(width: int, height: int, side: int) -> tuple[int, int]:
    scale = side / max(width, height)
    return max(round(width * scale), 1), max(round(height * scale), 1)


class _Canvas:
    """A ``window`` (left, top, width, height) of an image, shown at ``size``. It is drawn on in image coordinates."""

    _SHIFT = 4  # OpenCV takes points in sixteenths of a pixel

    def __init__(self, picture: np.ndarray, window: tuple[int, int, int, int], size: tuple[int, int]) -> None:
        self.pixels = resize(np.ascontiguousarray(picture), size).copy()
        self.low, self.extent = np.array(window[:2]) - 0.5, np.array(window[2:])
        self.scale = size / self.extent

    def paint(self, ids: np.ndarray, palette: np.ndarray, opacity: float) -> None:
        """Tint and edge each object, and hatch what is unknown."""
        height, width = self.pixels.shape[:2]
        rows, columns = (((np.arange(n) + 0.5) * ids.shape[a] / n).astype(int) for a, n in enumerate((height, width)))
        ids, square = ids[rows].take(columns, 1).astype(np.int32), np.ones((3, 3), np.uint8)
        edge = cv2.morphologyEx(ids.astype(np.float64), cv2.MORPH_GRADIENT, square) > 0
        alpha = (ids > 0) * np.where(edge, np.float32(1), np.float32(opacity))
        colours = palette.take((ids - 1) % len(palette), 0)
        if (unknown := ids < 0).any():
            alpha[unknown & (np.add.outer(np.arange(height), np.arange(width)) % 7 < 2)] = 0.7
            colours[unknown] = 190
        self.pixels = cv2.blendLinear(self.pixels, colours, 1 - alpha, alpha)

    def draw(self, shapes: Iterable[Shape], colour: tuple[int, int, int], weight: int = 1) -> None:
        """Draw each shape's box or outline, and its clicks."""
        for shape in shapes:
            points = shape.points
            if (points.max(0) < self.low).any() or (points.min(0) > self.low + self.extent).any():
                continue
            rings = [
                self._fixed(ring)
                for ring in (shape.outline() if shape.polygon or shape.spine else [shape.tilted_box.corners])
            ]
            cv2.polylines(self.pixels, rings, True, colour, weight, cv2.LINE_AA, self._SHIFT)
            radius = float(np.clip(shape.tilted_box.diameter * self.scale[0] / 20, 1, 2 + weight))
            for point in points if shape.clicks else ():
                self._circle(point, radius + 1, (0, 0, 0), cv2.FILLED)
                self._circle(point, radius, colour, cv2.FILLED)

    def ring(self, centre: np.ndarray, radius: float, colour: tuple[int, int, int] = _CHOSEN) -> None:
        """Mark a place that has no clicks."""
        self._circle(centre, max(radius * self.scale[0], 8), colour, 2)

    def _circle(self, centre: np.ndarray, radius: float, colour: tuple[int, int, int], weight: int) -> None:
        fixed = round(radius * 2**self._SHIFT)
        cv2.circle(self.pixels, self._fixed(centre).tolist(), fixed, colour, weight, cv2.LINE_AA, self._SHIFT)

    def _fixed(self, points: np.ndarray) -> np.ndarray:
        return (((points - self.low) * self.scale - 0.5) * 2**self._SHIFT).round().astype(np.int32)

"""Scoring the masks of slides that are too large for memory, a tile at a time. Distances are not measured."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.imaging import Image, MaskKind, check_grid
from boxnet.imaging.grid import Area, cut, place
from boxnet.imaging.image import MAX_PIXELS
from boxnet.imaging.mask_conventions import WHITES, Legend, pieces
from boxnet.imaging.reader import open_header
from boxnet.progress import track
from boxnet.scripts.evaluation.figures import Scores, ratio, total
from boxnet.scripts.evaluation.folders import MaskFolder
from boxnet.scripts.evaluation.overlap import Overlap, Tally, outside_void, runs

SIDE = 2048


def is_too_large(image: Image) -> bool:
    """Whether an image or a mask is scored in tiles."""
    return image.is_slide and image.width * image.height > MAX_PIXELS


class SlideMask:
    """A slide's ids or classes, read by area.

    Attributes:
        image: the mask's header.
    """

    def __init__(self, folder: MaskFolder, stem: str, kind: MaskKind) -> None:
        classes = folder.class_file(stem)
        self.image = open_header(classes if classes and kind == "classes" else folder.files[stem])
        self.kind, self.legend = kind, Legend.of(self.image.path.parent)
        self._classes = open_header(classes) if classes and kind == "ids" else None
        if self.image.is_lossy or self.image.dtype.kind == "f" or self.legend.background:
            raise self._unfit()

    def read(self, area: Area) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The numbered pieces in an area, and each one's value and class."""
        window = self.image.read_window(*place(area))
        if not window.any():
            return np.zeros(window.shape[:2], np.int32), np.zeros(1, np.int64), np.zeros(1, np.int64)
        if (window != window[..., :1]).any():
            raise self._unfit()
        numbers = pieces(window[..., 0])
        values, classes = np.zeros((2, numbers.max() + 1), np.int64)
        values[numbers] = window[..., 0]
        if self._classes:
            classes[numbers] = self._classes.read_window(*place(area))[..., 0]
        else:
            classes[:] = values if self.kind == "classes" else 1
        return numbers, values, classes * (values > 0)

    def window(self, left: int, top: int, width: int, height: int) -> np.ndarray:
        """The (rows, columns) values in a rectangle."""
        return self.image.read_window(left, top, width, height)[..., 0]

    def _unfit(self) -> BoxNetError:
        return BoxNetError(f"{self.image.path}: a mask this large must hold plain whole numbers, with 0 for background")


class _Pieces:
    """Numbers the pieces in a mask's tiles, which come row by row, and joins them into objects."""

    def __init__(self, mask: SlideMask) -> None:
        self.mask, self._count = mask, 1
        self._values, self._classes = [np.zeros(1, np.int64)], [np.zeros(1, np.int64)]
        self._links = [np.zeros((2, 0), np.int64)]
        self._waiting: dict[tuple[int, int, int], np.ndarray] = {}

    def add(self, area: Area) -> np.ndarray:
        """The piece of each pixel. A tile is read with the first row and column of its neighbours, which link them."""
        rows, columns = area
        width, height = self.mask.image.size
        shown = range(rows.start, min(rows.stop + 1, height)), range(columns.start, min(columns.stop + 1, width))
        local, values, classes = self.mask.read(shown)
        numbers = np.where(local > 0, local + (self._count - 1), 0) if len(values) > 1 else local
        self._count += len(values) - 1
        self._values.append(values[1:])
        self._classes.append(classes[1:])
        for axis, lines in enumerate((numbers, numbers.T)):
            span, across = area[axis], area[1 - axis].start
            if span.start:
                pairs = np.array([self._waiting.pop((axis, span.start, across)), lines[0]])
                self._links.append(np.unique(pairs[:, pairs[1] > 0], axis=1))
            self._waiting[axis, span.stop, across] = lines[-1].copy()
        return numbers[: len(rows), : len(columns)]

    def objects(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each piece's object, its class, and whether it is void. A mask of one value is split into connected parts."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        values, classes, legend = np.concatenate(self._values), np.concatenate(self._classes), self.mask.legend
        void = np.isin(values, legend.void)
        stored = np.unique(values[(values > 0) & ~void])
        if self.mask.kind == "ids" and (len(stored) > 1 or legend.is_own):
            return np.searchsorted(stored, values) + 1 * (values > 0), classes, void
        if len(stored) == 1 and stored[0] in WHITES and stored[0] not in legend.labels:
            classes = classes.clip(max=1)
        links = np.hstack(self._links)
        graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(self._count, self._count))
        return connected_components(graph, directed=False)[1], classes, void


def score_slide(truth: SlideMask, predicted: SlideMask | None, names: Sequence[Mapping[int, str]] | None) -> Scores:
    """``score_masks`` for two slides. ``names`` give the label of each side's class numbers, if they have classes."""
    if predicted:
        check_grid(predicted.image, truth.image)
    sides = [_Pieces(mask) for mask in (truth, predicted) if mask]
    true_pieces, made_pieces, pixels = np.hstack(list(_shared(sides)))
    true, true_classes, void = (table[true_pieces] for table in sides[0].objects())
    made, made_classes, _ = (table[made_pieces] for table in sides[1].objects()) if predicted else [made_pieces] * 3
    true = np.where(void, 0, true)
    made = outside_void(made, void, true, pixels)

    def tally(first: np.ndarray, second: np.ndarray) -> Tally:
        return Overlap.of_runs(first, second, pixels).tally() | {
            "true_hausdorff": math.nan,
            "predicted_hausdorff": math.nan,
        }

    def case(t: Tally) -> Tally:
        area = t["true_area"] + t["predicted_area"]
        return {"cases": area > 0, "dice": ratio(2 * t["shared"], area, 0), "hd95": math.nan, "surface_dice": math.nan}

    whole, by_class = tally(true, made), {}
    if names:
        labels = [
            {number: name.get(number, str(number)) for number in np.unique(classes[ids > 0]).tolist()}
            for name, classes, ids in zip(names, (true_classes, made_classes), (true, made), strict=True)
        ]
        for label in sorted({*labels[0].values(), *labels[1].values()}):
            own = [[number for number, name in side.items() if name == label] for side in labels]
            by_class[label] = tally(true * np.isin(true_classes, own[0]), made * np.isin(made_classes, own[1]))
    cases = total(map(case, by_class.values() or [whole]))
    return Scores(whole | cases, {label: own | case(own) for label, own in by_class.items()})


def _shared(sides: list[_Pieces]) -> Iterator[np.ndarray]:
    """For each tile, three rows: pieces of the truth, pieces of the prediction, and how many pixels they share."""
    image = sides[0].mask.image
    areas = list(product(cut(range(image.height), SIDE), cut(range(image.width), SIDE)))
    for area in track(areas, image.stem):
        numbers = [side.add(area) for side in sides]
        first, second, lengths = runs(numbers[0], numbers[1] if len(sides) > 1 else np.zeros_like(numbers[0]))
        codes, pair = np.unique(first.astype(np.int64) << 32 | second, return_inverse=True)
        yield np.array([*np.divmod(codes, 2**32), np.bincount(pair, lengths)], np.int64)

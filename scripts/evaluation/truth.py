"""The two kinds of truth, masks and clicks. Each scores a folder of predictions one image at a time."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.annotations import Annotation, class_order, find_clicks, read_clicks
from boxnet.annotations.clicks import MAX_COORDINATE, label_key
from boxnet.annotations.frames import clicks_by_frame
from boxnet.annotations.sections import with_sections
from boxnet.errors import BoxNetError
from boxnet.files import read_json
from boxnet.imaging import Image, Instances, MaskKind, check_grid, pair
from boxnet.imaging.datalists import SECTIONS
from boxnet.imaging.folders import holds_images
from boxnet.imaging.pairing import images_among
from boxnet.imaging.placement import Placement, has_default_affine, shape_of
from boxnet.imaging.reader import given_spacing, open_header
from boxnet.scripts.evaluation.clicks import click_figures, pool_clicks, score_clicks, score_missing
from boxnet.scripts.evaluation.figures import Scores, pool
from boxnet.scripts.evaluation.folders import MaskFolder
from boxnet.scripts.evaluation.masks import mask_figures, score_masks
from boxnet.scripts.evaluation.overlap import outside_void
from boxnet.scripts.evaluation.slide_clicks import score_slide_clicks
from boxnet.scripts.evaluation.slide_masks import SlideMask, is_too_large, score_slide


class _Truth:
    """What both kinds share: the images, where they were given, and the mask kinds that were used."""

    def __init__(self, files: dict[str, Path], images: Mapping[str, Path], spacing: Sequence[float] | None) -> None:
        self.files, self.spacing = files, spacing
        self.images = {stem: images[other] for stem, other in pair(files, set(images_among(images))).items()}
        self.kinds: set[MaskKind] = set()

    def image(self, stem: str) -> Image | None:
        return open_header(self.images[stem], self.spacing) if stem in self.images else None


class MaskTruth(_Truth):
    """True masks. Predictions are read as the same kind."""

    formula = staticmethod(mask_figures)

    def __init__(
        self, folder: MaskFolder, images: Mapping[str, Path], spacing: Sequence[float] | None, tolerance: float | None
    ) -> None:
        super().__init__(folder.files, images, spacing)
        self.folder, self.tolerance = folder, tolerance
        self._scales: dict[str, Sequence[float] | None] = {}
        if not self.files:
            raise BoxNetError(f"{folder.path}: holds neither masks nor clicks files")

    def read(self, predicted: MaskFolder, stem: str) -> tuple[Instances, Instances]:
        """The true objects and the predicted, on one grid. A missing prediction is empty, and so are void pixels.

        The grid is the image's. With no image it is the true mask's, grown to hold the whole prediction.
        """
        kind, image = self.folder.kind_of(stem), self.image(stem)
        self.kinds.add(kind)
        mask, truth = self.folder.read(stem, kind, image)
        if stem not in predicted.files:
            return truth, Instances(np.zeros_like(truth.ids), np.zeros(1, int), np.zeros(1))
        other, made = predicted.read(stem, predicted.kind or kind, image)
        void = mask.void
        if image is None:
            placement = Placement.between(other.image, mask.image)
            low = np.minimum(placement.start, 0)
            shape = tuple((np.maximum(placement.stop(other.image), shape_of(mask.image)) - low).tolist())
            own, placement = Placement(start=tuple(-low)), replace(placement, start=tuple(placement.start - low))
            truth, made = (
                replace(truth, ids=own.apply(truth.ids, shape)),
                replace(made, ids=placement.apply(made.ids, shape)),
            )
            void = None if void is None else own.apply(void, shape)
        return truth, made if void is None else replace(made, ids=outside_void(made.ids, void, truth.ids))

    def is_tiled(self, predicted: MaskFolder, stem: str) -> bool:
        """Whether the masks are too large for ``read``."""
        return is_too_large(open_header(self.files[stem]))

    def score(self, predicted: MaskFolder, stem: str) -> Scores:
        kind = self.folder.kind_of(stem)
        by_class = self.folder.has_classes(kind) and (
            stem not in predicted.files or predicted.has_classes(predicted.kind or kind)
        )
        labels = _class_names(self.folder.labels, predicted.labels)
        if self.is_tiled(predicted, stem):
            self.kinds.add(kind)
            slide = SlideMask(predicted, stem, predicted.kind or kind) if stem in predicted.files else None
            return score_slide(SlideMask(self.folder, stem, kind), slide, labels if by_class else None)
        truth, made = self.read(predicted, stem)
        axes = slice(None) if len(truth.ids) > 1 else 0

        def classes() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
            sides = list(zip((truth, made), labels, strict=True))
            names = [np.array([known.get(k, str(k)) for k in one.classes.tolist()]) for one, known in sides]
            present = [own[np.unique(one.ids[one.ids > 0])] for own, (one, _) in zip(names, sides, strict=True)]
            for label in np.union1d(*present).tolist():
                a, b = ((one.ids * (own == label)[one.ids])[axes] for own, (one, _) in zip(names, sides, strict=True))
                yield label, a, b

        return score_masks(
            truth.ids[axes],
            made.ids[axes],
            classes=classes() if by_class else (),
            scale=None if self.unspaced else self._scales[stem],
            tolerance=self.tolerance,
        )

    def pool(self, scores: Mapping[str, Scores]) -> dict[str, Any]:
        return pool(scores, mask_figures) | {"truth": "masks", "unit": "pixels" if self.unspaced else "mm"}

    @property
    def unspaced(self) -> list[str]:
        """The images with no spacing. One is enough to put all distances in pixels, so that units never mix."""
        return [stem for stem, scale in self._scales.items() if scale is None]

    def measure(self, predicted: MaskFolder) -> None:
        """Settle each image's pixel size, before any is scored."""
        for stem, path in self.files.items():
            mask = open_header(path)
            image = open_header(self.images[stem]) if stem in self.images else None
            if has_default_affine(mask) and not image and stem in predicted.files:
                made = open_header(predicted.files[stem])
                mask = made if made.spacing and shape_of(made) == shape_of(mask) else mask
            # What a header states comes before what was given, and that before what a library filled in.
            files = [one for one in (image, mask) if one and one.spacing]
            stated = [one.spacing for one in files if not has_default_affine(one)]
            spacings = [*stated, self.spacing and given_spacing(self.spacing), *(one.spacing for one in files)]
            scale = [
                next((one[axis] for one in spacings if one and math.isfinite(one[axis])), math.nan)
                for axis in range(2 + (image or mask).is_volume)
            ]
            self._scales[stem] = scale[::-1] if all(map(math.isfinite, scale)) else None


class ClicksTruth(_Truth):
    """Clicks files."""

    formula = staticmethod(click_figures)
    pool = staticmethod(pool_clicks)

    def __init__(
        self, path: Path, images: Mapping[str, Path], spacing: Sequence[float] | None, stems: Collection[str]
    ) -> None:
        """``stems`` are those of the predictions, by which a file of several frames is split."""
        super().__init__(clicks_by_frame(find_clicks(path), {*stems, *images}), images, spacing)

    def is_tiled(self, predicted: MaskFolder, stem: str) -> bool:
        """Whether ``read`` gives a ``SlideMask``."""
        return stem in predicted.files and is_too_large(open_header(predicted.files[stem]))

    def read(self, predicted: MaskFolder, stem: str) -> tuple[Image | None, Annotation, Instances | SlideMask | None]:
        """The image (or else the predicted mask, for its header), its clicks, and the predicted objects."""
        image = self.image(stem)
        made: Instances | SlideMask | None = None
        if stem in predicted.files:
            kind = predicted.kind or ("ids" if predicted.has_classes("ids") else predicted.kind_of(stem))
            self.kinds.add(kind)
            if self.is_tiled(predicted, stem):
                made = SlideMask(predicted, stem, kind)
                check_grid(made.image, image or made.image)
            else:
                made = predicted.read(stem, kind, image)[1]
            image = image or open_header(predicted.files[stem], self.spacing)
        path = self.files[stem]
        annotation = read_clicks(path, image.size, image.depth) if image else read_clicks(path)
        depth, spacing = (image.depth, image.spacing) if image else (MAX_COORDINATE, None)
        return image, with_sections(annotation, depth, spacing), made

    def score(self, predicted: MaskFolder, stem: str) -> Scores:
        image, annotation, made = self.read(predicted, stem)
        some = stem if made else next(iter(predicted.files), None)
        labels = []
        if some is not None and predicted.has_classes(predicted.kind_of(some)):
            names = predicted.labels or self._labels
            names = {k: str(k) for k in (made.classes.tolist() if isinstance(made, Instances) else ())} | names
            labels = [names.get(k, "") for k in range(1, max(names, default=0) + 1)]
        if not (image and made):
            return score_missing(annotation, labels)
        if isinstance(made, SlideMask):
            return score_slide_clicks(image, annotation, made, labels)
        return score_clicks(image, annotation, made, labels)

    @cached_property
    def _labels(self) -> dict[int, str]:
        """The clicks' own labels, numbered as BoxNet numbers classes."""
        labels = class_order(shape.label for path in self.files.values() for shape in read_clicks(path).objects)
        if all(re.fullmatch(r"class_\d{3}", label) for label in labels):
            return {int(label[-3:]): label for label in labels}
        return dict(enumerate(labels, 1))


def _class_names(true: dict[int, str], made: dict[int, str]) -> tuple[dict[int, str], dict[int, str]]:
    """What to call each side's classes. They pair by name, unless one side has only numbers or stand-ins for them."""
    spellings = {label_key(name): name for name in true.values()}
    made = {number: spellings.get(label_key(name), name) for number, name in made.items()}
    if set(true.values()).isdisjoint(made.values()):
        for unnamed, other in (made, true), (true, made):
            if other and all(re.fullmatch(r"(class|Segment)_\d+", name) for name in unnamed.values()):
                return other, other
    return true, made


def holds_clicks(path: Path) -> bool:
    """Whether ``path`` is clicks, perhaps beside their images, and not masks, perhaps beside other JSON files."""
    if (path / "masks").is_dir():
        return False
    if path.is_file() and path.suffix.lower() == ".json":  # one clicks file, or a datalist
        content = read_json(path)
        return isinstance(content, dict) and not content.keys() & set(SECTIONS)
    files = find_clicks(path).values()
    if files and (path.is_file() or not holds_images(path)):
        return True
    return any(isinstance(content := read_json(file), dict) and "objects" in content for file in files)

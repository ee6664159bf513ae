"""The two kinds of truth, masks and clicks. Each scores a folder of predictions one image at a time."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.annotations import Annotation, class_order, find_clicks, read_clicks
from boxnet.errors import BoxNetError
from boxnet.files import read_json
from boxnet.imaging import Image, Instances, MaskKind, check_grid, open_image
from boxnet.imaging.names import format_of, visible
from boxnet.scripts.evaluation.clicks import click_figures, pool_clicks, score_clicks, score_missing
from boxnet.scripts.evaluation.figures import Scores, pool
from boxnet.scripts.evaluation.folders import MaskFolder
from boxnet.scripts.evaluation.masks import mask_figures, score_masks


class _Truth:
    """What both kinds share: the images, where they were given, and the mask kinds that were used."""

    def __init__(self, images: Mapping[str, Path], spacing: Sequence[float] | None) -> None:
        self.images, self.spacing = images, spacing
        self.kinds: set[MaskKind] = set()

    def image(self, stem: str) -> Image | None:
        return open_image(self.images[stem], self.spacing) if stem in self.images else None


class MaskTruth(_Truth):
    """True masks. Predictions are read as the same kind."""

    formula = staticmethod(mask_figures)

    def __init__(
        self, folder: MaskFolder, images: Mapping[str, Path], spacing: Sequence[float] | None, tolerance: float | None
    ) -> None:
        super().__init__(images, spacing)
        self.folder, self.files, self.tolerance = folder, folder.files, tolerance
        if not self.files:
            raise BoxNetError(f"{folder.path}: holds neither masks nor clicks files")

    def read(self, predicted: MaskFolder, stem: str) -> tuple[Instances, Instances]:
        """The true objects and the predicted. A missing prediction is empty."""
        kind = self.folder.kind_of(stem)
        self.kinds.add(kind)
        grid, truth = self.folder.read(stem, kind)
        if stem not in predicted.files:
            return truth, Instances(np.zeros_like(truth.ids), np.zeros(1, int), np.zeros(1))
        other, made = predicted.read(stem, predicted.kind or kind)
        check_grid(other, grid)
        return truth, made

    def score(self, predicted: MaskFolder, stem: str) -> Scores:
        truth, made = self.read(predicted, stem)
        axes = slice(None) if len(truth.ids) > 1 else 0

        def classes() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
            sides = (truth, self.folder.labels or predicted.labels), (made, predicted.labels or self.folder.labels)
            names = [np.array([labels.get(k, str(k)) for k in one.classes.tolist()]) for one, labels in sides]
            present = [own[np.unique(one.ids[one.ids > 0])] for own, (one, _) in zip(names, sides, strict=True)]
            for label in np.union1d(*present).tolist():
                a, b = ((one.ids * (own == label)[one.ids])[axes] for own, (one, _) in zip(names, sides, strict=True))
                yield label, a, b

        kind = self.folder.kind_of(stem)
        by_class = self.folder.has_classes(kind) and (
            stem not in predicted.files or predicted.has_classes(predicted.kind or kind)
        )
        return score_masks(
            truth.ids[axes],
            made.ids[axes],
            classes=classes() if by_class else (),
            scale=None if self.unspaced else self._scales[stem],
            tolerance=self.tolerance,
        )

    def pool(self, scores: Mapping[str, Scores]) -> dict[str, Any]:
        return pool(scores, mask_figures) | {"truth": "masks", "unit": "pixels" if self.unspaced else "mm"}

    @cached_property
    def unspaced(self) -> list[str]:
        """The images with no spacing. One is enough to put all distances in pixels, so that units never mix."""
        return [stem for stem, scale in self._scales.items() if scale is None]

    @cached_property
    def _scales(self) -> dict[str, Sequence[float] | None]:
        scales: dict[str, Sequence[float] | None] = {}
        for stem, path in self.files.items():
            grid, image = open_image(path), self.image(stem)
            if image:
                check_grid(grid, image)
            spacing = open_image(path, (image and image.spacing) or self.spacing).spacing or (math.nan,)
            scale = spacing[: 2 + grid.is_volume][::-1]
            scales[stem] = scale if all(map(math.isfinite, scale)) else None
        return scales


class ClicksTruth(_Truth):
    """Clicks files."""

    formula = staticmethod(click_figures)
    pool = staticmethod(pool_clicks)

    def __init__(self, path: Path, images: Mapping[str, Path], spacing: Sequence[float] | None) -> None:
        super().__init__(images, spacing)
        self.files = find_clicks(path)

    def read(self, predicted: MaskFolder, stem: str) -> tuple[Image | None, Annotation, Instances | None]:
        """The image (or else the predicted mask, for its header), its clicks, and the predicted objects."""
        image, made = self.image(stem), None
        if stem in predicted.files:
            kind = predicted.kind_of(stem)
            self.kinds.add(kind)
            grid, made = predicted.read(stem, kind)
            if image:
                check_grid(grid, image)
            image = image or open_image(grid.path, self.spacing)
        path = self.files[stem]
        return image, read_clicks(path, image.size, image.depth) if image else read_clicks(path), made

    def score(self, predicted: MaskFolder, stem: str) -> Scores:
        image, annotation, made = self.read(predicted, stem)
        some = stem if made else next(iter(predicted.files), None)
        labels = []
        if some is not None and predicted.has_classes(predicted.kind_of(some)):
            names = predicted.labels or dict(enumerate(self._labels, 1))
            highest = max([*names, int(made.classes.max()) if made else 0])
            labels = [names.get(k, str(k)) for k in range(1, highest + 1)]
        return score_clicks(image, annotation, made, labels) if image and made else score_missing(annotation, labels)

    @cached_property
    def _labels(self) -> list[str]:
        """The clicks' own labels, in the order in which BoxNet numbers classes."""
        return class_order(shape.label for path in self.files.values() for shape in read_clicks(path).objects)


def holds_clicks(path: Path) -> bool:
    """Whether ``path`` is clicks, perhaps beside their images, and not masks, perhaps beside other JSON files."""
    if (path / "masks").is_dir():
        return False
    files = find_clicks(path).values()
    if files and (path.is_file() or not any(map(format_of, visible(path)))):
        return True
    return any(isinstance(content := read_json(file), dict) and "objects" in content for file in files)

"""The graph search as a post-processing transform."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from monai.transforms import MapTransform, Transform
from monai.utils import convert_to_numpy

from boxnet.annotations import Annotation
from boxnet.annotations.sections import with_sections
from boxnet.graphsearch import Boundary, GraphSearch, LearnedCost, Scene, paint
from boxnet.transforms.labels import like, picture_size, typical_size


class Refine(Transform):
    """Each object's boundary, from a 2D image, its clicks and a rough network's output, all as (channels, x, y).

    The output's first channel is the log-odds of object; the second, if there is one, that of core.

    >>> boundaries = Refine()(image, annotation, logits)  # doctest: +SKIP

    Args:
        search: by default, one that weighs the outline against the rough network's regions.
        typical: the median size of the set's objects, in pixels. By default, that of the image's own.
    """

    def __init__(self, *, search: GraphSearch | None = None, typical: float | None = None) -> None:
        self.search, self.typical = search or GraphSearch(cost=LearnedCost()), typical

    def __call__(  # type: ignore[override]
        self,
        image: Any,
        annotation: Annotation,
        logits: Any,
        *,
        pixel: float = 1.0,
        only: Sequence[int] | None = None,
        by_class: Mapping[str, Any] | None = None,
    ) -> list[Boundary]:
        """The boundaries of all objects, or of those at the positions ``only``. ``logits`` may be None.

        ``pixel`` is the size of a clicked pixel, if the image has been resampled since. ``by_class`` gives the
        log-odds of some labels as (x, y), which keep a solid out of its neighbours.
        """
        picture_size(image, annotation)
        annotation = with_sections(annotation)
        pixels, evidence = np.ascontiguousarray(convert_to_numpy(image).T, np.float32), None
        if logits is not None:
            odds = convert_to_numpy(logits)
            evidence = np.dstack([odds[0].T, odds[min(1, len(odds) - 1)].T]).astype(np.float32, order="C")
        classes = {label: np.ascontiguousarray(odds.T, np.float32) for label, odds in (by_class or {}).items()}
        scene = Scene(pixels, self.typical or typical_size(annotation), pixel, evidence, classes)
        return self.search(scene, annotation.objects, only)


class Refined(MapTransform):
    """Dictionary twin of ``Refine``. It adds "boundaries", and their mask of ids as "instances"."""

    def __init__(self, keys: str = "pred", *, image_key: str = "image", clicks_key: str = "clicks", **settings: Any):
        super().__init__(keys)
        self.image_key, self.clicks_key, self.transform = image_key, clicks_key, Refine(**settings)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image, annotation = data[self.image_key], with_sections(data[self.clicks_key])
        boundaries = self.transform(image, annotation, data[self.keys[0]])
        ids = paint(boundaries, annotation.instance_ids(), tuple(image.shape[1:])[::-1])
        return {**data, "boundaries": boundaries, "instances": like(image, ids.T[None])}

"""An image's refined boundaries: stored for the fine stage, and painted as its masks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from boxnet.annotations import Annotation
from boxnet.errors import BoxNetError
from boxnet.folder import read_record, write_record
from boxnet.graphsearch import Boundary, paint
from boxnet.imaging import Image, Instances

if TYPE_CHECKING:
    from boxnet.training.study import Study


def write_boundaries(study: Study, stem: str, boundaries: Sequence[Boundary]) -> None:
    """Store one boundary for each of an image's shapes."""
    records = [asdict(each) | {"rings": [ring.tolist() for ring in each.rings]} for each in boundaries]
    write_record(_path(study, stem), {"boundaries": records})


def read_boundaries(study: Study, stem: str) -> list[Boundary]:
    """What ``write_boundaries`` stored."""
    if (records := read_record(_path(study, stem)).get("boundaries")) is None:
        raise BoxNetError(f"{_path(study, stem)}: is missing; run refine.yaml again")
    return [Boundary(**record | {"rings": [np.array(ring) for ring in record["rings"]]}) for record in records]


def _path(study: Study, stem: str) -> Path:
    return study.work("refine") / "boundaries" / f"{stem}.json"


def object_tables(
    annotation: Annotation, boundaries: Sequence[Boundary], labels: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The class and the confidence of each id. An object is as doubtful as its worst part."""
    ids = annotation.instance_ids()
    classes, confidence = np.zeros(max(ids, default=0) + 1, np.int32), np.ones(max(ids, default=0) + 1)
    classes[ids] = [labels.index(shape.label) + 1 for shape in annotation.objects]
    np.minimum.at(confidence, np.array(ids, int), [boundary.confidence for boundary in boundaries])
    return classes, confidence


def paint_image(
    image: Image, annotation: Annotation, boundaries: Sequence[Boundary], labels: Sequence[str]
) -> Instances:
    """The masks of a whole 2D image or volume."""
    by_slice = defaultdict(list)
    for shape, boundary, number in zip(annotation.objects, boundaries, annotation.instance_ids(), strict=True):
        by_slice[shape.slice or 0].append((boundary, number))
    ids = np.zeros((image.depth, image.height, image.width), np.int32)
    for index, pairs in by_slice.items():
        ids[index] = paint([boundary for boundary, _ in pairs], [number for _, number in pairs], ids.shape[1:])
    return Instances(ids, *object_tables(annotation, boundaries, labels))

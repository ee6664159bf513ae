"""``boxnet evaluate``."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from boxnet.datasets.split import named_patient
from boxnet.errors import BoxNetError
from boxnet.imaging import MaskKind, find_images
from boxnet.imaging.notices import some
from boxnet.progress import track
from boxnet.scripts.evaluation.figures import Scores, by_patient, compare_pairs, patient_scores
from boxnet.scripts.evaluation.folders import MaskFolder
from boxnet.scripts.evaluation.truth import ClicksTruth, MaskTruth, holds_clicks


def evaluate(
    predicted: Path,
    truth: Path,
    *,
    mask_kind: MaskKind | None = None,
    spacing: Sequence[float] | None = None,
    compare: Path | None = None,
    images: Path | None = None,
    out: Path | None = None,
    tolerance: float | None = None,
    split: bool = False,
    patient: str | None = None,
) -> dict[str, Any]:
    """Score predictions against true masks or against clicks. docs/evaluation.md describes the result.

    Args:
        predicted: a folder of masks, or the output of ``predict``, ``label`` or ``fit``.
        truth: the same, or a folder of clicks files.
        mask_kind: whether masks hold ids or classes. By default, this follows from the true masks.
        spacing: the size of a pixel in millimetres, where files lack it.
        compare: a second set of predictions, for a paired comparison.
        images: the images, for their spacing and for the report's pictures.
        out: a folder for ``evaluation.json``, two CSV tables and ``report.html``.
        tolerance: of surface Dice, in the result's unit. By default, one pixel.
        split: whether a true mask with a lone id is split into connected objects even among masks with several ids.
        patient: a regular expression that finds the patient in a stem. Intervals then resample whole patients.

    >>> evaluate(Path("predicted"), Path("test/masks"))["object_dice"]  # doctest: +SKIP
    """
    if mask_kind not in (None, "ids", "classes"):
        raise BoxNetError(f"a mask's kind is ids or classes, not {mask_kind!r}")
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise BoxNetError(f"a tolerance is a length of 0 or more, not {tolerance}")
    if out is not None and Path(out).is_file():
        raise BoxNetError(f"{out}: is a file, not a folder")
    if out is not None:
        from boxnet.scripts.evaluation.output import check_output

        check_output(Path(out), Path(predicted), Path(truth))
    pictures = find_images(images) if images else {}
    first = MaskFolder(Path(predicted), mask_kind, images=pictures)
    reference: MaskTruth | ClicksTruth
    if holds_clicks(Path(truth)):
        reference = ClicksTruth(Path(truth), pictures, spacing, first.files)
    else:
        masks = MaskFolder(Path(truth), mask_kind, split=split, images=pictures or first.files)
        reference = MaskTruth(masks, pictures, spacing, tolerance)
    second = MaskFolder(Path(compare), mask_kind, images=pictures) if compare else None
    predictions = [first, second] if second else [first]
    for folder in predictions:
        folder.name_after(reference.files)
    if isinstance(reference, MaskTruth):
        reference.measure(first)

    patients = _patients(reference.files, patient)
    scores = _score(reference, first)
    result = by_patient(reference.pool, scores, patients) | {"missing": _missing(reference, first)}
    if second:
        sides = (patient_scores(side, patients) for side in (scores, _score(reference, second)))
        tallies = [[own.tally for own in side.values()] for side in sides]
        figures = compare_pairs(tallies[0], tallies[1], reference.formula)
        result["comparison"] = {"other": str(compare), "missing": _missing(reference, second), "figures": figures}
    result["mask_kind"] = " and ".join(sorted(reference.kinds)) or mask_kind or "ids"
    result["notes"] = list(_notes(reference, predictions))
    if result.get("clicks_score", 0) is None:
        result["notes"].append("There is nothing to score: no object was clicked by a person, and none was predicted.")
    print(f"Masks were read as {result['mask_kind']}.", *result["notes"], sep="\n", file=sys.stderr)
    if out is not None:
        from boxnet.scripts.evaluation.output import write_results

        given = {"predicted": predicted, "truth": truth, "compare": compare, "images": images, "spacing": spacing}
        write_results(
            Path(out), result, reference, first, given | {"tolerance": tolerance, "split": split, "patient": patient}
        )
    return result


def _patients(files: Mapping[str, Path], pattern: str | None) -> list[list[str]]:
    """The stems of each patient; none without a pattern."""
    stems = defaultdict(list)
    if pattern:
        for stem, path in files.items():
            stems[named_patient(stem, path, pattern)].append(stem)
    return list(stems.values())


def _score(truth: MaskTruth | ClicksTruth, predicted: MaskFolder) -> dict[str, Scores]:
    return {stem: truth.score(predicted, stem) for stem in track(truth.files, "Evaluating")}


def _missing(truth: MaskTruth | ClicksTruth, predicted: MaskFolder) -> list[str]:
    return [stem for stem in truth.files if stem not in predicted.files]


def _notes(truth: MaskTruth | ClicksTruth, predictions: list[MaskFolder]) -> Iterator[str]:
    for folder in predictions:
        if missing := _missing(truth, folder):
            yield f"{folder.path} has no prediction for {some(missing)}, whose objects count as missed."
        if extra := [stem for stem in folder.files if stem not in truth.files]:
            yield f"Not scored, for want of truth: {some(extra)} in {folder.path}."
    if isinstance(truth, MaskTruth):
        if 0 < len(truth.unspaced) < len(truth.files):
            yield f"Distances are in pixels, since no spacing is known for {some(truth.unspaced)}."
        if tiled := [stem for stem in truth.files if truth.is_tiled(predictions[0], stem)]:
            yield f"Distances are not measured, since the masks of {some(tiled)} are scored in tiles."
        if unsplit := sorted(truth.folder.unsplit):
            yield f"The true pieces in {some(unsplit)} share one id, so count as one object; --split parts them."

"""Choosing the images that are kept out of training, to measure on."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath

from boxnet.datasets.cases import Case
from boxnet.errors import BoxNetError
from boxnet.files import read_text
from boxnet.folder import digest
from boxnet.imaging import stem

ENOUGH_IMAGES = 20


def held_out(cases: Sequence[Case], holdout: str = "auto", patient: str | None = None) -> set[str]:
    """The stems to measure on.

    Args:
        holdout: "auto" for a tenth of 20 or more images, "none", or a text file with an image's name on each line.
        patient: a regular expression that finds the patient in a stem. A patient's images stay together.
    """
    if holdout == "none":
        return set()
    patients: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        patients[_patient(case, patient)].append(case)
    if holdout != "auto":
        listed = _listed(Path(holdout), cases)
        held = {case.stem for group in patients.values() if any(c.stem in listed for c in group) for case in group}
        if _showing(case for case in cases if case.stem not in held).keys() != _showing(cases).keys():
            raise BoxNetError(f"{holdout}: leaves a class with no object to train on")
        return held
    held, left = set(), _showing(cases)
    for name in sorted(patients, key=digest):  # an order that neither the seed nor further images change
        if len(cases) < ENOUGH_IMAGES or len(held) >= len(cases) // 10:
            break
        rest = left - _showing(patients[name])
        if len(rest) == len(left) and 2 * (len(held) + len(patients[name])) <= len(cases):
            held.update(case.stem for case in patients[name])
            left = rest
    return held


def _showing(cases: Iterable[Case]) -> Counter[str]:
    """How many images show each class."""
    return Counter(label for case in cases for label in {shape.label for shape in case.annotation.objects})


def _patient(case: Case, pattern: str | None) -> str:
    if pattern is None:
        return case.stem
    try:
        found = re.search(pattern, case.stem)
    except re.error as error:
        raise BoxNetError(f"patient pattern {pattern!r}: {error}") from None
    if not found:
        raise BoxNetError(f"{case.path}: the patient pattern {pattern!r} finds nothing in its name")
    return found[1] if found.groups() else found[0]


def _listed(path: Path, cases: Sequence[Case]) -> set[str]:
    if not path.is_file():
        raise BoxNetError(f"{path}: no such file; holdout is auto, none or a list of names")
    lines = filter(None, map(str.strip, read_text(path).splitlines()))
    known = {case.stem for case in cases}
    stems = {line if line in known else stem(Path(PureWindowsPath(line).name)) for line in lines}
    if not stems:
        raise BoxNetError(f"{path}: lists no images; to hold none out, give --holdout none")
    if unknown := sorted(stems - known):
        raise BoxNetError(f"{path}: {unknown[0]!r} is not an annotated image")
    return stems

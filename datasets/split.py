"""Choosing the images that are kept out of training, to measure on."""

import hashlib
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath

from scipy.cluster.hierarchy import DisjointSet

from boxnet.datasets.cases import Case, file_digest, has_background
from boxnet.errors import BoxNetError
from boxnet.files import read_text
from boxnet.folder import digest
from boxnet.imaging import stem
from boxnet.imaging.names import dicom_files_in, format_of
from boxnet.parallel import in_threads

ENOUGH_IMAGES = 20
_BACKGROUND = ""  # which no label can be
_PATIENT = re.compile(r"(?i).*?(?<![a-z])(patient|pat|subject|subj|sub|case)[-_ ]?\d+")


def held_out(cases: Sequence[Case], holdout: str = "auto", patient: str | None = None) -> set[str]:
    """The stems to measure on. Copies of one image, and the images of one patient, stay together.

    Args:
        holdout: "auto" for a tenth of 20 or more images, "none", or a text file with an image's name on each line.
        patient: a regular expression that finds the patient in a stem. By default, a DICOM header or a name such as
            "patient012_ed" tells.
    """
    if holdout == "none" or (holdout == "auto" and len(cases) < ENOUGH_IMAGES and patient is None):
        return set()
    groups = _groups(cases, patient)
    if holdout != "auto":
        listed = _listed(Path(holdout), cases)
        held = {case.stem for group in groups if any(c.stem in listed for c in group) for case in group}
        if lost := _lessons(cases).keys() - _lessons(case for case in cases if case.stem not in held).keys():
            what = "no image that is marked complete" if lost == {_BACKGROUND} else "a class with no object"
            raise BoxNetError(f"{holdout}: leaves {what} to train on; copies and a patient's images go together")
        return held
    held, left = set(), _lessons(cases)
    for group in groups:
        if len(cases) < ENOUGH_IMAGES or len(held) >= len(cases) // 10:
            break
        rest = left - _lessons(group)
        is_spare = len(rest) == len(left) and 2 * (len(held) + len(group)) <= len(cases)
        if is_spare and not _is_model_labelled(group):
            held.update(case.stem for case in group)
            left = rest
    return held


def _lessons(cases: Iterable[Case]) -> Counter[str]:
    """How many images show each class, and how many show background."""
    lessons = Counter[str]()
    for case in cases:
        lessons.update({shape.label for shape in case.annotation.objects})
        lessons[_BACKGROUND] += has_background([case])
    return +lessons


def _is_model_labelled(cases: Sequence[Case]) -> bool:
    """Whether all their objects are accepted predictions, against which nothing is scored."""
    return {shape.source for case in cases for shape in case.annotation.objects} == {"model"}


def _groups(cases: Sequence[Case], pattern: str | None) -> list[list[Case]]:
    """The images that belong together, in an order that neither the seed nor further images change."""
    names = [_patient(case, pattern) for case in cases]
    together = DisjointSet(range(len(cases)))
    for keys in (names, list(in_threads(_pixel_digest, cases))):
        first: dict[str, int] = {}
        for number, key in enumerate(keys):
            together.merge(first.setdefault(key, number), number)
    ordered = sorted(together.subsets(), key=lambda numbers: digest(min(names[n] for n in numbers)))
    return [[cases[n] for n in sorted(numbers)] for numbers in ordered]


def _pixel_digest(case: Case) -> str:
    """The same for copies of an image, whatever their names and headers."""
    image = case.open()
    return file_digest(case.path) if image.is_slide else hashlib.sha256(image.read().data).hexdigest()


def _patient(case: Case, pattern: str | None) -> str:
    if pattern is None:
        return _dicom_patient(case.path) or (found[0].casefold() if (found := _PATIENT.match(case.stem)) else case.stem)
    try:
        found = re.search(pattern, case.stem)
    except re.error as error:
        raise BoxNetError(f"patient pattern {pattern!r}: {error}") from None
    if not found:
        raise BoxNetError(f"{case.path}: the patient pattern {pattern!r} finds nothing in its name")
    return found[1] if found.groups() else found[0]


def _dicom_patient(path: Path) -> str | None:
    """A digest of the patient's id, if this is DICOM that states one."""
    if not (files := dicom_files_in(path) if path.is_dir() else [path] * (format_of(path) == "dicom")):
        return None
    import pydicom

    with warnings.catch_warnings(action="ignore"):  # they would quote the header
        patient = pydicom.dcmread(files[0], force=True, specific_tags=["PatientID"]).get("PatientID")
    return digest(str(patient)) if patient else None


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

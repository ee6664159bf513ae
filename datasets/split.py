"""Choosing the images that are kept out of training, to measure on."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from pathlib import Path, PureWindowsPath
from weakref import WeakKeyDictionary

from scipy.cluster.hierarchy import DisjointSet

from boxnet.datasets.cases import Case, file_digest, has_background
from boxnet.errors import BoxNetError
from boxnet.files import read_text
from boxnet.folder import digest
from boxnet.imaging import stem
from boxnet.parallel import in_threads

ENOUGH_IMAGES = 20
_BACKGROUND = ""  # which no label can be
_FOLD = re.compile(r"\d{1,6}/\d{1,6}")
_DIGESTS = WeakKeyDictionary[Case, str]()
_PATIENT = re.compile(r"(?i).*?(?<![a-z])(patient|pat|subject|subj|sub|case)[-_ ]?\d+")


def held_out(
    cases: Sequence[Case],
    holdout: str = "auto",
    patient: str | None = None,
    *,
    held: Set[str] = frozenset(),
    trained: Set[str] = frozenset(),
) -> set[str]:
    """The stems to measure on. Copies of one image, the frames of one file and a patient's images stay together.

    Args:
        holdout: "auto" for a tenth of 20 or more images, "none", a fold such as "2/5", or a text file with an image's
            name on each line.
        patient: a regular expression that finds the patient in a stem. By default, a DICOM header or a name such as
            "patient012_ed" tells.
        held: the stems that an earlier model held out. They stay so, unless ``holdout`` is "none".
        trained: those that it learnt from, which are never held out.
    """
    if holdout == "none" or (holdout == "auto" and len(cases) < ENOUGH_IMAGES and patient is None and not held):
        return set()
    groups = [group for group in _groups(cases, patient) if trained.isdisjoint(_stems(group))]
    chosen = _whole_groups(groups, held)
    if holdout == "auto":
        return _topped_up(cases, groups, chosen)
    listed = _fold(cases, groups, holdout) if _FOLD.fullmatch(holdout) else _listed(Path(holdout), cases)
    chosen |= _whole_groups(groups, listed)
    if seen := sorted(listed - chosen):
        raise BoxNetError(f"{holdout}: the earlier model learnt from {seen[0]!r}, its copy or its patient")
    _check_rest(cases, chosen, holdout)
    return chosen


def patients(cases: Sequence[Case], patient: str | None = None) -> list[list[str]]:
    """The stems that ``held_out`` keeps together."""
    return [[case.stem for case in group] for group in _groups(cases, patient)]


def named_patient(name: str, path: Path, pattern: str) -> str:
    """What a regular expression, or its first group, finds in the stem of ``path``."""
    try:
        found = re.search(pattern, name)
    except re.error as error:
        raise BoxNetError(f"patient pattern {pattern!r}: {error}") from None
    if not found:
        raise BoxNetError(f"{path}: the patient pattern {pattern!r} finds nothing in its name")
    return found[1] if found.groups() else found[0]


def pixel_digest(case: Case) -> str:
    """The same for copies of an image, whatever their names and headers."""
    if case not in _DIGESTS:
        image = case.open()
        _DIGESTS[case] = file_digest(case.path) if image.is_slide else hashlib.sha256(image.read().data).hexdigest()
    return _DIGESTS[case]


def _stems(cases: Iterable[Case]) -> set[str]:
    return {case.stem for case in cases}


def _whole_groups(groups: Iterable[list[Case]], stems: Set[str]) -> set[str]:
    return {case.stem for group in groups if not stems.isdisjoint(_stems(group)) for case in group}


def _topped_up(cases: Sequence[Case], groups: Iterable[list[Case]], held: set[str]) -> set[str]:
    """``held``, and further groups that training can spare, up to a tenth of the images."""
    left = _lessons(case for case in cases if case.stem not in held)
    for group in groups:
        if len(cases) < ENOUGH_IMAGES or len(held) >= len(cases) // 10:
            break
        rest = left - _lessons(group)
        is_spare = len(rest) == len(left) and 2 * (len(held) + len(group)) <= len(cases)
        if is_spare and group[0].stem not in held and not _is_model_labelled(group):
            held, left = held | _stems(group), rest
    return held


def _fold(cases: Sequence[Case], groups: Sequence[list[Case]], name: str) -> set[str]:
    """One of several folds of like size. All are checked, so that the last does not fail after the others have run.

    Groups with a rare class are dealt first, so that no fold gets all of them.
    """
    number, count = map(int, name.split("/"))
    if not 1 <= number <= count or count < 2:
        raise BoxNetError(f"holdout {name}: a fold is given as 2/5, for the second of five")
    if count > len(groups):
        raise BoxNetError(f"{count} folds need as many patients, but the images are of {len(groups)}")
    shown, folds = _lessons(cases), [list[Case]() for _ in range(count)]
    rarest = [min(_lessons(group), key=lambda lesson: (shown[lesson], lesson), default="") for group in groups]
    dealt = [Counter[str]() for _ in folds]
    for group, lesson in sorted(zip(groups, rarest, strict=True), key=lambda pair: (shown[pair[1]], -len(pair[0]))):
        emptiest = min(range(count), key=lambda n: (dealt[n][lesson], len(folds[n])))
        folds[emptiest] += group
        dealt[emptiest] += _lessons(group) or Counter([lesson])
    for position, fold in enumerate(folds, 1):
        _check_rest(cases, _stems(fold), f"fold {position} of {count}")
    return _stems(folds[number - 1])


def _check_rest(cases: Sequence[Case], held: Set[str], name: str) -> None:
    if lost := _lessons(cases).keys() - _lessons(case for case in cases if case.stem not in held).keys():
        what = "no image that is marked complete" if lost == {_BACKGROUND} else "a class with no object"
        raise BoxNetError(f"{name}: leaves {what} to train on; copies and a patient's images go together")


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
    for keys in (names, [case.origin or case.stem for case in cases], list(in_threads(pixel_digest, cases))):
        first: dict[str, int] = {}
        for number, key in enumerate(keys):
            together.merge(first.setdefault(key, number), number)
    ordered = sorted(together.subsets(), key=lambda numbers: digest(min(names[n] for n in numbers)))
    return [[cases[n] for n in sorted(numbers)] for numbers in ordered]


def _patient(case: Case, pattern: str | None) -> str:
    if pattern is None:
        return found[0].casefold() if (found := _PATIENT.match(case.stem)) else case.stem
    return named_patient(case.stem, case.path, pattern)


def _listed(path: Path, cases: Sequence[Case]) -> set[str]:
    if not path.is_file():
        raise BoxNetError(f"{path}: no such file; holdout is auto, none, a fold or a list of names")
    lines = filter(None, map(str.strip, read_text(path).splitlines()))
    known = {case.stem for case in cases}
    stems = {line if line in known else stem(Path(PureWindowsPath(line).name)) for line in lines}
    if not stems:
        raise BoxNetError(f"{path}: lists no images; to hold none out, give --holdout none")
    if unknown := sorted(stems - known):
        raise BoxNetError(f"{path}: {unknown[0]!r} is not an annotated image")
    return stems

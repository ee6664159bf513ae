"""Sorting DICOM files into images: by series, by plane and by time."""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.folder import digest
from boxnet.imaging.dicom_header import Header, read_header
from boxnet.imaging.dicom_slices import SAME_PLACE, TOLERANCE, time_frames
from boxnet.imaging.names import stem
from boxnet.imaging.parts import ImagePath, Part

type Stack = list[Header]


@dataclass
class Sorted:
    """The DICOM files of one folder.

    Attributes:
        stacks: parallel slices of one series, perhaps at several times, in order along their normal.
        singles: the other images.
        others: the files that hold no image, such as reports, plans and segmentations.
    """

    stacks: list[Stack] = field(default_factory=list)
    singles: list[Header] = field(default_factory=list)
    damaged: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)


def sort_files(files: Iterable[Path]) -> Sorted:
    """What each file is."""
    found, headers = Sorted(), []
    for file in files:
        try:
            if header := read_header(file):
                headers.append(header)
            else:
                found.others.append(file)
        except BoxNetError:
            found.damaged.append(file)
    found.stacks = stacks(headers)
    stacked = {header for stack in found.stacks for header in stack}
    found.singles = [header for header in headers if header not in stacked]
    return found


def stacks(headers: Iterable[Header]) -> list[Stack]:
    """Each run of parallel slices of one series, in order along its normal. One slice at several times is a run."""
    planes: dict[object, list[np.ndarray]] = defaultdict(list)
    runs: dict[object, Stack] = defaultdict(list)
    for header in headers:
        if header.frames == 1 and header.directions is not None and header.positions is not None:
            kind = header.patient, header.series, header.layout
            seen = planes[kind]
            plane = next((n for n, other in enumerate(seen) if abs(other - header.directions).max() < 1e-2), len(seen))
            if plane == len(seen):
                seen.append(header.directions)
            runs[kind, plane].append(header)
    found = []
    for run in runs.values():
        heights = _heights(run)
        if np.ptp(heights) > SAME_PLACE or len({header.times[0].stated for header in run}) > 1:
            found.append([run[index] for index in np.argsort(heights, kind="stable")])
    return found


def is_plain_series(headers: Sequence[Header]) -> bool:
    """Whether files that state no position are the slices of one series, which only their numbers put in order."""
    kinds = {(header.series, header.layout) for header in headers}
    return len(kinds) == 1 and all(header.frames == 1 and header.positions is None for header in headers)


def stack_frames(stack: Stack) -> list[Stack]:
    """The slices at each time. A stack that lacks some is left whole, and refused when it is opened."""
    frames = time_frames(_heights(stack), [header.times[0] for header in stack])
    return [[stack[index] for index in frame] for frame in frames]


def stack_paths(folder: Path, name: str, found: Sequence[Stack]) -> list[ImagePath]:
    """An image for each time of each stack. Several in a folder are told apart by their series' numbers."""
    counts = Counter(stack[0].series_number for stack in found)
    paths = []
    for stack in found:
        first = stack[0]
        scene = first.series_number if len(found) > 1 else None
        suffix = f"-{_mark(first)}" if counts[first.series_number] > 1 else ""
        frames = stack_frames(stack)
        for number, headers in enumerate(frames):
            part = Part(scene, number if len(frames) > 1 else None)
            stem = name + Part(scene).ending + suffix + Part(frame=part.frame).ending
            paths.append(ImagePath(folder, stem, part, [header.path for header in headers]))
    return paths


def joined(images: Sequence[Path], top: Path) -> list[Path]:
    """``images``, in which the parts of a series that lies in several folders below ``top`` are one."""
    pieces: dict[object, list[ImagePath]] = defaultdict(list)
    for path in images:
        if isinstance(path, ImagePath) and path.files and path.part.frame is None:
            first = sort_files(path.files[:1]).singles
            pieces[(first[0].patient, first[0].series) if first and first[0].series else path].append(path)
    whole: dict[Path, Path] = {}
    for paths in (paths for paths in pieces.values() if len(paths) > 1):
        found = sort_files(file for path in paths for file in path.files)
        if len(found.stacks) == 1 and not found.singles and _is_even(stack := found.stacks[0]):
            folder = Path(os.path.commonpath(paths) or ".")
            name = posixpath.commonpath([path.image_stem for path in paths]) or stem(top)
            part, files = Part(stack[0].series_number), [*(header.path for header in stack), *found.damaged]
            whole |= dict.fromkeys(paths, ImagePath(folder, f"{name}{part.ending}-{_mark(stack[0])}", part, files))
    return list(dict.fromkeys(whole.get(path, path) for path in images))


def _is_even(stack: Stack) -> bool:
    gaps = np.diff(_heights(stack))
    return bool(gaps.min() > (1 - TOLERANCE) * gaps.max() > 0)


def _mark(header: Header) -> str:
    """Tells series of one number apart, and stays the same when other files come and go."""
    assert header.directions is not None
    return digest(header.patient, header.series, header.layout, (header.directions.round(1) + 0).tolist())[:6]


def _heights(stack: Stack) -> np.ndarray:
    """Of each slice, along the first one's normal."""
    assert stack[0].directions is not None
    positions = np.concatenate([header.positions for header in stack if header.positions is not None])
    return positions @ np.cross(*stack[0].directions)

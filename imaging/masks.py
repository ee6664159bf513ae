"""Reading masks as the tools that made them mean them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.imaging import mask_conventions as conventions
from boxnet.imaging.image import Image
from boxnet.imaging.instances import Instances
from boxnet.imaging.mask_conventions import WHITES, Legend, MaskKind, pieces
from boxnet.imaging.mask_values import mask_numbers
from boxnet.imaging.names import format_of
from boxnet.imaging.notices import say_once
from boxnet.imaging.parts import image_path, top_folder
from boxnet.imaging.placement import Placement, shape_of
from boxnet.imaging.reader import open_header

_MAX_KEPT_ID = 2**22  # tables are indexed by id, so larger ids are renumbered
_SAMPLE = 12  # masks from which the conventions of a set are inferred
_MANY = 8  # like objects in a volume, which are more than its classes usually are
_TOO_MANY = 250  # like objects for classes


@dataclass(frozen=True, eq=False)
class Mask:
    """A mask file: its (slices, rows, columns) ``values`` are object ids or class indices, as ``kind`` says.

    Attributes:
        image: the file's header.
        void: the pixels that are neither object nor background, if there are any. Their value is 0.
        labels: the names of classes 1, 2 and so on, for DICOM or where the files' own numbers could not be kept.
        stored_ids: how many ids the file holds, up to 2. White and colours are not ids as such.
    """

    values: np.ndarray
    kind: MaskKind
    image: Image
    void: np.ndarray | None = None
    labels: tuple[str, ...] = ()
    stored_ids: int = 0

    def instances(self) -> Instances:
        """The objects: each id, in class 1, or each connected piece of a class."""
        if self.kind == "ids":
            ids = self.values
            classes = np.ones(int(ids.max()) + 1, np.int32)
        else:
            ids = pieces(self.values)
            classes = np.zeros(int(ids.max()) + 1, np.int32)
            classes[ids] = self.values
        classes[0] = 0
        return Instances(ids, classes, np.ones(len(classes), np.float32))


def read_mask(path: Path, kind: MaskKind | None = None, *, on: Image | None = None) -> Mask:
    """Read one mask, on the grid of the image ``on`` if given. For several that belong together, use ``MaskSet``."""
    return MaskSet([path], kind).read(image_path(path), on=on)


class MaskSet:
    """Masks from one source. What one file cannot show, such as whether it holds ids, is decided once for all.

    Args:
        paths: the mask files.
        kind: what they hold. By default, 2D masks hold ids, and volumes classes unless they are stacks of like objects.
    """

    def __init__(self, paths: Iterable[Path], kind: MaskKind | None = None) -> None:
        if kind not in (None, "ids", "classes"):
            raise BoxNetError(f"a mask's kind is ids or classes, not {kind!r}")
        self.paths, self.kind = sorted(map(image_path, paths)), kind
        self._folder = top_folder(self.paths[0]) if self.paths else Path()
        self._legend = cache(Legend.of)

    def kind_of(self, image: Image, on: Image | None = None) -> MaskKind:
        """What a mask holds, given its header and that of its image."""
        if kind := self.kind or self._legend(top_folder(image.path)).kind:
            return kind
        if image.is_dicom_mask or (image.channels > 1 and not image.is_colour):  # a class a channel, or a layer
            return "classes"
        if not (on or image).is_volume and shape_of(image) != (1, 1, 1):
            return "ids"
        if image.segments or self._legend(top_folder(image.path)).labels:
            return "classes"
        if self._kind_of_volumes is None:
            raise BoxNetError(
                f"{self._folder}: in its volumes each value is one object, and they are alike, so they may be ids or "
                "classes; give --mask-kind ids or --mask-kind classes"
            )
        return self._kind_of_volumes

    @property
    def class_names(self) -> dict[int, str]:
        """What the segments, a ``labels.json`` or a ``dataset.json`` call each class number."""
        return self.segment_names or self._legend(self._folder).names

    @property
    def are_named_classes(self) -> bool:
        """Whether the files name several classes, and do not say that they hold ids."""
        return len(self.class_names) > 1 and self._legend(self._folder).kind != "ids"

    @cached_property
    def segment_names(self) -> dict[int, str]:
        """The class number of each segment in Slicer's or DICOM files: its own if all agree, or else by the alphabet.

        A ``labels.json`` that names DICOM segments chooses and numbers them.
        """
        if self._is_dicom:
            listed, known = self._legend(self._folder).labels, {name.casefold() for name, _ in self._segments}
            if any(name.casefold() in known for name in listed.values()):
                return listed
        if self._renumbered:
            names = {name.casefold(): name for name, _ in sorted(self._segments, reverse=True)}
            return {number: names[key] for number, key in enumerate(sorted(names), 1)}
        return {value: name for name, value in sorted(self._segments, reverse=True)}

    def read(self, path: Path, kind: MaskKind | None = None, *, on: Image | None = None) -> Mask:
        """One mask, as ``kind`` and on the grid of the image ``on``, where those are given.

        A mask of ids with only one value besides 0 is split into connected objects. As classes, 0/255 means 0/1.
        """
        image = open_header(path)
        placement = Placement.between(image, on) if on else Placement()
        kind = kind or self.kind_of(image, on)
        names = self.segment_names if image.segments and kind == "classes" else {}
        numbers = {name.casefold(): number for number, name in names.items()}
        values = mask_numbers(image, as_classes=kind == "classes", segments=numbers)
        void = None
        if not (image.segments or image.is_dicom_mask):
            values, void = self._without_void(self._on_zero(values, path), path, kind)
        if on:
            marked, values = np.count_nonzero(values), placement.apply(values, shape_of(on))
            void = None if void is None else placement.apply(void, shape_of(on))
            if np.count_nonzero(values) < marked:
                say_once(self._folder, "what masks mark beyond the edge of their image is left out")

        highest = int(values.max())
        two_valued = np.count_nonzero(values) == np.count_nonzero(values == highest)
        is_picture = not highest or image.is_lossy or (two_valued and (highest in WHITES or image.is_colour))
        if kind == "ids" and two_valued:
            values = pieces(values)
        elif two_valued and highest in WHITES and highest not in self._legend(top_folder(path)).labels:
            values = values > 0
        elif kind == "classes" and highest >= 2**16:
            raise BoxNetError(f"{path}: {highest} is too large for a class; if these are ids, give --mask-kind ids")
        elif highest > _MAX_KEPT_ID:
            values = np.searchsorted(np.union1d(values, np.zeros(1, values.dtype)), values)
        is_named = names and (self._renumbered or image.is_dicom_mask)
        labels = tuple(names.get(number, "") for number in range(1, max(names) + 1)) if is_named else ()
        stored_ids = 0 if is_picture else 1 if two_valued else 2
        return Mask(np.ascontiguousarray(values, np.int32), kind, image, void, labels, stored_ids)

    def _on_zero(self, values: np.ndarray, path: Path) -> np.ndarray:
        """``values`` with 0 for the background."""
        background = self._legend(top_folder(path)).background
        if background is None and conventions.may_be_background(values, int(values.max())):
            found = (value for value in self._backgrounds if conventions.may_be_background(values, value))
            if background := next(found, None):
                say_once(
                    self._folder,
                    f"{background} surrounds the objects, so it is read as the background; "
                    'if it is not, put a labels.json there with {"0": "background"}',
                )
        if not background:
            return values
        return np.where(values == background, 0, np.where(values == 0, np.int64(background), values))

    def _without_void(self, values: np.ndarray, path: Path, kind: MaskKind) -> tuple[np.ndarray, np.ndarray | None]:
        """``values`` with 0 where they are unknown, and those pixels."""
        legend, white = self._legend(top_folder(path)), int(values.max())
        marks = list(legend.void)
        if white in WHITES and white not in legend.named and not legend.is_own:
            is_alone = np.count_nonzero(values) == np.count_nonzero(values == white)
            if self._has_void if is_alone else conventions.void_value(values, as_classes=kind == "classes"):
                marks.append(white)
                say_once(
                    self._folder,
                    f"{white} beside small numbers is read as void, neither object nor background; "
                    f'if it is not, put a labels.json there with {{"{white}": "object"}}',
                )
        if marks and (void := np.isin(values, marks)).any():
            return np.where(void, 0, values), void
        return values, None

    def _sample(self) -> Iterator[tuple[Image, np.ndarray]]:
        """Masks from all over the set. One that is damaged is named when its own turn comes."""
        for path in self.paths[:: -(-len(self.paths) // _SAMPLE)]:
            with suppress(BoxNetError):
                image = open_header(path)
                yield image, mask_numbers(image)

    @cached_property
    def _backgrounds(self) -> list[int]:
        """The values that stand in for 0 in this set, commonest first."""
        votes = Counter(conventions.surrounding_value(values) for _, values in self._sample())
        zero, neither = votes.pop(0, 0), votes.pop(None, 0)
        if zero and zero == votes.total():
            raise BoxNetError(
                f"{self._folder}: the background is 0 in some masks and seems to be {votes.most_common(1)[0][0]} in "
                'as many; put a labels.json there that names it, as in {"0": "background"}'
            )
        is_usual = votes.total() > zero and 3 * votes.total() >= neither
        return [value for value, _ in votes.most_common() if value and is_usual]

    @cached_property
    def _has_void(self) -> bool:
        """Whether most masks have void pixels, so that one of only 0 and white has no object."""
        found = [conventions.void_value(values, as_classes=False) for _, values in self._sample() if values.any()]
        return 2 * sum(map(bool, found)) > len(found)

    @cached_property
    def _kind_of_volumes(self) -> MaskKind | None:
        """None if in doubt. Ids are each one piece and of a size. So are vertebrae, but they are not saved as TIFF."""
        counts, is_tiff = set(), False
        for image, values in self._sample():
            is_tiff = format_of(image.path) == "tiff"
            least, spread = (2, 10) if is_tiff else (_MANY, 3)  # dividing nuclei differ much in size
            count = conventions.like_objects(values, least, spread) if image.is_volume else 0
            if count > _TOO_MANY or (is_tiff and count >= _MANY):
                return "ids"
            if count >= _MANY or (count and not conventions.touch(values)):
                counts.add(count)
        if is_tiff and len(counts) > 1 and max(counts) > 3:
            return "ids"
        return None if counts else "classes"

    @cached_property
    def _segments(self) -> set[tuple[str, int]]:
        """Each name and value that a segment has in any file."""
        found: set[tuple[str, int]] = set()
        for path in self.paths:
            with suppress(BoxNetError):
                if format_of(path) == "nrrd" or self._is_dicom:
                    found |= {(name, value) for name, _, value in open_header(path).segments}
        return found

    @cached_property
    def _is_dicom(self) -> bool:
        """Whether the masks are DICOM SEG or RTSTRUCT."""
        if not self.paths or not self.paths[0].is_file() or format_of(self.paths[0]) != "dicom":
            return False
        from boxnet.imaging.dicom_labels import read_labels

        return bool(read_labels(self.paths[0]))

    @cached_property
    def _renumbered(self) -> bool:
        """Whether a name has several values, or a value several names."""
        pairs = {(name.casefold(), value) for name, value in self._segments}
        return any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True))

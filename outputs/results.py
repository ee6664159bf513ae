"""What ``label``, ``fit`` and ``predict`` write for each image, and how they know that it is done."""

import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from boxnet.annotations.formats.outline import Outline, outlines
from boxnet.errors import BoxNetError, describe_failure, is_disk_full
from boxnet.files import read_json, write_json
from boxnet.folder import digest
from boxnet.imaging import Image, Instances, write_mask
from boxnet.imaging.writer import mask_path
from boxnet.ledger import Ledger, relative, set_aside, staging, tell_kept
from boxnet.outputs.corrections import corrected, is_readable, read_correction
from boxnet.outputs.exporting import EXPORTS, check_format, export_outlines, export_path, finish_export
from boxnet.outputs.tables import object_rows, write_objects
from boxnet.progress import say

_LONGEST_STEM = 250  # bytes that leave room for ".json" in a file's name


class Results:
    """``masks/``, ``classes/``, ``objects.csv``, ``labels.json`` and any exports, in one folder.

    Each image has a receipt: a ``Ledger`` of its files that also says what they were made from, and holds its rows of
    ``objects.csv``. A file of an image that a person has changed stays where it is.
    """

    def __init__(self, folder: Path, labels: Sequence[str], exports: str | Sequence[str] = ()) -> None:
        self.folder, self.labels = folder, labels
        self.exports = [exports] if isinstance(exports, str) else list(exports)
        for format in self.exports:
            check_format(format)

    def stems(self) -> list[str]:
        """Of the images that have a receipt."""
        paths = (self.folder / ".receipts").glob("[!.]*.json")
        return sorted(self.receipt(path.stem).get("stem", path.stem) for path in paths)

    def receipt(self, stem: str) -> dict[str, Any]:
        """An image's "files", what they were "made_from", and any notes. Empty if it is not done."""
        return self._ledger(stem).head()

    def rows(self, stem: str) -> Iterator[dict[str, Any]]:
        """An image's rows of objects.csv. They follow the receipt a line each, since a slide may have millions."""
        return self._ledger(stem).rows()

    def has(self, stem: str, made_from: Mapping[str, str]) -> bool:
        """Whether all of an image's files are there, sound and up to date."""
        ledger = self._ledger(stem)
        exported = {self._export_name(format, stem) for format in self.exports} <= ledger.files().keys()
        return ledger.head().get("made_from") == made_from and exported and ledger.is_intact()

    def source(self, stem: str) -> Path | None:
        """Where an image was when its files were made, if its receipt says."""
        source = self.receipt(stem).get("source")
        return Path(os.path.normpath(self.folder.resolve() / source)) if source else None

    def refuse_other_images(self, paths: Mapping[str, Path], open_image: Callable[[Path], Image]) -> None:
        """Raise if this folder has masks of another image under one of these stems. Note those that have only moved."""
        moved = {}
        for stem, path in paths.items():
            receipt, source = self.receipt(stem), relative(path, self.folder)
            if receipt.get("source", source) != source:
                if not _has_content(path, open_image, receipt["content"]):
                    raise BoxNetError(
                        f"{self.folder}: holds the masks of {self.source(stem)}, which those of {path} would replace; "
                        "choose a new folder"
                    )
                moved[stem] = receipt | {"source": source}
        for stem, receipt in moved.items():
            with suppress(BoxNetError):  # a damaged receipt is made again
                self._ledger(stem).write(receipt, self.rows(stem))

    def write(self, image: Image, instances: Instances, made_from: Mapping[str, str], **notes: Any) -> None:
        """Write one image's files. ``notes`` go into its receipt."""
        files = self._corrected_files(image)
        ids, classes = (read_correction(files[kind], image) if kind in files else None for kind in ("masks", "classes"))
        if classes is not None and classes.max() > len(self.labels):
            classes = None
        final = instances if ids is None and classes is None else corrected(instances, ids, classes)
        with staging(self.folder) as staged:
            write_mask(staged / "masks", image, instances.ids)  # not final's, or a correction would pass for BoxNet's
            write_mask(staged / "classes", image, (final if classes is None else instances).class_map())
            rows = object_rows(image, final, self.labels)
            self.commit(staged, image, lambda: outlines(final), rows, made_from, **notes)

    def commit(
        self,
        staged: Path,
        image: Image,
        objects: Callable[[], Iterable[Outline]],
        rows: Iterable[Mapping[str, Any]],
        made_from: Mapping[str, str],
        **notes: Any,
    ) -> None:
        """Add the exports to an image's ``staged`` masks, and put all in place. A failed export costs only itself."""
        failures = []
        for format in self._formats():
            try:
                export_outlines(format, staged, image, objects(), self.labels)
            except Exception as error:  # from any of the formats' libraries
                if is_disk_full(error):
                    raise
                if format in self.exports:
                    cause = describe_failure(error, image.path).replace(str(staged), str(self.folder))
                    failures.append(f"{cause} (no {format} export; the mask was written)")
        keep = [self._export_name(format, image.stem) for format in EXPORTS]
        for kind, path in self._corrected_files(image).items():
            keep.append(self._name(path))
            for twin in (staged / kind).iterdir():  # never two masks of one image
                if twin.name != path.name:
                    twin.unlink()
        notes |= {"stem": image.stem, "made_from": made_from, "failures": failures}
        notes |= {"source": relative(image.path, self.folder), "content": _content(image)}
        self._ledger(image.stem).commit(staged, keep=keep, notes=notes, rows=rows)

    def remove(self, stem: str, *, archive: bool = False) -> None:
        """Take an image out of the tables, and delete its files or ``archive`` them. Corrected ones stay."""
        ledger = self._ledger(stem)
        changed = ledger.changed(ledger.files())
        # Masks and classes are read in pairs.
        staying = [name for name in ledger.files() if name in changed or (changed and _is_mask(name))]
        for name in ledger.files():
            if name not in staying and (self.folder / name).exists():
                set_aside(self.folder, name) if archive else (self.folder / name).unlink()
        if staying:
            ledger.write(ledger.head() | {"made_from": {}, "kept": dict.fromkeys(changed), "failures": []})
        else:
            ledger.path.unlink(missing_ok=True)

    def finish(self) -> None:
        """Write the files that cover all images, and name the files that were left as a person made them."""
        stems = self.stems()
        with staging(self.folder) as staged:
            write_json(staged / "labels.json", self._class_names())
            write_objects(staged / "objects.csv", (row for stem in stems for row in self.rows(stem)))
            for format in self._formats():
                exported = [stem for stem in stems if export_path(format, self.folder, stem).exists()]
                finish_export(format, self.folder, exported, self.labels, staged)
            Ledger(self.folder, ".ledger/tables.json").commit(staged)
        kept = [name for stem in stems for name in self.receipt(stem).get("kept", ()) if (self.folder / name).exists()]
        tell_kept(self.folder, kept)
        if any(map(_is_mask, kept)):
            kind, masks = ("ids", "masks") if len(self._class_names()) <= 2 else ("classes", "classes")
            say(f"To train on them: boxnet fit IMAGES --masks {self.folder / masks} --mask-kind {kind} --out NEW_RUN")

    def failures(self, stems: Iterable[str]) -> list[str]:
        """A line for each export of these images that failed."""
        return [line for stem in stems for line in self.receipt(stem).get("failures", ())]

    def _corrected_files(self, image: Image) -> dict[str, Path]:
        """The files in "masks" and "classes" that a person has made, less any that are damaged or misnumbered."""
        ledger = self._ledger(image.stem)
        names = [*ledger.files(), *(self._name(mask_path(self.folder / kind, image)) for kind in ("masks", "classes"))]
        files = {name.partition("/")[0]: self.folder / name for name in ledger.changed(filter(_is_mask, names))}
        if "classes" in files and self._is_renumbered():
            del files["classes"]
        return {kind: path for kind, path in files.items() if is_readable(path)}

    def _is_renumbered(self) -> bool:
        """Whether a class has another number than in the folder's labels.json."""
        numbers = {name: number for number, name in self._class_names().items()}
        with suppress(BoxNetError, AttributeError, TypeError):
            earlier = read_json(self.folder / "labels.json")
            return any(numbers.get(name, number) != number for number, name in earlier.items())
        return False

    def _class_names(self) -> dict[str, str]:
        return {str(number): name for number, name in enumerate(["background", *self.labels]) if name}

    def _formats(self) -> list[str]:
        """Those asked for, and those that the folder has already, which would otherwise contradict the masks."""
        return [format for format in EXPORTS if format in self.exports or (self.folder / format).is_dir()]

    def _export_name(self, format: str, stem: str) -> str:
        return self._name(export_path(format, self.folder, stem))

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def _ledger(self, stem: str) -> Ledger:
        name = stem if len(os.fsencode(stem)) <= _LONGEST_STEM else digest(stem)
        return Ledger(self.folder, f".receipts/{name}.json")


def _is_mask(name: str) -> bool:
    return name.startswith(("masks/", "classes/"))


def _content(image: Image) -> int:
    """What tells an image that has moved from another of the same name."""
    return image.path.stat().st_size if image.is_slide else zlib.crc32(image.read().data)


def _has_content(path: Path, open_image: Callable[[Path], Image], content: int) -> bool:
    try:
        return _content(open_image(path)) == content
    except BoxNetError:
        return False

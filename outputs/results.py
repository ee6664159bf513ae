"""What ``label``, ``fit`` and ``predict`` write for each image, and how they know that it is done."""

import os
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from boxnet.annotations import Annotation
from boxnet.errors import BoxNetError, describe_failure, is_disk_full
from boxnet.files import read_json, write_json
from boxnet.folder import digest
from boxnet.imaging import Image, Instances, write_mask
from boxnet.imaging.writer import mask_path
from boxnet.ledger import Ledger, relative, set_aside, staging, tell_kept
from boxnet.outputs.corrections import corrected, is_readable, read_correction
from boxnet.outputs.csv_file import write_csv
from boxnet.outputs.exporting import EXPORTS, check_format, export_path, export_segmentation, finish_export
from boxnet.outputs.measuring import Measures
from boxnet.outputs.segmentation import Segmentation
from boxnet.outputs.summary import Summary, describe_image
from boxnet.outputs.tables import OBJECT_COLUMNS, ObjectTable
from boxnet.progress import say

_LONGEST_STEM = 250  # bytes that leave room for ".json" in a file's name


class Results:
    """``masks/``, ``classes/``, the tables, ``labels.json`` and any exports, in one folder.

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
        return list(self.receipts())

    def receipts(self) -> dict[str, dict[str, Any]]:
        """Every ``receipt``, in order of stem."""
        folder = self.folder / ".receipts"
        names = (path.relative_to(folder).with_suffix("").as_posix() for path in folder.rglob("[!.]*.json"))
        found = {(receipt := self.receipt(name)).get("stem", name): receipt for name in names}
        return dict(sorted(found.items()))

    def receipt(self, stem: str) -> dict[str, Any]:
        """An image's "files", what they were "made_from", and any notes. Empty if it is not done."""
        return self._ledger(stem).head()

    def rows(self, stem: str) -> Iterator[dict[str, Any]]:
        """An image's rows of objects.csv. They follow the receipt a line each, since a slide may have millions."""
        return self._ledger(stem).rows()

    def has(self, stem: str, made_from: Mapping[str, str]) -> bool:
        """Whether all of an image's files are there, sound and up to date."""
        ledger = self._ledger(stem)
        exports = {self._export_name(format, stem) for format in self.exports}
        return ledger.head().get("made_from") == made_from and exports <= ledger.files().keys() and ledger.is_intact()

    def source(self, stem: str) -> Path | None:
        """Where an image was when its files were made, if its receipt says."""
        source = self.receipt(stem).get("source")
        return Path(os.path.normpath(self.folder.resolve() / source)) if source else None

    def mask_file(self, stem: str, kind: str) -> Path:
        """An image's file in "masks" or in "classes"."""
        for name in self._ledger(stem).files():
            if name.startswith(f"{kind}/") and (self.folder / name).exists():
                return self.folder / name
        raise BoxNetError(f"{self.folder / kind}: has no file for {stem}")

    def refuse_other_images(self, paths: Mapping[str, Path], open_image: Callable[[Path], Image]) -> None:
        """Raise if this folder has masks of another image under one of these stems. Note those that have only moved."""
        moved = {}
        for stem, path in paths.items():
            receipt = self.receipt(stem)
            if "source" in receipt and receipt["source"] != (source := relative(path, self.folder)):
                if not _has_content(path, open_image, receipt["content"]):
                    raise BoxNetError(
                        f"{self.folder}: holds the masks of {self.source(stem)}, which those of {path} would replace; "
                        "choose a new folder"
                    )
                moved[stem] = receipt | {"source": source}
        for stem, receipt in moved.items():
            with suppress(BoxNetError):  # a damaged receipt is made again
                self._ledger(stem).write(receipt, self.rows(stem))

    def write(
        self,
        image: Image,
        instances: Instances,
        made_from: Mapping[str, str],
        annotation: Annotation | None = None,
        **notes: Any,
    ) -> None:
        """Write one image's files. ``notes`` go into its receipt. ``annotation`` is as in ``Segmentation``."""
        files = self._corrected_files(image)
        ids, classes = (read_correction(files[kind], image) if kind in files else None for kind in ("masks", "classes"))
        if classes is not None and classes.max() > len(self.labels):
            classes = None
        final = instances if ids is None and classes is None else corrected(instances, ids, classes)
        with staging(self.folder) as staged:
            write_mask(staged / "masks", image, instances.ids)  # not final's, or a correction would pass for BoxNet's
            write_mask(staged / "classes", image, (final if classes is None else instances).class_map())
            table = ObjectTable(Measures.of(image, final.ids, len(final.classes)), final, self.labels)
            segmentation = Segmentation.of(image, final, self.labels, None if files else annotation)
            self.commit(staged, segmentation, table, made_from, **notes)

    def commit(
        self, staged: Path, segmentation: Segmentation, table: ObjectTable, made_from: Mapping[str, str], **notes: Any
    ) -> None:
        """Add the exports to an image's ``staged`` masks, and put all in place. A failed export costs only itself."""
        image, ledger = segmentation.image, self._ledger(segmentation.image.stem)
        failures = []
        for format in self._formats():
            try:
                export_segmentation(format, staged, segmentation)
            except Exception as error:  # from any of the formats' libraries
                if is_disk_full(error):
                    raise
                shutil.rmtree(staged / format, ignore_errors=True)
                if format in self.exports:
                    cause = describe_failure(error, image.path).replace(str(staged), str(self.folder))
                    failures.append(f"{cause} (no {format} export; the mask was written)")
        names = [*ledger.files(), *(path.relative_to(staged).as_posix() for path in _files(staged))]
        keep = [name for name in names if name.partition("/")[0] in EXPORTS]
        for kind, path in self._corrected_files(image).items():
            keep.append(self._name(path))
            for twin in _files(staged / kind):  # never two masks of one image
                if twin.name != path.name:
                    twin.unlink()
        notes |= {"stem": image.stem, "made_from": made_from, "failures": failures}
        notes |= {"source": relative(image.path, self.folder), "content": _content(image)}
        notes["image"] = describe_image(image, table.columns(), table.objects.likeness)
        ledger.commit(staged, keep=keep, notes=notes, rows=table)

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

    def finish(self) -> Summary:
        """Write the files that cover all images, and name the files that were left as a person made them."""
        receipts = self.receipts()
        stems = list(receipts)
        images = {stem: own["image"] for stem, own in receipts.items() if own.get("made_from") and "image" in own}
        summary = Summary(self.labels, images)
        columns = dict.fromkeys([*OBJECT_COLUMNS, *(name for image in images.values() for name in image["columns"])])
        with staging(self.folder) as staged:
            write_json(staged / "labels.json", self._class_names())
            rows = (row for stem in stems for row in summary.gather(stem, self.rows(stem)))
            write_csv(staged / "objects.csv", list(columns), rows)
            summary.write(staged)
            for format in self._formats():
                exported = [stem for stem in stems if export_path(format, self.folder, stem).exists()]
                finish_export(format, self.folder, exported, self.labels, staged)
            Ledger(self.folder, ".ledger/tables.json").commit(staged)
        kept = [name for own in receipts.values() for name in own.get("kept", ()) if (self.folder / name).exists()]
        tell_kept(self.folder, kept)
        if any(map(_is_mask, kept)):
            kind, masks = ("ids", "masks") if len(self._class_names()) <= 2 else ("classes", "classes")
            say(f"To train on them: boxnet fit IMAGES --masks {self.folder / masks} --mask-kind {kind} --out NEW_RUN")
        return summary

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


def _files(folder: Path) -> list[Path]:
    return [top / name for top, _, names in folder.walk() for name in names]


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

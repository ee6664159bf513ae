"""What ``label``, ``fit`` and ``predict`` write for each image, and how they know that it is done."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from boxnet.files import atomic, write_json
from boxnet.folder import damaged, parse_record, record_line
from boxnet.imaging import Image, Instances, write_mask
from boxnet.outputs.exporting import EXPORTS, export_image, export_path, finish_export
from boxnet.outputs.tables import object_rows, write_objects


class Results:
    """``masks/``, ``classes/``, ``objects.csv``, ``labels.json`` and any exports, in one folder.

    An image is done once it has a receipt, which is written last and says what its files were made from.
    """

    def __init__(self, folder: Path, labels: Sequence[str], exports: str | Sequence[str] = ()) -> None:
        self.folder, self.labels = folder, labels
        self.exports = [exports] if isinstance(exports, str) else list(exports)

    def stems(self) -> list[str]:
        """Of the images that have a receipt."""
        return sorted(path.name.removesuffix(".json") for path in (self.folder / ".receipts").glob("[!.]*.json"))

    def receipt(self, stem: str) -> dict[str, Any]:
        """An image's "files", and what they were "made_from". Empty if it is not done."""
        path, receipt = self._receipt(stem), next(self._lines(stem), {})
        # What a receipt lists gets deleted, so it may list nothing but masks.
        homes = {str(Path(name).parent) for name in receipt.get("files", ())}
        if path.exists() and not (homes == {"masks", "classes"} and "made_from" in receipt):
            raise damaged(path)
        return receipt

    def rows(self, stem: str) -> Iterator[dict[str, Any]]:
        """An image's rows of objects.csv. They follow the receipt a line each, since a slide may have millions."""
        return islice(self._lines(stem), 1, None)

    def has(self, stem: str, made_from: Mapping[str, str]) -> bool:
        """Whether all of an image's files are there, and are up to date."""
        receipt = self.receipt(stem)
        files = [self.folder / name for name in receipt.get("files", ())]
        files += [export_path(format, self.folder, stem) for format in self.exports]
        return receipt.get("made_from") == made_from and all(path.exists() for path in files)

    def write(self, image: Image, instances: Instances, made_from: Mapping[str, str], **notes: Any) -> None:
        """Write one image's files. ``notes`` go into its receipt."""
        self.remove(image.stem)
        files = [
            write_mask(self.folder / "masks", image, instances.ids),
            write_mask(self.folder / "classes", image, instances.class_map()),
        ]
        for format in self.exports:
            export_image(format, self.folder, image, instances, self.labels)
        self.sign(image.stem, files, object_rows(image, instances, self.labels), made_from, **notes)

    def sign(
        self, stem: str, files: Iterable[Path], rows: Iterable[Mapping], made_from: Mapping[str, str], **notes: Any
    ) -> None:
        """Mark an image as done."""
        names = [path.relative_to(self.folder).as_posix() for path in files]
        lines = chain([{"made_from": made_from, "files": names, **notes}], rows)
        with atomic(self._receipt(stem)) as partial, partial.open("w", encoding="ascii") as file:
            file.writelines(map(record_line, lines))

    def remove(self, stem: str) -> None:
        """Remove an image's outdated files, and the table that listed its objects."""
        files = [self.folder / name for name in ("objects.csv", *self.receipt(stem).get("files", ()))]
        for path in (*files, *(export_path(format, self.folder, stem) for format in EXPORTS), self._receipt(stem)):
            path.unlink(missing_ok=True)

    def finish(self) -> None:
        """Write the files that cover all images."""
        stems = self.stems()
        write_json(self.folder / "labels.json", dict(enumerate(["background", *self.labels])))
        write_objects(self.folder / "objects.csv", (row for stem in stems for row in self.rows(stem)))
        for format in EXPORTS:
            if format in self.exports or (self.folder / format).exists():
                exported = [stem for stem in stems if export_path(format, self.folder, stem).exists()]
                finish_export(format, self.folder, exported, self.labels)

    def _lines(self, stem: str) -> Iterator[dict[str, Any]]:
        if (path := self._receipt(stem)).exists():
            with path.open("rb") as file:
                yield from (parse_record(line, path) for line in file)

    def _receipt(self, stem: str) -> Path:
        return self.folder / ".receipts" / f"{stem}.json"

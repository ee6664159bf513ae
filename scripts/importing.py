"""``boxnet import``: other tools' annotations to clicks files."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from boxnet.annotations import Annotation
from boxnet.annotations.clicks import label_key, tidy_label
from boxnet.annotations.clicks_file import write_clicks_folder
from boxnet.annotations.formats.drawing import Drawing
from boxnet.annotations.formats.image_names import own_name
from boxnet.annotations.formats.imported_images import ImportedImages
from boxnet.annotations.formats.repeats import NEARLY_IDENTICAL, overlaps
from boxnet.annotations.formats.sources import SourceReader, find_sources
from boxnet.annotations.formats.table import TableOptions
from boxnet.annotations.formats.table_header import ROLES
from boxnet.errors import BoxNetError
from boxnet.imaging import find_images
from boxnet.progress import track
from boxnet.settings import as_spacing

MAX_ERROR_LINES = 10


def import_annotations(
    sources: Sequence[Path],
    images: Path,
    out: Path,
    *,
    region_labels: Sequence[str] = (),
    classes: Path | None = None,
    columns: Sequence[str] = (),
    unit: str | None = None,
    spacing: Any = None,
    shape: str | None = None,
    no_finding: Sequence[str] = (),
    merge: bool = False,
    skip_empty: bool = False,
    overwrite: bool = False,
) -> None:
    """Write a clicks file in ``out`` for each image that the ``sources`` annotate, and print what was skipped.

    Args:
        sources: files, or folders to search. Formats are recognised, and may be mixed.
        region_labels: classes whose shapes mark where the annotation is complete.
        classes: the class names for a table's class numbers, or for YOLO labels that have none beside them.
        columns: "ROLE=NAME" names the column of a table that has a role, and "ROLE=" says that none has.
        unit: of a table's coordinates: "px", "mm", "um" or "fraction".
        spacing: millimetres a pixel, where an image lacks it.
        shape: what a table's two or four points a row are: "box", "diameters" or "extremes".
        no_finding: classes by which a table says that an image holds nothing.
        merge: join the shapes of all sources that name an image, even if they may mean different images.
        skip_empty: take an image that is listed without shapes as not annotated, instead of as background.
        overwrite: replace clicks files that differ.
    """
    files, imported = find_sources(sources), ImportedImages(find_images(images), region_labels, as_spacing(spacing))
    if len(imported.paths) == 1 and all(files.values()) and not any(imported.match(own_name(path)) for path in files):
        (imported.stand_in,) = imported.paths
    reader = SourceReader(imported, classes, TableOptions(_roles(columns), unit, shape, tuple(no_finding)))
    formats = Counter(reader.read(path, named=named) for path, named in track(files.items(), "Importing"))
    drawings = imported.drawings(merge=merge)
    annotations = _one_spelling({stem: drawing.finish() for stem, drawing in drawings.items()}, imported.notes)
    skipped = [f"{entry.place}: {why}; skipped" for each in drawings.values() for entry, why in each.skipped]
    problems = skipped + list(dict.fromkeys(imported.notes))
    if not annotations or (skipped and not any(each.objects or each.regions for each in annotations.values())):
        more = [f"and {len(problems) - MAX_ERROR_LINES} more"] * (len(problems) > MAX_ERROR_LINES)
        lines = problems[:MAX_ERROR_LINES] + more or [f"{', '.join(map(str, sources))}: holds no annotations"]
        raise BoxNetError("\n".join([*lines, *_counts("Left out", imported.left_out), "Nothing was imported"]))
    _check_region_labels(region_labels, drawings)
    if skip_empty:
        annotations = {stem: each for stem, each in annotations.items() if not _is_empty(each)}
    if replaced := {(out / f"{stem}.json").resolve() for stem in annotations} & {path.resolve() for path in files}:
        raise BoxNetError(f"{min(replaced)}: is a source, and clicks would replace it; choose another --out")
    write_clicks_folder(out, annotations, overwrite=overwrite)
    read = _counts("Files read", Counter({name: count for name, count in formats.items() if name}))
    print(*problems, *read, *_what_was_read(imported, drawings), *_what_was_written(annotations, out), sep="\n")


def _roles(columns: Sequence[str]) -> dict[str, str]:
    roles = {}
    for choice in columns:
        role, sign, name = choice.partition("=")
        role = role.strip().lower().replace("class", "label")
        if not sign or role not in ROLES:
            known = ", ".join(each for each in ROLES if not each[-1].isdigit())
            raise BoxNetError(f"--column: needs ROLE=NAME, not {choice!r}; the roles are {known}, and x1, y1 to y6")
        roles[role] = name.strip()
    return roles


def _one_spelling(annotations: dict[str, Annotation], notes: list[str]) -> dict[str, Annotation]:
    """Give "Gland", "gland" and "gland." their commonest spelling. Short names, such as "A" and "a", stay apart."""
    commonest: dict[str, str] = {}
    renamed = {}
    for label, _ in Counter(shape.label for each in annotations.values() for shape in each.objects).most_common():
        key = label_key(label).rstrip(".")
        if len(key) > 2 and commonest.setdefault(key, label) != label:
            renamed[label] = {"label": commonest[key]}
            notes.append(f"The class {label!r} is taken as {commonest[key]!r}")
    return {
        stem: each.replace(objects=[shape.model_copy(update=renamed.get(shape.label)) for shape in each.objects])
        for stem, each in annotations.items()
    }


def _check_region_labels(region_labels: Sequence[str], drawings: Mapping[str, Drawing]) -> None:
    """A misspelt class would turn regions into objects, and unannotated space into background."""
    labels = sorted({label for drawing in drawings.values() for label in drawing.labels()})
    for label in region_labels:
        if label_key(tidy_label(label)) not in map(label_key, labels):
            raise BoxNetError(f"no shape is of the region class {label!r}; the classes are {', '.join(labels)}")


def _is_empty(annotation: Annotation) -> bool:
    return not annotation.objects and not annotation.regions and annotation.complete is None


def _counts(heading: str, counts: Counter[str]) -> list[str]:
    """A line such as "Objects: cyst (1), duct (4)", or none if nothing was counted."""
    listed = ", ".join(f"{name} ({count})" for name, count in sorted(counts.items()) if count)
    return [f"{heading}: {listed}"] if listed else []


def _what_was_read(imported: ImportedImages, drawings: Mapping[str, Drawing]) -> list[str]:
    shapes, skipped = (
        sum(each.shapes_read for each in drawings.values()),
        sum(len(each.skipped) for each in drawings.values()),
    )
    lines = [f"Shapes read: {shapes}" + f", skipped: {skipped}" * bool(skipped)]
    lines += _counts("Among them", sum((each.counts for each in drawings.values()), Counter[str]()))
    lines += _counts("Left out", imported.left_out)
    if incomplete := [stem for stem, drawing in drawings.items() if drawing.skipped]:
        lines.append(
            "Marked incomplete, so that a skipped shape is not learnt as background "
            f"(a region that may hold one is dropped): {', '.join(incomplete)}"
        )
    if unannotated := len(imported.paths) - len(drawings):
        lines.append(f"Images that no source annotates: {unannotated}")
    return lines


def _what_was_written(annotations: Mapping[str, Annotation], out: Path) -> list[str]:
    labels = sum((each.label_counts() for each in annotations.values()), Counter[str]())
    lines = _counts("Objects", labels) or ["Objects: none"]
    alike = Counter({stem: len(overlaps(each.objects, NEARLY_IDENTICAL)) for stem, each in annotations.items()})
    lines += _counts("Nearly identical objects, all kept (--column reader=NAME joins several readers')", alike)
    if regions := sum(len(each.regions) for each in annotations.values()):
        lines.append(f"Regions: {regions}")
    if empty := sum(map(_is_empty, annotations.values())):
        lines.append(f"Images with no shapes, taken as background: {empty} (--skip-empty leaves them out)")
    return [*lines, f"Clicks files written to {out}: {len(annotations)}"]

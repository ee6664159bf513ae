"""``boxnet import``: other tools' annotations to clicks files."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from boxnet.annotations import Annotation
from boxnet.annotations.clicks import label_key, tidy_label
from boxnet.annotations.clicks_file import write_clicks_folder
from boxnet.annotations.formats.album import Album, own_name
from boxnet.annotations.formats.sources import SourceReader, find_sources
from boxnet.errors import BoxNetError
from boxnet.imaging import find_images
from boxnet.progress import track

MAX_ERROR_LINES = 10


def import_annotations(
    sources: Sequence[Path],
    images: Path,
    out: Path,
    *,
    region_labels: Sequence[str] = (),
    classes: Path | None = None,
    skip_empty: bool = False,
    overwrite: bool = False,
) -> None:
    """Write a clicks file in ``out`` for each image that the ``sources`` annotate, and print what was skipped.

    Args:
        sources: files, or folders to search. Formats are recognised, and may be mixed.
        region_labels: classes whose shapes mark where the annotation is complete.
        classes: the class names for YOLO labels, where they do not lie beside them.
        skip_empty: take an image that is listed without shapes as not annotated, instead of as background.
        overwrite: replace clicks files that differ.
    """
    files, album = find_sources(sources), Album(find_images(images), region_labels)
    if len(album.images) == 1 and all(files.values()) and not any(album.match(own_name(path)) for path in files):
        (album.stand_in,) = album.images
    reader = SourceReader(album, classes)
    formats = Counter(reader.read(path, named=named) for path, named in track(files.items(), "Importing"))
    annotations = {stem: drawing.finish() for stem, drawing in album.drawings.items()}
    annotations = _one_spelling(annotations, album.notes)
    skipped = [f"{entry.place}: {why}; skipped" for each in album.drawings.values() for entry, why in each.skipped]
    problems = skipped + album.notes
    if not annotations or (skipped and not any(each.objects or each.regions for each in annotations.values())):
        more = [f"and {len(problems) - MAX_ERROR_LINES} more"] * (len(problems) > MAX_ERROR_LINES)
        lines = problems[:MAX_ERROR_LINES] + more or [f"{', '.join(map(str, sources))}: holds no annotations"]
        raise BoxNetError("\n".join([*lines, "Nothing was imported"]))
    _check_region_labels(region_labels, album)
    if skip_empty:
        annotations = {stem: each for stem, each in annotations.items() if not _is_empty(each)}
    if replaced := {(out / f"{stem}.json").resolve() for stem in annotations} & {path.resolve() for path in files}:
        raise BoxNetError(f"{min(replaced)}: is a source, and clicks would replace it; choose another --out")
    write_clicks_folder(out, annotations, overwrite=overwrite)
    read = ", ".join(f"{name} ({count})" for name, count in formats.items() if name)
    print(*problems, f"Files read: {read}", *_summary(annotations, out), sep="\n")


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


def _check_region_labels(region_labels: Sequence[str], album: Album) -> None:
    """A misspelt class would turn regions into objects, and unannotated space into background."""
    labels = sorted({label for drawing in album.drawings.values() for label in drawing.labels})
    for label in region_labels:
        if label_key(tidy_label(label)) not in map(label_key, labels):
            raise BoxNetError(f"no shape is of the region class {label!r}; the classes are {', '.join(labels)}")


def _is_empty(annotation: Annotation) -> bool:
    return not annotation.objects and not annotation.regions and annotation.complete is None


def _summary(annotations: Mapping[str, Annotation], out: Path) -> list[str]:
    labels = sum((each.label_counts() for each in annotations.values()), Counter[str]())
    lines = ["Objects: " + (", ".join(f"{label} ({count})" for label, count in sorted(labels.items())) or "none")]
    if regions := sum(len(each.regions) for each in annotations.values()):
        lines.append(f"Regions: {regions}")
    if incomplete := [stem for stem, each in annotations.items() if each.complete is False]:
        lines.append(
            "Marked incomplete, so that a skipped shape is not learnt as background "
            f"(a region that may hold one is dropped): {', '.join(incomplete)}"
        )
    if empty := sum(map(_is_empty, annotations.values())):
        lines.append(f"Images with no shapes, taken as background: {empty} (--skip-empty leaves them out)")
    return [*lines, f"Clicks files written to {out}: {len(annotations)}"]

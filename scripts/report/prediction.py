"""The report on a folder of predictions: counts, sizes, overlays, and the images to look at first."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.imaging import Image, check_grid, display, open_image
from boxnet.inference.prediction import unlike_training
from boxnet.ledger import Ledger, staging
from boxnet.outputs.results import Results
from boxnet.outputs.summary import BINS_AN_OCTAVE, Group, Summary
from boxnet.scripts.report.content import Figure, Histogram, Report, Strip, Table
from boxnet.scripts.report.page import MAX_STRIPS, write_report
from boxnet.scripts.report.pictures import OBJECTS_ACROSS, window_round

UNUSUAL = 3
OVERLAYS = 4
_UNITS = {"area_um2": "µm²", "volume_um3": "µm³", "volume_ml": "mL", "area_mm2": "mm²", "volume_mm3": "mm³"}


class _Verdict(NamedTuple):
    """On one image. ``reason`` is empty unless it stands out from the others."""

    stem: str
    objects: Group
    reason: str


def report_prediction(
    results: Results,
    summary: Summary,
    paths: Mapping[str, Path],
    open_image: Callable[[Path], Image],
    problems: Sequence[str],
    settings: Mapping[str, Any],
) -> None:
    """Write ``report.html``. Its figures cover the whole folder, and its pictures are of ``paths``."""
    verdicts, unit = _ranked(summary), _UNITS.get(summary.size, "pixels")
    classes = {label: Group.of(groups[label] for groups in summary.groups.values()) for label in summary.labels}
    shown = [verdict for verdict in verdicts if verdict.stem in paths]
    first = min(max(len(shown) // 2, sum(bool(verdict.reason) for verdict in shown)), MAX_STRIPS)
    rest = shown[first:]

    def strips(chosen: Iterable[_Verdict]) -> Iterator[Strip]:
        for stem, objects, reason in chosen:
            with suppress(BoxNetError):  # the image or its mask has changed since
                strip = _strip(results, open_image(paths[stem]), several=len(classes) > 1)
                parts = reason, f"objects: {objects.count:,}", _confidence(objects), strip.caption
                yield replace(strip, caption="; ".join(filter(None, parts)))

    def figures(objects: Group) -> list[str]:
        sure = f"{objects.mean('confidence'):.3f}" if objects.count else "-"
        return [f"{objects.count:,}", _number(objects.mean(summary.size)), sure]

    columns = ["Objects", f"Mean size ({unit})", "Mean confidence"]
    report = Report(
        title="Prediction",
        summary="Every object is in objects.csv, and every image's counts are in summary.csv.",
        figures=[
            Figure(
                "Images", f"{len(verdicts):,}", f"{sum(not each.objects.count for each in verdicts)} with no object"
            ),
            *(
                Figure(label, f"{own.count:,}", f"objects, of mean size {figures(own)[1]} {unit}" * bool(own.count))
                for label, own in classes.items()
            ),
        ],
        notes=[_without_folders(line, [results.folder, *paths.values()]) for line in problems],
        doubtful=strips(shown[:first]),
        overlays=strips(rest[:: len(rest) // (OVERLAYS + 1) + 1][:OVERLAYS]),
        histograms=[_histogram(label, unit, summary.sizes[label]) for label in classes if summary.sizes[label]],
        tables=[
            Table(
                "Images, in the order to look at them",
                ["Image", *columns, "Stands out"],
                [[stem, *figures(objects), reason] for stem, objects, reason in verdicts],
            ),
            Table("Classes", ["Class", *columns], [[label, *figures(own)] for label, own in classes.items()]),
        ],
        settings=settings,
    )
    with staging(results.folder) as staged:
        write_report(staged / "report.html", report)
        Ledger(results.folder, ".ledger/report.json").commit(staged)


def _ranked(summary: Summary) -> list[_Verdict]:
    """The images unlike the training ones; then the least sure, with outliers taking every second place."""
    images = {stem: Group.of(groups.values()) for stem, groups in summary.groups.items()}
    counts = _usual_range([max(objects.count, 1) for objects in images.values()])
    sizes = _usual_range([size for objects in images.values() if (size := objects.mean(summary.size)) > 0])
    is_usually_found = 2 * sum(objects.count > 0 for objects in images.values()) > len(images)

    def reason(objects: Group) -> str:
        if not objects.count:
            return "nothing was found" * is_usually_found
        for value, (low, high), words in (
            (objects.count, counts, ("fewer", "more")),
            (objects.mean(summary.size), sizes, ("smaller", "larger")),
        ):
            if value < low or value > high:
                return f"far {words[value > high]} objects than usual"
        return ""

    def sureness(verdict: _Verdict) -> float:
        return verdict.objects.mean("confidence") if verdict.objects.count else float(not verdict.reason)

    unlike = [_Verdict(stem, images.pop(stem), "unlike the training images") for stem in unlike_training(summary)]
    verdicts = sorted((_Verdict(stem, objects, reason(objects)) for stem, objects in images.items()), key=sureness)
    outliers = {each.stem: place for place, each in enumerate(each for each in verdicts if each.reason)}
    places = {each.stem: min(place + 0.5, outliers.get(each.stem, place + 1)) for place, each in enumerate(verdicts)}
    return unlike + sorted(verdicts, key=lambda each: places[each.stem])


def _usual_range(values: Sequence[float]) -> tuple[float, float]:
    """Tukey's fences on a logarithmic scale, and at least ``UNUSUAL`` times the median, either way."""
    if not values:
        return 0, math.inf
    low, middle, high = np.percentile(values, [25, 50, 75]).tolist()
    reach = (high / low) ** 1.5
    return min(low / reach, middle / UNUSUAL), max(high * reach, middle * UNUSUAL)


def _strip(results: Results, image: Image, *, several: bool) -> Strip:
    """An image with its masks. Of a volume, the fullest slice; of a slide, the surroundings of one object."""
    titles = {"masks": "Objects", "classes": "Classes"} if several else {"masks": "Objects"}
    masks = {title: open_image(results.mask_file(image.stem, kind)) for kind, title in titles.items()}
    for mask in masks.values():
        check_grid(mask, image)
    if image.is_slide:
        place = _place_on_slide(results, image)
        stages = {title: mask.read_window(*place)[..., 0] for title, mask in masks.items()}
        caption = f"near ({place[0] + place[2] // 2}, {place[1] + place[3] // 2})"
        return Strip(image.stem, display(image.read_window(*place)), stages=stages, caption=caption)
    volumes = {title: mask.read_labels()[..., 0] for title, mask in masks.items()}
    areas = np.count_nonzero(volumes["Objects"], axis=(1, 2))
    index = int(areas.argmax()) if areas.any() else image.depth // 2
    stages = {title: ids[index] for title, ids in volumes.items()}
    return Strip(image.stem, display(image.read()[index]), stages=stages, caption=f"slice {index}" * image.is_volume)


def _place_on_slide(results: Results, image: Image) -> tuple[int, int, int, int]:
    rows = list(islice(results.rows(image.stem), 0, 20_000, 10))
    if not rows:
        return window_round(np.divide(image.size, 2), 1024, image.size)
    side = OBJECTS_ACROSS * math.sqrt(median(row["pixels"] for row in rows))
    centre = rows[len(rows) // 2]
    return window_round(np.array([centre["x"], centre["y"]]), float(np.clip(side, 256, 3000)), image.size)


def _histogram(label: str, unit: str, counts: Mapping[int, int]) -> Histogram:
    bins = range(min(counts) - 2, max(counts) + 3)
    return Histogram(label, unit, [(_number(2 ** (key / BINS_AN_OCTAVE), 2), counts.get(key, 0)) for key in bins])


def _confidence(objects: Group) -> str:
    return f"mean confidence {objects.mean('confidence'):.2f}" if objects.count else ""


def _number(value: float, digits: int = 4) -> str:
    return "-" if math.isnan(value) else f"{float(f'{value:.{digits}g}'):,.12g}"


def _without_folders(line: str, paths: Iterable[Path]) -> str:
    """A whole path may name a user or a patient."""
    for folder in sorted({str(path.parent) for path in paths if path.parent.name}, key=len, reverse=True):
        line = line.replace(folder, Path(folder).name)
    return line

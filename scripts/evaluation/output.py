"""The files of an evaluation, and its part of a report."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.datasets.cases import file_digest
from boxnet.errors import BoxNetError
from boxnet.files import write_json
from boxnet.folder import check_folder, digest
from boxnet.imaging import Instances
from boxnet.ledger import Ledger, relative, staging
from boxnet.outputs.csv_file import write_csv
from boxnet.scripts.evaluation.folders import MaskFolder
from boxnet.scripts.evaluation.slide_masks import SlideMask
from boxnet.scripts.evaluation.table import NAMES, number, span, tables, title
from boxnet.scripts.evaluation.truth import ClicksTruth, MaskTruth
from boxnet.scripts.report import Figure, Fix, Report, Strip, Table, draw_fix, make_strip, write_report

_FILES = ("evaluation.json", "figures.csv", "images.csv", "report.html")
_HEADLINE = {
    "masks": ("object_dice", "object_f1", "pixel_f1", "mean_dice", "hd95"),
    "clicks": ("clicks_score", "detection_f1", "missed", "false_detections", "click_distance"),
}


def headline(result: Mapping[str, Any]) -> list[Figure]:
    """The main figures of what ``evaluate`` or ``pool_clicks`` returned, for a report."""
    notes = {name: f"95%: {span(name, result['intervals'])}" for name in result["intervals"]}
    notes["missed"] = f"of {result['true_objects']} clicked"
    notes["false_detections"] = f"of {result['predicted_objects']} predicted"
    shown = _HEADLINE[result["truth"]]
    return [Figure(title(name, result), number(name, result[name]), notes.get(name, "")) for name in shown]


def report_tables(result: Mapping[str, Any]) -> list[Table]:
    """All its figures, for a report."""
    return [Table(heading, rows[0], rows[1:]) for heading, rows in tables(result).items()]


def worst_images(result: Mapping[str, Any]) -> dict[str, str]:
    """A caption for each image that is not perfect, by stem and worst first."""
    name, each = _HEADLINE[result["truth"]][0], result["per_image"]
    return {
        stem: f"{NAMES[name]} {own[name]:.3f}; {own['missed']} missed, {own['false_detections']} false"
        for stem, own in sorted(each.items(), key=lambda item: item[1][name])
        if own[name] < 1
    }


def check_output(out: Path, predicted: Path, truth: Path) -> None:
    """Raise unless every file that an evaluation would replace is that of the same evaluation, unchanged."""
    check_folder(out)
    ledger = _ledger(out)
    if changed := ledger.changed(_FILES):
        raise BoxNetError(
            f"{out / changed[0]}: would be overwritten, and is not as evaluate wrote it; choose a new folder"
        )
    if any((out / name).exists() for name in _FILES) and ledger.head().get("inputs") != _inputs(out, predicted, truth):
        raise BoxNetError(f"{out}: holds the evaluation of other masks or other truth; choose a new folder")


def write_results(
    out: Path, result: dict[str, Any], truth: MaskTruth | ClicksTruth, predicted: MaskFolder, given: Mapping[str, Any]
) -> None:
    """Write ``evaluation.json``, ``figures.csv``, ``images.csv`` and ``report.html``."""
    places = Path(given["predicted"]), Path(given["truth"])
    check_output(out, *places)
    shown, given = _without_paths(result, given)
    names = [name for name in NAMES if name in result]
    report = Report(
        title="Evaluation",
        summary=f"{given['predicted']} against {result['truth']}. Images: {result['images']}.",
        figures=headline(result),
        notes=shown["notes"],
        tables=report_tables(shown),
        fixes=_fixes(result, truth, predicted) if isinstance(truth, ClicksTruth) else (),
        review=result.get("review", ()),
        worst=_worst(result, truth, predicted),
        settings={key: value for key, value in given.items() if value is not None} | {"mask kind": result["mask_kind"]},
        fingerprint=_fingerprint(truth.files),
    )
    columns = ["class", "figure", "value", "low", "high"] + ["other", "difference", "p"] * ("comparison" in result)
    try:
        with staging(out) as staged:
            write_json(staged / "evaluation.json", result)
            write_csv(staged / "figures.csv", columns, _figure_rows(result, names))
            write_csv(staged / "images.csv", ["image", "class", *names], _image_rows(result))
            write_report(staged / "report.html", report)
            _ledger(out).commit(staged, notes={"inputs": _inputs(out, *places)})
    except OSError as error:
        raise BoxNetError(f"{out}: {error.strerror}") from None


def _ledger(out: Path) -> Ledger:
    return Ledger(out, ".ledger/evaluation.json")


def _inputs(out: Path, predicted: Path, truth: Path) -> str:
    return digest(relative(predicted, out), relative(truth, out))


def _without_paths(result: dict[str, Any], given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Both, with each folder under its own name alone. A whole path may name a user or a patient."""
    paths = {key: Path(given[key]) for key in ("predicted", "truth", "compare", "images") if given.get(key)}
    short = {key: _short_name(path.resolve()) for key, path in paths.items()}
    notes = result["notes"]
    for key in sorted(paths, key=lambda key: -len(str(paths[key]))):
        if paths[key].is_absolute():
            notes = [note.replace(str(paths[key]), short[key]) for note in notes]
    result = result | {"notes": notes}
    if "comparison" in result:
        result["comparison"] = result["comparison"] | {"other": short["compare"]}
    return result, {**given, **short}


def _short_name(path: Path) -> str:
    return f"{path.parent.name}/{path.name}" if path.name in ("masks", "classes") else path.name


def _figure_rows(result: Mapping[str, Any], names: list[str]) -> Iterator[dict[str, Any]]:
    for label, own in {"": result, **result["per_class"]}.items():
        for name in names:
            low, high = own["intervals"].get(name, (None, None))
            pair = own.get("comparison", {}).get("figures", {}).get(name, {})
            yield {"class": label, "figure": name, "value": own[name], "low": low, "high": high} | pair


def _image_rows(result: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for stem, figures in result["per_image"].items():
        for label, own in {"": figures, **figures["per_class"]}.items():
            yield own | {"image": stem, "class": label}


def _fingerprint(files: Mapping[str, Path]) -> str:
    return digest({stem: file_digest(path) for stem, path in files.items()})


def _fixes(result: Mapping[str, Any], truth: ClicksTruth, predicted: MaskFolder) -> Iterator[Fix]:
    for entry in result["review"]:
        image, annotation, made = truth.read(predicted, entry["image"])
        if image and made:
            mask = made.window if isinstance(made, SlideMask) else made.ids
            yield draw_fix(entry, image, annotation, mask, blank=entry["image"] not in truth.images)


def _worst(result: Mapping[str, Any], truth: MaskTruth | ClicksTruth, predicted: MaskFolder) -> Iterator[Strip]:
    for stem, caption in worst_images(result).items():
        if truth.is_tiled(predicted, stem):
            continue
        if isinstance(truth, MaskTruth):
            true, made = (one.ids for one in truth.read(predicted, stem))
            index = int(np.count_nonzero((true > 0) != (made > 0), axis=(1, 2)).argmax())
            strip = make_strip(truth.image(stem), None, {"Truth": true, "Prediction": made}, index)
        else:
            _, annotation, objects = truth.read(predicted, stem)
            if not isinstance(objects, Instances):
                continue
            strip = make_strip(truth.image(stem), annotation, {"Prediction": objects.ids})
        yield replace(strip, title=stem, caption="; ".join(filter(None, (caption, strip.caption))))

"""What a run tells its user at the end: ``report.html``, ``review.json`` and the figures of held-out images."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.datasets.cache import ArrayCache
from boxnet.datasets.cases import Case, describe
from boxnet.files import write_json
from boxnet.folder import read_record
from boxnet.graphsearch import paint
from boxnet.imaging import display
from boxnet.inference.boundaries import read_boundaries
from boxnet.inference.model import Model
from boxnet.ledger import Ledger, staging
from boxnet.outputs.results import Results
from boxnet.progress import say, track
from boxnet.scripts.evaluation import Scores, pool_clicks, score_clicks
from boxnet.scripts.evaluation.figures import total
from boxnet.scripts.evaluation.output import headline, report_tables, worst_images
from boxnet.scripts.report import Figure, Fix, Report, Strip, draw_fix, write_report
from boxnet.training.review import Entry, ranked
from boxnet.training.study import Study
from boxnet.transforms import BoxLabels

_CURVES = {"rough": "Rough network", "refine": "Boundary network", "fine": "Fine network"}
_STRIPS = 4


def summarise(study: Study, bundle: Path | None = None, device: Any = "auto") -> None:
    """Report on the masks and, once there is a ``bundle``, on its model."""
    results, model = Results(study.folder, study.plan.labels), Model.load(bundle, device) if bundle else None
    receipts = [results.receipt(case.stem) for case in study.cases]
    review = ranked(entry for receipt in receipts for entry in receipt["review"])
    confidence = [row["confidence"] for case in study.cases for row in results.rows(case.stem)]
    stages = list(_CURVES)[: 3 if model else 2]
    curves = {_CURVES[stage]: read_record(study.work(stage) / "curve.json").get("curve") for stage in stages}
    shown = [case for case in study.cases if case.annotation.objects]
    report = Report(
        title="Training" if model else "Masks from clicks",
        summary=describe(study.cases),
        figures=[
            Figure("Mean confidence", float(np.mean(confidence)), "the masks' estimated IoU"),
            Figure("To look at", str(len(review)), "listed below and in review.json"),
        ],
        curves={name: curve for name, curve in curves.items() if curve},
        strips=(_strip(study, case, model) for case in shown[:: len(shown) // _STRIPS + 1]),
        fixes=_fixes(study, review),
        review=review,
        settings={"plan": study.plan.model_dump()} | {stage: _settings(study.stamp(stage)) for stage in stages},
        seed=study.stamp("rough")["settings"]["seed"],
        fingerprint=study.fingerprint,
    )
    with staging(study.folder) as staged:
        write_json(staged / "review.json", review)
        if model:
            report = _with_held_out(report, study, model, staged)
        write_report(staged / "report.html", report)
        Ledger(study.folder, ".ledger/report.json").commit(staged, outdated=["evaluation.json"])
    for line in results.failures(case.stem for case in study.cases):
        say(line)
    if model:
        study.tell("Done", 1, 1, 1.0)


def _with_held_out(report: Report, study: Study, model: Model, staged: Path) -> Report:
    cases = {case.stem: case for case in study.cases if case.stem in study.held_out}
    if not cases:
        return replace(report, notes=["No image was held out, so the model has not been measured."])
    result = pool_clicks({stem: _score(study, case, model) for stem, case in track(cases.items(), "Measuring")})
    write_json(staged / "evaluation.json", result)
    figures = headline(result)
    say(f"On {len(cases)} held-out images: " + ", ".join(f"{each.name.lower()} {each.value}" for each in figures) + ".")
    return replace(
        report,
        summary=f"{report.summary} The model is measured on the {len(cases)} that it did not train on.",
        figures=[*figures, *report.figures],
        tables=report_tables(result),
        worst=(replace(_strip(study, cases[stem], model), caption=text) for stem, text in worst_images(result).items()),
    )


def _score(study: Study, case: Case, model: Model) -> Scores:
    image = case.open()
    if not image.is_slide:
        return score_clicks(image, case.annotation, model.segment(image), model.labels)
    places = [study.planes[number][1].window.place for number in study.numbers[case.stem]]
    each = [
        score_clicks(image, case.annotation, model.segment_window(image, *at), model.labels, at[:2]) for at in places
    ]
    labels = {label for scores in each for label in scores.classes}
    classes = {label: total(scores.classes.get(label, {}) for scores in each) for label in labels}
    return Scores(total(scores.tally for scores in each), classes)


def _settings(stamp: dict[str, Any]) -> dict[str, Any]:
    """A stage's settings, less the wiring that only repeats them."""
    return {key: value for key, value in stamp["settings"].items() if key != "train"}


def _strip(study: Study, case: Case, model: Model | None) -> Strip:
    """The stages on an image's busiest plane, at the working size."""
    number = max(study.numbers[case.stem], key=lambda number: len(study.planes[number][1].owned))
    plane, found = study.planes[number][1], read_boundaries(study, case.stem)
    window, annotation = plane.window, plane.annotation
    label, _, weight = BoxLabels().draw(window.size[::-1], annotation)
    refined = [found[position].moved(window.inward) for position in plane.positions]
    stages = {"Box labels": np.where(weight > 0, label, -1)}
    if study.has_rough:
        stages["Rough mask"] = ArrayCache(study.work("refine") / "evidence.bin")[number][..., 0] > 0
    stages["Refined mask"] = paint(refined, annotation.instance_ids(), label.shape)
    if model:
        stages["Prediction"] = model.instances.separate(model.network(study.pixels[number][None])).ids[0]
    picture = display(case.open().read_window(*window.place, index=window.index, size=window.size))
    return Strip(case.stem, picture, annotation.objects, stages, f"slice {window.index}" if case.depth > 1 else "")


def _fixes(study: Study, review: list[Entry]) -> Iterator[Fix]:
    cases = {case.stem: case for case in study.cases}
    for entry in review:
        case = cases[entry["image"]]
        yield draw_fix(entry, case.open(), case.annotation, partial(_painted, study, case, entry["slice"]))


def _painted(study: Study, case: Case, index: int, left: int, top: int, width: int, height: int) -> np.ndarray:
    found = read_boundaries(study, case.stem)
    ids, here = case.annotation.instance_ids(), case.annotation.objects_on(index)
    moved = [found[n].moved(lambda ring: ring - (left, top)) for n in here]
    return paint(moved, [ids[n] for n in here], (height, width))

"""What a run tells its user at the end: ``report.html``, ``review.json`` and the figures of held-out images."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.annotations import Annotation
from boxnet.annotations.sections import CrossSection
from boxnet.datasets.cases import Case, describe
from boxnet.datasets.study import Study
from boxnet.files import write_json
from boxnet.folder import read_record
from boxnet.graphsearch import Boundary
from boxnet.imaging import display
from boxnet.inference.model import Model
from boxnet.inference.painting import paint_layers, paint_volume
from boxnet.inference.refiner import Refiner
from boxnet.ledger import Ledger, staging
from boxnet.outputs.results import Results
from boxnet.progress import say, track
from boxnet.scripts.evaluation import Scores, pool_clicks, score_clicks
from boxnet.scripts.evaluation.figures import added, by_patient
from boxnet.scripts.evaluation.output import headline, report_tables, worst_images
from boxnet.scripts.folds import cross_validated, keep_scores
from boxnet.scripts.report import Figure, Fix, Report, Strip, draw_fix, write_report
from boxnet.scripts.report.pictures import strip_across
from boxnet.training import Pixels, RunFolder
from boxnet.training.boundaries import read_boundaries
from boxnet.training.refine import rough_evidence
from boxnet.training.review import Entry, ranked
from boxnet.transforms import BoxLabels
from boxnet.transforms.preprocessing import preprocess

_CURVES = {"rough": "Rough network", "refine": "Boundary network", "fine": "Fine network"}
_STRIPS = 4


def summarise(folder: RunFolder, pixels: Pixels, device: Any = "auto", *, with_model: bool) -> None:
    """Report on the masks and, ``with_model``, on the run's bundle."""
    study, model = folder.study, Model.load(folder.path, device) if with_model else None
    results, rough = Results(folder.path, study.plan.labels), Refiner(evidence=rough_evidence(folder, pixels, device))
    strip = partial(_strip, folder, pixels, rough, model)
    receipts = [results.receipt(case.stem) for case in study.cases]
    review = ranked(entry for receipt in receipts for entry in receipt["review"])
    confidence = [row["confidence"] for case in study.cases for row in results.rows(case.stem)]
    stages = list(_CURVES)[: 3 if model else 2]
    curves = {_CURVES[stage]: read_record(folder.work(stage) / "curve.json").get("curve") for stage in stages}
    shown = [case for case in study.cases if case.annotation.objects]
    report = Report(
        title="Training" if model else "Masks from clicks",
        summary=describe(study.cases),
        figures=[
            Figure("Mean confidence", float(np.mean(confidence)), "the masks' estimated IoU"),
            Figure("To look at", str(len(review)), "listed below and in review.json"),
        ],
        curves={name: curve for name, curve in curves.items() if curve},
        strips=(each for case in shown[:: len(shown) // _STRIPS + 1] for each in (strip(case), *_across(folder, case))),
        fixes=_fixes(folder, review),
        review=review,
        settings={"plan": study.plan.model_dump()} | {stage: _settings(folder.stamp(stage)) for stage in stages},
        seed=folder.stamp("rough")["settings"].get("seed"),
        fingerprint=study.fingerprint,
    )
    with staging(folder.path) as staged:
        write_json(staged / "review.json", review)
        if model:
            report = _with_held_out(report, folder, model, strip, staged)
        write_report(staged / "report.html", report)
        Ledger(folder.path, ".ledger/report.json").commit(staged, outdated=["evaluation.json"])
    for line in results.failures(case.stem for case in study.cases):
        say(line)


def _with_held_out(
    report: Report, folder: RunFolder, model: Model, strip: Callable[[Case], Strip], staged: Path
) -> Report:
    study = folder.study
    if cases := {case.stem: case for case in study.cases if case.stem in study.held_out}:
        scores = {stem: _score(study, case, model) for stem, case in track(cases.items(), "Measuring")}
        keep_scores(folder, scores)
        result = by_patient(pool_clicks, scores, study.patients)
        where = f"On {len(cases)} held-out images"
        how = f"The model is measured on the {len(cases)} that it did not train on."
    elif result := cross_validated(folder) or {}:
        where = f"Cross-validated in {len(result['folds'])} folds of {result['patients']} patients"
        how = f"{where}: each image is scored by a model that saw none of its patient's. This model learnt from all."
    else:
        return replace(report, notes=["No image was held out, so the model has not been measured."])
    write_json(staged / "evaluation.json", result)
    if result["clicks_score"] is None:
        say(note := "The held-out images hold no object that a person marked, so the model has not been measured.")
        return replace(report, notes=[note])
    figures = headline(result)
    texts = (f"{each.name.lower()} {each.value}" + f" ({each.note})" * bool(each.note) for each in figures)
    say(f"{where}: {', '.join(texts)}.")
    return replace(
        report,
        summary=f"{report.summary} {how}",
        figures=[*figures, *report.figures],
        tables=report_tables(result),
        worst=(
            replace(strip(cases[stem]), caption=text) for stem, text in worst_images(result).items() if stem in cases
        ),
    )


def _score(study: Study, case: Case, model: Model) -> Scores:
    image = case.open()
    if not image.is_slide:
        return score_clicks(image, case.annotation, model.segment(image), model.labels)
    places = [study.planes[number][1].window.place for number in study.numbers[case.stem]]
    return added(
        score_clicks(image, case.annotation, model.segment_window(image, *at), model.labels, at[:2]) for at in places
    )


def _settings(stamp: dict[str, Any]) -> dict[str, Any]:
    """A stage's settings, less the wiring that only repeats them."""
    return {key: value for key, value in stamp["settings"].items() if key not in ("train", "pixels", *_CURVES)}


def _strip(folder: RunFolder, pixels: Pixels, rough: Refiner, model: Model | None, case: Case) -> Strip:
    """The stages on an image's busiest plane, at the working size."""
    study, view = folder.study, folder.study.view(case)
    plane = max((study.planes[number][1] for number in study.numbers[case.stem]), key=lambda plane: len(plane.owned))
    window, annotation, found = plane.window, plane.annotation, read_boundaries(folder, case.stem)
    shown = preprocess(pixels.preprocessing, view, window)
    label, _, weight = (array[0].T for array in BoxLabels()(shown.T, annotation))
    stages = {"Box labels": np.where(weight > 0, label, -1)}
    if rough.evidence:
        stages["Rough mask"] = np.max(
            [(seen.object > 0) * n for n, seen in enumerate(rough.predictions(view, shown, window), 1) if seen], 0
        )
    refined = {n: found[position].moved(window.inward) for n, position in enumerate(plane.positions)}
    stages["Refined mask"] = _painted(study, annotation, refined, label.shape)
    if model:
        stages["Prediction"] = model.objects(model.logits(view, [window])).ids[0]
    picture = display(view.image.read_window(*window.place, index=window.index, size=window.size))
    return Strip(case.stem, picture, annotation.objects, stages, f"slice {window.index}" if case.depth > 1 else "")


def _across(folder: RunFolder, case: Case) -> Iterator[Strip]:
    """A volume's first solid in the two planes across the slices, before and after the search."""
    annotation, image, plan = case.annotation, case.open(), folder.study.plan
    if not (section := next((shape for shape in annotation.objects if isinstance(shape, CrossSection)), None)):
        return
    stages = {"Solid": [Boundary.outline(shape) for shape in annotation.objects]}
    stages["Refined mask"] = read_boundaries(folder, case.stem)
    shape, centre = (image.depth, image.height, image.width), section.own_box.centre
    masks = {name: paint_volume(shape, annotation, found, [], plan) for name, found in stages.items()}
    for axis in (1, 0):
        yield strip_across(image, masks, axis, round(centre[axis]))


def _fixes(folder: RunFolder, review: list[Entry]) -> Iterator[Fix]:
    cases = {case.stem: case for case in folder.study.cases}

    def ids(case: Case, index: int, left: int, top: int, width: int, height: int) -> np.ndarray:
        found = read_boundaries(folder, case.stem)
        moved = {n: found[n].moved(lambda ring: ring - (left, top)) for n in case.annotation.objects_on(index)}
        return _painted(folder.study, case.annotation, moved, (height, width))

    for entry in review:
        case = cases[entry["image"]]
        yield draw_fix(entry, case.open(), case.annotation, partial(ids, case, entry["slice"]))


def _painted(study: Study, annotation: Annotation, found: dict[int, Boundary], shape: Sequence[int]) -> np.ndarray:
    """The mask of the shapes whose positions are the keys of ``found``."""
    ids, layers = annotation.instance_ids(), [study.plan.layer(annotation.objects[n].label) for n in found]
    return paint_layers(list(found.values()), [ids[n] for n in found], layers, tuple(shape))

"""Cross-validation: a run for each fold, in ``RUN/folds``, and the figures of all their held-out images together."""

import json
from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from boxnet import __version__
from boxnet.errors import BoxNetError
from boxnet.folder import claim, digest, read_record, write_record
from boxnet.progress import say
from boxnet.scripts.evaluation import Scores, pool_clicks
from boxnet.scripts.evaluation.clicks import click_figures
from boxnet.scripts.evaluation.figures import by_patient, tidy, total
from boxnet.training import RunFolder

_RECORD = "work/fine/held_out.json"


def cross_validate(train: Callable[..., Any], out: Path, folds: int, settings: Mapping[str, Any]) -> None:
    """Call ``train(folder, **settings)`` for each fold, then on all images. That run reports the folds' figures."""
    if not isinstance(folds, int) or folds < 2:
        raise BoxNetError(f"folds: needs a whole number from 2, not {folds!r}")
    if settings.get("holdout") or settings.get("from_run"):
        raise BoxNetError("--folds holds out every image in turn, so it goes with neither --holdout nor --from")
    with claim(out, "training"):
        for number in range(1, folds + 1):
            say(f"Fold {number} of {folds}")
            train(out / "folds" / str(number), **{**settings, "holdout": f"{number}/{folds}", "export": []})
    say("All images")
    train(out, **{**settings, "holdout": "none"})


def keep_scores(folder: RunFolder, scores: Mapping[str, Scores]) -> None:
    """Store those of a run's held-out images, in case it is a fold."""
    stored = json.loads(json.dumps({stem: vars(own) for stem, own in scores.items()}, default=float))
    write_record(folder.path / _RECORD, {"made_from": _made_from(folder), "scores": stored})


def cross_validated(folder: RunFolder) -> dict[str, Any] | None:
    """The figures of a run's folds, if they had its data and its settings, and held out each image once."""
    scores: dict[str, Scores] = {}
    folds: list[dict[str, Any]] = []
    for number in count(1):
        record = read_record(folder.path / "folds" / str(number) / _RECORD)
        if record.get("made_from") != _made_from(folder) or scores.keys() & record["scores"].keys():
            return None
        own = {stem: Scores(**fields) for stem, fields in record["scores"].items()}
        figures = click_figures(total(image.tally for image in own.values()))
        folds.append(
            {"held_out": list(own), "images": len(own)} | {name: tidy(name, figures[name]) for name in figures}
        )
        if len(scores := scores | own) == len(folder.study.cases):
            break
    return by_patient(pool_clicks, dict(sorted(scores.items())), folder.study.patients) | {"folds": folds}


def _made_from(folder: RunFolder) -> str:
    settings = [folder.stamp(stage)["settings"] for stage in ("rough", "refine", "fine")]
    return digest(__version__, folder.study.fingerprint, folder.study.patients, settings)

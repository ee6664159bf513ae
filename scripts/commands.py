"""The commands, as Python functions. ``label``, ``fit`` and ``predict`` run the bundle's configs."""

import json
from collections import UserString
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from boxnet.datasets.cases import NO_BACKGROUND, describe, has_background, load_cases
from boxnet.errors import BoxNetError
from boxnet.imaging import Channels
from boxnet.progress import say
from boxnet.settings import as_path, as_spacing

type Location = str | Path
RECIPES = ("default", "paper")


def check(images: Location, clicks: Location, *, spacing: Any = None, channels: Channels = ()) -> str:
    """A line on what the data holds, or a ``BoxNetError`` with a line for every problem in it."""
    cases = load_cases(Path(images), Path(clicks), spacing=as_spacing(spacing), channels=channels)
    if not has_background(cases):
        raise BoxNetError(f"{clicks}: {NO_BACKGROUND}; `boxnet label` can still make masks")
    return f"No problems: {describe(cases)}"


def label(images: Location, clicks: Location, *, out: Location, **settings: Any) -> Path:
    """Turn clicks into masks, and return their folder. The settings are those of ``fit``."""
    if (Path(out) / "bundle").exists():
        raise BoxNetError(
            f"{out}: holds a model, which new masks would contradict; run `boxnet fit`, or choose a new folder"
        )
    _train(["rough", "refine"], images, out, clicks_dir=Path(clicks), **{"holdout": "none"} | settings)
    say(f"Masks are in {Path(out) / 'masks'}; look at {Path(out) / 'report.html'}")
    return Path(out) / "masks"


def fit(
    images: Location, clicks: Location | None = None, *, out: Location, masks: Location | None = None, **settings: Any
) -> Path:
    """Train a model from clicks, from ``masks`` or from both, and return its bundle.

    Args:
        settings: ``recipe``; ``config``, one or more overlays; and any id of the bundle's training configs, such as
            ``steps``, ``seed``, ``device``, ``encoder``, ``spacing``, ``quick`` and ``from_run``.
    """
    given = {"clicks_dir": clicks, "masks_dir": masks}
    sources: dict[str, Any] = {key: Path(path) for key, path in given.items() if path is not None}
    if not sources:
        raise BoxNetError("fit needs CLICKS, --masks or both")
    train = partial(_train, ["rough", "refine", "fine"], images)
    if (folds := settings.pop("folds", None)) is None:
        train(out, **settings | sources)
    else:
        from boxnet.scripts.folds import cross_validate

        cross_validate(train, Path(out), folds, settings | sources)
    say(f"The model is in {Path(out) / 'bundle'}; look at {Path(out) / 'report.html'}")
    return Path(out) / "bundle"


def predict(run: Location, images: Location, *, out: Location, **settings: Any) -> Path:
    """Segment images with a RUN or a bundle, and return the folder of masks. Settings are ids of inference.yaml."""
    from boxnet.inference.model import find_bundle

    bundle = find_bundle(run)
    places = {"bundle_root": bundle, "dataset_dir": Path(images), "output_dir": Path(out)}
    if "channels" in settings:  # a bundle of format 1 has no such setting of its own
        settings["evaluator#channels"] = settings.pop("channels")
    _run([bundle / "configs/inference.yaml"], places | settings)
    return Path(out) / "masks"


def score(predicted: Any, truth: Any, *, as_json: bool = False, spacing: Any = None, **settings: Any) -> str:
    """``evaluate``, as a table or as JSON. Trained bundles name this function."""
    from boxnet.scripts.evaluation import evaluate, format_table

    settings |= {key: as_path(settings[key]) for key in ("images", "compare", "out") if settings.get(key) is not None}
    if out := settings.get("out"):  # before the scoring, which may take long
        from boxnet.scripts.evaluation.output import check_output

        check_output(out, as_path(predicted), as_path(truth))
    result = evaluate(as_path(predicted), as_path(truth), spacing=as_spacing(spacing), **settings)
    return json.dumps(result) if as_json else format_table(result)


def _train(
    stages: list[str],
    images: Location,
    out: Location,
    *,
    recipe: str = "default",
    config: Location | Sequence[Location] = (),
    **settings: Any,
) -> None:
    from boxnet.configs import CONFIGS

    if recipe not in RECIPES:
        raise BoxNetError(f"recipe {recipe!r}: choose {' or '.join(RECIPES)}")
    own = [config] if isinstance(config, str | Path) else config
    overlays = [CONFIGS / "paper.yaml"] * (recipe == "paper") + [Path(path) for path in own]
    places = {"dataset_dir": Path(images), "output_dir": Path(out), "stages": stages}
    # MONAI would rewrite a "#" in a plain string, and evaluate one that starts with "$", "@" or "%".
    texts = ("encoder", "from_run", "holdout", "patient")
    settings |= {key: UserString(str(settings[key])) for key in texts if settings.get(key)}
    _run([CONFIGS / "all.yaml", *overlays], places | settings)


def _run(files: Sequence[Path], settings: Mapping[str, Any]) -> None:
    from boxnet.configs import run

    run(files, settings)

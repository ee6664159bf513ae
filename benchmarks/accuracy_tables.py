"""The layout of the tables in docs/accuracy.md."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tables
from experiments import ABLATIONS, FULL_ABLATIONS, KINDS, SHORT_ABLATIONS, TRACING_RATIO


def _rows(results: dict[str, dict[str, Any]], rows: dict[str, tuple[str, ...]]) -> Iterator[list[Any]]:
    """A row for each title, with a cell for each set: the figure at a path of keys."""
    for title, path in rows.items():
        yield [title, *(tables.dig(each, *path) for each in results.values())]


def _three(run: dict[str, float] | None) -> str | None:
    """A model's pixel F1, object Dice and object F1 in one cell."""
    return " / ".join(f"{run[key]:.3f}" for key in ("pixel_f1", "object_dice", "object_f1")) if run else None


def write_tables(page: Path, results: dict[str, dict[str, Any]], compared: str, seeded: str, faulty: str) -> None:
    """Rewrite the tables of the page."""
    flat = {name: each for name, each in results.items() if "label" in each}
    one = results[compared]
    paper_steps = tables.dig(one, "paper", "steps") or 0

    def cells(run: str, *keys: str, of: dict[str, Any] = one) -> list[Any]:
        return [tables.dig(of, run, *key.split(".")) for key in keys]

    masks = {
        "The clicks' outline alone": ("label", "outline", "mean_iou"),
        "**`boxnet label`**": ("label", "mean_iou"),
        "The outline alone, noisy clicks": ("label-noisy", "outline", "mean_iou"),
        "**`boxnet label`**, noisy clicks": ("label-noisy", "mean_iou"),
    }
    peers = {
        "GrabCut": "grabcut",
        "SAM 2.1 tiny": "sam",
        "The clicks' outline alone": "outline",
        "**`boxnet label`**": "ours",
    }
    models = {
        f"{figure}, {source}": (run, key)
        for figure, key in (("Pixel F1", "pixel_f1"), ("Object Dice", "object_dice"))
        for source, run in (("**from clicks**", "fit"), ("from full masks", "fit-masks"))
    }
    trust = {
        "Masks": "objects",
        "With IoU under 0.75": "poor",
        "Of those, in the least confident tenth": "poor_in_tenth",
    }
    test, both = ("pixel_f1", "object_dice"), ("outline.mean_iou", "mean_iou")
    made = {
        "masks": (["Mean IoU", *flat], _rows(flat, masks)),
        "peers": (["Mean IoU", *flat], _rows(flat, {k: (f"peer-{v}", "mean_iou") for k, v in peers.items()})),
        "models": (["Test images", *flat], _rows(flat, models)),
        "volumes": (
            ["Mean 3D Dice", "From clicks", "From full masks"],
            [
                [name, *(tables.dig(each, run, "mean_dice") for run in ("fit", "fit-masks"))]
                for name, each in results.items()
                if name not in flat
            ],
        ),
        "seeds": (
            [f"Seed, on {seeded}", "Pixel F1", "Object Dice"],
            [[seed, *cells(run, *test, of=results[seeded])] for seed, run in enumerate(("fit", "seed-1"))],
        ),
        "confidence": (["", *flat], _rows(flat, {k: ("label", v) for k, v in trust.items()})),
        "few": (
            ["Annotated images", "Objects", "Outline alone", "`label`"],
            [[run.split("-")[1], *cells(run, "objects", *both)] for run in one if run.startswith("few-")],
        ),
        "kinds": (
            ["Mean IoU", "Outline alone", "`label`"],
            [[title, *cells(f"kind-{k}", *both)] for k, title in KINDS.items()],
        ),
        "ideas": (
            ["Masks", "Mean IoU"],
            [
                ["The default", *cells("kind-six", "mean_iou")],
                *([title, *cells(n, "mean_iou")] for n, (title, _) in ABLATIONS.items()),
            ],
        ),
        "short": (
            ["Test images", "Pixel F1", "Object Dice"],
            [
                ["The default", *cells("short", *test)],
                *([title, *cells(f"short-{n}", *test)] for n, (title, _) in SHORT_ABLATIONS.items()),
                ["The rough network alone", *cells("short-stages", "rough.pixel_f1", "rough.object_dice")],
                [
                    "The rough network, then a graph search",
                    *cells("short-stages", "search.pixel_f1", "search.object_dice"),
                ],
                [f"Full masks of 1 image in {TRACING_RATIO}", *cells("short-traced", *test)],
                [f"`--recipe paper`, {paper_steps:,} of its 20,000 steps", *cells("paper", *test)],
            ],
        ),
    }
    ablated = {name: each for name, each in results.items() if "fit-cold" in each}
    titles = {"fit": "The default"} | {f"fit-{name}": title for name, (title, _) in FULL_ABLATIONS.items()}
    made["full"] = (
        ["Pixel F1 / object Dice / object F1", *ablated],
        [[title, *(_three(each[run]) for each in ablated.values())] for run, title in titles.items()],
    )
    made["long"] = (
        [f"From clicks, on {compared}", "Masks' mean IoU", "Pixel F1", "Object Dice"],
        [["`--steps 3600`", *cells("long", "masks.mean_iou", *test)]],
    )
    made["half"] = (
        [f"Annotated, on {compared}", "Pixel F1", "Object Dice"],
        [["All of each image", *cells("short", *test)], ["The left half, marked as a region", *cells("half", *test)]],
    )
    made["faults"] = (
        ["Deleted objects listed", "Displaced clicks listed", "Entries that are planted faults"],
        [cells("planted", "deleted", "displaced", "listed", of=results[faulty])],
    )
    made["ranking"] = (["Models", "Their object Dice", "Spearman"], [cells("ranking", "models", "spread", "spearman")])
    made["challenge"] = (
        ["Test A / test B", "Object F1", "Object Dice", "Object Hausdorff"],
        [
            [title, *cells("challenge", f"{run}.glas_f1", f"{run}.object_dice", f"{run}.object_hausdorff")]
            for title, run in (("**BoxNet, from clicks**", "fit"), ("BoxNet, from full masks", "fit-masks"))
        ],
    )
    tables.rewrite(page, made)

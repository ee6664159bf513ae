"""Make the tables of docs/accuracy.md:  python benchmarks/accuracy.py DATA OUT

DATA holds a folder for each set, with train/{images,masks,clicks,clicks_noisy} and test/{images,masks}. Runs and their
figures are kept in OUT, so the command can be stopped and started again. Use a new OUT after changing the code.
"""

import argparse
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import trust
from accuracy_tables import write_tables
from experiments import (
    ABLATIONS,
    FULL_ABLATIONS,
    KINDS,
    PEER_IMAGES,
    SHORT,
    SHORT_ABLATIONS,
    TRACING_RATIO,
    DataSet,
    Figures,
    ablated,
    fitted,
    labelled,
    outline,
    peer,
    remembered,
    stages,
)

from boxnet.imaging import find_images, open_image
from boxnet.scripts.evaluation import score_pairs
from boxnet.training.schedule import STEPS

type Runs = dict[str, Callable[[], Figures]]


def main_runs(data: DataSet) -> Runs:
    """The default recipe, and its peers, on one set."""
    runs: Runs = {
        "fit": partial(fitted, data, "fit", data.clicks()),
        "fit-masks": partial(fitted, data, "fit-masks", None, masks=data.masks),
    }
    if open_image(next(iter(find_images(data.images).values()))).is_volume:
        return runs
    some = data.some(PEER_IMAGES)
    runs["label"] = partial(labelled, data, "label", data.clicks())
    if data.clicks("clicks_noisy").exists():
        runs["label-noisy"] = partial(labelled, data, "label-noisy", data.clicks("clicks_noisy"))
    runs["peer-ours"] = lambda: score_pairs(data.pairs(data.out / "label/masks", some))
    runs["peer-outline"] = lambda: outline(data, data.few(PEER_IMAGES))
    return runs | {f"peer-{name}": partial(peer, data, name, some) for name in ("grabcut", "sam")}


def comparisons(data: DataSet, paper_steps: int) -> Runs:
    """What is measured on one set only."""
    runs: Runs = {}
    for count in (5, 1):
        runs[f"few-{count}"] = lambda count=count: labelled(data, f"few-{count}", data.few(count))
    for kind in KINDS:
        runs[f"kind-{kind}"] = lambda k=kind: labelled(data, f"kind-{k}", data.of_kind(k), steps=SHORT)
    for name, (_, settings) in ABLATIONS.items():
        runs[name] = lambda n=name, s=settings: labelled(
            data, n, data.of_kind("six"), like="kind-six", steps=SHORT, **s
        )
    short = partial(fitted, data, steps=SHORT)
    runs["long"] = partial(fitted, data, "long", data.clicks(), steps=STEPS)
    runs["short"] = partial(short, "short", data.clicks())
    runs["short-stages"] = partial(stages, data, "short")
    for name, (_, settings) in SHORT_ABLATIONS.items():
        runs[f"short-{name}"] = partial(ablated, data, "short", name, steps=SHORT, **settings)
    runs["half"] = lambda: short("half", data.left_half())
    traced = len(data.some(10**6)) // TRACING_RATIO
    runs["short-traced"] = lambda: short("short-traced", None, masks=data.few_masks(traced))
    runs["paper"] = lambda: (
        fitted(data, "paper", data.clicks(), recipe="paper", steps=paper_steps) | {"steps": paper_steps}
    )
    runs["ranking"] = partial(trust.ranking, data)
    if any(data.root.glob("test/masks/testA*")):
        runs["challenge"] = partial(trust.challenge, data)
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--compare-on", default="glas", help="the set for the comparisons")
    parser.add_argument("--ideas-on", nargs="+", default=["glas", "nuclei"], help="the sets for full-length ablations")
    parser.add_argument("--seeds-on", default="busi", help="the set for the spread between seeds")
    parser.add_argument("--faults-on", default="nuclei", help="the set in which faults are planted")
    parser.add_argument("--paper-steps", type=int, default=60, help="20000 is the paper's, and needs a GPU")
    parser.add_argument(
        "--only", nargs="*", default=["*"], metavar="SET/RUN", help="patterns of the runs to make, in order"
    )
    parser.add_argument("--page", type=Path, default=Path(__file__).parents[1] / "docs/accuracy.md")
    given = parser.parse_args()
    sets = {root.name: DataSet(root, given.out / root.name) for root in sorted(given.data.iterdir()) if root.is_dir()}
    runs = {name: main_runs(data) for name, data in sets.items()}
    for name, (idea, (_, settings)) in product(given.ideas_on, FULL_ABLATIONS.items()):
        runs[name][f"fit-{idea}"] = partial(ablated, sets[name], "fit", idea, **settings)
    runs[given.compare_on] |= comparisons(sets[given.compare_on], given.paper_steps)
    runs[given.faults_on]["planted"] = partial(trust.planted, sets[given.faults_on])
    seeded = sets[given.seeds_on]
    runs[given.seeds_on]["seed-1"] = partial(fitted, seeded, "seed-1", seeded.clicks(), seed=1)

    def figures(pattern: str) -> dict[str, dict[str, Any]]:
        return {
            name: {
                run: remembered(
                    given.out / name / "figures" / f"{run}.json", make if fnmatch(f"{name}/{run}", pattern) else None
                )
                for run, make in each.items()
            }
            for name, each in runs.items()
        }

    for pattern in given.only:
        figures(pattern)
    write_tables(given.page, figures(""), given.compare_on, given.seeds_on, given.faults_on)


if __name__ == "__main__":
    main()

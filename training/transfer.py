"""Starting a run's networks from those of an earlier model, and keeping the masks of objects that have not changed."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from torch import nn

from boxnet.datasets.cases import Case, image_digest
from boxnet.datasets.earlier import Earlier
from boxnet.datasets.plan import Plan
from boxnet.errors import BoxNetError
from boxnet.folder import digest, read_record, write_record
from boxnet.graphsearch import Boundary
from boxnet.inference.model import find_bundle
from boxnet.networks.weights import transfer_weights
from boxnet.settings import as_path
from boxnet.training.boundaries import boundaries_path, read_boundaries
from boxnet.training.run_folder import RunFolder


def earlier_model(run: Any) -> Earlier | None:
    """The model of a RUN or bundle to go on from, if one is given."""
    return None if run is None else Earlier(find_bundle(as_path(run)))


def start_network(network: nn.Module, earlier: Earlier, plan: Plan) -> None:
    """Give the rough or the fine network the earlier fine network's weights. A new class starts with none."""
    before, rows = earlier.plan, list[int | None]()
    names = [(n, name) for n, layer in enumerate(before.layers) for name in ("object", "core", *layer)]
    for layer, source in zip(plan.layers, _layers(before, plan), strict=True):
        wanted = [(source, name) for name in ("object", "core", *layer)]
        rows += [names.index(name) if name in names else None for name in wanted]
    transfer_weights(network, earlier.weights, rows, len(names))


def start_boundary_network(network: nn.Module, earlier: Earlier, plan: Plan) -> None:
    """Likewise, if the earlier model has a boundary network."""
    if (weights := earlier.weights.with_name("boundary.pt")).exists():
        transfer_weights(network, weights, _layers(earlier.plan, plan), len(earlier.plan.layers))


def _layers(before: Plan, plan: Plan) -> list[int | None]:
    """For each layer, the earlier one that held its first class."""
    held = {number: n for n, layer in enumerate(before.layers) for number in layer}
    return [held.get(min(layer)) for layer in plan.layers]


def note_objects(folder: RunFolder, case: Case) -> None:
    """Record what each of an image's boundaries was made from."""
    write_record(_notes_path(folder, case), {"objects": _object_keys(case)})


def unchanged_boundaries(folder: RunFolder, case: Case) -> dict[int, Boundary]:
    """By position, the earlier run's boundaries of the objects whose image and clicks are as they were."""
    if (earlier := folder.study.earlier) is None:
        return {}
    before = RunFolder(path=earlier.bundle.parent, study=folder.study)
    try:
        keys = read_record(_notes_path(before, case)).get("objects", [])
        stored = dict(zip(keys, read_boundaries(before, case.stem), strict=True))
    except BoxNetError, ValueError:  # work/ is only a cache
        return {}
    return {position: stored[key] for position, key in enumerate(_object_keys(case)) if key in stored}


def _notes_path(folder: RunFolder, case: Case) -> Path:
    return boundaries_path(folder, case.stem).with_suffix(".objects")


def _object_keys(case: Case) -> list[str]:
    """For each shape, a key that changes with the image and with any entry of its object. Groups may be renumbered."""
    image, entries, places = image_digest(case.open()), defaultdict[int, list[str]](list), []
    for shape, number in zip(case.annotation.objects, case.annotation.instance_ids(), strict=True):
        places.append((number, len(entries[number])))
        entries[number].append(shape.model_dump_json(exclude={"group"}))
    keys = {number: digest(image, own) for number, own in entries.items()}
    return [f"{keys[number]}-{place}" for number, place in places]

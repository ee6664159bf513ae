"""The model that a run goes on from: what of its plan and its split must stay."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from boxnet.datasets.cases import Case, file_digest
from boxnet.datasets.plan import Plan
from boxnet.datasets.split import pixel_digest
from boxnet.errors import BoxNetError
from boxnet.files import read_json
from boxnet.folder import digest

SPLIT = "configs/split.json"
SCALE_RANGE = 1.5  # the earlier scale stays unless that of the new data differs by this factor
_NETWORK = (
    "colours",
    "channel_names",
    "is_colour",
    "selection",
    "stored_channels",
    "context",
    "orientation",
    "window",
    "strides",
)
_SCALE = ("scale", "zoom", "slice_zoom", "spacing", "slice_spacing")


class Split(NamedTuple):
    """The images that a model and those before it were measured on and trained on, by ``image_key``."""

    held_out: frozenset[str] = frozenset()
    trained: frozenset[str] = frozenset()

    def then(self, held_out: Iterable[str], trained: Iterable[str]) -> Split:
        """After a further run."""
        learnt = self.trained.union(trained)
        return Split(self.held_out.union(held_out) - learnt, learnt)


def image_key(case: Case) -> str:
    """Recognises an image under any name, and tells nothing of it."""
    return pixel_digest(case)[:16]


@dataclass(frozen=True)
class Earlier:
    """A trained bundle, which may still lie in its run."""

    bundle: Path

    @cached_property
    def plan(self) -> Plan:
        """Its plan."""
        return Plan.load(self.bundle / "configs/plan.json")

    @property
    def weights(self) -> Path:
        """Of its fine network."""
        return self.bundle / "models/model.pt"

    @cached_property
    def fingerprint(self) -> str:
        """Changes if the model does."""
        return digest(file_digest(self.weights), self.plan.model_dump())

    def split(self, cases: Sequence[Case]) -> Split:
        """Its split. Format 1 has it only by name, in the run; a bare bundle of that format may have seen any image."""
        if (path := self.bundle / SPLIT).exists():
            try:
                return Split(**{name: frozenset(keys) for name, keys in read_json(path).items()})
            except AttributeError, TypeError:
                raise BoxNetError(f"{path}: needs the lists held_out and trained") from None
        run = self.bundle.parent
        scored = read_json(path).get("per_image", ()) if (path := run / "evaluation.json").exists() else ()
        receipts = run / ".receipts"
        seen = (case for case in cases if not receipts.is_dir() or (receipts / f"{case.stem}.json").exists())
        held_out = [case for case in cases if case.stem in scored]
        return Split().then(map(image_key, held_out), (image_key(case) for case in seen if case not in held_out))

    def adapted(self, plan: Plan) -> Plan:
        """The plan of the new data, changed so that this model's weights suit it. Every class keeps its number."""
        own = self.plan
        labels = own.labels + [label for label in plan.labels if label and label not in own.labels]
        numbers = {label: number for number, label in enumerate(labels, 1) if label}
        depths = {label: (plan if label in plan.labels else own).layer(label) for label in numbers}
        layers = [[numbers[label] for label in numbers if depths[label] == n] for n in sorted({*depths.values()})]
        kept = {name: getattr(own, name) for name in _NETWORK} | {"labels": labels, "layers": layers}
        if bool(own.spacing) == bool(plan.spacing):
            enlargement = own.scale / (own.spacing or 1) / (plan.scale / (plan.spacing or 1))
            if 1 / SCALE_RANGE < enlargement * own.zoom / plan.zoom < SCALE_RANGE:
                shown = own.zoom / plan.zoom if own.strides else 1
                kept |= {name: getattr(own, name) for name in _SCALE}
                area = (enlargement * shown) ** 2
                kept |= {"typical": plan.typical * enlargement, "min_area": plan.min_area * area}
                kept["min_volume"] = plan.min_volume * area * own.slice_zoom / plan.slice_zoom
        return plan.replace(**kept, patch=own.patch if own.strides else plan.patch)

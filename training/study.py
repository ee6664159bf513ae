"""The data and the output folder that the stages of one run share."""

import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from boxnet import __version__
from boxnet.datasets.cache import ArrayCache
from boxnet.datasets.cases import Case, describe, has_background, load_cases
from boxnet.datasets.plan import Plan
from boxnet.datasets.planes import Plane, cut_planes
from boxnet.datasets.split import held_out
from boxnet.datasets.view import View
from boxnet.errors import BoxNetError
from boxnet.files import write_json
from boxnet.folder import claim, digest, read_record, write_record
from boxnet.imaging import MaskKind
from boxnet.parallel import in_threads, is_first, once
from boxnet.progress import say, track
from boxnet.settings import as_path, as_spacing

# Where each part of a whole run begins and ends, for progress.json.
_SPANS = {
    "Reading": (0.0, 0.02),
    "Rough network": (0.02, 0.25),
    "Boundary network": (0.25, 0.3),
    "Graph search": (0.3, 0.35),
    "Fine network": (0.35, 0.99),
}


class Study:
    """Annotated images, checked and planned for on first use.

    Each stage works in ``output_dir/work/<stage>``. Its ``stamp.json`` says what it was made from, so a stage is
    resumed or reused only if the data, its settings and the stages before it are unchanged.
    """

    def __init__(
        self,
        *,
        images: Any,
        output_dir: Any,
        clicks: Any = None,
        masks: Any = None,
        mask_kind: MaskKind | None = None,
        spacing: Any = None,
        holdout: Any = "auto",
        patient: Any = None,
        rescale: bool = True,
    ) -> None:
        self.images, self.folder = as_path(images), as_path(output_dir)
        self.clicks, self.masks = (None if path is None else as_path(path) for path in (clicks, masks))
        self.mask_kind, self.spacing, self.rescale = mask_kind, as_spacing(spacing), rescale
        self._holdout, self._is_open = (str(holdout or "none"), str(patient) if patient else None), False

    @cached_property
    def cases(self) -> list[Case]:
        """The annotated images."""
        return load_cases(self.images, self.clicks, masks=self.masks, mask_kind=self.mask_kind, spacing=self.spacing)

    @cached_property
    def plan(self) -> Plan:
        """The settings that follow from them."""
        return Plan.derive(self.cases, rescale=self.rescale)

    @cached_property
    def held_out(self) -> set[str]:
        """The stems of the images that neither the rough nor the fine network trains on."""
        return held_out(self.cases, *self._holdout)

    @cached_property
    def has_rough(self) -> bool:
        """Whether there is a rough network. With no known background it would see objects everywhere."""
        return has_background(self.cases)

    @cached_property
    def fingerprint(self) -> str:
        """Of the images and their annotation."""
        return digest([(case.stem, case.digest) for case in self.cases])

    @cached_property
    def planes(self) -> list[tuple[Case, Plane]]:
        """Every plane, image by image. Stores hold an array for each, in this order."""
        views = ((case, View(case.open(), self.plan)) for case in self.cases)
        return [(case, plane) for case, view in views for plane in cut_planes(view, case.annotation)]

    @cached_property
    def numbers(self) -> dict[str, list[int]]:
        """The positions in ``planes`` of each image's planes, by stem."""
        numbers: dict[str, list[int]] = {case.stem: [] for case in self.cases}
        for number, (case, _) in enumerate(self.planes):
            numbers[case.stem].append(number)
        return numbers

    @cached_property
    def pixels(self) -> ArrayCache:
        """The pixels of each plane."""

        def read(case: Case) -> Iterable[np.ndarray]:
            view, numbers = View(case.open(), self.plan), self.numbers[case.stem]
            arrays = (view.read(self.planes[number][1].window) for number in numbers)
            return list(arrays) if len(numbers) == 1 else arrays

        store = ArrayCache(self.begin("planes") / "pixels.bin")
        cases = self.track(in_threads(read, self.cases), "Reading", len(self.cases))
        once(lambda: None if store.exists() else store.write(array for arrays in cases for array in arrays))
        return store

    @contextmanager
    def open(self) -> Iterator[None]:
        """Check the data, then hold the output folder. The stages of one run nest this."""
        if self._is_open:
            yield
            return
        _ = self.held_out, self.planes
        with claim(self.folder, "training", filter(None, (self.images, self.clicks, self.masks))):
            say(describe(self.cases) + (f" Held out: {len(self.held_out)}." if self.held_out else ""))
            self._is_open = True
            try:
                yield
            finally:
                self._is_open = False

    def work(self, stage: str) -> Path:
        """A stage's folder."""
        return self.folder / "work" / stage

    def begin(self, stage: str, settings: Any = None, after: Sequence[str] = ()) -> Path:
        """A stage's folder, emptied if what it holds was made from anything else."""
        folder, earlier = self.work(stage), [self.made(name)["key"] for name in after]
        stamp = {"data": self._data, "key": digest(self._data, settings, earlier), "settings": settings}
        stamp["after"] = dict(zip(after, earlier, strict=True))

        def reset() -> None:
            before = self.stamp(stage)
            if before.get("key") != stamp["key"]:
                if before and settings:
                    changed = "settings" if before.get("data") == self._data else "data"
                    say(f"The {changed} changed, so the {stage} stage runs again.")
                (folder / "stamp.json").unlink(missing_ok=True)
                if folder.exists():
                    shutil.rmtree(folder)
                write_record(folder / "stamp.json", stamp)

        once(reset)
        return folder

    def finish(self, stage: str) -> None:
        """Mark a stage as done."""
        once(lambda: write_record(self.work(stage) / "stamp.json", self.stamp(stage) | {"done": True}))

    def stamp(self, stage: str) -> dict[str, Any]:
        """What a stage was begun with: its "key" and its "settings", and whether it is "done"."""
        return read_record(self.work(stage) / "stamp.json")

    def made(self, stage: str) -> dict[str, Any]:
        """The stamp of a stage that must be finished, and on this data."""
        stamp = self.stamp(stage)
        stale = any(self.made(name)["key"] != key for name, key in stamp.get("after", {}).items())
        if stale or not stamp.get("done") or stamp["data"] != self._data:
            raise BoxNetError(f"{self.folder}: the {stage} stage has not run on this data; run {stage}.yaml first")
        return stamp

    def track[Item](self, items: Iterable[Item], stage: str, total: int, done: int = 0) -> Iterator[Item]:
        """Yield ``items`` under a progress bar, and keep ``progress.json`` up to date for other programs."""
        (start, end), last = _SPANS[stage], 0.0
        for count, item in enumerate(track(items, stage, total, done), done):
            if time.monotonic() - last > 1:
                self.tell(stage, count, total, start + (end - start) * count / total)
                last = time.monotonic()
            yield item

    def tell(self, stage: str, done: int, total: int, fraction: float) -> None:
        """Write ``progress.json``."""
        if is_first():
            write_json(
                self.folder / "progress.json", {"stage": stage, "done": done, "total": total, "fraction": fraction}
            )

    @cached_property
    def _data(self) -> str:
        return digest(__version__, self.fingerprint, self.plan.model_dump(), sorted(self.held_out))

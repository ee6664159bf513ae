"""A run's output folder: its lock, and the record of what each stage was made from."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from boxnet import __version__
from boxnet.datasets.cache import ArrayCache
from boxnet.datasets.cases import describe
from boxnet.datasets.study import Study
from boxnet.errors import BoxNetError
from boxnet.files import read_json
from boxnet.folder import claim, digest, read_record, write_record
from boxnet.parallel import once
from boxnet.progress import say
from boxnet.settings import as_path
from boxnet.training.progress_file import ProgressFile


class RunFolder:
    """The folder of one run on one study. Stages run while it is ``open``.

    Each stage works in ``work/<stage>``. Its ``stamp.json`` says what it was made from, so a stage is resumed or reused
    only if the data, its settings and the stages before it are unchanged.
    """

    def __init__(self, *, path: Any, study: Study) -> None:
        self.path, self.study = as_path(path), study
        self.progress = ProgressFile(self.path / "progress.json")
        self._closing: ExitStack | None = None

    @contextmanager
    def open(self) -> Iterator[None]:
        """Check the data, then hold the folder. This may be nested."""
        if self._closing:
            yield
            return
        study = self.study
        if study.earlier and study.earlier.bundle.resolve() == (self.path / "bundle").resolve():
            raise BoxNetError(f"{self.path}: holds the model to go on from; choose a new folder")
        _ = study.held_out, study.planes
        with ExitStack() as self._closing:
            self._closing.callback(setattr, self, "_closing", None)
            inputs = filter(None, (study.images, study.clicks, study.masks))
            self._closing.enter_context(claim(self.path, "training", inputs))
            say(describe(study.cases) + (f" Held out: {len(study.held_out)}." if study.held_out else ""))
            yield

    def work(self, stage: str) -> Path:
        """A stage's folder."""
        return self.path / "work" / stage

    def cache(self, path: Path) -> ArrayCache:
        """A cache that is unmapped when this folder is closed, so that Windows can delete it."""
        cache = ArrayCache(path)
        if self._closing:
            self._closing.callback(cache.close)
        return cache

    def begin(self, stage: str, settings: Mapping[str, Any] | None, after: Sequence[str] = ()) -> Path:
        """A stage's folder, emptied if what it holds was made from anything else, or if ``settings`` are unknown."""
        folder, earlier = self.work(stage), {name: self.made(name)["key"] for name in after}

        def reset() -> None:
            before = self.stamp(stage)
            key = digest(self._data, earlier, before.get("key") if settings is None else settings)
            if before.get("key") != key:
                if before and settings and stage != "planes":
                    changed = "settings" if before.get("data") == self._data else "data"
                    say(f"The {changed} changed, so the {stage} stage runs again.")
                (folder / "stamp.json").unlink(missing_ok=True)
                if folder.exists():
                    shutil.rmtree(folder)
                stamp = {"data": self._data, "key": key, "settings": settings or {}, "after": earlier}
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
            raise BoxNetError(f"{self.path}: the {stage} stage has not run on this data; run {stage}.yaml first")
        return stamp

    @cached_property
    def _data(self) -> str:
        study = self.study
        earlier = study.earlier and study.earlier.fingerprint
        return digest(__version__, study.fingerprint, study.plan.model_dump(), sorted(study.held_out), earlier)


def earlier_classes(run: Any) -> list[str]:
    """The labels of classes 1, 2 and so on in an earlier run's ``labels.json``. Empty if there is no sound one."""
    with suppress(BoxNetError, AttributeError, ValueError):
        names = {int(number): str(name) for number, name in read_json(as_path(run) / "labels.json").items()}
        return [names.get(number, "") for number in range(1, min(max(names), 2**16) + 1)]
    return []

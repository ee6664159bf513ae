"""The preprocessed pixels that all stages train on."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.datasets.cache import ArrayCache
from boxnet.datasets.cases import Case
from boxnet.parallel import in_threads, once
from boxnet.training.run_folder import RunFolder
from boxnet.transforms.preprocessing import Pipeline, default_preprocessing, preprocess, preprocess_slices


class Pixels:
    """Runs ``preprocessing`` once on each plane of a study, and keeps the result in the run's folder.

    Args:
        settings: a description of ``preprocessing``, by which an earlier cache is recognised.
    """

    def __init__(
        self, *, folder: RunFolder, preprocessing: Pipeline | None = None, settings: Mapping[str, Any] | None = None
    ) -> None:
        self.folder, self.settings = folder, settings
        self.preprocessing = preprocessing or default_preprocessing(folder.study.plan)
        self._paths: dict[str, Path] = {}

    def cache(self) -> ArrayCache:
        """An array for each plane."""
        return self._cached("pixels.bin", self._arrays)

    def volumes(self) -> ArrayCache:
        """For a 3D network, an array of (slices, rows, columns, channels) for each image."""
        return self._cached("volumes.bin", self._volumes)

    def _cached(self, name: str, arrays: Callable[[], Iterator[np.ndarray]]) -> ArrayCache:
        if name not in self._paths:
            path = self.folder.begin("planes", self.settings) / name
            once(lambda: None if ArrayCache(path).exists() else ArrayCache(path).write(arrays()))
            self._paths[name] = path
        return self.folder.cache(self._paths[name])

    def _volumes(self) -> Iterator[np.ndarray]:
        study = self.folder.study

        def read(case: Case) -> np.ndarray:
            return np.stack(list(preprocess_slices(self.preprocessing, study.view(case), range(case.depth))))

        yield from self.folder.progress.track(in_threads(read, study.cases), "Reading", len(study.cases))

    def _arrays(self) -> Iterator[np.ndarray]:
        study = self.folder.study

        def read(case: Case) -> Iterable[np.ndarray]:
            view, numbers = study.view(case), study.numbers[case.stem]
            arrays = (preprocess(self.preprocessing, view, study.planes[number][1].window) for number in numbers)
            return list(arrays) if len(numbers) == 1 else arrays

        for arrays in self.folder.progress.track(in_threads(read, study.cases), "Reading", len(study.cases)):
            yield from arrays

"""Segmenting a folder of images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai.data import Dataset

from boxnet.datasets.cases import image_digest
from boxnet.errors import BoxNetError
from boxnet.folder import claim
from boxnet.imaging import find_images, open_image, stem
from boxnet.inference.model import Model
from boxnet.inference.slides.prediction import predict_slide
from boxnet.outputs.exporting import check_export
from boxnet.outputs.results import Results
from boxnet.parallel import gather, in_threads, my_share, once
from boxnet.progress import say, track
from boxnet.settings import as_path, as_spacing


class ImageFiles(Dataset):
    """The images of a folder, a file or a datalist, as ``{"image": path}``. Trained bundles name this class."""

    def __init__(self, source: Any) -> None:
        self.source = as_path(source)
        super().__init__([{"image": path} for path in find_images(self.source).values()])


class Predictor:
    """Writes the masks of every image that has none yet, or outdated ones. Trained bundles name this class.

    Args:
        spacing: millimetres a pixel, where a file lacks it.
        export: further formats to write.
    """

    def __init__(
        self, *, model: Model, dataset: Dataset, output_dir: Any, spacing: Any = None, export: Sequence[str] = ()
    ) -> None:
        self.model, self.spacing = model, as_spacing(spacing)
        self.paths = [Path(item["image"]) for item in dataset.data]
        self.results = Results(as_path(output_dir), model.labels, export)

    def run(self) -> None:
        """Segment. An image that fails costs no other its masks: at the end, ``BoxNetError`` names each one."""
        folder, paths = self.results.folder, my_share(self.paths)
        with claim(folder, "prediction", [*self.paths, self.model.weights]):
            once(self._refuse_mixing)
            failures = [line for line in track(in_threads(self._predict, paths), "Predicting", len(paths)) if line]
            failures = [line for lines in gather(failures) for line in lines]
            once(self.results.finish)
        say(f"Masks of {len(self.paths) - len(failures)} of {len(self.paths)} images are in {folder / 'masks'}")
        if failures:
            raise BoxNetError("\n".join(failures))

    def _refuse_mixing(self) -> None:
        for other in sorted(set(self.results.stems()) - set(map(stem, self.paths))):
            if self.results.receipt(other)["made_from"]["model"] != self.model.fingerprint:
                raise BoxNetError(f"{self.results.folder}: holds another model's masks of {other}; choose a new folder")

    def _predict(self, path: Path) -> str | None:
        """Write one image's files, or say why not."""
        made_from = None
        try:
            image = open_image(path, self.spacing)
            made_from = {"model": self.model.fingerprint, "image": image_digest(image)}
            for format in self.results.exports:
                check_export(format, image)
            if self.results.has(image.stem, made_from):
                return None
            if image.is_slide:
                predict_slide(self.results, image, self.model, made_from)
                return None
            instances = self.model.segment(image)
        except (BoxNetError, MemoryError) as error:
            if self.results.receipt(stem(path)).get("made_from") != made_from:
                self.results.remove(stem(path))
            return f"{path}: too large for the free memory" if isinstance(error, MemoryError) else str(error)
        self.results.write(image, instances, made_from)  # a full disk stops the run
        return None

"""Segmenting a folder of images."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from monai.data import Dataset

from boxnet.datasets.appearance import UNLIKE
from boxnet.datasets.cases import image_digest
from boxnet.errors import BoxNetError, describe_failure, is_disk_full, is_out_of_memory
from boxnet.folder import claim
from boxnet.imaging import Channels, Image, find_images, image_path, open_image, stem, unread_images
from boxnet.imaging.notices import some
from boxnet.inference.model import Model
from boxnet.inference.slides.prediction import predict_slide
from boxnet.ledger import set_aside
from boxnet.networks.processes import join_processes
from boxnet.outputs.results import Results
from boxnet.outputs.summary import Summary
from boxnet.parallel import gather, in_threads, my_share, once
from boxnet.progress import say, track
from boxnet.settings import as_path, as_spacing


class ImageFiles(Dataset):
    """The images of a folder, a file or a datalist, as ``{"image": path}``. Trained bundles name this class."""

    def __init__(self, source: Any) -> None:
        self.source = as_path(source)
        super().__init__([{"image": path} for path in find_images(self.source).values()])


def unlike_training(summary: Summary) -> list[str]:
    """The stems of the images that are of another kind than the model has seen."""
    return [name for name, about in summary.images.items() if about["likeness"] < UNLIKE]


class _Failure(NamedTuple):
    path: Path
    message: str
    out_of_memory: bool
    made_from: dict[str, str] | None


class Predictor:
    """Writes the masks of every image that has none yet, or outdated ones.

    The processes that ``torchrun`` starts share the images out.

    Args:
        spacing: millimetres a pixel, where a file lacks it.
        channels: the ones to use, by name or by number from 1. By default, those that the model knows by name, or all.
        export: further formats to write.
    """

    def __init__(
        self,
        *,
        model: Model,
        dataset: Dataset,
        output_dir: Any,
        spacing: Any = None,
        channels: Channels = (),
        export: Sequence[str] = (),
    ) -> None:
        self.model, self.spacing, self.channels = model, as_spacing(spacing), channels
        if self.spacing and not model.plan.spacing:
            raise BoxNetError(
                f"{model.weights}: its training images stated no pixel size, so it cannot scale images to match; "
                "give theirs with --training-spacing, which may equal --spacing"
            )
        self.paths = [image_path(item["image"]) for item in dataset.data]
        self.source = dataset.source if isinstance(dataset, ImageFiles) else None
        if self.source and channels:  # they decide whether a fourth axis is time
            self.paths = list(find_images(self.source, channels).values())
        self.results = Results(as_path(output_dir), model.labels, export)

    def run(self) -> None:
        """Segment. An image that fails costs no other its masks: at the end, ``BoxNetError`` names each one."""
        if torch.distributed.is_torchelastic_launched():
            join_processes(self.model.device)
        folder, paths = self.results.folder, my_share(self.paths)
        with claim(folder, "prediction", [*self.paths, self.model.weights]):
            once(self._prepare_folder)
            outcomes = list(track(in_threads(self._attempt, paths), "Predicting", len(paths)))
            # Images that ran side by side shared the memory, so one may fit alone.
            outcomes = [self._attempt(each.path) if each and each.out_of_memory else each for each in outcomes]
            failures = [each for share in gather(outcomes) for each in share if each]
            problems = once(lambda: self._finish(failures))
        say(f"Masks of {len(self.paths) - len(failures)} of {len(self.paths)} images are in {folder / 'masks'}")
        if problems:
            raise BoxNetError("\n".join(problems))

    def open(self, path: Path) -> Image:
        """One of the images."""
        return open_image(path, self.spacing, self.channels)

    def conclude(self, summary: Summary, problems: Sequence[str]) -> None:
        """For a subclass: the first process calls this once the tables are written, while it holds the folder."""

    def _prepare_folder(self) -> None:
        """Refuse to mix images or models under one name or in one table, and archive the masks of images that left."""
        results, paths = self.results, {stem(path): path for path in self.paths}
        receipts = results.receipts()
        others = [other for other, receipt in receipts.items() if other not in paths and receipt.get("made_from")]
        gone = [other for other in others if (source := results.source(other)) and not source.exists()]
        for other in sorted(set(others) - set(gone)):
            if receipts[other]["made_from"]["model"] != self.model.fingerprint:
                raise BoxNetError(f"{results.folder}: holds another model's masks of {other}; choose a new folder")
        for name, path in paths.items():
            if self._differs_from_unplaced(path, receipts.get(name, {})):
                raise BoxNetError(f"{results.folder}: holds the masks of another {name}; choose a new folder")
        results.refuse_other_images(paths, self.open)
        if gone and (results.folder / "objects.csv").exists():
            set_aside(results.folder, "objects.csv", copy=True)
        for other in gone:
            results.remove(other, archive=True)
        if gone:
            say(f"Images that are gone, such as {gone[0]}: {len(gone)}. Their results are in {results.folder / 'kept'}")

    def _differs_from_unplaced(self, path: Path, receipt: dict[str, Any]) -> bool:
        """A receipt of format 1 does not say where its image was, so only the same content is the same image."""
        if "source" not in receipt and (earlier := receipt.get("made_from", {}).get("image")):
            with suppress(BoxNetError):  # an unreadable image is named later
                return earlier != image_digest(self.open(path))
        return False

    def _attempt(self, path: Path) -> _Failure | None:
        """Write one image's files, or say why not. Only a full disk stops the run."""
        made_from = None
        try:
            image = self.open(path)
            made_from = {"model": self.model.fingerprint, "image": image_digest(image)}
            made_from |= {"channels": str(self.channels)} if self.channels else {}
            if self.results.has(image.stem, made_from):
                return None
            if image.is_slide:
                predict_slide(self.results, image, self.model, made_from)
            else:
                self.results.write(image, self.model.segment(image), made_from)
        except Exception as error:  # a reader or a network may raise anything
            if is_disk_full(error):
                raise
            return _Failure(path, describe_failure(error, path), is_out_of_memory(error), made_from)
        return None

    def _finish(self, failures: Sequence[_Failure]) -> list[str]:
        """Write what covers all images, and return a line for each problem."""
        for failure in failures:  # no outdated mask passes for a new one
            if self.results.receipt(stem(failure.path)).get("made_from") != failure.made_from:
                self.results.remove(stem(failure.path), archive=True)
        summary, results = self.results.finish(), self.results
        if unlike := unlike_training(summary):
            say(f"Unlike the model's training images, so their masks may be wrong: {some(unlike)}. Look at them first.")
        unread = unread_images(self.source, [results.folder, self.model.weights]) if self.source else []
        lines = [*(each.message for each in failures), *results.failures(map(stem, self.paths)), *unread]
        self.conclude(summary, problems := list(dict.fromkeys(lines)))
        return problems

"""The annotated images that the stages of one run share."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from boxnet.annotations.sections import CrossSection
from boxnet.datasets.cases import Case, has_background, load_cases
from boxnet.datasets.earlier import Earlier, Split, image_key
from boxnet.datasets.plan import Plan
from boxnet.datasets.planes import CELL, Plane, cut_planes
from boxnet.datasets.planning import derive_plan
from boxnet.datasets.split import held_out, patients
from boxnet.datasets.view import View
from boxnet.datasets.volume_planning import fits_3d, for_3d, suits_3d
from boxnet.errors import BoxNetError
from boxnet.folder import digest
from boxnet.imaging import Channels, MaskKind
from boxnet.settings import as_path, as_spacing


class Study:
    """Images with their clicks or masks, checked and planned for on first use.

    >>> Study(images="images", clicks="clicks").plan.labels  # doctest: +SKIP
    ['gland']

    Args:
        spacing: millimetres a pixel, where a file lacks it.
        channels: the ones to use, by name or by number from 1. By default, all.
        holdout: "auto", "none", or a file that lists the images to measure on.
        patient: a regular expression that finds the patient in a file name.
        rescale: whether the networks see objects at a standard size.
        classes: the labels of classes 1, 2 and so on in an earlier run. They keep their numbers.
        spatial_dims: of the network: 2, 3, or None for the one that suits the data.
        earlier: a model to go on from. Its classes, its scale and its split stay.
    """

    def __init__(
        self,
        *,
        images: Any,
        clicks: Any = None,
        masks: Any = None,
        mask_kind: MaskKind | None = None,
        spacing: Any = None,
        channels: Channels = (),
        holdout: Any = "auto",
        patient: Any = None,
        rescale: bool = True,
        classes: Sequence[str] = (),
        spatial_dims: int | None = 2,
        earlier: Earlier | None = None,
    ) -> None:
        self.images = as_path(images)
        self.clicks, self.masks = (None if path is None else as_path(path) for path in (clicks, masks))
        self.mask_kind, self.spacing, self.rescale, self._classes = mask_kind, as_spacing(spacing), rescale, classes
        if spatial_dims not in (None, 2, 3):
            raise BoxNetError(f"spatial_dims: needs 2, 3 or null, not {spatial_dims!r}")
        self.channels, self.earlier = channels, earlier
        self._spatial_dims = earlier.plan.spatial_dims if earlier else spatial_dims
        self._last_view: tuple[Case, View] | None = None
        self._holdout = str(holdout or "none"), str(patient) if patient else None

    @cached_property
    def cases(self) -> list[Case]:
        """The annotated images."""
        return load_cases(
            self.images,
            self.clicks,
            masks=self.masks,
            mask_kind=self.mask_kind,
            spacing=self.spacing,
            channels=self.channels,
        )

    @cached_property
    def plan(self) -> Plan:
        """The settings that follow from them."""
        plan = derive_plan(self.cases, rescale=self.rescale, earlier=self._classes)
        if self._spatial_dims == 3 and (flat := next((case for case in self.cases if not fits_3d(case, plan)), None)):
            raise BoxNetError(f"{flat.path}: a 3D network needs volumes, at most {2 * CELL} working pixels wide")
        is_3d = suits_3d(self.cases, plan) if self._spatial_dims is None else self._spatial_dims == 3
        plan = for_3d(self.cases, plan, rescale=self.rescale) if is_3d else plan
        return self.earlier.adapted(plan) if self.earlier else plan

    @cached_property
    def held_out(self) -> set[str]:
        """The stems of the images that neither the rough nor the fine network trains on."""
        if not self.earlier:
            return held_out(self.cases, *self._holdout)
        before = self.earlier.split(self.cases)
        held, trained = ({case.stem for case in self.cases if image_key(case) in keys} for keys in before)
        return held_out(self.cases, *self._holdout, held=held, trained=trained)

    @property
    def split(self) -> Split:
        """The images that are held out and trained on, here and by the models that this one goes on from."""
        before = self.earlier.split(self.cases) if self.earlier else Split()
        held = [case for case in self.cases if case.stem in self.held_out]
        return before.then(map(image_key, held), (image_key(case) for case in self.cases if case not in held))

    @cached_property
    def patients(self) -> list[list[str]]:
        """The stems of each patient."""
        return patients(self.cases, self._holdout[1])

    @cached_property
    def has_solids(self) -> bool:
        """Whether any object is clicked as a solid."""
        return any(isinstance(shape, CrossSection) for case in self.cases for shape in case.annotation.objects)

    @cached_property
    def has_background(self) -> bool:
        """Whether some space is known to be empty. With none, a network would see objects everywhere."""
        return has_background(self.cases)

    @cached_property
    def fingerprint(self) -> str:
        """Of the images and their annotation."""
        return digest([(case.stem, case.digest) for case in self.cases])

    def view(self, case: Case) -> View:
        """An image as the networks see it. The last one stays open, and with it a 3D network's logits."""
        last = self._last_view
        if last is None or last[0] is not case:
            last = self._last_view = case, View(case.open(), self.plan)
        return last[1]

    @cached_property
    def planes(self) -> list[tuple[Case, Plane]]:
        """Every plane, image by image. A cache holds an array for each, in this order."""
        return [(case, plane) for case in self.cases for plane in cut_planes(self.view(case), case.annotation)]

    @cached_property
    def numbers(self) -> dict[str, list[int]]:
        """The positions in ``planes`` of each image's planes, by stem."""
        numbers: dict[str, list[int]] = {case.stem: [] for case in self.cases}
        for number, (case, _) in enumerate(self.planes):
            numbers[case.stem].append(number)
        return numbers

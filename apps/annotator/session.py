"""The annotator's state: which image is open, the classes, the counts, the model, and the places to review."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from threading import Thread
from typing import Annotated

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from boxnet.annotations import Annotation
from boxnet.annotations.clicks import DEFAULT_LABEL, Coordinate, Index, Name, label_key
from boxnet.apps.annotator.assistant import Advice, Assistant
from boxnet.apps.annotator.editor import Editor
from boxnet.apps.annotator.loop import Loop
from boxnet.apps.annotator.state import Draft
from boxnet.apps.slice_plane import Z
from boxnet.apps.store import ClicksStore, class_name, has_known_area, is_finished
from boxnet.apps.training import Job
from boxnet.errors import BoxNetError
from boxnet.files import read_json, write_json
from boxnet.imaging import Image, find_images, open_image

BOOKMARK = ".annotator.json"
CLASS_COLOURS = ("#2bff6a", "#ffd21f", "#25d5ff", "#ff7a29", "#ff66d9", "#b9ff3d", "#a68cff", "#ff5252", "#7dffd9")
SURVEY_SECONDS = 2  # how long the window waits for the other images' files; the rest are counted while it is open


class Place(BaseModel):
    """An entry of ``review.json``."""

    image: str
    object: Index | None = None
    slice: Index = 0
    x: Coordinate
    y: Coordinate
    size: Annotated[Coordinate, Field(ge=0)]
    reason: str
    click: tuple[Coordinate, Coordinate] | None = None  # where one more would help most


class Bookmark(BaseModel):
    """What a clicks file has no room for: where the work stopped, and which key is which class."""

    image: str = ""
    draft: Draft = Draft()
    labels: list[Name] = []
    label: str = ""


class Session:
    """The state of the annotator, apart from its window.

    Attributes:
        image: the open image, or None if it cannot be read.
        editor: its editor, or None if the image or its clicks file cannot be read. ``problem`` then says why.
        progress: "complete", "started" or "unreadable", for each image that has a clicks file.
        has_news: whether the clicks have changed since the last training began.
        is_seeking: whether the next image is being chosen.
    """

    reviewing: int | None

    def __init__(
        self,
        images: Path,
        clicks: Path,
        *,
        run: Path | None = None,
        review: Path | None = None,
        labels: Sequence[str] = (),
        spacing: Sequence[float] | None = None,
        training_spacing: Sequence[float] | None = None,
        device: str = "auto",
        steps: int | None = None,
        encoder: str | None = None,
    ) -> None:
        self.images = find_images(images.absolute())
        if not self.images:
            raise BoxNetError(f"{images}: holds no images")
        self._store, self._spacing = ClicksStore(clicks, self.images.keys), spacing
        files = {stem: path for stem, path in self._store.paths().items() if stem in self.images}
        folder = self._store.folder.resolve()
        job = Job(
            images=images.absolute(),
            clicks=folder,
            run=run.absolute() if run else folder.with_name(f"{folder.name.removesuffix('-clicks')}-run"),
            device=device,
            spacing=spacing and tuple(spacing),
            training_spacing=training_spacing and tuple(training_spacing),
            steps=steps,
            encoder=encoder,
        )
        self.loop = Loop(job, lambda stem: open_image(self.images[stem], spacing))
        self._given_review = review
        self._read_review()
        self.assistant = Assistant(self.loop.model)
        newest, self.is_seeking = self.loop.rounds.newest(), False
        self.has_news = not newest or any(
            path.stat().st_mtime_ns > newest[0] for path in files.values() if path.exists()
        )
        self.image: Image | None = None
        self.editor: Editor | None = None
        self.advice: Advice | None = None
        self.problem = ""
        self.progress: dict[str, str] = {}
        self._editors: dict[str, Editor] = {}
        self._teaching: dict[str, bool] = {}  # whether each image is complete anywhere
        self._recorded: Annotation | None = None

        self._bookmark = Bookmark()
        with suppress(BoxNetError, ValidationError):  # it is a convenience, and holds no finished work
            self._bookmark = Bookmark.model_validate(read_json(clicks / BOOKMARK))
        self._labels: dict[str, None] = {}
        trained = self.loop.model.labels if self.loop.model else ()
        for name in (*(labels or self._bookmark.labels), *filter(None, trained)):
            self.add_label(name)
        self._label = self._bookmark.label
        survey = Thread(target=self._survey, args=[sorted(files)], daemon=True)
        survey.start()
        survey.join(SURVEY_SECONDS)
        self.go(self._bookmark.image if self._bookmark.image in self.images else next(iter(self.images)))
        if self.editor and self.stem == self._bookmark.image:
            self.editor.resume(self._bookmark.draft)

    @property
    def labels(self) -> list[str]:
        """The classes, in the order of the number keys."""
        return list(self._labels) or [DEFAULT_LABEL]

    @property
    def label(self) -> str:
        """The class of the next object."""
        return self._label if self._label in self._labels else self.labels[0]

    @property
    def colours(self) -> dict[str, str]:
        """The colour of each class."""
        return dict(zip(self.labels, cycle(CLASS_COLOURS)))

    def add_label(self, name: str) -> str:
        """Add a class, unless it is there already in any letter case, and give its name."""
        name = class_name(name)
        name = next((known for known in list(self._labels) if label_key(known) == label_key(name)), name)
        self._labels[name] = None
        return name

    def choose_label(self, name: str) -> None:
        """Make ``name`` the class of the next objects."""
        self._label = self.add_label(name)

    def editing(self) -> Editor:
        """The editor, for an action that needs one."""
        if self.editor is None:
            raise BoxNetError(self.problem)
        return self.editor

    def go(self, stem: str) -> None:
        """Open an image. Each keeps its own history, slice and draft."""
        tool = self.editor.tool if self.editor else "six"
        self._leave()
        self.stem, self.image, self.editor, self.advice, self.problem = stem, None, None, None, ""
        try:
            image = open_image(self.images[stem], self._spacing)
            if not image.is_slide:
                image.read()
            self.image = image
            if stem not in self._editors:
                self._editors[stem] = Editor(self._store.open(image))
            self._editors[stem].reload()
        except BoxNetError as error:
            self.problem = f"{str(error).splitlines()[0]}\nNothing can be changed here until that is put right."
            self.progress[stem] = "unreadable"
            return
        self.editor = self._editors[stem]
        if not self.editor.state.draft.points and (tool != "solid" or image.is_volume):
            self.editor.tool = tool
        self.advice, self._recorded = Advice(self.assistant, image), self.editor.annotation
        self._note_labels(self.editor.annotation)
        self._note_progress(self.editor)

    def step(self, by: int) -> None:
        """Go forward or back through the images."""
        stems = list(self.images)
        position = stems.index(self.stem) + by
        if not 0 <= position < len(stems):
            raise BoxNetError(f"This is the {'last' if by > 0 else 'first'} image.")
        self.go(stems[position])

    @property
    def can_train(self) -> bool:
        """Whether any space is known to be background, without which no model can be trained."""
        return any(self._teaching.copy().values())

    @property
    def unfinished(self) -> list[str]:
        """The other images that are not complete, from the one after the open one."""
        stems = list(self.images)
        position = stems.index(self.stem)
        others = stems[position + 1 :] + stems[:position]
        return [stem for stem in others if self.progress.get(stem) not in ("complete", "unreadable")]

    def train(self) -> None:
        """Start a round of training on all that is saved."""
        if not self.can_train:
            raise BoxNetError("Training needs an image, a slice or a region that is marked as complete.")
        self.loop.train()
        self.has_news = False

    def cancel_training(self) -> None:
        """Stop the training, and keep the model that there is."""
        self.has_news |= self.loop.progress() is not None
        self.loop.cancel()

    def seek(self) -> None:
        """Open the image in which clicks will help most, as soon as the model has looked at the others."""
        if not self.unfinished:
            raise BoxNetError("Every other image is complete.")
        self.loop.rank(self.unfinished)
        self.is_seeking = True
        self.poll()

    def poll(self) -> bool:
        """Take up what has ended in the background, and tell whether anything has. Raises what has failed."""
        try:
            changed = self.loop.poll()
        except BoxNetError:
            self.has_news = True
            raise
        if changed:
            self._take_up_model()
        if self.is_seeking and (stem := self.loop.next_image(self.unfinished or [self.stem])):
            self.go(stem)
            changed = True
        if self.editor and self.advice:
            self.advice.visit(self.editor.slice)
            changed |= self.editor.proposals is not self.advice.proposals
            self.editor.proposals = self.advice.proposals
        return changed

    def review(self, by: int) -> Place:
        """Go forward or back through the places to review, and select the object in question."""
        if not self.places:
            raise BoxNetError("There is nothing to review.")
        position = 0 if self.reviewing is None else self.reviewing + by
        if not 0 <= position < len(self.places):
            raise BoxNetError(f"This is the {'last' if by > 0 else 'first'} place to review.")
        self.reviewing, place = position, self.places[position]
        if place.image != self.stem:
            self.go(place.image)
        if self.editor:
            self.editor.axis, self.editor.slice = Z, place.slice
            # By position, since deleting an object renumbers those after it.
            self.editor.select(None if place.object is None else (place.x, place.y))
        return place

    def hint(self, index: int) -> tuple[float, float] | None:
        """Where on a slice of the open image one more click would help the place under review."""
        place = None if self.reviewing is None else self.places[self.reviewing]
        return place.click if place and (place.image, place.slice) == (self.stem, index) else None

    def record(self) -> None:
        """After an edit, update the counts and the bookmark."""
        editor = self.editing()
        self._note_progress(editor)
        self.has_news |= editor.annotation is not self._recorded
        self._recorded, self.is_seeking = editor.annotation, False
        if editor.annotation.objects and not self._labels:
            self._note_labels(editor.annotation)
        draft = editor.draft_in(editor.plane(editor.state.draft.axis))
        bookmark = Bookmark(image=self.stem, draft=draft, labels=list(self._labels), label=self._label)
        if bookmark != self._bookmark:
            try:
                write_json(self._store.folder / BOOKMARK, bookmark.model_dump())
            except OSError as error:
                raise BoxNetError(f"{self._store.folder}: cannot save here: {error.strerror}") from None
            self._bookmark = bookmark

    def counts(self) -> Counter[str]:
        """The open image's objects by class. An object in parts counts once."""
        figures = self.editor.figures if self.editor else ()
        return Counter(figure.label for figure in figures if not figure.is_rejected)

    def close(self) -> None:
        """Stop all work in the background. Nothing needs saving."""
        self._leave()
        self.loop.close()

    def _leave(self) -> None:
        self.is_seeking = False
        if self.advice and self.editor:
            self.advice.stop()
            self.editor.proposals = ()

    def _take_up_model(self) -> None:
        self.assistant.model = self.loop.model
        if self.advice and self.image:
            self.advice.stop()
            self.advice = Advice(self.assistant, self.image)
        if self._given_review is None:
            self._read_review()
        self.loop.rank(self.unfinished)

    def _read_review(self) -> None:
        """The places that were named, or else those of the newest model."""
        source, newest = self._given_review, self.loop.rounds.newest()
        if source is None and (folder := newest[1] if newest else self.loop.job.run).joinpath("review.json").exists():
            source = folder
        self.places = [place for place in read_places(source) if place.image in self.images] if source else []
        self.reviewing = None

    def _note_labels(self, annotation: Annotation) -> None:
        self._labels.update(dict.fromkeys(sorted({shape.label for shape in annotation.objects})))

    def _note_progress(self, editor: Editor) -> None:
        self.progress[self.stem] = _progress(editor.annotation, editor.file.depth)
        self._teaching[self.stem] = has_known_area(editor.annotation)

    def _survey(self, stems: Sequence[str]) -> None:
        for stem in stems:
            try:
                file = self._store.open(open_image(self.images[stem], self._spacing))
                annotation = file.load()
            except BoxNetError:
                self.progress.setdefault(stem, "unreadable")
            else:
                self.progress.setdefault(stem, _progress(annotation, file.depth))
                self._teaching.setdefault(stem, has_known_area(annotation))
                self._note_labels(annotation)


def read_places(path: Path) -> list[Place]:
    """The entries of a ``review.json``, given that file or its folder."""
    path = path / "review.json" if path.is_dir() else path
    try:
        return TypeAdapter(list[Place]).validate_python(read_json(path))
    except ValidationError as error:
        raise BoxNetError(f"{path}: not a list of places to review, as boxnet label and fit write it") from error


def _progress(annotation: Annotation, depth: int) -> str:
    if is_finished(annotation, depth):
        return "complete"
    return "started" if annotation.objects or annotation.regions or annotation.slices else ""

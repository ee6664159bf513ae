"""The annotator's state: which one is open, the classes, the counts, and the places to review."""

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
from boxnet.apps.annotator.editor import Draft, Editor
from boxnet.apps.model import ModelService
from boxnet.apps.store import ClicksStore, class_name, is_finished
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
    """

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
    ) -> None:
        self.images = find_images(images.absolute())
        if not self.images:
            raise BoxNetError(f"{images}: holds no images")
        self._store, self._spacing = ClicksStore(clicks), spacing
        clicked = self._store.paths().keys() & self.images.keys()
        if review is None and run is not None and (run / "review.json").exists():
            review = run
        self.places = [place for place in read_places(review) if place.image in self.images] if review else []
        self.reviewing: int | None = None
        self.assistant = Assistant(ModelService(run, device, training_spacing)) if run else None
        self.image: Image | None = None
        self.editor: Editor | None = None
        self.advice: Advice | None = None
        self.problem = ""
        self.progress: dict[str, str] = {}
        self._editors: dict[str, Editor] = {}

        self._bookmark = Bookmark()
        with suppress(BoxNetError, ValidationError):  # it is a convenience, and holds no finished work
            self._bookmark = Bookmark.model_validate(read_json(clicks / BOOKMARK))
        self._labels: dict[str, None] = {}
        trained = self.assistant.model.labels if self.assistant else ()
        for name in (*(labels or self._bookmark.labels), *filter(None, trained)):
            self.add_label(name)
        self._label = self._bookmark.label
        survey = Thread(target=self._survey, args=[sorted(clicked)], daemon=True)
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
        self.close()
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
        self.advice = Advice(self.assistant, image) if self.assistant else None
        self._note_labels(self.editor.annotation)
        self._note_progress(self.editor)

    def step(self, by: int) -> None:
        """Go forward or back through the images."""
        stems = list(self.images)
        position = stems.index(self.stem) + by
        if not 0 <= position < len(stems):
            raise BoxNetError(f"This is the {'last' if by > 0 else 'first'} image.")
        self.go(stems[position])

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
            self.editor.slice = min(place.slice, self.editor.file.depth - 1)
            # By position, since deleting an object renumbers those after it.
            self.editor.select(None if place.object is None else (place.x, place.y))
        return place

    def record(self) -> None:
        """After an edit, update the counts and the bookmark."""
        editor = self.editing()
        self._note_progress(editor)
        if editor.annotation.objects and not self._labels:
            self._note_labels(editor.annotation)
        bookmark = Bookmark(image=self.stem, draft=editor.draft, labels=list(self._labels), label=self._label)
        if bookmark != self._bookmark:
            try:
                write_json(self._store.folder / BOOKMARK, bookmark.model_dump())
            except OSError as error:
                raise BoxNetError(f"{self._store.folder}: cannot save here: {error.strerror}") from None
            self._bookmark = bookmark

    def counts(self) -> Counter[str]:
        """The open image's objects by class. An object in parts counts once."""
        annotation = self.editor.annotation if self.editor else Annotation(objects=())
        labels = {n: shape.label for n, shape in zip(annotation.instance_ids(), annotation.objects, strict=True)}
        return Counter(labels.values())

    def close(self) -> None:
        """Stop the model's work on the open image. Nothing needs saving."""
        if self.advice:
            self.advice.stop()

    def _note_labels(self, annotation: Annotation) -> None:
        self._labels.update(dict.fromkeys(sorted({shape.label for shape in annotation.objects})))

    def _note_progress(self, editor: Editor) -> None:
        self.progress[self.stem] = _progress(editor.annotation, editor.file.depth)

    def _survey(self, stems: Sequence[str]) -> None:
        for stem in stems:
            try:
                file = self._store.open(open_image(self.images[stem], self._spacing))
                annotation = file.load()
            except BoxNetError:
                self.progress.setdefault(stem, "unreadable")
            else:
                self.progress.setdefault(stem, _progress(annotation, file.depth))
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

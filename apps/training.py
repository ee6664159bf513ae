"""The training job: one round of ``fit``, in a process of its own. Both front ends start it with ``Training``."""

import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from boxnet import scripts
from boxnet.annotations import Annotation
from boxnet.apps.rounds import RECORD, Progress, Round, Rounds, Score, read_round
from boxnet.apps.store import ClicksStore, has_known_area
from boxnet.errors import BoxNetError, cause_of
from boxnet.files import write_json
from boxnet.imaging import Image, find_images, find_masks, open_image

MOST_SCORED = 20  # images, so that a score never holds a round up for long
_RENAME_TRIES = 50
_LONGEST_MESSAGE = 1000  # characters; a pipe takes that much before anyone reads it


class Job(BaseModel):
    """What to train on, and how. With ``afresh`` it is a whole ``fit`` from nothing, and not a quick round."""

    images: Path
    clicks: Path
    run: Path
    device: str = "auto"
    spacing: Sequence[float] | None = None
    training_spacing: Sequence[float] | None = None
    steps: int | None = None
    encoder: str | None = None
    afresh: bool = False


class Training:
    """A job that has been started. Its progress bars go to this process's terminal."""

    def __init__(self, job: Job) -> None:
        self._rounds, self._began = Rounds(job.run), time.time()
        command = [sys.executable, "-P", "-m", __name__, job.model_dump_json()]
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def progress(self) -> Progress:
        return self._rounds.progress(self._began)

    def cancel(self) -> None:
        """End it now. The next training resumes its work, if the clicks and settings are the same."""
        with self._process:
            self._process.kill()

    def wait(self) -> None:
        """Return once the new model is in place, or raise why there is none."""
        message = self._process.communicate()[0].decode(errors="replace").strip()
        if status := self._process.returncode:
            cause = message or f"it ended with status {status}; see the terminal"
            raise BoxNetError(f"Training failed, so the model is unchanged: {cause}")


def train(job: Job) -> Path:
    """Do a round in this process, and return its RUN. The first is quick, and later ones go on from the newest."""
    rounds = Rounds(job.run)
    rounds.trained.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(rounds.trained / ".lock", timeout=0):
            newest = rounds.newest()
            score = _score(job, newest[1]) if newest else None
            settings = job.model_dump(include={"device", "spacing", "steps", "encoder"}, exclude_none=True)
            start: dict[str, Any] = {} if job.afresh else {"from_run": newest[1]} if newest else {"quick": True}
            record = Round(finished=[image.stem for image, _ in _finished(job)], previous=score)
            scripts.fit(job.images, job.clicks, out=rounds.partial, **settings, **start)
            write_json(rounds.partial / RECORD, record.model_dump())
            return _rename(rounds.partial, rounds.trained / time.strftime("%Y%m%d-%H%M%S"))
    except Timeout:
        raise BoxNetError(f"{job.run}: another training is at work in this folder") from None


def _finished(job: Job) -> Iterator[tuple[Image, Annotation]]:
    """The images that are complete, in part at least. ``fit`` will name those that cannot be read."""
    paths = find_images(job.images)
    store = ClicksStore(job.clicks, paths.keys)
    for name in sorted(store.paths().keys() & paths.keys()):
        with suppress(BoxNetError):
            image = open_image(paths[name], job.spacing)
            if has_known_area(annotation := store.open(image).load()):
                yield image, annotation


def _score(job: Job, run: Path) -> Score | None:
    """The model of ``run`` on the images finished since. A proposal that a person accepted counts as right."""
    from boxnet.scripts.evaluation.clicks import pool_clicks, score_clicks

    if record := read_round(run):
        seen = set(record.finished)
    elif (run / "masks").is_dir():
        seen = set(find_masks(run / "masks"))
    else:
        return None  # a bare bundle does not say what it was trained on
    model = scripts.Model.load(run, job.device, training_spacing=job.training_spacing)
    scores: dict[str, Any] = {}
    for image, annotation in _finished(job):
        if image.stem not in seen and not image.is_slide and len(scores) < MOST_SCORED:
            checked = annotation.replace(objects=[shape.replace(source=None) for shape in annotation.objects])
            with suppress(BoxNetError):  # such as for other channels, which is for ``fit`` to refuse
                scores[image.stem] = score_clicks(image, checked, model.segment(image), model.labels)
    dice = pool_clicks(scores)["clicks_score"] if scores else None
    return None if dice is None else Score(dice=dice, images=len(scores))


def _rename(folder: Path, target: Path) -> Path:
    """Windows refuses to rename a folder while a file in it is open, as ``progress.json`` is whenever it is read."""
    for _ in range(_RENAME_TRIES):
        with suppress(PermissionError):
            return folder.rename(target)
        time.sleep(0.1)
    return folder.rename(target)


def main(job: str) -> int:
    """Train, and print nothing but the cause of a failure."""
    try:
        with redirect_stdout(sys.stderr):
            print(f"This round has moved to {train(Job.model_validate_json(job))}")
    except KeyboardInterrupt:  # in the terminal, which the front end has seen too
        return 130
    except Exception as error:
        if not (cause := cause_of(error)):
            raise
        sys.stdout.buffer.write(str(cause)[:_LONGEST_MESSAGE].encode(errors="replace"))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))

"""The annotator, in napari: click, train, correct, and train again.

``session``, ``wording`` and all that they import are plain Python. ``panel`` and the other modules are the view.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from boxnet.errors import BoxNetError

INSTALL = 'In BoxNet\'s source folder, run: pip install ".[napari]"'


def annotate(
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
    """Open ``images`` in napari, save every change into the folder ``clicks``, and return when the window closes.

    Args:
        run: a trained model to start from, and where new ones are kept; by default ``CLICKS-run``.
        review: a ``review.json`` to step through, or the folder that holds it. By default the run's.
        labels: the classes, in the order of the number keys.
        spacing: the pixel size in millimetres, where files lack it.
        training_spacing: that of the run's training images, if their files lacked it. Slides need it.
        device: where models run and train.
        steps: passed on to ``boxnet fit``, like ``encoder``.
    """
    try:
        import napari

        from boxnet.apps.annotator.panel import open_window
    except ImportError as error:
        raise BoxNetError(f"the annotator needs napari and Qt ({str(error).splitlines()[0]}). {INSTALL}") from None
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise BoxNetError("the annotator needs a screen, and DISPLAY is not set")  # Qt would abort
    from boxnet.apps.annotator.session import Session

    model: dict[str, Any] = {"run": run, "training_spacing": training_spacing, "device": device}
    model |= {"steps": steps, "encoder": encoder}
    with closing(Session(images, clicks, review=review, labels=labels, spacing=spacing, **model)) as session:
        open_window(session)
        napari.run()

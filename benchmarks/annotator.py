"""Time from the last click of each gesture to its outline, in a real window with 1,000 generated objects.

xvfb-run -s "-screen 0 1400x900x24" python benchmarks/annotator.py [--objects N] [--run RUN] [--cpu]
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import nibabel
import numpy as np
import PIL.Image
from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QPaintEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from boxnet.annotations import Annotation, Shape, fill, write_clicks
from boxnet.annotations.contours import trace
from boxnet.apps.annotator.canvas import Canvas
from boxnet.apps.annotator.editor import Editor
from boxnet.apps.annotator.panel import Panel, open_window
from boxnet.apps.annotator.session import Session
from boxnet.apps.model import first_outliner, refined
from boxnet.apps.slice_plane import Z

SIX = np.array([[-4, -2], [4, 2], [-14, -7], [14, 7], [4, -9], [-4, 9]])
CELL, REPEATS = 40, 5
# On the first object, whose centre is (20, 20).
GESTURES = {
    "edge": [(20, 33)],
    "inside": [(20, 33)],
    "outside": [(28, 24)],
    "hole": (SIX / 3 + 20).tolist(),
    "spine": [(5, 35), (20, 38), (35, 35), (20, 40)],
    "polygon": [(2, 2), (12, 2), (6, 9)],
    "brush": [(20, 20), (20, 35)],
    "eraser": [(20, 20), (20, 35)],
    "split": [(20, 5), (20, 35)],
    "merge": [(20, 20), (60, 20)],
}
EXTREMES = [(68, 128, 20), (188, 128, 20), (128, 88, 20), (128, 168, 20), (128, 128, 6), (128, 128, 34)]


def generate(folder: Path, count: int) -> None:
    """Two images full of objects: one with them as clicks, one as the pixel outlines of accepted predictions."""
    columns = int(np.ceil(np.sqrt(count)))
    cell = fill(Shape(clicks=(SIX + CELL / 2).tolist()).outline(), (CELL, CELL))
    corners = [CELL * np.array(divmod(n, columns)) for n in range(count)]
    kinds = {
        "clicks": [Shape(clicks=(SIX + CELL / 2 + corner).tolist()) for corner in corners],
        "polygons": [Shape(polygon=trace(cell, corner)[0][0].tolist(), source="model") for corner in corners],
    }
    for name, shapes in kinds.items():
        PIL.Image.fromarray(np.tile(cell, (columns, columns)) * np.uint8(160)).save(folder / f"{name}.png")
        write_clicks(folder / "clicks" / f"{name}.json", Annotation(complete=False, objects=shapes))


def generate_volume(folder: Path) -> None:
    """256 × 256 × 40 voxels with one ellipsoid, whose extreme points are ``EXTREMES``."""
    offsets = (np.moveaxis(np.indices((256, 256, 40)), 0, -1) - (128, 128, 20)) / (60, 40, 14.4)
    voxels = (np.linalg.norm(offsets, axis=-1) < 1) * np.uint8(160)
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([1, 1, 4, 1])), folder / "volume.nii.gz")


def steps_of(tool: str) -> list[Callable[[Editor], object]]:
    """What the mouse and the keys do for one gesture."""

    def click(point: Sequence[float]) -> Callable[[Editor], object]:
        return lambda editor: (editor.go(Z, (*point, 0)[Z]), editor.click(tuple(point[:2]), "object"))

    if tool in ("brush", "eraser"):
        return [lambda editor: editor.paint(GESTURES[tool], 3, "object")]
    steps = [click(point) for point in GESTURES.get(tool, EXTREMES)]
    if tool in ("spine", "polygon"):
        steps.insert(3, lambda editor: editor.finish("object"))
    return steps


def measure_gesture(panel: Panel, tool: Any, clock: Callable[[], float]) -> str:
    """Milliseconds from a gesture's last step to the painted result, and then to the refined one: medians of three."""
    session, times = panel.session, []
    editor, steps = session.editing(), steps_of(tool)
    assert session.image
    before, session.advice = editor.annotation, None
    for _ in range(3):
        editor.choose(tool)
        for step in steps:
            start = clock()
            panel.edit(step, Z)
            for canvas in panel.canvases:
                canvas.repaint()
        shown, figure = clock(), editor.gestures().selected
        assert figure and editor.annotation != before
        refined(session.loop.model, session.image, figure, editor.figures)
        times.append((shown - start, clock() - shown))
        while editor.annotation != before:
            editor.undo()
        editor.cancel()
    return "{} {:.0f} + {:.0f}".format(tool, *np.median(times, 0) * 1000)


def measure(panel: Panel, painted: list[float], clock: Callable[[], float]) -> np.ndarray:
    """For each repeat, milliseconds of our own work (handling, saving, painting), of that and the rest of the frame,
    and of painting the grid and cross-hair once."""
    surface, editor, times = panel.canvas.parentWidget(), panel.session.editing(), []
    count = len(editor.annotation.objects)
    for n in range(REPEATS):
        for x, y in (SIX + 100 + 15 * n).tolist():
            QTest.mousePress(surface, Qt.MouseButton.LeftButton, pos=QPoint(x, y))
            QTest.qWait(20)
            panel.canvas.repaint()
            guides = painted[-1]
            painted.clear()
            start = clock()
            QTest.mouseRelease(surface, Qt.MouseButton.LeftButton, pos=QPoint(x, y))
            handled = clock()
            while not painted:
                QApplication.processEvents()
        times.append((handled - start + sum(painted), clock() - start, guides))
    assert len(editor.file.load().objects) == count + REPEATS
    return np.array(times) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=1000)
    parser.add_argument("--run", type=Path)
    parser.add_argument("--cpu", action="store_true", help="count the window thread's CPU time, on a busy machine")
    arguments = parser.parse_args()
    clock = time.thread_time if arguments.cpu else time.perf_counter
    painted: list[float] = []
    paint = Canvas.paintEvent

    def timed(canvas: Canvas, event: QPaintEvent) -> None:
        start = clock()
        paint(canvas, event)
        painted.append(clock() - start)

    with tempfile.TemporaryDirectory() as name, patch.object(Canvas, "paintEvent", timed):
        generate(Path(name), arguments.objects)
        generate_volume(Path(name))
        session = Session(Path(name), Path(name, "clicks"), run=arguments.run)
        panel = open_window(session)
        if session.loop.model:
            session.loop.model.outliner.result()
        first_outliner()
        for stem in "clicks", "polygons":
            panel.act(lambda stem=stem: session.go(stem))
            session.advice = None  # refining is timed apart
            QTest.qWait(1000)
            times = measure(panel, painted, clock)
            (own, frame, guides), worst = np.median(times, 0), times[:, 0].max()
            print(
                f"{stem}: own work {own:.0f} ms (worst {worst:.0f}), whole frame {frame:.0f} ms, guides {guides:.0f} ms"
            )
            print("  ms shown + refined:", ", ".join(measure_gesture(panel, tool, clock) for tool in GESTURES))
        panel.act(lambda: session.go("volume"))
        print("volume, ms shown + refined:", measure_gesture(panel, "solid", clock))
        panel.viewer.close()


if __name__ == "__main__":
    main()

"""Time from the sixth click to its outline, in a real window that shows 1,000 objects on a generated image.

xvfb-run -s "-screen 0 1400x900x24" python benchmarks/annotator.py [--objects N] [--run RUN] [--cpu]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import PIL.Image
from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QPaintEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from boxnet.annotations import Annotation, Shape, fill, write_clicks
from boxnet.annotations.contours import trace
from boxnet.apps.annotator.canvas import Canvas
from boxnet.apps.annotator.panel import Panel, open_window
from boxnet.apps.annotator.session import Session

SIX = np.array([[-4, -2], [4, 2], [-14, -7], [14, 7], [4, -9], [-4, 9]])
CELL, REPEATS = 40, 20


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
        session = Session(Path(name), Path(name, "clicks"), run=arguments.run)
        panel = open_window(session)
        if session.assistant:
            session.assistant.model.outliner.result()
        for stem in session.images:
            panel.act(lambda stem=stem: session.go(stem))
            QTest.qWait(1000)
            times = measure(panel, painted, clock)
            (own, frame, guides), worst = np.median(times, 0), times[:, 0].max()
            print(
                f"{stem}: own work {own:.0f} ms (worst {worst:.0f}), whole frame {frame:.0f} ms, guides {guides:.0f} ms"
            )
        panel.viewer.close()


if __name__ == "__main__":
    main()

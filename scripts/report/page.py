"""Rendering the page. Its size is bounded because every list, text and picture is."""

import base64
import io
import platform
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib import metadata, resources
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import PIL.Image
from markupsafe import Markup

from boxnet import __version__
from boxnet.files import write_text
from boxnet.scripts.report import curves
from boxnet.scripts.report.content import Report, Strip
from boxnet.scripts.report.pictures import panels

MAX_STRIPS = 6  # in each section
MAX_PANELS = 6
MAX_FIXES = 60
MAX_LISTED = 1000
MAX_ROWS = 100
MAX_TEXT = 400
PANEL_BYTES = 60_000
FIX_BYTES = 22_000
_LIBRARIES = ("torch", "monai", "numpy", "scipy", "itk-filtering", "PyMaxflow")


def write_report(path: Path, report: Report) -> None:
    """Write the page.

    >>> from boxnet.scripts.report import Figure
    >>> write_report(Path("report.html"), Report("Training", figures=[Figure("Clicks score", 0.87)]))
    """
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, finalize=_text, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(resources.files(__package__).joinpath("report.html").read_text("utf-8"))
    run = {"seed": report.seed, "data fingerprint": report.fingerprint or None}
    page = template.render(
        report=report,
        limit=MAX_ROWS,
        listed=report.review[MAX_FIXES:MAX_LISTED],
        frame=curves,
        plots={name: plot for name, curve in islice(report.curves.items(), 12) if (plot := curves.plot(curve))},
        strips=_strips(report.strips, zoom=True),
        worst=_strips(report.worst, zoom=False),
        doubtful=_strips(report.doubtful, zoom=False),
        overlays=_strips(report.overlays, zoom=False),
        fixes=[(fix, _embedded(fix.picture, FIX_BYTES)) for fix in islice(report.fixes, MAX_FIXES)],
        settings=list(islice(_flattened(report.settings), 3 * MAX_ROWS)),
        versions=[*((key, value) for key, value in run.items() if value is not None), *_versions(report).items()],
    )
    write_text(path, page)


def _text(value: Any) -> Any:
    """Whatever the template prints, cut to length. Escaping comes after this."""
    if isinstance(value, Markup):
        return value
    text = f"{value:.4g}" if isinstance(value, float | np.floating) and abs(float(value)) < 1000 else str(value)
    if len(text) > MAX_TEXT:
        text = text[:MAX_TEXT] + "…"
    return text.encode(errors="replace").decode()


def _strips(strips: Iterable[Strip], *, zoom: bool) -> list[tuple[str, str, list[tuple[str, Markup]]]]:
    return [
        (
            strip.title,
            strip.caption,
            [(name, _embedded(pixels, PANEL_BYTES)) for name, pixels in islice(panels(strip, zoom=zoom), MAX_PANELS)],
        )
        for strip in islice(strips, MAX_STRIPS)
    ]


def _embedded(pixels: np.ndarray, limit: int) -> Markup:
    """A data URL of at most ``limit`` bytes of JPEG. A picture that needs more is shrunk."""
    picture = PIL.Image.fromarray(pixels)
    while True:
        file = io.BytesIO()
        picture.save(file, "JPEG", quality=72, subsampling=0)
        if file.tell() <= limit:
            return Markup("data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode())
        picture.thumbnail((max(picture.size) * 0.85,) * 2)


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", str(value)


def _versions(report: Report) -> dict[str, str]:
    versions = {"boxnet": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions | dict(report.versions)

"""The MONAI Label app. This folder is also what ``monailabel start_server --app`` takes."""

import json
import os
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from boxnet.errors import BoxNetError

INSTALL = 'In BoxNet\'s source folder, run: pip install ".[monailabel]" && pip install --no-deps monailabel==0.8.5'

# MONAI Label imports pydicom-seg, which fails on pydicom 3. Only its own datastores, which this app replaces, call it.
sys.modules.setdefault("pydicom_seg", ModuleType("pydicom_seg"))


def serve(
    images: Path,
    *,
    clicks: Path | None = None,
    run: Path | None = None,
    port: int = 8000,
    host: str = "127.0.0.1",
    steps: int | None = None,
    encoder: str | None = None,
    labels: Sequence[str] = (),
    training_spacing: Sequence[float] | None = None,
    device: str = "auto",
) -> None:
    """Serve ``images`` to MONAI Label's clients until interrupted.

    Args:
        clicks: where clicks files are kept; by default ``IMAGES-clicks``, beside the images.
        run: a trained model to start from, and where new ones are kept; by default ``IMAGES-run``.
        host: the address to listen on. The server has no authentication.
        steps: passed on to ``boxnet fit``, like ``encoder``.
        labels: classes to offer, besides those of the clicks and the model.
        training_spacing: millimetres a pixel, for a model whose training images stated none. Slides need it.
        device: where models run and train.
    """
    options = {"clicks": clicks, "run": run, "steps": steps, "encoder": encoder, "labels": ",".join(labels) or None}
    options |= {"device": device, "training_spacing": str(training_spacing[0]) if training_spacing else None}
    # MONAI Label reads its settings when it is imported, and its training process reads them again.
    os.environ |= {
        "MONAI_LABEL_APP_DIR": str(Path(__file__).parent),
        "MONAI_LABEL_STUDIES": str(images.absolute()),
        "MONAI_LABEL_APP_CONF": json.dumps({key: str(value) for key, value in options.items() if value is not None}),
        "PYTHONPATH": os.environ.get("PYTHONPATH") or os.devnull,  # it must be set, and empty would mean "here"
        "PYTHONSAFEPATH": "1",
    }
    try:
        import uvicorn
        from monailabel.interfaces.utils.app import app_instance

        from boxnet.apps.server.web import app, is_loopback
    except ImportError as error:
        raise BoxNetError(f"the server needs MONAI Label ({str(error).splitlines()[0]}). {INSTALL}") from None
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise BoxNetError(f"cannot listen on {host}, port {port}: {error}") from None
    with listener, suppress(KeyboardInterrupt):
        print(app_instance().summary())
        if not is_loopback(listener.getsockname()[0]):
            print("There is no password: anyone who can reach this address can read the images and change the clicks.")
        name = f"[{host}]" if ":" in host else host
        print(f"Serving on http://{name}:{listener.getsockname()[1]} until Ctrl+C", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning", interface="asgi3")).run([listener])

"""MONAI Label's web application, closed to other web sites and cut down to the routes that this app answers."""

import ipaddress
import json
import logging
import socket
from contextlib import redirect_stdout

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from monailabel.config import settings
from monailabel.utils.async_tasks.task import AsyncTask
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from boxnet.apps.server.archive import is_archive
from boxnet.apps.server.uploads import MAX_BYTES, scratch
from boxnet.errors import BoxNetError, cause_of

with redirect_stdout(None):  # it announces that every origin is allowed, which is not so here
    from monailabel.app import app as stock

_ROUTES = {"", "openapi.json", "auth", "info", "infer", "train", "activelearning", "datastore", "session"}
_OHIF_ROUTES = {"ohif", "proxy"}
_TOO_LARGE = 413, f"larger than the limit of {MAX_BYTES >> 30} GB"


@stock.exception_handler(BoxNetError)
@stock.exception_handler(json.JSONDecodeError)
@stock.exception_handler(OSError)
def _explain(request: Request, error: Exception) -> JSONResponse:
    """Say what is wrong, where MONAI Label would say "Internal Server Error". QuPath shows only the status."""
    message = str(cause_of(error) or error)
    logging.getLogger(__name__).warning("%s", message)
    return JSONResponse({"detail": message}, 500 if isinstance(error, OSError) else 400)


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    """The ASGI application."""
    if scope["type"] == "lifespan":
        try:
            await stock(scope, receive, send)
        finally:
            AsyncTask.stop("train")
            scratch().cleanup()
    elif scope["type"] == "http":
        # QuPath sends its JSON with no Content-Type, and FastAPI would then refuse it.
        MutableHeaders(scope=scope).setdefault("content-type", "application/json")
        refusal = _refusal(Request(scope))
        await (JSONResponse({"detail": refusal[1]}, refusal[0]) if refusal else stock)(scope, _limited(receive), send)


def _limited(receive: Receive) -> Receive:
    """A body that is sent in chunks states no length beforehand."""
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > MAX_BYTES:
            raise HTTPException(*_TOO_LARGE)
        return message

    return counted


def _refusal(request: Request) -> tuple[int, str] | None:
    host = request.headers.get("host", "").lower()
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    # A site that points its own name at 127.0.0.1 is its own origin, so only the name gives it away.
    if is_loopback(request.scope["server"][0]) and not (is_loopback(name) or name == socket.gethostname().lower()):
        return 403, "this server is reached as localhost or 127.0.0.1"
    own = (f"http://{host}", f"https://{host}")
    if request.headers.get("origin", own[0]).lower() not in own:
        return 403, "requests from other web sites are refused"
    if request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):  # links and images have no Origin
        return 403, "requests from other web sites are refused"
    routes = _ROUTES | _OHIF_ROUTES if is_archive(settings.MONAI_LABEL_STUDIES) else _ROUTES
    if request.scope["path"].removeprefix("/").partition("/")[0] not in routes:
        return 404, "not found"
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        return _TOO_LARGE
    return None


def is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"

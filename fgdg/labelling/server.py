"""The page's server. It listens on the loopback, and answers only those who know its whole address."""

import json
import secrets
import socket
import sys
import threading
from importlib.resources import files
from pathlib import PurePosixPath
from typing import Any, Self

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import Message, Receive, Scope, Send

from fgdg.errors import FgdgError, setting
from fgdg.labelling.screens import Screens

_HOST = "127.0.0.1"
_ACTIONS = ("teach", "check", "standing", "review", "results", "label", "undo", "save_model")
"""The methods of `Screens` that the page may call."""
_SWITCH_INTERVAL = 0.0005
"""Saving a label waits for the interpreter some twenty times, while another thread works out the figures."""
_KINDS = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
"""Python would ask Windows' registry, which often has a wrong one for scripts."""
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Server:
    """Serves from a thread of its own while it is entered. Until it has `screens`, the page shows the progress."""

    def __init__(self, port: int) -> None:
        try:
            self._socket = socket.create_server((_HOST, port))
        except OSError as error:
            remedy = f"choose another {setting('port')}, or leave it out for any free one"
            raise FgdgError(f"cannot serve the page at port {port}: {error.strerror}", remedy) from error
        # Without it, each small answer waits 40 ms for the browser's receipt of its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port = self._socket.getsockname()[1]
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in (_HOST, "localhost")}
        self._token = secrets.token_hex(16)
        self.address = f"http://{_HOST}:{port}/{self._token}/"
        self.screens: Screens | None = None
        self._progress: dict[str, Any] = {"stage": "reading", "done": 0, "total": 0}
        self._static = {file.name: file for file in files(__package__).joinpath("static").iterdir()}
        routes = [
            Route("/", self._file),
            Route("/static/{name}", self._file),
            Route("/progress", self._opening),
            Route("/pictures/{size}/{id}", self._picture),
            Route("/downloads/{name}", self._download),
            Route("/{action}", self._act, methods=["POST"]),
        ]
        handlers = {FgdgError: _refusal}
        self._app = Starlette(routes=[Mount(f"/{self._token}", routes=routes)], exception_handlers=handlers)
        plain: dict[str, Any] = {"loop": "asyncio", "http": "h11", "ws": "none", "lifespan": "off"}
        config = uvicorn.Config(self._guarded, interface="asgi3", log_config=None, access_log=False, **plain)
        self._uvicorn = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._uvicorn.run, args=[[self._socket]], daemon=True)
        self._usual_interval = sys.getswitchinterval()

    def __enter__(self) -> Self:
        sys.setswitchinterval(_SWITCH_INTERVAL)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._uvicorn.should_exit = True
        self._thread.join()
        self._socket.close()
        sys.setswitchinterval(self._usual_interval)

    def watch(self, stage: str, done: int, total: int) -> None:
        """Take note of the progress."""
        self._progress = {"stage": stage, "done": done, "total": total}

    async def _guarded(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Another site can make a browser call the loopback, and even under that site's own name."""

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        headers = Headers(scope=scope)
        own_origin = f"http://{headers.get('host')}"
        token = scope["path"].removeprefix("/").partition("/")[0]
        is_allowed = (
            headers.get("host") in self._hosts
            and headers.get("origin", own_origin) == own_origin
            and secrets.compare_digest(token.encode(errors="replace"), self._token.encode())
        )
        refusal = PlainTextResponse("Open the whole address that `fgdg label` has printed.", 403)
        await (self._app if is_allowed else refusal)(scope, receive, with_headers)

    async def _file(self, request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if name not in self._static:
            return Response(status_code=404)
        return Response(self._static[name].read_bytes(), media_type=_KINDS[PurePosixPath(name).suffix])

    async def _opening(self, _: Request) -> Response:
        return _json(self._progress if self.screens is None else {"site": self.screens.summary})

    def _picture(self, request: Request) -> Response:
        jpeg = self._ready().picture(request.path_params["id"], request.path_params["size"])
        return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})

    def _download(self, request: Request) -> Response:
        name = request.path_params["name"]
        content = self._ready().download(name)
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(content, media_type="application/octet-stream", headers=headers)

    async def _act(self, request: Request) -> Response:
        action = request.path_params["action"]
        if action not in _ACTIONS:
            return Response(status_code=404)
        try:
            arguments = await request.json()
        except ValueError:
            arguments = None
        if not isinstance(arguments, dict):
            raise FgdgError("the request is not a JSON object", "load the page again")
        return _json(await run_in_threadpool(getattr(self._ready(), action), arguments))

    def _ready(self) -> Screens:
        if self.screens is None:
            raise FgdgError("the images are still being read", "wait for the page")
        return self.screens


def _json(content: Any, status: int = 200) -> Response:
    """In ASCII, which also holds the names of files that are not valid Unicode."""
    return Response(json.dumps(content, allow_nan=False), status, media_type="application/json")


def _refusal(_: Request, error: Exception) -> Response:
    return _json({"error": str(error)}, 400)

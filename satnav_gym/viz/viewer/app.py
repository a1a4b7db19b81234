"""The viewer's HTTP routes. Flights are used on the event loop alone, so they need no lock."""

from collections import OrderedDict
from pathlib import Path
from typing import Annotated, Any

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route

from satnav_gym.errors import SatNavError
from satnav_gym.imagery.grid import Grid
from satnav_gym.viz.maps import as_jpeg, draw_ground
from satnav_gym.viz.viewer.flights import CAMERA_QUALITY, Command
from satnav_gym.viz.viewer.sessions import OpenRequest, Sessions

_GROUND_PX, _GROUND_QUALITY, _GROUNDS_KEPT = 1024, 85, 64
# Not from `mimetypes`: some systems list .js as plain text, and a browser then refuses to run it.
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_ASSETS = {path.name: path for path in Path(__file__).with_name("static").iterdir() if path.suffix in _MEDIA_TYPES}


class _Search(msgspec.Struct):
    source: Annotated[int, msgspec.Meta(ge=0)] = 0
    query: str = ""
    ending: str = ""
    page: Annotated[int, msgspec.Meta(ge=0)] | None = None
    episode: str = ""


def build_app(sessions: Sessions, prefix: str) -> Starlette:
    """The page and its API, with every path under `prefix`."""
    grounds: OrderedDict[tuple[str, Grid], bytes] = OrderedDict()  # a whole scene's takes seconds to draw

    async def contents(request: Request) -> Response:
        return _json(sessions.describe())

    async def episodes(request: Request) -> Response:
        search = msgspec.convert(dict(request.query_params), _Search, strict=False)
        find = sessions.episode_list(search.source).search
        return _json(await run_in_threadpool(find, search.query, search.ending, search.page, search.episode))

    async def open_flight(request: Request) -> Response:
        return _json(sessions.open(msgspec.json.decode(await request.body(), type=OpenRequest)))

    async def handle(request: Request) -> Response:
        command = msgspec.json.decode(await request.body(), type=Command)
        return _json(sessions.flight(request.path_params["name"]).handle(command))

    async def release(request: Request) -> Response:
        sessions.release(request.path_params["name"])
        return _json({})

    async def frame(request: Request) -> Response:
        picture = sessions.flight(request.path_params["name"]).frame_at(request.path_params["step"])
        headers = {"cache-control": "private, max-age=600"}  # most of a turn's frames are shown in the next turn too
        return Response(as_jpeg(picture, CAMERA_QUALITY), headers=headers, media_type="image/jpeg")

    async def ground(request: Request) -> Response:
        flight = sessions.flight(request.path_params["name"])
        grid = flight.plane.grid(flight.square, _GROUND_PX)
        if (key := (flight.scene_id, grid)) not in grounds:
            grounds[key] = await run_in_threadpool(lambda: as_jpeg(draw_ground(flight.backend, grid), _GROUND_QUALITY))
            if len(grounds) > _GROUNDS_KEPT:
                grounds.popitem(last=False)
        return Response(grounds[key], media_type="image/jpeg")

    async def asset(request: Request) -> Response:
        if (path := _ASSETS.get(request.path_params["name"] or "index.html")) is None:
            raise HTTPException(404)
        return FileResponse(path, media_type=_MEDIA_TYPES[path.suffix])

    async def bad_request(request: Request, error: Exception) -> Response:
        return _json({"error": str(error)}, status=400)

    routes = [
        Route("/api/flights/{name}", handle, methods=["POST"]),
        Route("/api/flights/{name}", release, methods=["DELETE"]),
        Route("/api/flights/{name}/frames/{step:int}.jpg", frame),
        Route("/api/flights/{name}/ground.jpg", ground),
        Route("/api/flights", open_flight, methods=["POST"]),
        Route("/api/episodes", episodes),
        Route("/api/contents", contents),
        Route("/{name:path}", asset),
    ]
    handlers = dict.fromkeys((SatNavError, OSError, msgspec.DecodeError), bad_request)
    return Starlette(routes=[Mount(prefix, routes=routes)], exception_handlers=handlers)


def _json(value: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value, enc_hook=str), status, media_type="application/json")

"""The viewer's addresses. Flights are touched on the event loop alone, so they need no lock and no change of thread."""

from collections import OrderedDict
from pathlib import Path
from typing import Annotated, Any

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from satnav_gym.errors import SatNavError
from satnav_gym.imagery.grid import Grid
from satnav_gym.viz.maps import as_jpeg, draw_ground
from satnav_gym.viz.viewer.flights import Command
from satnav_gym.viz.viewer.hangar import Hangar, Order

_GROUND_PX, _GROUND_QUALITY, _GROUNDS_KEPT = 1024, 85, 64


class _Search(msgspec.Struct):
    shelf: Annotated[int, msgspec.Meta(ge=0)] = 0
    query: str = ""
    ending: str = ""
    page: Annotated[int, msgspec.Meta(ge=0)] = 0


def build_app(hangar: Hangar, prefix: str) -> Starlette:
    grounds: OrderedDict[tuple[str, Grid], bytes] = OrderedDict()  # a whole scene's takes seconds to draw

    async def contents(request: Request) -> Response:
        return _json(hangar.describe())

    async def episodes(request: Request) -> Response:
        search = msgspec.convert(dict(request.query_params), _Search, strict=False)
        shelf = hangar.shelf(search.shelf)
        return _json(await run_in_threadpool(shelf.search, search.query, search.ending, search.page))

    async def open_flight(request: Request) -> Response:
        return _json(hangar.open(msgspec.json.decode(await request.body(), type=Order)))

    async def obey(request: Request) -> Response:
        command = msgspec.json.decode(await request.body(), type=Command)
        return _json(hangar.flight(request.path_params["name"]).obey(command))

    async def release(request: Request) -> Response:
        hangar.release(request.path_params["name"])
        return _json({})

    async def ground(request: Request) -> Response:
        flight = hangar.flight(request.path_params["name"])
        grid = flight.plane.grid(flight.square, _GROUND_PX)
        if (key := (flight.scene_id, grid)) not in grounds:
            grounds[key] = await run_in_threadpool(lambda: as_jpeg(draw_ground(flight.backend, grid), _GROUND_QUALITY))
            if len(grounds) > _GROUNDS_KEPT:
                grounds.popitem(last=False)
        return Response(grounds[key], media_type="image/jpeg")

    async def mistake(request: Request, error: Exception) -> Response:
        return _json({"error": str(error)}, status=400)

    routes = [
        Route("/api/flights/{name}", obey, methods=["POST"]),
        Route("/api/flights/{name}", release, methods=["DELETE"]),
        Route("/api/flights/{name}/ground.jpg", ground),
        Route("/api/flights", open_flight, methods=["POST"]),
        Route("/api/episodes", episodes),
        Route("/api/contents", contents),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    mistakes = dict.fromkeys((SatNavError, OSError, msgspec.DecodeError), mistake)
    return Starlette(routes=[Mount(prefix, routes=routes)], exception_handlers=mistakes)


def _json(value: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value, enc_hook=str), status, media_type="application/json")

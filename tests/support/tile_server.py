"""A tile server on loopback, whose every pixel is known, and which can be told to misbehave."""

import io
import math
import re
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from PIL import Image

ZOOM, FIRST_X, FIRST_Y = 19, 281_746, 171_881  # in Berlin


def world_pixels(left, top, width, height, seed=0):
    """A picture of the whole world at one zoom, in which no two tiles are alike."""
    x, y = np.arange(left, left + width), np.arange(top, top + height)[:, None]
    red, green, across, down = (each.astype(np.uint8) for each in (x % 251, y % 241, x // 64 * 7, y // 64 * 13))
    return np.dstack(np.broadcast_arrays(red, green, across + down + np.uint8(90 * seed)))


def encode(pixels, kind="PNG"):
    Image.fromarray(pixels).save(data := io.BytesIO(), kind, compress_level=1)
    return data.getvalue()


def bounds_of(left, top, right, bottom, zoom=ZOOM):
    """The degrees of a box given in tiles, counted from the first tile, by the usual formula for web maps."""
    west, east = ((FIRST_X + x) / 2**zoom * 360 - 180 for x in (left, right))
    south, north = (
        math.degrees(math.atan(math.sinh(math.pi * (1 - 2 * (FIRST_Y + y) / 2**zoom)))) for y in (bottom, top)
    )
    return west, south, east, north


class TileServer(ThreadingHTTPServer):
    """Serves /tiles/z/x/y.png, and ranges of `files` under /files/name.

    `fault(what, attempt)` may give a (status, body) or (status, body, headers) to send instead, or "cut" to end the
    connection halfway. `what` is a tile's (x, y), counted from the first tile, or a file's name and first byte.
    """

    request_queue_size = 128

    def __init__(self, latency_s=0.0, tile_px=256):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.latency_s, self.tile_px, self.seed, self.files = latency_s, tile_px, 0, {}
        self.fault = lambda what, attempt: None
        self.attempts, self.times, self.paths = Counter(), [], []
        self.lock, self.busy, self.most_busy, self.bytes_sent = threading.Lock(), 0, 0, 0
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.address}/tiles/{{z}}/{{x}}/{{y}}.png"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def tile(self, x, y):
        side = self.tile_px
        return world_pixels((FIRST_X + x) * side, (FIRST_Y + y) * side, side, side, self.seed)

    def handle_error(self, request, client_address):
        """A client that is killed resets its connections."""

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        server, arrived = self.server, time.monotonic()
        tile = re.search(r"/tiles/\d+/(\d+)/(\d+)\.png", self.path)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        name = self.path.partition("?")[0].rpartition("/")[2]
        what = (int(tile[1]) - FIRST_X, int(tile[2]) - FIRST_Y) if tile else (name, int(wanted[1]) if wanted else 0)
        with server.lock:
            server.attempts[what] += 1
            attempt, server.busy = server.attempts[what], server.busy + 1
            server.most_busy = max(server.most_busy, server.busy)
            server.times.append((what, arrived))
            server.paths.append(self.path)
        fault = server.fault(what, attempt)
        status, body, *headers = fault if fault and fault != "cut" else self._usual_reply(tile, what, wanted)
        time.sleep(max(arrived + server.latency_s - time.monotonic(), 0))
        with server.lock:
            server.busy -= 1
            server.bytes_sent += len(body) * (self.command == "GET")
        self.send_response(status)
        for key, value in ({"Content-Length": len(body), "Accept-Ranges": "bytes"} | dict(*headers)).items():
            self.send_header(key, str(value))
        self.end_headers()
        self.close_connection = fault == "cut"
        with suppress(OSError):
            self.wfile.write(b"" if self.command == "HEAD" else body[: len(body) // 2] if fault == "cut" else body)

    do_HEAD = do_GET

    def _usual_reply(self, tile, what, wanted):
        if tile:
            return 200, encode(self.server.tile(*what))
        if (data := self.server.files.get(what[0])) is None:
            return 404, b"<html>Not found</html>"
        if not wanted:
            return 200, data
        part = data[what[1] : int(wanted[2]) + 1]
        return 206, part, {"Content-Range": f"bytes {what[1]}-{what[1] + len(part) - 1}/{len(data)}"}

    def log_message(self, *args):
        pass

"""Web map tiles over HTTP, by a URL such as `https://host/{z}/{x}/{y}.jpg`."""

import hashlib
import io
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from http.cookiejar import DefaultCookiePolicy
from queue import LifoQueue

import numpy as np
import requests
import simplejpeg
import urllib3
from PIL import Image

from satnav_gym import geo
from satnav_gym.errors import ConfigError, FetchError
from satnav_gym.imagery.fetching.areas import Area
from satnav_gym.imagery.fetching.layout import TILE_PX, WORLD_MERC, Chunk, Layout, TemporaryFailure, spread
from satnav_gym.imagery.window import Window

DEFAULT_ZOOM = 19  # the benchmark's
_TILE_SIDES_PX = (128, 256, 512, 1024)
_MAX_TILE_BYTES = 16 * 2**20
_PROBED_TILES, _ATTEMPTS_PER_PROBE = 9, 4
_PLACEHOLDER = re.compile(r"(?:\{|%7B)(-?\w{1,20})(?:\}|%7D)", re.IGNORECASE)  # a browser escapes the braces
_OTHER_NAMES = {"zoom": "z", "tilematrix": "z", "tilecol": "x", "tilerow": "y", "quadkey": "q"}


def is_tile_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://")) and bool(_PLACEHOLDER.search(source))


class TileServer:
    """A `Source`. Its messages never repeat the URL or a library's error, since either can hold a key."""

    def __init__(self, template: str, concurrency: int, timeout_s: float, missing_statuses: Collection[int]) -> None:
        names = {_standard_name(name) for name in _PLACEHOLDER.findall(template)}
        if names - {"z", "x", "y", "-y", "q", "s"} or not (
            "q" in names or ({"z", "x"} < names and names & {"y", "-y"})
        ):
            raise ConfigError(
                "the URL of a tile server must hold {z}, {x} and {y} (or {-y}), or else {q}, and may hold {s}; "
                "write anything else that it has in braces, such as a key, into the URL itself"
            )
        self._template, self._timeout_s, self._missing_statuses = template, timeout_s, missing_statuses
        # A request takes a session for itself. So these limit the requests, and other threads can decode meanwhile.
        self._sessions = [requests.Session() for _ in range(concurrency)]
        self._idle_sessions: LifoQueue[requests.Session] = LifoQueue()
        for session in self._sessions:
            session.headers["User-Agent"] = "satnav_gym"
            session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))  # one jar is read by every thread
            self._idle_sessions.put(session)
        self._probes = Counter[int]()
        self._tile_px: int | None = None
        self._last_probe: dict[tuple[int, int, int], np.ndarray] = {}
        self._picture_counts = Counter[bytes]()

    def layout(self, area: Area) -> Layout:
        zoom = DEFAULT_ZOOM if area.zoom is None else area.zoom
        usual = _layout(area, zoom, TILE_PX)
        # The size of a tile is that of the first one found. One that keeps failing is passed over.
        indices = spread(usual.chunk_count, _PROBED_TILES) if self._tile_px is None else []
        for index in sorted(indices, key=lambda index: self._probes[index] // _ATTEMPTS_PER_PROBE):
            tile = _tile_of(usual, index)
            self._probes[index] += 1
            if (pixels := self._download(*tile)) is not None:
                self._tile_px, self._last_probe = len(pixels), {tile: pixels}
                break
        return _layout(area, zoom, self._tile_px or TILE_PX)

    def read(self, layout: Layout, index: int) -> Chunk | None:
        _, x, y = tile = _tile_of(layout, index)
        if (pixels := self._last_probe.pop(tile, None)) is None and (pixels := self._download(*tile)) is None:
            return None
        if len(pixels) != layout.chunk_px:
            raise TemporaryFailure(f"the server sent a picture of {len(pixels)} pixels a side, not {layout.chunk_px}")
        part = pixels[layout.source_window(index).moved(-x * layout.chunk_px, -y * layout.chunk_px).slices()]
        return Chunk(part[..., :3], part[..., 3] > 0 if part.shape[2] == 4 else np.ones(part.shape[:2], bool))

    def most_repeats(self) -> int:
        """How many tiles, since the last call, were copies of the commonest picture that is not of one colour."""
        counts, self._picture_counts = self._picture_counts, Counter()
        return max(counts.values(), default=0)

    def close(self) -> None:
        for session in self._sessions:
            session.close()

    def _download(self, zoom: int, x: int, y: int) -> np.ndarray | None:
        """A tile as RGB or RGBA, or None if the server has none."""
        quadkey = "".join(str((x >> bit & 1) + 2 * (y >> bit & 1)) for bit in reversed(range(zoom)))
        values = {"z": zoom, "x": x, "y": y, "-y": 2**zoom - 1 - y, "q": quadkey, "s": "abc"[(x + y) % 3]}
        data = self._get(_PLACEHOLDER.sub(lambda found: str(values[_standard_name(found[1])]), self._template))
        if not data:
            return None
        pixels = _decode(data)
        if (pixels[::8, ::8] != pixels[0, 0]).any():
            self._picture_counts[hashlib.sha256(data).digest()[:8]] += 1
        return pixels

    def _get(self, url: str) -> bytes:
        session = None
        try:
            request = self._sessions[0].prepare_request(requests.Request("GET", url))
            settings = self._sessions[0].merge_environment_settings(url, {}, stream=True, verify=None, cert=None)
            session = self._idle_sessions.get()
            with session.send(request, timeout=self._timeout_s, **settings) as response:
                data = bytearray()
                for part in response.iter_content(2**18):
                    data += part
                    if len(data) > _MAX_TILE_BYTES:
                        raise FetchError(f"the server sent more than {_MAX_TILE_BYTES >> 20} MiB for one tile")
        except FetchError:
            raise
        except requests.exceptions.SSLError:
            raise FetchError("no secure connection could be made; is the server's certificate valid?") from None
        except requests.Timeout:
            raise TemporaryFailure(f"the server did not answer within {self._timeout_s:g} s") from None
        except (requests.TooManyRedirects, ValueError):
            raise FetchError("the URL is malformed, or redirects to one that is, or redirects for ever") from None
        except (OSError, urllib3.exceptions.HTTPError):
            raise TemporaryFailure("the connection to the server failed or was cut") from None
        finally:
            if session:
                self._idle_sessions.put(session)
        if response.status_code in self._missing_statuses:
            return b""
        _require_success(response)
        return bytes(data)


def _require_success(response: requests.Response) -> None:
    status = response.status_code
    if status in (408, 425, 429) or status >= 500:
        wait_s = None
        with suppress(KeyError, urllib3.exceptions.InvalidHeader):
            wait_s = urllib3.Retry().parse_retry_after(response.headers["Retry-After"])
        raise TemporaryFailure(f"the server answered with HTTP status {status}", wait_s)
    if status != 200:
        advice = "the key, and that you may use this imagery" if status in (401, 402, 403) else "the URL and the zoom"
        raise FetchError(
            f"the server answered with HTTP status {status}; check {advice}. "
            "If that is its answer for a tile that it does not have, add the number to missing_statuses"
        )


def _decode(data: bytes) -> np.ndarray:
    try:
        with Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "WEBP", "GIF", "TIFF")) as image:
            if image.width != image.height or image.width not in _TILE_SIDES_PX:
                raise TemporaryFailure(f"the server sent a picture of {image.width} x {image.height}, and not a tile")
            if image.format == "JPEG":  # Pillow would ignore the decoder's warnings of damage
                return simplejpeg.decode_jpeg(data, strict=True)
            if image.mode.startswith(("I", "F")):
                raise FetchError("the server's tiles have more than 8 bits a colour, so they are not a picture")
            return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    except FetchError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise TemporaryFailure("the server sent an error page or a damaged picture, and not a tile") from None


def _standard_name(placeholder: str) -> str:
    return _OTHER_NAMES.get(placeholder.lower(), placeholder.lower())


def _layout(area: Area, zoom: int, tile_px: int) -> Layout:
    """The area's edges are rounded to whole pixels of the tiles, so that nothing is resampled."""
    pixel_merc, half = WORLD_MERC / (tile_px << zoom), WORLD_MERC / 2
    west, south, east, north = area.bounds
    (left, top), (right, bottom) = (
        (round((half + x) / pixel_merc), round((half - y) / pixel_merc))
        for x, y in (geo.to_mercator(float(west), float(north)), geo.to_mercator(float(east), float(south)))
    )
    window = Window(left, top, right, bottom).clamped(tile_px << zoom, tile_px << zoom)
    transform = (pixel_merc, 0.0, window.left * pixel_merc - half, 0.0, -pixel_merc, half - window.top * pixel_merc)
    return Layout(window, tile_px, zoom, "EPSG:3857", transform)


def _tile_of(layout: Layout, index: int) -> tuple[int, int, int]:
    window = layout.source_window(index)
    return layout.level, window.left // layout.chunk_px, window.top // layout.chunk_px

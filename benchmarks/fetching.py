"""`fetch` against a tile server on loopback that answers after a fixed delay.

With that delay and a limit on requests at a time, no client can be faster than tiles x delay / concurrency.
"""

import multiprocessing
import tempfile
import time

from benchmarks.harness import Report, in_clean_process, peak_memory_mb
from satnav_gym.imagery.fetching import Area, fetch
from tests.support.tile_server import TileServer, bounds_of, encode
from tests.support.world import noise

CASES = ((0.05, 8, 40), (0.1, 8, 32), (0.1, 16, 40), (0.2, 32, 48))  # delay in seconds, concurrency, tiles a side
MEMORY_SIDES = (20, 64)  # the second is the size of one of the benchmark's scenes


def serve(latency_s, urls):
    tile, server = encode(noise(256, 256, blur=1.5), "JPEG"), TileServer(latency_s)
    server.fault = lambda what, _: (200, tile + repr(what).encode())  # the end makes each one's bytes differ
    urls.put(server.url)
    time.sleep(3600)


def fetch_square(url, concurrency, side):
    """The seconds from the call to the finished file, and the process's peak memory."""
    with tempfile.TemporaryDirectory() as folder:
        fetch(url, [Area("warm", bounds_of(0, 0, 1, 1))], folder)  # loads compiled code and PROJ's database
        started = time.perf_counter()
        fetch(url, [Area("timed", bounds_of(0, 0, side, side))], folder, concurrency=concurrency)
        return time.perf_counter() - started, peak_memory_mb()


def measure(latency_s, concurrency, side):
    urls = multiprocessing.Queue()
    server = multiprocessing.Process(target=serve, args=(latency_s, urls), daemon=True)
    server.start()
    try:
        return in_clean_process(fetch_square, urls.get(timeout=60), concurrency, side)
    finally:
        server.kill()


def main(cases=CASES, memory_sides=MEMORY_SIDES):
    report = Report("Fetching")
    for latency_s, concurrency, side in cases:
        case = f"{side**2:,} tiles, {latency_s * 1000:.0f} ms each, {concurrency} at a time"
        best_s = side**2 * latency_s / concurrency
        report.ratio(case, measure(latency_s, concurrency, side)[0], "the server's limit", best_s, floor=0.9)
    small_mb, large_mb = (measure(0, 8, side)[1] for side in memory_sides)
    small, large = (f"{side**2:,} tiles" for side in memory_sides)
    report.limit(f"peak memory, {large}; the limit is 40 MB above that of {small}", large_mb, small_mb + 40, "MB")
    report.show()

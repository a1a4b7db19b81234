"""Fetching a remote raster in a process of its own.

rasterio holds the GIL during some requests, so a server in the same process could not answer them.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from satnav_gym.imagery.fetching import fetch, retrying


def fetch_in_own_process(*arguments, **options):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _shorten_waits) as process:
        return process.submit(fetch, *arguments, **options).result()


def _shorten_waits():
    retrying.FIRST_WAIT_S = 0.001

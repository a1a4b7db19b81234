"""Downloading scenes from a tile server, or from a remote raster that GDAL opens."""

from satnav_gym.imagery.fetching.areas import Area, read_scenes_list
from satnav_gym.imagery.fetching.download import FetchPlan, fetch
from satnav_gym.imagery.fetching.downloader import FetchedScene

__all__ = ["Area", "FetchPlan", "FetchedScene", "fetch", "read_scenes_list"]

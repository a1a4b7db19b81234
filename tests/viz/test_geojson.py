import json

import numpy as np
import pytest

from satnav_gym.errors import OutputError
from satnav_gym.evaluation.analysis import write_flights
from tests.support.browsing import ARRIVES


def test_flights_are_written_as_lines_that_gdal_reads(town, cli):
    town.episodes("abc")
    town.evaluate("run", {"a": ARRIVES, "b": "RRRRRRFFS", "c": "!"})
    cli("report", "output_dir=run", "flights=0", "geojson=maps/flights.geojson", *town.keys)
    path = town.folder / "maps/flights.geojson"
    features = json.loads(path.read_text())["features"]
    east = [town.world.at(east_m, 0)[:2] for east_m in (0, 10, 20)]
    assert np.array(features[1]["geometry"]["coordinates"]) == pytest.approx(np.array(east), abs=1e-7)
    assert [[each["properties"][name] for name in ("episode_key", "outcome", "success")] for each in features] == [
        ["test::town::a", "Success", 1],
        ["test::town::b", "Never arrived", 0],
        ["test::town::c", "Error", 0],
    ]
    info = pytest.importorskip("pyogrio").read_info(path)
    assert (info["features"], info["geometry_type"], info["crs"]) == (3, "LineString", "EPSG:4326")


def test_flights_that_cannot_be_rebuilt_are_counted_and_no_other_file_is_replaced(town):
    town.episodes("ab")
    town.evaluate("whole", {"a": "FS"})
    town.evaluate("bare", {"a": "FS", "b": "FS"}, capture_action_trace=False)
    (warning,) = write_flights(town.open("whole", "bare"), path := town.folder / "flights.geojson")
    assert warning.startswith("bare: 2 of 2 flights are not in flights.geojson. The run kept no actions")
    with pytest.raises(OutputError, match="no flight to write"):
        write_flights(town.open("bare"), path)
    assert len(json.loads(path.read_text())["features"]) == 1
    with pytest.raises(OutputError, match=r"must end in \.geojson"):
        write_flights(town.open("whole"), town.folder / "test.json")

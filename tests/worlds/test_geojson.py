"""GeoJSON output, read back by GDAL as QGIS reads it."""

import numpy as np
import pyogrio.raw
import pytest
import shapely

from satnav_gym.worlds.geojson import line_feature, write_geojson, write_routes


def test_gdal_reads_the_routes_of_a_split(make, splits, tmp_path):
    write_routes(tmp_path / "routes.geojson", make(split="val_seen").unwrapped.episodes)
    layer, _, lines, columns = pyogrio.raw.read(tmp_path / "routes.geojson")
    assert (layer["crs"], layer["geometry_type"]) == ("EPSG:4326", "LineString")
    texts = columns[list(layer["fields"]).index("instruction")]
    for episode, line, text in zip(splits["val_seen"], shapely.from_wkb(lines), texts, strict=True):
        np.testing.assert_allclose(line.coords, np.array(episode["reference_path"])[:, :2], rtol=0, atol=1e-8)
        assert text == episode["instruction"]["instruction_text"]


def test_a_failure_keeps_the_earlier_file(tmp_path):
    path = tmp_path / "flights.geojson"
    write_geojson(path, [line_feature(np.array([[8.0, 47.0, 50.0, 90.0]]), {"spl": float("nan")})])
    with pytest.raises(IndexError):
        write_geojson(path, (line_feature(points, {}) for points in ([[1, 2]], [[1]])))
    assert shapely.from_wkb(pyogrio.raw.read(path)[2][0]).wkt == "LINESTRING (8 47, 8 47)"

"""A made-up village whose every junction is known, as a raster and as OpenStreetMap would export it.

A point is a complex number of metres, east + i north, in an equidistant projection about the centre.
"""

import json
import math

import numpy as np
import rasterio
import shapely
from pyproj import Proj, Transformer
from rasterio.features import rasterize
from rasterio.transform import Affine

LON, LAT = 114.06, 22.54
LOCAL = Proj(proj="aeqd", lon_0=LON, lat_0=LAT, R=6_378_137)
STREETS_M = (-300, -150, 0, 150, 300)
JUNCTIONS = np.array([complex(east, north) for east in STREETS_M for north in STREETS_M])
STREAM_EAST_M = 430
CROSSINGS = np.array([complex(STREAM_EAST_M, north) for north in STREETS_M])
STREET_NAMES = {0: "深南大道", 150: "Rue {de} l'Église"}  # by their distance north
POND = -75 + 75j + 45 * np.exp(1j * np.linspace(0, math.tau, 48, endpoint=False))
PARK = np.array([20 - 130j, 130 - 130j, 130 - 20j, 20 - 20j])
AREAS = {"pond": POND, "park": PARK}
ROOFS = {
    "red": (200, 40, 40),
    "white": (240, 240, 240),
    "yellow": (235, 215, 40),
    "blue": (40, 70, 210),
    "teal": (30, 120, 125),
    "black": (22, 22, 22),
    "pink": (245, 150, 200),
}
SHAPES = {
    "round": 8 * np.exp(1j * np.linspace(0, math.tau, 32, endpoint=False)),
    "square": 10 * 1j ** np.arange(0.5, 4),
    "L-shaped": np.array([0, 20, 20 + 7j, 7 + 7j, 7 + 20j, 20j]) - (7.45 + 7.45j),
}
# No two look alike. Each stands beside a street.
LANDMARKS = {
    f"{list(SHAPES)[number % 3]} {list(ROOFS)[number % 7]} building": complex(
        east + 75 + 7 * (number % 3), north + (-25 if (east, north) == (-150, 0) else 25 * (-1) ** number)
    )
    for number, (east, north) in enumerate((east, north) for east in STREETS_M[:-1] for north in STREETS_M)
    if (east, north) not in ((-150, 150), (0, 0), (0, -150))
}
GRASS, TREES = (120, 150, 80), (45, 85, 45)
SURFACES = {  # for the first of a feature's tags that is here
    "highway": (170, 170, 170),
    "waterway": (30, 60, 110),
    "building": ROOFS["red"],
    "natural": (30, 60, 110),
    "leisure": (60, 170, 60),
    "landuse": (150, 110, 70),
}


def write_raster(path, side_m=1300, lon=LON, lat=LAT, pixels=None):
    """A square scene, of noise unless `pixels` are given."""
    pixels = np.random.default_rng(0).integers(1, 255, (3, 128, 128), np.uint8) if pixels is None else pixels
    x_merc, y_merc = Transformer.from_crs(4326, 3857, always_xy=True).transform(lon, lat)
    side_merc, side_px = side_m / math.cos(math.radians(lat)), pixels.shape[1]
    pixel_merc = side_merc / side_px
    transform = Affine(pixel_merc, 0, x_merc - side_merc / 2, 0, -pixel_merc, y_merc + side_merc / 2)
    path.parent.mkdir(exist_ok=True)
    with rasterio.open(path, "w", "GTiff", side_px, side_px, 3, "EPSG:3857", transform, "uint8") as raster:
        raster.write(pixels)
    return path


def painted(features, side_m=1300):
    """Grass with the features on it, at a pixel to the metre. A `paint` property, which is no tag, is a colour."""
    colours, shapes = [GRASS], []
    for item in features:
        tags = item["properties"] or {}
        colour = tags.get("paint") or next((SURFACES[key] for key in tags if key in SURFACES), None)
        if colour and item["geometry"] and "tunnel" not in tags and tags.get("highway") != "footway":
            shape = shapely.transform(shapely.geometry.shape(item["geometry"]), LOCAL, interleaved=False)
            if "highway" in tags and shape.area:
                shape = shape.boundary
            elif "natural" in tags and shape.geom_type == "LineString":
                shape = shapely.Polygon(shape)
            shapes.append(
                (shapely.make_valid(shape).buffer(0 if shape.area else 4 if shape.length else 7), len(colours))
            )
            colours.append(colour)
    numbers = rasterize(shapes, (side_m, side_m), transform=Affine(1, 0, -side_m / 2, 0, -1, side_m / 2))
    return np.array(colours, np.uint8).T[:, numbers]


def photographed(features, side_m=1300):
    """The same with a little grain. Directions keep off flat colour."""
    pixels = painted(features, side_m)
    return pixels + np.random.default_rng(0).integers(0, 4, pixels.shape, np.uint8)


def lon_lat(points):
    return np.transpose(LOCAL(np.real(points), np.imag(points), inverse=True)).round(8).tolist()


def metres(positions):
    east_m, north_m = LOCAL(*np.transpose(positions)[:2])
    return east_m + 1j * north_m


def feature(kind, coordinates, **tags):
    return {"type": "Feature", "properties": tags, "geometry": {"type": kind, "coordinates": coordinates}}


def line(points, **tags):
    return feature("LineString", lon_lat(points), **tags)


def polygon(points, **tags):
    return feature("Polygon", [lon_lat([*points, points[0]])], **tags)


def building(at, shape="square", colour="red", **tags):
    return polygon(at + SHAPES[shape], building="church", paint=ROOFS[colour], **tags)


def features():
    nodes_m = (-3000, *STREETS_M, 3000)
    found = [line([complex(east, north) for north in nodes_m], highway="residential") for east in STREETS_M]
    for north in STREETS_M:
        tags = {"highway": "tertiary", "name": STREET_NAMES.get(north)}
        # Split mid-street, as a change of speed limit would split it.
        found.append(line([complex(east, north) for east in (*nodes_m[:3], -70)], **tags))
        found.append(line([complex(east, north) for east in (*nodes_m[:2:-1], -70)], **tags))
    return [
        *found,
        line([STREAM_EAST_M - 3000j, STREAM_EAST_M + 3000j], waterway="stream"),
        line([-220 - 900j, -220 + 900j], highway="primary", tunnel="yes"),
        line([220 - 900j, 220 + 900j], highway="footway"),
        line([9000, 9500], highway="primary"),
        polygon(POND, natural="water", water="pond", name="Озеро"),
        feature("MultiPolygon", [polygon(PARK)["geometry"]["coordinates"]], leisure="park"),
        *(building(at, *name.split()[:2], name=f"St {name.split()[1]}") for name, at in LANDMARKS.items()),
        feature("Point", lon_lat(60 + 200j), place="village", name="Nowhere"),
        {"type": "Feature", "properties": None, "geometry": None},
    ]


def write_map(path, features, encoding="utf-8"):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False), encoding)
    return path


def read_splits(folder):
    return {path.stem: json.loads(path.read_bytes())["episodes"] for path in sorted(folder.glob("episodes/*"))}


def texts(episodes):
    return [episode["instruction"]["instruction_text"] for episode in episodes]

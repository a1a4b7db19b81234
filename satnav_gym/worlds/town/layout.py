"""A seeded town: houses in the middle, and ponds, woods and fields in the blocks further out."""

import math
from random import Random

import numpy as np
import shapely
from shapely import Point, Polygon

from satnav_gym.worlds.features import Area, FeatureMap, LocalPlane, Tree
from satnav_gym.worlds.town.buildings import place_houses, place_landmarks
from satnav_gym.worlds.town.streets import lay_out_ways

SIDE_M = 1200.0
BUILT_UP_RADIUS_M = 400.0
FIELD_COLOURS = ("golden", "purple", "brown", "lime-green")
PLOT_AREA_M2 = 14_000.0
POND_REACH_M = 56.0
INNER_USES = ("pond", "open", "open", "field", "open", "wood", "open", "pond", "open")
OUTER_USES = ("field", "field", "wood", "field", "open", "field", "pond", "field", "open")


def lay_out_town(name: str, centre_lon: float, centre_lat: float, seed: int) -> FeatureMap:
    rng = Random(seed)
    plane = LocalPlane(centre_lon, centre_lat, SIDE_M)
    ways = lay_out_ways(rng)
    verges = shapely.union_all([way.outline.buffer(5 if way.kind == "road" else 34) for way in ways])
    # Blocks overhang the picture, so that its edge does not look like the end of the world.
    blocks = shapely.get_parts(plane.outline.buffer(30, join_style="mitre") - verges)
    areas = _use_land([plot for block in blocks for plot in _divide(block)], rng)

    taken = shapely.union_all([feature.outline for feature in ways] + [area.outline for area in areas])
    landmarks = place_landmarks(ways, areas, plane.outline - taken, rng)
    taken |= shapely.union_all([landmark.outline.buffer(5) for landmark in landmarks])
    houses = place_houses(ways, plane.outline - taken, BUILT_UP_RADIUS_M, rng)
    taken |= shapely.union_all(houses)
    trees = _plant_woods(areas, rng) + _scatter_trees(plane.outline - taken, areas, rng)
    return FeatureMap(name, plane, ways, areas, landmarks, houses, trees)


def _divide(block: Polygon) -> list[Polygon]:
    """Halve a block across its length until the plots are small enough for a Boundary route."""
    if block.area < 1.5 * PLOT_AREA_M2:
        return [block]
    corners_m = np.array(block.oriented_envelope.exterior.coords)
    across_m = min(corners_m[1] - corners_m[0], corners_m[2] - corners_m[1], key=np.linalg.norm)
    centre_m = np.array(block.centroid.coords[0])
    hedge = shapely.LineString([centre_m - 2 * across_m, centre_m + 2 * across_m]).buffer(3)
    return [plot for half in shapely.get_parts(block - hedge) for plot in _divide(half)]


def _use_land(plots: list[Polygon], rng: Random) -> tuple[Area, ...]:
    areas: list[Area] = []
    for index, plot in enumerate(sorted(plots, key=lambda plot: plot.centroid.distance(Point(0, 0)))):
        uses = INNER_USES if plot.centroid.distance(Point(0, 0)) < BUILT_UP_RADIUS_M else OUTER_USES
        use = uses[index % len(uses)]
        core = plot.buffer(-24)
        if core.is_empty or not isinstance(core, Polygon):
            continue
        if use == "field":
            outline = core.buffer(36, join_style="mitre").intersection(plot).buffer(-8).buffer(8)
            if isinstance(outline, Polygon):
                areas.append(Area("field", outline.normalize(), _rarest_colour_near(plot, areas)))
        elif use == "wood":
            areas.append(Area("wood", core.buffer(20).normalize()))
        elif use == "pond":
            areas.append(Area("pond", _pond(core.buffer(26), rng)))
    return tuple(areas)


def _rarest_colour_near(plot: Polygon, areas: list[Area]) -> str:
    def nearest_m(colour: str) -> float:
        return min((plot.distance(area.outline) for area in areas if area.colour == colour), default=math.inf)

    return max(FIELD_COLOURS, key=nearest_m)


def _pond(room: Polygon, rng: Random) -> Polygon:
    """A wavy shore, a little inside the edge of the free ground."""
    shore = (room & room.centroid.buffer(POND_REACH_M)).buffer(-16).buffer(16).normalize().exterior
    shares = np.linspace(0, 1, 96, endpoint=False)
    edge_m = shapely.get_coordinates(shore.interpolate(shares, normalized=True))
    waves = np.sum([np.sin(math.tau * (n * shares + rng.random())) for n in (2, 3, 5)], axis=0)
    centre_m = edge_m.mean(axis=0)
    water = Polygon(centre_m + (edge_m - centre_m) * (0.84 + 0.055 * waves)[:, None])
    return water.buffer(12).buffer(-24).buffer(12).normalize()


def _plant_woods(areas: tuple[Area, ...], rng: Random) -> tuple[Tree, ...]:
    woods = shapely.union_all([area.outline.buffer(-2) for area in areas if area.kind == "wood"])
    return tuple(Tree(spot, rng.uniform(3.4, 5.4)) for spot in _spots(woods, 6, rng))


def _scatter_trees(free: Polygon, areas: tuple[Area, ...], rng: Random) -> tuple[Tree, ...]:
    """Sparse enough not to pass for a wood, and well clear of the real ones."""
    woods = shapely.union_all([area.outline.buffer(14) for area in areas if area.kind == "wood"])
    spots = _spots(free.buffer(-4) - woods, 9, rng)
    return tuple(Tree(spot, rng.uniform(2.2, 4.6)) for spot in spots if rng.random() < 0.27)


def _spots(ground: Polygon, spacing_m: float, rng: Random) -> list[Point]:
    """The points of a jittered grid that fall on the ground."""
    ticks_m = np.arange(-SIDE_M / 2, SIDE_M / 2, spacing_m)
    grid_m = np.stack(np.meshgrid(ticks_m, ticks_m), axis=-1).reshape(-1, 2)
    grid_m += spacing_m * np.random.default_rng(rng.getrandbits(32)).uniform(0, 0.8, grid_m.shape)
    return list(shapely.points(grid_m[shapely.contains_xy(ground, *grid_m.T)]))

"""A map's features as an aerial picture, lit from the south-west."""

import math
from itertools import pairwise

import numpy as np
import shapely
from shapely import LineString, Polygon, affinity
from shapely.ops import substring

from satnav_gym.worlds.features import Area, FeatureMap, Landmark, Tree
from satnav_gym.worlds.town.canvas import Canvas, Colour, Patch, Texture

TO_SUN = np.array([-0.6, -0.8])
SHADOW = (14, 24, 30)
GRASS = (112, 140, 80)
SAND = (186, 176, 138)
PAVING = (178, 174, 164)
ASPHALT = (84, 86, 92)
MARKING = (232, 230, 220)
FIELDS = {"golden": (210, 180, 96), "purple": (140, 114, 172), "brown": (132, 98, 72), "lime-green": (150, 190, 70)}
LEAVES = ((58, 98, 50), (72, 112, 52), (48, 88, 54), (88, 120, 54))
CARS = ((220, 222, 224), (170, 176, 184), (150, 60, 56), (66, 92, 140), (40, 42, 48))
# Houses stay drab, so that a vivid roof is always a landmark.
HOUSE_ROOFS = ((152, 108, 88), (138, 104, 88), (112, 114, 122), (130, 122, 114), (158, 122, 98), (94, 96, 104))
LANDMARK_ROOFS = {
    "red": (212, 38, 42),
    "blue": (40, 84, 214),
    "yellow": (244, 218, 40),
    "pink": (244, 130, 190),
    "white": (240, 240, 240),
    "turquoise": (44, 208, 196),
    "orange": (246, 134, 26),
}


def paint(town: FeatureMap, side_px: int, seed: int) -> np.ndarray:
    """The picture, as uint8 of shape (side_px, side_px, 3)."""
    painter = _Painter(town, side_px, seed)
    painter.grass()
    for area in town.areas:
        if area.kind == "field":
            painter.field(area)
        elif area.kind == "wood":
            painter.canvas.fill(area.outline, (36, 62, 40), blur_m=0.8)
    painter.water()
    painter.roads()
    for landmark in town.landmarks:
        painter.landmark(landmark)
    for house in town.houses:
        painter.house(house)
    painter.trees()
    return painter.canvas.to_uint8()


class _Painter:
    def __init__(self, town: FeatureMap, side_px: int, seed: int) -> None:
        self.town = town
        self.rng = np.random.default_rng(seed)
        self.canvas = Canvas(town.plane.side_m, side_px)
        self.grain = self.canvas.noise(1.1, self.rng)
        self.mottle = sum(self.canvas.noise(size_m, self.rng) for size_m in (4, 11, 30)) + self.grain / 2
        self.river = shapely.union_all([way.outline for way in town.ways if way.kind == "river"])

    def mottled(self, colour: Colour, strength: float) -> Texture:
        return lambda patch: (1 + strength * self.mottle[patch.window][..., None]) * np.array(colour, np.float32)

    def grass(self) -> None:
        dryness = self.canvas.noise(90, self.rng) + self.canvas.noise(22, self.rng) / 2
        green = self.mottled(GRASS, 0.028)
        self.canvas.fill(
            self.town.plane.outline.buffer(1),
            lambda patch: green(patch) + dryness[patch.window][..., None] * np.array((7, 3, 2), np.float32),
        )

    def field(self, area: Area) -> None:
        corners_m = np.array(area.outline.oriented_envelope.exterior.coords)
        across_m = min(corners_m[1] - corners_m[0], corners_m[2] - corners_m[1], key=np.linalg.norm)
        east, north = across_m / np.linalg.norm(across_m)
        row_m = self.rng.uniform(2.8, 4.2)
        crop = self.mottled(FIELDS[area.colour], 0.02)

        def rows(patch: Patch) -> np.ndarray:
            phase = math.tau * (patch.east_m * east + patch.north_m * north) / row_m
            tramlines = np.cos(phase / 12) ** 80
            return crop(patch) * (1 + 0.07 * np.sin(phase) - 0.12 * tramlines)[..., None]

        self.canvas.fill(area.outline.buffer(1.4), (70, 98, 56), opacity=0.8, blur_m=0.5)
        self.canvas.fill(area.outline, crop)
        self.canvas.fill(area.outline.buffer(-3), rows, blur_m=0.4)

    def water(self) -> None:
        for water in (self.river, *(area.outline for area in self.town.areas if area.kind == "pond")):
            self.canvas.fill(water.buffer(5), (78, 112, 64), opacity=0.7, blur_m=2)
            self.canvas.fill(water.buffer(1.6), self.mottled(SAND, 0.04), blur_m=0.5)
            self.canvas.fill(water, self.mottled((88, 138, 146), 0.015))
            self.canvas.fill(water.buffer(-4.5), self.mottled((46, 96, 128), 0.018), blur_m=2)

    def roads(self) -> None:
        roads = [way for way in self.town.ways if way.kind == "road"]
        # Closing the gaps rounds the kerbs at junctions.
        asphalt = shapely.union_all([road.outline for road in roads]).buffer(4).buffer(-4)
        bridges = shapely.get_parts(asphalt.buffer(2.6) & self.river.buffer(5))
        for bridge in bridges:
            self.shadow(bridge, 3)
        self.canvas.fill(asphalt.buffer(1.6), self.mottled(PAVING, 0.02))
        for bridge in bridges:
            self.canvas.fill(bridge, (214, 208, 196))
        self.canvas.fill(asphalt, self.mottled(ASPHALT, 0.018))
        for road in roads:
            line = road.centreline
            for along_m in np.arange(10, line.length - 13, 8):
                dash = substring(line, along_m, along_m + 3.5)
                self.canvas.fill(dash.buffer(0.2, cap_style="flat"), MARKING, opacity=0.85)
            for along_m in np.arange(15, line.length - 20, 14):
                if self.rng.random() < 0.14:
                    axis = LineString(line.interpolate([along_m, along_m + 4.2]))
                    self.car(axis.offset_curve(self.rng.choice([-2, 2])))

    def car(self, axis: LineString) -> None:
        body = axis.buffer(0.9, cap_style="flat")
        self.shadow(body, 0.8)
        self.canvas.fill(body, CARS[self.rng.integers(len(CARS))])
        self.canvas.fill(substring(axis, 1, 1.7).buffer(0.75, cap_style="flat"), SHADOW, opacity=0.8)

    def shadow(self, outline: Polygon, length_m: float) -> None:
        shifts_m = np.linspace(0, -length_m, 6)[:, None] * TO_SUN
        swept = shapely.union_all([affinity.translate(outline, *shift_m) for shift_m in shifts_m])
        self.canvas.fill(swept, SHADOW, opacity=0.5, blur_m=0.35)

    def slope(self, face: Polygon, ridge: shapely.Geometry, colour: Colour, contrast: float) -> None:
        """One face of a roof, brighter the more it falls toward the sun."""
        downhill_m = np.subtract(face.centroid.coords[0], ridge.centroid.coords[0])
        light = 1 + contrast * float(downhill_m @ TO_SUN / np.linalg.norm(downhill_m))
        self.canvas.fill(face, lambda patch: self.mottled(colour, 0.008)(patch) * light)

    def landmark(self, landmark: Landmark) -> None:
        outline, colour = landmark.outline, LANDMARK_ROOFS[landmark.colour]
        self.canvas.fill(outline.buffer(3), self.mottled((150, 148, 140), 0.02))
        self.shadow(outline, 4)
        self.canvas.fill(outline.buffer(0.4, join_style="mitre"), np.multiply(colour, 0.6))
        self.canvas.fill(outline, colour)
        apex = outline.centroid
        for eave in pairwise(outline.exterior.coords):
            self.slope(Polygon([*eave, apex.coords[0]]), apex, colour, 0.11)

    def house(self, outline: Polygon) -> None:
        colour = HOUSE_ROOFS[self.rng.integers(len(HOUSE_ROOFS))]
        a, b, c, d = np.array(outline.exterior.coords[:4])
        if math.dist(a, b) < math.dist(b, c):
            a, b, c, d = b, c, d, a
        hip_m = (b - a) * self.rng.choice([0, 0.26])
        west, east = (a + d) / 2 + hip_m, (b + c) / 2 - hip_m
        ridge = LineString([west, east])
        self.canvas.fill(outline.buffer(1.3, join_style="mitre"), PAVING, opacity=0.6)
        self.shadow(outline, 2.8)
        self.canvas.fill(outline, colour)
        for corners in ((a, b, east, west), (c, d, west, east), (b, c, east), (d, a, west)):
            if (face := Polygon(corners)).area > 1:
                self.slope(face, ridge, colour, 0.24)

    def trees(self) -> None:
        crowns = [self.crown(tree) for tree in self.town.trees]
        for tree, crown in zip(self.town.trees, crowns, strict=True):
            self.canvas.fill(affinity.translate(crown, *(-0.6 * tree.radius_m * TO_SUN)), SHADOW, 0.45, 0.4)
        for index in self.rng.permutation(len(crowns)):
            self.canvas.fill(crowns[index], self.foliage(self.town.trees[index]))

    def crown(self, tree: Tree) -> Polygon:
        angles = np.linspace(0, math.tau, 18, endpoint=False)
        radii_m = tree.radius_m * self.rng.uniform(0.86, 1.08, (len(angles), 1))
        return Polygon(tree.centre.coords[0] + radii_m * np.column_stack([np.cos(angles), np.sin(angles)]))

    def foliage(self, tree: Tree) -> Texture:
        leaf = np.array(LEAVES[self.rng.integers(len(LEAVES))])
        east_m, north_m = tree.centre.coords[0] + 0.4 * tree.radius_m * TO_SUN

        def lit(patch: Patch) -> np.ndarray:
            from_highlight = np.hypot(patch.east_m - east_m, patch.north_m - north_m) / tree.radius_m
            return leaf * (1.25 - 0.34 * from_highlight**2 + 0.08 * self.grain[patch.window])[..., None]

        return lit

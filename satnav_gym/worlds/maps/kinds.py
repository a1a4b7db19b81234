"""The kinds of feature that can be seen from above, and the noun for each.

These lists are an allow-list: a feature whose tags are not in them is never named. A noun says only what a picture
shows, so a school and a church are both a "building".
"""

import re

from satnav_gym.worlds.maps.tags import MAIN_KEYS, Tags

Nouns = dict[str, dict[str, str]]

BUILDING, CAR_PARK, POOL, TANK, WOOD, WATER = "building", "car park", "swimming pool", "tank", "wood", "body of water"
PITCH, FIELD, GRASS = "sports pitch", "field", "grassy area"
WATERS = (WATER, "lake", "pond")


def _all(noun: str, values: str) -> dict[str, str]:
    return dict.fromkeys(values.split(), noun)


_MAIN_ROADS = "motorway trunk primary secondary tertiary"
# Footpaths and ditches are too narrow to count on seeing.
ROADS: Nouns = {
    "highway": _all("road", f"{_MAIN_ROADS} {' '.join(f'{road}_link' for road in _MAIN_ROADS.split())}")
    | _all("road", "residential unclassified living_street service road busway pedestrian")
    | {"track": "track"}
}
MINOR_ROADS = {"service", "track"}
WATERWAYS: Nouns = {"waterway": {"river": "river", "stream": "stream", "canal": "canal"}}
# The first key that matches wins, so exact ones come before general ones.
AREAS: Nouns = {
    "water": _all("lake", "lake reservoir lagoon") | _all("pond", "pond basin") | _all(WATER, "river canal"),
    "leisure": _all("park", "park garden") | {"pitch": PITCH, "golf_course": "golf course", "swimming_pool": POOL},
    "natural": {"wood": WOOD, "water": WATER, "beach": "beach", "grassland": GRASS},
    "landuse": {"forest": WOOD, "orchard": "orchard", "quarry": "quarry", "reservoir": "lake", "basin": "pond"}
    | _all(FIELD, "farmland meadow vineyard")
    | _all(GRASS, "grass village_green recreation_ground"),
    "amenity": {"parking": CAR_PARK},
    "man_made": _all(TANK, "storage_tank water_tower silo gasometer"),
    "waterway": {"riverbank": WATER},
    "aeroway": {"helipad": "helipad"},
    "place": _all("island", "island islet"),
}
# The areas that have one clear outline and one middle, so that a drone can be above or beside them.
LANDMARKS = {BUILDING, CAR_PARK, POOL, TANK, PITCH, "helipad", "island", *WATERS}
# A point with one of these tags stands for a whole structure, whose outline is then found in the imagery.
POINTS: Nouns = {
    "man_made": AREAS["man_made"] | _all(BUILDING, "tower lighthouse windmill"),
    "leisure": {"swimming_pool": POOL},
    "aeroway": AREAS["aeroway"],
    "historic": {"castle": BUILDING},
    "amenity": _all(BUILDING, "school hospital library fire_station place_of_worship townhall"),
}

_LAYER_WORDS = {
    ("building", "yes"): "building buildings house houses footprint footprints",
    ("natural", "wood"): "wood woods woodland forest forests",
    ("waterway", "river"): "river rivers waterway waterways",
    ("waterway", "stream"): "stream streams",
    ("natural", "water"): "water lake lakes pond ponds",
    ("highway", "road"): "road roads street streets highway highways",
    ("landuse", "farmland"): "field fields farmland",
    ("amenity", "parking"): "parking",
}
_GEOFABRIK_CLASSES = {
    value: (key, value) for table in (POINTS, AREAS, WATERWAYS, ROADS) for key in table for value in table[key]
} | {"building": ("building", "yes"), "unknown": ("highway", "road")}


def with_main_tag(tags: Tags, layer: str) -> Tags:
    """Add the tag that says what a feature is, if only Geofabrik's `fclass` column or the layer's name says it.

    >>> with_main_tag({"fclass": ("track_grade2",)}, "gis_osm_roads_free_1")["highway"]
    ('track',)
    >>> with_main_tag({}, "Woods_2021")
    {'natural': ('wood',)}
    """
    if not tags.keys().isdisjoint(MAIN_KEYS):
        return tags
    if "fclass" in tags:
        name = re.sub(r"_grade\d$", "", tags["fclass"][0])
        key, value = _GEOFABRIK_CLASSES.get(name, ("fclass", name))
        # Land use has a class "residential" too, and water a class "river".
        if key == "highway" and "landuse" in layer.lower():
            key = "landuse"
        return tags | {"water" if name == "river" and "water_a" in layer.lower() else key: (value,)}
    words = set(re.findall("[a-z]+", layer.lower()))
    found = [{key: (value,)} for (key, value), names in _LAYER_WORDS.items() if words & set(names.split())]
    return tags | found[0] if len(found) == 1 else tags


def noun_in(table: Nouns, tags: Tags) -> str | None:
    """
    >>> noun_in(AREAS, {"natural": ("water",), "water": ("pond",)}), noun_in(AREAS, {"natural": ("water",)})
    ('pond', 'body of water')
    """
    return next((nouns[value] for key, nouns in table.items() for value in tags.get(key, ()) if value in nouns), None)


def structure_noun(table: Nouns, tags: Tags) -> str | None:
    """The noun of a polygon or a point. Whatever is inside a building, only the building shows."""
    noun = noun_in(table, tags)
    return BUILDING if "building" in tags and noun != TANK else noun


def is_hidden(tags: Tags) -> bool:
    """Whether the tags put a feature under the ground or under a roof."""
    is_building = "building" in tags
    depths = tags.get("level", ()) + (tags.get("layer", ()) if "highway" not in tags and "waterway" not in tags else ())
    return bool(
        "tunnel" in tags
        or (not is_building and ("covered" in tags or "indoor" in tags))
        or {"underground", "underwater", "indoor"} & {*tags.get("location", ()), *tags.get("parking", ())}
        or (not is_building and depths and all(depth.startswith("-") for depth in depths))
    )


def label(tags: Tags) -> str:
    """A feature's main tag, for a report."""
    key = next((key for key in (*MAIN_KEYS, "fclass") if key in tags), None)
    return f"{key}={tags[key][0][:40]}" if key else "no main tag"

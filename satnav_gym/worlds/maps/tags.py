"""What OpenStreetMap's tags let an instruction say about a feature, as seen from above."""

from satnav_gym.worlds.maps.geojson import Tags

LONGEST_NAME = 80


def _nouns(*values: str, **renamed: str) -> dict[str, str]:
    return {value: value.replace("_", " ") for value in values} | renamed


_MAIN_ROADS = ("motorway", "trunk", "primary", "secondary", "tertiary")
_STREETS = ("residential", "unclassified", "living_street", "service", "road", "busway", "pedestrian")
# Footpaths and ditches are too narrow to count on seeing.
ROADS = {
    "highway": dict.fromkeys([*_MAIN_ROADS, *(f"{road}_link" for road in _MAIN_ROADS), *_STREETS], "road")
    | _nouns("track")
}
WATERWAYS = {"waterway": _nouns("river", "stream", "canal")}
# The first key that matches wins, so exact ones come before general ones.
AREAS = {
    "water": _nouns("lake", "pond", "reservoir", "basin", "lagoon"),
    "leisure": _nouns("park", "garden", "golf_course", "stadium", "marina", pitch="sports pitch"),
    "natural": _nouns("wood", "wetland", "beach", "heath", "grassland", water="body of water", scrub="scrubland"),
    "landuse": _nouns(
        *("forest", "meadow", "orchard", "vineyard", "cemetery", "quarry", "reservoir", "basin", "farmyard"),
        *("allotments", "recreation_ground", "village_green"),
        farmland="field",
        grass="grassy area",
    ),
    "amenity": _nouns(parking="car park", grave_yard="graveyard"),
    "place": _nouns("island", "islet"),
}
LANDMARKS = {
    "man_made": _nouns("water_tower", "tower", "lighthouse", "windmill", "silo", "storage_tank", "chimney"),
    "building": _nouns(
        *("church", "chapel", "cathedral", "mosque", "synagogue", "temple", "school", "hospital", "stadium"),
        *("train_station", "barn", "greenhouse", "warehouse", "hangar"),
    ),
    "amenity": _nouns(
        *("school", "hospital", "library", "fire_station", "place_of_worship", "fountain", "post_office"),
        townhall="town hall",
        fuel="filling station",
        parking="car park",
    ),
    "leisure": _nouns("swimming_pool", "playground", "stadium", pitch="sports pitch"),
    "historic": _nouns("castle", "monument"),
    "aeroway": _nouns("helipad"),
}
# A name on one of these marks an idea or a signpost, not a thing that a camera could find.
_ABSTRACT_KEYS = {"place", "boundary", "route", "highway", "public_transport", "railway", "waterway", "landuse"}
_HIDING_KEYS = {"tunnel", "covered", "indoor"}
_MINOR_SERVICE = ("driveway", "parking_aisle", "drive-through")


def noun_in(table: dict[str, dict[str, str]], tags: Tags) -> str | None:
    """
    >>> noun_in(AREAS, {"natural": "water", "water": "pond"}), noun_in(AREAS, {"natural": "water"})
    ('pond', 'body of water')
    """
    return next((nouns[tags[key].lower()] for key, nouns in table.items() if tags.get(key, "").lower() in nouns), None)


def landmark_noun(tags: Tags) -> str | None:
    if noun := noun_in(LANDMARKS, tags):
        return noun
    if not proper_name(tags):
        return None
    if "building" in tags:
        return "building"
    return noun_in(AREAS, tags) or (None if _ABSTRACT_KEYS & tags.keys() else "place")


def area_noun(tags: Tags) -> str | None:
    if noun := noun_in(AREAS, tags):
        return noun
    if "building" in tags:
        return landmark_noun(tags) or "building"
    # The grounds of a school or a hotel may have no edge that shows.
    return "area" if landmark_noun(tags) == "place" and not {"amenity", "tourism"} & tags.keys() else None


def is_visible(tags: Tags) -> bool:
    return not (
        _HIDING_KEYS & tags.keys()
        or tags.get("location") in ("underground", "underwater", "indoor")
        or tags.get("parking") == "underground"
        or tags.get("service") in _MINOR_SERVICE
    )


def proper_name(tags: Tags) -> str:
    """The name on one line, with nothing that would break out of its quotes. Empty if it is too long."""
    printable = "".join(
        letter if letter.isprintable() or letter in "\u200c\u200d" else " " for letter in tags.get("name", "")
    )
    name = " ".join(printable.replace('"', "'").split())
    return name if len(name) <= LONGEST_NAME else ""

"""A feature's OpenStreetMap tags, from the columns in which the usual tools write them."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

Tags = dict[str, tuple[str, ...]]
"""The values of each key, in lower case except for a name. A tag that is empty or false is absent."""

# The keys that say what a feature is.
MAIN_KEYS = (
    *("highway", "waterway", "building", "water", "leisure", "natural", "landuse", "amenity", "man_made"),
    *("aeroway", "place", "railway", "shop", "tourism", "historic", "barrier", "boundary", "route"),
)
_DETAIL_KEYS = (
    *("name", "area", "bridge", "tunnel", "covered", "indoor", "location", "level", "layer", "parking", "service"),
    *("sport", "fclass"),
)
_KEYS = {*MAIN_KEYS, *_DETAIL_KEYS}
COLUMNS = {*_KEYS, "tags", "other_tags", "all_tags"}
"""The columns that are worth reading, in lower case."""

_FALSE = {"", "no", "n", "false", "f", "0", "0.0", "none", "null", "nan", "<na>"}
_HSTORE_PAIR = re.compile(r'"((?:[^"\\]|\\.)*)"\s*=>\s*"((?:[^"\\]|\\.)*)"')
LONGEST_NAME = 80


def read_tags(columns: Mapping[str, object]) -> Tags:
    """Tags are columns, or are packed into one column as a JSON object or as GDAL's "key"=>"value" text.

    >>> read_tags({"highway": "['residential', 'Tertiary']", "bridge": "F", "other_tags": '"tunnel"=>"yes"'})
    {'highway': ('residential', 'tertiary'), 'tunnel': ('yes',)}
    """
    tags = {}
    for column, value in columns.items():
        key = column.lower()
        if key in _KEYS:
            if values := (_name(value) if key == "name" else _values(value)):
                tags[key] = values
        elif key in COLUMNS:
            tags |= read_tags({key: value for key, value in _unpacked(value).items() if key.lower() in _KEYS})
    return tags


def proper_name(tags: Tags) -> str:
    """The name on one line, with nothing that would break out of its quotes. Empty if it is too long."""
    text = tags.get("name", ("",))[0]
    printable = "".join(letter if letter.isprintable() or letter in "\u200c\u200d" else " " for letter in text)
    name = " ".join(printable.replace('"', "'").split())
    return name if len(name) <= LONGEST_NAME else ""


def _unpacked(value: object) -> Mapping[str, object]:
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, str):
        return {key: re.sub(r"\\(.)", r"\1", text) for key, text in _HSTORE_PAIR.findall(value)}
    return value if isinstance(value, dict) else {}


def _values(value: object) -> tuple[str, ...]:
    """A list may be a real one, Python's or JSON's text for one, GDAL's "(2:a,b)", or OpenStreetMap's "a;b"."""
    text = ",".join(map(str, value)) if isinstance(value, list | np.ndarray) else str(value)
    items = (item.strip(" \t\r\n[]()'\"") for item in re.split("[;,]", re.sub(r"^\(\d+:", "", text.lower())))
    return tuple(item for item in items if item not in _FALSE)


def _name(value: object) -> tuple[str, ...]:
    """A list of names is that of several streets joined into one line, so none of them is the line's name."""
    return (value,) if isinstance(value, str) and value.strip() and not value.startswith("[") else ()

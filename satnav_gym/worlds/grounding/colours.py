"""The everyday word for a colour."""

from functools import cache
from itertools import product

import numpy as np
from skimage.color import rgb2hsv

from satnav_gym.worlds.features import GREY_SHADES
from satnav_gym.worlds.grounding.picture import to_lab

WORDS = (
    *("black", *GREY_SHADES, "white", "pink", "red", "orange", "yellow", "golden"),
    *("beige", "brown", "lime-green", "green", "turquoise", "teal", "blue", "purple"),
)
GREYS = WORDS[:5]
_LEVELS = 64  # of each channel, in the table of words
# A reader may see a colour this much lighter, darker or more tinted, in 8-bit levels.
_DOUBTS = np.array([light + tint for light, tint in product((-13, 0, 13), 3 * np.r_[np.eye(4, 3), -np.eye(3)])])


def word_numbers(rgb: np.ndarray) -> np.ndarray:
    """The index in `WORDS` of each uint8 colour.

    >>> [WORDS[number] for number in word_numbers(np.array([[200, 30, 30], [50, 110, 115], [60, 64, 74]]))]
    ['red', 'teal', 'dark grey']
    """
    red, green, blue = np.moveaxis(rgb // (256 // _LEVELS), -1, 0)
    return _table()[red, green, blue]


def possible_words(rgb: np.ndarray) -> set[str]:
    """Every word that a reader might use for one colour, or for any of several."""
    return {WORDS[number] for number in np.unique(word_numbers((rgb[..., None, :] + _DOUBTS).clip(0, 255).astype(int)))}


def name_colour(pixels: np.ndarray) -> tuple[str, set[str]]:
    """The word for a surface, or "" if it has no one colour; and every word that a reader might use for it.

    Args:
        pixels: uint8 of shape (N, 3), from all over the surface.
    """
    numbers = word_numbers(pixels)
    shares = np.bincount(numbers, minlength=len(WORDS)) / len(numbers)
    mains = np.flatnonzero(shares >= min(0.2, shares.max()))
    colours = np.array([np.median(pixels[numbers == number], axis=0) for number in mains])
    # The two slopes of one roof differ in lightness, and have the same tint.
    middle = np.median(pixels, axis=0).astype(np.uint8)
    word, offsets = WORDS[word_numbers(middle)], to_lab(pixels) - to_lab(middle)
    is_alike = (np.abs(offsets[:, 0]) < 20) & (np.hypot(offsets[:, 1], offsets[:, 2]) < 7)
    is_clear = np.mean(is_alike | (numbers == WORDS.index(word))) > 0.75
    return (word, possible_words(colours) | {word}) if is_clear else ("", possible_words(colours))


@cache
def _table() -> np.ndarray:
    levels = (np.arange(_LEVELS) * 256 // _LEVELS + 128 // _LEVELS).astype(np.uint8)
    rgb = np.stack(np.meshgrid(levels, levels, levels, indexing="ij"), axis=-1)
    light, a, b = np.moveaxis(to_lab(rgb), -1, 0)
    turns, saturation, value = np.moveaxis(rgb2hsv(rgb), -1, 0)
    hue = (turns * 360 + 20) % 360 - 20  # in degrees, with the reds in one piece
    # Haze and skylight tint grey roofs blue, and sunlight tints white ones yellow. They also dull a dark red.
    tints = [(hue > 195) & (hue < 280), light > 80, (hue < 30) & (light < 50)]
    is_grey = np.hypot(a, b) < np.select(tints, [13, 12, 5], 7.5)
    is_vivid = (saturation > 0.62) & (value > 0.65)
    rules = {  # the first that holds
        "black": (light < 10) | (is_grey & (light < 18)),
        "dark grey": is_grey & (light < 42),
        "medium grey": is_grey & (light < 60),
        "light grey": is_grey & (light < 76),
        "white": is_grey,
        "pink": ((hue < 14) & (light > 58) & (saturation < 0.55)) | ((hue > 300) & (light > 48)),
        "red": ((hue < 10) & (saturation > 0.33)) | ((hue < 19) & (saturation > 0.52)),
        "orange": (hue < 40) & is_vivid,
        "yellow": (hue < 68) & (hue > 46) & (saturation > 0.45) & (value > 0.65),
        "golden": (hue < 55) & (hue > 36) & (saturation > 0.42) & (value > 0.6),
        "beige": (hue < 65) & (light > 60),
        "brown": hue < 58,
        "lime-green": (hue < 100) & (saturation > 0.52) & (value > 0.6),
        "green": hue < 160,
        "turquoise": (hue < 192) & (value > 0.62),
        "teal": hue < 198,
        "blue": hue < 252,
    }
    return np.select(list(rules.values()), list(map(WORDS.index, rules)), WORDS.index("purple")).astype(np.uint8)

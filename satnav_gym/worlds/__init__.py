"""Datasets whose instructions are true of their pictures, over the user's imagery or over seeded towns.

Map `features` come from `osm`, or from a `town`, which `painting` turns into a picture. `routes` finds
flights over them, `wording` describes those, `proving` has the expert fly them, and `dealing` shares them
among the splits.
"""

from satnav_gym.worlds.generation import generate

__all__ = ["generate"]

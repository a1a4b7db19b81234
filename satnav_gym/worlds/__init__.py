"""Generating datasets, over the user's imagery or over seeded towns.

A map's `features` come from the user's files (`maps`) or from a drawn `town`. `grounding` keeps those of a real map
that the imagery shows, and describes them. `routes` finds routes over them, `instructions` puts each route into words,
`expert_check` keeps those that the expert can fly, and `splits` divides them among the splits.
"""

from satnav_gym.worlds.generation import generate
from satnav_gym.worlds.geojson import write_routes

__all__ = ["generate", "write_routes"]

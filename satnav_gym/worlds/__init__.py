"""Generating datasets, over the user's imagery or over seeded towns.

A map's `features` come from the user's files (`maps`) or from a drawn `town`. `routes` finds routes over them,
`instructions` puts each route into words, `expert_check` keeps those that the expert can fly, and `splits` divides
them among the splits.
"""

from satnav_gym.worlds.generation import generate

__all__ = ["generate"]

"""Seeded towns, their pictures, and episodes whose instructions are true of those pictures.

`town` lays out map `features`. From the features alone, `painting` makes the picture and `routes` finds
flights, which `wording` describes. `splits` turns those into episodes, and `bundle` writes the files.
"""

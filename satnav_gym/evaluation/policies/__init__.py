"""The policies that ship with the package and need no torch."""

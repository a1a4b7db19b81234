"""Seeded towns: their layout, and their picture."""

"""Flights over any map's features, each with the facts that its instruction may state."""

"""Checking a map against the imagery, so that instructions name only what the camera shows."""

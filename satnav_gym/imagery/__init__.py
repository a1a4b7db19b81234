"""A raster as RGB, its place on the Mercator plane, where it has imagery, and the bounded pyramid of its tiles."""

"""A raster as RGB on the Mercator grid, where it has imagery, and the bounded pyramid of its tiles."""

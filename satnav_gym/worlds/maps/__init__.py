"""Real maps: reading their files, and keeping the features that show in the imagery."""

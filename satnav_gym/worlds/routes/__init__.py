"""Routes over a map's features, each with the facts that its instruction states."""

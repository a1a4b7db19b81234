"""The Gymnasium faces of the task."""

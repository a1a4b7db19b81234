"""The record of what an output folder was made from."""

"""The SatNav benchmark as a Gymnasium environment."""

"""The Gymnasium environments, their wrappers, and the adapter for Stable-Baselines3."""

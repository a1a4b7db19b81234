"""Trainable models, their trainers and their policies. This is the only package that imports torch."""

from satnav_gym._runtime.extras import import_extra

import_extra("safetensors", extra="train")
import_extra("torch", extra="train")

from satnav_gym.baselines.classic.policy import CheckpointPolicy  # noqa: E402

__all__ = ["CheckpointPolicy"]

"""Seq2Seq and CMA: the models, their trainer, and a policy that flies their checkpoints."""

from satnav_gym.extras import import_extra

import_extra("safetensors", extra="train")
import_extra("torch", extra="train")

from satnav_gym.baselines.policy import CheckpointPolicy  # noqa: E402

__all__ = ["CheckpointPolicy"]

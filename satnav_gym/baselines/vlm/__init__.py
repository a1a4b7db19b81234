"""Running and fine-tuning vision-language models with transformers, PEFT and TRL."""

from satnav_gym._runtime.extras import import_extra

import_extra("peft", extra="train")

from satnav_gym.baselines.vlm.encoding import ChatEncoder  # noqa: E402
from satnav_gym.baselines.vlm.loading import load_model  # noqa: E402
from satnav_gym.baselines.vlm.policy import TransformersPolicy  # noqa: E402

__all__ = ["ChatEncoder", "TransformersPolicy", "load_model"]

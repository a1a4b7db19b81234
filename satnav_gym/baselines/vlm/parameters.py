"""Which of a model's weights are trained, and at what rate."""

import re
from typing import Any

import peft
import torch

from satnav_gym.baselines.vlm.settings import FineTuningSettings

# What the families of models call the layers between the vision encoder and the language model.
_CONNECTOR = re.compile(r"connector|multi_modal_projector|merger|embed_vision")


def prepare_for_training(model: Any, settings: FineTuningSettings, arguments: Any) -> tuple[Any, torch.optim.Optimizer]:
    """The model, with a LoRA adapter on its language model unless the rank is 0, and its optimiser.

    `arguments` is the trainer's `SFTConfig`, which has Adam's other settings.
    """
    if rank := settings.model.lora_rank:
        language = set(model.get_decoder().modules()) - {model.get_output_embeddings()}
        modules = dict(model.named_modules())
        connectors = [name for name in modules if _CONNECTOR.fullmatch(name.rpartition(".")[2])]
        config = peft.LoraConfig(
            r=rank,
            lora_alpha=2 * rank,
            target_modules=[n for n, each in modules.items() if each in language and isinstance(each, torch.nn.Linear)],
            modules_to_save=connectors if connectors and settings.connector_learning_rate else None,
        )
        model = peft.get_peft_model(model, config)
    else:
        model.requires_grad_(True)
    groups: dict[float, list[torch.nn.Parameter]] = {}
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            weight.data = weight.data.float()  # in half precision, small updates would be rounded away
            is_connector = rank and any(map(_CONNECTOR.fullmatch, name.split(".")))
            groups.setdefault(settings.connector_learning_rate if is_connector else settings.learning_rate, []).append(
                weight
            )
    options = [{"params": weights, "lr": rate} for rate, weights in groups.items()]
    betas = (arguments.adam_beta1, arguments.adam_beta2)
    return model, torch.optim.AdamW(options, betas=betas, eps=arguments.adam_epsilon, weight_decay=0.0, fused=True)

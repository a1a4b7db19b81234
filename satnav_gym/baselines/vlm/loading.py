"""Loading a model and its processor, by name or from a folder."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from PIL import Image
from transformers.utils import find_adapter_config_file, has_file

from satnav_gym.baselines.classic.agent import choose_device
from satnav_gym.baselines.vlm.encoding import ChatEncoder
from satnav_gym.chat import load_chat, read_card
from satnav_gym.errors import ConfigError

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def load_model(
    path: str | os.PathLike[str],
    device: str | None = None,
    dtype: str | None = None,
    processor: Mapping[str, Any] | None = None,
    trust_remote_code: bool = False,
) -> tuple[Any, Any]:
    """Load an image-text-to-text model and its processor.

    Args:
        path: A name on the Hugging Face Hub, or a folder. If it holds a LoRA adapter, the adapter's base model is
            loaded and the adapter is merged into it.
        device: A torch device. None is CUDA if there is any, or else the CPU.
        dtype: `float32`, `bfloat16` or `float16`. None is `float32` on a CPU, where half precision is several times
            slower, and `bfloat16` on a GPU that has it, or else `float16`.
        processor: Settings of the processor or its image processor, over the model's own.
        trust_remote_code: Whether to run code that comes with the model.

    Returns:
        The model, in evaluation mode on the device, and the processor.

    Raises:
        ConfigError: There is no such model, or a setting is wrong.
    """
    name, place = os.path.expanduser(path), choose_device(device)  # noqa: PTH111  # it may be a name on the Hub
    precision = choose_dtype(dtype, place)
    options = {"trust_remote_code": trust_remote_code}
    try:
        loaded = _load_processor(_processor_folder(name), dict(processor or {}), options)
        model = _load_weights(name, {"dtype": precision, "device_map": place} | options)
    except ConfigError:
        raise
    except (ImportError, OSError, ValueError) as error:
        raise ConfigError(f"cannot load an image-text-to-text model from {name}: {_reason(name, error)}") from None
    if processor:
        _try_one_frame(model, loaded)
    return model.eval(), loaded


def choose_dtype(name: str | None, device: torch.device) -> torch.dtype:
    if name is None:
        if device.type != "cuda":
            return torch.float32
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if name not in _DTYPES:
        raise ConfigError(f"dtype cannot be {name!r}; the choices are {', '.join(_DTYPES)}")
    return _DTYPES[name]


def _base_of(name: str) -> str | None:
    """The model that an adapter was trained on, or None if `name` is a whole model."""
    return peft.PeftConfig.from_pretrained(name).base_model_name_or_path if find_adapter_config_file(name) else None


def _load_weights(name: str, options: Mapping[str, Any]) -> Any:
    if not (base := _base_of(name)):
        return transformers.AutoModelForImageTextToText.from_pretrained(name, **options)
    device = str(options["device_map"])
    return peft.PeftModel.from_pretrained(_load_weights(base, options), name, torch_device=device).merge_and_unload()


def _processor_folder(name: str) -> str:
    """An adapter is often saved without a processor, or with a tokenizer alone."""
    base, files = _base_of(name), ("processor_config.json", "preprocessor_config.json")
    return _processor_folder(base) if base and not any(has_file(name, file) for file in files) else name


def _load_processor(name: str, settings: dict[str, Any], options: Mapping[str, Any]) -> Any:
    processor = transformers.AutoProcessor.from_pretrained(name, **options)
    images = getattr(processor, "image_processor", None)
    if images is None or not processor.chat_template:
        raise ConfigError(
            f"{name} is not a chat model that takes images: it has no image processor or no chat template"
        )
    known = {*vars(processor), *images.to_dict(), *getattr(images.valid_kwargs, "__annotations__", ())}
    if unknown := sorted(settings.keys() - known):
        names = ", ".join(sorted(key for key in known if not key.startswith("_")))
        raise ConfigError(f"the processor of {name} has no setting {unknown[0]}; it has {names}")
    # The Idefics family enlarges each picture and cuts it into 17 tiles, so that eight frames overflow its context.
    if hasattr(images, "max_image_size") and "do_image_splitting" not in settings and not read_card(name):
        tile = settings.get("max_image_size", images.max_image_size)
        settings = {"do_image_splitting": False, "size": tile} | settings
    return transformers.AutoProcessor.from_pretrained(name, **options, **settings) if settings else processor


@torch.no_grad()
def _try_one_frame(model: Any, processor: Any) -> None:
    """The processor checks its settings only when it is used, and only the model sees whether they fit together."""
    row = {"messages": load_chat().prompt("").messages, "images": [Image.new("RGB", (448, 448), "green")]}
    try:
        model(**ChatEncoder(processor).prompts([row]).to(model.device, model.dtype))
    except Exception as error:
        raise ConfigError(f"the model cannot read a frame with these settings of its processor: {error}") from None


def _reason(name: str, error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    if isinstance(error, ImportError):
        return first_line
    if not Path(name).is_dir():
        return f"there is no such folder, and as a name on the Hub: {first_line}"
    if Path(name, "checkpoints").is_dir() and read_card(name):
        return "its training has not finished. Resume it, or give one of the folders under checkpoints/"
    return first_line

"""The settings of `satnav-gym train model=vlm`. The defaults are in `conf/model/vlm.yaml`."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from satnav_gym.baselines.classic.settings import Count, Index, Positive

Rate = Annotated[float, Meta(ge=0, le=1)]


class VlmSettings(Struct, frozen=True, forbid_unknown_fields=True):
    architecture: Literal["vlm"]
    name: Annotated[str, Meta(min_length=1)]
    lora_rank: Annotated[int, Meta(ge=0, le=4096)]
    """With 0, every weight is trained."""
    dtype: Literal["float32", "bfloat16"] | None
    processor: dict[str, Any]
    trust_remote_code: bool


class DaggerData(Struct, frozen=True, forbid_unknown_fields=True):
    runs: list[str]
    share: float | None


class FineTuningSettings(Struct, frozen=True):
    model: VlmSettings
    chat: dict[str, Any] | None
    export: str | None
    passes: Count
    stop_weight: float
    turn_weight: float
    dagger: DaggerData
    updates: Count | None
    minutes: Positive | None
    batch_size: Annotated[int, Meta(ge=1, le=4096)]
    learning_rate: Annotated[float, Meta(gt=0, le=1)]
    connector_learning_rate: Rate
    trainer: dict[str, Any]
    """More arguments of TRL's `SFTConfig`."""
    save_every_s: Annotated[float, Meta(ge=0)]
    seed: Index
    device: Literal["cpu", "cuda"] | None
    resume: bool

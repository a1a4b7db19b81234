"""The settings of `satnav-gym train`. The defaults are in `conf/train.yaml` and `conf/size`."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from satnav_gym.errors import ConfigError

ATTENTION_HEADS = 4

Count = Annotated[int, Meta(ge=1, le=10**9)]
Index = Annotated[int, Meta(ge=0, le=2**32 - 1)]
Width = Annotated[int, Meta(ge=8, le=8192, multiple_of=2 * ATTENTION_HEADS)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0, le=1e6)]


class ModelSettings(Struct, frozen=True, forbid_unknown_fields=True):
    architecture: Literal["cma", "seq2seq"]
    backbone: str | None
    """A pretrained ResNet's name or folder. Without one, a small network is trained from scratch."""
    image_size: Annotated[int, Meta(ge=4, le=4096)]
    max_tokens: Annotated[int, Meta(ge=1, le=10_000)]
    word_width: Width
    text_width: Width
    image_width: Width
    state_width: Width


class DaggerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    rounds: Index
    start: Annotated[float, Meta(ge=0, lt=1)]
    """How far through training the first round comes. The rest are evenly spaced."""
    episodes: Count
    expert_decay: Fraction
    """In round n, counted from 1, the expert's action is taken with this probability to the power of n."""
    share: Fraction
    """How much of each batch comes from `exports` and from the rounds so far."""
    exports: list[Annotated[str, Meta(min_length=1)]]
    """Folders from `satnav-gym export from_run=`."""


class TrainingSettings(Struct, frozen=True):
    model: ModelSettings
    export: str | None
    updates: Count
    minutes: Positive | None
    batch_size: Annotated[int, Meta(ge=1, le=4096)]
    batches_per_draw: Annotated[int, Meta(ge=1, le=256)]
    learning_rate: Positive
    inflection_weight: Positive
    nearness_weight: Annotated[float, Meta(ge=0, le=1e6)]
    dagger: DaggerSettings
    validation_split: str | None
    validation_episodes: Index
    validations: Count
    save_every_s: Annotated[float, Meta(ge=0)]
    seed: Index
    device: str | None
    resume: bool

    def __post_init__(self) -> None:
        if self.export == "":
            raise ConfigError("export= must name a folder")

    @property
    def episodes_per_draw(self) -> int:
        return self.batch_size * self.batches_per_draw

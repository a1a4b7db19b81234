"""The policy that runs a vision-language model in this process."""

import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import transformers
from msgspec import Meta
from PIL import Image

from satnav_gym.baselines.vlm.encoding import ChatEncoder
from satnav_gym.baselines.vlm.loading import load_model
from satnav_gym.chat import ChatSource, ModelCard, read_card
from satnav_gym.errors import PolicyUnavailableError
from satnav_gym.evaluation.policies.chat import ChatEpisode, ChatPolicy, Completion, checked
from satnav_gym.evaluation.policy import PolicyStep


class TransformersPolicy(ChatPolicy):
    """Runs an image-text-to-text model of the transformers library, on the prompts of several episodes at once.

    Args:
        path: A name on the Hugging Face Hub, or a folder with a model or a LoRA adapter.
        chat: The chat format. None is the one that the model was trained with here, or else `words`.
        device: A torch device. None is CUDA if there is any, or else the CPU.
        dtype: `float32`, `bfloat16` or `float16`. None is `float32` on a CPU and half precision on a GPU.
        processor: Settings of the processor or its image processor, over the model's own.
        temperature: The sampling temperature. At 0 the likeliest token is taken.
        max_tokens: The most tokens in a reply, reasoning included.
        trust_remote_code: Whether to run code that comes with the model.
        concurrency: How many episodes run at once, which is the size of a batch.

    Raises:
        ConfigError: The model cannot be loaded, or a setting is wrong or conflicts with the model's training.
    """

    runtime_keys = ("concurrency", "device")

    def __init__(
        self,
        path: str | os.PathLike[str],
        chat: ChatSource = None,
        device: str | None = None,
        dtype: str | None = None,
        processor: Mapping[str, Any] | None = None,
        temperature: float = 0.0,
        max_tokens: int = 256,
        trust_remote_code: bool = False,
        concurrency: int = 8,
    ) -> None:
        super().__init__(chat, concurrency, read_card(path))
        self._temperature = checked("temperature", temperature, Annotated[float, Meta(ge=0)])
        self._max_tokens = checked("max_tokens", max_tokens, Annotated[int, Meta(ge=1)])
        if self.card:
            self.card.require_processor(processor or {})
        self.model, self.processor = load_model(path, device, dtype, processor, trust_remote_code)
        self._source = {"path": os.fspath(path), "dtype": dtype, "processor": dict(processor or {})}
        self._encoder = ChatEncoder(self.processor)
        self._waiting: dict[ChatEpisode, Future[PolicyStep]] = {}

    @staticmethod
    def card_of(policy_config: Mapping[str, Any]) -> ModelCard | None:
        return read_card(str(policy_config["path"]))

    @staticmethod
    def default_id(policy_config: Mapping[str, Any]) -> str:
        """The name under which the model is scored, unless `policy_id` gives another."""
        return Path(policy_config["path"]).resolve().name

    def provenance_config(self) -> dict[str, Any]:
        """The settings that decide the replies. `Evaluator` stores them, and refuses to resume with others."""
        sampling = {"temperature": self._temperature, "max_tokens": self._max_tokens}
        return self._source | sampling | {"chat": self.chat.as_dict()}

    def encode_frame(self, frame: np.ndarray) -> np.ndarray:
        return frame.copy()

    def ask(self, episode: ChatEpisode) -> Future[PolicyStep]:
        return self._waiting.setdefault(episode, Future())

    def flush(self) -> None:
        """Answer the episodes that wait, in one batch. An unparsed reply is asked for again in the next batch."""
        count = len(self._waiting)
        while count and len(self._waiting) == count:
            self._answer(list(self._waiting))

    def _answer(self, episodes: Sequence[ChatEpisode]) -> None:
        try:
            completions = self._generate(episodes)
        except torch.OutOfMemoryError:
            message = f"the GPU has too little memory for {len(episodes)} prompts; lower batch_size or chat.frames"
            raise PolicyUnavailableError(message) from None
        except Exception as error:
            if len(episodes) == 1:
                return self._waiting.pop(episodes[0]).set_exception(error)
            for episode in episodes:  # to find the one at fault
                self._answer([episode])
            return
        for episode, completion in zip(episodes, completions, strict=True):
            episode.add(completion)
            if step := episode.next_step():
                self._waiting.pop(episode).set_result(step)

    @torch.inference_mode()
    def _generate(self, episodes: Sequence[ChatEpisode]) -> list[Completion]:
        started, rows, tokenizer = time.monotonic(), [], self.processor.tokenizer
        for conversation in (episode.conversation for episode in episodes):
            messages, steps = conversation.prompt()
            rows.append(
                {"messages": messages, "images": [Image.fromarray(conversation.frames[step]) for step in steps]}
            )
        inputs = self._encoder.prompts(rows).to(self.model.device, self.model.dtype)
        sampling = [_Sampler(self._temperature, [each.request_seed for each in episodes])] if self._temperature else []
        outputs = self.model.generate(
            **inputs,
            max_new_tokens=self._max_tokens,
            do_sample=False,
            logits_processor=transformers.LogitsProcessorList(sampling),
            pad_token_id=tokenizer.pad_token_id,
        )
        replies = outputs if self.model.config.is_encoder_decoder else outputs[:, inputs["input_ids"].shape[1] :]
        end_ids = set(np.atleast_1d(self.model.generation_config.eos_token_id).tolist())
        completions, latency_s = [], time.monotonic() - started
        for ids, prompt_tokens in zip(replies.tolist(), inputs["attention_mask"].sum(1).tolist(), strict=True):
            end = next((place for place, token in enumerate(ids) if token in end_ids), len(ids))
            text = tokenizer.decode(ids[:end], skip_special_tokens=True)
            completions.append(Completion(text, latency_s, prompt_tokens, len(ids[: end + 1]), end == len(ids)))
        return completions


class _Sampler(transformers.LogitsProcessor):
    """Samples by adding Gumbel noise, with a generator for each row, so a reply does not depend on its batch."""

    def __init__(self, temperature: float, seeds: Sequence[int]) -> None:
        self._temperature = temperature
        self._generators = [torch.Generator().manual_seed(seed) for seed in seeds]

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        noise = torch.stack([torch.empty(scores.shape[1]).exponential_(generator=each) for each in self._generators])
        return scores / self._temperature - noise.log().to(scores.device)

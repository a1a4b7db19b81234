"""Messages and frames to a model's inputs. Evaluation and training both go through here, so they cannot differ."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import torch

from satnav_gym.chat.format import Message
from satnav_gym.errors import ConfigError

IGNORED = -100
"""The label of a token that has no loss."""

Row = Mapping[str, Any]

_CACHED_EXAMPLES = 4096


class _Reply(NamedTuple):
    """Where a reply is among a row's tokens.

    It is found in the text, in which a frame is still one token. The processor then expands each frame, but the nth
    end-of-turn token stays the nth, and so places the reply before it.
    """

    end_id: int
    earlier_ends: int
    length: int  # in tokens, with the one that ends it


class ChatEncoder:
    """Turns rows into batches of tensors. A row has `messages`, with a block for each of its `images`.

    Args:
        processor: The model's processor.
    """

    def __init__(self, processor: Any) -> None:
        self._processor, self._tokenizer = processor, processor.tokenizer
        if self._tokenizer.pad_token is None:
            self._tokenizer.pad_token = self._tokenizer.eos_token
        specials = {key: token.content for key, token in self._tokenizer.added_tokens_decoder.items() if token.special}
        self._special_ids = set(specials)
        self._special_text = re.compile("|".join(map(re.escape, specials.values())) or "(?!)")
        # Rows often differ only in their frames, and a chat template takes longer to apply than a frame to render.
        self._example = lru_cache(_CACHED_EXAMPLES)(self._text_and_replies)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._processor,)

    def prompts(self, rows: Sequence[Row]) -> Any:
        """The inputs of `generate`, padded on the left. Each row's messages end with the user's."""
        texts = [self._text(_without_images(row), add_generation_prompt=True) for row in rows]
        return self._tensors(texts, rows, padding_side="left")

    def examples(self, rows: Sequence[Row]) -> Any:
        """The inputs of a training step, padded on the right. This is a `data_collator` for a trainer.

        `labels` covers each reply and the token that ends it. A row's `first_learned`, if it has one, is the index
        of the first message that counts.

        Raises:
            ConfigError: The model's chat template does not write a conversation as it writes its prompts.
        """
        examples = [
            self._example(msgspec.json.encode(_without_images(row)), row.get("first_learned", 0)) for row in rows
        ]
        batch = self._tensors([text for text, _ in examples], rows, padding_side="right")
        batch["labels"] = torch.full_like(batch["input_ids"], IGNORED)
        for (_, replies), ids, labels in zip(
            examples, batch["input_ids"].numpy(), batch["labels"].numpy(), strict=True
        ):
            for reply in replies:
                end = (ids == reply.end_id).nonzero()[0][reply.earlier_ends] + 1
                labels[end - reply.length : end] = ids[end - reply.length : end]
        return batch

    def _text(self, messages: Sequence[Message], add_generation_prompt: bool = False) -> str:
        messages = [message | {"content": list(map(self._as_text, message["content"]))} for message in messages]
        return self._processor.apply_chat_template(messages, add_generation_prompt=add_generation_prompt)

    def _as_text(self, block: Mapping[str, Any]) -> Mapping[str, Any]:
        """A space breaks up any control token, such as `<image>`, that an instruction happens to hold."""
        if block["type"] != "text":
            return block
        return {"type": "text", "text": self._special_text.sub(lambda m: f"{m[0][0]} {m[0][1:]}", block["text"])}

    def _tensors(self, texts: list[str], rows: Sequence[Row], padding_side: str) -> Any:
        first_token = self._tokenizer.bos_token
        return self._processor(
            text=texts,
            images=[list(row["images"]) for row in rows],
            add_special_tokens=not (first_token and texts[0].startswith(first_token)),
            padding=True,
            padding_side=padding_side,
            return_tensors="pt",
        )

    def _text_and_replies(self, messages_json: bytes, first_learned: int) -> tuple[str, list[_Reply]]:
        text = self._text(messages := msgspec.json.decode(messages_json))
        return text, list(self._replies(messages, first_learned, text))

    def _replies(self, messages: Sequence[Message], first_learned: int, text: str) -> Iterator[_Reply]:
        tokens = self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        ids, ends = tokens["input_ids"], [end for _, end in tokens["offset_mapping"]]
        for index, message in enumerate(messages):
            if message["role"] != "assistant" or index < first_learned:
                continue
            prompt = self._text(messages[:index], add_generation_prompt=True)
            reply = message["content"][0]["text"].strip()
            if not text.startswith(prompt) or (start := text.find(reply, len(prompt))) < 0:
                raise ConfigError(
                    "this model's chat template writes a finished turn differently from the prompt for it, so training "
                    "would not match evaluation; use an instruct model, or a chat.history other than conversation"
                )
            first = next(place for place, end in enumerate(ends) if end > len(prompt))
            after = next((place for place, end in enumerate(ends) if end > start + len(reply)), len(ids))
            last = next((place for place in range(after, len(ids)) if ids[place] in self._special_ids), None)
            if last is None:
                raise ConfigError("this model's chat template ends no turn with a token, so it cannot learn to stop")
            yield _Reply(ids[last], ids[:last].count(ids[last]), last + 1 - first)


def _without_images(row: Row) -> list[Message]:
    """A row's messages, in which the block of a frame has only its type."""
    return [
        message
        | {"content": [each if each["type"] == "text" else {"type": each["type"]} for each in message["content"]]}
        for message in row["messages"]
    ]

"""Messages and frames to a model's inputs. Evaluation and training both go through here, so they cannot differ."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from satnav_gym.chat.format import Message
from satnav_gym.errors import ConfigError

IGNORED = -100
"""The label of a token that has no loss."""

Row = Mapping[str, Any]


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

    def prompts(self, rows: Sequence[Row]) -> Any:
        """The inputs of `generate`, padded on the left. Each row's messages end with the user's."""
        texts = [self._text(row["messages"], add_generation_prompt=True) for row in rows]
        return self._tensors(texts, rows, padding_side="left")

    def examples(self, rows: Sequence[Row]) -> Any:
        """The inputs of a training step, padded on the right. This is a `data_collator` for a trainer.

        `labels` covers each reply and the token that ends it. A row's `first_learned`, if it has one, is the index
        of the first message that counts.

        Raises:
            ConfigError: The model's chat template does not write a conversation as it writes its prompts.
        """
        texts = [self._text(row["messages"]) for row in rows]
        batch = self._tensors(texts, rows, padding_side="right")
        batch["labels"] = torch.full_like(batch["input_ids"], IGNORED)
        for row, text, ids, labels in zip(rows, texts, batch["input_ids"], batch["labels"], strict=True):
            for reply in self._reply_spans(row, text, ids):
                labels[reply] = ids[reply]
        return batch

    def _text(self, messages: Sequence[Message], add_generation_prompt: bool = False) -> str:
        messages = [message | {"content": list(map(self._as_text, message["content"]))} for message in messages]
        return self._processor.apply_chat_template(messages, add_generation_prompt=add_generation_prompt)

    def _as_text(self, block: Mapping[str, Any]) -> Mapping[str, Any]:
        """A space breaks up any control token, such as `<image>`, that an instruction happens to hold."""
        if block["type"] != "text":
            return {"type": block["type"]}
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

    def _reply_spans(self, row: Row, text: str, input_ids: torch.Tensor) -> Iterator[slice]:
        """Where the replies are in `input_ids`.

        They are found in the text, in which a frame is still one token. The processor then expands each frame, but
        the nth end-of-turn token stays the nth, and so places the reply before it.
        """
        tokens = self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        ids, ends = tokens["input_ids"], [end for _, end in tokens["offset_mapping"]]
        for index, message in enumerate(row["messages"]):
            if message["role"] != "assistant" or index < row.get("first_learned", 0):
                continue
            prompt = self._text(row["messages"][:index], add_generation_prompt=True)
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
            end = int((input_ids == ids[last]).nonzero()[ids[:last].count(ids[last])]) + 1
            yield slice(end - (last + 1 - first), end)

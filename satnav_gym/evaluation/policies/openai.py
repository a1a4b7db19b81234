"""The policy that asks a model behind an OpenAI-compatible server."""

import asyncio
import base64
import io
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import PurePath
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import simplejpeg
from PIL import Image

from satnav_gym.chat import ChatSource, ModelCard, read_card
from satnav_gym.chat.format import Message
from satnav_gym.errors import ConfigError
from satnav_gym.evaluation.policies.chat import ChatEpisode, ChatPolicy, checked
from satnav_gym.evaluation.policies.openai_client import ChatClient
from satnav_gym.evaluation.policy import PolicyStep

JPEG_QUALITY = 90


class OpenAIPolicy(ChatPolicy):
    """Asks a model through the Chat Completions API, which vLLM, SGLang, llama.cpp and hosted models offer.

    The key, if the server needs one, is read from the environment variable `OPENAI_API_KEY`.

    Args:
        base_url: The server's address, such as `http://localhost:8000/v1`. There is no default.
        model: The name under which the server offers the model.
        chat: The chat format: a name such as `words`, a dict of its settings, or a file.
        model_dir: The folder from `satnav-gym train` that the server runs, for its chat format and task settings.
            It is not needed when `model` is that folder's path.
        concurrency: How many episodes run at once, each with one request in flight.
        temperature: The sampling temperature. None leaves it to the server.
        max_tokens: The most tokens in a reply, reasoning included. None leaves it to the server.
        image_format: `jpeg`, or `png`, which is lossless and larger.
        extra_body: More fields for each request. One that is None is left out of the request.
        timeout_s: How long to wait for one answer.
        max_retries: How often a failed request is sent again, with growing pauses, before the run stops.

    Raises:
        ConfigError: A setting is wrong.
    """

    runtime_keys = ("base_url", "concurrency", "timeout_s", "max_retries")
    uses_gpu = False

    def __init__(
        self,
        base_url: str,
        model: str,
        chat: ChatSource = None,
        model_dir: str | None = None,
        concurrency: int = 8,
        temperature: float | None = 0.0,
        max_tokens: int | None = 1024,
        image_format: Literal["jpeg", "png"] = "jpeg",
        extra_body: Mapping[str, Any] | None = None,
        timeout_s: float = 300.0,
        max_retries: int = 8,
    ) -> None:
        super().__init__(chat, concurrency, self.card_of({"model": model, "model_dir": model_dir}))
        self._image_format = checked("image_format", image_format, Literal["jpeg", "png"])
        self._fields = {
            "model": checked("model", str(model or ""), Annotated[str, msgspec.Meta(min_length=1)]),
            "temperature": checked("temperature", temperature, Annotated[float, msgspec.Meta(ge=0)] | None),
            "max_completion_tokens": checked("max_tokens", max_tokens, Annotated[int, msgspec.Meta(ge=1)] | None),
        } | checked("extra_body", extra_body or {}, dict[str, Any])
        self._client = ChatClient(
            base_url,
            checked("timeout_s", timeout_s, Annotated[float, msgspec.Meta(gt=0, le=1e6)]),
            checked("max_retries", max_retries, Annotated[int, msgspec.Meta(ge=0)]),
        )
        # Requests wait in an event loop, since a thread that is blocked on a socket cannot be cancelled.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="satnav-openai", daemon=True)
        self._thread.start()

    @staticmethod
    def card_of(policy_config: Mapping[str, Any]) -> ModelCard | None:
        folder = policy_config.get("model_dir")
        card = read_card(str(folder or policy_config.get("model")))
        if folder and not card:
            raise ConfigError(f"policy.model_dir is {folder}, which is not a model's folder from `satnav-gym train`")
        return card

    @staticmethod
    def default_id(policy_config: Mapping[str, Any]) -> str:
        """The name under which the model is scored, unless `policy_id` gives another."""
        return PurePath(str(policy_config["model"])).name

    def provenance_config(self) -> dict[str, Any]:
        """The settings that decide the replies. `Evaluator` stores them, and refuses to resume with others."""
        return self._fields | {"image_format": self._image_format, "chat": self.chat.as_dict()}

    def encode_frame(self, frame: np.ndarray) -> dict[str, Any]:
        if self._image_format == "jpeg":
            data = simplejpeg.encode_jpeg(np.ascontiguousarray(frame), JPEG_QUALITY, colorsubsampling="420")
        else:
            Image.fromarray(frame).save(file := io.BytesIO(), "png", compress_level=1)
            data = file.getvalue()
        url = f"data:image/{self._image_format};base64,{base64.b64encode(data).decode()}"
        return {"type": "image_url", "image_url": {"url": url}}

    def ask(self, episode: ChatEpisode) -> Future[PolicyStep]:
        return asyncio.run_coroutine_threadsafe(self._ask(episode), self._loop)

    def close(self) -> None:
        """Cancel the requests in flight, and close the connections."""
        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _ask(self, episode: ChatEpisode) -> PolicyStep:
        conversation = episode.conversation
        while not (step := episode.next_step()):
            messages = conversation.prompt().with_images(conversation.frames.__getitem__)
            body = {"messages": list(map(_as_sent, messages)), "seed": episode.request_seed} | self._fields
            episode.add(await self._client.complete({key: value for key, value in body.items() if value is not None}))
        return step

    async def _shut_down(self) -> None:
        requests = asyncio.all_tasks() - {asyncio.current_task()}
        for request in requests:
            request.cancel()
        await asyncio.gather(*requests, return_exceptions=True)
        await self._client.close()
        await self._loop.shutdown_asyncgens()


def _as_sent(message: Message) -> Message:
    """Text alone is sent as a string, the one form that every server takes for every role."""
    first, *others = message["content"]
    return message if others or first["type"] != "text" else message | {"content": first["text"]}

"""Chat Completions requests through the official client, and what each kind of failure means for a run."""

import os
import re
import time
from typing import Any
from urllib.parse import urlsplit

import msgspec

from satnav_gym._runtime.extras import import_extra
from satnav_gym.errors import ConfigError, PolicyUnavailableError, RequestError
from satnav_gym.evaluation.policies.chat import Completion

_CONNECT_TIMEOUT_S = 10.0
_MAX_REFUSALS_AT_START = 8
_MAX_MESSAGE_LENGTH = 500
_REFUSAL_STATUSES = (400, 413, 422)
# A shorter key is a placeholder such as EMPTY, which may also be a word of a reply.
_MIN_SECRET_LENGTH = 12


class _TextPart(msgspec.Struct):
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_TextPart] | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Response(msgspec.Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


class ChatClient:
    """One server. The official client retries connection errors, time-outs, 408, 409, 429 and 5xx, with back-off."""

    def __init__(self, base_url: str, timeout_s: float, max_retries: int) -> None:
        self._address = _address(base_url)
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not re.fullmatch(r"[!-~]*", self._key):
            raise ConfigError("OPENAI_API_KEY holds a space or a character that is not ASCII; copy the key again")
        self._openai = openai = import_extra("openai", extra="vlm")
        self._client = openai.AsyncOpenAI(
            base_url=base_url.strip(),
            api_key=self._key or "none",  # the client needs one, though a local server does not
            timeout=openai.Timeout(timeout_s, connect=min(timeout_s, _CONNECT_TIMEOUT_S)),
            max_retries=max_retries,
        )
        self._last_answer_at: float | None = None
        self._refusals = 0

    async def complete(self, body: dict[str, Any]) -> Completion:
        """Send one request.

        Raises:
            RequestError: The server works, but does not answer this request.
            PolicyUnavailableError: The server cannot be used for any episode.
        """
        started = time.monotonic()
        try:
            # Not `chat.completions.create`, which walks the whole body through its type annotations each time.
            answer = await self._client.post("/chat/completions", body=body, cast_to=bytes)
            response = msgspec.json.decode(answer, type=_Response)
        except (self._openai.APIError, msgspec.DecodeError, UnicodeDecodeError) as error:
            failure = self._explain(error, started)
        else:
            self._last_answer_at = time.monotonic()
            choice, usage = next(iter(response.choices), _Choice(_Message())), response.usage or _Usage()
            content = choice.message.content or choice.message.refusal or ""
            text = content if isinstance(content, str) else "".join(part.text for part in content)
            return Completion(
                text.replace(self._key, "***") if len(self._key) >= _MIN_SECRET_LENGTH else text,
                self._last_answer_at - started,
                usage.prompt_tokens,
                usage.completion_tokens,
                was_cut_off=choice.finish_reason == "length",
            )
        raise failure  # outside the handler, so that no traceback shows the original, which may quote the key

    async def close(self) -> None:
        await self._client.close()

    def _explain(self, error: Exception, started: float) -> Exception:
        server, status = f"the server at {self._address}", getattr(error, "status_code", None)
        said = f"status {status}, {getattr(error, 'body', '')}" if status else str(error)
        said = self._without_key(said)[:_MAX_MESSAGE_LENGTH]
        if status in (401, 403):  # such an answer often quotes part of the key
            advice = "check OPENAI_API_KEY" if self._key else "set OPENAI_API_KEY"
            return PolicyUnavailableError(f"{server} refused access with status {status}; {advice}")
        if status in (404, 405) or not isinstance(error, self._openai.APIError):
            return PolicyUnavailableError(
                f"{server} gave no chat completion ({said}); check policy.model and policy.base_url, "
                "which usually ends in /v1"
            )
        if status in _REFUSAL_STATUSES:
            self._refusals += 1
            if self._last_answer_at is None and self._refusals >= _MAX_REFUSALS_AT_START:
                return PolicyUnavailableError(f"{server} has refused every request: {said}")
            return RequestError(f"the server refused the request: {said}")
        # If other episodes were answered late in this one's retries, the server is up and this prompt breaks it.
        if status == 500 and (self._last_answer_at or started) > (started + time.monotonic()) / 2:
            return RequestError(f"the server failed on this request every time: {said}")
        retries = self._client.max_retries
        return PolicyUnavailableError(f"{server} gave no answer, with up to {retries} retries: {said}")

    def _without_key(self, text: str) -> str:
        if len(self._key) >= _MIN_SECRET_LENGTH:
            return text.replace(self._key, "***")
        return re.sub(rf"(?<!\w){re.escape(self._key)}(?!\w)", "***", text) if self._key else text


def _address(base_url: Any) -> str:
    """The URL as messages show it, without credentials. Given no URL, the client would choose a server itself."""
    try:
        url = urlsplit(base_url.strip() if isinstance(base_url, str) else "")
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    except ValueError:
        pass
    raise ConfigError("policy.base_url must be the server's address, such as http://localhost:8000/v1")

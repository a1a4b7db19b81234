"""A Chat Completions server on loopback, with a script in place of a model."""

import base64
import io
import json
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from PIL import Image

from satnav_gym.actions import action_id


class StandInServer(ThreadingHTTPServer):
    """`answer(body)` gives a reply's text, or a status and the response's body. It may sleep.

    Attributes:
        requests: The path, headers and body of each request, if `keeps_requests`.
        spans: When each request arrived and when it was answered.
    """

    request_queue_size = 1024

    def __init__(self, answer, keeps_requests=True):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.keeps_requests, self.requests, self.spans = answer, keeps_requests, [], []
        self.url, self.is_closed = f"http://127.0.0.1:{self.server_port}/v1", False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """A client that has timed out has closed its connection."""

    def close(self):
        self.is_closed = True
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server, arrived = self.server, time.monotonic()
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if server.is_closed:
            self.close_connection = True
            return
        if server.keeps_requests:
            server.requests.append((self.path, self.headers, body))
        answer = server.answer(body)
        status, response = answer if isinstance(answer, tuple) else (200, completion(answer, body))
        data = response if isinstance(response, bytes) else json.dumps(response).encode()
        server.spans.append((arrived, time.monotonic()))
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


def completion(text, body, finish_reason="stop"):
    """A response in which a frame costs 100 tokens, and a character of the reply costs one."""
    prompt_tokens, completion_tokens = 100 * len(image_urls(body)), len(text or "")
    return {
        "id": "chatcmpl-0",
        "object": "chat.completion",
        "created": 0,
        "model": body["model"],
        "choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": completion_tokens,
            "total_tokens": prompt_tokens + completion_tokens,
        },
    }


def blocks(body):
    for message in body["messages"]:
        content = message["content"]
        yield from [{"type": "text", "text": content}] if isinstance(content, str) else content


def image_urls(body):
    return [block["image_url"]["url"] for block in blocks(body) if block["type"] == "image_url"]


def text_of(body):
    return "".join(block.get("text", "") for block in blocks(body))


def decode(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))


def expert_flights(env):
    """For each episode of a `compat.Env`, by instruction: the expert's frames and actions."""
    flights = {}
    for episode in env.episodes:
        observation, is_done = env.reset_to_episode(episode), False
        frames, actions = flights[episode.instruction.instruction_text] = [], []
        while not is_done:
            frames.append(observation["rgb"].copy())
            actions.append(action_id(env.expert_action()))
            observation, is_done, _ = env.step(actions[-1])
    return flights


class Expert:
    """Plays the expert from a request alone: the instruction names the episode, and the last picture the step."""

    def __init__(self, flights, write):
        self._flights, self._write = flights, write

    def __call__(self, body):
        text, url = text_of(body), image_urls(body)[-1]
        frames, actions = next(flight for instruction, flight in self._flights.items() if instruction in text)
        step = int(np.abs(np.array(frames, int) - decode(url)).sum((1, 2, 3)).argmin())
        return self._write(actions[step : step + 1 + zlib.crc32(url.encode()) % 4])

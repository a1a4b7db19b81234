"""Refuses requests from anyone who was not given the address: other web pages, and other users of the machine."""

import secrets

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class Guard:
    """Every path begins with the token. On loopback the host's name is checked too, against DNS rebinding."""

    def __init__(self, app: ASGIApp, token: str, loopback_name: str | None) -> None:
        self._app, self._prefix = app, f"/{token}".encode()
        self._names = loopback_name and (*_LOOPBACK_NAMES, loopback_name)
        self._headers = [(name.encode(), value.encode()) for name, value in _HEADERS.items()]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *self._headers]
            await send(message)

        refusal = self._refusal(scope)
        await (PlainTextResponse(refusal, 403) if refusal else self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        # Any port will do, since ssh may forward from another.
        if self._names and not any(name in (host, host.rpartition(":")[0]) for name in self._names):
            return "The viewer answers only at localhost."
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return "The viewer answers only its own page."
        if not secrets.compare_digest(scope["raw_path"][: len(self._prefix)], self._prefix):
            return "Open the whole address that satnav-gym view printed. It changes each time the command starts."
        return None

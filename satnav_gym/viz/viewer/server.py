"""The viewer's socket and web server."""

import errno
import ipaddress
import secrets
import socket

import uvicorn

from satnav_gym.errors import ConfigError
from satnav_gym.viz.viewer.app import build_app
from satnav_gym.viz.viewer.guard import Guard
from satnav_gym.viz.viewer.sessions import Sessions

USUAL_PORT = 8765


class Server:
    """The viewer's web server. It listens as soon as it is made, so its `address` works by the time it is printed."""

    def __init__(self, sessions: Sessions, host: str = "127.0.0.1", port: int | None = None) -> None:
        self._socket, token = _listen(host, port), secrets.token_hex(16)
        # Without this, each response's body would wait 40 ms for its headers to be acknowledged.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        bound, self.port = self._socket.getsockname()[:2]
        ip = ipaddress.ip_address(bound)
        name = socket.gethostname() if ip.is_unspecified else f"[{host}]" if ":" in host else host.lower()
        self.is_on_loopback, self.address = ip.is_loopback, f"http://{name}:{self.port}/{token}/"
        app = Guard(build_app(sessions, f"/{token}"), token, name if ip.is_loopback else None)
        options = uvicorn.Config(app, ws="none", lifespan="off", log_config=None, access_log=False, proxy_headers=False)
        self._uvicorn = uvicorn.Server(options)

    def run(self) -> None:
        """Serve until `stop` is called, or Ctrl-C is pressed."""
        with self._socket:
            self._uvicorn.run([self._socket])

    def stop(self) -> None:
        self._uvicorn.should_exit = True


def _listen(host: str, port: int | None) -> socket.socket:
    """Open the listening socket. With no port given, it takes the usual one or, if that is busy, any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, USUAL_PORT if port is None else port), family=family)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise ConfigError(f"cannot listen on host={host}: {error.strerror}") from None
        if port is not None:
            raise ConfigError(f"port {port} is in use; give another, or port=0 for any free one") from None
    return _listen(host, 0)

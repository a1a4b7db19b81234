"""The adapter's process, as the evaluator sees it."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from satnav_gym.errors import ConfigError, PolicyProcessError
from satnav_gym.evaluation.policies.process.channel import Channel, ChannelClosed, error_class, portable

_EXIT_WAIT_S = 10


def find_python(python: str | os.PathLike[str]) -> Path:
    """The interpreter that a path, a command's name or an environment's folder stands for."""
    path = Path(python).expanduser()
    if not (found := shutil.which(path / "bin" / "python") or shutil.which(os.path.expanduser(python))):  # noqa: PTH111
        raise ConfigError(
            f"policy.python: there is no program at {python}; give the adapter's interpreter, such as "
            "/envs/navila/bin/python"
        )
    return Path(found).absolute()  # not resolved, since a virtual environment's interpreter is a link


def environment_for(python: Path) -> dict[str, str]:
    """Our variables, changed as activating the other environment would change them."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONHOME"}
    return variables | {"PATH": os.pathsep.join([str(python.parent), *os.get_exec_path()])}


class ChildProcess:
    """Runs `main.py` in another interpreter, and sends it requests.

    The channel is a socket pair, which has no address, so nothing else can connect to it. The process shares our
    stdout and stderr. It has a session of its own, so that Ctrl-C reaches only the evaluator.
    """

    def __init__(self, python: Path) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [python, "-u", Path(__file__).with_name("main.py"), str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=environment_for(python),
                start_new_session=True,
            )
        self._channel = Channel(ours)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def call(self, name: str, *arguments: Any, timeout_s: float | None, answer: Any = None) -> Any:
        """Call a method of the `AdapterServer`.

        Args:
            name: The method's name.
            *arguments: Values that a `Channel` can carry.
            timeout_s: How long to wait, or None for no limit.
            answer: Answers the adapter's questions meanwhile, given a method's name, arguments and keywords.

        Raises:
            PolicyProcessError: The process ended, or passed the timeout and was killed.
            RuntimeError: The adapter raised an error. Its class has the name of the adapter's error.
        """
        self._channel.deadline = None if timeout_s is None else time.monotonic() + timeout_s
        try:
            self._channel.send(name, *arguments)
            while (reply := self._channel.receive())[0] == "question":
                self._channel.send(*_reply_to(answer, *reply[1]))
        except ChannelClosed:
            self.stop(wait_s=_EXIT_WAIT_S)
            raise PolicyProcessError(f"the adapter's process {self._ending()} during {name}") from None
        except TimeoutError:
            self.stop()
            key = "start_timeout_s" if name == "build" else "timeout_s"
            raise PolicyProcessError(
                f"the adapter did not finish {name} within policy.{key}={timeout_s:g}, so its process was killed"
            ) from None
        except BaseException:  # such as Ctrl-C; a reply is still to come, so the channel cannot be used again
            self.stop()
            raise
        if reply[0] == "error":
            raise error_class(reply[1][0])(reply[1][1])
        return reply[1]

    def close(self, timeout_s: float | None) -> None:
        """Close the adapter, and give its process time to exit by itself."""
        try:
            if self.is_running:
                self.call("close", timeout_s=timeout_s)
        finally:
            self.stop(wait_s=_EXIT_WAIT_S)

    def stop(self, wait_s: float = 0) -> None:
        """Kill the process and all that it started, unless it exits within `wait_s`. Returns once it has gone."""
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(wait_s)
        finally:
            self._channel.close()
            if (stdin := self._process.stdin) and not stdin.closed:
                with suppress(BrokenPipeError), stdin:
                    stdin.write(b"stop")
            self._process.wait()

    def _ending(self) -> str:
        code = self._process.returncode
        with suppress(ValueError):
            name = signal.Signals(code - 128 if code > 0 else -code).name
            return f"was killed by {name}" + (" (often a lack of memory)" if name == "SIGKILL" else "")
        return f"exited with status {code}"


def _reply_to(answer: Callable[..., Any], *question: Any) -> tuple[str, Any]:
    try:
        return "result", portable(answer(*question))
    except Exception as error:
        return "error", (type(error).__name__, str(error))

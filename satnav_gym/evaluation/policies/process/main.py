"""The script that the other interpreter runs. Its argument is the file descriptor of its end of the channel."""

from __future__ import annotations

import importlib
import importlib.metadata
import os
import select
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

_PACKAGE = "satnav_gym.evaluation.policies.process"
_POLL_S = 0.05


def main() -> None:
    end = socket.socket(fileno=int(sys.argv[1]))
    end.set_inheritable(False)
    if adapter_pid := os.fork():
        end.close()
        _supervise(adapter_pid)
    os.setpgid(0, 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    del sys.argv[1:]
    with suppress(ValueError):  # or the files beside this one would hide the user's modules of the same names
        sys.path.remove(str(Path(__file__).resolve().parent))
    server = _load_server()
    sys.path.insert(0, str(Path.cwd()))
    server.AdapterServer(server.Channel(end)).serve()


def _supervise(adapter_pid: int) -> None:
    """Wait until the adapter ends, the evaluator ends, or the evaluator writes to our stdin. Then end everything.

    This takes a process, since a thread cannot run while the adapter is stuck in a call that holds the GIL.
    """
    evaluator_pid, ended, status = os.getppid(), 0, 0
    with suppress(OSError):  # both processes do this, so that it holds whichever of them runs first
        os.setpgid(adapter_pid, adapter_pid)
    while not ended and os.getppid() == evaluator_pid and not select.select([0], [], [], _POLL_S)[0]:
        ended, status = os.waitpid(adapter_pid, os.WNOHANG)
    with suppress(OSError):
        os.killpg(adapter_pid, signal.SIGKILL)  # with any processes that the adapter started
    code = os.waitstatus_to_exitcode(status if ended else os.waitpid(adapter_pid, 0)[1])
    os._exit(code if code >= 0 else 128 - code)  # a signal is reported as a shell would report it


def _load_server() -> Any:
    """Import the server, and make `satnav` importable.

    The packages above the server need more than NumPy, so empty ones take their place while it is imported.
    """
    root = Path(__file__).absolute().parents[4]
    for name in ("satnav_gym", "satnav_gym._runtime", "satnav_gym.sim", "satnav_gym.errors", *_with_parents(_PACKAGE)):
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(root.joinpath(*name.split(".")))]
    vars(sys.modules["satnav_gym.errors"])["ActionError"] = type("ActionError", (ValueError,), {})
    server = importlib.import_module(f"{_PACKAGE}.server")
    table = importlib.import_module(f"{_PACKAGE}.stand_ins").module_table()
    aliases = importlib.import_module("satnav_gym._runtime.module_aliases")
    for name in [name for name in sys.modules if name.partition(".")[0] == "satnav_gym"]:
        del sys.modules[name]

    if any(importlib.metadata.distributions(name="satnav_gym")):  # then the adapter may use all of it
        whole = importlib.import_module("satnav_gym.compat.aliases").module_table()
        table = {name: members | table.get(name, {}) for name, members in whole.items()}
    sys.meta_path.insert(0, aliases.AliasFinder(table))
    return server


def _with_parents(name: str) -> list[str]:
    return [name.rsplit(".", count)[0] for count in range(name.count("."))]


if __name__ == "__main__":
    main()
elif __name__ == "__mp_main__":  # a `multiprocessing` worker of the adapter, which imports the adapter's module again
    _load_server()

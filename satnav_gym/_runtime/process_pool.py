"""Workers in processes on this machine."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

from satnav_gym._runtime.devices import environment_with
from satnav_gym._runtime.worker_loop import Message, Worker, serve

CLOSE_TIMEOUT_S = 60
_INTERRUPT_TIMEOUT_S = 10


class ProcessPool:
    """One process for each of `environments`, which are the variables that it starts with."""

    def __init__(self, build: Callable[[], Worker], environments: Sequence[Mapping[str, str]]) -> None:
        self._build, self._environments = build, environments
        self._context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
        if multiprocessing.get_start_method(allow_none=True) == "loky":  # which a spawned child would not know
            multiprocessing.set_start_method("spawn", force=True)
        self._parent_is_gone, self._parent_is_alive = self._context.Pipe(duplex=False)
        self._processes: dict[int, Any] = {}
        self._connections: dict[int, Any] = {}
        self._readable: list[int] = []

    def start(self, worker: int) -> None:
        self._connections[worker], theirs = self._context.Pipe()
        process = self._context.Process(target=_main, args=(self._build, theirs, self._parent_is_gone))
        with theirs, environment_with(self._environments[worker]):  # libraries read these as they are imported
            process.start()
        self._processes[worker] = process

    def receive(self) -> tuple[int, Message, Any]:
        while not self._readable:
            # A dead worker's pipe stays open if it had forked, as a data loader does, so its process is polled too.
            ready = wait(list(self._connections.values()), timeout=1)
            self._readable = [
                worker
                for worker, connection in self._connections.items()
                if connection in ready or not self._processes[worker].is_alive()
            ]
        connection = self._connections[worker := self._readable.pop()]
        with suppress(EOFError, OSError):
            if connection.poll():
                message, content = connection.recv()
                return worker, message, content
        self._connections.pop(worker).close()
        _stop(process := self._processes.pop(worker), timeout_s=5)
        return worker, Message.DIED, _cause_of_death(process.exitcode)

    def reply(self, worker: int, job: Any) -> None:
        with suppress(ConnectionError):  # `receive` reports its death
            self._connections[worker].send(job)

    def close(self, finished: Collection[int]) -> None:
        """Wait for the workers that were told to stop. Interrupt the others, and give them a moment to close."""
        start = time.monotonic()
        try:
            for worker in self._processes.keys() - finished:
                self._processes[worker].terminate()
            for worker, process in self._processes.items():
                timeout_s = CLOSE_TIMEOUT_S if worker in finished else _INTERRUPT_TIMEOUT_S
                process.join(max(start + timeout_s - time.monotonic(), 0))
        finally:
            for process in self._processes.values():
                _stop(process, timeout_s=0)
            for connection in (self._parent_is_gone, self._parent_is_alive, *self._connections.values()):
                connection.close()


def _main(build: Callable[[], Worker], connection: Any, parent_is_gone: Any) -> None:
    def end_with_the_parent() -> None:
        """A worker that outlived a killed run would go on writing beside the run that resumes it."""
        parent_is_gone.poll(None)
        os._exit(1)

    threading.Thread(target=end_with_the_parent, daemon=True).start()
    signal.signal(signal.SIGINT, lambda *_: None)  # the parent handles Ctrl-C, and ends its workers
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the worker is closed
    try:
        serve(build, connection.send, connection.recv)
    except BaseException:
        os._exit(1)  # now, and not when the policy's own threads have ended


def _stop(process: Any, timeout_s: float) -> None:
    process.join(timeout_s)
    process.kill()
    process.join()


def _cause_of_death(exit_code: int) -> str:
    if exit_code == -9:
        return "killed, perhaps for lack of memory"
    return f"exit code {exit_code}" if exit_code >= 0 else str(signal.strsignal(-exit_code)).lower()

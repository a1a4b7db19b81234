"""Workers on a Ray cluster, or on a Ray instance of our own."""

import math
import os
import threading
import warnings
from collections.abc import Callable, Collection, Sequence
from queue import SimpleQueue
from typing import Any

from satnav_gym._runtime.extras import import_extra
from satnav_gym._runtime.process_pool import CLOSE_TIMEOUT_S
from satnav_gym._runtime.worker_loop import Message, Worker, serve
from satnav_gym.errors import ConfigError


class _Actor:
    """Runs the worker in a thread, so that the driver can fetch its messages one by one."""

    def __init__(self, build: Callable[[], Worker]) -> None:
        self._replies: SimpleQueue[Any] = SimpleQueue()
        self._messages: SimpleQueue[Any] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, args=(build,), daemon=True)
        self._thread.start()

    def exchange(self, *reply: Any) -> Any:
        for job in reply:
            self._replies.put(job)
        return self._messages.get()

    def _serve(self, build: Callable[[], Worker]) -> None:
        try:
            serve(build, self._messages.put, self._replies.get)
        finally:
            self._messages.put((Message.DIED, "it exited"))


class RayPool:
    """Joins the cluster at `RAY_ADDRESS`, or else starts an instance on this machine."""

    def __init__(self, build: Callable[[], Worker], count: int, gpus_per_worker: float | None) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        self._ray = ray = import_extra("ray", extra="ray")
        self._build, self._has_connected = build, not ray.is_initialized()
        self._actors: dict[int, Any] = {}
        self._pending: dict[Any, int] = {}
        address = os.environ.get("RAY_ADDRESS")
        if self._has_connected:
            ray.init(address or "local", logging_level="error", **({} if address else {"include_dashboard": False}))
        try:
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            resources = resources_per_worker(nodes, count, gpus_per_worker, self._has_connected and not address)
        except ConfigError:
            self.close(())
            raise
        self._kind = ray.remote(_Actor).options(**resources, scheduling_strategy="SPREAD")

    def start(self, worker: int) -> None:
        self._actors[worker] = self._kind.remote(self._build)
        self._exchange(worker)

    def receive(self) -> tuple[int, Message, Any]:
        (reference,), _ = self._ray.wait(list(self._pending))
        worker = self._pending.pop(reference)
        try:
            message, content = self._ray.get(reference)
        except self._ray.exceptions.RayError as error:  # the actor, or its whole node, is gone
            message, content = Message.DIED, type(error).__name__
        if message is Message.DIED:
            self._ray.kill(self._actors.pop(worker))
        elif message is Message.RESULT:
            self._exchange(worker)
        return worker, message, content

    def reply(self, worker: int, job: Any) -> None:
        self._exchange(worker, job)

    def close(self, finished: Collection[int]) -> None:
        """Wait for the workers that were told to stop, and end the others now."""
        try:
            if closing := [reference for reference, worker in self._pending.items() if worker in finished]:
                self._ray.wait(closing, num_returns=len(closing), timeout=CLOSE_TIMEOUT_S)
            for actor in self._actors.values():
                self._ray.kill(actor)
        finally:
            if self._has_connected:
                self._ray.shutdown()

    def _exchange(self, worker: int, *reply: Any) -> None:
        self._pending[self._actors[worker].exchange.remote(*reply)] = worker


def resources_per_worker(
    nodes: Sequence[dict[str, float]], count: int, gpus: float | None, is_own_instance: bool
) -> dict[str, float]:
    """What each of `count` actors reserves. Ray gives an actor only its own GPUs, and a thread for each of its CPUs.

    Args:
        nodes: The resources of each node.
        count: The number of workers.
        gpus: What the user asked for, or None to share the GPUs evenly.
        is_own_instance: Whether nobody else uses these nodes, and no more can join.

    Raises:
        ConfigError: No node could ever run such a worker.
    """
    per_node = [node["GPU"] for node in nodes if node.get("GPU")]
    if gpus is None:
        share = sum(per_node) / count
        # Ray counts in ten-thousandths, and a share that it rounded up would leave a worker without room.
        gpus = min(math.floor(share), *per_node) if share >= 1 else share and 10**4 // math.ceil(1 / share) / 10**4
    if gpus > 1 and gpus % 1:
        raise ConfigError(f"gpus_per_worker cannot be {gpus:g}: above 1, it must be a whole number")
    if gpus > (most := max(per_node, default=0)):
        problem = f"gpus_per_worker is {gpus:g}, but Ray's largest node has {most:g} GPUs"
        if is_own_instance:
            raise ConfigError(problem)
        warnings.warn(f"{problem}; waiting for such a node to join the cluster", stacklevel=1)
    cpus = sum(node.get("CPU", 0) for node in nodes) // count if is_own_instance else 1
    return {"num_cpus": max(cpus, 1), "num_gpus": gpus}

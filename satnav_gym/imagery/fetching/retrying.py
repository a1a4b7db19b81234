"""Trying a request again, after a wait that doubles each time."""

import random
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from satnav_gym.errors import FetchError
from satnav_gym.imagery.fetching.layout import TemporaryFailure

FIRST_WAIT_S, MAX_WAIT_S = 0.5, 30.0
MAX_REQUESTED_WAIT_S = 600.0

Result = TypeVar("Result")


class Retrier:
    """Shared by the threads of a download, so that all of them wait when the server asks one of them to."""

    def __init__(self, retries: int) -> None:
        self._retries, self._not_before = retries, 0.0
        self._stopped, self._random = threading.Event(), random.Random()

    def call(self, request: Callable[[], Result]) -> Result:
        """The request's result.

        Raises:
            TemporaryFailure: Every attempt failed, or `stop` was called.
        """
        attempt = 0
        while True:
            while (pause_s := self._not_before - time.monotonic()) > 0 and not self._stopped.wait(pause_s):
                pass
            if self._stopped.is_set():
                raise TemporaryFailure("the download was stopped")
            try:
                return request()
            except TemporaryFailure as failure:
                if failure.wait_s and failure.wait_s > MAX_REQUESTED_WAIT_S:
                    raise FetchError(
                        f"{failure}, and asks for a wait of {failure.wait_s / 60:.0f} minutes; "
                        "run the same command after that to continue"
                    ) from None
                if attempt == self._retries:
                    raise
                self._not_before = max(self._not_before, time.monotonic() + (failure.wait_s or 0))
            # The random part keeps the threads from all asking again at the same moment.
            self._stopped.wait(min(FIRST_WAIT_S * 2**attempt, MAX_WAIT_S) * self._random.uniform(0.75, 1.25))
            attempt += 1

    def stop(self) -> None:
        self._stopped.set()

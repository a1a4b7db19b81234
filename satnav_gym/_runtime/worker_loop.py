"""What runs inside a worker, and the messages that it sends to the process that started it."""

import itertools
import pickle
import traceback
import warnings
from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any, Protocol


class Worker(Protocol):
    def run(self, jobs: Iterable[Any]) -> Iterable[Any]:
        """Yield a result for each job. Take a job only when ready to begin it. May be called several times."""

    def close(self) -> None: ...


class Message(Enum):
    IDLE = "it has nothing in flight. The reply is a job, or None to stop"
    MORE = "it has room for another job. The reply is a job, or None if there is none now"
    RESULT = "it has finished a job"
    ERROR = "it has raised an error, and stopped"
    DIED = "its process is gone"


def serve(build: Callable[[], Worker], send: Callable[[Any], None], receive: Callable[[], Any]) -> None:
    """Build a worker, and run the jobs that it is given until it is told to stop."""

    def ask(message: Message) -> Any:
        send((message, None))
        return receive()

    try:
        worker = build()
        try:
            while (first := ask(Message.IDLE)) is not None:
                more = itertools.takewhile(lambda job: job is not None, map(ask, itertools.repeat(Message.MORE)))
                for result in worker.run(itertools.chain([first], more)):
                    send((Message.RESULT, result))
        finally:
            close_worker(worker)
    except (Exception, SystemExit) as error:
        send((Message.ERROR, (_picklable(error), traceback.format_exc())))


def close_worker(worker: Worker) -> None:
    try:
        worker.close()
    except (Exception, SystemExit) as error:  # the results are whole, so they must still be summed up
        warnings.warn(f"a worker could not close: {error!r}", stacklevel=1)


def _picklable(error: BaseException) -> BaseException:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")

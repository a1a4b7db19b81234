"""Running a command under Hydra, as one job or as a sweep."""

import importlib
import os
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, ClassVar

import hydra
from hydra.core.utils import JobReturn
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from satnav_gym._runtime.devices import environment_with
from satnav_gym.cli.arguments import for_hydra, hide_source, parse, swept_values, unreadable
from satnav_gym.cli.display import printable
from satnav_gym.cli.job import RUN_ID, Job
from satnav_gym.errors import SatNavError

MISTAKES = (SatNavError, HydraException, OmegaConfBaseException, OSError, MemoryError)
"""Errors that one line explains. Any other is a fault in some code, and gets its traceback."""


class SweepCallback(Callback):
    """Hydra builds this from `conf/shared/command.yaml`."""

    output_dir: ClassVar[Path | None] = None

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        with suppress(OmegaConfBaseException):  # it may depend on a swept key, and then the jobs share no folder
            SweepCallback.output_dir = Path(str(config.output_dir)).expanduser().absolute()

    def on_job_end(self, config: DictConfig, job_return: JobReturn, **kwargs: Any) -> None:
        job_return.overrides = ["..."]  # Hydra prints those of a job that fails, and they may hold a secret


def launch(command: str, arguments: list[str], wants_traceback: bool) -> None:
    """Run a command. In a sweep, the first job's error is raised once all the jobs have run."""
    arguments, hidden = hide_source(arguments) if command == "fetch" else (arguments, {})
    arguments = for_hydra(arguments)
    swept = swept_values(overrides := parse(arguments))
    run_id = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{os.getpid()}"
    errors: list[Exception] = []

    def task(config: DictConfig) -> Any:
        """May run on another machine. Returns the command's score, which a sweeper such as Optuna maximises."""
        os.environ[RUN_ID] = run_id
        if "" not in sys.path:
            sys.path.append("")  # a policy or a plug-in may be a file in the working directory
        job = Job(config, swept)
        try:
            return _run(command, job)
        except Exception as error:
            if not job.is_in_sweep:
                return errors.append(error)  # raised below, without a line of Hydra's before it
            if wants_traceback or not isinstance(error, MISTAKES):
                raise
            line = f"{job.label}: {one_line(error)}" if job.label else one_line(error)
            print(f"job failed: {printable(line)}", file=sys.stderr)
            raise SatNavError(line) from None

    with ExitStack() as stack:
        # With HYDRA_FULL_ERROR, Hydra raises errors, and does not print them.
        variables = {RUN_ID: run_id, "HYDRA_FULL_ERROR": "1", "SATNAV_SWEEP_DIR": f"outputs/hydra/{run_id}"}
        plugins = {each.value() for each in overrides if each.key_or_group in ("hydra/launcher", "hydra/sweeper")}
        if plugins <= {"basic", "joblib"}:  # others keep logs and results there, and their jobs must reach it
            variables["SATNAV_SWEEP_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(environment_with(variables | hidden))
        SweepCallback.output_dir = None
        stack.callback(_show_sweep, command)
        sys.argv = [f"satnav-gym {command}", *arguments]
        hydra.main("pkg://satnav_gym.conf", command, version_base="1.3")(task)()
    if errors:
        raise errors[0]


def _run(command: str, job: Job) -> Any:
    try:
        return importlib.import_module(f"satnav_gym.cli.{command}").run(job)
    except SystemExit as request:  # from a user's code; its exit code may well be 0
        raise SatNavError(f"sys.exit({request}) was called before {command} had finished") from request


def _show_sweep(command: str) -> None:
    if command == "evaluate" and SweepCallback.output_dir:
        importlib.import_module("satnav_gym.cli.aggregate").compare(SweepCallback.output_dir)


def one_line(error: BaseException) -> str:
    """The cause of a mistake."""
    if isinstance(error, OverrideParseException):
        text = str(unreadable(error))
    elif isinstance(error, MissingConfigException):
        choices = f"; the choices are {', '.join(error.options)}" if error.options else ""
        text = f"there is no config {error.missing_cfg_file}{choices}"
    elif isinstance(error, OmegaConfBaseException):
        text = f"{error.full_key}: {str(error).splitlines()[0]}"
    elif isinstance(error, HydraException) and not str(error) and error.__cause__:
        return one_line(error.__cause__)
    elif isinstance(error, MemoryError) and not isinstance(error, SatNavError):
        text = f"there is not enough memory. {error}"
    else:
        text = str(error)
    return printable(" ".join(text.split()))

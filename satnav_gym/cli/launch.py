"""Running a command under Hydra."""

import importlib
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, OverrideParseException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from satnav_gym.cli.job import RUN_ID, Job
from satnav_gym.errors import SatNavError

MISTAKES = (SatNavError, HydraException, OmegaConfBaseException, OSError)
_HYDRA_ASIDES = (
    "Config search path",
    "See https://",
    "Set the environment variable",
    "Key ",
    "full_key",
    "    full_key",
)


def launch(command: str, arguments: list[str], wants_traceback: bool) -> None:
    swept = _swept_values(arguments)

    def task(config: DictConfig) -> None:
        """May run in a launcher's process, so it reports back through files."""
        if "" not in sys.path:
            sys.path.append("")  # a policy or a simulator may be a file in the working directory
        job = Job(config, swept)
        try:
            if job.is_in_sweep and command == "evaluate":
                Path(scratch, "sweep").write_bytes(os.fsencode(job.root_dir))
            importlib.import_module(f"satnav_gym.cli.{command}").run(job)
        except MISTAKES as error:  # which Hydra would announce with a line of its own
            if wants_traceback:
                raise
            line = f"{job.label}: {one_line(error)}" if job.label else one_line(error)
            Path(scratch, "mistake").write_bytes(os.fsencode(line))
            if job.is_in_sweep:
                print(f"skipping {line}", file=sys.stderr)

    with tempfile.TemporaryDirectory() as scratch:
        run_id = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{os.getpid()}"
        # In the environment, so that a launcher's processes have them. Hydra then raises, and does not print.
        os.environ |= {"SATNAV_SCRATCH": scratch, RUN_ID: run_id, "HYDRA_FULL_ERROR": "1"}
        sys.argv = [f"satnav-gym {command}", *_flags_first(arguments)]
        hydra.main("pkg://satnav_gym.conf", command, version_base="1.3")(task)()
        if (sweep := Path(scratch, "sweep")).exists():
            from satnav_gym.cli.aggregate import compare

            compare(Path(os.fsdecode(sweep.read_bytes())))
        if (mistake := Path(scratch, "mistake")).exists():
            raise SatNavError(os.fsdecode(mistake.read_bytes()))


def one_line(error: Exception) -> str:
    if isinstance(error, OverrideParseException):
        return f"cannot read {error.override!r}: give KEY=VALUE, and quote odd characters, as in \"KEY='a (b).json'\""
    text = str(error) or str(error.__cause__)
    if not isinstance(error, SatNavError):
        for aside in _HYDRA_ASIDES:
            text = text.partition(f"\n{aside}")[0]
    return " ".join(text.split())


def _flags_first(arguments: list[str]) -> list[str]:
    """Hydra's parser refuses overrides on both sides of a flag."""
    return sorted(arguments, key=lambda argument: argument not in ("-m", "--multirun"))


def _swept_values(arguments: list[str]) -> dict[str, list[str]]:
    overrides: Any = OverridesParser.create().parse_overrides(
        [each for each in arguments if "=" in each and each[0] != "-"]
    )
    return {
        override.key_or_group: list(override.sweep_string_iterator()) if override.is_choice_sweep() else []
        for override in overrides
        if override.is_sweep_override()
    }

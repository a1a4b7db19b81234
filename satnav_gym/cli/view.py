"""`satnav-gym view`."""

import warnings
from contextlib import closing, suppress
from typing import Annotated

import msgspec

from satnav_gym._runtime.extras import import_extra
from satnav_gym.cli.display import say
from satnav_gym.cli.job import Job
from satnav_gym.cli.report import RunOptions
from satnav_gym.config import read_config
from satnav_gym.evaluation.analysis import open_runs
from satnav_gym.viz.viewer.sessions import Sessions


class Options(RunOptions):
    host: Annotated[str, msgspec.Meta(min_length=1)]
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] | None


def run(job: Job) -> None:
    serving = import_extra("satnav_gym.viz.viewer.server", extra="viewer")
    options, config = job.options(Options), job.task_config()
    folders = [*([job.root_dir] if job.was_given("output_dir") else []), *options.folders]
    runs = open_runs(folders, config, keep_split=job.was_given("DATASET.SPLIT"))
    if not (config.dataset.data_path or config.dataset.split):
        config = read_config(config, {"DATASET.SPLIT": "val_seen"})

    with closing(Sessions(config, runs)) as sessions:
        for each in runs:
            for warning in each.warnings:
                warnings.warn(f"{each.name}: {warning}", stacklevel=1)
        server = serving.Server(sessions, options.host, options.port)
        say(f"The viewer is at {server.address}")
        if server.is_on_loopback:
            say(f"From another computer, first run: ssh -N -L {server.port}:localhost:{server.port} THIS_MACHINE")
        else:
            warnings.warn("anyone on the network who sees this address can use it: it is not encrypted", stacklevel=1)
        say("Ctrl-C stops it.")
        with suppress(KeyboardInterrupt):
            server.run()

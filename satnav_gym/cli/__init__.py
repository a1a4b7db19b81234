"""The `satnav-gym` command. Each subcommand is a module here, and a YAML file in `conf`."""

import os
import sys
import warnings

from satnav_gym.cli import run

COMMANDS = {
    "evaluate": "score a policy",
    "aggregate": "sum up a run's ranks, or compare the runs of a sweep",
    "export": "write the expert's frames and annotations",
    "prepare": "shrink a dataset's scenes once for your camera, for faster training",
    "validate": "report every problem in a dataset",
    "fetch": "download scenes from a tile server or a remote raster",
    "generate": "make a dataset from a photograph, a map, or nothing",
    "train": "teach a baseline, Seq2Seq or CMA, to imitate the expert",
    "view": "fly an episode, watch the expert or replay a run, in the browser",
    "report": "write one HTML page about a run, or about several",
    "run": "run a script that was written for the original SatNav",
}
USAGE = "\n".join(
    [
        "usage: satnav-gym COMMAND [KEY=VALUE ...]\n",
        *(f"  {name:11}{purpose}" for name, purpose in COMMANDS.items()),
        "\n`satnav-gym COMMAND --help` lists a command's keys.",
    ]
)


def main() -> None:
    command, *arguments = sys.argv[1:] or ["--help"]
    if command in ("-h", "--help"):
        print(USAGE)
        return
    if command not in COMMANDS:
        sys.exit(f"error: there is no command {command!r}; the commands are {', '.join(COMMANDS)}")
    if command == "run":
        return run.main(arguments)

    from satnav_gym.cli.display import printable
    from satnav_gym.cli.launch import MISTAKES, launch, one_line  # Hydra is slow to import

    wants_traceback = os.environ.get("HYDRA_FULL_ERROR") == "1"
    warnings.formatwarning = lambda message, *_, **__: f"warning: {printable(str(message))}\n"
    try:
        launch(command, arguments, wants_traceback)
    except KeyboardInterrupt as interrupt:
        print(printable(f"interrupted {interrupt}".strip()), file=sys.stderr)
        sys.exit(130)
    except MISTAKES as error:
        if wants_traceback:
            raise
        sys.exit(f"error: {one_line(error)}")

"""`satnav-gym run`. Its arguments are the script's, so it does not go through Hydra."""

import os
import sys
from pathlib import Path

_STARTUP = Path(__file__).absolute().parents[1] / "compat" / "startup"
USAGE = """usage: satnav-gym run -m MODULE [ARGUMENT ...]
       satnav-gym run SCRIPT.py [ARGUMENT ...]

Run a script that was written for the original SatNav, unchanged. In it, and in the Python processes that it starts,
`import satnav` gives satnav_gym's classes. On several GPUs:

  torchrun --nproc-per-node 8 --no-python satnav-gym run -m my_package.evaluate --split val_unseen"""


def main(arguments: list[str]) -> None:
    if arguments[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return
    # Python's other options are refused, since some of them would switch the aliases off.
    if arguments in ([], ["-m"]) or (arguments[0].startswith("-") and arguments[0] != "-m"):
        sys.exit(f"error: give -m and a module's name, or a script's path\n{USAGE}")

    import_path = os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")]))
    variables = os.environ | {"PYTHONPATH": import_path, "SATNAV_ALIASED_PREFIX": sys.prefix}
    unbuffered = ["-u"] if getattr(sys.stdout, "write_through", False) else []  # as torchrun asks for
    # Python takes over this process, so signals and the exit status pass as if the user had called it.
    os.execve(sys.executable, [sys.executable, *unbuffered, *arguments], variables)

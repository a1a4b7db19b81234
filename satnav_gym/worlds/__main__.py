"""`python -m satnav_gym.worlds [folder]` draws the bundled data afresh."""

import argparse
from pathlib import Path

from satnav_gym.worlds.bundle import ASSETS, write_bundle

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m satnav_gym.worlds", description="Draw the bundled data afresh.")
    parser.add_argument("folder", nargs="?", type=Path, default=ASSETS, help="default: the package's assets")
    folder = parser.parse_args().folder
    write_bundle(folder)
    print(f"Wrote the scene and its episodes to {folder}")

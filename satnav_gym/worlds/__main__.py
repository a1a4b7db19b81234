"""`python -m satnav_gym.worlds FOLDER` makes the bundled data again."""

import argparse
from pathlib import Path

from satnav_gym.worlds.bundle import write_bundle

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m satnav_gym.worlds", description="Make the bundled data again.")
    parser.add_argument("folder", type=Path, help="a new or empty folder")
    folder = parser.parse_args().folder
    write_bundle(folder)
    print(f"Wrote the scene and its episodes to {folder}")

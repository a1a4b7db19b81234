import subprocess
import sys

import satnav_gym


def run(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout


def test_importing_only_registers_the_id():
    heavy = "{'numba', 'rasterio', 'omegaconf', 'torch'} & sys.modules.keys()"
    assert (
        run(f"import sys, gymnasium, satnav_gym; print(gymnasium.spec('SatNav-v0').name, {heavy})") == "SatNav set()\n"
    )


def test_every_public_name_loads():
    assert [getattr(satnav_gym, name).__name__ for name in satnav_gym.__all__] == satnav_gym.__all__

import shutil
import subprocess
import sys
from pathlib import Path

import satnav_gym


def run(code, cwd=None):
    return subprocess.run([sys.executable, "-c", code], cwd=cwd, check=True, capture_output=True, text=True).stdout


def test_importing_only_registers_the_id():
    heavy = "{'numba', 'rasterio', 'omegaconf', 'torch'} & sys.modules.keys()"
    assert (
        run(f"import sys, gymnasium, satnav_gym; print(gymnasium.spec('SatNav-v0').name, {heavy})") == "SatNav set()\n"
    )


def test_every_public_name_loads():
    assert [getattr(satnav_gym, name).__name__ for name in satnav_gym.__all__] == satnav_gym.__all__


def test_cached_code_is_rebuilt_when_a_function_that_it_calls_changes(tmp_path):
    (package := tmp_path / "demo").mkdir()
    shutil.copy(Path(satnav_gym.__file__).with_name("jit.py"), package)
    header = "from demo.jit import compiled\n"
    (package / "outer.py").write_text(f"{header}from demo.inner import inner\n@compiled\ndef outer(): return inner()")
    for value in (1, 22):
        (package / "inner.py").write_text(f"{header}@compiled\ndef inner(): return {value}")
        assert run("from demo.outer import outer; print(outer())", cwd=tmp_path) == f"{value}\n"

import argparse
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import satnav_gym
from satnav_gym._runtime import compiling
from satnav_gym._runtime.extras import import_extra
from satnav_gym.errors import MissingExtraError


def run(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout


def test_importing_only_registers_the_id():
    heavy = "{'numba', 'rasterio', 'omegaconf', 'torch'} & sys.modules.keys()"
    assert (
        run(f"import sys, gymnasium, satnav_gym; print(gymnasium.spec('SatNav-v0').name, {heavy})") == "SatNav set()\n"
    )


def test_a_users_own_hydra_app_starts_and_prints_its_help(tmp_path):
    app = "import hydra, satnav_gym\nhydra.main(version_base='1.3')(lambda config: print(config.speed))()"
    (tmp_path / "app.py").write_text(app)

    def printed(argument):
        return subprocess.check_output([sys.executable, "app.py", argument], cwd=tmp_path, text=True)

    assert printed("+speed=3") == "3\n"
    assert "Install or Uninstall shell completion" in printed("--hydra-help")


@pytest.mark.skipif(sys.version_info < (3, 14), reason="argparse did not check help texts")
def test_argparse_still_checks_the_help_texts_of_other_programs():
    with pytest.raises(ValueError, match="badly formed help"):
        argparse.ArgumentParser().add_argument("--share", help="100%")


def test_every_public_name_loads():
    assert [getattr(satnav_gym, name).__name__ for name in satnav_gym.__all__] == satnav_gym.__all__


def test_every_module_imports_unless_it_needs_a_package_that_is_not_installed():
    """The doctests skip any module that fails to import, even one that needs a newer Python."""
    package = Path(satnav_gym.__file__).parent
    for path in package.rglob("*.py"):
        name = ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")
        try:
            importlib.import_module(name)
        except MissingExtraError:
            continue
        except ModuleNotFoundError as error:
            assert error.name in ("starlette", "uvicorn"), name  # `satnav-gym view` names their extra


def test_a_missing_extra_is_named_with_the_packages_to_install():
    with pytest.raises(MissingExtraError, match=r'absent is not .*\[video\]; run: pip install "av>=\d+"$'):
        import_extra("absent.part", extra="video")


def test_a_checkout_that_is_not_installed_is_told_to_install_itself(monkeypatch):
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: [])
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[video\]"'):
        import_extra("absent", extra="video")


def test_all_compiled_code_lies_in_the_folders_whose_changes_renew_the_cache():
    package = Path(satnav_gym.__file__).parent
    folders = {path.parent for path in package.rglob("*.py") if re.search("@compiled|@vectorised", path.read_text())}
    assert folders == {package / name for name in compiling._FOLDERS_OF_COMPILED_CODE}

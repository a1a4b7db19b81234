"""Each test has a tiny package of its own, with a copy of `_runtime`, and runs it in new processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import satnav_gym

# Root ignores permissions unless it gives that right up.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
needs_permissions = pytest.mark.skipif(
    bool(UNPRIVILEGED) and not shutil.which("setpriv"), reason="as root, a folder is read-only only under setpriv"
)
HEADER = "from demo._runtime.compiling import compiled\n"
RUN = """
from demo import outer
from demo._runtime import compiling
compiling.NOTICE_AFTER_S = {notice_after_s}
print(outer.outer(), len(outer.outer.stats.cache_misses) + len(outer.inner.stats.cache_misses))
"""


class Demo:
    def __init__(self, root):
        self.root, self.package, self.home = root, root / "demo", root / "home"
        for folder in (self.package, self.home):
            folder.mkdir()
        source = Path(satnav_gym.__file__).with_name("_runtime")
        shutil.copytree(source, self.package / "_runtime", ignore=shutil.ignore_patterns("__pycache__"))
        outer = f"{HEADER}from demo.inner import inner\n@compiled\ndef outer(): return inner()"
        (self.package / "outer.py").write_text(outer)
        self.set_inner(1)

    def set_inner(self, value):
        (self.package / "inner.py").write_text(f"{HEADER}@compiled\ndef inner(): return {value}")

    def start(self, prefix=(), notice_after_s=0, **environment):
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("NUMBA_CACHE", "XDG_"))}
        return subprocess.Popen(
            [*prefix, sys.executable, "-c", RUN.format(notice_after_s=notice_after_s)],
            cwd=self.root,
            env=inherited | {"HOME": str(self.home)} | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *args, **kwargs):
        return outcome(self.start(*args, **kwargs))

    def kept_in(self):
        return {path.relative_to(self.root).parts[0] for path in self.root.rglob("*.nbc")}


def outcome(process):
    """The function's value, how many functions were compiled, and what was said."""
    out, err = process.communicate()
    assert process.returncode == 0, err
    return (*map(int, out.split()), err)


@pytest.fixture
def demo(tmp_path):
    return Demo(tmp_path)


NOTICE = "satnav_gym: compiling, which can take half a minute, once for each install\n"


@pytest.mark.slow
def test_code_is_compiled_once_and_again_when_a_function_that_it_calls_changes(demo):
    assert demo.run() == (1, 2, NOTICE)
    assert demo.run() == (1, 0, "")
    demo.set_inner(22)
    assert demo.run(notice_after_s=1e9) == (22, 2, "")
    assert len(list(demo.package.rglob("*.nbc"))) == 2


@pytest.mark.slow
def test_of_processes_that_start_together_one_compiles(demo):
    outcomes = map(outcome, [demo.start() for _ in range(4)])
    assert sorted(outcomes) == [(1, 0, "")] * 3 + [(1, 2, NOTICE)]


def test_a_damaged_file_is_compiled_again(demo):
    demo.set_inner(0x1A2B3C4D)
    demo.run()
    inner, outer = sorted(demo.package.rglob("*.nbc"))
    inner.write_bytes(inner.read_bytes()[:100])
    # This file would still load and run, and return another number.
    code = outer.read_bytes()
    assert b"\x4d\x3c\x2b\x1a" in code
    outer.write_bytes(code.replace(b"\x4d\x3c\x2b\x1a", b"\x00\x3c\x2b\x1a"))
    assert [demo.run()[:2] for _ in range(2)] == [(0x1A2B3C4D, 2), (0x1A2B3C4D, 0)]


def test_numbas_own_setting_names_the_folder(demo):
    demo.run(NUMBA_CACHE_DIR="chosen")
    assert demo.kept_in() == {"chosen"}


@needs_permissions
@pytest.mark.slow
def test_a_read_only_install_compiles_once_into_a_private_folder(demo):
    demo.package.chmod(0o555)
    assert [demo.run(UNPRIVILEGED) for _ in range(2)] == [(1, 2, NOTICE), (1, 0, "")]
    assert demo.kept_in() == {"home"}
    assert {path.parent.stat().st_mode & 0o777 for path in demo.home.rglob("*.nbc")} == {0o700}


@needs_permissions
@pytest.mark.slow
def test_a_read_only_install_uses_the_code_that_it_came_with(demo):
    demo.run()
    (demo.package / "__pycache__").chmod(0o555)
    assert demo.run(UNPRIVILEGED) == (1, 0, "")


@needs_permissions
def test_with_nowhere_to_write_it_runs_and_says_what_to_set(demo):
    for folder in (demo.package, demo.home):
        folder.chmod(0o555)
    value, _, said = demo.run(UNPRIVILEGED)
    assert (value, said.count("\n"), demo.kept_in()) == (1, 1, set())
    assert "NUMBA_CACHE_DIR" in said

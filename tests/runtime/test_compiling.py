"""Each test has a tiny package of its own, with a copy of `_runtime`, and runs it in new processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import satnav_gym
from satnav_gym._runtime.cache_folders import find_cache_folders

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
        self.root, self.package, self.home, self.scratch = root, root / "demo", root / "home", root / "scratch"
        for folder in (self.package, self.home, self.scratch):
            folder.mkdir()
        source = Path(satnav_gym.__file__).with_name("_runtime")
        shutil.copytree(source, self.package / "_runtime", ignore=shutil.ignore_patterns("__pycache__"))
        outer = f"{HEADER}from demo.inner import inner\n@compiled\ndef outer(): return inner()"
        (self.package / "outer.py").write_text(outer)
        self.set_inner(1)

    def set_inner(self, value):
        (self.package / "inner.py").write_text(f"{HEADER}@compiled\ndef inner(): return {value}")

    def start(self, prefix=(), notice_after_s=0, before="", **environment):
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("NUMBA_CACHE", "XDG_"))}
        return subprocess.Popen(
            [*prefix, sys.executable, "-c", before + RUN.format(notice_after_s=notice_after_s)],
            cwd=self.root,
            env=inherited | {"HOME": str(self.home), "TMPDIR": str(self.scratch)} | environment,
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


def test_code_is_compiled_once_and_again_when_a_function_that_it_calls_changes(demo):
    assert demo.run() == (1, 2, NOTICE)
    assert demo.run() == (1, 0, "")
    demo.set_inner(22)
    assert demo.run(notice_after_s=1e9) == (22, 2, "")
    assert len(list(demo.package.rglob("*.nbc"))) == 2


def test_of_processes_that_start_together_one_compiles(demo):
    outcomes = map(outcome, [demo.start() for _ in range(4)])
    assert sorted(outcomes) == [(1, 0, "")] * 3 + [(1, 2, NOTICE)]


def test_a_damaged_file_is_compiled_again(demo):
    demo.run()
    for path in demo.package.rglob("*.nbc"):
        path.write_bytes(path.read_bytes()[:100])
    assert [demo.run()[:2] for _ in range(2)] == [(1, 2), (1, 0)]


def test_numbas_own_setting_names_the_folder(demo):
    demo.run(NUMBA_CACHE_DIR="chosen")
    assert demo.kept_in() == {"chosen"}


@needs_permissions
@pytest.mark.parametrize(("home", "kept_in"), [("writable", "home"), ("read-only", "scratch"), ("missing", "scratch")])
def test_a_read_only_install_compiles_once(demo, home, kept_in):
    demo.package.chmod(0o555)
    demo.home.chmod(0o755 if home == "writable" else 0o555)
    path = str(demo.home / "missing" if home == "missing" else demo.home)
    assert [demo.run(UNPRIVILEGED, HOME=path) for _ in range(2)] == [(1, 2, NOTICE), (1, 0, "")]
    assert demo.kept_in() == {kept_in}


@needs_permissions
def test_a_read_only_install_uses_the_code_that_it_came_with(demo):
    demo.run()
    (demo.package / "__pycache__").chmod(0o555)
    assert demo.run(UNPRIVILEGED) == (1, 0, "")


@needs_permissions
def test_with_nowhere_to_write_it_runs_and_says_what_to_set(demo):
    for folder in (demo.package, demo.home, demo.scratch):
        folder.chmod(0o555)
    value, _, said = demo.run(UNPRIVILEGED, before="import tempfile; tempfile.tempdir = 'scratch'")
    assert (value, said.count("\n"), demo.kept_in()) == (1, 1, set())
    assert "NUMBA_CACHE_DIR" in said


@pytest.mark.parametrize("flaw", ["open", "link", "open parent", "another's"])
def test_a_folder_that_others_could_fill_is_never_used(tmp_path, monkeypatch, flaw):
    (tmp_path / "file").touch()
    own, shared = tmp_path / "file" / "unwritable", tmp_path / "shared"
    shared.mkdir()
    shared.chmod(0o1777)
    monkeypatch.setattr("tempfile.tempdir", str(shared))
    # Above `tmp_path` lies a folder of pytest's that keeps others out of everything.
    monkeypatch.setattr(Path, "parents", property(lambda path: [path.parent]))
    folder = find_cache_folders(own, shared, "code").writable
    assert (folder.parent, folder.stat().st_mode & 0o777) == (shared, 0o700)

    if flaw == "open":
        folder.chmod(0o1777)
    elif flaw == "link":
        folder.symlink_to(folder.rename(shared / "elsewhere"))
    elif flaw == "open parent":
        shared.chmod(0o777)
    elif os.geteuid() == 0:
        os.chown(folder, 12345, -1)
    else:
        pytest.skip("only root can give a folder away")
    assert find_cache_folders(own, shared, "code") == ([own], None)

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest

from satnav_gym import evaluation
from satnav_gym.compat.aliases import module_table
from satnav_gym.config import Config, plain

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page):
    """A comment above a snippet says why it may not run: it needs a library, starts Ray, or reads the user's data."""
    for condition, code in re.findall(r"(?:<!-- ([^\n]*) -->\n)?```python\n(.*?)```", page.read_text(), re.DOTALL):
        if not condition or (condition.startswith("needs ") and importlib.util.find_spec(condition.split()[1])):
            yield code


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if any(snippets(page))], ids=lambda page: page.name)
def test_a_pages_snippets_run_in_order(page, tmp_path):
    result = subprocess.run([sys.executable, "-c", "\n".join(snippets(page))], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_every_class_function_and_method_of_the_api_pages_has_a_docstring():
    """The pages leave out what has none. A method may rely on the docstring of the one that it overrides."""
    griffe = pytest.importorskip("griffe")
    package = griffe.load("satnav_gym", search_paths=[ROOT], resolve_aliases=True)

    def undocumented(item):
        if not (item.is_attribute or item.docstring or is_inherited(item)):
            yield item.path
        for name, member in item.members.items() if item.is_module or item.is_class else ():
            if member.is_public and not name.startswith("_") and not member.is_module:
                yield from undocumented(member)

    def is_inherited(item):
        if not item.parent.is_class:
            return False
        bases = item.parent.mro()
        has_outside_base = any(len(each.resolved_bases) < len(each.bases) for each in [item.parent, *bases])
        return has_outside_base or any(item.name in base.members for base in bases)

    pages = "".join(page.read_text() for page in ROOT.glob("docs/api/*.md"))
    names = re.findall(r"^::: satnav_gym\.(\S+)", pages, re.MULTILINE)
    assert names and [path for name in names for path in undocumented(package[name])] == []


def test_the_migration_page_lists_every_alias():
    manual = (ROOT / "docs/migration.md").read_text()
    names = {name for module, members in module_table().items() if members for name in (module, *members)}
    assert {name for name in names - {"satnav.task", *evaluation.__all__} if f"`{name}`" not in manual} == set()


def test_every_setting_is_in_the_manual():
    def keys(section, prefix=""):
        for key, value in section.items():
            is_section = isinstance(value, dict) and "DEFAULT" not in value
            yield from keys(value, f"{prefix}{key}.") if is_section else [prefix + key]

    manual = (ROOT / "docs/configuration.md").read_text()
    assert [key for section in plain(Config()).values() for key in keys(section) if f"`{key}`" not in manual] == []


def test_the_readmes_flight_is_small():
    assert (ROOT / "docs/flight.gif").stat().st_size < 2_000_000

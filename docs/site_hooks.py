"""MkDocs hooks that let the same Markdown files read well in the repository and on the built site.

The README is the home page, and its links give the order of the menu. A link to a source file, such as an example,
leads to a page that shows the file.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
LINK_TARGET = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the home page and the pages of source files, and make the menu."""
    pages = {page.src_uri: ROOT / "docs" / page.src_uri for page in files.documentation_pages()}
    for uri, path in {"index.md": ROOT / "README.md", **pages}.items():
        markdown = _with_site_links(path, uri, files, config)
        if page := files.get_file_from_path(uri):
            page.content_string = markdown
        else:
            files.append(File.generated(config, uri, content=markdown))

    in_readme = LINK_TARGET.findall(files.src_uris["index.md"].content_string.partition("\n## Manual")[2])
    ordered = [uri for uri in dict.fromkeys([*in_readme, *sorted(pages)]) if uri in pages]
    api_pages = [uri for uri in ordered if uri.startswith("api/")]
    config.nav = [{"Home": "index.md"}, *(uri for uri in ordered if uri not in api_pages), {"API": api_pages}]
    return files


def _with_site_links(path: Path, uri: str, files: Files, config: MkDocsConfig) -> str:
    def site_link(match: re.Match[str]) -> str:
        target = (path.parent / match[0]).resolve()
        if not target.exists():
            return match[0]  # MkDocs reports it
        name = target.relative_to(ROOT).as_posix()
        if name == "README.md":
            target_uri = "index.md"
        elif name.startswith("docs/") and target.suffix != ".py":
            target_uri = name.removeprefix("docs/")
        elif (target_uri := f"source/{name}.md") not in files.src_uris:
            files.append(File.generated(config, target_uri, content=_source_page(target)))
        return posixpath.relpath(target_uri, posixpath.dirname(uri) or ".")

    return LINK_TARGET.sub(site_link, path.read_text(encoding="utf-8"))


def _source_page(target: Path) -> str:
    """A page that shows a file, or the Python and YAML files in a folder."""
    sources = sorted([*target.rglob("*.py"), *target.rglob("*.yaml")]) if target.is_dir() else [target]
    sections = (
        f'````{source.suffix[1:]} title="{source.relative_to(ROOT)}"\n{source.read_text(encoding="utf-8")}\n````'
        for source in sources
        if not source.name.startswith("local_")  # a user's own settings, which git ignores too
    )
    return "\n\n".join([f"# `{target.relative_to(ROOT)}`", *sections])

"""Digests of the source code of a user's policy or plug-in. Imports are followed by reading, never by running."""

import ast
import hashlib
import importlib.machinery
import importlib.util
import inspect
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

MAX_MODULES = 2000

_INSTALLED = [Path(folder).resolve() for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages())]


def source_digests(owners: Iterable[Any], files: Iterable[Path] = ()) -> dict[str, str]:
    """A digest for each module that defines these classes or functions, by the module's name.

    Base classes count, and so do the user's own modules that any of them imports, to any depth. Neither satnav_gym
    nor the standard library counts, and imports are not followed into installed packages. Of a script, only the
    statements that the class refers to count, since its last lines are edited in order to resume.

    Args:
        owners: Classes or functions.
        files: More source files, which count by their paths below the folder that they share.
    """
    files = [path.absolute() for path in files]
    root = os.path.commonpath([path.parent for path in files]) if files else ""
    digests = {path.relative_to(root).as_posix(): _digest(path.read_bytes()) for path in files}
    imported: list[str] = []
    more_path: list[str] = []
    for owner in (base for each in owners for base in getattr(each, "__mro__", [each])):
        name = getattr(owner, "__module__", None) or "builtins"
        path = getattr(sys.modules.get(name), "__file__", None)
        if _is_ignored(name) or name in digests:
            continue
        more_path += _added_to_path(Path(path)) if path and Path(path).is_file() else []
        if name in ("__main__", "__mp_main__") or not path or not Path(path).is_file():
            source = _used_part_of_script(owner, Path(path)) if path and Path(path).is_file() else _methods(owner)
            digests[owner.__qualname__] = _digest(source.encode())
            imported += _imports(source, "")
        else:
            digests[name] = _digest(content := Path(path).read_bytes())
            imported += [] if _is_installed(Path(path)) else _imports(content, sys.modules[name].__package__ or "")
    own = _own_modules(imported.copy(), set(digests), [*more_path, *sys.path]) if more_path else {}
    digests |= {name: _digest(path.read_bytes()) for name, path in (own | _own_modules(imported, set(digests))).items()}
    return dict(sorted(digests.items()))


def imported_files(target: str, import_path: list[str]) -> list[Path]:
    """The source of a dotted name in another interpreter: its modules, and the user's own modules that they import.

    Args:
        target: The name of a class or function, with its module.
        import_path: That interpreter's `sys.path`.
    """
    names = [target.rsplit(".", count)[0] for count in range(target.count(".") + 1)]
    specs = [_find(name, import_path) for name in names]  # these count even if they are installed
    named = [Path(str(spec.origin)) for spec in specs if spec and spec.has_location]
    return sorted({*named, *_own_modules(names, set(), import_path).values()})


def _own_modules(imported: list[str], seen: set[str], import_path: list[str] | None = None) -> dict[str, Path]:
    """The files of those modules that are not installed, and of the modules that they import, to any depth."""
    files: dict[str, Path] = {}
    while imported and len(files) < MAX_MODULES:
        if (name := imported.pop()) not in seen and not _is_ignored(name):
            seen.add(name)
            spec = _find(name, import_path)
            if spec and spec.has_location and not _is_installed(origin := Path(str(spec.origin))) and origin.is_file():
                files[name] = origin
                imported += _imports(origin.read_bytes(), spec.parent or "")
    return files


def _digest(source: bytes) -> str:
    return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()


def _is_ignored(module: str) -> bool:
    package = module.partition(".")[0]
    return package in ("satnav_gym", "satnav") or package in sys.stdlib_module_names


def _is_installed(path: Path) -> bool:
    return "site-packages" in path.parts or any(path.resolve().is_relative_to(folder) for folder in _INSTALLED)


def _find(module: str, import_path: list[str] | None = None) -> ModuleSpec | None:
    """Like `importlib.util.find_spec`, which would import the packages above the module."""
    package, *parts = module.split(".")
    try:
        if import_path is None:
            spec = importlib.util.find_spec(package)
        else:
            spec = importlib.machinery.PathFinder.find_spec(package, import_path)
    except (ImportError, ValueError):
        return None
    for part in parts:
        if spec is None or not spec.submodule_search_locations:
            return None
        # By its last part alone, since a namespace package would look for its parent in `sys.modules`.
        name = f"{spec.name}.{part}"
        if spec := importlib.machinery.PathFinder.find_spec(part, list(spec.submodule_search_locations)):
            spec.name = name
    return spec


def _imports(source: str | bytes, package: str) -> Iterator[str]:
    """Every module that this source may import, with the packages above it."""
    for node in ast.walk(_parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{base}.{alias.name}" for alias in node.names]
        for parts in (name.split(".") for name in names):
            yield from (".".join(parts[:count]) for count in range(1, len(parts) + 1))


def _parse(source: str | bytes) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):  # such as a compiled extension
        return ast.Module([], [])


def _used_part_of_script(owner: Any, script: Path) -> str:
    """The definition of a class, and the script's top-level definitions, assignments and imports that it refers to."""
    tree = _parse(script.read_bytes())
    definitions = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
    used = [node for node in ast.walk(tree) if isinstance(node, definitions) and node.name == owner.__name__]
    by_name: dict[str, list[Any]] = {}
    statements: list[Any] = list(tree.body)
    for node in statements:  # which grows by the bodies of `if`, `with` and `try`
        if isinstance(node, definitions):
            names = {node.name}
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
        else:
            statements += [*getattr(node, "body", ()), *getattr(node, "orelse", ())]
            names = _names(node, ast.Store) if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) else set()
        for name in names:
            by_name.setdefault(name, []).append(node)
    for statement in used:  # which grows too
        arguments = {node.arg for node in ast.walk(statement) if isinstance(node, ast.arg)}
        for name in sorted(_names(statement, ast.Load) - _names(statement, ast.Store) - arguments):
            used += [each for each in by_name.pop(name, []) if each not in used]
    lines = importlib.util.decode_source(script.read_bytes()).split("\n")
    return "\n".join(inspect.cleandoc("\n" + "\n".join(lines[each.lineno - 1 : each.end_lineno])) for each in used)


def _names(tree: ast.AST, use: type) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, use)}


def _added_to_path(script: Path) -> Iterator[str]:
    """The folders that a module puts on `sys.path` by literal names, from its own folder or the working one."""
    for node in ast.walk(_parse(script.read_bytes())):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("sys.path.insert", "sys.path.append"):
            texts = [each for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)]
            parts = [str(each.value) for each in sorted(texts, key=lambda each: (each.lineno, each.col_offset))]
            yield from (os.fspath(base.joinpath(*parts)) for base in (script.parent, script.parent.parent, Path.cwd()))


def _methods(owner: Any) -> str:
    """A class from a notebook has no file, but its methods have source."""
    sources = []
    for member in vars(owner).values() if inspect.isclass(owner) else [owner]:
        if inspect.isfunction(member := getattr(member, "__func__", member)):
            with suppress(OSError):
                sources.append(inspect.cleandoc("\n" + inspect.getsource(member)))
    return "\n".join(sources)

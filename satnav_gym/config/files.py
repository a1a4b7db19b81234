"""Reading a YAML file of settings, within limits on its size."""

import io
import re
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf

from satnav_gym.errors import ConfigError, MissingFileError

MAX_FILE_BYTES = 2**20
MAX_REPEATED_VALUES = 10_000
_REFERENCE = re.compile(r"\$\{(?:[^${}]*[.:\[])?\s*([\w-]+)[\]\s]*[,}]")  # captures the last key of `${a.b.c}`


def read_yaml(path: Path) -> dict[Any, Any]:
    """The keys of a YAML file, with interpolations left as text. A file that holds no keys gives an empty dict.

    Raises:
        MissingFileError: There is no such file.
        ConfigError: The file is too large, or would be once its aliases and interpolations were expanded.
        yaml.YAMLError: The file is not valid YAML.
    """
    if not path.is_file():
        raise MissingFileError(f"{path}: no such config file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ConfigError(f"a config is at most {MAX_FILE_BYTES >> 20} MiB; is this an episode file?")
    data = path.read_bytes()  # given bytes, PyYAML reads a byte-order mark itself
    if _repeated_values(yaml.compose(data, yaml.SafeLoader)) > MAX_REPEATED_VALUES:
        raise ConfigError(
            f"its aliases (*name) and interpolations repeat more than {MAX_REPEATED_VALUES:,} values, which is the "
            "limit; do they refer to one another?"
        )
    try:
        tree = OmegaConf.load(io.BytesIO(data))
    except OSError:  # how OmegaConf refuses a file that holds one bare value
        return {}
    return OmegaConf.to_container(tree) if isinstance(tree, DictConfig) else {}  # type: ignore[return-value]


def _repeated_values(root: yaml.Node | None) -> int:
    """How many values expansion would add. A few nested lines can add billions, so each node is counted only once."""
    nodes: dict[int, yaml.Node] = {}
    by_key: dict[str, list[yaml.Node]] = {}
    pending = [root] if root else []
    while pending:
        if id(node := pending.pop()) not in nodes:
            nodes[id(node)] = node
            pending += _children(node)
            for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
                if isinstance(key, yaml.ScalarNode):
                    by_key.setdefault(key.value, []).append(value)

    sizes: dict[int | str, int] = {}

    def size(item: yaml.Node | str) -> int:
        """The expanded size of a node, or of the largest value under a key of this name."""
        name = item if isinstance(item, str) else id(item)
        if name not in sizes:
            sizes[name] = 0  # a cycle adds nothing here, and is refused when it is expanded
            if isinstance(item, str):
                sizes[name] = max(map(size, by_key.get(item, ())), default=0)
            else:
                parts = _REFERENCE.findall(item.value) if isinstance(item, yaml.ScalarNode) else _children(item)
                sizes[name] = 1 + sum(map(size, parts))
        return sizes[name]

    return size(root) - len(nodes) if root else 0


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [each for pair in node.value for each in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []

"""The values that go into a record.

`policy=process` also loads this file in Python 3.9, where only NumPy is installed.
"""

import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

from satnav_gym.sim.simulator import AgentState

SCHEMA_VERSION = 1
MAX_ARRAY_SIZE = 1024
MAX_MESSAGE_LENGTH = 2000
_MAX_DEPTH = 32

Record = dict[str, Any]

_ROOT = r"(?:(?:~|\.{1,2})?/+|[A-Za-z]:[\\/]|\\\\)"
_WORD, _NAME = r"""[^\s\\/'"<>,;:]+""", r"""[^\s\\/'"<>]+"""
# A quoted path may hold spaces anywhere. A bare one may too, in a folder's name that a slash soon follows.
_FOLDER = rf"(?:{_NAME}|{_WORD}(?<!\.[a-z])(?<!\.\w\w)(?<!\.\w\w\w)(?: (?!-\w|\w+=){_WORD}){{1,3}})[\\/]+"
_QUOTED_PATH = re.compile(rf"""(?<=['"]){_ROOT}[^'"\n]*[\\/](?=[^'"\n]*['"])""")
_BARE_PATH = re.compile(rf"(?:(?<![\w/.<])|(?<=-[A-Za-z])|(?<=-isystem)|(?=/(?:home|Users)/)){_ROOT}(?:{_FOLDER})+")
_RELATIVE_PATH = re.compile(r"(?<![\w/.:-])(?:[\w.-]+/)+(?=[\w.-]+\.[A-Za-z]\w*)")
_URL = re.compile(r"(\b[a-z][a-z0-9+]+://\w\S*)")
_URL_SECRETS = re.compile(r"(?<=://)[^/@]*@|\?[^'\")]*")
_SECRET_VARIABLE = re.compile(r"(API_?KEY|ACCESS_KEY|TOKEN|SECRET|PASSWORD)$")


def without_paths(text: str) -> str:
    """An error message or a name with each path cut to its file's name, since result files get shared.

    A text longer than `MAX_MESSAGE_LENGTH` is cut short.

    >>> without_paths("No such file: '/home/me/my runs/best.pt', 3/4 done")
    "No such file: 'best.pt', 3/4 done"
    """
    if len(text) > MAX_MESSAGE_LENGTH:  # at a space, since half a path would not be recognised as one
        text = text[:MAX_MESSAGE_LENGTH].rpartition(" ")[0] + " ..."
    parts = _URL.split(text.replace("file://", ""))
    for index in range(0, len(parts), 2):
        for pattern in (_QUOTED_PATH, _BARE_PATH, _RELATIVE_PATH):
            parts[index] = pattern.sub("", parts[index])
    parts[1::2] = [_URL_SECRETS.sub("", url) for url in parts[1::2]]
    return "".join(parts)


def error_message(error: BaseException, secrets: Iterable[str] = ()) -> str:
    """An error's text with no local path, none of `secrets`, and no secret from a URL or an environment variable."""
    try:
        text = recordable(str(error))
    except Exception:
        return "its message cannot be read"
    for secret in secrets:
        text = text.replace(secret, "***") if len(secret) >= 6 else text
    for name, value in os.environ.items():
        if len(value) >= 8 and _SECRET_VARIABLE.search(name):
            text = text.replace(value, f"${name}")
    return without_paths(text)


def recordable_info(info: Any) -> dict[str, Any]:
    """A step's `policy_info`. What is not a mapping is stored under `value`."""
    value = recordable(info)
    return value if isinstance(value, dict) else {} if value is None else {"value": value}


def recordable(value: Any, parents: tuple[int, ...] = ()) -> Any:
    """A copy of anything that a policy reports, which JSON can hold. It never raises an error.

    Text and numbers stay as they are. A path object is cut to its name, and a large array is summarised.

    >>> recordable({"say": "left/right.Then", "file": Path("/runs/best.pt"), "logits": np.ones((64, 64), "float32")})
    {'say': 'left/right.Then', 'file': 'best.pt', 'logits': {'shape': [64, 64], 'dtype': 'float32', 'min': 1.0, \
'max': 1.0, 'mean': 1.0}}
    """
    if value is None or type(value) in (bool, int, float):
        return value
    if id(value) in parents or len(parents) > _MAX_DEPTH:
        return f"<a {type(value).__name__} that holds itself, or is nested too deep>"
    try:
        return _converted(value, (*parents, id(value)))
    except Exception as error:
        return f"<a {type(value).__name__} that could not be recorded: {type(error).__name__}>"


def _converted(value: Any, parents: tuple[int, ...]) -> Any:
    if isinstance(value, Enum):
        return recordable(value.value, parents)
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()  # a lone surrogate is not valid in JSON
    if isinstance(value, Mapping):
        copy: dict[str, Any] = {}
        for key, item in value.items():
            name = str(recordable(key, parents))
            while name in copy or (not isinstance(key, str) and name in value):  # such as 1 beside "1"
                name += "'"
            copy[name] = recordable(item, parents)
        return copy
    if isinstance(value, (list, tuple, set, frozenset)):
        items = value if isinstance(value, (list, tuple)) else sorted(value, key=repr)
        return [recordable(item, parents) for item in items]
    if isinstance(value, os.PathLike):
        return Path(value).name
    if isinstance(value, BaseException):
        return error_message(value)
    if hasattr(value, "tolist"):
        is_large = math.prod(getattr(value, "shape", ())) > MAX_ARRAY_SIZE
        return _summary_of_array(value) if is_large else recordable(value.tolist(), parents)
    if is_dataclass(value):
        return {field.name: recordable(getattr(value, field.name), parents) for field in fields(value)}
    if isinstance(value, (bytes, bytearray)) and len(value) > MAX_ARRAY_SIZE:
        return f"<{len(value)} bytes>"
    return recordable(str(value), parents)


def _summary_of_array(array: Any) -> dict[str, Any]:
    """Works for NumPy's arrays and for torch's tensors, on any device."""
    summary = {"shape": list(array.shape), "dtype": str(array.dtype)}
    numbers = array.detach().float() if hasattr(array, "detach") else array
    if isinstance(numbers, np.ndarray) and numbers.dtype.kind not in "biuf":
        return summary
    with np.errstate(all="ignore"):
        return summary | {name: float(getattr(numbers, name)()) for name in ("min", "max", "mean")}


def scalar_metrics(metrics: Mapping[str, Any]) -> dict[str, float]:
    return {name: float(value) for name, value in metrics.items() if isinstance(value, (int, float, np.number))}


def state_record(state: AgentState) -> dict[str, Any]:
    return {"position": list(map(float, state.position)), "rotation": float(state.rotation)}

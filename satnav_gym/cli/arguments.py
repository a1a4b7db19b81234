"""Reading the command line before Hydra does."""

import os
import re
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import OverrideParseException

from satnav_gym.errors import ConfigError

# Keys whose values are names, whatever they look like. Hydra would read the folder 2027_01_04 as the number 20270104.
_TEXT_KEY = re.compile(
    r"(.*[._])?(dir|path|file|folder|name|split|splits|scene|scenes|run|runs|export|exports|checkpoint|ckpt|output|geojson)"
    r"|policy_id|policy\.model|task_config|baseline|dagger|features|source|DATASET\.EPISODES_ALLOWED",
    re.IGNORECASE,
)
_NUMBER_OR_TRUTH = re.compile(r"(?<![^\[,])(?:[+-]?[\d._]*\d[\d._]*(?:e[+-]?\d+)?|true|false|inf|nan)(?![^\],])", re.I)
_DATE_OR_SERIAL = re.compile(r"(?!\d{1,3}(_\d{3})+$)\d+(_\d+)+|0\d+")
_SOURCE, _ENVIRONMENT_VARIABLE = "SATNAV_SOURCE", re.compile(r"\$\{oc\.env:(\w+)\}")


def for_hydra(arguments: list[str]) -> list[str]:
    """The arguments with their names quoted, and `-m` first: Hydra's parser refuses overrides on both sides of it."""
    return sorted(map(_with_names_quoted, arguments), key=lambda argument: argument not in ("-m", "--multirun"))


def hide_source(arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    """The arguments without `source=`, and an environment variable from which `conf/fetch.yaml` reads its URL.

    A URL may hold a key, and Hydra saves and prints its arguments. It also cannot parse the braces of a tile URL.
    """
    shown, variables = [], {}
    for argument in arguments:
        key, _, value = argument.partition("=")
        if key.lstrip("+") == "source":
            url = value[1:-1] if re.fullmatch(r"""(['"]).*\1""", value) else value
            variables[_SOURCE] = _ENVIRONMENT_VARIABLE.sub(_value_of_variable, url)
        elif "://" in argument:  # a URL without `source=`, which Hydra would repeat in its error
            raise ConfigError("a URL can only be given as source=URL")
        else:
            shown.append(argument)
    return shown, variables


def _value_of_variable(reference: re.Match[str]) -> str:
    if reference[1] not in os.environ:
        raise ConfigError(f"source refers to the environment variable {reference[1]}, which is not set")
    return os.environ[reference[1]]


def parse(arguments: list[str]) -> list[Any]:
    """Hydra's `Override` for each KEY=VALUE."""
    try:
        return OverridesParser.create().parse_overrides([each for each in arguments if "=" in each and each[0] != "-"])
    except OverrideParseException as error:
        raise unreadable(error) from None


def unreadable(error: OverrideParseException) -> ConfigError:
    """The value is not repeated, since it may hold a secret."""
    key = error.override.partition("=")[0]
    return ConfigError(f"cannot read {key}: give KEY=VALUE, and quote odd characters, as in \"KEY='a (b).json'\"")


def swept_values(overrides: list[Any]) -> dict[str, list[str]]:
    """The keys that a sweep varies, each with its values where the command line lists them."""
    return {
        override.key_or_group: list(override.sweep_string_iterator())
        if override.is_choice_sweep() and hasattr(override.value(), "list")
        else []
        for override in overrides
        if override.is_sweep_override()
    }


def _with_names_quoted(argument: str) -> str:
    key, _, value = argument.partition("=")
    name = key.lstrip("+")
    if re.search(r"""['"({\\]""", value):
        return argument
    if not _TEXT_KEY.fullmatch(name):
        return f"{key}='{value}'" if key.startswith("+") and _DATE_OR_SERIAL.fullmatch(value) else argument
    # A user's own key may really take a number, so there only a spelling that the number would lose is kept as text.
    is_users = key.startswith("+") or ".PLUGINS." in name

    def quoted(token: re.Match[str]) -> str:
        is_plain = re.fullmatch(r"true|false|-?(0|[1-9]\d*)(\.\d*[1-9])?", token[0], re.I)
        return token[0] if is_users and is_plain else f"'{token[0]}'"

    return f"{key}={_NUMBER_OR_TRUTH.sub(quoted, value)}" if value else argument

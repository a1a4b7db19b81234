"""The rule by which the report and the viewer search episodes.

The viewer runs it here. The report's page has no server, so its `search.js` applies the same rule to texts from here.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from satnav_gym.episodes import VLNEpisode
from satnav_gym.evaluation.analysis.runs import EvaluatedEpisode, Key

# Chinese and Japanese have no spaces, so each of their characters is a word. A hyphen between letters joins them.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_RUN_OF_LETTERS = rf"[^\W_{_UNSPACED}]+"
_WORD = re.compile(rf"{_RUN_OF_LETTERS}(?:-(?<!\d-)(?!\d){_RUN_OF_LETTERS})*|[{_UNSPACED}]")
_TERM = re.compile(r'["“”]([^"“”]*)["“”]?|([^\s"“”]+)')
_KEY_SEPARATOR = re.compile(r"\s*(?:::|·)\s*")


def searchable(*fields: str | None) -> str:
    """Text in the form that is searched: upper-case words between spaces, with a bar between fields.

    >>> searchable("Amsterdam-1", "Go counter-clockwise, über die Straße.")
    ' AMSTERDAM 1 | GO COUNTER-CLOCKWISE ÜBER DIE STRASSE '
    """
    words = (_WORD.findall(unicodedata.normalize("NFKC", field).upper()) for field in fields if field)
    return f" {' | '.join(map(' '.join, words))} "


def episode_text(key: Key, trajectory_type: str | None, episode: VLNEpisode | None) -> str:
    """What a search reads of an episode, whichever run it is in."""
    details = (episode.trajectory_subtype, episode.instruction.instruction_text) if episode else ()
    return searchable(str(key), trajectory_type, *details)


def outcome_text(evaluated: EvaluatedEpisode) -> str:
    """What a search reads of an episode's result in one run."""
    return searchable(evaluated.ending.label, evaluated.error_code, evaluated.error)


def search(query: str, keys: Sequence[Key], texts: Iterable[Sequence[bytes]]) -> list[int]:
    """The positions of the episodes that a query finds.

    An episode's key or title finds that episode alone. Any other query finds the episodes that have each of its words
    and quoted phrases, and first those whose id is one of the words.

    Args:
        query: What the user typed.
        keys: Each episode's key.
        texts: Each episode's two texts, from `episode_text` and `outcome_text`, in UTF-8.
    """
    parts = _KEY_SEPARATOR.split(query.strip().strip("\"'“”").upper())
    if len(parts) in (2, 3):
        same_id = (index for index, key in enumerate(keys) if key.episode_id.upper() == parts[-1])
        if named := [index for index in same_id if [part.upper() for part in keys[index][-len(parts) :]] == parts]:
            return named
    found = list(enumerate(texts))
    for phrase in {searchable(quoted or bare).encode() for quoted, bare in _TERM.findall(query)} - {b"  "}:
        found = [each for each in found if phrase in each[1][0] or phrase in each[1][1]]
    words = set(query.split())
    return sorted((index for index, _ in found), key=lambda index: keys[index].episode_id not in words)

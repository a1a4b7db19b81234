"""The lists of episodes that the viewer offers: one for each run, and the dataset's own."""

import copy
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from satnav_gym.config import Config
from satnav_gym.config.schema import type_name
from satnav_gym.episodes import SatNavDataset, VLNEpisode
from satnav_gym.errors import EpisodeError
from satnav_gym.evaluation.analysis import Ending, EvaluatedEpisode, EvaluatedRun
from satnav_gym.evaluation.analysis.runs import Key
from satnav_gym.evaluation.analysis.search import episode_text, outcome_text, search

PAGE_SIZE = 50
_PREVIEW_CHARACTERS, _SHORT_NAME_CHARACTERS, _KEPT_CHARACTERS = 140, 28, 6


class Entry(NamedTuple):
    episode: VLNEpisode
    evaluated: EvaluatedEpisode | None

    @property
    def key(self) -> Key:
        return self.evaluated.key if self.evaluated else _key_of(self.episode)


class EpisodeList:
    """A dataset's episodes or, given a run, those of them that it has. `texts` is from `search_texts`."""

    def __init__(
        self, config: Config, dataset: SatNavDataset, texts: dict[str, bytes], run: EvaluatedRun | None = None
    ) -> None:
        self.config, self.run = config, run
        self.scenes_dir: Path | None = dataset.scenes_dir
        self.name = run.name if run else f"All of {dataset.split}"
        evaluated = {each.key[1:]: each for each in run.episodes if each.episode} if run else {}
        entries = (Entry(episode, evaluated.get((episode.scene_id, episode.episode_id))) for episode in dataset)
        self._by_key = {entry.episode.episode_key: entry for entry in entries if entry.evaluated or not run}
        self._entries = list(self._by_key.values())
        self._keys = [entry.key for entry in self._entries]
        self._texts = [
            (texts[key], outcome_text(entry.evaluated).encode() if entry.evaluated else b"")
            for key, entry in self._by_key.items()
        ]
        self._matches = lru_cache(maxsize=1)(self._find)  # so that turning a page does not search again

    def __getitem__(self, key: str) -> Entry:
        if key not in self._by_key:
            raise EpisodeError(f"there is no episode {key} in this list")
        return self._by_key[key]

    def describe(self) -> dict[str, Any]:
        counts = Counter(entry.evaluated.ending for entry in self._entries if entry.evaluated)
        return {
            "name": self.name,
            "is_run": self.run is not None,
            "warnings": self.run.warnings if self.run else [],
            "endings": [
                {"name": each.name, "label": each.label, "count": counts[each]} for each in Ending if counts[each]
            ],
        }

    def search(self, query: str, ending: str, page: int | None, episode: str) -> dict[str, Any]:
        """One page of the matches, and where the open `episode` is among them.

        With no `page`, it is the page that holds that episode. A page past the end gives the last.
        """
        matches, current = self._matches(query.strip(), ending), self._by_key.get(episode)
        position = next((index for index, entry in enumerate(matches) if entry is current), None) if current else None
        page = min((position or 0) // PAGE_SIZE if page is None else page, max(len(matches) - 1, 0) // PAGE_SIZE)
        following = 0 if position is None else (position + 1) % len(matches)
        return {
            "total": len(matches),
            "page": page,
            "rows": list(map(_row, matches[page * PAGE_SIZE :][:PAGE_SIZE])),
            "has_episode": current is not None,
            "is_episode_found": position is not None,
            "next": matches[following].episode.episode_key if matches else None,
        }

    def _find(self, query: str, ending: str) -> list[Entry]:
        found = (self._entries[index] for index in search(query, self._keys, self._texts))
        return [entry for entry in found if not ending or (entry.evaluated and entry.evaluated.ending.name == ending)]


def search_texts(dataset: SatNavDataset) -> dict[str, bytes]:
    """What a search reads, by key. They are bytes, since one curly quote doubles the size of a string."""
    # Copies are parsed, so that the dataset's own episodes stay small.
    return {
        each.episode_key: episode_text(_key_of(each), type_name(each.trajectory_type), each).encode()
        for each in map(copy.copy, dataset)
    }


def short_names(names: Sequence[str]) -> list[str]:
    """Long names without what they share, so that a narrow menu shows where they differ.

    >>> short_names(["policy.path=smolvlm_lora_rank_16_step_100 base_seed=1",
    ...              "policy.path=smolvlm_lora_rank_16_step_200 base_seed=2"])
    ['…step_100 · 1', '…step_200 · 2']
    """
    values = [[re.sub(r"^[^=]*=", "", word) for word in name.split()] for name in names]
    if len(names) < 2 or max(map(len, names)) <= _SHORT_NAME_CHARACTERS or len(set(map(len, values))) > 1:
        return list(names)
    columns = []
    for column in zip(*values, strict=True):
        shared = column[0][: sum(1 for _ in takewhile(lambda each: len(set(each)) == 1, zip(*column, strict=False)))]
        cut = max(shared.rfind(mark, 0, max(len(shared) - _KEPT_CHARACTERS + 2, 0)) for mark in "._-") + 1
        if len(set(column)) > 1:
            columns.append([f"…{value[cut:]}" if cut > _KEPT_CHARACTERS else value for value in column])
    return [" · ".join(row) for row in zip(*columns, strict=True)] or list(names)


def _key_of(episode: VLNEpisode) -> Key:
    return Key(str(episode.split), episode.scene_id, episode.episode_id)


def _row(entry: Entry) -> dict[str, Any]:
    episode, evaluated = entry
    return {
        "key": episode.episode_key,
        "title": entry.key.title,
        "type": type_name(episode.trajectory_type) if episode.trajectory_type else "",
        "preview": episode.instruction.instruction_text[:_PREVIEW_CHARACTERS],
        "ending": evaluated and {"name": evaluated.ending.name, "label": evaluated.ending.label},
    }

"""The lists of episodes that the viewer offers: one for each run, and the dataset's own."""

import copy
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from satnav_gym.config import Config
from satnav_gym.config.schema import type_name
from satnav_gym.episodes import SatNavDataset, VLNEpisode
from satnav_gym.errors import EpisodeError
from satnav_gym.viz.endings import Ending
from satnav_gym.viz.runs import EvaluatedRun, Flown

PAGE_SIZE = 50
_PREVIEW_CHARACTERS = 140


class Entry(NamedTuple):
    episode: VLNEpisode
    flown: Flown | None


class Shelf:
    def __init__(
        self, config: Config, dataset: SatNavDataset, texts: dict[str, bytes], run: EvaluatedRun | None = None
    ) -> None:
        self.config, self.run, self._texts = config, run, texts
        self.scenes_dir: Path | None = dataset.scenes_dir
        self.name = f"Run: {run.name}" if run else f"All of {dataset.split}"
        flown = {each.key[1:]: each for each in run.flown if each.episode} if run else {}
        entries = (Entry(episode, flown.get((episode.scene_id, episode.episode_id))) for episode in dataset)
        self._entries = {entry.episode.episode_key: entry for entry in entries if entry.flown or not run}
        self._matches = lru_cache(maxsize=1)(self._find)  # so that turning a page does not search again

    def __getitem__(self, key: str) -> Entry:
        if key not in self._entries:
            raise EpisodeError(f"there is no episode {key} in this list")
        return self._entries[key]

    def describe(self) -> dict[str, Any]:
        counts = Counter(entry.flown.ending for entry in self._entries.values() if entry.flown)
        return {
            "name": self.name,
            "is_run": self.run is not None,
            "cautions": self.run.cautions if self.run else [],
            "endings": [
                {"name": each.name, "label": each.label, "count": counts[each]} for each in Ending if counts[each]
            ],
        }

    def search(self, query: str, ending: str, page: int) -> dict[str, Any]:
        matches, first = self._matches(query.strip(), ending), page * PAGE_SIZE
        return {"total": len(matches), "first": first, "rows": list(map(_row, matches[first : first + PAGE_SIZE]))}

    def _find(self, query: str, ending: str) -> list[Entry]:
        """The entries that hold every word, and first those whose id or key is one of the words."""
        entries, words = self._entries, query.split()
        keys = [key for key, (_, flown) in entries.items() if not ending or (flown and flown.ending.name == ending)]
        for word in {_searchable(word) for word in words}:
            keys = [key for key in keys if word in self._texts[key]]
        keys.sort(key=lambda key: key != query and entries[key].episode.episode_id not in words)
        return [entries[key] for key in keys]


def index(dataset: SatNavDataset) -> dict[str, bytes]:
    """What a search reads, by key. Copies are parsed, so that the dataset's own episodes stay small."""
    return {
        each.episode_key: _searchable(
            f"{each.episode_key} {each.trajectory_type or ''} {each.trajectory_subtype or ''} "
            f"{each.instruction.instruction_text}"
        )
        for each in map(copy.copy, dataset)
    }


def _searchable(text: str) -> bytes:
    """As bytes, since one curly quote doubles the size of a string."""
    return text.casefold().encode(errors="replace")


def _row(entry: Entry) -> dict[str, Any]:
    episode, flown = entry
    return {
        "key": episode.episode_key,
        "title": f"{episode.scene_id} · {episode.episode_id}",
        "type": type_name(episode.trajectory_type) if episode.trajectory_type else "",
        "preview": episode.instruction.instruction_text[:_PREVIEW_CHARACTERS],
        "ending": flown and {"name": flown.ending.name, "label": flown.ending.label},
    }

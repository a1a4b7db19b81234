"""The viewer's data, and the flight that each of its tabs has open."""

import secrets
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import cache
from typing import Annotated, Any, Literal

import msgspec

from satnav_gym.config import Config
from satnav_gym.episodes import SatNavDataset
from satnav_gym.episodes.dataset import require_episodes, scenes_dir_of
from satnav_gym.episodes.scene_files import SceneFolder
from satnav_gym.errors import EpisodeError, LifecycleError, MissingFileError
from satnav_gym.evaluation.analysis import EvaluatedRun
from satnav_gym.evaluation.analysis.replay import runner_for
from satnav_gym.evaluation.analysis.scenes import changed_scenes
from satnav_gym.sim.factory import make_backend, make_satsim
from satnav_gym.task.runner import EpisodeRunner
from satnav_gym.viz.viewer.episode_lists import EpisodeList, search_texts, short_names
from satnav_gym.viz.viewer.flights import Flight, ManualFlight, Playback
from satnav_gym.viz.viewer.free_flight import FreeFlight
from satnav_gym.viz.viewer.run_playback import RunPlayback

MAX_FLIGHTS = 64  # a tab closes its flight, unless the browser or the connection dies first


class OpenRequest(msgspec.Struct, forbid_unknown_fields=True):
    """The flight that a page asks for. `actions` are those that the user has flown already."""

    mode: Literal["fly", "expert", "run", "free"]
    source: Annotated[int, msgspec.Meta(ge=0)] = 0
    episode: str = ""
    scene: str = ""
    actions: list[str] = []


class Sessions:
    """All that the viewer's server holds. Close it after use."""

    def __init__(self, config: Config, runs: Sequence[EvaluatedRun] = ()) -> None:
        self._config, self._scenes_dir = config, scenes_dir_of(config.dataset)
        self._lists = _episode_lists(config, runs)
        self._has_changed = cache(lambda run, scene_id: any(changed_scenes(run, [scene_id])))
        self.flights: OrderedDict[str, Flight] = OrderedDict()  # least recently used first
        # The pool of imagery lives while any backend does, so this one keeps it warm from one flight to the next.
        self._idle_backend = make_backend(config, self._scenes_dir)
        self._scenes = SceneFolder(self._scenes_dir, config.dataset.scenes).names()
        if config.simulator.type == "satsim" and not self._scenes:
            self._idle_backend.close()
            raise MissingFileError(f"DATASET.SCENES_DIR, {self._scenes_dir}, holds no scenes")

    def describe(self) -> dict[str, Any]:
        names = short_names([each.name for each in self._lists if each.run])
        names += [each.name for each in self._lists[len(names) :]]
        lists = [each.describe() | {"short_name": name} for each, name in zip(self._lists, names, strict=True)]
        return {"sources": lists, "scenes": self._scenes}

    def episode_list(self, number: int) -> EpisodeList:
        if number >= len(self._lists):
            raise EpisodeError(f"there is no list of episodes number {number}")
        return self._lists[number]

    def open(self, request: OpenRequest) -> dict[str, Any]:
        """Start a flight, and describe it. Its `id` names it in later requests."""
        with ExitStack() as on_failure:
            flight = self._build(request, on_failure)
            description = flight.describe()
            on_failure.pop_all()
        self.flights[name := secrets.token_hex(8)] = flight
        if len(self.flights) > MAX_FLIGHTS:
            self.release(next(iter(self.flights)))
        return description | {"id": name}

    def flight(self, name: str) -> Flight:
        if name not in self.flights:
            raise LifecycleError("this flight was closed to make room for newer ones; reload the page to carry on")
        self.flights.move_to_end(name)
        return self.flights[name]

    def release(self, name: str) -> None:
        if flight := self.flights.pop(name, None):
            flight.backend.close()

    def close(self) -> None:
        for name in list(self.flights):
            self.release(name)
        self._idle_backend.close()

    def _build(self, request: OpenRequest, on_failure: ExitStack) -> Flight:
        if request.mode == "free":
            satsim = on_failure.enter_context(closing(make_satsim(self._config, self._scenes_dir)))
            return FreeFlight(self._config, satsim, request.scene)
        episodes = self.episode_list(request.source)
        run, (episode, evaluated) = episodes.run, episodes[request.episode]
        if request.mode == "run":
            if not (run and evaluated):
                raise EpisodeError("this list of episodes is not a run's, so it has nothing to replay")
            runner = on_failure.enter_context(closing(runner_for(run)))
            return RunPlayback(runner, run, evaluated, self._has_changed(run, episode.scene_id))
        runner = on_failure.enter_context(closing(EpisodeRunner(episodes.config, episodes.scenes_dir, True)))
        seed = run.start_seed(evaluated) if run and evaluated else None
        if request.mode == "fly":
            return ManualFlight(runner, episode, runner.replay(episode, request.actions, seed))
        return Playback.of_expert(runner, episode, seed)


def _episode_lists(config: Config, runs: Sequence[EvaluatedRun]) -> list[EpisodeList]:
    """The runs' lists, and then the datasets' own."""
    replayable = {run: run.dataset for run in runs if run.dataset and any(each.episode for each in run.episodes)}
    if runs and not replayable:
        raise EpisodeError(f"nothing in the run {runs[0].name} can be replayed. {' '.join(runs[0].warnings)}")
    datasets = list(dict.fromkeys(replayable.values()))
    if not runs and (config.dataset.data_path or not config.dataset.scenes_dir):
        require_episodes(dataset := SatNavDataset(config.dataset))
        datasets.append(dataset)
    texts = {dataset: search_texts(dataset) for dataset in datasets}  # now, so that no search has to wait
    return [
        *(EpisodeList(run.config, dataset, texts[dataset], run) for run, dataset in replayable.items()),
        *(EpisodeList(config, dataset, texts[dataset]) for dataset in datasets),
    ]

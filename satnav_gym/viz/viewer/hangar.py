"""The viewer's data, and the flights that its tabs have open."""

import secrets
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Annotated, Any, Literal

import msgspec

from satnav_gym.config import Config
from satnav_gym.episodes import SatNavDataset
from satnav_gym.episodes.dataset import require_episodes, scenes_dir_of
from satnav_gym.episodes.scene_files import SceneFolder
from satnav_gym.errors import EpisodeError, LifecycleError, MissingFileError
from satnav_gym.sim.factory import make_backend, make_satsim
from satnav_gym.viz.pilot import Pilot
from satnav_gym.viz.replay import pilot_for
from satnav_gym.viz.runs import EvaluatedRun
from satnav_gym.viz.viewer.flights import Flight, FreeFlight, ManualFlight, Playback, RunPlayback
from satnav_gym.viz.viewer.shelves import Shelf, index

MAX_FLIGHTS = 64  # a tab closes its flight, unless the browser or the connection dies first


class Order(msgspec.Struct, forbid_unknown_fields=True):
    """The flight that a page asks for."""

    mode: Literal["fly", "expert", "run", "free"]
    shelf: Annotated[int, msgspec.Meta(ge=0)] = 0
    episode: str = ""
    scene: str = ""


class Hangar:
    def __init__(self, config: Config, runs: Sequence[EvaluatedRun] = ()) -> None:
        self._config, self._scenes_dir = config, scenes_dir_of(config.dataset)
        self._shelves = _shelves(config, runs)
        self.flights: OrderedDict[str, Flight] = OrderedDict()  # least recently used first
        # The pool of imagery lives while any backend does, so it stays warm from one flight to the next.
        self._keeper = make_backend(config, self._scenes_dir)
        self._scenes = SceneFolder(self._scenes_dir, config.dataset.scenes).names()
        if config.simulator.type == "satsim" and not self._scenes:
            self._keeper.close()
            raise MissingFileError(f"DATASET.SCENES_DIR, {self._scenes_dir}, holds no scenes")

    def describe(self) -> dict[str, Any]:
        return {"shelves": [shelf.describe() for shelf in self._shelves], "scenes": self._scenes}

    def shelf(self, number: int) -> Shelf:
        if number >= len(self._shelves):
            raise EpisodeError(f"there is no list of episodes number {number}")
        return self._shelves[number]

    def open(self, order: Order) -> dict[str, Any]:
        with ExitStack() as on_failure:
            flight = self._build(order, on_failure)
            description = flight.describe()
            on_failure.pop_all()
        self.flights[name := secrets.token_hex(8)] = flight
        if len(self.flights) > MAX_FLIGHTS:
            self.release(next(iter(self.flights)))
        return description | {"id": name}

    def flight(self, name: str) -> Flight:
        if name not in self.flights:
            raise LifecycleError("this flight was closed to make room for newer ones; press R to start it again")
        self.flights.move_to_end(name)
        return self.flights[name]

    def release(self, name: str) -> None:
        if flight := self.flights.pop(name, None):
            flight.backend.close()

    def close(self) -> None:
        for name in list(self.flights):
            self.release(name)
        self._keeper.close()

    def _build(self, order: Order, on_failure: ExitStack) -> Flight:
        if order.mode == "free":
            satsim = on_failure.enter_context(closing(make_satsim(self._config, self._scenes_dir)))
            return FreeFlight(self._config, satsim, order.scene)
        shelf = self.shelf(order.shelf)
        episode, flown = shelf[order.episode]
        if order.mode == "run":
            if not (shelf.run and flown):
                raise EpisodeError("this list of episodes is not a run's, so it has nothing to replay")
            return RunPlayback(on_failure.enter_context(closing(pilot_for(shelf.run))), shelf.run, flown)
        pilot = on_failure.enter_context(closing(Pilot(shelf.config, shelf.scenes_dir)))
        return ManualFlight(pilot, episode) if order.mode == "fly" else Playback.of_expert(pilot, episode)


def _shelves(config: Config, runs: Sequence[EvaluatedRun]) -> list[Shelf]:
    replayable = {run: run.dataset for run in runs if run.dataset and any(each.episode for each in run.flown)}
    if runs and not replayable:
        raise EpisodeError(f"nothing in the run {runs[0].name} can be replayed. {' '.join(runs[0].cautions)}")
    datasets = list(dict.fromkeys(replayable.values()))
    if not runs and (config.dataset.data_path or not config.dataset.scenes_dir):
        require_episodes(dataset := SatNavDataset(config.dataset))
        datasets.append(dataset)
    texts = {dataset: index(dataset) for dataset in datasets}  # now, so that no search has to wait
    return [
        *(Shelf(run.config, dataset, texts[dataset], run) for run, dataset in replayable.items()),
        *(Shelf(config, dataset, texts[dataset]) for dataset in datasets),
    ]

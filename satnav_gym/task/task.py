"""`VLNTask`: a batch of agents, each in its own episode."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from satnav_gym.actions import ACTION_NAMES, IDLE, action_id
from satnav_gym.config.schema import Config, radius_for
from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import ActionError, EpisodeError, LifecycleError, NotNavigableError
from satnav_gym.sim.agent_view import AgentView
from satnav_gym.sim.backend import Backend
from satnav_gym.sim.external import ExternalBackend
from satnav_gym.sim.satsim import SatSim
from satnav_gym.sim.simulator import AgentState, Simulator
from satnav_gym.task import ndtw, stepping
from satnav_gym.task.batch_state import BatchState, read_only
from satnav_gym.task.episode_setup import EpisodeSetup
from satnav_gym.task.observations import ObservationBuilder
from satnav_gym.task.plugin import Plugin
from satnav_gym.task.plugin_set import PluginSet, SavedPlugin
from satnav_gym.task.rules import rules_of
from satnav_gym.task.state import EPISODE_STATE, INFO_FLAGS, SCALAR_MEASURES, StepStatus
from satnav_gym.task.top_down_map import TopDownMap

MAX_ROUTE_SAMPLES = 100_000  # 1,000 km at the benchmark's step


class TaskState(NamedTuple):
    """Everything that steps have changed for one agent."""

    pose: np.ndarray
    state: np.ndarray
    anchors: np.ndarray
    samples: np.ndarray
    trail: tuple[tuple[float, ...], ...]
    plugins: dict[str, SavedPlugin]


class VLNTask:
    """The benchmark's rules for N agents. Every env and command runs its episodes through this class.

    Attributes:
        state: A read-only view of every agent's state.
        sensors: Puts observations together.
        measure_names: The enabled scalar measures: the built-in ones, and then the plug-ins.
        info_columns: Each measure and flag of a Gymnasium `info`, as a read-only (N,) array.
        step_errors: The errors of the last step, by agent.
    """

    def __init__(self, config: Config, backend: Backend, plugins: dict[str, Plugin] | None = None) -> None:
        self.config, self.backend = config, backend
        self.num_agents = count = len(backend.poses)
        self.agents = np.arange(count)
        self.setups: list[EpisodeSetup | None] = [None] * count
        self.step_errors: dict[int, Exception] = {}
        self._states = states = np.zeros(count, EPISODE_STATE)
        self._plugins = PluginSet(plugins, count) if plugins else None

        enabled = [name.lower() for name in config.task.measurements if name.lower() in SCALAR_MEASURES]
        self._has_ndtw = "ndtw" in enabled or "sdtw" in enabled
        computed = [name for name in SCALAR_MEASURES if self._has_ndtw or name not in ("ndtw", "sdtw")]
        added = {name: read_only(values) for name, values in self._plugins.values.items()} if self._plugins else {}
        measures = {name: read_only(states[name]) for name in computed} | added
        self.state = BatchState(config, backend, states, self.setups, measures)
        self.measure_names = [*enabled, *added]
        self._measures = {name: measures[name] for name in self.measure_names}
        self.info_columns = self._measures | {name: read_only(states[name]) for name in INFO_FLAGS}
        # Reading several fields of one record at once is several times quicker than reading each column.
        self._info_keys = [*enabled, *INFO_FLAGS]
        self._infos, self._statuses = states[[*self._info_keys, "reward"]], states[list(StepStatus._fields)]

        self._views = [AgentView(backend, agent) for agent in range(count)]
        self._steps_one_by_one = count > 1 and isinstance(backend, ExternalBackend)
        self._staged_frames = np.empty(0, np.uint8)
        self._maps: dict[int, TopDownMap] = {}
        self._rules = rules_of(config)
        self._anchors = np.zeros((count, 3, 3))
        self._routes = np.zeros((count, 0, 3))
        self._samples = np.zeros((count, 0, 4))
        if self._plugins:
            self._plugins.setup(self.state)
        self.sensors = ObservationBuilder(backend, states["agent_pose"], self._plugins)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "this env holds open scenes, so it cannot be copied or pickled. Make another from the same config, or use "
            "SatNav-v0, which can be copied and has get_state() and set_state()"
        )

    def reset(self, agent: int, setup: EpisodeSetup) -> None:
        """Begin an episode for one agent, or raise `NotNavigableError`."""
        episode, backend = setup.episode, self.backend
        try:
            backend.place(agent, episode.scene_id, setup.pose)
        except NotNavigableError as error:
            raise NotNavigableError(f"episode {episode.episode_key} cannot start: {error}") from None
        self.setups[agent], pose = setup, backend.poses[agent]
        self._views[agent].note_placed(episode.scene_id)
        if isinstance(backend, SatSim):
            backend.expect_route(agent, setup.route)
        self._routes = _with_room(self._routes, len(setup.route) + 1)
        route, anchors = self._routes[agent], self._anchors[agent]
        agents, starts, ends, length_m = stepping.prepare(
            self._states, agent, pose, setup.route, setup.goal, setup.origin, anchors, route
        )
        distances_m = backend.distances(agents, starts, ends)
        radius_m = radius_for(self.config.task.success_distance, episode.trajectory_type)
        arrival_m = radius_for(self.config.task.expert.arrival_radius, episode.trajectory_type)
        terms = (setup.episode_index, radius_m, arrival_m, setup.farthest_m, self._count_samples(setup, length_m))
        stepping.begin(self._states, agent, terms, pose, distances_m, route, self._samples[agent], self._rules)
        if "TOP_DOWN_MAP" in self.config.task.measurements:
            self._maps[agent] = TopDownMap(self.config, setup, radius_m, partial(backend.overview, agent))
        self.sensors.set_instruction(agent, episode.instruction.instruction_text)
        if self._plugins:
            try:
                self._plugins.reset(agent)
            except Exception:
                self._states["is_active"][agent] = False
                raise

    @property
    def is_reading_from_disk(self) -> bool:
        """Whether frames have lately waited for a disk. `read_ahead` does nothing otherwise."""
        return isinstance(self.backend, SatSim) and self.backend.is_reading_from_disk

    def read_ahead(self, episode: VLNEpisode) -> None:
        """Start reading from disk the imagery of an episode that will run soon. It changes no result."""
        if isinstance(self.backend, SatSim) and self.backend.is_reading_from_disk:
            with suppress(EpisodeError):  # which the episode raises again when it starts
                setup = EpisodeSetup.of(episode)
                self.backend.read_ahead(episode.scene_id, setup.pose, setup.route)

    def step(self, actions: np.ndarray) -> None:
        """Take one action for each agent.

        If the simulator raises an error for one agent, or a plug-in returns a bad value for it, the others still take
        their step. That agent's episode ends, `step_errors` holds its error, and the first such error is raised. An
        error that a plug-in raises belongs to every agent that stepped, since one call serves them all.

        Args:
            actions: int64 (N,). An agent whose action is `IDLE` does nothing.

        Raises:
            ActionError: An action is not allowed. No agent moves.
            LifecycleError: An agent has no running episode. No agent moves.
        """
        if self.step_errors:
            self.step_errors = {}
        if (agent := stepping.first_refused(actions, self._states, self._rules)) >= 0:
            self._refuse(agent, int(actions[agent]))
        if self._steps_one_by_one:
            self._step_one_by_one(actions)
        else:
            backend = self.backend
            poses_before = backend.poses.copy() if self.num_agents > 1 else None
            try:
                backend.move(actions)
                distances_m = backend.distances(self.agents, backend.poses, self._anchors)
            except Exception as error:
                if poses_before is None:
                    self._fail(0, error)
                    raise
                self._step_one_by_one(actions, poses_before)
            else:
                self._advance(actions, distances_m)
        if self._plugins:
            self._step_plugins(self._plugins, actions != IDLE)
        if self.step_errors:
            raise next(iter(self.step_errors.values()))

    def render(self, agents: np.ndarray | None = None, out: np.ndarray | None = None) -> np.ndarray:
        """The cameras' pictures, uint8 (N, H, W, 3). Only the rows of `agents` are drawn."""
        frames = np.empty((self.num_agents, *self.backend.frame_shape), np.uint8) if out is None else out
        self.backend.render(self.agents if agents is None else agents, frames)
        return frames

    def observations(self, agents: Iterable[int] | None = None) -> list[dict[str, Any]]:
        """The observation of each of these agents (by default, all), in the original SatNav's form.

        Only their frames are rendered, and each frame is an array of its own.
        """
        if agents is None and self.num_agents == 1:
            self.setup(0)
            return [self.sensors.one(0, self.render()[0])]
        chosen = self.agents if agents is None else np.fromiter(agents, np.int64)
        for agent in chosen.tolist():
            self.setup(agent)
        if self.num_agents == 1:  # the one frame needs no copy
            return self.sensors.each(chosen.tolist(), [self.render()[0] for _ in chosen])
        # A backend draws into a whole batch. That memory is reserved once, and only the rows in use are touched.
        if self._staged_frames.shape[1:] != self.backend.frame_shape:
            self._staged_frames = np.empty((self.num_agents, *self.backend.frame_shape), np.uint8)
        staged = self.render(chosen, self._staged_frames)
        return self.sensors.each(chosen.tolist(), [staged[agent].copy() for agent in chosen])

    def reward_and_info(self, agent: int) -> tuple[float, dict[str, Any]]:
        """An agent's last reward, and its row of `info_columns`."""
        values = self._infos.item(agent)
        info = dict(zip(self._info_keys, values))  # noqa: B905  # the last value is the reward
        if self._plugins:
            info |= {name: column.item(agent) for name, column in self._plugins.values.items()}
        return values[-1], info

    def status(self, agent: int) -> StepStatus:
        """How an agent's episode stands. Before its first episode every field is zero."""
        return StepStatus._make(self._statuses.item(agent))

    def expert_action(self, agent: int) -> int:
        """What the expert would do now. Asking changes nothing."""
        self.setup(agent)
        return self.state.expert_action.item(agent)

    def agent_state(self, agent: int) -> AgentState:
        """A copy of an agent's position and heading."""
        self.setup(agent)
        return AgentState(self.backend.poses[agent, :3], self.backend.poses[agent, 3])

    def success_radius_m(self, agent: int) -> float:
        """How near to its goal an agent must stop in its current episode, in metres."""
        self.setup(agent)
        return self.state.success_radius_m.item(agent)

    def simulator(self, agent: int) -> Simulator:
        """An agent's external simulator, or a one-agent view of the batched backend."""
        return self.backend.simulators[agent] if isinstance(self.backend, ExternalBackend) else self._views[agent]

    def setup(self, agent: int) -> EpisodeSetup:
        """What an agent's current episode began from. Raises `LifecycleError` before its first reset."""
        if (setup := self.setups[agent]) is None:
            raise LifecycleError("no episode has begun; call reset() first")
        return setup

    def metrics(self, agent: int) -> dict[str, Any]:
        """The enabled measures of one agent."""
        metrics = {name: column.item(agent) for name, column in self._measures.items()}
        if agent in self._maps:
            metrics["top_down_map"] = self._maps[agent].measure()
        return metrics

    def must_leave(self, agent: int) -> bool:
        """Whether an agent started at its goal, and has not yet gone far enough away for a return to count."""
        return self._states["must_leave"].item(agent)

    def expert_would_succeed(self, agent: int) -> bool:
        """Whether the expert can finish from here, found without moving the agent or rendering."""
        one = slice(agent, agent + 1)
        arrays = (self.backend.poses, self._states, self._anchors, self._routes, self._samples)
        poses, states, anchors, routes, samples = (array[one].copy() for array in arrays)
        succeeded, path = stepping.simulate_expert(poses, states, anchors, routes, samples, self._rules)
        return succeeded and self.backend.are_navigable(agent, path)

    def get_state(self, agent: int) -> TaskState:
        """A copy of all that steps have changed for one agent."""
        samples: np.ndarray = self._samples[agent, : self._states["route_samples"][agent]]
        trail = tuple(self._maps[agent].trail) if agent in self._maps else ()
        arrays = (self.backend.poses[agent], self._states[agent : agent + 1], self._anchors[agent], samples)
        pose, state, anchors, samples = (array.copy() for array in arrays)
        return TaskState(pose, state, anchors, samples, trail, self._plugins.get_state(agent) if self._plugins else {})

    def restore(self, agent: int, setup: EpisodeSetup, task_state: TaskState) -> None:
        """Return an agent to a saved state, which may come from any agent with the same setup and settings."""
        self.reset(agent, setup)
        self.backend.place(agent, setup.episode.scene_id, task_state.pose)
        self._states[agent], self._anchors[agent] = task_state.state[0], task_state.anchors
        self._states["episode_index"][agent] = setup.episode_index
        self._samples[agent, : len(task_state.samples)] = task_state.samples
        if agent in self._maps:
            self._maps[agent].trail[:] = task_state.trail
        if self._plugins:
            self._plugins.set_state(agent, task_state.plugins)

    def close(self) -> None:
        """End every agent's episode, and release the simulator."""
        self._states["is_active"] = False
        self.backend.close()

    def _advance(self, actions: np.ndarray, distances_m: np.ndarray) -> None:
        poses = self.backend.poses
        arrays = (self._states, self._anchors, self._routes, self._samples, self._rules)
        stepping.advance(actions, poses, self.backend.blocked, distances_m, *arrays)
        for agent, top_down_map in self._maps.items():
            if actions[agent] != IDLE:
                top_down_map.trail.append(tuple(poses[agent].tolist()))

    def _step_one_by_one(self, actions: np.ndarray, poses_before: np.ndarray | None = None) -> None:
        """Step each agent alone, so that an error belongs to one. `poses_before` undoes a batched move that failed."""
        backend, distances_m = self.backend, np.zeros((self.num_agents, 3))
        for agent in np.flatnonzero(actions != IDLE).tolist():
            one, alone = slice(agent, agent + 1), np.where(self.agents == agent, actions, IDLE)
            try:
                if poses_before is not None:
                    backend.place(agent, self.setup(agent).episode.scene_id, poses_before[agent])
                backend.move(alone)
                distances_m[one] = backend.distances(self.agents[one], backend.poses[one], self._anchors[one])
                self._advance(alone, distances_m)
            except Exception as error:
                self._fail(agent, error)

    def _step_plugins(self, plugins: PluginSet, active: np.ndarray) -> None:
        active[list(self.step_errors)] = False
        try:
            errors: Mapping[int, Exception] = plugins.step(active, self._states["reward"]) if active.any() else {}
        except Exception as raised:
            errors = dict.fromkeys(np.flatnonzero(active).tolist(), raised)
        for agent, error in errors.items():
            self._fail(agent, error)

    def _fail(self, agent: int, error: Exception) -> None:
        self.step_errors[agent], self._states["is_active"][agent] = error, False

    def _count_samples(self, setup: EpisodeSetup, length_m: float) -> int:
        """How many points nDTW compares a flight with. Makes room for them."""
        count = ndtw.count_samples(length_m, self.config.simulator.forward_step_size) if self._has_ndtw else 0
        if count > MAX_ROUTE_SAMPLES:
            raise EpisodeError(
                f"episode {setup.episode.episode_key}: its route is {length_m:,.0f} m long, "
                f"and nDTW is limited to {MAX_ROUTE_SAMPLES:,} forward steps"
            )
        self._samples = _with_room(self._samples, count)
        return count

    def _refuse(self, agent: int, action: int) -> NoReturn:
        who = f"env {agent}: " if self.num_agents > 1 else ""
        if not self._states["is_active"][agent]:
            why = "the episode is over" if self.setups[agent] else "no episode has begun"
            raise LifecycleError(f"{who}{why}; call reset() before step()")
        allowed = ", ".join(self.config.task.possible_actions)
        raise ActionError(f"{who}{ACTION_NAMES[action_id(action)]} is not in TASK.POSSIBLE_ACTIONS ({allowed})")


def _with_room(table: np.ndarray, rows: int) -> np.ndarray:
    """A table of (agents, rows, columns) with at least this many rows for each agent."""
    if rows <= table.shape[1]:
        return table
    grown = np.zeros((len(table), 2 * rows, table.shape[2]))
    grown[:, : table.shape[1]] = table
    return grown

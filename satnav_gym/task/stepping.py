"""The order in which the rules apply, at the start of an episode and after each action."""

import numpy as np

from satnav_gym._runtime.compiling import Record, compiled, compiled_no_alloc
from satnav_gym.actions import IDLE, MOVE_FORWARD, STOP
from satnav_gym.sim.backend import apply_action, geodesic_distances
from satnav_gym.task import ndtw
from satnav_gym.task.expert import update_expert_action
from satnav_gym.task.measures import start_measures, update_measures
from satnav_gym.task.reward import update_reward
from satnav_gym.task.route import lay_out, length_m, track_progress
from satnav_gym.task.sensors import update_agent_pose
from satnav_gym.task.state import GOAL, ORIGIN, PREVIOUS

MAX_SIMULATED_STEPS = 100_000
_ORIGIN_TO_GOAL, _FIRST_LEG = 3, 4  # the distances that a reset measures, after the three anchors


@compiled
def prepare(
    states: np.ndarray,
    agent: int,
    pose: np.ndarray,
    positions: np.ndarray,
    goal: np.ndarray,
    origin: np.ndarray,
    anchors: np.ndarray,
    route: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Clear an agent's state and fill in its route. Returns the distances to measure, and the route's length."""
    states[agent] = np.zeros(1, states.dtype)[0]
    lay_out(states[agent], positions, goal, route)
    count = _FIRST_LEG + len(positions) - 1
    starts, ends = np.empty((count, 3)), np.empty((count, 1, 3))
    for axis in range(3):
        anchors[PREVIOUS, axis], anchors[GOAL, axis], anchors[ORIGIN, axis] = (pose[axis], goal[axis], origin[axis])
        for anchor in range(3):
            starts[anchor, axis], ends[anchor, 0, axis] = pose[axis], anchors[anchor, axis]
        starts[_ORIGIN_TO_GOAL, axis], ends[_ORIGIN_TO_GOAL, 0, axis] = origin[axis], goal[axis]
        for leg in range(len(positions) - 1):
            starts[_FIRST_LEG + leg, axis], ends[_FIRST_LEG + leg, 0, axis] = (
                positions[leg, axis],
                positions[leg + 1, axis],
            )
    return np.full(count, agent), starts, ends, length_m(states[agent], route)


@compiled
def begin(
    states: np.ndarray,
    agent: int,
    terms: tuple[int, float, float, float, int],
    pose: np.ndarray,
    measured_m: np.ndarray,
    route: np.ndarray,
    samples: np.ndarray,
    rules: np.ndarray,
) -> None:
    """Start a prepared state, given the distances that `prepare` asked for."""
    state, distances_m = states[agent], measured_m.ravel()
    (state.episode_index, state.success_radius_m, state.arrival_radius_m, farthest_m, state.route_samples) = terms
    route_m = 0.0
    for leg_m in distances_m[_FIRST_LEG:]:  # loading code that calls `sum` would import SciPy, for 0.2 s
        route_m += leg_m
    start_measures(state, distances_m[_ORIGIN_TO_GOAL], distances_m[GOAL], route_m, farthest_m)
    for index in range(4):
        state.start[index] = pose[index]
    state.is_active, state.next_target, state.route_length_m = True, 1, length_m(state, route)
    ndtw.resample(state, route, rules[0].step_m, samples)
    _observe(state, IDLE, pose, distances_m, route, samples, rules[0])
    state.reward = 0.0


@compiled
def first_refused(actions: np.ndarray, states: np.ndarray, rules: np.ndarray) -> int:
    """The first agent that may not take its action, or -1."""
    for agent, action in enumerate(actions):
        if action != IDLE and not (0 <= action < 4 and rules[0].is_allowed[action] and states[agent].is_active):
            return agent
    return -1


@compiled_no_alloc
def advance(
    actions: np.ndarray,
    poses: np.ndarray,
    blocked: np.ndarray,
    distances_m: np.ndarray,
    states: np.ndarray,
    anchors: np.ndarray,
    routes: np.ndarray,
    samples: np.ndarray,
    rules: np.ndarray,
) -> None:
    """Update each agent's state, after the simulator has carried out the actions."""
    for agent, action in enumerate(actions):
        if action == IDLE:
            continue
        state, pose = states[agent], poses[agent]
        state.elapsed_steps += 1
        state.blocked = blocked[agent]
        state.blocked_moves += state.blocked
        state.stop_called = action == STOP
        state.max_steps_reached = state.elapsed_steps >= rules[0].max_steps
        state.is_active = not (state.stop_called or state.max_steps_reached)
        state.left_expert_path |= action != state.expert_action
        _observe(state, action, pose, distances_m[agent], routes[agent], samples[agent], rules[0])
        for axis in range(3):
            anchors[agent, PREVIOUS, axis] = pose[axis]


@compiled
def simulate_expert(
    poses: np.ndarray,
    states: np.ndarray,
    anchors: np.ndarray,
    routes: np.ndarray,
    samples: np.ndarray,
    rules: np.ndarray,
) -> tuple[bool, np.ndarray]:
    """Let the expert fly a batch of one with nothing in its way. Returns its success and its positions."""
    state, actions, blocked = states[0], np.zeros(1, np.int64), np.zeros(1, np.bool_)
    state.route_samples = 0
    path, count = np.empty((min(rules[0].max_steps, MAX_SIMULATED_STEPS), 3)), 0
    while state.is_active and state.elapsed_steps < len(path) and rules[0].is_allowed[state.expert_action]:
        actions[0] = state.expert_action
        apply_action(poses[0], state.expert_action, rules[0].step_m, rules[0].turn_deg)
        if state.expert_action == MOVE_FORWARD:
            path[count, 0], path[count, 1], path[count, 2] = poses[0, 0], poses[0, 1], poses[0, 2]
            count += 1
        advance(actions, poses, blocked, geodesic_distances(poses, anchors), states, anchors, routes, samples, rules)
    return state.is_success, path[:count]


@compiled_no_alloc
def _observe(
    state: Record,
    action: int,
    pose: np.ndarray,
    distances_m: np.ndarray,
    route: np.ndarray,
    samples: np.ndarray,
    rules: Record,
) -> None:
    state.action = action
    is_new_position = action == IDLE or (action == MOVE_FORWARD and not state.blocked)
    if is_new_position and state.route_samples:
        ndtw.visit(state, pose, samples)
    update_measures(state, distances_m)
    track_progress(state, pose, route, rules.progress_window_m)
    update_reward(state, route, rules)
    update_expert_action(state, pose, route, action, rules.step_m, rules.turn_deg)
    update_agent_pose(state, pose)

"""The order in which the rules apply, at the start of an episode and after each action."""

import numpy as np

from satnav_gym.actions import IDLE, MOVE_FORWARD, STOP
from satnav_gym.jit import Record, compiled
from satnav_gym.sim.backend import apply_action, geodesic_distances
from satnav_gym.task import ndtw
from satnav_gym.task.expert import update_advice
from satnav_gym.task.measures import update_measures
from satnav_gym.task.reward import update_reward
from satnav_gym.task.route import lay_out, length_m, track_progress
from satnav_gym.task.sensors import update_agent_pose
from satnav_gym.task.state import PREVIOUS

MAX_REHEARSED_STEPS = 100_000


@compiled
def set_route(
    flights: np.ndarray, agent: int, positions: np.ndarray, goal: np.ndarray, route: np.ndarray
) -> float:
    lay_out(flights[agent], positions, goal, route)
    return length_m(flights[agent], route)


@compiled
def begin(
    flights: np.ndarray,
    agent: int,
    pose: np.ndarray,
    distances_m: np.ndarray,
    route: np.ndarray,
    samples: np.ndarray,
    rules: np.ndarray,
) -> None:
    flight = flights[agent]
    for index in range(4):
        flight.start[index] = pose[index]
    flight.is_flying, flight.next_target = True, 1
    ndtw.resample(flight, route, rules[0].step_m, samples)
    _observe(flight, IDLE, pose, distances_m, route, samples, rules[0])
    flight.reward = 0.0


@compiled
def first_refused(actions: np.ndarray, flights: np.ndarray, rules: np.ndarray) -> int:
    """The first agent that may not take its action, or -1."""
    for agent, action in enumerate(actions):
        if action != IDLE and not (
            0 <= action < 4 and rules[0].is_allowed[action] and flights[agent].is_flying
        ):
            return agent
    return -1


@compiled
def advance(
    actions: np.ndarray,
    poses: np.ndarray,
    blocked: np.ndarray,
    distances_m: np.ndarray,
    flights: np.ndarray,
    anchors: np.ndarray,
    routes: np.ndarray,
    samples: np.ndarray,
    rules: np.ndarray,
) -> None:
    """Account for actions that the simulator has carried out."""
    for agent, action in enumerate(actions):
        if action == IDLE:
            continue
        flight, pose = flights[agent], poses[agent]
        flight.elapsed_steps += 1
        flight.blocked = blocked[agent]
        flight.stop_called = action == STOP
        flight.max_steps_reached = flight.elapsed_steps >= rules[0].max_steps
        flight.is_flying = not (flight.stop_called or flight.max_steps_reached)
        flight.has_strayed |= action != flight.advice
        _observe(flight, action, pose, distances_m[agent], routes[agent], samples[agent], rules[0])
        for axis in range(3):
            anchors[agent, PREVIOUS, axis] = pose[axis]


@compiled
def rehearse(
    poses: np.ndarray,
    flights: np.ndarray,
    anchors: np.ndarray,
    routes: np.ndarray,
    samples: np.ndarray,
    rules: np.ndarray,
) -> tuple[bool, np.ndarray]:
    """Let the expert fly a batch of one with nothing in its way. Gives its success, and its positions."""
    flight, actions, blocked = flights[0], np.zeros(1, np.int64), np.zeros(1, np.bool_)
    flight.route_samples = 0
    path, count = np.empty((min(rules[0].max_steps, MAX_REHEARSED_STEPS), 3)), 0
    while flight.is_flying and flight.elapsed_steps < len(path):
        actions[0] = flight.advice
        apply_action(poses[0], flight.advice, rules[0].step_m, rules[0].turn_deg)
        if flight.advice == MOVE_FORWARD:
            path[count, 0], path[count, 1], path[count, 2] = poses[0, 0], poses[0, 1], poses[0, 2]
            count += 1
        advance(
            actions,
            poses,
            blocked,
            geodesic_distances(poses, anchors),
            flights,
            anchors,
            routes,
            samples,
            rules,
        )
    return flight.is_success, path[:count]


@compiled
def _observe(
    flight: Record,
    action: int,
    pose: np.ndarray,
    distances_m: np.ndarray,
    route: np.ndarray,
    samples: np.ndarray,
    rules: Record,
) -> None:
    is_new_position = action == IDLE or (action == MOVE_FORWARD and not flight.blocked)
    if is_new_position and flight.route_samples:
        ndtw.visit(flight, pose, samples)
    update_measures(flight, distances_m)
    track_progress(flight, pose, route, rules.progress_window_m)
    update_reward(flight, route, rules)
    update_advice(flight, pose, route, action, rules.turn_deg)
    update_agent_pose(flight, pose)

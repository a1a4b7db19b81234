"""Normalised dynamic time warping (Ilharco et al. 2019), kept up to date with one new row for each move."""

import math

import numpy as np

from satnav_gym import geo
from satnav_gym._runtime.compiling import Record, compiled_no_alloc
from satnav_gym.task.route import ARC, LAT, LON, length_m, point_at

DISTANCE, COST = 2, 3
"""A sample of the route is a row: longitude, latitude, distance from the agent, and the warp's cost so far."""


def count_samples(route_length_m: float, spacing_m: float) -> int:
    return max(math.ceil(route_length_m / spacing_m - 1e-9), 0) + 1


@compiled_no_alloc
def resample(state: Record, route: np.ndarray, spacing_m: float, samples: np.ndarray) -> None:
    """Take one sample for each step's length. Against sparser points, even a perfect flight would score badly."""
    end = 1
    for index in range(state.route_samples):
        arc_m = min(index * spacing_m, length_m(state, route))
        while route[end, ARC] < arc_m:
            end += 1
        samples[index, LON], samples[index, LAT] = point_at(route, end, arc_m)
        samples[index, COST] = math.inf


@compiled_no_alloc
def extend_warp(costs: np.ndarray, distances: np.ndarray, is_first: bool) -> float:
    """Replace a row of the warp's table with the next, and give its last entry. Costs start as infinity."""
    diagonal, left = 0.0 if is_first else math.inf, math.inf
    for index in range(len(costs)):
        above = costs[index]
        left = costs[index] = distances[index] + min(diagonal, above, left)
        diagonal = above
    return left


@compiled_no_alloc
def visit(state: Record, pose: np.ndarray, samples: np.ndarray) -> None:
    """Add the agent's position to its flown path."""
    samples = samples[: state.route_samples]
    for sample in samples:
        sample[DISTANCE] = geo.ground_distance_m(pose[0], pose[1], sample[LON], sample[LAT])
    cost = extend_warp(samples[:, COST], samples[:, DISTANCE], state.elapsed_steps == 0)
    state.ndtw = math.exp(-cost / (len(samples) * state.success_radius_m))

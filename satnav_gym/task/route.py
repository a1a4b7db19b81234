"""A route as rows of longitude, latitude and arc length, and an agent's progress along it."""

import math

import numpy as np

from satnav_gym import geo
from satnav_gym._runtime.compiling import Record, compiled, compiled_no_alloc

LON, LAT, ARC = range(3)


@compiled
def with_arc_lengths(positions: np.ndarray) -> np.ndarray:
    route = positions.copy()
    route[0, ARC] = 0.0
    for end in range(1, len(route)):
        leg_m = geo.ground_distance_m(route[end - 1, LON], route[end - 1, LAT], route[end, LON], route[end, LAT])
        route[end, ARC] = route[end - 1, ARC] + leg_m
    return route


@compiled
def lay_out(state: Record, positions: np.ndarray, goal: np.ndarray, route: np.ndarray) -> None:
    """Fill `route` with the positions and then the goal, which is the expert's last target if it is another point."""
    count = len(positions)
    for index, point in enumerate(with_arc_lengths(positions)):
        route[index, LON], route[index, LAT], route[index, ARC] = point[LON], point[LAT], point[ARC]
    route[count, LON], route[count, LAT], route[count, ARC] = goal[LON], goal[LAT], route[count - 1, ARC]
    ends_on_goal = goal[LON] == route[count - 1, LON] and goal[LAT] == route[count - 1, LAT]
    state.route_points, state.last_target = count, count - 1 if ends_on_goal else count


@compiled_no_alloc
def length_m(state: Record, route: np.ndarray) -> float:
    return route[state.route_points - 1, ARC]


@compiled_no_alloc
def point_at(route: np.ndarray, end: int, arc_m: float) -> tuple[float, float]:
    """The point at an arc length, on the leg that ends at row `end`."""
    leg_m = route[end, ARC] - route[end - 1, ARC]
    fraction = (arc_m - route[end - 1, ARC]) / leg_m if leg_m else 0.0
    return (
        route[end - 1, LON] + fraction * (route[end, LON] - route[end - 1, LON]),
        route[end - 1, LAT] + fraction * (route[end, LAT] - route[end - 1, LAT]),
    )


@compiled_no_alloc
def track_progress(state: Record, pose: np.ndarray, route: np.ndarray, window_m: float) -> None:
    """Move the progress to the route's nearest point within a window, so that a shortcut earns no progress."""
    earliest_m, latest_m = state.progress_m - window_m, state.progress_m + window_m
    state.off_route_m = math.inf
    # The ground is treated as flat near the agent, which within the window is accurate to a millimetre.
    north_per_deg = geo.EARTH_RADIUS_M * math.radians(1)
    east_per_deg = north_per_deg * math.cos(math.radians(pose[LAT]))
    for end in range(1, state.route_points):
        from_m, to_m = route[end - 1, ARC], route[end, ARC]
        if from_m > latest_m:
            break
        if to_m < earliest_m:
            continue
        lon, lat = route[end - 1, LON], route[end - 1, LAT]
        leg_east, leg_north = (route[end, LON] - lon) * east_per_deg, (route[end, LAT] - lat) * north_per_deg
        east, north = (pose[LON] - lon) * east_per_deg, (pose[LAT] - lat) * north_per_deg
        fraction = (east * leg_east + north * leg_north) / max(leg_east**2 + leg_north**2, 1e-12)
        arc_m = min(max(from_m + fraction * (to_m - from_m), from_m, earliest_m), to_m, latest_m)
        lon, lat = point_at(route, end, arc_m)
        off_route_m = math.sqrt(((pose[LON] - lon) * east_per_deg) ** 2 + ((pose[LAT] - lat) * north_per_deg) ** 2)
        if off_route_m < state.off_route_m + 1e-6:  # where a route retraces itself, prefer the later leg
            state.progress_m, state.off_route_m = arc_m, off_route_m

"""The built-in metrics of the robot's own motion. docs/metrics.md defines them."""

from collections.abc import Callable

import numpy as np

from trajsim.data.paths import project
from trajsim.datatypes.arrays import Array
from trajsim.interfaces.metric import Episode, FunctionMetric, Metric

Measure = Callable[[Episode], float]


def _metric(title: str, unit: str) -> Callable[[Measure], Metric]:
    return lambda function: FunctionMetric(function, title, unit)


@_metric("Closest approach", "m")
def closest_approach(episode: Episode) -> float:
    """The least gap to anyone."""
    return _least(episode.gap)


@_metric("Least time to collision", "s")
def least_time_to_collision(episode: Episode) -> float:
    """The least time to a contact, had everyone kept their velocities."""
    return _least(episode.time_to_collision)


@_metric("Time in others' space", "s")
def time_in_others_space(episode: Episode) -> float:
    """The time with a gap under the scenario's personal space."""
    return (episode.gap < episode.settings.contact.personal_space).sum() * episode.dt


@_metric("Time, successes", "× recorded")
def time_ratio(episode: Episode) -> float:
    """The time to the goal, over the recorded agent's."""
    succeeded = episode.outcome == "success"
    return len(episode.action) / (len(episode.recorded) - 1) if succeeded else np.nan


@_metric("Path length", "m")
def path_length(episode: Episode) -> float:
    """The distance travelled. It is a column, but says little as a mean."""
    return _length(episode.position)


@_metric("Path length, successes", "× recorded")
def path_ratio(episode: Episode) -> float:
    """The distance to the goal, over the recorded agent's."""
    succeeded = episode.outcome == "success"
    return _length(episode.position) / _length(episode.recorded) if succeeded else np.nan


@_metric("Distance from recorded path", "m")
def path_deviation(episode: Episode) -> float:
    """The mean distance from the recorded agent's path."""
    return project(episode.position, episode.recorded)[0].min(1).mean()


@_metric("Path efficiency, SPL", "")
def spl(episode: Episode) -> float:
    """0 for a failure; else the route's length over the distance travelled, up to 1."""
    shortest = episode.route_length - episode.settings.route.goal_radius
    travelled = max(_length(episode.position[:, :2]), shortest, 1e-9)
    return (episode.outcome == "success") * (shortest / travelled if shortest > 0 else 1.0)


@_metric("Time stalled", "s")
def time_stalled(episode: Episode) -> float:
    """The time spent standing, or nearly so."""
    from trajsim.datatypes.robot import STOPPED  # the command line starts without torch

    return (np.linalg.norm(episode.velocity[1:], axis=1) < STOPPED).sum() * episode.dt


@_metric("Speed at the goal, successes", "m/s")
def goal_speed(episode: Episode) -> float:
    """The speed over the ground on arrival."""
    return np.hypot(*episode.velocity[-1, :2]) if episode.outcome == "success" else np.nan


@_metric("Time off the pattern", "s")
def time_off_pattern(episode: Episode) -> float:
    """The time that an aircraft spends more than a gate's size from the recorded path."""
    rules, contact = episode.settings.route, episode.settings.contact
    gain = np.array([1, 1, rules.waypoint_radius / (rules.waypoint_height or contact.height or 1)])
    distance = project(episode.position[1:] * gain, episode.recorded * gain)[0].min(1)
    return (distance > rules.waypoint_radius).sum() * episode.dt


EVERYWHERE = (
    *(closest_approach, least_time_to_collision, time_in_others_space, time_ratio),
    *(path_length, path_ratio, spl, path_deviation, time_stalled),
)
IN_THE_AIR = (time_off_pattern, goal_speed)


def _least(values: Array) -> float:
    return values.min() if np.isfinite(values).any() else np.nan


def _length(path: Array) -> float:
    return float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum())

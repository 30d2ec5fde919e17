"""From a batch's trace to the rows of a run's tables. docs/metrics.md defines each column."""

from typing import Any

import numpy as np
import pandas as pd

from trajsim.data.paths import project
from trajsim.data.recording import Array
from trajsim.engine.contact import FAR
from trajsim.engine.state import NOBODY, OUTCOMES, SUCCESS
from trajsim.episodes.suite import time_limit
from trajsim.errors import printable
from trajsim.evaluation import others
from trajsim.evaluation.rollout import Trace
from trajsim.evaluation.run import Tables, no_rows
from trajsim.plans import without_padding
from trajsim.tensors import take_rows, to_numpy
from trajsim.world import World

FORECAST_ERRORS = ("forecast_ade", "forecast_fde", "forecast_min_ade", "forecast_min_fde")
Columns = dict[str, Any]


def tabulate(world: World, index: Array, trace: Trace, keep_all: bool = False) -> Tables:
    """The rows of a run's tables; `forecasts` and `plans` only of failures, or of all."""
    episodes, steps, forecasts, plans, detours = [], [], [], [], []
    arrays, seen = to_numpy(trace._replace(sightings={}, crowd=None)), to_numpy(trace.sightings)
    for row, episode in enumerate(index.tolist()):
        one, name = _row(arrays, row), world.suite.ids[episode]
        count = int(one.steps)
        sightings = {step: _row(seen[step], row) for step in seen if step < count}
        columns = _describe(world, episode) | _measure(world, episode, one, count)
        columns |= _errors(sightings) | {"error": printable(trace.errors.get(row, ""))}
        if trace.crowd:
            crowd, settings = take_rows(trace.crowd, (row, slice(count + 1))), world.settings
            columns |= others.costs(crowd, settings)
            columns |= others.realism(crowd, settings, world.terrain(), columns["layout"])
            step, agent, position = others.detours(crowd)
            moved = {"step": step.astype(np.int32), "agent": agent, **_axes("", position)}
            detours.append({"episode": np.full(len(step), name, dtype=object), **moved})
        episodes.append(columns)
        steps.append(_steps(name, one, count))
        if keep_all or one.transition.outcome[count - 1] != SUCCESS:
            forecasts += [_forecast(name, step, seen) for step, seen in sightings.items()]
            plans += [] if one.plans is None else _plans(name, one.plans[:count])
    laps = [(what, seconds) for what, each in trace.laps.items() for seconds in each]
    return {
        "episodes": pd.DataFrame(episodes),
        "steps": _stacked(steps),
        "forecasts": pd.DataFrame(forecasts),
        "plans": pd.DataFrame(plans),
        "detours": _stacked(detours),
        "laps": pd.DataFrame(laps, columns=["what", "seconds"]),
    }


def join(parts: list[Tables]) -> Tables:
    tables = {}
    for name, first in parts[0].items():
        filled = [part[name] for part in parts if len(part[name])]
        tables[name] = pd.concat(filled) if filled else first if name == "laps" else no_rows()
    return tables


def traffic_table(world: World, episodes: pd.DataFrame) -> pd.DataFrame:
    """The recorded rows that these episodes met, each once, with enough either side to draw."""
    horizon, stride = world.settings.forecast, world.settings.stride
    by_name, parts = {recording.name: recording for recording in world.recordings}, []
    for name, rows in episodes.groupby("recording", sort=False):
        recording, start = by_name[name], rows["start_step"].to_numpy()
        begins = np.sort(start - horizon.observed * stride)
        ends = np.sort(start + rows["steps"].to_numpy() + horizon.future * stride)
        met = recording.select(
            np.searchsorted(begins, recording.step, "right") > np.searchsorted(ends, recording.step)
        )
        parts.append(pd.DataFrame({"recording": name, **met.to_columns()}))
    return pd.concat(parts, ignore_index=True)


def _describe(world: World, episode: int) -> Columns:
    """Enough to find the episode's traffic and draw its route, without the suite."""
    suite, dt = world.suite, world.settings.dt
    route = suite.route[episode]
    hidden = int(suite.hidden[episode])
    return {
        "episode": suite.ids[episode],
        "mode": "replace" if suite.replaces[episode] else "insert",
        "stretch": int(suite.stretch[episode]),
        "recording": world.recordings[suite.recording[episode]].name,
        "layout": world.recordings[suite.recording[episode]].layout,
        "start_step": int(suite.start[episode]),
        "hidden_agent": np.nan if hidden == NOBODY else hidden,
        "time_limit": float(time_limit(world.settings, suite.duration[episode]) * dt),
        **_axes("route_", route[: np.argmin(route[:, -1]) + 1, :-3]),
        **_axes("recorded_", suite.recorded[episode, : suite.duration[episode] + 1]),
    }


def _measure(world: World, episode: int, trace: Any, count: int) -> Columns:
    settings, dt = world.settings, world.settings.dt
    step = _first(trace.transition, count)
    path, velocity = trace.robot.position[: count + 1], trace.robot.velocity[: count + 1]
    recorded = world.suite.recorded[episode, : world.suite.duration[episode] + 1]
    success = step.outcome[-1] == SUCCESS
    acceleration = np.diff(velocity, axis=0) / dt
    columns = {
        "outcome": OUTCOMES[step.outcome[-1]],
        "at_fault": bool(step.at_fault[-1]),
        "steps": count,
        "time": count * dt,
        "return": float(step.reward.sum()),
        "closest_approach": float(_known(step.gap.min())),
        "least_time_to_collision": float(_known(step.time_to_collision.min())),
        "time_in_others_space": float((step.gap < settings.contact.personal_space).sum() * dt),
        "time_ratio": count / (len(recorded) - 1) if success else np.nan,
        "path_length": _length(path),
        "path_ratio": _length(path) / _length(recorded) if success else np.nan,
        "path_deviation": float(project(path, recorded)[0].min(1).mean()),
        "acceleration": _mean_size(acceleration),
        "jerk": _mean_size(np.diff(acceleration, axis=0) / dt),
    }
    if trace.conflict is None:
        return columns
    gate = settings.route.waypoint_radius
    gain = np.array([1, 1, gate / (settings.route.waypoint_height or settings.contact.height or 1)])
    return columns | {
        "loss_of_separation": bool(trace.conflict.steps),
        "time_without_separation": float(trace.conflict.steps * dt),
        "near_mid_air_collision": bool(trace.conflict.near_miss),
        "time_off_pattern": float(
            (project(path[1:] * gain, recorded * gain)[0].min(1) > gate).sum() * dt
        ),
    }


def _errors(sightings: dict[int, Any]) -> Columns:
    agents = sum(int(seen.scored) for seen in sightings.values())
    means = (
        sum(seen.error for seen in sightings.values()) / agents if agents else np.full(4, np.nan)
    )
    return dict(zip(FORECAST_ERRORS, np.asarray(means).tolist(), strict=True))


def _steps(name: str, trace: Any, count: int) -> Columns:
    """Row t holds the state at step t, with the action and events of the step that led to it."""
    robot, step = _first(trace.robot, count + 1), _first(trace.transition, count)

    def led_here(values: Array) -> Array:
        return np.concatenate([np.full((1, *values.shape[1:]), np.nan, values.dtype), values])

    return {
        "episode": np.full(count + 1, name, dtype=object),
        "step": np.arange(count + 1, dtype=np.int32),
        **_axes("", robot.position),
        **_axes("v", robot.velocity),
        "heading": robot.heading,
        **{f"action_{i}": axis for i, axis in enumerate(led_here(trace.action[:count]).T)},
        "reward": led_here(step.reward),
        "gap": led_here(_known(step.gap)),
        "time_to_collision": led_here(_known(step.time_to_collision)),
        "contact_with": led_here(np.where(step.struck == NOBODY, np.nan, step.struck)),
        "at_fault": np.append(False, step.at_fault),
    }


def _forecast(name: str, step: int, seen: Any) -> Columns:
    """`x`, `y` and `z` are (futures, agents, steps), flattened."""
    row = {"episode": name, "step": step, "agents": seen.id[seen.valid], "weights": seen.weight}
    patterns = {} if seen.patterns is None else _flat("pattern_", seen.patterns[seen.valid])
    return row | _flat("", seen.position[:, seen.valid]) | patterns


def _plans(name: str, plans: Array) -> list[Columns]:
    """A row for each step of (T, M, horizon, D) at which the planner showed any path."""
    return [
        {"episode": name, "paths": len(paths), "step": step, **_flat("", paths)}
        for step, paths in enumerate(map(without_padding, plans))
        if paths.size
    ]


def _flat(prefix: str, vectors: Array) -> Columns:
    return _axes(prefix, vectors.reshape(-1, vectors.shape[-1]))


def _row(arrays: Any, row: int) -> Any:
    if isinstance(arrays, tuple):
        return type(arrays)(*[_row(part, row) for part in arrays])
    return arrays[row] if isinstance(arrays, np.ndarray) else arrays


def _first(arrays: Any, count: int) -> Any:
    return type(arrays)(*(array[:count] for array in arrays))


def _axes(prefix: str, vectors: Array) -> Columns:
    return {prefix + axis: values.copy() for axis, values in zip("xyz", vectors.T, strict=False)}


def _known(values: Array) -> Array:
    return np.where(values < FAR, values, np.nan)


def _length(path: Array) -> float:
    return float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum())


def _mean_size(vectors: Array) -> float:
    return float(np.linalg.norm(vectors, axis=1).mean()) if len(vectors) else np.nan


def _stacked(parts: list[Columns]) -> pd.DataFrame:
    return pd.DataFrame({key: np.concatenate([p[key] for p in parts]) for key in (*parts, {})[0]})

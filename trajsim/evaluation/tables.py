"""Turning a batch's Trace into rows of a run's tables. docs/metrics.md defines each column."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from trajsim._util.errors import printable
from trajsim._util.trees import take_rows, to_numpy
from trajsim.config.settings import Settings
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.state import FAR, NOBODY, OUTCOMES, RULES, SUCCESS
from trajsim.datatypes.timeline import AGE, AGENT
from trajsim.engine import conduct
from trajsim.episodes import tags
from trajsim.episodes.perturbations import original
from trajsim.episodes.suite import time_limit
from trajsim.episodes.world import World
from trajsim.evaluation import notes
from trajsim.evaluation.metrics import motion, others
from trajsim.evaluation.metrics.own import measure
from trajsim.evaluation.rollout import Trace
from trajsim.evaluation.runs.run import Tables, no_rows
from trajsim.interfaces.metric import Episode, Metric, OtherTracks
from trajsim.interfaces.plans import without_padding

FORECAST_ERRORS = ("forecast_ade", "forecast_fde", "forecast_min_ade", "forecast_min_fde")
COMFORT = conduct.MEASURES[:2]  # measured even where they have no limit
Columns = dict[str, Any]


def tabulate(
    world: World,
    index: Array,
    trace: Trace,
    own_metrics: Mapping[str, Metric] | None = None,
    keep_all: bool = False,
    deadline: float | None = None,
) -> Tables:
    """The rows of a run's tables. Forecasts, plans and drawings are of failures, or of all."""
    episodes, steps, forecasts, plans, detours, drawings, latency = [], [], [], [], [], [], []
    arrays, seen = (
        to_numpy(trace._replace(forecast_log={}, crowd=None, notes={})),
        to_numpy(trace.forecast_log),
    )
    built_in = (*motion.EVERYWHERE, *(() if trace.conflict is None else motion.IN_THE_AIR))
    metrics = {metric.name: metric for metric in built_in} | dict(own_metrics or {})
    rules = conduct.rules_in_force(world.settings)
    for row, episode in enumerate(index.tolist()):
        one, name = take_rows(arrays, row), world.suite.ids[episode]
        count = int(one.steps)
        forecast_log = {step: take_rows(seen[step], row) for step in seen if step < count}
        crowd = take_rows(trace.crowd, (row, slice(count + 1)))
        columns = _describe(world, episode) | _events(one, count, world.settings.dt)
        breaches = _breaches(one, count, rules)
        columns |= _conduct(one, count, world.settings, breaches) | _tags(
            world, episode, one, count
        )
        columns |= measure(metrics, _episode(world, episode, one, crowd))
        columns |= _errors(forecast_log) | {"error": printable(trace.errors.get(row, ""))}
        if crowd is not None:
            settings = world.settings
            columns |= others.costs(crowd, settings)
            columns |= others.realism(crowd, settings, world.terrain(), columns["layout"])
            step, agent, position = others.detours(crowd)
            moved = {"step": step.astype(np.int32), "agent": agent, **_axes("", position)}
            detours.append({"episode": np.full(len(step), name, dtype=object), **moved})
        if deadline is not None:
            columns["deadline_misses"] = int((one.latency[:count] > deadline).sum())
        episodes.append(columns)
        steps.append(_steps(name, one, count) | breaches | notes.values(trace.notes, row, count))
        latency.append(notes.latency(name, one.latency[:count]))
        if keep_all or one.transition.outcome[count - 1] != SUCCESS:
            drawings += notes.drawings(name, trace.notes, row, count)
            forecasts += [_forecast(name, step, seen) for step, seen in forecast_log.items()]
            plans += [] if one.plans is None else _plans(name, one.plans[:count])
    laps = [(what, seconds) for what, each in trace.laps.items() for seconds in each]
    return {
        "episodes": pd.DataFrame(episodes),
        "steps": _stacked(steps),
        "forecasts": pd.DataFrame(forecasts),
        "plans": pd.DataFrame(plans),
        "detours": _stacked(detours),
        "drawings": pd.DataFrame(drawings),
        "latency": _stacked(latency),
        "laps": pd.DataFrame(laps, columns=["what", "seconds"]),
    }


def join(parts: list[Tables]) -> Tables:
    """Concatenate the tables of several batches."""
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
    """The columns that locate an episode's traffic and draw its route, without the suite."""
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


def _events(trace: Any, count: int, dt: float) -> Columns:
    """How an episode of `count` steps ended, and what it earned."""
    transition, conflict = trace.transition, trace.conflict
    columns = {
        "outcome": OUTCOMES[transition.outcome[count - 1]],
        "at_fault": bool(transition.at_fault[count - 1]),
        "steps": count,
        "time": count * dt,
        "return": float(transition.reward[:count].sum()),
    }
    if conflict is None:
        return columns
    return columns | {
        "loss_of_separation": bool(conflict.steps),
        "time_without_separation": float(conflict.steps * dt),
        "near_mid_air_collision": bool(conflict.near_miss),
    }


def _breaches(trace: Any, count: int, rules: list[str]) -> Columns:
    """For each rule, (count + 1,) bool: the state in which it was broken, if it was.

    A harsh episode is marked at its harshest.
    """
    marks = dict(zip(RULES, trace.transition.breaches[:count].T, strict=True))
    marks["harsh"] = marks["harsh"].any() & (np.arange(count) == trace.strain[:count].argmax())
    return {rule: np.append(False, marks[rule]) for rule in rules}


def _conduct(trace: Any, count: int, settings: Settings, breaches: Columns) -> Columns:
    """Which rules an episode broke, and the measures by which they judge it."""
    measures = zip(
        conduct.MEASURES, trace.measures.tolist(), conduct.limits_of(settings), strict=True
    )
    return {
        "clean": bool(trace.transition.clean[count - 1]),
        **{rule: bool(marks.any()) for rule, marks in breaches.items()},
        **{name: value for name, value, limit in measures if limit < np.inf or name in COMFORT},
        "excused_contact": bool(trace.transition.excused[:count].any()),
    }


def _tags(world: World, episode: int, trace: Any, count: int) -> Columns:
    suite, classes = world.suite, list(world.settings.classes)
    encounter, density, met = suite.tags[episode].tolist()
    last = int(world.episodes.frame[episode]) + count
    age, agent, kind = world.timeline.tags.numpy().take(last, 0, mode="clip")
    struck = kind[(age >= 0) & (agent == trace.transition.struck[count - 1])]
    return {
        "site": world.scenario.site(original(world.recordings[suite.recording[episode]].name)),
        "encounter": (*tags.ENCOUNTERS, "unknown")[encounter],
        "density": (*tags.DENSITIES, "unknown")[density],
        "class_met": (*classes, "unknown" if encounter == tags.UNKNOWN else "none")[met],
        "class_struck": classes[struck[0]] if len(struck) else "none",
    }


def _episode(world: World, episode: int, trace: Any, crowd: others.Crowd | None) -> Episode:
    """The Episode that metrics see. Its arrays are copies, so that none can change the run."""
    suite, count = world.suite, int(trace.steps)
    robot, step = (
        take_rows(trace.robot, np.arange(count + 1)),
        take_rows(trace.transition, np.arange(count)),
    )

    def other_tracks() -> OtherTracks:
        if crowd is not None:
            return others.by_agent(crowd.position.numpy(), crowd.tags.numpy(), world.settings)
        frames = int(world.episodes.frame[episode]) + np.arange(count + 1)
        position, tags = (
            table.numpy().take(frames, 0, mode="clip") for table in world.timeline[:2]
        )
        tags[:, AGE][tags[:, AGENT] == suite.hidden[episode]] = -1
        return others.by_agent(position, tags, world.settings)

    return Episode(
        suite.ids[episode],
        world.settings,
        OUTCOMES[step.outcome[-1]],
        position=robot.position,
        velocity=robot.velocity,
        heading=robot.heading,
        extra=robot.extra,
        action=trace.action[:count].copy(),
        reward=step.reward,
        gap=np.where(step.gap < FAR, step.gap, np.inf),
        time_to_collision=np.where(step.time_to_collision < FAR, step.time_to_collision, np.inf),
        recorded=suite.recorded[episode, : suite.duration[episode] + 1].copy(),
        route_length=float(world.episodes.length[episode]),
        _others=other_tracks,
    )


def _errors(forecast_log: dict[int, Any]) -> Columns:
    agents = sum(int(seen.scored) for seen in forecast_log.values())
    means = (
        sum(seen.error for seen in forecast_log.values()) / agents if agents else np.full(4, np.nan)
    )
    return dict(zip(FORECAST_ERRORS, np.asarray(means).tolist(), strict=True))


def _steps(name: str, trace: Any, count: int) -> Columns:
    """An episode's `steps` columns: row t has state t, and the action and events that led to it."""
    robot, step = (
        take_rows(trace.robot, slice(count + 1)),
        take_rows(trace.transition, slice(count)),
    )

    def led_here(values: Array) -> Array:
        return np.concatenate([np.full((1, *values.shape[1:]), np.nan, values.dtype), values])

    return {
        "episode": np.full(count + 1, name, dtype=object),
        "step": np.arange(count + 1, dtype=np.int32),
        **_axes("", robot.position),
        **_axes("v", robot.velocity),
        "heading": robot.heading,
        **{
            f"extra_{i}": axis
            for i, axis in enumerate(() if robot.extra is None else robot.extra.T)
        },
        **{f"action_{i}": axis for i, axis in enumerate(led_here(trace.action[:count]).T)},
        "reward": led_here(step.reward),
        "gap": led_here(_known(step.gap)),
        "time_to_collision": led_here(_known(step.time_to_collision)),
        "contact_with": led_here(np.where(step.struck == NOBODY, np.nan, step.struck)),
        "at_fault": np.append(False, step.at_fault),
    }


def _forecast(name: str, step: int, seen: Any) -> Columns:
    """One row of `forecasts`. Its `x`, `y` and `z` are (futures, agents, steps), flattened."""
    row = {"episode": name, "step": step, "agents": seen.id[seen.valid], "weights": seen.weight}
    patterns = {} if seen.patterns is None else _flat("pattern_", seen.patterns[seen.valid])
    regions = {} if seen.radius is None else {"radius": seen.radius[:, seen.valid].ravel()}
    return row | _flat("", seen.position[:, seen.valid]) | patterns | regions


def _plans(name: str, plans: Array) -> list[Columns]:
    """A row for each step of (T, M, horizon, D) at which the planner showed any path."""
    return [
        {"episode": name, "paths": len(paths), "step": step, **_flat("", paths)}
        for step, paths in enumerate(map(without_padding, plans))
        if paths.size
    ]


def _flat(prefix: str, vectors: Array) -> Columns:
    return _axes(prefix, vectors.reshape(-1, vectors.shape[-1]))


def _axes(prefix: str, vectors: Array) -> Columns:
    return {prefix + axis: values.copy() for axis, values in zip("xyz", vectors.T, strict=False)}


def _known(values: Array) -> Array:
    return np.where(values < FAR, values, np.nan)


def _stacked(parts: list[Columns]) -> pd.DataFrame:
    """One table of these columns. Where a part lacks one, it is NaN."""
    return pd.DataFrame(
        {
            key: np.concatenate([p[key] if key in p else p["step"] * np.nan for p in parts])
            for key in dict.fromkeys(key for part in parts for key in part)
        }
    )

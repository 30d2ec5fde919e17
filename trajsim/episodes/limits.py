"""The limits of conduct, as the recorded agents set them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from trajsim.config.settings import Limit, Settings, bound
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Dataset
from trajsim.datatypes.recording import SPLITS
from trajsim.datatypes.route import pad_with_last, route_table
from trajsim.datatypes.terrain import Terrain
from trajsim.datatypes.timeline import Timeline
from trajsim.engine import conduct
from trajsim.engine.engine import Engine
from trajsim.episodes.blind_rollouts import start_velocity
from trajsim.episodes.suite import Suite
from trajsim.interfaces.scenario import Leg, Scenario
from trajsim.interfaces.traffic import TrafficModel
from trajsim.traffic.reactive import Reactive
from trajsim.traffic.replay import Replay

PERCENTILE = 95
MOST_LEGS = 2000  # of a split, evenly spread
MEASURES = (*conduct.MEASURES, "goal_speed")
PUSH = MEASURES.index("push")


def measure_owners(scenario: Scenario, dataset: Dataset) -> dict[str, Array]:
    """By split, (legs, 7) the MEASURES of the agents whose place the robot takes."""
    measured = {}
    for split in SPLITS:
        recordings = (each for each in dataset.recordings if each.split == split)
        legs = [leg for each in recordings for leg in scenario.legs(dataset, each)]
        if legs := legs[:: len(legs) // (MOST_LEGS + 1) + 1]:
            measured[split] = _measure(scenario.settings, dataset, legs, Replay())
            if len(measured) == 1:  # this split sets the limits; nobody is pushed in a replay
                reacting = _measure(scenario.settings, dataset, legs, Reactive())
                measured[split][:, PUSH] = reacting[:, PUSH]
    return measured


def with_limits(settings: Settings, owners: dict[str, Array]) -> Settings:
    """The settings with a number for each limit that the recorded agents set, or else with none.

    Those of `train` set it, or with no leg there those of the next split.
    """
    first = next((owners[split] for split in SPLITS if split in owners), None)
    flying, rules = settings.robot.dimensions == 3, settings.conduct
    applies = {"passing_speed": not flying, "climb": flying and bool(settings.route.goal_angle)}

    def settled(name: str, limit: Limit) -> Any:
        if limit != "recorded":
            return limit
        if first is None or not applies.get(name, True):
            return False
        return float(f"{np.percentile(first[:, MEASURES.index(name)], PERCENTILE):.3g}")

    limits = {name: settled(name, vars(rules)[name]) for name in MEASURES if name in vars(rules)}
    route = replace(settings.route, goal_speed=settled("goal_speed", settings.route.goal_speed))
    return replace(settings, conduct=replace(rules, **limits), route=route)


def clean_share(settings: Settings, measured: Array) -> float:
    """The share of recorded agents (legs, 7) that keep within every limit."""
    limits = np.array([*conduct.limits_of(settings), bound(settings.route.goal_speed)])
    limits[PUSH] = np.inf
    return float((measured <= limits + conduct.ROUNDING).all(1).mean())


def _measure(
    settings: Settings, dataset: Dataset, legs: Sequence[Leg], traffic: TrafficModel
) -> Array:
    """Let the engine move a robot just as each leg's owner moved, among the same traffic."""
    assert dataset.grids
    recordings = list(dict.fromkeys(leg.recording for leg in legs))
    timeline = Timeline.of(recordings, boxes=settings.class_boxes)
    suite, cpu = as_suite(settings, legs, recordings), torch.device("cpu")
    episodes = suite.tensors(settings, recordings, timeline)
    # An owner may be faster than the robot, whose `start` would slow it.
    episodes.start.velocity[:] = torch.from_numpy(suite.velocity)
    place = timeline, Terrain(dataset.grids, settings.map, cpu), episodes, traffic
    engine = Engine(settings, *place, dataset.layouts, history=False, free_motion=True)
    rows, steps = torch.arange(len(legs)), torch.from_numpy(suite.duration)
    state = engine.reset(rows, 0 * rows, 0 * rows)
    tally = state.conduct.tally
    for step, move in enumerate(episodes.recorded.diff(dim=1).unbind(1)):
        state = engine.step(state, move)[0]
        tally = torch.where((step < steps)[:, None], state.conduct.tally, tally)
    back = steps.clamp(max=settings.stride)
    last = episodes.recorded[rows, steps] - episodes.recorded[rows, steps - back]
    speed = last[:, :2].norm(dim=1) / (back * settings.dt)
    return torch.column_stack([engine.referee.measures(tally, steps), speed]).numpy()


def as_suite(settings: Settings, legs: Sequence[Leg], recordings: list[Any]) -> Suite:
    """A Suite in which the robot takes over each leg from its owner, in these recordings."""
    paths = [leg.recording.position[leg.rows] for leg in legs]
    place = {recording: index for index, recording in enumerate(recordings)}
    start, hidden, kind = (
        np.array([getattr(leg.recording, column)[leg.rows.start] for leg in legs], np.int64)
        for column in ("step", "agent", "kind")
    )
    return Suite(
        ids=list(map(str, range(len(legs)))),
        recording=np.array([place[leg.recording] for leg in legs]),
        start=start,
        stretch=0 * start,
        replaces=np.ones(len(legs), bool),
        hidden=hidden,
        kind=kind,
        duration=np.array([len(path) - 1 for path in paths]),
        velocity=np.array([start_velocity(settings, leg) for leg in legs], np.float32),
        route=np.array([route_table(path[0], path[-1:], None) for path in paths], np.float32),
        recorded=pad_with_last(paths),
        tags=np.zeros((len(legs), 3), np.int64),
    )

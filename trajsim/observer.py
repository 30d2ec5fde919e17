"""`trajsim.Observer`: a policy's observation for a real robot, from its tracker and its route."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from shapely import Geometry

from trajsim._util.errors import InputError
from trajsim._util.trees import take_rows, to_numpy
from trajsim.config import registry
from trajsim.config.options import DEMO, Options, PredictorLike
from trajsim.data.scenarios import load_dataset, load_scenario
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.forecast import Forecast
from trajsim.datatypes.layout import Layout, bake
from trajsim.datatypes.observation import Observation, Others
from trajsim.datatypes.robot import Robot
from trajsim.datatypes.route import Route, remaining, route_table
from trajsim.datatypes.state import Conduct
from trajsim.datatypes.terrain import Terrain
from trajsim.engine.conduct import Referee
from trajsim.engine.route import passed
from trajsim.episodes import limits
from trajsim.episodes.mined import owners_of
from trajsim.episodes.staging import PACE, usual_kind
from trajsim.episodes.world import settings_for
from trajsim.forecasting.deployment import place_of
from trajsim.forecasting.live import Forecaster, checked_numbers
from trajsim.forecasting.survey import CPU
from trajsim.interfaces.scenario import Scenario
from trajsim.sensors.features import Features

ROBOT = "the robot"  # its id among the tracks


class Observer:
    """Builds what a policy sees from live tracks, as an environment would. It runs on the CPU.

    Args:
        scenario: The one that the policy was trained in.
        data: Its recordings, as in training. They give the map, and the limits of conduct.
        recording: The one whose map is the robot's place, if they have several.
        free_space: In place of that map, a Shapely shape of where the robot's centre may be.
        predictor: As for `Forecaster`.
        observation: The policy's blocks; by default those of `train agent`.
        robot: The policy's, if it is not the scenario's own.
    """

    _conduct: Conduct
    _last: Robot

    def __init__(
        self,
        scenario: str | Path | Scenario,
        *,
        data: str | Path | None = None,
        recording: str | None = None,
        free_space: Geometry | None = None,
        predictor: PredictorLike = "joint",
        observation: Sequence[Any] = registry.RISK_BLOCKS,
        robot: Any = None,
    ) -> None:
        scenario = load_scenario(scenario)
        if (
            data is None
            and free_space is None
            and not scenario.settings.name.startswith(registry.OWN)
        ):
            raise InputError("an Observer needs the robot's place: give `data`, or `free_space`")
        dataset = load_dataset(scenario, data or DEMO)
        settings = settings_for(
            scenario.settings, Options(scenario, robot=robot, observation=observation)
        )
        self.settings = settings = limits.with_limits(settings, owners_of(scenario, dataset))
        if settings.sensing.lidar or settings.has_boxes:
            raise InputError("an Observer takes tracks of points: it has no lidar, and no boxes")
        if free_space is None:
            grids = place_of(dataset, recording).grids
            self._live = Forecaster(predictor, scenario, data=data, recording=recording)
        elif recording is None:
            grids = bake([Layout(free_space)], settings.map.cell)
            self._live = Forecaster(predictor, scenario)
        else:
            raise InputError("give `recording` or `free_space`, not both")
        assert grids
        self._terrain, self._referee = Terrain(grids, settings.map, CPU), Referee(settings, CPU)
        self._features = Features.load(observation, settings, True, CPU)
        self._route: Route | None = None

    def set_route(
        self, waypoints: ArrayLike, pace: float | None = None, goal_heading: float | None = None
    ) -> None:
        """Begin a trip, from wherever the robot is at the next `observe`.

        Args:
            waypoints: (W, D) metres, ending at the goal.
            pace: The m/s that it should average, which sets the time limit as in an episode. By
                default, two thirds of its top speed.
            goal_heading: Radians, where the goal has one; by default that of the last leg.
        """
        shape = (
            max(len(np.atleast_1d(np.asarray(waypoints, object))), 1),
            self.settings.robot.dimensions,
        )
        self._waypoints = _finite("waypoints", waypoints, shape)
        self._pace = PACE * self.settings.robot.max_speed if pace is None else float(pace)
        if not self._pace > 0:
            raise InputError(f"pace must be some m/s, not {pace!r}")
        self._goal_heading, self._route = goal_heading, None

    @torch.no_grad()
    def observe(
        self,
        time: float,
        robot: Sequence[ArrayLike],
        ids: Sequence[Hashable],
        positions: ArrayLike,
        kinds: str | Sequence[str],
        wind: ArrayLike | None = None,
    ) -> dict[str, Array]:
        """Take in a report, and give the observation. Call it once a step of the scenario's `dt`.

        Args:
            time: Seconds on any clock that does not go back.
            robot: Its position (D,), velocity (D,) and heading, and any `extra` state (E,).
            ids, positions, kinds, wind: The others, as for `Forecaster.update`.

        Returns:
            The values of each block, as from a single environment.
        """
        if not hasattr(self, "_waypoints"):
            raise InputError("call set_route first")
        settings, state = self.settings, self._robot(robot)
        names = [kinds] * len(ids) if isinstance(kinds, str) else list(kinds)
        others = checked_numbers("positions", positions, (len(ids), settings.robot.dimensions))
        everyone = np.vstack([others, state.position]), [*names, usual_kind(settings)]
        self._live.update(time, [*ids, ROBOT], *everyone, wind)
        if self._route is None:
            self._begin(time, state)
        assert self._route is not None
        self._waypoint += passed(settings.route, self._route.at(self._waypoint), state.position)
        zero = torch.zeros(1)
        self._conduct = self._referee.advance(self._conduct, self._last, state, zero, zero)
        self._last, elapsed = state, time - self._began
        allowed = float(self._length) / self._pace * settings.episodes.time_limit
        neighbours, forecast = self._neighbours(to_numpy(state.position[0]))
        seen = Observation(
            settings,
            self._terrain,
            layout=zero.long(),
            step=zero.long() + settings.steps(elapsed),
            # A policy has never seen a time left that is negative.
            time_left=zero + max(allowed - elapsed, settings.dt),
            key=zero.long(),
            robot=state,
            route=self._route,
            route_length=self._length,
            waypoint=self._waypoint,
            pace=zero + self._pace,
            wind=_batch(self._live.wind),
            others=neighbours,
            history=None,
            forecast=forecast,
            forecast_age=zero,
            running=zero == 0,
            conduct=self._conduct,
        )
        return take_rows(to_numpy(self._features(seen)), 0)

    def _robot(self, given: Sequence[ArrayLike]) -> Robot:
        robot = self.settings.robot
        shapes = [(robot.dimensions,)] * 2 + [()] + [(robot.extra_size,)] * bool(robot.extra_size)
        if len(given) != len(shapes):
            raise InputError(f"robot is its {', '.join(Robot._fields[: len(shapes)])}")
        parts = zip(Robot._fields, given, shapes, strict=False)
        return Robot(*(_batch(_finite(*part)) for part in parts))

    def _begin(self, time: float, state: Robot) -> None:
        table = route_table(to_numpy(state.position[0]), self._waypoints, self._goal_heading)
        self._route, self._waypoint = Route(_batch(table)), torch.zeros(1, dtype=torch.long)
        self._length = remaining(self._route.at(self._waypoint), state.position)
        self._began, self._last, self._conduct = time, state, self._referee.begin(state)

    def _neighbours(self, here: Array) -> tuple[Others, Forecast]:
        """The nearest others and their forecast. The robot's own slot comes last, and is empty."""
        settings, made = self.settings, self._live.forecast()
        position, velocity, kind = self._live.present(settings.dt)
        is_other = np.array([id != ROBOT for id in made.id])
        apart = np.where(is_other, np.linalg.norm((position - here)[:, :2], axis=1), np.inf)
        order = apart.argsort(kind="stable")[: settings.neighbours]
        valid, radii = is_other[order], np.array(list(settings.classes.values()))
        columns = radii[kind[order]] * valid, position[order], velocity[order]
        whole = (torch.from_numpy(each)[None] for each in (valid, order, kind[order]))
        others = Others(*whole, *map(_batch, columns))
        futures = _batch(made.position[:, order]), _batch(made.weight), others.valid
        own_weight = _batch(made.own_weight[:, order])
        return others, Forecast(*futures, settings.forecast.dt, own_weight=own_weight)


def _finite(what: str, values: ArrayLike, shape: tuple[int, ...]) -> Array:
    if np.isnan(numbers := checked_numbers(what, values, shape)).any():
        raise InputError(f"{what} must not be NaN")
    return numbers


def _batch(values: Array) -> torch.Tensor:
    return torch.tensor(np.asarray(values), dtype=torch.float32)[None]

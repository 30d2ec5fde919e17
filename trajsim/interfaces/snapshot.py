"""What a NumPy planner sees: one episode's Observation, as arrays in the world frame."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from shapely import Geometry
from torch import Tensor

from trajsim._util.errors import InputError
from trajsim._util.trees import map_tensors, take_rows, to_numpy
from trajsim._util.vectors import bearing, norm
from trajsim.config.settings import Settings
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.observation import Observation
from trajsim.datatypes.occupancy import occupancy
from trajsim.datatypes.robot import Command, Robot
from trajsim.datatypes.route import follow
from trajsim.interfaces.dynamics import Dynamics


class Neighbours(NamedTuple):
    """The N nearest agents that can be hit, nearest first."""

    id: Array  # (N,)
    kind: Array  # (N,) class names
    radius: Array  # (N,) metres
    position: Array  # (N, D) metres
    velocity: Array  # (N, D) m/s
    history: Array  # (N, H, D) metres at the predictor's step, oldest first; NaN where unseen
    # Only where the robot or some class is a box. `radius` is then that of a disc round the body.
    heading: Array | None = None  # (N,) radians
    size: Array | None = None  # (N, 2) length and width in metres


class Futures(NamedTuple):
    """K joint futures of the N Neighbours."""

    position: Array  # (K, N, F, D) metres
    weight: Array  # (K,) sums to 1
    time: Array  # (F,) seconds from now
    radius: Array | None  # (K, N, F) metres: 9 times in 10 the truth is this near to some future
    own_weight: Array  # (K, N) the futures' probabilities for each agent taken alone
    id: Array  # (N,)
    newcomers: Any  # a Newcomers of arrays (E, ...), or None if the predictor forecasts none

    @classmethod
    def of(cls, made: Any, row: int, agents: Array, ids: Array, time: Array) -> "Futures":
        """Those of some agents in one row of a Forecast that holds arrays."""
        position, weight, radius, own, newcomers = take_rows(
            (made.position, made.weight, made.radius, made.own_weight, made.newcomers), row
        )
        return cls(
            position[:, agents],
            weight,
            time,
            None if radius is None else radius[:, agents],
            weight[:, None].repeat(len(agents), 1) if own is None else own[:, agents],
            ids,
            newcomers and take_rows(newcomers, newcomers.rate > 0),
        )


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One episode at one step, as a NumPy planner sees it: world frame and SI units."""

    settings: Settings
    episode: str | None  # its id; None in a WorldModel
    free_space: Geometry  # where the robot's centre may be; in the air, where it may fly low
    time: float  # seconds since the episode began
    time_left: float
    position: Array  # (D,) metres
    velocity: Array  # (D,) m/s
    heading: float  # radians anticlockwise from +x
    extra: Array | None  # (E,) the further state of its Dynamics
    route: Array  # (W, D) metres: the waypoints still to come, ending at the goal
    route_velocity: Array  # (D,) m/s that follows the route at the recorded agent's pace
    wind: Array  # (2,) m/s in the air, else (0,)
    others: Neighbours
    forecast: Futures | None
    lidar: Array | None  # (rays,) metres, at `settings.sensing.lidar_angles` from the heading
    _batch: Observation
    _row: int

    @property
    def dt(self) -> float:
        """The seconds of a step."""
        return self.settings.dt

    @property
    def radius(self) -> float:
        """The robot's radius in metres; for a box, that of a disc round it."""
        return self.settings.robot_reach

    @cached_property
    def grid(self) -> Array:
        """(3, cells, cells) bool: the bounds, the agents, and the same a second on; up is ahead."""
        if self.limits.dimensions == 3:
            raise InputError("the grid is for the ground only")
        return to_numpy(occupancy(self.observation(), *self.settings.sensing.grid_shape)[0])

    @property
    def limits(self) -> Dynamics:
        """The robot's Dynamics, which holds its limits, such as `max_speed`."""
        return self.settings.robot

    @property
    def goal(self) -> Array:
        """(D,) metres: the route's last waypoint."""
        return self.route[-1]

    @cached_property
    def rng(self) -> np.random.Generator:
        """A random generator seeded by the run's seed, the episode and the step."""
        return np.random.default_rng(int(self._batch.key[self._row]))

    def steer(self, velocity: ArrayLike) -> Array:
        """The action (..., A) that comes nearest to each wanted velocity (..., D)."""
        wanted = _tensor(velocity)
        command = Command(bearing(wanted), norm(wanted), wanted[..., -1])
        return self.limits.steer(self._robot(wanted.shape[:-1]), command, self.dt).numpy()

    def simulate(self, actions: ArrayLike) -> Array:
        """Where the robot is after each step (..., T, D), if it takes these actions (..., T, A)."""
        space = self.limits.action_space
        controls, path = _tensor(np.clip(actions, space.low, space.high)), []
        robot = self._robot(controls.shape[:-2])
        for action in controls.unbind(-2):
            robot = self.limits.step(robot, action, self.dt)
            path.append(robot.position)
        return torch.stack(path, -2).numpy()

    def clearance(self, points: ArrayLike) -> Array:
        """Metres from points (..., D) to the bounds; negative outside."""
        layout, given = self._batch.layout[self._row, None], _tensor(points)
        flat = given.reshape(1, -1, given.shape[-1]).to(layout.device)
        return to_numpy(self._batch.terrain.clearance(layout, flat).view(given.shape[:-1]))

    def observation(self) -> Observation:
        """This snapshot as a torch Observation, with a batch of one."""
        return take_rows(self._batch, slice(self._row, self._row + 1))

    def _robot(self, copies: torch.Size) -> Robot:
        robot = take_rows(self._batch.robot, self._row)
        return map_tensors(lambda part: part.cpu().expand((*copies, *part.shape)), robot)


class Snapshots:
    """Cuts a batch's Observation into its episodes."""

    def __init__(self, batch: Observation, free_spaces: list[Geometry]) -> None:
        self.batch, self.free_spaces = batch, free_spaces
        self.names = np.array(list(batch.settings.classes))
        course, speed, climb = follow(batch.settings.route, batch.target, batch.robot, batch.pace)
        axes = [speed * course.cos(), speed * course.sin(), climb]
        self.route_velocity = to_numpy(torch.stack(axes[: batch.settings.robot.dimensions], 1))
        self.arrays: Any = to_numpy(batch)

    def __getitem__(self, row: int) -> Snapshot:
        seen, settings = self.arrays, self.batch.settings
        others, history, made = seen.others, seen.history, seen.forecast
        who = row, np.flatnonzero(others.radius[row] > 0)
        table = seen.route.table[row]
        if history is None:  # a batch of environments with no predictor keeps only the present
            past = np.repeat(others.position[who][:, None], settings.forecast.observed, 1)
            past[:, :-1] = np.nan
        else:
            past = np.where(history.seen[who][..., None], history.position[who], np.nan)
        futures = None
        if made is not None:
            time = np.arange(1, made.position.shape[3] + 1) * made.dt - seen.forecast_age[row]
            futures = Futures.of(made, *who, others.id[who], time)
        return Snapshot(
            settings,
            None if seen.episode is None else seen.episode[row],
            self.free_spaces[seen.layout[row]],
            time=int(seen.step[row]) * settings.dt,
            time_left=float(seen.time_left[row]),
            position=seen.robot.position[row],
            velocity=seen.robot.velocity[row],
            heading=float(seen.robot.heading[row]),
            extra=None if seen.robot.extra is None else seen.robot.extra[row],
            route=table[seen.waypoint[row] : table[:, -1].argmin() + 1, :-3],
            route_velocity=self.route_velocity[row],
            wind=seen.wind[row],
            others=Neighbours(
                others.id[who],
                self.names[others.kind[who]],
                others.radius[who],
                others.position[who],
                others.velocity[who],
                past,
                *(None if each is None else each[who] for each in (others.heading, others.size)),
            ),
            forecast=futures,
            lidar=None if seen.lidar is None else seen.lidar[row],
            _batch=self.batch,
            _row=row,
        )


def _tensor(values: ArrayLike) -> Tensor:
    return torch.from_numpy(np.array(values, np.float32))

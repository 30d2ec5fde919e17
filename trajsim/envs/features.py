"""The Gymnasium observation: an Observation in the robot's frame, scaled for learning."""

import math

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn import functional

from trajsim.data.recording import Array
from trajsim.engine.observation import Observation
from trajsim.engine.route import follow, remaining
from trajsim.settings import Settings
from trajsim.tensors import rotate, rotate_planes, vector

LIMIT = 10.0  # every value is clipped to this size
WAYPOINTS_AHEAD = (0, 1, 3, 6)
PROBE_DIRECTIONS, PROBE_RANGES = 8, (0.15, 0.5)  # ranges in units of `Features.length`
FORECAST_POINTS = 4


class Features:
    """x points ahead and y to the left. Lengths are in units of `length`, speeds of the top one."""

    def __init__(self, settings: Settings, forecast: bool, device: torch.device) -> None:
        self.settings, self.forecast = settings, forecast
        robot, contact, horizon = settings.robot, settings.contact, settings.planning.horizon
        self.length = robot.max_speed * horizon / 2
        # Heights are magnified so that the separation cylinder is as tall as it is wide.
        upward = 2 * contact.robot_radius / contact.height if contact.height else 1.0
        gain = torch.tensor([1.0, 1.0, upward][: robot.dimensions], device=device)
        self.per_metre, self.per_speed = gain / self.length, gain / robot.max_speed
        self.per_clearance = upward / self.length
        angles = torch.arange(PROBE_DIRECTIONS) * (math.tau / PROBE_DIRECTIONS)
        ring = torch.stack([angles.cos(), angles.sin(), 0 * angles], 1)[:, : robot.dimensions]
        probes = [ring * share * self.length for share in PROBE_RANGES]
        self.probes = torch.cat(probes).to(device)
        self.ahead = torch.tensor(WAYPOINTS_AHEAD, device=device)
        self.classes = range(len(settings.classes))
        self.seconds = torch.arange(1, FORECAST_POINTS + 1, device=device) * (
            horizon / FORECAST_POINTS
        )

    def observation_space(self) -> spaces.Dict:
        settings, dimensions = self.settings, self.settings.robot.dimensions
        shapes = {
            "robot": (3 * dimensions + 3 + settings.wind,),
            "route": (len(self.ahead) * dimensions + len(self.probes),),
            "neighbours": (settings.neighbours * (3 * dimensions + 3 + len(self.classes)),),
        }
        if self.forecast:
            width = settings.samples * (FORECAST_POINTS * dimensions + 1)
            shapes["forecast"] = (settings.neighbours * width,)
        boxes = {
            name: spaces.Box(-LIMIT, LIMIT, shape, np.float32) for name, shape in shapes.items()
        }
        return spaces.Dict({**boxes, "mask": spaces.Box(0, 1, (settings.neighbours,), np.float32)})

    def mirrored(self) -> dict[str, tuple[Array, Array]]:
        """For each key, the (index, sign) along its last axis that swaps left and right."""
        settings, dimensions = self.settings, self.settings.robot.dimensions
        vector = [1, -1, 1][:dimensions]
        signs = {
            "robot": vector * 3 + [1] * 3 + [1, -1] * (dimensions == 3),
            "route": vector * len(self.ahead) + [1] * len(self.probes),
            "neighbours": (vector * 3 + [1] * (3 + len(self.classes))) * settings.neighbours,
            "forecast": (vector * FORECAST_POINTS + [1]) * settings.samples * settings.neighbours,
            "mask": [1] * settings.neighbours,
        }
        index = {name: np.arange(len(sign)) for name, sign in signs.items()}
        rings = index["route"][-len(self.probes) :].reshape(-1, PROBE_DIRECTIONS)
        rings[:] = rings[:, -np.arange(PROBE_DIRECTIONS)]
        return {name: (index[name], np.array(sign, np.float32)) for name, sign in signs.items()}

    def __call__(self, observation: Observation) -> dict[str, Tensor]:
        settings, robot, others = self.settings, observation.robot, observation.others
        cos, sin = robot.heading.cos()[:, None], robot.heading.sin()[:, None]
        here, back = robot.position[:, None], -sin

        route = observation.route
        index = (observation.waypoint[:, None] + self.ahead).clamp(max=route.table.shape[1] - 1)
        points = _joined(route.at(index).position, route.goal[:, None], others.position)
        points = rotate_planes(points - here, cos, back) * self.per_metre
        way, goal, places = points.split([len(self.ahead), 1, others.valid.shape[1]], 1)
        velocities = _joined(robot.velocity[:, None], others.velocity)
        velocities = rotate_planes(velocities, cos, back) * self.per_speed
        clearance = observation.clearance(rotate_planes(self.probes, cos, sin) + here)
        target = observation.target
        command = follow(settings.route, target, robot, observation.pace)
        turn = command.course - robot.heading
        wanted = [command.speed * turn.cos(), command.speed * turn.sin(), command.climb]
        wanted_velocity = torch.stack(wanted[: len(self.per_speed)], 1) * self.per_speed
        distance = remaining(target, robot.position) / settings.robot.max_speed
        seconds = torch.stack(
            [distance, observation.time_left, observation.time_left - distance], 1
        )
        own = [
            velocities[:, 0],
            wanted_velocity,
            goal[:, 0],
            seconds / (2 * settings.planning.horizon),
        ]
        if observation.wind.shape[1]:
            own.append(rotate(observation.wind, cos[:, 0], back[:, 0]) / settings.robot.max_speed)
        mask = others.valid.float()
        neighbours = [
            *places.unbind(2),
            *velocities[:, 1:].unbind(2),
            *self._passing(places, velocities),
            others.radius / (2 * settings.contact.robot_radius),
            *((others.kind == kind).float() for kind in self.classes),
        ]
        features = {
            "robot": torch.cat(own, 1),
            "route": torch.cat([way.flatten(1), clearance * self.per_clearance], 1),
            "neighbours": self._pad(vector(neighbours), mask),
        }
        if self.forecast:
            features["forecast"] = self._pad(self._futures(observation, cos, back), mask)
        features = {name: value.clamp(-LIMIT, LIMIT) for name, value in features.items()}
        return features | {"mask": self._pad(mask[..., None], mask)}

    def _passing(self, places: Tensor, velocities: Tensor) -> list[Tensor]:
        """Where and when each neighbour will pass closest if all go straight; its nearness."""
        x, y, *_ = offset = places.unbind(2)
        dx, dy, *_ = closing = (2 * (velocities[:, 1:] - velocities[:, :1])).unbind(2)  # a horizon
        when = ((x * dx + y * dy) / (-1e-6 - dx * dx - dy * dy)).clamp(0, 1)
        contact = 2 * self.settings.contact.robot_radius / self.length
        miss = [
            ((start + when * move) / (4 * contact)).clamp(-1, 1)
            for start, move in zip(offset, closing, strict=True)
        ]
        nearness = contact / (x * x + y * y).sqrt().clamp(min=contact)
        return [*miss, when, nearness]

    def _futures(self, observation: Observation, cos: Tensor, sin: Tensor) -> Tensor:
        """(B, N, K × (points × D + 1)): each future's points, then its probability."""
        assert observation.forecast is not None
        offset = observation.futures(self.seconds) - observation.robot.position[:, None, None, None]
        points = rotate(offset, cos[..., None, None], sin[..., None, None]) * self.per_metre
        weight = observation.forecast.weight[..., None, None].expand(*points.shape[:3], 1)
        futures = torch.cat([points.flatten(3), weight], 3).transpose(1, 2)
        return functional.pad(futures, (0, 0, 0, self.settings.samples - futures.shape[2])).flatten(
            2
        )

    def _pad(self, rows: Tensor, mask: Tensor) -> Tensor:
        """(B, n, width) to (B, N × width), with zeros for empty slots.

        Flat, because Stable-Baselines3's checker warns of any other shape.
        """
        rows = torch.where(mask[..., None] > 0, rows, 0)
        missing = self.settings.neighbours - rows.shape[1]
        return (functional.pad(rows, (0, 0, 0, missing)) if missing else rows).flatten(1)


def _joined(*points: Tensor) -> Tensor:
    """(B, n, D) each, end to end, laid out as `vector` does."""
    return torch.cat([part.mT for part in points], 2).mT

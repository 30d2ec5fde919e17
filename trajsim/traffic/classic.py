"""ORCA and social forces as traffic: the baselines that `trajsim realism` holds a model against.

Each agent prefers the velocity that follows its recording and returns to it, and heeds the robot
alone. Both work over the ground, in metres and seconds.
"""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from trajsim._util.vectors import norm
from trajsim.config.settings import Settings
from trajsim.interfaces.traffic import Traffic
from trajsim.traffic.fitted import TINY, Fitted


class _Steered(Fitted):
    """The memory is the offset from the recording. The first trait is the time to return in."""

    memory_size = 2

    def start(self, settings: Settings, device: torch.device) -> None:
        super().start(settings, device)
        self.radii = torch.tensor(list(settings.classes.values()), device=device)
        speeds = [settings.agility(name).max_speed for name in settings.classes]
        self.top = torch.tensor(speeds, device=device)

    def step(self, traffic: Traffic) -> tuple[Tensor, Tensor]:
        dt, robot, recorded = self.settings.dt, traffic.robot, traffic.recorded()
        returning, *traits = self.traits_of(traffic)
        usual = (recorded - traffic.recorded(1))[..., :2] / dt
        preferred = usual - traffic.memory / returning[..., None]
        velocity = torch.where(traffic.age[..., None] > 1, traffic.velocity[..., :2], usual)
        to_robot = (robot.position - robot.velocity * dt)[:, None] - traffic.position
        reach = self.radii[traffic.kind] + self.settings.robot_reach
        scene = velocity, to_robot[..., :2], robot.velocity[:, None, :2], reach
        chosen = self.choose(preferred, *scene, traits)
        top = self.top[traffic.kind].maximum(norm(usual))
        chosen = chosen * (top / norm(chosen).clamp(min=TINY)).clamp(max=1)[..., None]
        offset = (traffic.memory + (chosen - usual) * dt) * (traffic.age[..., None] > 0)
        return recorded + functional.pad(offset, (0, recorded.shape[2] - 2)), offset

    @abstractmethod
    def choose(
        self,
        preferred: Tensor,
        velocity: Tensor,
        to_robot: Tensor,
        robot_velocity: Tensor,
        reach: Tensor,
        traits: Sequence[Tensor],
    ) -> Tensor:
        """The next velocity. Vectors are (B, S, 2), and `reach` (B, S) is the sum of the radii."""


class Orca(_Steered):
    """Optimal reciprocal collision avoidance (van den Berg et al., 2011), with one neighbour."""

    @staticmethod
    def bounds(settings: Settings) -> dict[str, tuple[float, float]]:
        seconds = 0.1 * settings.planning.horizon, 1.5 * settings.planning.horizon
        room = 0.0, 2 * settings.contact.personal_space
        return {"returning": seconds, "horizon": seconds, "room": room, "share": (0.5, 1.0)}

    def choose(
        self,
        preferred: Tensor,
        velocity: Tensor,
        to_robot: Tensor,
        robot_velocity: Tensor,
        reach: Tensor,
        traits: Sequence[Tensor],
    ) -> Tensor:
        horizon, room, share = traits
        ours, place = (torch.complex(*v.unbind(-1)) for v in (velocity - robot_velocity, to_robot))
        radius, distance = reach + room, place.abs().clamp(min=TINY)
        horizon = torch.where(distance > radius, horizon, self.settings.dt)
        # The velocity obstacle is a cone, cut off by a circle. Find the nearest of its edges.
        from_centre = ours - place / horizon
        along = (from_centre * place.conj()).real
        on_circle = (distance <= radius) | (-along > radius * from_centre.abs())
        side = torch.where((place.conj() * from_centre).imag > 0, 1.0, -1.0)
        leg = place.sgn() * (1j * side * (radius / distance).clamp(max=1).asin()).exp()
        outward = torch.where(on_circle, from_centre.sgn(), 1j * side * leg)
        depth = torch.where(
            on_circle, radius / horizon - from_centre.abs(), -(ours * outward.conj()).real
        )
        normal = torch.view_as_real(outward)
        short = share * depth - ((preferred - velocity) * normal).sum(-1)
        return preferred + normal * short.clamp(min=0)[..., None]


class SocialForces(_Steered):
    """Helbing and Molnár's social forces, with Johansson's elliptical field (2007)."""

    @staticmethod
    def bounds(settings: Settings) -> dict[str, tuple[float, float]]:
        horizon, space = settings.planning.horizon, settings.contact.personal_space
        return {
            "returning": (0.1 * horizon, 1.5 * horizon),
            "relaxation": (settings.dt, 0.5 * horizon),
            "strength": (0.0, 40 * space / horizon**2),
            "range": (0.2 * space, 6 * space),
            "anticipation": (0.0, horizon),
            "rear": (0.0, 1.0),
        }

    def choose(
        self,
        preferred: Tensor,
        velocity: Tensor,
        to_robot: Tensor,
        robot_velocity: Tensor,
        reach: Tensor,
        traits: Sequence[Tensor],
    ) -> Tensor:
        relaxation, strength, field, anticipation, rear = traits
        stride = (robot_velocity - velocity) * anticipation[..., None]
        now, later = -to_robot, -to_robot - stride
        total = norm(now) + norm(later)
        minor = (total.square() - norm(stride).square()).clamp(min=1e-4).sqrt() / 2
        away = (functional.normalize(now, dim=-1) + functional.normalize(later, dim=-1)) / 2
        ahead = (1 + functional.cosine_similarity(velocity, to_robot, dim=-1)) / 2
        size = strength * (-minor / field).exp() * total / (2 * minor) * (rear + (1 - rear) * ahead)
        force = (preferred - velocity) / relaxation[..., None] + size[..., None] * away
        return velocity + force * self.settings.dt

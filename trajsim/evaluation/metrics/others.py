"""What the robot costs the others, and how lifelike they stay once they leave the recording."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trajsim._util.vectors import norm
from trajsim.config.settings import Settings
from trajsim.data.paths import project
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.state import FAR
from trajsim.datatypes.terrain import Terrain
from trajsim.datatypes.timeline import AGE, AGENT, KIND
from trajsim.engine.contact import swept_gap
from trajsim.evaluation.metrics.names import SOURCES
from trajsim.interfaces.metric import OtherTracks

TIE_BREAK = 0.02  # of the robot's top speed: a point of a path is this much further for each second


class Crowd(NamedTuple):
    """The others' positions through an episode, or through each of a batch."""

    position: Tensor  # (T + 1, D, S) metres
    undisturbed: Tensor  # the same, had there been no robot
    recorded: Tensor
    tags: Tensor  # (T + 1, 3, S)

    @property
    def astray(self) -> Tensor:
        """(T + 1, S) who is not where the recording has them."""
        return (self.position != self.recorded).any(-2) & (self.tags[..., AGE, :] >= 0)


def costs(crowd: Crowd, settings: Settings) -> dict[str, float]:
    """Sums over the others of each one's greatest delay along its path, and distance from it."""
    age, position, undisturbed = (t.numpy() for t in (crowd.tags[:, AGE], *crowd[:2]))
    step, slot = np.nonzero((position != undisturbed).any(1) & (age >= 0))
    delay = deviation = 0.0
    for begun, one in set(zip((step - age[step, slot]).tolist(), slot.tolist(), strict=True)):
        steps = np.arange(len(age))
        own = (age[:, one] == steps - begun) & (steps >= begun)
        ours, theirs = position[own, :, one], undisturbed[own, :, one]
        distance, along = project(ours, theirs)  # (points, segments)
        late = (np.arange(len(ours))[:, None] - along) * settings.dt
        cost = distance + TIE_BREAK * settings.robot.max_speed * np.abs(late)
        nearest = np.arange(len(ours)), cost.argmin(1)
        delay += max(float(late[nearest].max()), 0.0)
        deviation += float(distance[nearest].max())
    return {"others_delay": delay, "others_deviation": deviation}


def realism(crowd: Crowd, settings: Settings, terrain: Terrain, layout: int) -> dict[str, float]:
    """Realism metrics, simulated and recorded: means over the steps at which an agent is astray."""
    stride, dt, age = settings.stride, settings.forecast.dt, crowd.tags[:, AGE]
    counted = crowd.astray & (age >= 2 * stride)
    counted[: 2 * stride] = False
    step, slot = counted.nonzero().unbind(1)
    radii = torch.tensor(list(settings.classes.values()))[crowd.tags[:, KIND]]
    nobody = ((age < 0) | (radii == 0))[step] | (torch.arange(age.shape[1]) == slot[:, None])
    reach = radii[step] + radii[step, slot, None]
    columns: dict[str, float] = {}
    for source, position in zip(SOURCES, (crowd.position, crowd.recorded), strict=True):
        now, before, earlier = (position[step - back * stride, :, slot] for back in range(3))
        offset = (position[step] - now[..., None]).unbind(1)
        gap = swept_gap(offset, offset, reach, settings.contact.height)
        gap = gap.masked_fill(nobody, FAR).amin(1)
        values = {
            "speed": norm(now - before) / dt,
            "acceleration": norm(now - 2 * before + earlier) / dt**2,
            "spacing": gap[gap < FAR],
            "contact": gap < 0,
            "off_map": terrain.clearance(torch.tensor([layout]), now[None]) < 0,
        }
        columns |= {f"{source}_{name}": float(v.float().mean()) for name, v in values.items()}
    return columns


def detours(crowd: Crowd) -> tuple[Array, Array, Array]:
    """The step, id and position (n, D) of every moment at which an agent is astray."""
    step, slot = crowd.astray.nonzero().unbind(1)
    agent, position = crowd.tags[step, AGENT, slot], crowd.position[step, :, slot]
    return step.numpy(), agent.numpy(), position.numpy()


def by_agent(position: Array, tags: Array, settings: Settings) -> OtherTracks:
    """Each agent's track, from positions (T + 1, D, S) and tags (T + 1, 3, S) by slot."""
    step, slot = np.nonzero(tags[:, AGE] >= 0)
    ids, first, agent = np.unique(tags[step, AGENT, slot], return_index=True, return_inverse=True)
    tracks = np.full((len(ids), *position.shape[:2]), np.nan, np.float32)
    tracks[agent, step] = position[step, :, slot]
    return OtherTracks(ids, np.array(list(settings.classes))[tags[step, KIND, slot][first]], tracks)

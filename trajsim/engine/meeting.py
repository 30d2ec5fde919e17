"""How near the robot comes to the others in a step, and whose fault a contact is."""

from typing import NamedTuple

import torch
from torch import Tensor

from trajsim._util.vectors import norm
from trajsim.config.settings import Settings
from trajsim.datatypes.robot import STOPPED
from trajsim.datatypes.state import FAR, NOBODY, State
from trajsim.datatypes.timeline import AGE, AGENT, KIND
from trajsim.engine import bodies, contact


class Meeting(NamedTuple):
    """How near each of B robots came to the others in a step."""

    gap: Tensor  # (B,) metres, the least
    time_to_collision: Tensor  # (B,) seconds, the least
    at_fault: Tensor  # (B,) bool
    struck: Tensor  # (B,) id of who was touched, or NOBODY
    passing: Tensor  # (B,) m/s: the greatest relative speed within anyone's space, if it moved
    excused: Tensor  # (B, S) as in State
    touched_excused: Tensor  # (B,) bool


def meet(settings: Settings, radii: Tensor, state: State, moved: State) -> Meeting:
    """The Meeting of the step between two states. `radii` (classes,) are in metres."""
    robot, tags = moved.robot, moved.tags
    age, radius = tags[:, AGE], radii[tags[:, KIND]]
    after = moved.trail[:, -1] - robot.position[..., None]
    before = state.trail[:, -1] - state.robot.position[..., None]
    start, end, ghost = contact.sweep(before, after, age, radius)
    pair = None
    if state.body is None or moved.body is None:
        radius, height = radius + settings.contact.robot_radius, settings.contact.height
        gap = contact.swept_gap(start, end, radius, height)
        onset = contact.time_to_contact(start, end, radius, height)
    else:
        headings = state.robot.heading, robot.heading
        pair = bodies.Pair.of(settings, headings, (state.body, moved.body), age, radius)
        gap = bodies.swept_gap(start, end, pair)
        onset = bodies.time_to_contact(start, end, pair)
        # That ignores turning, which can bring them together within the step.
        onset = torch.where(gap < 0, onset.clamp(max=1), onset)
    # Flags are kept as numbers: compiled code stores and reduces those several times as fast.
    space, gap = settings.contact.personal_space, gap.masked_fill(ghost, FAR)
    # Nobody could avoid one who comes so near so soon after appearing.
    is_new = age < settings.steps(settings.contact.newcomer_time)
    excused = torch.where(gap < space, state.excused.masked_fill(is_new, 1), 0)
    touched_excused, gap = (gap * excused).amin(1) < 0, gap.masked_fill(excused > 0, FAR)
    onset = onset.masked_fill(gap >= FAR, FAR)
    squared = (end[0] - start[0]).square() + (end[1] - start[1]).square()
    passing = torch.where(gap < space, squared, 0).amax(1).sqrt() / settings.dt

    touched, share = gap < 0, onset.clamp(max=1)
    velocity = torch.lerp(
        state.robot.velocity[..., None], robot.velocity[..., None], share[:, None]
    )
    if pair is not None:
        start = end = bodies.point_of_contact(start, end, share, pair)
    blameless = contact.blameless(start, end, share, velocity.unbind(1))
    soonest = onset.amin(1)
    return Meeting(
        gap.amin(1),
        torch.where(soonest < FAR, (soonest - 1).clamp(min=0) * settings.dt, FAR),
        gap.masked_fill(blameless, FAR).amin(1) < 0,
        torch.where(touched, tags[:, AGENT], NOBODY).amax(1),
        passing * (norm(robot.velocity) > STOPPED),
        excused,
        touched_excused,
    )

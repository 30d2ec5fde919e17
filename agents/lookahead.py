"""Trying plans out: where they lead, and whom they meet. The planners and `risk` share this."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from trajsim._compile.compiler import Compiler
from trajsim._util.trees import map_tensors
from trajsim._util.vectors import norm
from trajsim.config.settings import Settings
from trajsim.datatypes.observation import Observation
from trajsim.datatypes.route import Route
from trajsim.engine import bodies, conduct, route

from .foresight import Boxes, Encounters, Given, PlanEnds, advance, knots
from .manoeuvres import Temper

WAYPOINTS = 32  # routes are padded to a multiple of this, so that suites share compiled code
TURNING = 1.0  # m/s: a forecast that is any slower says nothing of where a body will face
LEAST = 0.75  # personal spaces of margin round a forecast that is certain
FALLS = 5.0  # times by which the risk falls by e across a margin

Stepper = Callable[[Given, Tensor, Tensor, PlanEnds], PlanEnds]


class Trial(NamedTuple):
    """Where M plans lead in each of B episodes."""

    end: PlanEnds
    path: Tensor  # (B, D, steps + 1, M) metres
    velocity: Tensor  # (B, D, steps + 1, M) m/s
    heading: Tensor  # (B, steps, M) radians


class Outlook(NamedTuple):
    """What is expected of the N others, at the T + 1 `knots` of a plan."""

    futures: Tensor  # (B, N, D, K, T + 1) metres
    weight: Tensor  # (B, N, K)
    margin: Tensor  # (B, N, K, T) metres to keep
    reach: Tensor  # (B, N) metres: the sum of the radii


class Lookahead:
    """Rolls plans through the robot's dynamics for `steps` steps of `settings.dt`."""

    def __init__(self, settings: Settings, temper: Temper, steps: int, device: torch.device):
        self.settings, self.temper = settings, temper
        self.seconds = torch.arange(steps + 1, device=device) * settings.dt
        self.fading = temper.discount / settings.planning.horizon  # of a risk's logarithm, a second
        self.discount = (-self.fading * self.seconds[1:]).exp()
        every = knots(steps + 1, torch.zeros((), dtype=torch.long))
        self.knots = every[every <= steps].to(device)
        self.outline = bodies.outline_of(settings, self.seconds)

    def stepper(self, compiler: Compiler) -> Stepper:
        """What `roll_out` advances plans with."""
        return compiler.for_parts([self.settings.robot]).compile(advance, self.settings)

    def roll_out(self, step: Stepper, observation: Observation, plans: Tensor) -> Trial:
        """Try plans (B, 3, 5, M)."""
        table = observation.route.table
        padded = torch.arange(-(-table.shape[1] // WAYPOINTS) * WAYPOINTS, device=table.device)
        way = Route(table[:, padded.clamp(max=table.shape[1] - 1)])
        outline = None if self.outline is None else self.outline.expand(len(plans), -1, -1)
        given = Given(observation.terrain, observation.layout, way, plans.contiguous(), outline)
        zero = torch.zeros_like(observation.pace)
        assert observation.conduct is not None
        lapses = observation.conduct.tally[:, conduct.LAPSES]
        so_far = observation.waypoint, zero + 1, zero, zero, lapses, 0 * lapses
        start = PlanEnds(*observation.robot, *so_far)
        ends = [map_tensors(lambda t: t[..., None].repeat_interleave(plans.shape[-1], -1), start)]
        for seconds, discount in zip(self.seconds, self.discount, strict=False):
            ends.append(step(given, seconds, discount, ends[-1]))
        return Trial(
            ends[-1],
            torch.stack([each.position for each in ends], 2),
            torch.stack([each.velocity for each in ends], 2),
            torch.stack([each.heading for each in ends[1:]], 1),
        )

    def rest(self, observation: Observation, end: PlanEnds) -> Tensor:
        """(B, M) the least seconds from each plan's end to the goal."""
        position, target = end.position.mT, observation.route.at(end.waypoint)
        offset, distance = (target.position - position)[..., :2], route.remaining(target, position)
        speed = (end.velocity.mT[..., :2] * offset).sum(-1) / norm(offset).clamp(min=1e-3)
        return self.settings.robot.least_time(distance, speed) * end.going

    def outlook(self, observation: Observation, doubt: Tensor) -> Outlook:
        """The forecast, or with none the others' straight paths.

        Args:
            observation: The present.
            doubt: Metres of margin beyond the least, which broadcast to (B, K, N, T).
        """
        others, seconds, made = observation.others, self.seconds[self.knots], observation.forecast
        futures = observation.expected(seconds).permute(0, 2, 4, 1, 3)
        weight = torch.ones_like(others.radius[:, None]) if made is None else made.weight_by_agent
        margin = LEAST * self.settings.contact.personal_space + doubt
        margin = margin.expand(*weight.shape, seconds.shape[0] - 1).transpose(1, 2)
        return Outlook(futures, weight.mT, margin, others.radius + self.settings.robot_reach)

    def encounters(
        self, observation: Observation, trial: Trial, outlook: Outlook, row: Tensor, other: Tensor
    ) -> Encounters:
        """The Encounters of the plans of episodes `row` (P,) with their agents `other` (P,)."""
        futures, weight, margin, reach = (each[row, other] for each in outlook)
        seconds, falloff, others = self.seconds[self.knots], FALLS / margin, observation.others
        vagueness = (falloff * reach[:, None, None]).reciprocal().log1p()
        danger = -self.temper.vague * vagueness - self.fading * seconds[1:]
        boxes = None
        if others.size is not None and others.heading is not None:
            ours, theirs = trial.heading[:, self.knots[1:] - 1][row], others.heading[row, other]
            now, move = torch.stack([theirs.cos(), theirs.sin()], 1), futures.diff()
            length = move.square().sum(1, keepdim=True).sqrt()
            facing = (move / length).where(length > TURNING * seconds.diff(), now[..., None, None])
            ours = torch.stack([ours.cos(), ours.sin()], 1)
            boxes = Boxes(ours, facing, others.size[row, other] / 2)
        path, steps = trial.path[:, :, self.knots][row], trial.end.steps[row]
        return Encounters(path, steps, futures, weight, reach, danger, falloff, boxes)


def every_pair(observation: Observation) -> tuple[Tensor, Tensor]:
    """(B × N,) each: the episode and the slot of all the others."""
    scenes, slots = observation.others.valid.shape
    every = torch.arange(scenes * slots, device=observation.step.device)
    return every // slots, every % slots

"""A sampling planner: try many manoeuvres against every forecast future, and take the cheapest.

A plan is not a list of controls. It is three phases of the route follower: two of a given length,
each with a speed and an offset in course and climb, then the follower alone at a third speed. So
few numbers are searched well by 128 samples, and every plan ends on the way to the goal.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from trajsim.agent import Agent, Setup
from trajsim.engine import noise, route
from trajsim.engine.accelerate import compiled
from trajsim.engine.contact import swept_gap
from trajsim.engine.dynamics import Command, Robot
from trajsim.engine.observation import Observation
from trajsim.tensors import map_tensors, norm

# A plan is (3 phases, 4): seconds, then speed, course and climb, each from -1 to 1.
SECONDS, SPEED, COURSE, CLIMB = range(4)
REFINED = 0.4  # share of samples that are small changes to the last best plan
SHOWN = 8  # rejected paths kept for playback
MAX_COURSE = 1.4  # radians
# Costs, in units of one horizon of travel time.
INTRUSION, OUT_OF_BOUNDS, TIMEOUT = 25.0, 15.0, 0.5
LATENESS, SWERVING, CLIMBING = 20.0, 1.0, 0.2  # for a whole horizon of each
DISCOUNT = 2.0  # risks at the horizon count exp(-DISCOUNT) times as much as those now


class Rollout(NamedTuple):
    robot: Robot  # (B, M, ...)
    waypoint: Tensor  # (B, M)
    going: Tensor  # (B, M) bool: not yet at the goal
    seconds: Tensor  # (B, M) spent so far
    outside: Tensor  # (B, M) the worst breach of the bounds
    risk: Tensor  # (B, K, M) the worst intrusion in each future


class Ahead(NamedTuple):
    """One step of the horizon."""

    seconds: Tensor  # () at its start
    start: Tensor  # (B, D, K, N) the others, in metres
    end: Tensor


class Mppi(Agent):
    """`margin` (a, b) is the gap a + b t to keep at t seconds ahead; by default the scenario's."""

    def __init__(self, samples: int = 128, margin: tuple[float, float] | None = None) -> None:
        self.samples, self.chosen_margin = samples, margin

    def start(self, setup: Setup) -> None:
        self.settings = settings = setup.settings
        margins = settings.planning.margins
        self.margin = self.chosen_margin or margins.get(setup.predictor or "", margins["default"])
        self.horizon = settings.planning.horizon
        self.seconds = (
            torch.arange(settings.steps(self.horizon) + 1, device=setup.device) * settings.dt
        )
        self.advance = compiled(self._advance, setup.device) if setup.compile else self._advance

    def reset(self, observation: Observation) -> None:
        self.best = observation.pace.new_zeros(len(observation.pace), 3, 4)
        self.best[:, :, SPEED] = 1

    def act(self, observation: Observation) -> Tensor:
        plans = self._sample(observation)
        cost, paths = self._roll_out(observation, plans)
        rows, best = torch.arange(len(cost), device=cost.device), cost.argmin(1)
        chosen, rejected = plans[rows, :, :, best], paths[:, :: -(-self.samples // SHOWN)]
        self.plans = torch.cat([paths[rows, best, None], rejected], 1)
        self.best = _shifted(chosen, self.settings.dt)
        return self._action(chosen, observation.target, observation.robot, self.seconds[0])

    def _sample(self, observation: Observation) -> Tensor:
        """(B, 3, 4, M): the last best plan, small changes to it, new ones, and the follower."""
        key = noise.mix(observation.key, noise.PLANNER)
        draw = 2 * noise.uniform(key, 3, 4, self.samples) - 1
        size = torch.linspace(0, 1, self.samples, device=key.device)
        fresh = draw.clone()
        fresh[:, :, SECONDS] = (draw[:, :, SECONDS] + 1) * (0.3 * self.horizon)
        fresh[:, :, SPEED] = 1 - (draw[:, :, SPEED] + 1).square() / 2  # most are fast
        fresh[:, :, COURSE:] = draw[:, :, COURSE:] * ((size - REFINED) / (1 - REFINED)).clamp(min=0)
        change = draw * (size / REFINED * 0.35)
        change[:, :, SECONDS] *= 0.5 * self.horizon
        plans = torch.where(size < REFINED, self.best[..., None] + change, fresh)
        plans[..., -1] = 0
        plans[:, :, SPEED, -1] = 1
        plans[:, :, SECONDS].clamp_(min=0)
        plans[:, :, SPEED:].clamp_(-1, 1)
        return plans

    def _roll_out(self, observation: Observation, plans: Tensor) -> tuple[Tensor, Tensor]:
        """Each plan's cost (B, M) and path (B, M, T, D)."""
        futures, weight, radius = self._obstacles(observation)

        def spread(tensor: Tensor) -> Tensor:
            return tensor[:, None].repeat_interleave(self.samples, 1)

        zeros = spread(torch.zeros_like(observation.pace))
        rollout = Rollout(
            *map_tensors(spread, (observation.robot, observation.waypoint)),
            going=zeros == 0,
            seconds=zeros.clone(),
            outside=zeros.clone(),
            risk=zeros[:, None].repeat(1, weight.shape[1], 1),
        )
        known = observation._replace(history=None, forecast=None)
        path = []
        for step in range(len(self.seconds) - 1):
            ahead = Ahead(self.seconds[step].clone(), futures[step], futures[step + 1])
            rollout = self.advance(known, plans, radius, rollout, ahead)
            path.append(rollout.robot.position)

        dynamics, robot = self.settings.robot, rollout.robot
        target = observation.route.at(rollout.waypoint)
        distance = route.remaining(target, robot.position)
        slowness = 1 - norm(robot.velocity) / dynamics.max_speed
        catching_up = slowness.square() * (dynamics.max_speed / (2 * dynamics.acceleration))
        arrival = rollout.seconds + (distance / dynamics.max_speed + catching_up) * rollout.going
        # What lies past the horizon will not go perfectly, so keep some time in hand for it.
        late = arrival + 0.15 * (arrival - rollout.seconds) - observation.time_left[:, None]
        cost = (arrival + LATENESS * late.clamp(min=0)) / self.horizon + TIMEOUT * (late > 0)
        size = SWERVING * plans[:, :2, COURSE].abs() + CLIMBING * plans[:, :2, CLIMB].abs()
        detour = (size * plans[:, :2, SECONDS]).sum(1) / self.horizon
        cost = cost + OUT_OF_BOUNDS * rollout.outside + detour
        return cost + INTRUSION * (weight[..., None] * rollout.risk).sum(1), torch.stack(path, 2)

    def _obstacles(self, observation: Observation) -> tuple[list[Tensor], Tensor, Tensor]:
        """The others at each step (B, D, K, N), weights (B, K), and summed radii (B, N)."""
        others, scenes = observation.others, len(observation.pace)
        radius = others.radius + self.settings.contact.robot_radius
        if observation.forecast is None:
            futures = others.position[:, None, :1, None].expand(-1, -1, -1, len(self.seconds), -1)
            weight, radius = radius.new_zeros(scenes, 1), radius[:, :1]
        else:
            solid = (others.radius > 0)[:, None, :, None, None]
            futures = torch.where(solid, observation.futures(self.seconds), 1e7)
            weight = observation.forecast.weight
        return [step.contiguous() for step in futures.permute(3, 0, 4, 1, 2)], weight, radius

    def _advance(
        self, known: Observation, plans: Tensor, radius: Tensor, rollout: Rollout, ahead: Ahead
    ) -> Rollout:
        settings, before, going = self.settings, rollout.robot, rollout.going
        target = known.route.at(rollout.waypoint)
        robot = settings.robot.step(
            before, self._action(plans, target, before, ahead.seconds), settings.dt
        )
        seconds = ahead.seconds + settings.dt
        margin = self.margin[0] + self.margin[1] * seconds
        discount = (seconds * (-DISCOUNT / self.horizon)).exp() * going

        def offset(others: Tensor, position: Tensor) -> list[Tensor]:
            """(B, K, N, M) for each coordinate: plans come last, so that they fill the vectors."""
            planes = position.transpose(1, 2).contiguous()
            return list((others[..., None] - planes[:, :, None, None]).unbind(1))

        start, end = offset(ahead.start, before.position), offset(ahead.end, robot.position)
        gap = swept_gap(start, end, radius[:, None, :, None], settings.contact.height).amin(2)
        intrusion = (
            ((margin - gap) / (margin + settings.contact.robot_radius)).clamp(min=0).square()
        )
        leeway = settings.contact.height / 15 if settings.contact.height else settings.map.cell
        breach = (1 - known.clearance(robot.position) / leeway).clamp(min=0)
        there = route.arrived(settings.route, known.route.goal[:, None], target, before, robot)
        return Rollout(
            robot=robot,
            waypoint=rollout.waypoint + route.passed(settings.route, target, robot.position),
            going=going & ~there,
            seconds=rollout.seconds + going * settings.dt,
            outside=torch.maximum(rollout.outside, breach.square().minimum(breach) * discount),
            risk=torch.maximum(rollout.risk, intrusion * discount[:, None]),
        )

    def _action(
        self, plans: Tensor, target: route.Waypoint, robot: Robot, seconds: Tensor
    ) -> Tensor:
        """What plans (B, 3, 4) or (B, 3, 4, M) do at this many seconds into them."""
        dynamics = self.settings.robot
        first, second, last = plans.unbind(1)
        in_first, in_either = (
            seconds < first[:, SECONDS],
            seconds < first[:, SECONDS] + second[:, SECONDS],
        )
        phase = torch.where(in_first[:, None], first, second)
        share = (torch.where(in_either, phase[:, SPEED], last[:, SPEED]) + 1) / 2
        speed = dynamics.min_speed + share * (dynamics.max_speed - dynamics.min_speed)
        command = route.follow(self.settings.route, target, robot, speed)
        course = command.course + phase[:, COURSE] * in_either * MAX_COURSE
        climb = command.climb + phase[:, CLIMB] * in_either * (2 * getattr(dynamics, "climb", 0.0))
        return dynamics.steer(robot, Command(course, speed, climb), self.settings.dt)


def _shifted(plan: Tensor, dt: float) -> Tensor:
    """The same (B, 3, 4) plan one step later. When its first phase is over, the second moves up."""
    plan = plan.clone()
    plan[:, 0, SECONDS] -= dt
    following = torch.stack([plan[:, 1], plan[:, 2] * 0, plan[:, 2]], 1)
    following[:, 0, SECONDS] += plan[:, 0, SECONDS]
    following[:, 1, SPEED] = plan[:, 2, SPEED]
    return torch.where(plan[:, :1, SECONDS, None] <= 0, following, plan)

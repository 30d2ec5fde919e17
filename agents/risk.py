"""The observation block `risk`: what each of a few manoeuvres would lead to."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from trajsim._compile.compiler import Compiler
from trajsim._util.trees import take_rows
from trajsim._util.vectors import norm
from trajsim.config.settings import Settings
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.forecast import Forecast, extrapolate
from trajsim.datatypes.observation import Observation, Others
from trajsim.datatypes.route import Route
from trajsim.dynamics.actuators import bare
from trajsim.dynamics.multirotor import Multirotor
from trajsim.dynamics.point_mass import PointMass
from trajsim.engine.conduct import limits_of
from trajsim.interfaces.dynamics import Dynamics
from trajsim.interfaces.observation_block import ObservationBlock, RobotFrame
from trajsim.sensors.scaled import LIMIT

from . import manoeuvres
from .foresight import Encounters, PlanEnds, risks_by_time
from .lookahead import Lookahead, Trial, every_pair
from .manoeuvres import CLIMB, COURSE, HASTE, SECONDS, SPEED

MANOEUVRES = 32
# What is told of each, before its first action.
COLUMNS = ("soon", "later", "last", "fast_pass", "outside", "delay", "lateness", "lapse")
STEPS = 10  # of a rollout, which lasts a planning horizon
THREATS = 6  # of the neighbours, whose futures are measured
HELD, WAITED = 0.3, 0.7  # horizons before a manoeuvre returns to the route
DRIFT = 0.15  # of the way that another will go: the margin for a forecast's error
SMALL = 0.02  # the risk below which its column is linear, and above which logarithmic


class RiskBlock(ObservationBlock):
    """For each of 32 manoeuvres: its risks by the forecast, its delay, and its first action.

    With no predictor the others are taken to keep their velocities.
    """

    name = "risk"
    compiles = False  # unrolled within the step, its rollout would take minutes to compile
    capturable = True

    def start(self, settings: Settings, device: torch.device) -> None:
        self.settings, robot = settings, bare(settings.robot)
        coarse = replace(settings, dt=settings.planning.horizon / STEPS, robot=_steerable(robot))
        temper = manoeuvres.temper_of(settings)._replace(discount=0.0)
        self.lookahead = Lookahead(coarse, temper, STEPS, device)
        plans = _repertoire(settings)
        mirrored = plans.clone()
        mirrored[:, COURSE] *= -1
        same = (plans[..., None] == mirrored[..., None, :]).all(0).all(0)
        self.plans, self.twins = plans.to(device), same.int().argmax(0).numpy()
        self.judge = _Judge(settings, self.lookahead)
        self.compile(Compiler(False, device))

    def compile(self, compiler: Compiler) -> None:
        """In parts, since a kernel that both gathers and measures does not vectorise."""
        self.step = self.lookahead.stepper(compiler)
        self.encounters = compiler.compile(_Judge.encounters, self.judge)
        self.risks = compiler.compile(risks_by_time, self.lookahead.settings)
        self.columns = compiler.for_parts([self.settings.robot]).compile(_Judge.columns, self.judge)

    def space(self, settings: Settings) -> spaces.Box:
        width = len(COLUMNS) + settings.robot.action_space.shape[0]
        return spaces.Box(-LIMIT, LIMIT, (MANOEUVRES * width,), np.float32)

    def observe(self, observation: Observation, frame: RobotFrame) -> Tensor:
        robot, own = observation.robot, self.lookahead.settings.robot.extra_size
        plans = self.plans.expand(len(robot.heading), -1, -1, -1)
        simple = robot._replace(
            extra=robot.extra[:, :own] if own and robot.extra is not None else None
        )
        trial = self.lookahead.roll_out(self.step, observation._replace(robot=simple), plans)
        rest = self.lookahead.rest(observation, trial.end)
        # The one waypoint and no map, so that all suites share the compiled code.
        rows = torch.arange(len(plans), device=plans.device)
        route = Route(observation.route.table[rows, observation.waypoint, None])
        others, made = self._threats(observation, trial)
        unread: Any = dict.fromkeys(("terrain", "history", "lidar", "recorded", "episode"))
        seen = observation._replace(settings=self.settings, route=route, **unread)
        seen = seen._replace(others=others, forecast=made)
        risks = self.risks(self.encounters(seen, trial)).unflatten(0, seen.others.radius.shape)
        return self.columns(seen._replace(forecast=None), trial.end, rest, plans, risks)

    def _threats(self, seen: Observation, trial: Trial) -> tuple[Others, Forecast | None]:
        """The few others who, going straight, would come nearest to a manoeuvre; their forecast."""
        others, made, knots = seen.others, seen.forecast, self.lookahead.knots
        straight = extrapolate(others.position, others.velocity, self.lookahead.seconds[knots])
        low, high = (end.mT[:, None] for end in trial.path[:, :, knots].aminmax(dim=-1))
        apart = norm(straight - straight.clamp(low, high)).amin(2)
        apart = apart + 0.1 * norm(others.position - seen.robot.position[:, None])
        apart = apart.where(others.radius > 0, torch.inf)
        rows = torch.arange(len(apart), device=apart.device)[:, None]
        slot = apart.topk(min(THREATS, apart.shape[1]), largest=False).indices
        if made is not None:
            steps = self.settings.planned_forecast_steps + 2
            position = made.position[..., :steps, :].transpose(1, 2)[rows, slot].transpose(1, 2)
            own = made.weight_by_agent.mT[rows, slot].mT
            made = Forecast(position, made.weight, made.valid[rows, slot], made.dt, own_weight=own)
        return take_rows(others, (rows, slot)), made

    def mirror(self, values: Array) -> Array | None:
        rows = values.reshape(*values.shape[:-1], MANOEUVRES, -1)[..., self.twins, :]
        if (actions := self.settings.robot.mirror(rows[..., len(COLUMNS) :])) is None:
            return None
        return np.concatenate([rows[..., : len(COLUMNS)], actions], -1).reshape(values.shape)


class _Judge:
    """Turns a Trial into the block's values."""

    def __init__(self, settings: Settings, lookahead: Lookahead) -> None:
        self.settings, self.lookahead = settings, lookahead
        self.lapse_limits = lookahead.seconds.new_tensor(limits_of(settings)[-2:])[:, None] + 1e-3

    def encounters(self, seen: Observation, trial: Trial) -> Encounters:
        """Of every episode with each of its slots."""
        look, settings = self.lookahead, self.settings
        least = settings.contact.personal_space / settings.planning.horizon
        rate = least + DRIFT * norm(seen.others.velocity)[:, None, :, None]
        outlook = look.outlook(seen, rate * look.seconds[look.knots][1:])
        return look.encounters(seen, trial, outlook, *every_pair(seen))

    def columns(
        self, seen: Observation, end: PlanEnds, rest: Tensor, plans: Tensor, risks: Tensor
    ) -> Tensor:
        """(B, M × columns), given the risks (B, N, 4, M) of each slot."""
        look, horizon = self.lookahead, self.settings.planning.horizon
        risks = torch.where(seen.others.radius[..., None, None] > 0, risks, 0).sum(1)
        arrival = end.steps * look.settings.dt + rest
        columns = [
            *((risks / SMALL).log1p() / 2).unbind(1),
            2 * end.outside.log1p(),
            4 * (arrival - arrival[:, :1]) / horizon,
            (4 * (arrival - seen.time_left[:, None]) / horizon).tanh(),
            (end.worst / self.lapse_limits).amax(1).clamp(max=2),
            *self._first_actions(seen, plans).unbind(2),
        ]
        return torch.stack(columns, 2).flatten(1)

    def _first_actions(self, seen: Observation, plans: Tensor) -> Tensor:
        """(B, M, A); zeros for a robot with no `steer`."""
        robot = self.settings.robot
        if not robot.steers:
            return plans.new_zeros(plans.shape[0], MANOEUVRES, *robot.action_space.shape)
        each = torch.zeros_like(plans[:, 0, 0]).long()
        rows = torch.arange(each.shape[0], device=each.device)[:, None] + each
        now = seen.route.at(each), take_rows(seen.robot, rows), self.lookahead.seconds[0]
        return manoeuvres.action(self.settings, plans, *now)


def _repertoire(settings: Settings) -> Tensor:
    """(3, 5, M) the manoeuvres, as plans. The first follows the route flat out."""
    horizon, flying = settings.planning.horizon, settings.robot.dimensions == 3
    rows = [(HELD * (1.5 if flying else 1), *each) for each in manoeuvres.basic_moves(flying)]
    rows += [(WAITED, speed, 0, 0) for speed in ((0,) if flying else (0.35, -0.3, -1))]
    rows += [(1, -1, 0, 0)]
    plans = manoeuvres.flat_out(torch.zeros(MANOEUVRES))
    plans[:, 0, [SECONDS, SPEED, COURSE, CLIMB]] = torch.tensor(rows, dtype=plans.dtype)
    plans[:, 0, SECONDS] *= horizon
    plans[:, :, HASTE] = manoeuvres.smooth_haste(flying)
    if flying:  # it then takes the gates on the same side
        plans[:, 2, COURSE:] = plans[:, 0, COURSE:].sign()
    return plans.permute(1, 2, 0).contiguous()


def _steerable(robot: Dynamics) -> Dynamics:
    """The robot; or if it has no `steer`, one of its speed and size that goes in any direction."""
    if robot.steers:
        return robot
    top, push = robot.max_speed, robot.acceleration
    if robot.dimensions == 2:
        return PointMass("point-mass", top, push, length=robot.length, width=robot.width)
    return Multirotor("multirotor", top, push, 90.0, top / 10, top / 10)

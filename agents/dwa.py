"""The dynamic window approach (Fox, Burgard and Thrun), with obstacles that move."""

import torch
from torch import Tensor

from trajsim._util.trees import take_rows
from trajsim._util.vectors import bearing, norm, vector, wrap
from trajsim.datatypes.observation import Observation
from trajsim.datatypes.robot import Robot
from trajsim.datatypes.route import remaining
from trajsim.datatypes.state import FAR
from trajsim.engine import bodies
from trajsim.engine.contact import swept_gap
from trajsim.interfaces.agent import Agent, Setup, check_on_the_ground

GRID = 81  # actions that are tried, evenly spread over the action space
POINTS = 6  # along each arc


class Dwa(Agent):
    """Tries the velocities that the robot can soon reach, each along an arc of constant curvature.

    Of the arcs that are free, it takes the best by heading, clearance and speed. If none is, it
    takes the one that stays free for longest. The others follow their likeliest futures, or with
    no predictor keep their velocities. It needs no `steer`.

    Args:
        window: The planning horizons for which an action is held, to reach a velocity.
        sight: The planning horizons that an arc lasts.
        clearance: The weight of room, up to two personal spaces, beside 1 for heading.
        speed: The weight of speed.
    """

    reads_regions = False

    def __init__(
        self, window: float = 0.15, sight: float = 0.5, clearance: float = 0.5, speed: float = 0.3
    ) -> None:
        self.window, self.sight, self.clearance, self.speed = window, sight, clearance, speed

    def start(self, setup: Setup) -> None:
        check_on_the_ground("dwa", settings := setup.settings)
        space, horizon = settings.robot.action_space, settings.planning.horizon
        count = max(round(GRID ** (1 / space.shape[0])), 3)
        axes = [torch.linspace(*ends, count) for ends in zip(space.low, space.high, strict=True)]
        self.actions = torch.cartesian_prod(*axes).view(-1, len(axes)).to(setup.device)
        self.held = max(settings.steps(self.window * horizon), 1)
        self.pause = max(self.sight * horizon - self.held * settings.dt, settings.dt) / POINTS
        later = self.held * settings.dt + self.pause * torch.arange(1, POINTS + 1)
        self.seconds = torch.cat([torch.tensor([0, self.held * settings.dt]), later])
        self.seconds = self.seconds.to(setup.device)
        self.outline = bodies.outline_of(settings, self.seconds)

    def act(self, observation: Observation) -> Tensor:
        settings, target = observation.settings, observation.target
        reached, path, heading = self._arcs(observation)
        to_goal = (observation.route.goal[:, None, None] - path).unbind(-1)
        ends = [each[..., :-1] for each in to_goal], [each[..., 1:] for each in to_goal]
        arrives = swept_gap(*ends, settings.route.goal_radius, None) < 0
        counts = arrives.cumsum(-1) - arrives.long() == 0  # (B, M, T): not yet at the goal
        room = bodies.clearance(
            observation.terrain, observation.layout, path[:, :, 1:], heading, self.outline
        )
        gap = self._gaps(observation, path).where(counts, FAR)
        free = ((gap > 0) & ((room > 0) | ~counts)).cumprod(-1).float().mean(-1)

        aim = bearing(target.position[:, None] - reached.position)
        course = bearing(reached.velocity).where(norm(reached.velocity) > 0, reached.heading)
        needed = remaining(target, observation.robot.position) / observation.time_left
        wanted = (2 * needed).maximum(observation.pace).clamp(max=settings.robot.max_speed)
        score = -wrap(aim - course).abs() / torch.pi
        score += self.clearance * (gap.amin(-1) / (2 * settings.contact.personal_space)).clamp(0, 1)
        score -= self.speed * (norm(reached.velocity) / wanted[:, None] - 1).abs()
        best = (score + 10 * free).argmax(1)
        self.plans = path[torch.arange(len(best), device=best.device), best, None, 1:]
        return self.actions[best]

    def _arcs(self, observation: Observation) -> tuple[Robot, Tensor, Tensor]:
        """The robots (B, M) at the window's end, their paths (B, M, T + 1, 2) and headings."""
        settings, rows = observation.settings, torch.arange(len(observation.step))
        rows = rows.to(self.actions.device)[:, None].expand(-1, len(self.actions))
        start = before = robot = take_rows(observation.robot, rows)
        actions = self.actions.expand(len(rows), -1, -1)
        for _ in range(self.held):
            before, robot = robot, settings.robot.step(robot, actions, settings.dt)
        turn = wrap(robot.heading - before.heading)[..., None] * (self.pause / settings.dt)
        turned = turn * torch.arange(POINTS + 1, device=turn.device)
        course = bearing(robot.velocity)[..., None] + turned[..., 1:] - turn / 2
        moves = vector([course.cos(), course.sin()]) * norm(robot.velocity)[..., None, None]
        arc = robot.position[:, :, None] + (moves * self.pause).cumsum(2)
        path = torch.cat([start.position[:, :, None], robot.position[:, :, None], arc], 2)
        return robot, path, robot.heading[..., None] + turned

    def _gaps(self, observation: Observation, path: Tensor) -> Tensor:
        """(B, M, T) metres to the nearest other, along each segment."""
        futures, others = observation.expected(self.seconds), observation.others
        if observation.forecast is not None:
            likeliest = observation.forecast.weight_by_agent.argmax(1, keepdim=True)
            futures = futures.take_along_dim(likeliest[..., None, None], 1)
        offset = futures - path[:, :, None]  # (B, M, N, T + 1, 2)
        reach = (others.radius + observation.settings.robot_reach)[:, None, :, None]
        gap = swept_gap(offset[..., :-1, :].unbind(-1), offset[..., 1:, :].unbind(-1), reach, None)
        return gap.where(others.radius[:, None, :, None] > 0, FAR).amin(2)

"""Recovering the actions by which a robot follows a recorded agent."""

import torch
from torch import Tensor

from trajsim._util.trees import take_rows, where_rows
from trajsim._util.vectors import bearing, norm
from trajsim.datatypes.observation import Observation
from trajsim.datatypes.robot import Command, Robot
from trajsim.interfaces.agent import Agent, Setup

PREVIEWS = (1.0, 1.5, 2.0, 3.0, 4.0, 6.0)  # steps ahead at which the first guesses aim
GAINS = (0.15, 0.3, 0.6)  # of the error that they make good in a step
RATE = 0.02  # of the refinement, in action ranges


class Retrace(Agent):
    """Follows the route's recorded owner as closely as the robot's own actions allow.

    It tries several tracking controllers on the whole path, and refines the best by gradient
    descent through the dynamics. It looks ahead, and ignores traffic.

    Args:
        updates: Of that refinement.
    """

    looks_ahead, reads_regions = True, False

    def __init__(self, updates: int = 30) -> None:
        self.updates = updates

    def start(self, setup: Setup) -> None:
        self.settings, space = setup.settings, setup.settings.robot.action_space
        self.low, self.high = (
            torch.tensor(x, device=setup.device) for x in (space.low, space.high)
        )
        self.tunings = torch.cartesian_prod(torch.tensor(PREVIEWS), torch.tensor(GAINS))
        self.tunings = self.tunings.to(setup.device)

    def reset(self, observation: Observation) -> None:
        path = _onward(observation)
        self.longest = path.shape[1]
        moves = (path.diff(dim=1) != 0).any(-1).flip(1).cumsum(1).flip(1) > 0
        count = max(int(moves.sum(1).max()), 1)
        robot, path, moves = observation.robot, path[:, : count + 1], moves[:, :count]
        rows = torch.arange(len(path), device=path.device)
        each = rows[:, None].expand(-1, len(self.tunings))
        error = self._follow(take_rows(robot, each), path[each], self.tunings, None)
        self.tuning = self.tunings[(error * moves[:, None]).amax(-1).argmin(1)]
        self.amendment = self._refined(robot, path, moves)
        self.began = observation.step

    def restart(self, observation: Observation, marked: Tensor) -> None:
        old = self.tuning, self.began, self.amendment
        self.reset(take_rows(observation, marked))
        self.tuning, self.began, self.amendment = (
            kept.index_put((marked,), new)
            for kept, new in zip(old, (self.tuning, self.began, self.amendment), strict=True)
        )

    def act(self, observation: Observation) -> Tensor:
        path, since = _onward(observation), observation.step - self.began
        step = since.clamp(max=self.amendment.shape[1] - 1)[:, None, None]
        amendment = self.amendment.take_along_dim(step, 1)[:, 0]
        self.plans = path[:, None, 1:]
        return self._action(observation.robot, path, self.tuning, amendment)

    def _action(
        self, robot: Robot, path: Tensor, tuning: Tensor, amendment: Tensor | None
    ) -> Tensor:
        """The action that keeps to a path (..., T, D), which begins at the present."""
        dt, (preview, gain) = self.settings.dt, tuning.unbind(-1)
        preview = preview.expand_as(robot.heading)[..., None]
        early = preview.long().clamp(max=path.shape[-2] - 1)
        late = (early + 1).clamp(max=path.shape[-2] - 1)
        ends = (path.take_along_dim(at[..., None], -2)[..., 0, :] for at in (early, late))
        ahead = torch.lerp(next(ends), next(ends), preview % 1)
        wanted = (ahead - path[..., 0, :]) / preview + gain[..., None] * (
            path[..., 0, :] - robot.position
        )
        wanted = wanted / dt + 1e-6  # a gradient needs a direction
        command = Command(bearing(wanted), norm(wanted), wanted[..., -1])
        action = self.settings.robot.steer(robot, command, dt)
        return action if amendment is None else (action + amendment).clamp(self.low, self.high)

    def _follow(
        self, robot: Robot, path: Tensor, tuning: Tensor, amendment: Tensor | None
    ) -> Tensor:
        """The metres (..., T) by which the robot misses the path at each step."""
        places = []
        for step in range(path.shape[-2] - 1):
            amended = None if amendment is None else amendment[:, step]
            action = self._action(robot, path[..., step : step + 8, :], tuning, amended)
            robot = self.settings.robot.step(robot, action, self.settings.dt)
            places.append(robot.position)
        offset = torch.stack(places, -2) - path[..., 1:, :]
        return (offset.square().sum(-1) + 1e-9).sqrt()

    @torch.enable_grad()
    def _refined(self, robot: Robot, path: Tensor, moves: Tensor) -> Tensor:
        """(B, steps, A) what to add to the controller's actions. The worst misses count most."""
        amendment = path.new_zeros(*moves.shape, len(self.low), requires_grad=True)
        best, least = amendment.detach().clone(), torch.full_like(path[:, 0, 0], torch.inf)
        optimiser = torch.optim.Adam([amendment], RATE * float((self.high - self.low).mean()))
        for _ in range(self.updates):
            error = self._follow(robot, path, self.tuning, amendment) * moves
            worst = error.detach().amax(1)
            best, least = where_rows(worst < least, (amendment.detach(), worst), (best, least))
            optimiser.zero_grad()
            (error / worst[:, None].clamp(min=1e-6)).pow(4).sum().backward()
            assert amendment.grad is not None
            amendment.grad.nan_to_num_(0.0, 0.0, 0.0)
            optimiser.step()
        return torch.nn.functional.pad(best, (0, 0, 0, self.longest + 1 - best.shape[1]))


def _onward(observation: Observation) -> Tensor:
    """(B, steps, D) the owner's path from the present on. Its last position repeats."""
    path = observation.recorded
    assert path is not None
    steps = observation.step[:, None] + torch.arange(path.shape[1], device=path.device)
    return path.take_along_dim(steps.clamp(max=path.shape[1] - 1)[..., None], 1)

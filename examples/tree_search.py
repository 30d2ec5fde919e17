"""A beam search over branched states, in a model of the world whose traffic follows the forecast.

trajsim evaluate court --agent examples/tree_search.py:BeamSearch
"""

import torch

import trajsim
from trajsim.engine.route import follow

MOVES = torch.tensor([[0, 1], [-0.35, 1], [0.35, 1], [-0.9, 0.8], [0.9, 0.8], [0, 0.6], [0, 0.2]])
DEPTH, WIDTH, HOLD = 3, 4, 4  # moves in a plan, plans kept, and steps that a move lasts


def carry_out(move, now):
    """The actions for moves (B, 2): radians off the route, and a share of the top speed."""
    robot, settings = now.settings.robot, now.settings
    command = follow(settings.route, now.target, now.robot, move[:, 1] * robot.max_speed)
    command = command._replace(course=command.course + move[:, 0])
    return robot.steer(now.robot, command, settings.dt)


class BeamSearch(trajsim.Agent):
    reads_regions = False

    def act(self, observation):
        model, moves = trajsim.WorldModel(observation), MOVES.to(observation.pace)
        state, _ = model.reset()
        episodes, value, first = len(observation.step), torch.zeros_like(observation.pace), None
        for _ in range(DEPTH):
            parent = torch.arange(len(value), device=moves.device).repeat_interleave(len(moves))
            state, value, move = state.take(parent), value[parent], moves.repeat(len(value), 1)
            first, now = move if first is None else first[parent], model.observe(state)
            for _ in range(HOLD):
                state, now, step = model.step(state, carry_out(move, now))
                value += step.reward - 0.1 * (1 - step.gap / 0.8).clamp(0, 1)  # forecasts err
            best = value.view(episodes, -1).topk(WIDTH).indices
            best += torch.arange(episodes, device=best.device)[:, None] * (len(value) // episodes)
            state, value, first = state.take(best.ravel()), value[best.ravel()], first[best.ravel()]
        return carry_out(first[::WIDTH], observation)

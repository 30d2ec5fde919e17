import math

import pytest
import torch

from trajsim._util import noise
from trajsim._util.vectors import bearing, norm, wrap
from trajsim.data.scenarios import load_scenario
from trajsim.datatypes.robot import Command


def robots(settings, count=200):
    torch.manual_seed(0)
    shape = (count, settings.robot.dimensions)
    return settings.robot.start(
        torch.zeros(shape), torch.randn(shape) * settings.robot.max_speed, torch.randn(shape)
    )


def test_no_action_breaks_the_limits(scenario):
    settings = load_scenario(scenario).settings
    dynamics, dt, robot = settings.robot, settings.dt, robots(settings)
    for _ in range(100):
        before, robot = robot, dynamics.step(robot, torch.randint_like(robot.position, -1, 2), dt)
        speed, turn = norm(robot.velocity), wrap(robot.heading - before.heading).abs() / dt
        change, mean = (speed - norm(before.velocity)) / dt, (speed + norm(before.velocity)) / 2
        assert speed.min() >= dynamics.min_speed - 1e-3 and speed.max() <= dynamics.max_speed + 1e-3
        if scenario == "court":
            assert norm(robot.velocity - before.velocity).max() / dt <= 4.001
        elif scenario == "roundabout":
            assert change.min() >= -3.001 and change.max() <= 2.001
            assert (turn * mean).max() <= 3.001 and (turn * 1.5 - mean).max() <= 1e-3
        else:
            assert change.abs().max() <= 1.001 and turn.max() <= math.radians(6.001)
            assert robot.velocity[:, 2].aminmax() == (-6, 5)


def test_steering_reaches_the_command(scenario):
    settings = load_scenario(scenario).settings
    dynamics, robot = settings.robot, robots(settings)
    command = Command(
        *(torch.full((200,), value) for value in (2.0, 0.7 * dynamics.max_speed, -2.0))
    )
    for _ in range(60):
        robot = dynamics.step(robot, dynamics.steer(robot, command, settings.dt), settings.dt)
    torch.testing.assert_close(bearing(robot.velocity), command.course, atol=1e-3, rtol=0)
    torch.testing.assert_close(norm(robot.velocity), command.speed, atol=1e-3, rtol=0)
    assert robot.velocity[:, 2:].flatten().tolist() == pytest.approx(
        [-2.0] * 200 * (scenario == "airspace")
    )


def test_noise_is_standard_normal_and_depends_only_on_its_key():
    draws = noise.normal(torch.arange(300), 400)
    assert abs(draws.mean()) < 0.01 and abs(draws.std() - 1) < 0.01
    assert (torch.corrcoef(draws) - torch.eye(300)).abs().max() < 0.25
    assert torch.equal(noise.normal(torch.tensor([7]), 400)[0], draws[7])

"""The paths that planners show reach the run, and playback."""

import numpy as np
import pytest
import torch

import trajsim
from trajsim import InputError
from trajsim.agents.baselines import Blind
from trajsim.viewer import export, window
from trajsim.viewer.player import Player
from trajsim.viewer.playlists import Runs


def showing(plans):
    class Planner:
        def act(self, now):
            self.plans = plans(now, round(now.time / now.dt))
            return now.steer(now.route_velocity)

    return trajsim.evaluate("court", agent=Planner, predictor=None, episodes=3)


def test_a_numpy_planners_plans_are_kept_and_drawn():
    def plans(now, step):
        path = now.position + np.arange(1, 4)[:, None] * [0.5, 1.0]
        return {0: path, 1: None, 2: [path, path[:2] + 1], 3: []}.get(step, path[None])

    source = Runs([showing(plans)])
    for index in range(3):
        drive = source.clip(index).drives[0]
        assert drive.plans[0].shape == (1, 3, 2) and not {1, 3} & set(drive.plans)
        assert drive.plans[0][0, -1] == pytest.approx(drive.position[0] + [1.5, 3])
        np.testing.assert_allclose(
            drive.plans[2][1] - drive.position[2], [[1.5, 2], [2, 3], [np.nan] * 2], atol=1e-5
        )
    pictures = []
    for overlays in (["plans"], []):
        player = Player(source, window.surface((480, 320), None), overlays=overlays)
        player.seek(2)
        pictures.append(export.picture(player))
    assert not np.array_equal(*pictures)


def test_a_batched_planner_may_show_plans_at_only_some_steps():
    class Planner(Blind):
        def act(self, observation):
            step = int(observation.step.max())
            self.plans = np.ones((2, 1, step, 2)) if step in (1, 2) else None
            return super().act(observation)

    run = trajsim.evaluate("court", agent=Planner, predictor=None, episodes=2)
    assert run.plans["step"].tolist() == run.plans["x"].map(len).tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize("plans", [np.zeros((4, 5)), "left", 3, torch.zeros(1, 1, 4, 2)])
def test_plans_that_are_no_paths_are_refused(plans):
    with pytest.raises(InputError, match="plans"):
        showing(lambda now, step: plans)

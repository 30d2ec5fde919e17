"""Users' planners and predictors of each kind, and what happens when they go wrong."""

import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import demo_world, evaluator_of, line, play, staged

import trajsim
from trajsim import Agent, InputError
from trajsim.agents.baselines import Blind
from trajsim.predictors.baselines import ConstantVelocity


class Follower:
    def reset(self, now):
        self.steps = 0

    def act(self, now):
        assert now.time == pytest.approx(self.steps * now.dt)  # it meets one episode, in order
        self.steps += 1
        return now.steer(now.route_velocity)


def straight(tracks):
    return tracks.position[:, None] + tracks.velocity[:, None] * tracks.time[:, None]


@pytest.mark.parametrize("planner", [Follower, Follower()])
def test_a_numpy_follower_drives_as_the_batched_one(scenario, planner):
    ours, theirs = trajsim.evaluate(scenario, agent=[planner, "blind"], predictor=None, episodes=4)
    np.testing.assert_allclose(ours.steps[["x", "y"]], theirs.steps[["x", "y"]], atol=0.05)


def test_a_snapshot_is_in_the_world_frame_and_si_units():
    tracks = {5: (0, line((1, 2), (0.1, 0), 80), 1), 6: (0, line((1, 1), (0, 0), 80), 2)}
    seen = []

    class Spy:
        def act(self, now):
            seen.append(now)
            return [0, 0]

    world = staged("court", tracks, (0, 0), (0, 2), [(0, 7)])
    evaluator_of(world, Spy, "constant-velocity").tables(np.array([0]), 1)
    now = seen[1]
    assert now.position == pytest.approx([0, 0.2]) and now.goal.tolist() == [0, 7]
    assert (now.others.id[0], now.others.kind[0]) == (5, "defence") and 6 not in now.others.id
    assert now.others.velocity[0] == pytest.approx([1, 0], abs=1e-4)
    assert now.forecast.position[0, 0, :, 0] == pytest.approx(3.1 + now.forecast.time, abs=1e-3)
    assert now.simulate(np.zeros((3, 2)))[-1] == pytest.approx(seen[4].position)
    assert now.clearance([0, 7.62]) == pytest.approx(0.5, abs=0.01) and now.free_space.area > 400


def test_a_numpy_predictor_scores_as_the_batched_one():
    ours, theirs = (
        trajsim.forecast("airspace", data="demo", split="val", predictor=p)
        for p in (straight, "constant-velocity")
    )
    assert ours["scene_min_ade"] == pytest.approx(theirs["scene_min_ade"], rel=1e-4)


def test_a_predictor_with_state_meets_one_episode():
    class Counting:
        calls = 0

        def predict(self, tracks):
            self.calls += 1
            return np.full((len(tracks.id), len(tracks.time), 2), self.calls)

    played = play(demo_world("court"), "blind", Counting, episodes=[0, 1], steps=5)
    assert [seen.forecast.position[:, 0, 0, 0, 0].tolist() for seen, _, _ in played][::2] == [
        [1, 1], [2, 2], [3, 3],
    ]  # fmt: skip
    envs = gym.make_vec("trajsim/Court-v0", 3, predictor=Counting)
    assert np.array_equal(envs.reset(seed=0)[0]["forecast"], envs.reset(seed=0)[0]["forecast"])


class FragileFollower(Follower):
    def act(self, now):
        return 1 / 0 if now.goal[1] > 3 and self.steps == 2 else super().act(now)


class FragileBatch(Blind):
    def act(self, observation):
        if ((observation.route.goal[:, 1] > 3) & (observation.step == 2)).any():
            raise ZeroDivisionError
        return super().act(observation)


class NanBatch(Blind):
    def act(self, observation):
        bad = (observation.route.goal[:, 1:] > 3) & (observation.step[:, None] == 2)
        return super().act(observation).masked_fill(bad, torch.nan)


@pytest.mark.parametrize("planner", [FragileFollower, FragileBatch, NanBatch])
def test_a_planner_that_goes_wrong_fails_only_those_episodes(planner, tmp_path):
    trajsim.evaluate("court", agent=planner, predictor=None, episodes=12, out=tmp_path / "run")
    run = trajsim.Run.load(tmp_path / "run")
    doomed = run.episodes["route_y"].str[-1] > 3
    assert 0 < doomed.sum() < 12 and run.summary["error_rate"] == doomed.mean()
    assert run.episodes["outcome"].tolist() == np.where(doomed, "error", "collision").tolist()
    cause = "not finite" if planner is NanBatch else r"(?s)test_own_code\.py.*ZeroDivisionError"
    assert run.episodes["error"].str.contains(cause).tolist() == doomed.tolist()


@pytest.mark.filterwarnings("ignore:Fragile has no regions")
@pytest.mark.parametrize("fault", ["raise", "nan"])
def test_a_predictor_that_goes_wrong_fails_only_those_episodes(fault):
    class Fragile(ConstantVelocity):
        def predict(self, history, steps, samples):
            made, bad = super().predict(history, steps, samples), history.position[:, -1, -1, 0] > 0
            assert fault == "nan" or not bad.any()
            return made._replace(
                position=made.position.masked_fill(bad.view(-1, 1, 1, 1, 1), np.nan)
            )

    run = trajsim.evaluate("court", predictor=Fragile, episodes=8)
    went_right = run.steps.groupby("episode", sort=False)["x"].max().to_numpy() > 0
    failed = run.episodes["outcome"] == "error"
    assert 0 < failed.sum() < 8 and went_right[failed].all()


def test_a_misuse_that_every_episode_would_meet_ends_the_run():
    class Wide(Agent):
        def act(self, observation):
            return torch.zeros(1, 5)

    for options in ({"agent": Wide}, {"predictor": lambda tracks: tracks.position}):
        with pytest.raises(InputError, match=r"shape|expected"):
            trajsim.evaluate("court", episodes=2, **options)


def test_two_planners_each_import_the_file_beside_them(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for folder, push in (("old", 0), ("new", 1)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "own_tuning.py").write_text(f"PUSH = {push}")
        (tmp_path / folder / "p.py").write_text(
            "from own_tuning import PUSH\nact = lambda _: [PUSH, 0]"
        )
    agents = [f"{tmp_path}/{folder}/p.py:act" for folder in ("old", "new", "old")]
    runs = trajsim.evaluate("court", agent=agents, predictor=None, episodes=1)
    assert [run.steps["action_0"][1] for run in runs] == [0, 1, 0]
    with pytest.raises(InputError, match="more than the seed"):
        trajsim.compare(runs[:2], runs[2])


@pytest.mark.parametrize("code", ["\ndef act(:", "\n1 / 0"])
def test_a_file_that_cannot_be_imported_is_named_with_its_line(code, tmp_path):
    (tmp_path / "p.py").write_text(code)
    with pytest.raises(InputError, match=r"p\.py, line 2"):
        trajsim.evaluate("court", agent=f"{tmp_path}/p.py:act")


def test_errors_do_not_pass_for_safety():
    options = {"agent": lambda _: 1 / 0, "predictor": None, "episodes": 2}
    gates = trajsim.evaluate("court", require="collision_rate<0.1", **options).summary["gates"]
    assert [gate["passed"] for gate in gates] == [True, False]


def test_a_predictor_that_cannot_be_calibrated_gets_no_regions_and_a_warning():
    def needs_the_robot(tracks):
        assert tracks.id[-1] < -1
        return straight(tracks)

    with pytest.warns(UserWarning, match="no regions"):
        run = trajsim.evaluate("court", predictor=needs_the_robot, episodes=3)
    assert run.summary["error_rate"] == 0 < run.summary["success_rate"]

"""Drawing and logging, chosen episodes, parameters, closing, deadlines and slices."""

import threading
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch

import trajsim
from trajsim import InputError, Run, debug
from trajsim.evaluation.deadline import Deadline

PLAIN = {"predictor": None, "episodes": 3}


class Follower:
    def __init__(self, haste=1.0):
        self.haste = haste

    def act(self, now):
        debug.path([now.position, now.goal], "lime")
        debug.text(now.episode)
        debug.log(east=now.position[0])
        return now.steer(self.haste * now.route_velocity)


class Batched(trajsim.Agent):
    def act(self, observation):
        debug.disc(observation.robot.position, 2.0)
        debug.log(east=observation.robot.position[:, 0])
        debug.points([[1, 2]], row=0)
        return torch.zeros(len(observation.step), 2)


def function(observation):
    debug.log(slots=observation["mask"].sum())
    return [0.0, 0.0]


@pytest.mark.parametrize("agent", [Follower, Batched])
def test_drawings_and_values_belong_to_their_own_episode_and_step(agent, tmp_path):
    trajsim.evaluate("court", agent=agent, keep="all", out=tmp_path / "run", **PLAIN)
    run = Run.load(tmp_path / "run")
    acted = run.steps.dropna(subset="log_east")
    assert len(acted) == run.episodes["steps"].sum() and (acted["log_east"] == acted["x"]).all()
    first = run.drawings[run.drawings["shape"].isin(["path", "disc"])]
    assert [x[0] for x in first["x"]] == acted["x"].tolist()
    texts, points = (run.drawings[run.drawings["shape"] == each] for each in ("text", "points"))
    assert (texts["words"] == texts["episode"]).all() and points["episode"].nunique() <= 1


def test_a_function_logs_and_calls_outside_a_run_do_nothing():
    assert trajsim.evaluate("court", agent=function, **PLAIN).steps["log_slots"].max() == 11
    assert debug.path("anything") is None


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: debug.path([[1, 2, 3, 4]]), "points to draw"),
        (lambda: debug.points([[1, 2]], "nocolour"), "no colour"),
        (lambda: debug.log(cost=[1, 2]), "one number"),
        (lambda: debug.points(np.zeros((30_000, 2))), "at most"),
    ],
)
def test_what_cannot_be_drawn_is_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        trajsim.evaluate("court", agent=lambda _: call(), **PLAIN)


def test_only_failures_keep_their_drawings_unless_all_are_asked_for():
    options = {"agent": Follower, "predictor": None, "episodes": 6, "suite": "all"}
    some, every = (trajsim.evaluate("court", keep=k, **options) for k in ("failures", "all"))
    failed = set(some.episodes.query("outcome != 'success'")["episode"])
    assert set(some.drawings["episode"]) == failed < set(every.drawings["episode"])


def test_chosen_episodes_are_those_of_the_whole_run_and_compare_with_it():
    whole = trajsim.evaluate("court", agent=Follower, predictor=None, episodes=8)
    ids = whole.episodes["episode"].tolist()
    some = trajsim.evaluate("court", agent=Follower, predictor=None, episodes=[ids[6], 2])
    assert some.episodes["return"].tolist() == whole.episodes["return"][[2, 6]].tolist()
    assert trajsim.compare(whole, some).summary["episodes"] == 2
    with pytest.raises(InputError, match="only 2 of these 8"):
        trajsim.evaluate("court", agent=Follower, predictor=None, episodes=8, baseline=some)
    env = gym.make("trajsim/Court-v0", split="test", predictor=None, episodes=[ids[6], 2])
    assert {env.reset(seed=seed)[1]["episode_id"] for seed in range(12)} == {ids[2], ids[6]}
    assert env.unwrapped.snapshot().episode in ids
    for bad in ([], ["nothing"], "7", 0):
        with pytest.raises(InputError, match="episode"):
            trajsim.evaluate("court", agent=Follower, predictor=None, episodes=bad)


def test_a_sweep_is_named_and_ranked_by_its_parameters(trajsim):
    line = "evaluate court --predictor none --suite all --episodes 6 --agent"
    assert trajsim(f"{line} dwa --set sight=0.3,0.6 --set speed=0.5 --seed 0,1 --out grid")[0] == 0
    run = Run.load("grid/dwa_none_replay_1_sight-0.6_speed-0.5")
    assert run.name == "dwa, sight=0.6, speed=0.5, seed 1"
    status, printed, _ = trajsim("compare grid")
    assert status == 0 and printed.count("sight=") == 2
    status, _, errors = trajsim(f"{line} dwa --set colour=1")
    assert status == 2 and "takes are window, sight" in errors
    assert trajsim(f"{line} dwa --timeout 3")[0] == 2


def test_parameters_reach_the_planner_and_slices_add_up():
    slow, fast = trajsim.evaluate(
        "court", agent=Follower, parameters={"haste": [0.5, 1.5]}, by="encounter", **PLAIN
    )
    speeds = [np.hypot(run.steps["vx"], run.steps["vy"]).mean() for run in (slow, fast)]
    assert speeds[0] < speeds[1]
    assert (
        "parameters.haste: 0.5 and 1.5" in trajsim.compare(slow, fast).summary["different_settings"]
    )
    assert sum(group["episodes"] for group in slow.summary["groups"].values()) == 3
    with pytest.raises(InputError, match="made already"):
        trajsim.evaluate("court", agent=Follower(), parameters={"haste": 1}, **PLAIN)


def test_every_planner_is_closed_and_one_with_a_connection_is_not_copied():
    events = []

    class Connected(Follower):
        def __init__(self):
            self.haste, self.connection = 1.0, threading.Lock()
            events.append("open")

        def close(self):
            events.append("close")

    trajsim.evaluate("court", agent=Connected, **PLAIN)
    assert events == ["open"] * 3 + ["close"] * 3
    with pytest.raises(InputError, match="reusable = True"):
        trajsim.evaluate("court", agent=Connected(), **PLAIN)
    events.clear()
    Connected.reusable = True
    assert (
        trajsim.evaluate("court", agent=Connected(), seed=[0, 1], **PLAIN)[1].summary["batch"] == 1
    )
    trajsim.evaluate("court", agent=Connected, predictor=None, episodes=5, batch=2)
    assert events == ["open", "close", "open", "open", "close", "close"]


def test_a_stall_shows_in_the_latency_and_under_a_deadline_its_action_comes_late(monkeypatch):
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr("trajsim.interfaces.numpy_planner.time", clock)

    class Stalls:
        def act(self, now):
            step = round(now.time / now.dt)
            clock.now += 0.3 if step == 2 else 0.001
            return [step / 100, 0]

    on_time, late = (
        trajsim.evaluate("court", agent=Stalls, deadline=each, **PLAIN) for each in (None, 0.05)
    )
    assert on_time.summary["latency_worst_ms"] == pytest.approx(300)
    assert on_time.summary["latency_median_ms"] == pytest.approx(1)
    assert (on_time.summary["deadline_misses"], late.summary["deadline_misses"]) == (None, 1)
    taken = [(100 * run.steps["action_0"][1:9]).round().tolist() for run in (on_time, late)]
    assert taken == [[0, 1, 2, 3, 4, 5, 6, 7], [0, 1, 1, 1, 1, 2, 6, 7]]


def test_a_batched_agent_is_timed_only_alone():
    assert trajsim.evaluate("court", agent=Batched, **PLAIN).summary["latency_p99_ms"] is None
    alone = trajsim.evaluate("court", agent=Batched, deadline=60, **PLAIN).summary
    assert alone["batch"] == 1 and alone["latency_p99_ms"] > 0 and alone["deadline_misses"] == 0


def test_a_robot_whose_first_action_is_late_goes_on_as_it_was():
    simulator = trajsim.Simulator("roundabout", split="test", predictor=None)
    state, seen = simulator.reset(0)
    held = Deadline(0.1, seen).in_effect(torch.ones(1, 2), np.array([1.0]))
    torch.testing.assert_close(simulator.step(state, held)[0].robot.velocity, state.robot.velocity)

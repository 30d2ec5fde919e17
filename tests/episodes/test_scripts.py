"""Episodes that are written by hand."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from helpers import demo_world

import trajsim
from trajsim import Actor, InputError, Script, Sweep
from trajsim.evaluation.stress.trials import Trials

HEAD_ON = Script("meet", (-6, 0), (6, 0), [Actor("defence", [(6, 0), (-9, 0)], 2.0)], speed=3.0)
BLIND = {"agent": "blind", "predictor": None}


def test_a_script_is_played_as_written():
    run = trajsim.evaluate("court", suite=HEAD_ON, **BLIND)
    episode = run.episodes.iloc[0]
    assert episode["time"] == pytest.approx((12 - 0.6) / 5, abs=0.1)
    assert (episode["outcome"], episode["encounter"]) == ("collision", "head-on")
    assert (episode["episode"], episode["class_struck"]) == ("meet", "defence")


def test_an_actor_waits_changes_speed_and_then_stands():
    actor = Actor("offence", np.array([(0, 3), (1, 3), (1, 5)]), [1, 4], wait=0.5)
    env = gym.make("trajsim/Court-v0", suite=replace(HEAD_ON, others=[actor]), predictor=None)
    env.reset(seed=0)
    places = []
    for _ in range(25):
        env.step([0, 0])
        places.append(env.unwrapped.snapshot().others.position[0])
    expected = [(0, 3), (0.5, 3), (1, 3), (1, 5), (1, 5)]
    np.testing.assert_allclose(places[4::5], expected, atol=1e-4)


def test_a_file_sweeps_its_ranges_and_an_edit_makes_another_suite(tmp_path):
    text = """[[episode]]
    name = "cut"
    start = [-6, {low = -1, high = 1, steps = 2}]
    goal = [6, 0]
    others = [{kind = "defence", path = [[0, 4], [0, -9]], speed = {low = 1, high = 3}}]"""
    (path := tmp_path / "cut.toml").write_text(text, encoding="utf-8")
    first = trajsim.evaluate("court", suite=path, **BLIND)
    assert (
        len(first.episodes) == 6
        and first.episodes["episode"][5] == "cut/start.1:1/others.0.speed:3"
    )
    path.write_text(text.replace("[0, 4]", "[0, 5]"), encoding="utf-8")
    with pytest.raises(InputError, match="different suites"):
        trajsim.compare(first, trajsim.evaluate("court", suite=path, **BLIND))


def test_among_recorded_traffic_the_others_are_where_the_recording_has_them():
    source = demo_world("roundabout").recordings[0]
    step = int(np.median(source.step))
    route = demo_world("roundabout").suite.recorded[0]
    script = Script("among", route[0], route[8], recording=source.name, at=step * source.dt)
    simulator = trajsim.Simulator("roundabout", split="test", suite=script, neighbours=200)
    others = simulator.snapshot(simulator.reset(0)[0]).others
    here = source.take(source.step == step)
    np.testing.assert_array_equal(
        others.position[others.id.argsort()], here.position[here.agent.argsort()]
    )


def test_the_standard_encounters_need_looking_and_can_be_passed(scenario):
    blind = trajsim.evaluate(scenario, suite="standard", **BLIND).episodes
    names = blind["episode"].str.partition("/")[0]
    last = "merge" if scenario == "airspace" else "blind-corner"
    assert [*names.unique()] == ["head-on", "crossing", "overtaking", "cut-in", last]
    crashes = (blind["outcome"] == "collision").groupby(names, sort=False)
    assert (crashes.mean() >= 1 / 3).all() and set(blind["outcome"]) <= {"collision", "success"}
    options = {
        "suite": "standard",
        "predictor": "oracle",
        "episodes": crashes.idxmax().tolist()[-2:],
    }
    assert trajsim.evaluate(scenario, **options).summary["success_rate"] == 1


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"others": []}, "nobody to meet"),
        ({"others": [Actor("dog", [(0, 0)])]}, "unknown kind 'dog'"),
        ({"others": [Actor("defence", [(-6, 0.1)])]}, "starts in a collision"),
        ({"others": [Actor("defence", [(0, 0), (1, 1)], [1, 2])]}, "1 legs"),
        ({"speed": 9.0}, "no faster than 6"),
        ({"speed": 1e-4}, "must take 2 to"),
        ({"goal": (6, 0, 1)}, "2 numbers"),
        ({"walls": [[(5, -1), (7, -1), (7, 1), (5, 1)]]}, "out of bounds"),
        ({"recording": "nowhere"}, "no recording 'nowhere'"),
        ({"at": 3.0}, "needs the `recording`"),
        ({"start": (Sweep(0, 1, 99), Sweep(0, 1, 99))}, "9,801 episodes"),
        ({"name": "a=b"}, "name"),
    ],
)
def test_a_script_that_cannot_be_played_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        trajsim.evaluate("court", suite=replace(HEAD_ON, **changes), **BLIND)


def test_stress_works_on_scripts_and_resumes_to_the_same_findings(tmp_path, monkeypatch):
    near_miss = replace(HEAD_ON, others=[Actor("defence", [(0, -5.2), (0, 9)], 2.0)])
    options = {"suite": near_miss, "budget": 32, "batch": 8, **BLIND}
    whole, run, calls = trajsim.stress("court", **options), Trials._run, []

    def interrupted(trials, *arguments):
        calls.append(trials.tried)
        if trials.found and not out.exists():
            raise KeyboardInterrupt
        return run(trials, *arguments)

    monkeypatch.setattr(Trials, "_run", interrupted)
    out = tmp_path / "found.suite"
    assert not trajsim.stress("court", out=out, **options).summary["finished"]
    with pytest.raises(InputError, match="another budget"):
        trajsim.stress("court", out=out, resume=True, **options | {"budget": 25})
    resumed = trajsim.stress("court", out=out, resume=True, **options)
    assert len(whole.failures) and resumed.failures.equals(whole.failures)
    assert calls == sorted(calls), "it ran a round again"
    assert [path.name for path in tmp_path.iterdir()] == [out.name]
    assert trajsim.evaluate("court", suite=out, **BLIND).summary["collision_rate"] == 1

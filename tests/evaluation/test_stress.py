import numpy as np
import pytest
from helpers import demo_world, line, play, staged

import trajsim
from trajsim import InputError
from trajsim.config import registry
from trajsim.episodes.perturbations import Perturbation, PerturbedSuite
from trajsim.evaluation.stress.search import AXES, GuidedSearch, RandomSearch, Trial


def changed(world, change, episode=0):
    parts = world.settings, world.suite, world.recordings
    return world.with_perturbed(PerturbedSuite.of(*parts, [episode], [change]))


def test_no_change_is_the_same_episode(scenario):
    world = demo_world(scenario)
    ours, theirs = (
        [step.gap.item() for _, _, step in play(each, episodes=[index], steps=12)]
        for each, index in ((changed(world, Perturbation(0, 1, 0, 0, 1), 3), 0), (world, 3))
    )
    assert ours == pytest.approx(theirs, rel=1e-4)


def test_a_change_by_hand():
    world = staged("court", {5: (0, line((0, 3), (0.1, 0), 200))}, (0, 0), (0, 2), [(0, 7)])
    seen, _, _ = next(play(changed(world, Perturbation(0.3, 1.1, 0.2, 0.1, 1.2))))
    assert seen.others.position[0, 0].tolist() == pytest.approx([2.3, 3], abs=1e-5)
    assert seen.others.velocity[0, 0].tolist() == pytest.approx([1.1, 0], abs=1e-4)
    assert seen.robot.position[0].tolist() == pytest.approx([-0.1, 0.2], abs=1e-5)
    assert seen.robot.velocity[0].tolist() == pytest.approx([0, 2.4])


def test_what_is_found_fails_the_planner_again_but_not_the_reference(tmp_path):
    options, path = {"agent": "social-force", "predictor": None}, tmp_path / "found.suite"
    findings = trajsim.stress("court", episodes=30, budget=60, batch=20, out=path, **options)
    assert findings.summary["tried"] == 60 and 0 < findings.summary["found"] == len(
        findings.failures
    )
    again = trajsim.evaluate("court", suite=path, **options)
    assert again.episodes["episode"].tolist() == findings.failures["episode"].tolist()
    assert again.summary["success_rate"] == 0
    assert trajsim.evaluate("court", suite=path, predictor="oracle").summary["success_rate"] > 0.8
    with pytest.raises(InputError, match="already exists"):
        trajsim.stress("court", out=path, **options)
    with pytest.raises(InputError, match="suite of court"):
        trajsim.evaluate("roundabout", suite=path)
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(InputError, match="damaged"):
        trajsim.evaluate("court", suite=path)


def test_a_planner_that_fails_everything_needs_no_search():
    with pytest.raises(InputError, match="fails every episode"):
        trajsim.stress("court", agent="blind", predictor=None, episodes=5)


def test_guidance_beats_chance_where_danger_says_where_to_look():
    weak_spot = np.random.default_rng(0).normal(0, 1.0, (200, AXES))

    def trial(episode, point):
        distance = np.linalg.norm(point - weak_spot[episode])
        return Trial(episode, point, max(0.0, 1 - 1.1 / distance), distance < 1.1)

    def found(kind):
        search = kind([trial(e, np.zeros(AXES))._replace(found=False) for e in range(200)], 0)
        return sum(search.learn(trial(*one)) for _ in range(10) for one in search.propose(50))

    assert found(GuidedSearch) >= 3 * found(RandomSearch) > 0


def test_failures_that_the_reference_shares_are_not_kept(monkeypatch):
    monkeypatch.setitem(registry.AGENTS, "mppi", registry.AGENTS["swerve"])
    summary = trajsim.stress(
        "court", agent="swerve", predictor=None, suite="all", episodes=40, budget=40
    ).summary
    assert summary["failed"] > 0 == summary["found"]

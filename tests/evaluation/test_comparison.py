from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import trajsim
from trajsim import InputError
from trajsim._util.intervals import paired_rate_interval


@cache
def run(agent, **options):
    return trajsim.evaluate("court", agent=agent, predictor=None, **options)


def test_differences_are_paired_and_the_flips_are_listed():
    a, b = run("swerve"), run("social-force")
    result = trajsim.compare(a, b)
    won_a, won_b = (each.episodes.set_index("episode")["outcome"] == "success" for each in (a, b))
    success = result.summary["metrics"]["success_rate"]
    assert success["difference"] == pytest.approx(won_b.mean() - won_a.mean())
    assert success["significant"] and 0 < success["interval"][0] < success["difference"]
    assert result.summary["fixed"] == won_a.index[won_b & ~won_a].tolist()
    assert result.summary["broken"] == won_a.index[won_a & ~won_b].tolist()
    both = a.episodes["time_ratio"][(won_a & won_b).to_numpy()]
    assert result.summary["metrics"]["time_ratio"]["first"] == pytest.approx(both.mean())


def test_a_run_does_not_differ_from_itself_or_from_its_first_part():
    result = trajsim.compare(run("swerve"), run("swerve", episodes=20))
    assert result.summary["episodes"] == 20 and result.flipped.empty
    assert not result.summary["metrics"]["success_rate"]["significant"]


@pytest.mark.parametrize("options", [{"suite": "all"}, {"split": "val"}])
def test_runs_on_different_suites_are_refused(options):
    with pytest.raises(InputError, match="different"):
        trajsim.compare(run("blind"), run("blind", **options))


def test_a_grid_of_seeds_counts_as_one_side(tmp_path):
    options = {"predictor": None, "episodes": 5}
    trajsim.evaluate("court", agent="swerve", seed=[0, 1], out=tmp_path / "seeds", **options)
    assert trajsim.compare(tmp_path / "seeds", run("blind")).summary["first"] == "swerve, 2 seeds"
    mixed = trajsim.evaluate("court", agent=["swerve", "blind"], **options)
    with pytest.raises(InputError, match="more than the seed"):
        trajsim.compare(mixed, run("blind"))


def test_equal_planners_are_seldom_told_apart():
    rng, stretch = np.random.default_rng(0), np.repeat(np.arange(15), 20)
    alarms = 0
    for _ in range(200):
        lean = rng.uniform(0, 1, 15)[stretch]  # each stretch favours one of the two
        change = (rng.random(300) < 0.2) * np.where(rng.random(300) < lean, 1.0, -1.0)
        low, high = paired_rate_interval(change, stretch)
        alarms += not low <= 0 <= high
    assert alarms <= 14


def test_gates():
    def verdicts(agent, **gates):
        summary = trajsim.evaluate("court", agent=agent, predictor=None, **gates).summary
        return [gate["passed"] for gate in summary["gates"]]

    required = ["success_rate>=0.9", "collision_rate > 90%", "others_delay<1"]
    assert verdicts("blind", require=required) == [False, True, False]
    assert verdicts("blind", baseline=run("social-force"))[:2] == [False, False]
    assert all(verdicts("social-force", baseline=run("swerve")))
    for text in ("success_rate", "luck>1", "success_rate>=90"):
        with pytest.raises(InputError):
            verdicts(lambda _: pytest.fail("it ran"), require=text)


def test_a_baseline_must_hold_every_episode(tmp_path):
    short = run("social-force", episodes=3)
    with pytest.raises(InputError, match="only 3 of these 100"):
        trajsim.evaluate(
            "court", agent="blind", predictor=None, baseline=short, out=tmp_path / "run"
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("episodes", "passes"), [(1, False), (3, False), (10, True)])
def test_too_few_episodes_to_tell_fail_the_gate(episodes, passes):
    options = {"predictor": None, "episodes": episodes, "baseline": run("swerve")}
    gates = trajsim.evaluate("court", agent="swerve", **options).summary["gates"]
    assert [gate["passed"] for gate in gates] == [passes] * 4
    assert all(("enough episodes" in gate["gate"]) != passes for gate in gates)


def test_a_baseline_that_crashed_is_no_standard():
    with pytest.raises(InputError, match="100% of the baseline's episodes ended in an error"):
        run("blind", episodes=2, baseline=run(lambda _: 1 / 0, episodes=2))


def test_one_short_seed_does_not_shrink_a_comparison():
    with pytest.raises(InputError, match="of 3 and of 100 episodes"):
        trajsim.compare([run("swerve"), run("swerve", seed=1, episodes=3)], run("blind"))


def test_a_gain_that_comes_from_one_stretch_is_not_significant():
    before = run("blind")
    stretch = np.arange(100) // 25
    sides = [
        replace(before, episodes=before.episodes.assign(stretch=stretch, outcome=outcome))
        for outcome in ("collision", np.where(stretch == 0, "success", "collision"))
    ]
    success = trajsim.compare(*sides).summary["metrics"]["success_rate"]
    assert success["difference"] == 0.25 and not success["significant"]

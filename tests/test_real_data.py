"""The published figures, on the real recordings. Each test skips if its dataset is missing."""

import numpy as np
import pytest
from helpers import needs, no_floor

import trajsim
from trajsim.data.scenarios import load_dataset, load_scenario
from trajsim.forecasting.benchmarks import load_benchmark
from trajsim.predictors.shipped import WEIGHTS


def on(dataset, *values):
    return pytest.param(dataset, *values, marks=needs(dataset), id=dataset)


@pytest.mark.parametrize(
    ("benchmark", "windows", "tracks", "straight", "learned"),
    [  # The counts and constant-velocity errors were computed by an independent program.
        on("trajair", 5732, 13419, (1.315, 3.174), (0.287, 0.521)),
        on("nba-plays", 325, 3250, (21.21, 44.20), (6.53, 9.58)),
        on("trajnet-sdd", 297, 748, (0.674, 1.345), (0.435, 0.807)),
    ],
)
def test_benchmarks(benchmark, windows, tracks, straight, learned):
    plain, joint = (
        trajsim.forecast(benchmark, predictor=p) for p in ("constant-velocity", "joint")
    )
    assert (plain["windows"], plain["tracks"]) == (windows, tracks)
    assert (plain["scene_min_ade"], plain["scene_min_fde"]) == pytest.approx(straight, rel=6e-4)
    assert joint["scene_min_ade"] < 1.05 * learned[0] and joint["scene_min_fde"] < 1.05 * learned[1]
    assert joint["scene_min_ade"] < joint["baseline"]["scene_min_ade"]


@needs("eth-ucy")
def test_eth_ucy():
    result = trajsim.forecast("eth-ucy", predictor="constant-velocity")
    assert (result["scene_min_ade"], result["scene_min_fde"]) == pytest.approx(
        (0.53, 1.15), abs=0.015
    )
    assert trajsim.forecast("eth-ucy-hotel")["agent_min_ade"] == pytest.approx(0.13, abs=0.005)
    dataset = load_benchmark("eth-ucy-univ").load("eth-ucy")
    assert {each.name for each in dataset.split("test")} == {"students001", "students003"}


@needs("sdd")
def test_the_roundabout_is_clean_and_joint_beats_the_baseline_on_it():
    for recording in load_dataset(load_scenario("roundabout"), "sdd").recordings:
        assert recording.speed.max() <= 12.01
        assert len(np.unique(np.column_stack([recording.step, recording.agent]), axis=0)) == len(
            recording
        )
    result = trajsim.forecast("sdd-roundabout")
    assert result["scene_min_ade"] < 0.85 * result["baseline"]["scene_min_ade"]
    assert (
        24
        < result["by_class"]["biker"]["pixels"]["scene_min_ade"]
        / result["by_class"]["biker"]["scene_min_ade"]
        < 36
    )


@needs("nba-plays")
def test_no_game_is_in_two_splits():
    dataset = load_dataset(load_scenario("court"), "nba-plays")
    games = [{play.group for play in dataset.split(split)} for split in ("train", "val", "test")]
    assert sum(map(len, games)) == len(set.union(*games)) == 508


@needs("sdd")
def test_no_moment_of_a_video_is_in_two_splits_and_none_is_in_two_scenarios():
    datasets = [load_dataset(load_scenario(name), "sdd") for name in ("roundabout", "campus")]
    assert [len(each.layouts) for each in datasets] == [11, 36]
    steps = [
        (r.name, step) for d in datasets for r in d.recordings for step in set(r.step.tolist())
    ]
    assert len(steps) == len(set(steps))
    with pytest.raises(trajsim.InputError, match="trained"):
        trajsim.forecast("campus", data="sdd", predictor=WEIGHTS / "joint.pedestrians.safetensors")


@pytest.mark.parametrize(
    ("data", "scenario", "size", "stretches", "published"),
    [  # Mining takes a minute at full size, so only the court's suite is the published one.
        on("sdd", "roundabout", 100, 10, 0.778),
        on("nba-plays", "court", 500, 90, 0.692),
    ],
)
def test_the_hard_suite_stops_blind_tricks_and_the_shipped_policy_reaches_its_score(
    data, scenario, size, stretches, published, monkeypatch
):
    monkeypatch.setattr("trajsim.episodes.mined.suite_size", lambda *_: size)
    blind = trajsim.evaluate(scenario, agent="blind", data=data, predictor=None, batch=500).summary
    assert blind["episodes"] >= (450 if size == 500 else 40) and blind["stretches"] >= stretches
    assert blind["collision_rate"] > 0.99 and blind["blind_floor"]["success_rate"] <= 0.15
    assert blind["recorded_clean_rate"] >= 0.75 and not blind["wrong_way_rate"]
    with no_floor:
        ppo = trajsim.evaluate(scenario, agent="ppo", data=data, episodes=40).summary
    assert ppo["success_rate"] > published - 0.2  # three standard errors of so few


@pytest.mark.parametrize(("data", "scenario"), [on("sdd", "campus"), on("trajair", "airspace")])
@no_floor
def test_the_shipped_policy_succeeds_in_ordinary_episodes(data, scenario):
    summary = trajsim.evaluate(scenario, agent="ppo", data=data, suite="all", episodes=20).summary
    assert summary["success_rate"] >= 0.8 and summary["recorded_clean_rate"] >= 0.75

"""Encounters with a known answer: generated walkers who go round a robot by a set distance."""

import json
import tomllib
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import CPU, demo_world, needs
from hypothesis import given
from hypothesis import strategies as st

import trajsim
from trajsim import InputError
from trajsim._util.intervals import median_interval
from trajsim.config.settings import Yielding
from trajsim.evaluation.realism import fitting
from trajsim.evaluation.realism.encounters import Source, find_encounters
from trajsim.traffic.classic import Orca

TIME = np.arange(101) / 10


def write_run(path, swerve, robot_y=0.0):
    """A walker and a robot go head on, and are level after five seconds."""
    x, y = TIME - 5, swerve * np.exp(-(((TIME - 5) / 1.5) ** 2))
    rows = np.column_stack([1.7e18 + TIME * 1e9, x, y, 1 + 0 * x, -0.5 * x, robot_y + 0 * x, 0 * x])
    path.parent.mkdir(parents=True, exist_ok=True)
    header = "timestamp,x,y,column,robot_x,robot_y,robot_yaw_rad"
    np.savetxt(path, rows, "%.4f", ",", header=header, comments="")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encounters")
    for scene in range(1, 7):
        write_run(folder / f"navwareset/{scene:02}_poses/meets{scene}.csv", -0.8, 0.05)
        write_run(folder / f"navwareset/{scene:02}_poses/misses{scene}.csv", 0.0, 1.5)
    clip = folder / "citr/vci_front/front_01_traj"
    clip.parent.mkdir(parents=True)
    frames = np.arange(300)
    along = frames / 29.97 - 5
    for name, rest, x, y in (
        ("ped", "vx_est,vy_est", along, 1.5 * np.exp(-((along / 1.5) ** 2))),
        ("veh", "psi_est,vel_est", -2 * along, 0 * along),
    ):
        rows = (f"1,{f},{name},{a},{b},0,0" for f, a, b in zip(frames, x, y, strict=True))
        text = "\n".join([f"id,frame,label,x_est,y_est,{rest}", *rows])
        clip.with_name(f"{clip.name}_{name}_filtered.csv").write_text(text)
    return folder


@pytest.fixture(autouse=True)
def _short_fits(monkeypatch):
    monkeypatch.setattr(fitting, "GENERATIONS", 6)
    monkeypatch.setattr(fitting, "MOST", 12)


def test_only_those_who_had_to_make_way_are_encounters_and_scenes_are_held_out(data):
    source = Source.load("encounters", data)
    names = {s: [e.recording.name for e in find_encounters(source, s)] for s in ("train", "test")}
    assert names == {"train": ["meets2", "meets4", "meets5"], "test": ["meets3", "meets6"]}
    cart, robot = find_encounters(source, "val")
    radii = list(source.settings.classes.values())
    assert (radii[cart.kinds[1]], radii[robot.kinds[1]]) == (0.7, 0.22)
    assert np.abs(robot.straight[:, 1]).max() < 1e-3 and robot.real[:, 1].min() == pytest.approx(
        -0.8
    )


class Swerves(trajsim.TrafficModel):
    """Does just what the generated walkers do."""

    def step(self, traffic):
        recorded = traffic.recorded()
        aside = -0.8 * (-((recorded[..., 0] / 1.5) ** 2)).exp()
        return recorded + torch.stack([0 * aside, aside], -1), None


def test_the_measures_are_as_worked_out_by_hand_and_a_perfect_model_has_no_error(data):
    result = trajsim.realism(data=data, traffic=[Swerves, "learned"], draws=1)
    real, none, perfect = (result["rows"][name] for name in ("real", "no reaction", "Swerves"))
    assert (result["encounters"], result["stretches"]) == (2, 2)
    assert [real["passing_distance"], none["passing_distance"]] == pytest.approx(
        [0.85, 0.05], abs=0.01
    )
    assert none["path_error"] == pytest.approx(0.8 * 1.5 * np.pi**0.5 / 9.8, rel=0.03)
    assert real["reaction_time"] == pytest.approx(1.5 * np.log(0.8 / 0.15) ** 0.5, abs=0.2)
    assert (real["contact"], none["contact"], none["reaction_time"]) == (0, 1, None)
    assert none["speed"] == pytest.approx(1, abs=1e-3) and none["acceleration"] < 1e-3
    assert perfect["path_error"] < 1e-3 and perfect["path_error_against"]["ORCA"]["difference"] < 0
    for name in ("ORCA", "social forces"):
        assert result["rows"][name]["passing_distance"] == pytest.approx(0.85, abs=0.15)


def test_the_command_scores_and_its_fit_goes_into_a_scenario_file(trajsim, data):
    status, printed, _ = trajsim(f"realism encounters --data {data} --json")
    assert status == 0 and json.loads(printed)["rows"]["reactive"]["passing_distance"] > 0.05
    assert "less that of ORCA" in trajsim(f"realism encounters --data {data} --draws 1")[1]
    printed = trajsim(f"realism encounters --data {data} --fit")[1]
    traits = tomllib.loads(printed)["reactions"]["yielding"]
    assert list(traits) == ["pedestrian"] and Yielding(**traits["pedestrian"]).room > 0
    assert trajsim(f"realism encounters --data {data} --fit --split val")[0] == 2
    assert "neither navwareset" in trajsim("realism encounters --data .")[2]


def test_a_scenarios_agents_meet_each_other_and_a_lone_one_meets_nobody():
    source = Source.load("court", None)
    found = find_encounters(source, "train")
    for each in found:
        straight, real = (
            np.linalg.norm(p - each.robot, axis=1) for p in (each.straight, each.real)
        )
        assert straight.min() < 0.675 and min(real[0], real[-1]) > 1.2 and 2 not in each.kinds
    alone = [r.select(r.agent == r.agent[0]) for r in source.dataset.recordings]
    with pytest.raises(InputError, match="no encounter"):
        find_encounters(source._replace(dataset=replace(source.dataset, recordings=alone)), "train")


@given(st.integers(0, 10_000))
def test_orca_agrees_with_its_authors_library(seed):
    pyrvo = pytest.importorskip("pyrvo")
    preferred, velocity, place, other = np.random.default_rng(seed).uniform(-2, 2, (4, 2))
    simulator = pyrvo.RVOSimulator()
    simulator.set_time_step(0.2)
    for number, (position, moving) in enumerate([((0, 0), velocity), (place, other)]):
        simulator.add_agent(tuple(position), 99, 1, 2.0, 2.0, 0.4, 99)
        simulator.set_agent_velocity(number, tuple(moving))
    simulator.set_agent_pref_velocity(0, tuple(preferred))
    simulator.do_step()
    theirs, model = simulator.get_agent_velocity(0), Orca()
    model.start(demo_world("roundabout").settings, CPU)
    vectors = torch.tensor(np.float32([preferred, velocity, place, other]))[:, None, None]
    reach, *traits = torch.tensor([0.6, 2.0, 0.2, 0.5])[:, None, None]
    ours = model.choose(*vectors, reach, traits)
    assert ours.flatten().tolist() == pytest.approx([theirs.x, theirs.y], abs=2e-3)


def test_a_medians_interval_holds_it_and_widens_with_correlation():
    values = np.random.default_rng(0).normal(size=400)
    values[::50] = np.nan
    apart = median_interval(values, np.arange(400))
    together = median_interval(np.sort(values), np.arange(400) // 40)
    assert together[0] < apart[0] < np.nanmedian(values) < apart[1] < together[1]
    assert np.ptp(apart) == pytest.approx(2 * 1.96 * 1.2533 / 20, rel=0.35)


@needs("encounters")
def test_reactive_walkers_pass_a_robot_about_as_near_as_real_ones():
    result = trajsim.realism(draws=2)
    real, ours = (result["rows"][name]["passing_distance"] for name in ("real", "reactive"))
    assert result["data_files"]["published"] and abs(ours - real) < 0.1

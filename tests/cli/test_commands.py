import json

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
import pygame
import pytest
from PIL import Image

pytestmark = pytest.mark.usefixtures("quick_mppi")


def test_evaluate_prints_a_table_that_names_its_data(trajsim):
    status, out, _ = trajsim("evaluate court --episodes 6 --predictor oracle")
    assert status == 0
    assert all(
        words in out
        for words in ("generated demo traffic", "looks ahead", "95% interval", "6 episodes")
    )


def test_json_is_all_of_stdout_even_if_the_planner_prints(trajsim, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def act(observation):\n    print('thinking')\n    return [1, 0]\n"
    )
    status, out, err = trajsim("evaluate court --episodes 2 --agent mine.py:act --json --out run")
    assert status == 0 and "thinking" in err
    assert {
        "data",
        "episodes",
        "success_rate",
        "collision_rate",
        "at_fault_rate",
        "timeout_rate",
    } <= set(json.loads(out))
    (tmp_path / "mine.py").unlink()
    assert trajsim("play run --png moment.png --at 1")[0] == 0
    assert np.asarray(Image.open("moment.png")).std() > 10


def test_train_then_forecast(trajsim):
    assert (
        trajsim(
            "train predictor joint airspace --data demo --out model "
            "--set steps=3 --set validations=1"
        )[0]
        == 0
    )
    result = json.loads(trajsim("forecast airspace --data demo --predictor model --json")[1])
    assert {
        "windows",
        "tracks",
        "unit",
        "scene_min_ade",
        "scene_min_fde",
        "agent_min_ade",
        "agent_min_fde",
    } <= set(result)
    assert (
        "sampled constant velocity"
        in trajsim("forecast airspace --data demo --predictor stationary")[1]
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate motorway", "unknown scenario"),
        ("evaluate court --data nowhere", "no data 'nowhere'"),
        ("evaluate court --agent missing.py:Planner", "no such file"),
        ("evaluate court --agent json:Planner", "nothing named"),
        ("evaluate court --predictor crystal-ball", "unknown predictor"),
        ("forecast kitti", "unknown benchmark"),
        ("train predictor oracle court --out model", "nothing to train"),
        ("play nowhere --png a.png", "neither a saved run"),
        ("play court --video a.avi", ".mp4"),
        ("play court --png a.png --episode 100", "no episode"),
        ("play court --png a.png --size 1x1", "--size"),
        ("data info kitti", "unknown dataset"),
    ],
)
def test_bad_input_is_one_line_and_status_2(trajsim, tmp_path, line, message):
    status, out, err = trajsim(line)
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err
    assert not list(tmp_path.iterdir())


def test_with_no_display_play_names_the_way_out(trajsim, monkeypatch):
    pygame.quit()
    monkeypatch.delenv("SDL_VIDEODRIVER")
    monkeypatch.setattr(pygame.display, "init", lambda: None)
    monkeypatch.setattr(pygame.display, "get_driver", lambda: "offscreen")
    status, _, err = trajsim("play court")
    assert status == 2 and "no display" in err and "--video" in err


@pytest.mark.parametrize(("name", "frames"), [("clip.mp4", 15 + 30), ("clip.gif", 7 + 1)])
def test_videos(trajsim, name, frames):
    assert trajsim(f"play court --agent none --video {name} --seconds 0.5 --size 320x240")[0] == 0
    pictures = imageio.mimread(name)
    assert abs(len(pictures) - frames) <= 1 and pictures[0].shape[:2] == (240, 320)
    assert not np.array_equal(pictures[0], pictures[5])


def test_figures(trajsim, scenario):
    assert trajsim(f"play {scenario} --agent blind --at 999 --figure forecast.png")[0] == 0
    assert len(Image.open("forecast.png").getcolors(1_000_000)) > 300


def test_gymnasiums_record_video(tmp_path):
    env = gym.make("trajsim/Roundabout-v0", split="test", render_mode="rgb_array")
    env = gym.wrappers.RecordVideo(
        env, str(tmp_path / "videos"), episode_trigger=lambda episode: True
    )
    env.reset(seed=0)
    for _ in range(4):
        env.step(np.zeros(2))
    env.close()
    assert len(imageio.mimread(next(tmp_path.glob("videos/*.mp4")))) >= 4

"""Branching from a saved run, and what a planner drew."""

import numpy as np
import pygame
import pytest

import trajsim
from trajsim import InputError, debug
from trajsim.viewer import window
from trajsim.viewer.branching import BranchingRuns
from trajsim.viewer.export import picture
from trajsim.viewer.player import Player


class Draws:
    def act(self, now):
        debug.disc(now.position, 2.0, "#ff00ff")
        debug.log(time=now.time)
        return now.steer(now.route_velocity)


def player_of(run, agent, **given):
    return Player(BranchingRuns([run], agent, {}, given), window.surface((640, 480), None))


def press(player, key):
    player.handle(pygame.Event(pygame.KEYDOWN, key=ord(key), unicode=key))


@pytest.fixture(scope="module")
def run():
    options = {"predictor": "constant-velocity", "traffic": "reactive", "robot": {"noise": 0.1}}
    return trajsim.evaluate("court", agent=Draws, episodes=1, seed=3, keep="all", **options)


def test_drawings_values_and_regions_are_shown_and_can_be_hidden(run):
    player = player_of(run, "keyboard")
    player.seek(4)
    assert (picture(player) == (255, 0, 255)).all(-1).any()
    assert player._plots() == ["time", "latency, ms"]
    press(player, "d")
    plain = picture(player)
    assert not (plain == (255, 0, 255)).all(-1).any() and not player._plots()
    press(player, "g")
    assert (picture(player) != plain).any()


@pytest.mark.parametrize("agent", ["swerve", "keyboard"])
def test_a_branch_is_the_run_up_to_its_moment_and_then_goes_its_own_way(run, agent):
    player = player_of(run, agent)
    player.seek(5)
    press(player, "b")
    player.held = {pygame.K_DOWN}
    player.seek(10, drive=True)
    branch, original = (drive.position for drive in player.clip.drives)
    np.testing.assert_allclose(branch[:6], original[:6], atol=1e-5)
    assert np.abs(branch[10] - original[10]).max() > 0.02
    press(player, "r")
    assert len(player.clip.drives) == 1


def test_a_run_does_not_choose_which_code_is_imported(run, tmp_path):
    (tmp_path / "evil.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')", encoding="utf-8")
    for part in ("predictor", "traffic", "robot", "scenario_file", "suite"):
        edited = trajsim.Run(
            **vars(run) | {"summary": run.summary | {part: f"{tmp_path}/evil.py:X"}}
        )
        with pytest.raises(InputError, match="not loaded unasked"):
            player_of(edited, "swerve").branch()
    assert not (tmp_path / "ran").exists()

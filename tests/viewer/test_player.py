"""The controls, driven through pygame's own event queue."""

from dataclasses import replace

import numpy as np
import pygame
import pytest
from helpers import CPU, demo_world, evaluator_of

import trajsim
from trajsim.forecasting.loading import load_predictor
from trajsim.viewer import export, panels, window
from trajsim.viewer.canvas import Canvas
from trajsim.viewer.driving import ByHand, Driven, Keyboard
from trajsim.viewer.player import Player
from trajsim.viewer.playlists import Recordings, Runs
from trajsim.viewer.scene import OVERLAYS

SIZE = (640, 400)


@pytest.fixture(scope="module")
def run():
    return trajsim.evaluate("court", predictor="stationary", episodes=10)


@pytest.fixture
def screen():
    yield window.surface(SIZE, "")
    pygame.quit()


@pytest.fixture
def player(run, screen):
    return Player(Runs([run]), screen)


def send(player, kind, **attributes):
    pygame.event.post(pygame.Event(kind, attributes))
    for event in pygame.event.get():
        player.handle(event)


def press(player, characters):
    for character in characters:
        for kind in (pygame.KEYDOWN, pygame.KEYUP):
            send(player, kind, key=ord(character.lower()), unicode=character)


def drag(player, start, end):
    send(player, pygame.MOUSEBUTTONDOWN, pos=start, button=1)
    send(player, pygame.MOUSEMOTION, pos=end, rel=tuple(np.subtract(end, start)))
    send(player, pygame.MOUSEBUTTONUP, pos=end, button=1)


def pixel_of(player, position):
    stage = player.renderer.stage(SIZE, True)
    return tuple(
        Canvas(player.surface.subsurface(stage), player.camera).to_pixels(position) + stage.topleft
    )


def test_pause_step_and_speed(player):
    player.advance(0.25)
    assert player.time == 2.5
    press(player, " ")
    player.advance(1)
    press(player, "..,")
    assert player.time == 3
    press(player, "++- ")
    player.advance(0.1)
    assert player.time == 5
    player.advance(99)
    assert player.time == player.clip.steps


def test_dragging_the_timeline_seeks(player):
    box = panels.timeline_box(SIZE)
    drag(player, box.midleft, box.center)
    assert player.time == pytest.approx(player.clip.steps / 2)


def test_zoom_pan_follow_and_first_view(player):
    first, mouse = player.camera, pygame.mouse.get_pos()
    under_mouse = player._to_metres(mouse)
    send(player, pygame.MOUSEWHEEL, y=3)
    assert player.camera.zoom == pytest.approx(first.zoom * 1.2**3)
    np.testing.assert_allclose(pixel_of(player, under_mouse), mouse, atol=1e-6)
    before = pixel_of(player, (0, 0))
    drag(player, (300, 200), (340, 180))
    np.testing.assert_allclose(np.subtract(pixel_of(player, (0, 0)), before), (40, -20))
    press(player, "f...")
    np.testing.assert_allclose(player.camera[:2], player.clip.drives[0].position[3])
    press(player, "0")
    assert player.camera == first


def test_a_click_inspects_an_agent(player):
    crowd, before = player.clip.crowd(0), export.picture(player)
    drag(player, *[pixel_of(player, crowd.position[3])] * 2)
    assert player.selected == crowd.id[3] and not np.array_equal(export.picture(player), before)
    drag(player, (1, 200), (1, 200))
    assert player.selected is None


def test_episodes_and_failures(player, run):
    failures = [i for i, outcome in enumerate(run.episodes["outcome"]) if outcome != "success"]
    assert 1 < len(failures) < 10
    press(player, "npp")
    assert player.index == 9
    press(player, "N")
    assert player.index == failures[0]
    press(player, "P")
    assert player.index == failures[-1]


def test_help_then_quit_through_the_main_loop(player):
    before = export.picture(player)
    press(player, "?")
    assert not np.array_equal(export.picture(player), before)
    press(player, "q")
    assert player.open and not player.helping
    pygame.event.post(pygame.Event(pygame.QUIT))
    player.run()
    assert not player.open


def test_every_overlay_draws_something(scenario, screen):
    planned, blind = (
        Driven(evaluator_of(demo_world(scenario), *pair))
        for pair in (("mppi", "joint"), ("blind", "social-patternn"))
    )
    for number, name in enumerate(list(OVERLAYS)[:9], start=1):
        player = Player(planned if name == "plans" else blind, screen, overlays=())
        player.seek(player.clip.steps - (0 if name == "contact" else 1.5 if name != "plans" else 8))
        bare = export.picture(player)
        press(player, str(number))
        assert player.overlays == {name} and not np.array_equal(export.picture(player), bare), name


def test_any_size_and_zoom_can_be_drawn(scenario, screen):
    world = demo_world(scenario)
    source = Recordings(
        world.scenario, world.dataset, "test", load_predictor("joint", world.task, CPU)
    )
    player = Player(source, screen, overlays=OVERLAYS)
    player.seek(30.5)
    for size, wheel in (((320, 240), 40), ((50, 20), 0), ((900, 300), -80)):
        player.surface = pygame.display.set_mode(size, pygame.RESIZABLE)
        send(player, pygame.MOUSEWHEEL, y=wheel)
        assert export.picture(player).std() > 0 or size == (50, 20)


def test_the_keyboard_drives(scenario, screen):
    player = Player(ByHand(evaluator_of(demo_world(scenario), Keyboard(), None)), screen)
    player.advance(1)
    assert player.time == 0
    send(player, pygame.KEYDOWN, key=pygame.K_LEFT, unicode="")
    player.advance(6 / player.clip.settings.frame_rate)
    drive = player.clip.drives[0]
    assert len(drive.position) == 7
    if scenario == "court":
        assert drive.velocity[6, 0] < drive.velocity[1, 0] - 0.5
    else:
        assert np.unwrap(drive.heading)[6] > drive.heading[1] + 0.2


def test_a_saved_run_shows_what_happened_and_two_are_shown_together(scenario, tmp_path):
    runs = [
        trajsim.evaluate(scenario, agent=agent, predictor=None, episodes=4)
        for agent in ("blind", "recorded")
    ]
    runs[0].save(tmp_path / "run")
    source = Runs([trajsim.Run.load(tmp_path / "run"), runs[1]])
    for index, episode in runs[0].episodes.iterrows():
        clip = source.clip(index)
        blind, recorded = clip.drives
        crowd = clip.crowd(episode["steps"])
        (struck,) = crowd.position[crowd.id == blind.struck]
        reach = 2 * (
            clip.settings.contact.robot_radius + clip.settings.robot.max_speed * clip.settings.dt
        )
        assert np.linalg.norm(struck - blind.position[-1]) < reach
        assert episode[["hidden_agent"]].dropna().isin(crowd.id).sum() == 0
        assert (blind.label, recorded.label) == (
            "blind",
            "recorded",
        ) and "looks ahead" in clip.source


def test_a_stale_forecast_is_not_drawn(screen):
    run = trajsim.evaluate(
        "court", agent=lambda seen: [-1, 0], episodes=8, forecast_every=40, suite="all"
    )
    source = Runs([replace(run, episodes=run.episodes.query("steps > 22"))])
    bare, overlaid = (
        Player(source, screen, overlays=names) for names in ((), ("truth", "forecasts"))
    )
    for player in (bare, overlaid):
        player.seek(22)
    assert bare.time == 22 and np.array_equal(export.picture(bare), export.picture(overlaid))

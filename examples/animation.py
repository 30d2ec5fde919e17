"""The README's animation: `mppi` with `joint` in the three scenarios, on demo traffic.

python examples/animation.py docs/images/demo.gif
"""

import sys
from pathlib import Path

import numpy as np

from trajsim.config.options import Options
from trajsim.episodes.world import World
from trajsim.evaluation.evaluator import Evaluator
from trajsim.viewer import export, window
from trajsim.viewer.driving import Driven
from trajsim.viewer.renderer import Renderer, to_array

PANELS = {"airspace": (1, 340), "roundabout": (3, 320), "court": (4, 380)}  # episode, pixels wide
OVERLAYS = ("trails", "forecasts", "plans", "route")
HEIGHT, FRAMES, FRAME_RATE = 290, 80, 12.5


def frames(scenario, episode, width):
    world = World.load(options := Options(scenario, device="cpu"))
    clip = Driven(Evaluator(world, options, "mppi")).clip(episode)
    clip.title = scenario
    renderer, surface = Renderer(world.scenario.look()), window.surface((width, HEIGHT), None)
    for time in np.linspace(0, clip.steps, FRAMES):
        renderer.draw(surface, clip, time, overlays=OVERLAYS)
        yield to_array(surface)


panels = (frames(scenario, *rest) for scenario, rest in PANELS.items())
export.write_frames(map(np.hstack, zip(*panels, strict=True)), Path(sys.argv[1]), FRAME_RATE)

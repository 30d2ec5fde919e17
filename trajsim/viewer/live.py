"""What `env.render()` shows: the engine's state as a clip that ends now."""

import numpy as np
import pygame

from trajsim.data.recording import Array
from trajsim.data.timeline import AGE, AGENT
from trajsim.engine.engine import Engine
from trajsim.engine.loop import Moment
from trajsim.episodes.variants import original
from trajsim.tensors import take_rows, to_numpy
from trajsim.viewer.clip import Clip, Drive, Foresight
from trajsim.viewer.renderer import Renderer, big_enough, to_array
from trajsim.viewer.sources import caption
from trajsim.viewer.window import surface
from trajsim.world import World

SIZE = (800, 608)


class LiveView:
    def __init__(self, world: World, window: bool, looks_ahead: bool) -> None:
        self.source = caption(world.dataset.name, looks_ahead)
        self.world, self.window, self.renderer = world, window, Renderer(world.scenario.look())
        self.surface = surface(SIZE, 'use render_mode="rgb_array"' if window else None)
        self.clock = pygame.time.Clock()
        self.photos = {
            each.layout: world.scenario.photo(world.dataset.name, original(each.name))
            for each in world.recordings
        }

    def show(self, engine: Engine, moment: Moment, row: int) -> Array | None:
        clip = self._clip(engine, moment, row)
        if not self.window:
            self.renderer.draw(self.surface, clip, clip.steps)
            return to_array(self.surface)
        pygame.event.pump()
        if big_enough(self.surface):
            self.renderer.draw(self.surface, clip, clip.steps)
        pygame.display.flip()
        self.clock.tick(self.world.settings.frame_rate)
        return None

    def close(self) -> None:
        if self.window:
            pygame.display.quit()

    def _clip(self, engine: Engine, moment: Moment, row: int) -> Clip:
        state, memory = to_numpy(take_rows(moment, row))
        episode = to_numpy(take_rows(engine.episodes, int(state.episode)))
        step, length, layout = int(state.step), len(state.trail), int(episode.layout)
        tags = np.repeat(state.tags[None], length, 0)
        tags[:, AGE] += np.arange(1 - length, 1, dtype=np.int32)[:, None]
        times = np.arange(-step, 1).clip(min=1 - length) + length - 1  # the trail's rows, by step
        unknown = np.full(step + 1, np.nan)
        drive = Drive(
            "robot",
            state.robot_trail[times],
            np.tile(state.robot.velocity, (step + 1, 1)),
            np.full(step + 1, state.robot.heading),
            unknown,
            unknown,
            route=episode.route[:, :-3],
            recorded=episode.recorded,
            time_limit=float(episode.limit * engine.settings.dt),
        )
        made = None
        if memory is not None:
            known = memory.slot >= 0
            patterns = None if memory.patterns is None else memory.patterns[known]
            agents = state.tags[AGENT, memory.slot[known]]
            made = Foresight(
                int(memory.step), agents, memory.position[:, known], memory.weight, patterns
            )
        wind = engine.timeline.context[int(episode.frame) + min(step, int(episode.limit))].numpy(
            force=True
        )
        return Clip(
            self.world.settings.name,
            self.source,
            engine.settings,
            self.world.dataset.layouts[layout],
            state.trail,
            tags,
            np.tile(wind, (length, 1)),
            lead=length - 1 - step,
            steps=step,
            drives=[drive],
            foresight=lambda step: made,
            photo=self.photos[layout],
        )

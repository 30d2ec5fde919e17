"""What `env.render()` shows: the engine's state as a clip that ends now."""

import numpy as np
import pygame

from trajsim._util.trees import take_rows, to_numpy
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.state import SimState
from trajsim.datatypes.timeline import AGE, AGENT
from trajsim.engine.engine import Engine
from trajsim.episodes.perturbations import original
from trajsim.episodes.world import World
from trajsim.viewer.clip import Clip, Drive, Foresight
from trajsim.viewer.playlists import caption
from trajsim.viewer.renderer import Renderer, big_enough, to_array
from trajsim.viewer.window import surface

SIZE = (800, 608)


class LiveView:
    """An environment's renderer, to a window or to arrays. `looks_ahead` shows in its caption."""

    def __init__(self, world: World, window: bool, looks_ahead: bool) -> None:
        self.source = caption(world.dataset.name, looks_ahead)
        self.world, self.window, self.renderer = world, window, Renderer(world.scenario.look())
        self.surface = surface(SIZE, 'use render_mode="rgb_array"' if window else None)
        self.clock = pygame.time.Clock()
        self.photos = {
            each.layout: world.scenario.photo(world.dataset.name, original(each.name))
            for each in world.recordings
        }

    def show(self, engine: Engine, now: SimState, row: int) -> Array | None:
        """Draw one row of the batch. Returns (height, width, 3) bytes, or None with a window."""
        clip = self._clip(engine, now, row)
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
        """Close the window, if there is one."""
        if self.window:
            pygame.display.quit()

    def _clip(self, engine: Engine, now: SimState, row: int) -> Clip:
        state, cache, *_ = to_numpy(take_rows(now, row))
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
        if cache is not None:
            known = cache.slot >= 0
            patterns = None if cache.patterns is None else cache.patterns[known]
            agents = state.tags[AGENT, cache.slot[known]]
            made = Foresight(
                int(cache.step), agents, cache.position[:, known], cache.weight, patterns
            )
        wind = engine.timeline.context[int(episode.frame) + min(step, int(episode.limit))].numpy(
            force=True
        )
        return Clip(
            self.world.settings.name,
            self.source,
            engine.settings,
            self.world.layouts[layout],
            state.trail,
            tags,
            np.tile(wind, (length, 1)),
            lead=length - 1 - step,
            steps=step,
            drives=[drive],
            foresight=lambda step: made,
            photo=self.photos[layout],
            body=None if state.body is None else np.repeat(state.body[None], length, 0),
        )

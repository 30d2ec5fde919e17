"""A scenario of your own: generated walkers in a corridor. Its settings are beside this file.

trajsim evaluate examples/corridor/scenario.py:Corridor
"""

import numpy as np
import shapely

import trajsim

LENGTH, WIDTH, WALKERS = 24.0, 5.0, 400  # metres, metres, and in all


class Corridor(trajsim.Scenario):
    def generate(self, rng):
        dt, rows = self.settings.dt, []
        for agent in range(WALKERS):
            x = np.arange(0, LENGTH, rng.uniform(1.0, 1.5) * dt)[:: rng.choice([-1, 1])]
            y = np.linspace(*rng.uniform(0.5, WIDTH - 0.5, 2), len(x))
            steps = round(1.5 * agent / dt) + np.arange(len(x))
            rows.append(np.column_stack([steps, np.full(len(x), agent), x, y]))
        step, agent, position = np.split(np.vstack(rows), [1, 2], axis=1)
        recording = trajsim.Recording.from_rows("walkers", dt, step[:, 0], agent[:, 0], position)
        layout = trajsim.Layout(shapely.box(-1, 0, LENGTH + 1, WIDTH))
        return trajsim.Contents(recording.split_in_time(), [layout])

    def legs(self, dataset, recording):
        """The robot may take over any walker's track, from once its velocity is known."""
        for rows in recording.tracks():
            if rows.stop - rows.start > self.settings.steps(10):
                yield trajsim.Leg(recording, slice(rows.start + self.settings.stride, rows.stop))

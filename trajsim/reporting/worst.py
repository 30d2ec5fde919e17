"""A run's worst episodes, each with a picture and the command that plays it."""

import shlex
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from trajsim.evaluation.runs.run import Run
from trajsim.reporting.charts import kind_of
from trajsim.viewer import window
from trajsim.viewer.canvas import Camera
from trajsim.viewer.clip import at_time
from trajsim.viewer.playlists import Runs
from trajsim.viewer.renderer import Renderer, to_array
from trajsim.viewer.scene import DEFAULT_OVERLAYS

SIZE = (720, 480)
BEFORE = 0.1  # planning horizons before a collision: when it could still be seen coming


class Failure(NamedTuple):
    """An episode that was not clean, as the report shows it."""

    episode: str
    what: str
    picture: Image.Image
    command: str | None  # None for a run that was never saved
    error: str


def worst(run: Run, count: int) -> list[Failure]:
    """Up to `count` failures: the worst of each kind in turn, and of collisions the fastest."""
    last = run.steps.groupby("episode").last()
    failed = run.episodes.assign(kind=kind_of(run.episodes)).query(
        "kind not in ('success', 'clean')"
    )
    failed = failed.join(np.hypot(last["vx"], last["vy"]).rename("speed"), on="episode")
    failed = failed.sort_values(["at_fault", "speed"], ascending=False, kind="stable")
    # Most places go to the commonest kind of failure, but each kind is shown once.
    rank = failed.groupby("kind").cumcount() / failed.groupby("kind")["kind"].transform("size")
    rank += (rank > 0) & (failed["outcome"] == "success")
    source = Runs([run])
    renderer = Renderer(source.scenario.look())
    chosen = failed.loc[rank.sort_values(kind="stable").index[:count]]
    return [_describe(run, source, renderer, row) for _, row in chosen.iterrows()]


def _describe(run: Run, source: Runs, renderer: Renderer, row: pd.Series) -> Failure:
    clip, settings = source.clip(source.index(row["episode"])), source.settings
    lead = settings.steps(BEFORE * settings.planning.horizon) * (row["outcome"] == "collision")
    time, breaches = max(clip.steps - lead, 0), clip.drives[0].breaches
    what = f"{row['kind']}, after {row['time']:.1f} s, at {row['speed']:.1f} m/s"
    if row["outcome"] == "success":
        time, what = breaches[0][0], f"{row['kind']}: {', '.join(rule for _, rule in breaches)}"
    reach = 0.25 * settings.robot.max_speed * settings.planning.horizon
    reach = max(reach, 12 * settings.contact.robot_radius * (settings.robot.dimensions == 2))
    x, y = at_time(clip.drives[0].position, time)[:2]
    camera = Camera.fitting(
        (x - reach, y - reach, x + reach, y + reach), renderer.stage(SIZE, False).size
    )
    surface = window.surface(SIZE, None)
    overlays = set(DEFAULT_OVERLAYS) - {"metrics"}
    renderer.draw(surface, clip, time, camera=camera, overlays=overlays)
    play = ["trajsim", "play", str(run.folder), "--episode", row["episode"]]
    command = shlex.join(play) if run.folder else None
    return Failure(row["episode"], what, Image.fromarray(to_array(surface)), command, row["error"])

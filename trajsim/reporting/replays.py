"""Episodes as plain data, which a report's script plays."""

from typing import Any

import numpy as np
import pandas as pd
import shapely

from trajsim.datatypes.arrays import Array
from trajsim.datatypes.timeline import AGE, AGENT, KIND
from trajsim.evaluation.runs.run import Run
from trajsim.reporting.charts import kind_of
from trajsim.viewer.clip import Clip
from trajsim.viewer.playlists import Runs

MOST_FRAMES, MOST_POINTS = 150, 300  # of a replay, and of the drawings in a frame
PLAN_POINTS = 10


def worst_first(run: Run) -> pd.DataFrame:
    """The episodes that were not clean: the worst of each kind in turn, the fastest crash first."""
    last = run.steps.groupby("episode").last()
    failed = run.episodes.assign(kind=kind_of(run.episodes))
    failed = failed[~failed["kind"].isin(["success", "clean"])]
    failed = failed.join(np.hypot(last["vx"], last["vy"]).rename("speed"), on="episode")
    failed = failed.sort_values(["at_fault", "speed"], ascending=False, kind="stable")
    # Most places go to the commonest kind of failure, but each kind is shown once.
    rank = failed.groupby("kind").cumcount() / failed.groupby("kind")["kind"].transform("size")
    rank += (rank > 0) & (failed["outcome"] == "success")
    return failed.loc[rank.sort_values(kind="stable").index]


def replays(run: Run, count: int) -> dict[str, Any]:
    """Up to `count` of a run's worst episodes by id, with the maps that they need."""
    source, chosen = Runs([run]), worst_first(run)[:count]
    cell, digits = source.settings.map.cell, 0 if source.settings.contact.height else 2
    maps = {}
    for layout in chosen["layout"].unique().tolist():
        parts = shapely.get_parts(source.layouts[layout].free.simplify(cell / 2))
        maps[layout] = [_flat(np.array(ring.coords), digits) for ring in shapely.get_rings(parts)]
    clips = {
        id: _replay(source.clip(source.index(id)), digits) | {"map": layout}
        for id, layout in zip(chosen["episode"], chosen["layout"].tolist(), strict=True)
    }
    return {"maps": maps, "clips": clips}


def _replay(clip: Clip, digits: int) -> dict[str, Any]:
    settings, (drive,) = clip.settings, clip.drives
    reach = max(0.4 * settings.robot.max_speed * settings.planning.horizon, 6.0)
    steps = np.unique(np.linspace(0, clip.steps, MOST_FRAMES).round().astype(int)).tolist()
    frames = []
    for step in steps:
        row, robot, shown = clip.lead + step, drive.position[step], min(step, clip.steps - 1)
        tags, position = clip.tags[row], clip.position[row].T
        near = (tags[AGE] >= 0) & (np.abs(position - robot)[:, :2].max(1) < 1.7 * reach)
        body = np.zeros((len(position), 0)) if clip.body is None else clip.body[row].T
        columns = tags[AGENT, :, None], tags[KIND, :, None], position[:, :2].round(digits), body
        plan = (drive.plans or {}).get(shown, np.zeros((1, 0, 2)))[0]
        drawn = drive.drawings.get(shown, [])
        room = np.cumsum([len(each.points) + 1 for each in drawn]) <= MOST_POINTS
        frames.append(
            {
                "time": round(step * settings.dt, 3),
                "robot": [*_flat(robot[None], digits), round(float(drive.heading[step]), 2)],
                "others": np.hstack(columns, dtype=float)[near].round(2).tolist(),
                "plan": _flat(plan[:: max(len(plan) // PLAN_POINTS, 1)], digits),
                "drawn": [
                    each._replace(points=_flat(each.points, digits))
                    for each, fits in zip(drawn, room, strict=True)
                    if fits
                ],
            }
        )
    robot = settings.robot
    return {
        "frames": frames,
        "reach": reach,
        "pace": settings.frame_rate * settings.dt,
        "classes": list(settings.classes.items()),
        "body": [robot.length, robot.width] if robot.length else [settings.contact.robot_radius],
        "route": _flat(np.vstack([drive.position[0], drive.route]), digits),
        "goalRadius": settings.route.goal_radius,
        "struck": drive.struck if drive.outcome == "collision" else None,
        "breaches": [(step * settings.dt, rule) for step, rule in drive.breaches],
    }


def _flat(points: Array, digits: int) -> list[float]:
    """x, y, x, y, ... of those (n, D) points that are known."""
    return points[np.isfinite(points).all(1), :2].astype(float).round(digits).ravel().tolist()

"""Episodes for several robots: one of a suite's, and others' routes moved into its scene."""

import numpy as np
import torch

from trajsim._util.errors import InputError
from trajsim._util.trees import take_rows
from trajsim._util.vectors import norm
from trajsim.datatypes.route import Route
from trajsim.datatypes.state import NOBODY, Episodes
from trajsim.datatypes.timeline import AGE, AGENT
from trajsim.episodes.world import World

ROOM = 4  # robot diameters between the starts


def gather_robots(
    world: World, lead: int, robots: int, rng: np.random.Generator
) -> tuple[list[int], Episodes]:
    """Choose routes for several robots in the scene of episode `lead`.

    Returns:
        The suite's indices of the routes, the lead's first; and their Episodes in that scene.
    """
    episodes, timeline, settings = world.episodes, world.timeline, world.settings
    recording, frame = world.suite.recording, episodes.frame[lead]
    start, room = episodes.start.position, 2 * ROOM * settings.robot_reach
    tags = timeline.tags[frame]
    others = timeline.position[frame].T[(tags[AGE] >= 0) & (tags[AGENT] != episodes.hidden[lead])]
    fits = (episodes.layout == episodes.layout[lead]) & (
        frame + episodes.limit <= timeline.end[recording[lead]]
    )
    fits &= (norm(start[:, None] - others) > room / 2 + max(settings.classes.values())).all(1)
    if settings.route.goal_angle:  # everyone lands in the same direction
        arrival = Route(episodes.route).waypoints.direction[:, -1]
        fits &= arrival @ arrival[lead] > 0
    chosen = [lead]
    while len(chosen) < robots:
        fits &= norm(start - start[chosen[-1]]) > room / 2
        if not fits.any():
            raise InputError(
                f"episode {world.suite.ids[lead]} has room for only {len(chosen)} robots"
            )
        chosen.append(int(rng.choice(fits.nonzero()[:, 0].numpy())))
    company = take_rows(episodes, torch.tensor(chosen))
    elsewhere = torch.from_numpy(recording[chosen] != recording[lead])
    return chosen, company._replace(
        frame=frame.expand(robots), hidden=company.hidden.masked_fill(elsewhere, NOBODY)
    )

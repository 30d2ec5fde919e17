"""What kind of episode each is. Tags come from the blind path, so no planner changes them."""

import math

import numpy as np
import torch

from trajsim._util.trees import take_rows, to_numpy
from trajsim._util.vectors import bearing, norm, wrap
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.robot import STOPPED
from trajsim.datatypes.timeline import AGENT, KIND
from trajsim.episodes.encounters import Crowds, Paths

ENCOUNTERS = ("none", "overtaking", "overtaken", "merging", "crossing", "head-on")
ANGLES = (20, 60, 135)  # degrees between two courses from which they merge, cross and oppose
DENSITIES = ("sparse", "busy", "dense")
COMPANY = (3, 6)  # others that come NEAR, from which it is busy and dense
NEAR = 4.0  # personal spaces
APPROACH = 0.25  # of a planning horizon: the time before they meet, over which courses are taken
UNKNOWN = -1


def tags_of(crowds: Crowds, paths: Paths) -> Array:
    """(C, 3) each path's index into ENCOUNTERS, into DENSITIES, and of the class that it meets.

    It meets the first agent that it touches, or else the nearest within its personal space.
    """
    settings, timeline, space = crowds.settings, crowds.timeline, crowds.settings.contact
    near = crowds.encounters(paths, NEAR * space.personal_space)
    frame = paths.frame[near.path] + near.step + 1
    company = torch.stack([near.path, timeline.tags[frame, AGENT, near.slot]]).unique(dim=1)[0]
    tags = np.tile([0, 0, UNKNOWN], (len(paths.steps), 1))
    tags[:, 1] = np.searchsorted(COMPANY, np.bincount(company, minlength=len(tags)), "right")

    is_new = near.age < settings.steps(space.newcomer_time)
    near = take_rows(near, (near.gap < space.personal_space) & ~is_new)
    path, step, _, _, gap = to_numpy(near)
    order = np.lexsort((step, gap.clip(min=0), path))
    met = take_rows(near, torch.from_numpy(order[np.unique(path[order], return_index=True)[1]]))
    end, frame = met.step + 1, paths.frame[met.path] + met.step + 1
    back = end.minimum(met.age).clamp(max=settings.steps(APPROACH * settings.planning.horizon) or 1)
    ours = paths.position[met.path, end] - paths.position[met.path, end - back]
    theirs = timeline.position[frame, :, met.slot] - timeline.position[frame - back, :, met.slot]
    angle = wrap(bearing(ours) - bearing(theirs)).abs() * math.degrees(1)
    angle = angle * (norm(theirs) > STOPPED * back * settings.dt)  # one who stands is overtaken
    sector = np.searchsorted(ANGLES, angle.numpy())
    path = met.path.numpy()
    tags[path, 0] = np.where(sector, sector + 2, 1 + (norm(theirs) > norm(ours)).numpy())
    tags[path, 2] = timeline.tags[frame, KIND, met.slot].numpy()
    return tags

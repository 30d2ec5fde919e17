"""Finding encounters: an agent who would have hit another had it gone straight, and did not."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from trajsim._util.errors import InputError
from trajsim.config.options import DEMO
from trajsim.config.settings import Settings
from trajsim.data.readers import encounters as reader
from trajsim.data.scenarios import load_dataset, load_scenario
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Dataset
from trajsim.datatypes.recording import Recording
from trajsim.datatypes.robot import STOPPED
from trajsim.datatypes.terrain import Terrain
from trajsim.datatypes.timeline import AGE, AGENT, KIND, Timeline
from trajsim.episodes.world import terrain_of
from trajsim.forecasting.benchmarks import load_benchmark
from trajsim.interfaces.scenario import Scenario

ENCOUNTERS = "encounters"
MOST = 1000  # of a split, evenly spread
PAIRS_AT_ONCE = 2**22
# Planning horizons either side of the closest approach. People in an experiment walk straight
# across a room, so theirs may be longer.
SHORTEST, LONGEST, LONGEST_IN_A_ROOM = 0.5, 0.75, 1.5
# Personal spaces of gap: at most for the straightened path, and at least at both its ends.
CONFLICT, APART = 0.25, 2.0
UNDER_WAY = 0.5  # of the person's top speed
FARTHEST = 4.0  # personal spaces from the straight line; one who goes farther had other reasons


class Source(NamedTuple):
    """Recordings in which to look for encounters."""

    name: str
    scenario: Scenario
    settings: Settings
    dataset: Dataset

    @property
    def terrain(self) -> Terrain:
        """The dataset's maps, on the CPU."""
        return terrain_of(self.dataset, self.settings.map, torch.device("cpu"))

    @classmethod
    def load(cls, name: str | Path | Scenario, data: str | Path | None) -> "Source":
        """`encounters`, whose people are the campus' pedestrians; or a scenario's traffic."""
        if name != ENCOUNTERS:
            scenario = load_scenario(name)
            settings = scenario.settings
            return cls(settings.name, scenario, settings, load_dataset(scenario, data or DEMO))
        scenario, dataset = (
            load_scenario("campus"),
            load_benchmark(ENCOUNTERS).load(data or ENCOUNTERS),
        )
        radii = dict(scenario.settings.classes)
        radii[list(radii)[reader.SMALL_ROBOT]] = reader.SMALL_ROBOT_RADIUS
        return cls(ENCOUNTERS, scenario, replace(scenario.settings, classes=radii), dataset)


class Encounter(NamedTuple):
    """A person, or any agent whose reaction is in question, and the other who plays the robot."""

    recording: Recording
    start: int  # the recording's step
    ids: tuple[int, int]  # the person's and the robot's
    kinds: tuple[int, int]
    real: Array  # (T + 1, D) metres: the person's path
    robot: Array  # (T + 1, D)

    @property
    def straight(self) -> Array:
        """(T + 1, D) the person's path with no reaction: at one velocity, between the same ends."""
        return np.linspace(self.real[0], self.real[-1], len(self.real), dtype=np.float32)

    def stretch(self, settings: Settings) -> str:
        """A name that encounters share if they are correlated."""
        seconds, recording = settings.episodes.stretch, self.recording
        part = int(self.start * settings.dt // seconds) if seconds else 0
        return recording.group or f"{recording.name} {part}"


def find_encounters(source: Source, split: str) -> list[Encounter]:
    """The encounters of a split. Raises InputError if it has none."""
    recordings, settings = source.dataset.split(split), source.settings
    timeline = Timeline.of(recordings)
    found = [
        encounter
        for passes in _passes(timeline, settings, source.name == ENCOUNTERS)
        for encounter in _conflicts(source, recordings, timeline, passes)
    ]
    if not found:
        raise InputError(
            f"the {split} split of {source.dataset.name} has no encounter: nobody there would "
            "have come near another by going straight"
        )
    return found[:: -(-len(found) // MOST)]


def gaps(settings: Settings, offset: torch.Tensor, reach: torch.Tensor) -> torch.Tensor:
    """Metres between bodies, in the air only where they are level; `offset` is (..., D)."""
    gap, height = offset[..., :2].norm(dim=-1) - reach, settings.contact.height
    return gap if height is None else gap.masked_fill(offset[..., 2].abs() > height, torch.inf)


def _passes(timeline: Timeline, settings: Settings, robots_only: bool) -> Iterator[torch.Tensor]:
    """(n, 3) the frame and the two slots of moments at which a near pair stops closing."""
    radii, slots = torch.tensor(list(settings.classes.values())), timeline.tags.shape[2]
    near = (FARTHEST + CONFLICT) * settings.contact.personal_space
    for frames in torch.arange(1, len(timeline.tags) - 1).split(PAIRS_AT_ONCE // slots**2 + 1):
        span = slice(frames[0] - 1, frames[-1] + 2)
        position, tags = timeline.position[span].mT, timeline.tags[span]
        radius = torch.where(tags[:, AGE] >= 0, radii[tags[:, KIND]], 0)
        radius = radius.masked_fill(radius == 0, -torch.inf)
        gap = gaps(
            settings, position[:, :, None] - position[:, None], radius[..., None] + radius[:, None]
        )
        least = (gap[1:-1] < near) & (gap[1:-1] < gap[:-2]) & (gap[1:-1] <= gap[2:])
        if robots_only:
            least &= tags[1:-1, AGENT, None] == reader.ROBOT
        found = least.nonzero()
        found[:, 0] += frames[0]
        yield found


def _conflicts(
    source: Source,
    recordings: list[Recording],
    timeline: Timeline,
    passes: torch.Tensor,
) -> Iterator[Encounter]:
    """Those of the passes at which the first would have had to make way for the second."""
    settings, frame, slots = source.settings, passes[:, 0].contiguous(), passes[:, 1:]
    horizon, space = settings.planning.horizon, settings.contact.personal_space
    longest = settings.steps(
        horizon * (LONGEST_IN_A_ROOM if source.name == ENCOUNTERS else LONGEST)
    )
    offsets = torch.arange(-longest, longest + 1)
    paths, present = timeline.follow(frame, slots, offsets)
    before, was_present = timeline.follow(frame, slots, offsets - settings.stride)
    both = (present & was_present).all(1)
    # One who stands at either end has not set off, or has arrived: that is no part of the walk.
    speed = (paths - before)[:, 0, :, :2].norm(dim=-1) * both / settings.forecast.dt
    walks = (speed > (UNDER_WAY * speed.amax(1, keepdim=True)).clamp(min=STOPPED)).int()
    first, last = walks.argmax(1), 2 * longest - walks.flip(1).argmax(1)
    within = (offsets + longest >= first[:, None]) & (offsets + longest <= last[:, None])

    rows, (real, robot) = torch.arange(len(frame)), paths.unbind(1)
    share = (offsets + longest - first[:, None]) / (last - first).clamp(min=1)[:, None]
    straight = torch.lerp(real[rows, first, None], real[rows, last, None], share[..., None])
    tags, number = timeline.tags[frame[:, None], :, slots], timeline.recording(frame)
    reach = torch.tensor(list(settings.classes.values()))[tags[..., KIND]].sum(1, keepdim=True)
    gap = gaps(settings, straight - robot, reach).masked_fill(~within, torch.inf)
    layout = torch.tensor([each.layout for each in recordings])[number]
    fits = torch.minimum(longest - first, last - longest) >= settings.steps(SHORTEST * horizon)
    fits &= walks.any(1) & (gap.amin(1) < CONFLICT * space)
    fits &= torch.minimum(gap[rows, first], gap[rows, last]) > APART * space
    fits &= ((straight - real)[..., :2].norm(dim=-1) * within).amax(1) < FARTHEST * space
    fits &= ((source.terrain.clearance(layout, straight) >= 0) | ~within).all(1)
    latest: dict[tuple[int, ...], int] = {}
    for row in fits.nonzero()[:, 0].tolist():
        ids, kinds = (tuple(tags[row, :, plane].tolist()) for plane in (AGENT, KIND))
        pair, now = (int(number[row]), *ids), int(frame[row])
        if now - latest.get(pair, -2 * longest) >= longest:  # or it is a wobble of the same pass
            latest[pair], steps = now, slice(first[row], last[row] + 1)
            start = now - int(timeline.origin[number[row]]) + int(first[row]) - longest
            yield Encounter(
                recordings[number[row]], start, ids, kinds, *paths[row, :, steps].numpy()
            )

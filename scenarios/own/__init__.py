"""A scenario that a file describes, on tracks that `trajsim data import` read."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from trajsim._util import cache
from trajsim._util.errors import InputError
from trajsim.config.options import DEMO
from trajsim.config.settings import Settings
from trajsim.data import cleaning
from trajsim.data.importing import imported
from trajsim.data.loading import cached_dataset, locate
from trajsim.data.provenance import Sources
from trajsim.data.scenarios import load_dataset
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Contents, Dataset
from trajsim.datatypes.layout import Photo
from trajsim.datatypes.recording import Recording
from trajsim.interfaces.scenario import Leg, Scenario

from .description import Description, read_description
from .site import build_layout
from .splits import cut_at_pauses, share_out

if TYPE_CHECKING:
    from trajsim.viewer.look import Look

MOST_LEGS = 100_000  # in a larger dataset they begin further apart


class OwnScenario(Scenario):
    """A user's scenario, defined by the scenario file at `path` and its imported tracks."""

    def __init__(self, path: Path, settings: Settings | None = None) -> None:
        """Pass a saved run's `settings` to draw it without the file, which may be gone."""
        self.path = path.resolve()
        self.settings = settings or self.description.settings

    @cached_property
    def description(self) -> Description:
        """The parsed scenario file, read on first use."""
        return read_description(self.path)

    def route_rules(self) -> object:
        return self.description.routes

    def files(self, folder: Path) -> list[Path]:
        return [folder if folder.suffix == ".parquet" else folder / imported.FILE_NAME]

    def tracks_file(self, data: str | Path = DEMO) -> Path:
        """The tracks file for `data`. With no demo traffic, the default is the scenario file's."""
        if data in (DEMO, self.settings.dataset):
            return self.path.parent / self.description.data.tracks
        return self.files(locate(data, "an imported folder"))[0]

    def read(self, folder: Path) -> Contents:
        (path,), settings = self.files(folder), self.settings
        tracks, known = imported.load(path), list(settings.classes)
        if tracks.flying != (settings.robot.dimensions == 3):
            where = "in the air" if tracks.flying else "on the ground"
            raise InputError(f"{self.path}: robot.kind does not suit tracks {where}")
        for name in tracks.header.classes:
            if name not in known:
                raise InputError(f"{self.path}: [classes] needs a radius for {name!r}")
        tally = cleaning.Tally(tracks.header.cleaning)
        kinds = np.array([known.index(name) for name in tracks.header.classes], dtype=np.int8)
        recordings, openings = [], Counter[str]()
        scenes: dict[str, str] = {}
        for source, scene in zip(
            tracks.samples.scenes(), tracks.recordings(settings.dt, tally), strict=True
        ):
            if least := self.description.data.least_speed:
                scene = cleaning.keep_speeds(scene, tally, least=least, most=np.inf, window=2)
            scene = cleaning.drop_short(scene, tally, seconds=settings.dt / 2)
            if len(scene):
                parts = cut_at_pauses(replace(scene, kind=kinds[scene.kind]))
                recordings += parts
                openings[opening := source.fingerprint()] += 1  # simulated scenes may open alike
                scenes |= {part.name: f"{opening}-{openings[opening]}" for part in parts}
        return Contents(
            share_out(recordings, self.description.data), cleaning=+tally, scenes=scenes
        )

    def generate(self, rng: np.random.Generator) -> Contents:
        return self.read(self.tracks_file())

    def look(self) -> "Look":
        from .drawing import OwnAirLook, OwnLook

        return OwnAirLook() if self.settings.robot.dimensions == 3 else OwnLook()

    def photo(self, data: str | Path, recording: str) -> Photo | None:
        with suppress(InputError):  # a saved run plays without its scenario file
            if (photo := self.description.site.photo) and (
                path := self.path.parent / photo.file
            ).is_file():
                coordinates = imported.load_header(self.tracks_file()).coordinates
                x, y = coordinates.to_metres(np.array([photo.top_left]))[0].tolist()
                return Photo(path, (x, y), photo.pixel)
        return None

    def legs(self, dataset: Dataset, recording: Recording) -> Iterator[Leg]:
        """Pieces of the chosen classes' tracks that last, and lead, far enough."""
        settings, rules = self.settings, self.description.routes
        starts, track = recording.starts, recording.track
        every = max(settings.steps(rules.every), _count_rows(dataset) // MOST_LEGS, 1)
        age = np.arange(len(recording)) - starts[track] - settings.stride  # with a known velocity
        first = np.flatnonzero((age >= 0) & (age % every == 0))
        ends = (starts + recording.lengths - 1)[track[first]]
        last = np.minimum(first + settings.steps(rules.longest), ends)
        length = np.hypot(*(recording.position[last] - recording.position[first]).T[:2])
        kinds = [list(settings.classes).index(name) for name in rules.classes]
        fit = np.isin(recording.kind[first], kinds) & (length >= rules.least_distance)
        fit &= last - first >= max(settings.steps(rules.shortest), 1)
        for begin, end in zip(first[fit].tolist(), last[fit].tolist(), strict=True):
            east, north = recording.position[end, :2] - recording.position[end - 1, :2]
            yield Leg(recording, slice(begin, end + 1), float(np.arctan2(north, east)))

    def waypoints(self, dataset: Dataset, layout: int, leg: Leg) -> Array:
        """Waypoints along the recorded track, which keeps to roads that no map shows."""
        path, every = leg.recording.position[leg.rows], self.description.routes.waypoint_every
        steps = max(self.settings.steps(every), 1)
        return np.vstack([path[steps : len(path) - 1 - steps // 2 : steps], path[-1]])


@load_dataset.register
def _load_tracks(scenario: OwnScenario, data: str | Path = DEMO) -> Dataset:
    settings, rules, path = scenario.settings, scenario.description, scenario.tracks_file(data)
    coordinates = imported.load_header(path).coordinates
    layout = build_layout(rules, coordinates, scenario.path)
    stamp = (settings.dt, list(settings.classes), settings.robot.dimensions, rules.data)
    return cached_dataset(
        settings.dataset if data == DEMO else str(data),
        (scenario.path, path),
        (stamp, layout.to_text(), cache.files_stamp([path]), cache.code_stamp(scenario.folder)),
        lambda: scenario.read(path)._replace(layouts=[layout]),
        settings.map.cell,
        Sources([path], path.parent),
    )


@lru_cache(maxsize=1)  # it is asked for each recording
def _count_rows(dataset: Dataset) -> int:
    return sum(map(len, dataset.recordings))

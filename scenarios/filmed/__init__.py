"""What the scenarios on the Stanford Drone Dataset's videos share."""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import shapely

from trajsim.config.options import DEMO
from trajsim.data import videos
from trajsim.data.routes import route_like
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Contents, Dataset
from trajsim.datatypes.layout import Layout, Photo
from trajsim.datatypes.recording import Recording
from trajsim.interfaces.scenario import Leg, Scenario

if TYPE_CHECKING:
    from trajsim.viewer.look import Look

INSIDE_CROP = 3.0  # metres that a leg's ends keep from where tracks begin


class Filmed(Scenario):
    """A scenario on some of the videos. Each has a layout of its own, with the feature `crop`."""

    roundabouts: ClassVar[bool]  # whether its videos are those with an island, or the others

    @abstractmethod
    def lay_out(self, video: videos.Video, ground: videos.Ground) -> Layout:
        """A video's layout, from the shapes in its mask."""

    def files(self, folder: Path) -> list[Path]:
        return videos.files_of(videos.find_videos(folder, self.roundabouts))

    def read(self, folder: Path) -> Contents:
        found = videos.find_videos(folder, self.roundabouts)
        return videos.read_videos(found, self.settings.dt, self.lay_out)

    def look(self) -> "Look":
        from .drawing import FilmedLook

        return FilmedLook()

    def photo(self, data: str | Path, recording: str) -> Photo | None:
        return None if data == DEMO else videos.photo_of(data, recording)

    def site(self, recording: str) -> str:
        return videos.site_of(recording)

    def waypoints(self, dataset: Dataset, layout: int, leg: Leg) -> Array | None:
        return route_like(leg.recording.position[leg.rows], dataset.layouts[layout].free)

    def well_inside(self, dataset: Dataset, recording: Recording) -> Array:
        """(rows,) bool: where a leg may begin or end."""
        inner = dataset.layouts[recording.layout].features["crop"].buffer(-INSIDE_CROP)
        return shapely.contains_xy(inner, recording.position)

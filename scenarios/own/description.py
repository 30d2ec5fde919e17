"""A scenario file: the settings of any scenario, and where its tracks, map and routes come from."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field, NonNegativeFloat, PositiveFloat

from trajsim._util.errors import InputError, check_format
from trajsim._util.validation import Checked, parse
from trajsim.config.registry import OWN
from trajsim.config.settings import Settings
from trajsim.data.importing.template import FORMAT

MOST_STEPS = 1000  # in a route, a forecast or a plan
Percent = Annotated[float, Field(ge=0, le=100)]


@dataclass(frozen=True)
class Data(Checked):
    """The `[data]` table: the tracks file, the splits' shares and a speed filter."""

    tracks: str  # a path from the scenario file's folder
    train: Percent  # of the rows, from the earliest on; `test` is what is left
    val: Percent
    least_speed: NonNegativeFloat = 0.0  # slower rows are left out


@dataclass(frozen=True)
class SitePhoto(Checked):
    """A picture of the site from above, with north or the first row up."""

    file: str  # a path from the scenario file's folder
    top_left: tuple[float, float]  # in the imported coordinates
    pixel: PositiveFloat  # metres


@dataclass(frozen=True)
class Site(Checked):
    """The `[site]` table: the bounds, the obstacles and any photo.

    Each shape is WKT, or the path of a WKT or GeoJSON file, in the imported coordinates.
    """

    bounds: str
    obstacles: tuple[str, ...] = ()
    photo: SitePhoto | None = None


@dataclass(frozen=True)
class Routes(Checked):
    """The `[routes]` table: which pieces of recorded tracks the robot is asked to travel."""

    classes: tuple[str, ...]
    shortest: PositiveFloat  # seconds
    longest: PositiveFloat
    least_distance: NonNegativeFloat  # metres from start to goal
    every: PositiveFloat  # seconds between the starts on one track
    waypoint_every: PositiveFloat


@dataclass(frozen=True)
class _Extras(Checked):
    name: Annotated[str, Field(pattern=r"^[\w.-]{1,100}$")]
    data: Data
    site: Site
    routes: Routes


class Description(NamedTuple):
    """A parsed and validated scenario file."""

    settings: Settings
    data: Data
    site: Site
    routes: Routes


def read_description(path: Path) -> Description:
    """Parse and validate a scenario file. Raises InputError for the first problem found."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise InputError(f"no scenario file at {path}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not TOML in UTF-8: {error}") from None
    if "format" not in values:
        raise InputError(f"{path} has no `format`; start from what `trajsim data import` writes")
    check_format(path, values.pop("format"), FORMAT)
    own = {key: values.pop(key) for key in _Extras.__annotations__ if key in values}
    extras = parse(_Extras, own, path)
    if "dataset" in values:
        raise InputError(f"{path}: dataset: unknown setting; the tracks are named in [data]")
    names = dict.fromkeys(("name", "dataset"), OWN + extras.name)
    description = Description(
        parse(Settings, values | names, path), extras.data, extras.site, extras.routes
    )
    for holds, rule in _rules(description):
        if not holds:
            raise InputError(f"{path}: {rule}")
    return description


def _rules(description: Description) -> list[tuple[bool, str]]:
    """(holds, message) for each constraint between settings that are each valid alone."""
    s, data, _, routes = description
    flying, stride = s.robot.dimensions == 3, s.forecast.dt / s.dt
    longest = max(
        routes.longest * s.episodes.time_limit,
        s.forecast.dt * (s.forecast.observed + s.forecast.future),
        *(s.planning.horizon, routes.every, routes.waypoint_every, s.contact.newcomer_time),
    )
    if longest / s.dt > MOST_STEPS:
        return [(False, f"dt is too short: {longest:g} s would be over {MOST_STEPS:,} steps")]
    heights = (s.contact.height, s.route.goal_height)
    air_only = (*heights, s.map.floor, s.map.floor_outside, s.route.waypoint_height)
    return [
        (stride > 0.5 and abs(stride - s.stride) < 1e-6, "forecast.dt must be a multiple of dt"),
        (
            s.dt <= s.planning.horizon <= s.forecast.dt * s.forecast.future,
            "planning.horizon must lie between dt and the end of the forecast",
        ),
        ((s.episodes.stretch or s.dt) >= s.dt, "episodes.stretch must be at least dt"),
        (data.train + data.val <= 100, "data.train and data.val add up to over 100"),
        (routes.shortest <= routes.longest, "routes.shortest is over routes.longest"),
        (set(routes.classes) <= set(s.classes), "routes.classes names one that [classes] lacks"),
        (0 < len(s.classes) < 128, "[classes] must name from 1 to 127"),
        (max(s.neighbours, s.samples) <= 256, "neighbours and samples may be up to 256"),
        (
            s.steps_between_forecasts <= s.stride * s.forecast.future // 2,
            "forecast_every may be up to half the forecast",
        ),
        (s.robot.min_speed < s.robot.max_speed, "robot.min_speed must be under robot.max_speed"),
        (
            None not in heights or not flying,
            "a flying robot needs contact.height and route.goal_height",
        ),
        (
            flying or all(each is None for each in (*air_only, s.episodes.surprise)),
            "heights, floors and episodes.surprise are only for a fixed-wing robot or a multirotor",
        ),
    ]

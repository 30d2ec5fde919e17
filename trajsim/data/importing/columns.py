"""Matching a table's columns to roles (time, id, x, ...), by title or as the user says."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from trajsim._util.errors import InputError, check_choice
from trajsim.data.importing.options import METRES, SECONDS, ImportOptions
from trajsim.datatypes.recording import BODY

NAMES = {  # by role, in lower case and without punctuation; the earlier name wins
    "time": "timestamp time datetime t seconds second sec unixtime epoch utc",
    "frame": "frame frameid framenumber frameno frameidx frameindex frames f step timestep",
    "date": "date day",
    "id": "trackid agentid objectid pedestrianid pedid personid vehicleid playerid aircraftid "
    "flightid icao24 icao id agent ped pedestrian person callsign track",
    "x": "x xcenter xcentre centerx posx xpos positionx xposition localx easting xest",
    "y": "y ycenter ycentre centery posy ypos positiony yposition localy northing yest",
    "z": "geoaltitude altitude alt baroaltitude z posz positionz",
    "lat": "lat latitude",
    "lon": "lon longitude lng long",
    "class": "class agenttype objecttype classname label type kind category",
    "scene": "recordingid sceneid scene recording caseid sequence videoid video",
    "period": "period periodid half quarter",
    "position": "position latlon latlng latlong lonlat lnglat coordinates coords location geometry",
    "length": "length vehiclelength vlength",
    "width": "width vehiclewidth vwidth",
    "heading": "heading psi yaw orientation theta",
}
_RANKED = {role: names.split() for role, names in NAMES.items()}
_SPELLINGS = {
    **{unit: unit for unit in (*METRES, *SECONDS, "px", "deg", "rad")},
    **dict.fromkeys(("metre", "metres", "meter", "meters"), "m"),
    **dict.fromkeys(("sec", "second", "seconds"), "s"),
    **dict.fromkeys(("yard", "yards", "yds"), "yd"),
    **{"feet": "ft", "pixel": "px", "pixels": "px", "degrees": "deg", "milliseconds": "ms"},
}
# Published formats, known by their columns, and the units that their definitions give.
OPENSKY = {"time": "s", "icao24": None, "lat": None, "lon": None, "geoaltitude": "m"}
IND = {"trackid": None, "frame": None, "xcenter": "m", "ycenter": "m"}
INTERACTION = dict.fromkeys(("trackid", "frameid", "timestamp", "agenttype")) | {"x": "m", "y": "m"}
PAIR = ":"  # between an axis and a player, in the role of a column that is one player's


class Column(NamedTuple):
    """A table's column: its position, title, normalised name and unit."""

    number: int  # from 0
    title: str  # as the file has it
    name: str  # in lower case, without punctuation or unit
    unit: str | None  # if the title states one, as `x (m)` and `time_ms` do
    usual_unit: str | None = None  # if the table is in a published format


def describe(number: int, title: str) -> Column:
    """Parse a column's title into its normalised name and its unit."""
    words = re.findall(r"[^\W_]+", title.lower())
    unit = _SPELLINGS.get(words[-1]) if words else None
    return Column(number, title, "".join(words[:-1] if unit and words[1:] else words), unit)


def count_known(titles: Sequence[str]) -> int:
    """The number of roles that these titles name."""
    names = [describe(0, title).name for title in titles]
    return sum(any(name in ranked for name in names) for ranked in _RANKED.values())


def choose(source: str, titles: Sequence[str], options: ImportOptions) -> dict[str, Column]:
    """The columns of a table of tracks, by role. Raises InputError if a needed one is missing.

    `frame` may stand in for `time`, and `lat` and `lon` for `x` and `y`.
    """
    found = find(source, titles, options.columns)
    given = set(options.columns) if isinstance(options.columns, dict) else set()
    by_frame = "frame" in given or ("time" not in given and options.rate is not None)
    if {"frame", "time"} <= set(found):
        del found["time" if by_frame else "frame"]
    other: tuple[str, ...]
    if {"lat", "lon"} & given or ({"lat", "lon"} <= set(found) and not {"x", "y"} <= set(found)):
        place, other = ("lat", "lon"), ("x", "y")
    else:
        place, other = ("x", "y"), ("lat", "lon")
    clock, needed = "frame" if "frame" in found else "time", ["id", *place]
    if "position" in found and ("position" in given or not set(place) & set(found)):
        needed, other = ["id"], ("x", "y", "lat", "lon")
    elif "id" not in found and (pairs := _pairs(titles, found)):
        needed, found = (
            [],
            {r: c for r, c in found.items() if r in (clock, "scene", "period")} | pairs,
        )
    else:
        found.pop("position", None)
    require(source, titles, found, (clock, *needed))
    # A width alone is more likely that of a box in a picture.
    unused = other if {"length", "width"} <= set(found) else (*other, *BODY)
    if named := given & set(BODY) & set(unused):
        raise InputError(f"{source}: a body's {min(named)} needs columns for both length and width")
    return {role: column for role, column in found.items() if role not in unused}


def find(
    source: str, titles: Sequence[str], wanted: Sequence[str] | dict[str, str | int] = ()
) -> dict[str, Column]:
    """Match columns to roles.

    Args:
        source: The file's name, for errors.
        titles: The columns' titles, in order.
        wanted: `--columns`: titles to use instead, or by role a title or a number from 1.

    Returns:
        The column of each role that has one.
    """
    if wanted and not isinstance(wanted, dict):
        if len(wanted) > len(titles):
            raise InputError(f"{source} has {len(titles)} columns; --columns names {len(wanted)}")
        titles = wanted
    columns = [describe(number, title) for number, title in enumerate(titles)]
    for published in (OPENSKY, IND, INTERACTION):
        if set(published) <= {column.name for column in columns}:
            columns = [each._replace(usual_unit=published.get(each.name)) for each in columns]
    given = wanted if isinstance(wanted, dict) else {}
    found = {role: _named(source, columns, role, name) for role, name in given.items()}
    free = [column for column in columns if column not in found.values()]
    if len(free) + len(found) != len(columns):
        raise InputError(f"{source}: --columns gives one column two roles")
    for role, ranked in _RANKED.items():
        matches = next(filter(None, ([c for c in free if c.name == n] for n in ranked)), None)
        if matches and role not in found and not (matches[1:] and role in ("period", "position")):
            found[role] = _only(source, role, matches)
    return found


def require(
    source: str, titles: Sequence[str], found: dict[str, Column], roles: Sequence[str]
) -> None:
    """Raise InputError, with advice on `--columns`, unless all of `roles` were found."""
    if missing := [role for role in roles if role not in found]:
        if not any(titles):
            raise InputError(
                f"{source} has no header; name its {len(titles)} columns in order, as in "
                "--columns frame,id,x,y"
            )
        mapping = ",".join(f"{role}=NAME" for role in missing)
        raise InputError(
            f"{source}: no column for {', '.join(missing)} among {_listed(titles)}; "
            f"give a name or a number with --columns {mapping}"
        )


def _pairs(titles: Sequence[str], found: dict[str, Column]) -> dict[str, Column]:
    """Neighbouring columns of one player each, such as `p1_x, p1_y`, or `Red1` and no title."""
    taken, pairs = {column.number for column in found.values()}, dict[str, Column]()
    for x, y in pairwise(describe(number, title) for number, title in enumerate(titles)):
        if x.number in taken or not x.name:
            continue
        if not y.title:
            player, y = x.title, y._replace(unit=x.unit)
        elif x.name[-1] + y.name[-1:] == "xy" and x.name[:-1] == y.name[:-1]:
            player = x.name[:-1]
        elif x.name[0] + y.name[:1] == "xy" and x.name[1:] == y.name[1:]:
            player = x.name[1:]
        else:
            continue
        player = player if f"x{PAIR}{player}" not in pairs else f"{player} {x.number + 1}"
        pairs |= {f"x{PAIR}{player}": x, f"y{PAIR}{player}": y}
    return pairs if len(pairs) >= 4 and "x" not in found else {}


def _named(source: str, columns: list[Column], role: str, name: str | int) -> Column:
    check_choice("role in --columns", role, NAMES)
    text = str(name).strip().lower()
    matches = [column for column in columns if column.title.strip().lower() == text] or [
        column for column in columns if str(column.number + 1) == text
    ]
    if not matches:
        titles = [column.title for column in columns]
        raise InputError(f"{source}: no column {name!r} among {_listed(titles)}")
    return _only(source, role, matches)


def _only(source: str, role: str, matches: list[Column]) -> Column:
    if len(matches) > 1:
        first, second = (column.number + 1 for column in matches[:2])
        raise InputError(
            f"{source}: columns {first} and {second} could both be {role}; "
            f"choose one, as in --columns {role}={first}"
        )
    return matches[0]


def _listed(titles: Sequence[str]) -> str:
    return ", ".join(repr(title[:40]) for title in titles[:30])

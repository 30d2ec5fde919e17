"""Import options: the columns, units and classes that a table does not state itself."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from trajsim._util.validation import Checked

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "yd": 0.9144, "km": 1000.0}
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "days": 86400.0}
Factor = Annotated[float, Field(ge=1e-9, le=1e9)]


@dataclass(frozen=True)
class ImportOptions(Checked):
    """The options of `trajsim data import`; docs/own-data.md describes them."""

    # Names for all the columns in order, or for some roles a column's name or number from 1.
    columns: tuple[str, ...] | dict[str, str | int] = ()
    rate: Factor | None = None  # frames a second
    time_unit: Literal["s", "ms", "us", "ns", "days"] | None = None
    time_format: str | None = None  # as for `strptime`
    time_zone: str | None = None  # of times that state none
    unit: Literal["m", "cm", "mm", "ft", "yd", "km", "px"] | None = None
    scale: Factor | tuple[Factor, ...] | None = None  # metres a pixel: in all files, or in each
    altitude_unit: Literal["m", "ft", "km"] | None = None
    decimal: Literal["point", "comma"] | None = None
    kind: str | None = None  # everyone's class
    class_as: dict[str, str] = field(default_factory=dict)  # by a label, the class that it is
    classes_from: Path | None = None  # a table of ids and their classes
    around: tuple[float, float, PositiveFloat] | None = None  # latitude, longitude, kilometres
    max_gap: PositiveFloat | None = None  # seconds
    skip_missing: bool = False
    duplicates: Literal["first", "last"] | None = (
        None  # which of an agent's rows at one time to keep
    )
    together: bool = False  # the files share a clock
    sheet: str | None = None  # of a spreadsheet


@dataclass(frozen=True)
class SiteOptions(Checked):
    """The options of `trajsim data import` that describe the place."""

    map: Path | None = None
    map_origin: tuple[float, float] | None = None  # the latitude and longitude of the tracks' zero
    photo: Path | None = None
    photo_at: tuple[float, float, Factor] | None = None  # its top left corner; metres a pixel

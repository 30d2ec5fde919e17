"""What is known of each class of agent: its other names, its size, and how fast it can be."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trajsim._util.errors import InputError
from trajsim.datatypes.arrays import Array

AIRCRAFT, PEDESTRIAN = "aircraft", "pedestrian"
MAX_CLASSES = 32


class Traits(NamedTuple):
    """A class's default radius, plausible speeds and synonyms."""

    radius: float  # metres
    slow: float  # m/s; where hardly anyone reaches this, the units are wrong
    fast: float  # m/s; and so they are where most of those who move exceed this
    jump: float  # m/s; a faster step is the tracker's error
    other_names: str = ""


TRAITS = {  # The first six are the Stanford Drone Dataset's, which predictors know.
    PEDESTRIAN: Traits(0.25, 0.3, 3.2, 12.0, "ped person people human walker"),
    "biker": Traits(0.35, 0.5, 14.0, 25.0, "bicycle bike cyclist bicyclist cycle"),
    "skater": Traits(0.3, 0.5, 12.0, 20.0, "skateboard skateboarder scooter escooter"),
    "cart": Traits(0.7, 0.3, 14.0, 25.0, "golfcart buggy"),
    "car": Traits(0.9, 0.7, 55.0, 90.0, "van veh vehicle automobile taxi"),
    "bus": Traits(1.2, 0.7, 40.0, 70.0, "truckbus truck lorry trailer"),
    "motorcycle": Traits(0.5, 0.7, 55.0, 90.0, "motorbike moped"),
    "player": Traits(0.3, 0.3, 8.0, 15.0, "runner athlete"),
    "ship": Traits(25.0, 0.3, 25.0, 60.0, "boat vessel ferry"),
    "ball": Traits(0.0, 0.3, 40.0, 90.0),
    AIRCRAFT: Traits(250.0, 12.0, 350.0, 700.0, "airplane aeroplane plane helicopter"),
}
_UNKNOWN = Traits(0.5, 0.05, 55.0, 90.0)
_USUAL_NAME = {
    other: name for name, each in TRAITS.items() for other in (name, *each.other_names.split())
}


def traits(name: str) -> Traits:
    """The traits of a class by its usual name; lenient defaults for an unknown class."""
    return TRAITS.get(name, _UNKNOWN)


def usual_name(label: str) -> str:
    """The usual name for a label, as `biker` for `Cyclist`; an unknown label is lower-cased."""
    label = "".join(filter(str.isprintable, label.lower()))
    return _USUAL_NAME.get(re.sub(r"[\W_]", "", label), label)


def check_speeds(
    source: str, names: Sequence[str], kind: Array, speed: Array, restart: str
) -> None:
    """Refuse (steps,) speeds in m/s that only a wrong unit, rate or class explains."""
    advice = "check the units and the rate, or give the class with --class"
    present = [(name, each) for i, name in enumerate(names) if len(each := speed[kind == i])]
    for name, speeds in present:
        moving = speeds[speeds > traits(name).slow]
        # A few jumps among agents who stand still say nothing about the units.
        if len(moving) > len(speeds) / 20 and (usual := np.median(moving)) > traits(name).fast:
            raise InputError(
                f"{source}: the class {name!r} would move at {usual:,.1f} m/s, which is absurd "
                f"(over {traits(name).fast:g}); {advice}; or {restart}"
            )
    tops = {name: np.quantile(speeds, 0.99) for name, speeds in present}
    if all(top < traits(name).slow for name, top in tops.items()):
        raise InputError(
            f"{source}: hardly anyone would move faster than {max(tops.values(), default=0):.2g} "
            f"m/s, which is absurd for {', '.join(map(repr, names))}; {advice}"
        )

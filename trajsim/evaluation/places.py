"""Loading the world that a command's options name, refusing those that it would ignore."""

from collections.abc import Sequence
from typing import Any

from trajsim.errors import check_unused
from trajsim.evaluation.grids import Cell
from trajsim.world import World

FORECAST_OPTIONS = ("samples", "forecast_every")


def load_world(place: dict[str, Any], cells: Sequence[Cell]) -> tuple[World, dict[str, Any]]:
    """The world that these cells run in, and the arguments by which `World.load` gives it again.

    In `place`, a `split` of None is `test`, or that of a suite file.
    """
    if not any(map(_forecasts, cells)):
        check_unused({name: place.get(name) for name in FORECAST_OPTIONS}, "with no predictor")
    split = place.get("split")
    place = place | {"split": "test" if split is None else split}
    world = World.load(**place)
    if split != world.split:
        check_unused({"split": split}, f"on {world.suite_name}, whose episodes are {world.split}'s")
    return world, place


def _forecasts(cell: Cell) -> bool:
    return cell.predictor not in (None, "none") or str(cell.traffic).startswith("learned")

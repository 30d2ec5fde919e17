"""Tables that do not have a row for each agent and a column for each coordinate."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trajsim.data.importing.columns import PAIR, Column
from trajsim.data.importing.options import ImportOptions
from trajsim.data.importing.table import Table, missing

_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_TWO = rf"(?i)^(?P<point>point *z?)? *[(\[]? *(?P<first>{_NUMBER}) *[,; ] *(?P<second>{_NUMBER})"


def as_rows(table: Table, options: ImportOptions) -> Table:
    """The table in the usual layout, whichever it had."""
    if "position" in table.columns:
        return _split_cell(table, options)
    players = [role.partition(PAIR)[2] for role in table.columns if role.startswith(f"x{PAIR}")]
    return _unfolded(table, players) if players else table


def _split_cell(table: Table, options: ImportOptions) -> Table:
    """One cell holds latitude and longitude; or with a unit, x and y."""
    column, text = table.columns["position"], table.cells["position"].cast(pa.string())
    parts = pc.extract_regex(text, _TWO)
    table.refuse_any(missing(parts) & ~missing(text), "position", "not two numbers")
    is_wkt = pc.any(pc.not_equal(pc.struct_field(parts, "point"), "")).as_py()
    roles = ("lon", "lat") if is_wkt or column.name.startswith(("lon", "lng")) else ("lat", "lon")
    if options.unit or options.scale or column.unit not in (None, "deg"):
        roles = "x", "y"
    cells = table.cells.drop_columns("position")
    for role, part in zip(roles, ("first", "second"), strict=True):
        cells = cells.append_column(role, pc.struct_field(parts, part))
    others = {role: each for role, each in table.columns.items() if role != "position"}
    return replace(table, cells=cells, columns=others | dict.fromkeys(roles, column))


def _unfolded(table: Table, players: list[str]) -> Table:
    """Each player has a pair of columns, which are empty while it is away."""
    shared = table.cells.select([name for name in table.cells.column_names if PAIR not in name])
    parts = []
    for player in players:
        x, y = (table.cells[f"{axis}{PAIR}{player}"].cast(pa.string()) for axis in "xy")
        part = shared.append_column("x", x).append_column("y", y)
        part = part.append_column("id", pa.repeat(player, len(part)))
        absent = [
            np.asarray(pc.match_substring_regex(c, "(?i)^nan?$").fill_null(True)) for c in (x, y)
        ]
        parts.append(part.filter(~(absent[0] & absent[1])))
    columns = {role: each for role, each in table.columns.items() if PAIR not in role}
    for axis in "xy":
        own = table.columns[f"{axis}{PAIR}{players[0]}"]
        columns[axis] = own._replace(title=f"each player's {axis}", name=axis)
    columns["id"] = Column(-1, "the columns' titles", "id", None)
    return replace(table, cells=pa.concat_tables(parts), columns=columns)

"""NBA scoring plays from SportVU tracking, one file a play."""

import re
from pathlib import Path

import numpy as np

from trajsim._util.errors import InputError
from trajsim.data.readers.table import read_table
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.recording import Recording

FOOT = 0.3048
CLASSES = ("offence", "defence", "ball")
OFFENCE, DEFENCE, BALL = range(3)
HOOP_X = (47 - 5.25) * FOOT  # from the centre of the court
_CENTRE_FEET = (47, 25)
_CENTISECONDS_A_STEP = 12
_PLAY_NAME = re.compile(r"[A-Za-z]+_[A-Za-z]+_(?P<game>\d+)_.*")


def find_plays(folder: Path) -> list[Path]:
    """The files under a folder that are named as plays, sorted by name."""
    plays = (path for path in folder.rglob("*.txt") if _PLAY_NAME.fullmatch(path.stem))
    return sorted(plays, key=lambda path: path.name)


def to_metres(feet: Array) -> Array:
    """Convert (..., 2) feet from a corner of the court to metres from its centre."""
    return (feet - _CENTRE_FEET) * FOOT


def split_of(game: str) -> str:
    """A game's split, chosen by its id so that no game is in two."""
    return {0: "test", 1: "test", 2: "val"}.get(int(game) % 10, "train")


def read_play(path: Path) -> Recording:
    """Read one play. The defence is the team that ends nearer the hoop at the ball's end."""
    name = _PLAY_NAME.fullmatch(path.stem)
    if name is None:
        raise InputError(f"{path}: a play's name must be AWAY_HOME_game_quarter_clock_clock.txt")
    table = read_table(path, "centiseconds id x y label", ("player", "ball"))
    position = to_metres(np.column_stack([table["x"], table["y"]]))
    is_ball = table["label"] == 1

    # Nothing but the order of the rows tells the teams: five home players, then five away.
    final = table["centiseconds"] == table["centiseconds"].max()
    players = table["id"][final & ~is_ball]
    if len(players) != 10 or (final & is_ball).sum() != 1:
        raise InputError(f"{path}: the last moment must hold the ball and ten players")
    hoop = (np.copysign(HOOP_X, position[final & is_ball][0, 0]), 0)
    home, away = np.linalg.norm(position[final & ~is_ball] - hoop, axis=1).reshape(2, 5).mean(1)
    attacks = np.isin(table["id"], players[:5] if home > away else players[5:])

    return Recording.from_rows(
        path.stem,
        dt=_CENTISECONDS_A_STEP / 100,
        step=table["centiseconds"] / _CENTISECONDS_A_STEP,
        agent=table["id"],
        position=position,
        kind=np.where(is_ball, BALL, np.where(attacks, OFFENCE, DEFENCE)),
        split=split_of(name["game"]),
        group=name["game"],
    )

"""Plays from any of the three formats that SportVU's tracking comes in."""

from pathlib import Path

from trajsim.data.cleaning import Tally
from trajsim.data.readers import dagnet, nba, sportvu
from trajsim.datatypes.recording import Recording


def find_files(folder: Path) -> list[Path]:
    """The cut plays if there are any; else games, or else arrays. `folder` may be one file."""
    if folder.is_file():
        return [folder]
    if plays := nba.find_plays(folder):
        return plays

    def find(suffix: str) -> list[Path]:
        return sorted(path for path in folder.rglob("*") if path.suffix.lower() == suffix)

    # An unpacked game stands in for the archive beside it.
    games = {path.with_suffix(""): path for path in (*find(".7z"), *find(".json"))}
    return sorted(games.values()) or find(".npy")


def read_plays(path: Path, tally: Tally) -> list[Recording]:
    """Read a file's plays, by its suffix: a SportVU game, a DAG-Net array or one cut play."""
    if path.suffix.lower() in (".json", ".7z"):
        return sportvu.read_game(path, tally)
    return dagnet.read_plays(path) if path.suffix.lower() == ".npy" else [nba.read_play(path)]

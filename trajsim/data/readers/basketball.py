"""Plays from any of the three formats that SportVU's tracking comes in."""

from pathlib import Path

from trajsim.data.cleaning import Tally
from trajsim.data.readers import dagnet, nba, sportvu
from trajsim.data.recording import Recording


def find_files(folder: Path) -> list[Path]:
    """The cut plays if there are any; else games, or else arrays. `folder` may be one file."""
    if folder.is_file():
        return [folder]
    # An unpacked game stands in for the archive beside it.
    games = {p.with_suffix(""): p for kind in ("7z", "json") for p in folder.rglob(f"*.{kind}")}
    return nba.find_plays(folder) or sorted(games.values()) or sorted(folder.rglob("*.npy"))


def read_plays(path: Path, tally: Tally) -> list[Recording]:
    if path.suffix.lower() in (".json", ".7z"):
        return sportvu.read_game(path, tally)
    return dagnet.read_plays(path) if path.suffix.lower() == ".npy" else [nba.read_play(path)]

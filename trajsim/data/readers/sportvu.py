"""SportVU's own JSON, as a game or a single event, and the 7-Zip archives that games come in."""

import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from trajsim._util.errors import InputError, missing_extra
from trajsim.data.cleaning import Tally
from trajsim.data.readers import nba
from trajsim.data.readers.table import MAX_BYTES, read_text
from trajsim.data.samples import Samples
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.recording import Recording

DT = 0.04  # seconds
GAP = 0.25  # seconds with no sample that end a track, or a play
STOPPED = 0.5  # seconds for which the game clock stands when play has stopped
POSSESSION = 3.0  # seconds either way over which the team nearest the ball is judged
SHORTEST_PLAY = 2.0  # seconds
BALL_TEAM = -1


def read_game(path: Path, tally: Tally) -> list[Recording]:
    """A recording for each possession while the clock runs, in metres from the court's centre."""
    game, moments = _read_moments(path, tally)
    if not moments:
        tally["games with no moments"] += 1
        return []
    unix_ms = sorted(moments)
    time = np.array(unix_ms) / 1000
    clock = np.array([moments[each][0] for each in unix_ms])
    begins = np.flatnonzero(np.diff(clock, prepend=np.nan) != 0)
    lengths = np.diff(begins, append=len(time))
    running = np.repeat(time[begins + lengths - 1] - time[begins] < STOPPED, lengths)
    tally["moments with the clock stopped dropped"] += int((~running).sum())
    time, seen = time[running], [moments[unix_ms[i]][1] for i in np.flatnonzero(running)]

    plays = []
    for begin, end in pairwise([*np.flatnonzero(np.diff(time, prepend=-np.inf) > GAP), len(time)]):
        holder = _possession(seen[begin:end], tally)
        for a, b in pairwise([*np.flatnonzero(np.diff(holder, prepend=np.nan) != 0), len(holder)]):
            rows = slice(begin + a, begin + b)
            if holder[a] == BALL_TEAM or np.ptp(time[rows]) < SHORTEST_PLAY:
                tally["short plays, or ones with no ball, dropped"] += 1
                continue
            name = f"{game}_{time[rows][0]:.2f}"
            play = _play(path, name, time[rows], seen[rows], holder[a], tally)
            plays.append(replace(play, split=nba.split_of(game), group=game))
    return plays


def _read_moments(path: Path, tally: Tally) -> tuple[str, dict[float, tuple[float, Array]]]:
    """The game's id; and by Unix milliseconds, the game clock and rows of team, player, x, y."""
    moments, where = {}, ""
    try:
        content = json.loads(_unpack(path) if path.suffix.lower() == ".7z" else read_text(path))
        game = f"{int(content['gameid']):010d}"
        for number, event in enumerate(content.get("events", [content]), start=1):
            for count, (_, unix_ms, clock, _, _, agents) in enumerate(event["moments"], start=1):
                where = f", event {number}, moment {count}"
                if float(unix_ms) in moments:  # events overlap
                    tally["repeated moments dropped"] += 1
                elif agents:
                    rows = np.array([row[:4] for row in agents], dtype=float).reshape(
                        len(agents), 4
                    )
                    sane = (np.abs(rows) < (2**31, 2**31, 1000, 1000)).all()
                    if not (sane and 0 <= float(unix_ms) < 1e13 and np.isfinite(float(clock))):
                        raise ValueError("a number is not finite, or far out of range")
                    moments[float(unix_ms)] = float(clock), rows
    except InputError:
        raise
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not JSON: {error.msg}") from None
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise InputError(f"{path}{where}: not SportVU's format: {error!r:.120}") from None
    return game, moments


def _unpack(path: Path) -> bytes:
    """The archive's one game. It goes to memory, so no member's name is ever used as a path."""
    try:
        import py7zr
    except ModuleNotFoundError:
        raise missing_extra("py7zr") from None
    memory: Any = py7zr.io.BytesIOFactory(MAX_BYTES)
    try:
        with py7zr.SevenZipFile(path) as archive:
            members = archive.list()
            for name in (PureWindowsPath(member.filename) for member in members):
                if name.anchor or ".." in name.parts:
                    raise InputError(f"{path}: the member {str(name)!r} lies outside its folder")
            games = [each.filename for each in members if each.filename.lower().endswith(".json")]
            if len(games) != 1 or sum(member.uncompressed for member in members) > MAX_BYTES:
                raise InputError(f"{path} must hold one .json file, and at most 1 GiB")
            archive.extract(targets=games, factory=memory)
        (content,) = memory.products.values()
    except InputError:
        raise
    except Exception as error:  # each of py7zr's codecs has errors of its own
        raise InputError(f"{path} is not a 7-Zip archive, or is damaged") from error
    content.seek(0)
    return content.read()


def _possession(seen: list[Array], tally: Tally) -> Array:
    """(moments,) the team that is mostly nearest the ball around then; BALL_TEAM if none is."""
    nearest = np.full(len(seen), BALL_TEAM, dtype=float)
    for moment, rows in enumerate(seen):
        ball, players = rows[rows[:, 0] == BALL_TEAM], rows[rows[:, 0] != BALL_TEAM]
        if len(ball) and len(players):
            nearest[moment] = players[np.hypot(*(players[:, 2:] - ball[0, 2:]).T).argmin(), 0]
    tally["moments with no ball"] += int((nearest == BALL_TEAM).sum())
    teams, reach = np.unique(np.append(nearest, BALL_TEAM)), round(POSSESSION / DT)
    votes = [
        np.convolve(nearest == team, np.ones(2 * reach + 1))[reach:-reach] * (team != BALL_TEAM)
        for team in teams
    ]
    return teams[np.argmax(votes, axis=0)]


def _play(
    path: Path, name: str, time: Array, seen: list[Array], offence: float, tally: Tally
) -> Recording:
    rows, time = np.concatenate(seen), np.repeat(time, [len(each) for each in seen])
    team, agent = rows[:, 0], rows[:, 1].astype(np.int32)
    kind = np.select([team == BALL_TEAM, team == offence], [nba.BALL, nba.OFFENCE], nba.DEFENCE)
    samples = Samples.gather(
        np.zeros_like(agent),
        agent,
        kind.astype(np.int8),
        time,
        nba.to_metres(rows[:, 2:]),
        lambda row: f"{path}, moment at {time[row] * 1000:.0f}",
        tally,
    )
    return samples.split_at_gaps(GAP, tally).resample(name, DT)

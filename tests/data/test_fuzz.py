"""Damaged files are read or refused in one line. FUZZ_ROUNDS sets how many of each are tried."""

import os
import random
import re

import numpy as np
import pandas as pd
import pytest
from formats import dag_net, game, moment, npy, seven_zip, trajnetpp
from tables import flights, walkers

from trajsim import InputError
from trajsim.data.cleaning import Tally
from trajsim.data.importing import imported
from trajsim.data.importing.create import import_files
from trajsim.data.importing.options import ImportOptions
from trajsim.data.importing.template import Defaults
from trajsim.data.importing.tracks import read_tracks
from trajsim.data.readers import basketball
from trajsim.data.scenarios import load_dataset, load_scenario

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 30))
WORDS = [b"", b"0", b"-1", b"nan", b"1e308", b"1e-300", b"9" * 25, b"null", b"[]", b"{}", b'"a"']
WORDS += [b'"', b",", b";", b"\n", b"\r", b" ", b":", b"\0", b"\xff", b"1,5", b"0.001", b"true"]
WALKERS, GAME = walkers(2).assign(label="ped"), game([moment(index) for index in range(55)])
STAMPS = pd.Timestamp("2024-03-14") + pd.to_timedelta(WALKERS["frame"] * 400, unit="ms")
STAMPED = WALKERS.assign(frame=STAMPS.dt.strftime("%d/%m/%Y %H:%M:%S.%f"))


def damaged(content, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(content) + 1) // rng.choice((1, 1, 10))
        numbers = list(re.finditer(rb"[-\d.]+", content[:3000]))
        span = rng.choice(numbers).span() if numbers else (at, at)
        begin, end, put = rng.choice(
            [
                (*span, rng.choice(WORDS)),
                (*span, rng.choice(WORDS)),
                (at, at, rng.choice(WORDS)),
                (at, at + 1, rng.randbytes(1)),
                (at, at + rng.choice((1, 20, len(content))), b""),
                (at, at, content[at : at + 50]),
            ]
        )
        content = content[:begin] + put + content[end:]
    return content


def importing(**options):
    def read(path):
        tracks = read_tracks([path], ImportOptions(**options))
        Defaults(tracks).text("site", Defaults(tracks).free_space(), False, None), tracks.summary()
        return tracks.recordings(tracks.step, Tally())

    return read


def playing(path):
    return basketball.read_plays(path, Tally())


def survives(path, content, read):
    rng = random.Random(path.name)
    for variant in (content, *(damaged(content, rng) for _ in range(ROUNDS))):
        path.write_bytes(variant)
        try:
            recordings = read(path)
        except InputError as error:
            assert variant is not content and len(str(error).splitlines()) == 1
        else:
            assert all(np.isfinite(recording.position).all() for recording in recordings)


FILES = {
    "plain.csv": (WALKERS.to_csv(index=False), importing(rate=2.5, unit="m")),
    "comma.csv": (WALKERS.to_csv(sep=";", decimal=","), importing(rate=2.5, unit="m")),
    "spaces.txt": (WALKERS.to_string(index=False), importing(rate=2.5, unit="m")),
    "stamped.csv": (STAMPED.to_csv(index=False), importing(unit="m")),
    "opensky.csv": (flights(2).to_csv(index=False), importing()),
    "table.parquet": (WALKERS.to_parquet(compression=None), importing(rate=2.5, unit="m")),
    "scenes.ndjson": (trajnetpp(2), importing()),
    "game.json": (GAME, playing),
    "game.7z": (seven_zip({"game.json": GAME}), playing),
    "plays.npy": (npy(dag_net(1).astype(np.float32)), playing),
}


@pytest.mark.parametrize("name", FILES)
def test_readers(tmp_path, name):
    content, read = FILES[name]
    survives(tmp_path / name, content if isinstance(content, bytes) else content.encode(), read)


@pytest.mark.parametrize("name", ["scenario.toml", imported.FILE_NAME])
def test_what_import_writes(tmp_path, name):
    WALKERS.to_csv(tmp_path / "site.csv")
    import_files([tmp_path / "site.csv"], tmp_path / "site", ImportOptions(rate=2.5, unit="m"))
    path = tmp_path / "site" / name
    survives(
        path, path.read_bytes(), lambda path: load_dataset(load_scenario(path.parent)).recordings
    )

"""Generated files in the formats of SportVU, DAG-Net and TrajNet++."""

import io
import json

import numpy as np
import py7zr
from tables import walkers

HOME, AWAY = 1610612701, 1610612702


def moment(index, holder=0, clock=None, ball=True):
    """Ten players walk along the court at 5 ft/s; the ball is a foot from one of them."""
    players = [
        [HOME if i < 5 else AWAY, 100 + i, 10 + index / 5, 2.5 + 5 * i, 0] for i in range(10)
    ]
    held = [[-1, -1, players[holder][2] + 1, players[holder][3], 4]] if ball else []
    clock = round(700 - index * 0.04, 2) if clock is None else clock
    return [1, 1_450_000_000_000 + 40 * index + index % 2, clock, 24, None, held + players]


def game(*events, number=21500010):
    return json.dumps({"gameid": f"00{number}", "events": [{"moments": each} for each in events]})


def seven_zip(members):
    packed = io.BytesIO()
    with py7zr.SevenZipFile(packed, "w", filters=[{"id": py7zr.FILTER_LZMA2, "preset": 0}]) as file:
        for name, text in members.items():
            file.writestr(text, "placeholder")
            file.header.files_info.files[-1]["filename"] = name  # past the writer's own check
    return packed.getvalue()


def dag_net(plays=2):
    array = np.zeros((plays, 50, 11, 4))
    array[..., 0], array[..., 1] = 20 + np.arange(50)[:, None], 5 + 4 * np.arange(11)
    return array


def npy(array):
    saved = io.BytesIO()
    np.save(saved, array)
    return saved.getvalue()


def trajnetpp(count=6):
    scene = {"scene": {"id": 0, "p": 1, "s": 0, "e": 200, "fps": 2.5, "tag": [1, []]}}
    tracks = (
        {"track": {"f": 10 * frame, "p": agent, "x": x, "y": y}}
        for frame, agent, x, y in walkers(count).itertuples(index=False)
    )
    return "".join(json.dumps(line) + "\n" for line in (scene, *tracks))

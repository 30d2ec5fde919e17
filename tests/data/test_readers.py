import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trajsim import InputError
from trajsim.data.readers import nba, sdd
from trajsim.data.readers.trajair import read_trajair
from trajsim.data.readers.trajnet import read_trajnet

CLEAN = "0 1.0 1.5 -2.25\n12 1.0 2.5 -2.0\n12 2.0 7.0 8.125\n"


def written(folder, name, text):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", ","),
        CLEAN.replace(" ", ", "),
        CLEAN.replace(" ", ";").replace(".", ","),
        CLEAN.replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Hotel entrance, day 2\n\nFrame;ID;X;Y\n"
        + CLEAN.replace(" ", ";").replace("\n", "\n;;;\n"),
        "".join('"' + row.replace(" ", '","') + '"\n' for row in CLEAN.splitlines()),
        "".join(reversed(CLEAN.splitlines(keepends=True))) + CLEAN,
    ],
)
def test_files_as_people_save_them_give_the_same_recording(tmp_path, text):
    recording = read_trajnet(written(tmp_path, "walk.txt", text))
    assert recording.dt == 0.4
    assert (recording.step.tolist(), recording.agent.tolist()) == ([0, 1, 1], [1, 1, 2])
    assert recording.position.tolist() == [[1.5, -2.25], [2.5, -2.0], [7.0, 8.125]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        (b"\xff\xfe0\x00", "UTF-8"),
        (CLEAN + "24 1.0 3.5", "line 4"),
        ("title\n" + CLEAN.replace("2.5", "nan"), "line 3"),
        (CLEAN + "#REF! 1 1 1\n", "line 4"),
        (CLEAN + "1.200 1 1 1\n", "whole number"),
        ("0 ? 1 1\n" + CLEAN, "line 1"),
        ("id frame x y\n" + CLEAN, "columns must come as"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_trajnet(written(tmp_path, "walk.txt", text))


@given(st.text('0123456789.,;- \t\n"e#x', max_size=60))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    path = written(tmp_path_factory.getbasetemp(), "fuzz.txt", CLEAN + text)
    try:
        recording = read_trajnet(path)
    except InputError as error:
        assert "fuzz" in str(error)
    else:
        assert len(recording) >= 3 and np.isfinite(recording.position).all()


@pytest.mark.parametrize(
    ("name", "split"), [("train/20", "val"), ("train/21", "train"), ("test/20", "test")]
)
def test_trajair_is_in_metres_and_keeps_the_datasets_split(tmp_path, name, split):
    recording = read_trajair(
        written(tmp_path, f"7days1/processed_data/{name}.txt", "5 77 1.5 -0.25 0.5 3 -4\n")
    )
    assert (recording.name, recording.split) == (f"7days1/{name}", split)
    assert (recording.position.tolist(), recording.context.tolist()) == (
        [[1500, -250, 500]],
        [[3, -4]],
    )


def test_sdd_loses_lost_boxes_and_turns_y_up(tmp_path):
    text = '4 100 200 120 240 0 0 0 0 "Biker"\n4 100 200 120 240 1 1 0 0 "Biker"\n'
    camera = sdd.Camera(0.5, (100, 200))
    original, lost = sdd.read_original(written(tmp_path, "a.txt", text), "v", camera)
    labelled = sdd.read_labelled(written(tmp_path, "b.txt", "0 4.0 110 220 BIKER\r\n"), "v", camera)
    assert lost == 1
    for recording in (original, labelled):
        assert (recording.position.tolist(), recording.kind.tolist()) == ([[5, -10]], [1])


def test_a_rescaled_video_gives_the_same_metres(tmp_path):
    small = sdd.read_labelled(written(tmp_path, "a.txt", "0 1 10 20 Car\n"), "v", sdd.Camera(0.5))
    large = sdd.read_labelled(written(tmp_path, "b.txt", "0 1 40 80 Car\n"), "v", sdd.Camera(0.125))
    assert small.position.tolist() == large.position.tolist()


def test_a_video_of_unknown_scale_is_refused(tmp_path):
    path = written(
        tmp_path, "scales.yaml", "quad:\n  video0:\n    scale: 0.04\n    certainty: 0.0\n"
    )
    with pytest.raises(InputError, match="not known"):
        sdd.read_scale(path, "quad", 0)


@pytest.mark.parametrize(
    ("game", "split"), [(10, "test"), (11, "test"), (12, "val"), (13, "train")]
)
def test_plays_are_split_by_game_and_the_team_further_out_attacks(tmp_path, game, split):
    players = "".join(f"12 {i} {20 if i < 5 else 8} 25 PLAYER\n" for i in range(10))
    play = nba.read_play(
        written(tmp_path, f"test/ATL_CLE_00{game}_1_9_1.txt", "12 -1 5 25 BALL\n" + players)
    )
    assert (play.split, play.group) == (split, f"00{game}")
    assert play.kind.tolist() == [nba.BALL] + [nba.OFFENCE] * 5 + [nba.DEFENCE] * 5
    np.testing.assert_allclose(play.position[0], (-42 * 0.3048, 0))

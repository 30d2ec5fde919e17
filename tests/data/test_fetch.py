"""Against repositories made here. Git is allowed no other protocol than `file`."""

import json
import subprocess

import pytest

from trajsim import InputError
from trajsim.data.catalogue import CATALOGUE
from trajsim.data.fetch import fetch
from trajsim.data.scenarios import load_scenario

WALK = "".join(f"{10 * t}\t{i}\t{t / 2}\t{i}\r\n" for t in range(25) for i in (1, 2))


def git(folder, *words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, "-c", "core.autocrlf=false", "-C", folder, *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Makes a dataset's repositories under `mirror`, and pins the catalogue to them."""
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    monkeypatch.setenv("TRAJSIM_DATA", str(tmp_path / "data"))

    def make(name, *contents):
        copies = []
        for copy, files in zip(CATALOGUE[name].copies, contents, strict=True):
            root = tmp_path / "mirror" / copy.repository
            for path, text in {"README.md": "unwanted", **files}.items():
                path = root / path.format(*copy.folders)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(text.encode())
            git(root, "init")
            git(root, "config", "uploadpack.allowFilter", "true")
            git(root, "add", ".")
            git(root, "commit", "-m", "Pinned")
            copies.append(copy._replace(commit=git(root, "rev-parse", "HEAD")))
            git(root, "rm", "-r", ".")
            git(root, "commit", "-m", "Later")
        monkeypatch.setitem(CATALOGUE, name, CATALOGUE[name]._replace(copies=tuple(copies)))

    return make


def listing(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def test_the_pinned_folder_arrives_and_other_files_are_labelled(trajsim, publish, tmp_path):
    publish("eth-ucy", {"{0}/biwi_eth.txt": WALK})
    status, out, err = trajsim("data fetch eth-ucy --mirror mirror")
    assert status == 0 and "Pellegrini" in out and "Licence" in out and "100%" in err
    assert listing(tmp_path / "data") == ["eth-ucy/biwi_eth.txt"]
    assert (tmp_path / "data/eth-ucy/biwi_eth.txt").read_bytes() == WALK.encode()
    assert "left as it is" in trajsim("data fetch eth-ucy --mirror mirror")[1]

    assert json.loads(trajsim("data list --json")[1])["details"]["eth-ucy"]["bytes"] == len(WALK)
    assert "other files" in trajsim("forecast eth-ucy-eth --predictor constant-velocity")[1]
    info = json.loads(trajsim("data info eth-ucy --json")[1])
    assert info["classes"]["pedestrian"]["median_speed"] == pytest.approx(1.25)
    assert list(info["files"]) == ["biwi_eth.txt"] and info["data_files"]["published"] is False


def test_sdd_is_laid_out_as_the_roundabout_and_the_campus_read_it(trajsim, publish, tmp_path):
    videos = [f"{{0}}/deathCircle/video{n}/" for n in (0, 2)] + ["{0}/quad/video0/"]
    raw = [video + name for video in videos for name in ("annotations.txt", "reference.jpg")]
    # One file for each pattern that the catalogue expects; these videos have no mask.
    sites = {"gates": 2, "hyang": 7, "little": 0, "nexus": 3}
    unused = [f"{site}/video{n}/annotations.txt" for site, n in sites.items()]
    raw += ["{0}/" + name for name in unused]
    publish(
        "sdd",
        {"{0}/train/stan_deathCircle_0.txt": ""},
        dict.fromkeys([*raw, "{0}/estimated_scales.yaml", "{0}/quad/video0/video.mov"], ""),
        dict.fromkeys(
            ["{0}/deathCircle_0_mask.png", "{1}/deathCircle_2_mask.png", "{0}/quad_0_mask.png"], ""
        ),
    )
    assert trajsim("data fetch sdd --mirror mirror")[0] == 0
    folder = tmp_path / "data" / "sdd"
    wanted = {*folder.glob("raw/*/*/reference.jpg")}
    wanted |= {*load_scenario("roundabout").files(folder), *load_scenario("campus").files(folder)}
    wanted |= {folder / "raw" / name for name in unused}
    assert len(wanted) == 14 and listing(folder) == sorted(
        path.relative_to(folder).as_posix() for path in wanted
    )
    assert (folder / "labelled/train/stan_deathCircle_0.txt") in wanted


def test_trajair_says_what_its_copy_lacks(trajsim, publish, tmp_path):
    publish("trajair", {"{0}/processed_data/test/1.txt": ""})
    out = trajsim("data fetch trajair --mirror mirror")[1]
    assert "one week" in out and "10.1184" in out and str(tmp_path / "data" / "trajair") in out
    assert listing(tmp_path / "data") == ["trajair/7days1/processed_data/test/1.txt"]


@pytest.mark.parametrize(
    ("commit", "message"), [("0" * 39 + "1", "cannot fetch"), (None, "has no")]
)
def test_another_commit_or_a_missing_folder_leaves_nothing(
    trajsim, publish, tmp_path, monkeypatch, commit, message
):
    publish("eth-ucy", {"elsewhere/a.txt": WALK})
    if commit:
        copy = CATALOGUE["eth-ucy"].copies[0]._replace(commit=commit)
        monkeypatch.setitem(CATALOGUE, "eth-ucy", CATALOGUE["eth-ucy"]._replace(copies=(copy,)))
    status, _, err = trajsim("data fetch eth-ucy --mirror mirror")
    assert status == 2 and message in err.splitlines()[-1]
    assert not list((tmp_path / "data").iterdir())


def test_an_interrupted_fetch_leaves_nothing_and_a_folder_is_never_replaced(publish, tmp_path):
    publish("eth-ucy", {"{0}/a.txt": WALK})
    entry, folder = CATALOGUE["eth-ucy"], tmp_path / "data" / "eth-ucy"

    def interrupt(done, line):
        if done:
            assert not folder.exists() and list(folder.parent.glob("*/eth-ucy/a.txt"))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fetch(entry._replace(copies=entry.copies * 2), folder, str(tmp_path / "mirror"), interrupt)
    assert not list(folder.parent.iterdir())
    folder.write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        fetch(entry, folder, str(tmp_path / "mirror"), interrupt)

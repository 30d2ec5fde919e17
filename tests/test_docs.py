"""The pages' examples run, in order, on small demo suites; and their links lead somewhere."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

import trajsim
from trajsim.cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"```(sh|python|toml)\n(.*?)```", re.DOTALL)
RUNNABLE = ("planners", "evaluating", "traffic", "simulator", "extending", "robots", "forecasting")
RUNNABLE += ("debugging", "episodes")
SMALLER = {
    "1_000_000": "2_000",
    "num_envs=4096": "num_envs=4",
    "256": "64",
    "--budget 200": "--budget 40",
}


@pytest.mark.parametrize("page", ["README", *(f"docs/{name}" for name in RUNNABLE)])
def test_examples_run(page, tmp_path, monkeypatch, quick_mppi):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("trajsim.episodes.mined.suite_size", lambda *_: 16)
    run_examples(page, monkeypatch)


def test_the_tutorial_finds_the_weakness_that_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples("docs/tutorial", monkeypatch)
    groups = trajsim.compare("runs/before", "runs/after", by="encounter").summary["groups"]
    crossing = groups["crossing"]["metrics"]["success_rate"]
    assert crossing["first"] < 0.35 and crossing["significant"] and crossing["difference"] > 0
    assert len(trajsim.Run.load("runs/before").drawings)


@pytest.mark.parametrize("name", ["planner", "policy", "forecaster"])
def test_notebooks_run(name, tmp_path, monkeypatch, quick_mppi):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("trajsim.episodes.mined.suite_size", lambda *_: 16)
    cells = json.loads((ROOT / f"examples/notebooks/{name}.ipynb").read_bytes())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    exec(re.sub(r"(episodes\W+)100", r"\g<1>6", smaller(code)), made := {})
    assert [run.summary["error_rate"] for run in made["runs"].values()] == [0, 0]


def smaller(text):
    for usual, small in SMALLER.items():
        text = text.replace(usual, small)
    return text


def run_examples(page, monkeypatch):
    text, ran = smaller((ROOT / f"{page}.md").read_text(encoding="utf-8")), 0
    for language, code in BLOCK.findall(text.replace(" examples/", f" {ROOT}/examples/")):
        if named := re.match(r"# (\w+\.(py|toml))\n", code):
            Path(named[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(f"import trajsim\n{code}", {})
        for line in re.findall(r"^trajsim (?!data).*", code, re.MULTILINE):
            export = ["--png", "moment.png"] * line.startswith("trajsim play")
            monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True) + export)
            with pytest.raises(SystemExit) as stop:
                main()
            assert stop.value.code == line.endswith("# fails"), line
            ran += 1
    assert ran >= 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_files_that_the_architecture_names_exist():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    assert len(named) > 15
    assert not [n for n in named if not (ROOT / n).exists() and not (ROOT / "trajsim" / n).exists()]

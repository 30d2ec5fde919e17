"""Tries one grid of `mppi`'s settings with each predictor, on the real `val` suites.

python benchmarks/tune_mppi.py joint constant-velocity

It writes the best, by clean plus successful episodes, into agents/tuning.toml.
"""

import sys
import tomllib
from pathlib import Path

import tomli_w

import trajsim
from trajsim.agents import tuning
from trajsim.config.registry import SCENARIOS
from trajsim.data.scenarios import load_scenario

GRID = {"growth": [0.35, 0.7, 1.1], "collision": [20.0, 50.0]}
EPISODES = 300
FILE = Path(tuning.__file__).with_name("tuning.toml")

heading, *_ = FILE.read_text(encoding="utf-8").splitlines()
table = tomllib.loads(FILE.read_text(encoding="utf-8"))
for scenario in SCENARIOS:
    options = {"data": load_scenario(scenario).settings.dataset, "split": "val"}
    for predictor in sys.argv[1:]:
        runs = trajsim.evaluate(
            scenario, predictor=predictor, parameters=GRID, episodes=EPISODES, **options
        )
        scores = [(run.summary["clean_rate"], run.summary["success_rate"]) for run in runs]
        for run, (clean, success) in zip(runs, scores, strict=True):
            print(f"{scenario}, {run.label}: {clean:.1%} clean, {success:.1%} success", flush=True)
        best = runs[scores.index(max(scores, key=sum))]
        table.setdefault(scenario, {})[predictor] = best.summary["parameters"]
        FILE.write_text(f"{heading}\n\n{tomli_w.dumps(table)}", encoding="utf-8")

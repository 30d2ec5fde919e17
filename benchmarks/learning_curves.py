"""Plots the `curve.csv` of PPO trainings: the picture in docs/rl.md.

python benchmarks/learning_curves.py docs/images/learning.png models/ppo-court models/ppo-airspace
"""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from trajsim._util.tensor_files import RESUME_FILE, read_tensors

out, *folders = map(Path, sys.argv[1:])
runs = {folder: read_tensors(folder / RESUME_FILE)[1]["run"]["seen"] for folder in folders}
scenarios = list(dict.fromkeys(seen["scenario"] for seen in runs.values()))
figure = Figure(figsize=(3.6 * len(scenarios), 3.2), layout="constrained")
panels = dict(
    zip(scenarios, figure.subplots(1, len(scenarios), sharey=True, squeeze=False)[0], strict=True)
)
for folder, seen in runs.items():
    curve, axes = pd.read_csv(folder / "curve.csv"), panels[seen["scenario"]]
    style = {"label": folder.name, "marker": "o", "markersize": 3}
    axes.plot(curve["step"] / 1e6, 100 * curve["val_success"], **style)
    axes.set(title=seen["scenario"], xlabel="million steps", ylim=(0, 100))
    axes.grid(visible=True, alpha=0.3)
    axes.legend(loc="lower right", frameon=False)
panels[scenarios[0]].set_ylabel("success on the hard val suite, %")
figure.savefig(out, dpi=100)

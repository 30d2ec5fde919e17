"""Copies trained predictors into the package, as float16.

python benchmarks/ship_weights.py docs/tables/nba-plays/social-patternn.0 models/court
"""

import sys
from pathlib import Path

import torch

from trajsim.predictors import checkpoint
from trajsim.predictors.shipped import WEIGHTS

for folder in sys.argv[1:]:
    model = checkpoint.load(Path(folder))
    path = WEIGHTS / f"{model.name}.{model.task.name}.safetensors"
    checkpoint.save(model, path, torch.float16)
    print(f"{path.name}: step {model.trained_on['step']}, {path.stat().st_size / 1e6:.2f} MB")

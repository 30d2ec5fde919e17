"""How often `joint`'s 90% regions hold the truth in the loop, under each kind of sensing."""

import numpy as np

from trajsim.config.options import Options
from trajsim.episodes.world import World
from trajsim.evaluation import coverage
from trajsim.evaluation.evaluator import Evaluator

EPISODES = 100
GROUND = {"noise": 0.2, "latency": 0.4, "dropout": 0.3, "range": 6.0}
AIR = {"noise": 50.0, "latency": 5.0, "dropout": 0.3, "range": 2000.0}
SITES = [
    ("roundabout", "sdd", GROUND),
    ("court", "nba-plays", GROUND),
    ("airspace", "trajair", AIR),
]

for scenario, data, faults in SITES:
    for sensing in ({}, *({name: value} for name, value in faults.items()), faults):
        options = Options(scenario, data, sensing=sensing, device="cpu")
        evaluator = Evaluator(World.load(options), options, "blind")
        evaluator.agent.reads_regions = True
        rollout = evaluator.begin(np.arange(EPISODES), EPISODES)
        rollout.finish()
        print(f"{scenario} {sensing}: {coverage.of_rollout(rollout):.1%}", flush=True)

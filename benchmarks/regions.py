"""How often `joint`'s 90% regions hold the truth in the loop, under each kind of sensing."""

import numpy as np
import torch

from trajsim.evaluation import coverage
from trajsim.evaluation.bench import Bench
from trajsim.world import World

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
        world = World.load(scenario, data, sensing=sensing)
        bench = Bench(world, "blind", "joint", 0, torch.device("cpu"))
        bench.agent.reads_regions = True
        rollout = bench.begin(np.arange(EPISODES), EPISODES)
        rollout.finish()
        print(f"{scenario} {sensing}: {coverage.of_rollout(rollout):.1%}", flush=True)

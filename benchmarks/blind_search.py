"""Searches for the best blind planner on `val`, and scores it on `test`.

These are not the tricks that the suites were mined against. Each has three phases with a speed, an
offset and a course of its own, may weave, and may or may not keep within the map.

python benchmarks/blind_search.py roundabout campus
"""

import sys
from typing import NamedTuple

import torch

from trajsim.config.options import Options
from trajsim.config.registry import SCENARIOS
from trajsim.data.scenarios import load_scenario
from trajsim.datatypes.route import follow, remaining
from trajsim.episodes.tricks import aside, family
from trajsim.episodes.world import World
from trajsim.evaluation.floor import blind_floor, blind_simulator, wins

GENERATIONS, POPULATION, ELITE, SAMPLE = 4, 250, 12, 100
CPU = torch.device("cpu")


class Schedules(NamedTuple):
    """Blind planners, each of 19 numbers from -1 to 1."""

    genes: torch.Tensor  # (M, 19)

    def act(self, settings, terrain, now):
        robot, reach = settings.robot, family(settings)[-1]
        ends, phases = self.genes[:, :2].abs().cumsum(1) * 0.45, self.genes[:, 2:14].view(-1, 3, 4)
        weave, period, heeds_map, swerves, haste = self.genes[:, 14:].T
        gone = now.seconds / now.time_limit
        speed, left, up, course = phases[torch.arange(len(gone)), (gone[:, None] > ends).sum(1)].T
        left = left + weave.clamp(min=0) * (gone * 8 * (1.2 + period)).sin() / 2
        gain = 1.17 if reach.up else 1.5  # to the edge of a gate; beyond the family's widest
        left, up = left * abs(reach.left) * gain, up * abs(reach.up) * gain
        target = aside(settings, terrain, now, left, up, margin=heeds_map.clamp(-1, 0.5))
        needed = remaining(now.target, now.robot.position) / (now.time_limit - now.seconds + 1e-3)
        speed = torch.lerp(robot.min_speed + 0 * speed, robot.max_speed + 0 * speed, 0.6 + speed)
        # Whatever its phase says, it hurries when it must.
        speed = torch.where(needed > robot.max_speed * (0.7 + 0.2 * haste), robot.max_speed, speed)
        speed = torch.where(gone > ends[:, 1], speed.maximum(1.05 * needed), speed)
        command = follow(settings.route, target, now.robot, speed.clamp(0, robot.max_speed))
        course = command.course + course * swerves.clamp(min=0) * (gone < ends[:, 1])
        return robot.steer(now.robot, command._replace(course=course), settings.dt)


def search(simulator):
    """The best planner's genes, and its share of successes."""
    count, everyone = len(simulator.episode_ids), torch.arange(POPULATION)
    genes = torch.rand(POPULATION, 19) * 2 - 1
    genes[::2, 6:14] = genes[::2, 2:6].repeat(1, 2)  # half keep one speed and offset throughout
    for _ in range(GENERATIONS):
        score = wins(simulator, Schedules(genes), everyone, torch.randperm(count)[:SAMPLE])[:, 0]
        elite = genes[score.topk(ELITE).indices]
        children = elite[everyone[ELITE:] % ELITE] + 0.2 * torch.randn(POPULATION - ELITE, 19)
        genes = torch.cat([elite, children.clamp(-1, 1)])
    score = wins(simulator, Schedules(genes), everyone[:ELITE], torch.arange(count))[:, 0]
    return genes[score.argmax(), None], float(score.max()) / count


print("| | Best found, `val` | The same, `test` | `blind_floor`, `test` |\n|---|---|---|---|")
for name in sys.argv[1:] or SCENARIOS:
    torch.manual_seed(0)
    data = load_scenario(name).settings.dataset
    val, test = (World.load(Options(name, data, split)) for split in ("val", "test"))
    best, on_val = search(blind_simulator(val, CPU))
    episodes = torch.arange(len(test.suite))
    on_test = wins(blind_simulator(test, CPU), Schedules(best), episodes[:1], episodes)[0, 0]
    floor = blind_floor(test, episodes.numpy(), CPU)["success_rate"]
    print(f"| `{name}` | {on_val:.1%} | {on_test / len(episodes):.1%} | {floor:.1%} |", flush=True)
